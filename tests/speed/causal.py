"""Time graph discovery on real attention, in units of a fixed piece of Python: python -m tests.speed.causal"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmark.methods.causal import discover_graph
from benchmark.methods.causal.independence import attention_correlation
from benchmark.models.pretrained import quiet
from tests.methods.causal.oracles import GOLDEN

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return median(once() for _ in range(repeats))


def show(name, correlation, unit):
    discover = partial(discover_graph, correlation, n_eff=768)
    found, taken = discover(), seconds(discover)
    print(
        f"{name:<22}{taken:7.3f} s {taken / unit:6.2f} units {np.count_nonzero(found.marks) // 2:5} edges  "
        f"tests {found.tests}  {found.stopped_by or ''}"
    )


def main():
    with quiet():
        tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    model.set_attn_implementation("eager")
    unit = seconds(lambda: sum(i * i for i in range(10**6)))
    print(f"One unit, sum(i*i for i in range(10**6)), takes {unit:.3f} s.")
    for case in GOLDEN["timing_inputs"]:
        with torch.no_grad():
            heads = model(**tokenizer(case["text"], return_tensors="pt"), output_attentions=True).attentions[-1][0]
        for name, attention in (("head 0", heads[0]), ("head 3", heads[3]), ("mean", heads.double().mean(dim=0))):
            show(f"{case['tokens']} tokens, {name}", attention_correlation(attention.numpy())[:-1, :-1], unit)
    show("stress, 60 nodes", (np.eye(60) + 1) / 2, unit)


if __name__ == "__main__":
    main()
