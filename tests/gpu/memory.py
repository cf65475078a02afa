"""The memory that `plan` expects of a cell, against the peak of its tensors while the whole cell runs."""

import weakref
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmark.cost import MB, measure
from benchmark.models.shapes import Shape
from benchmark.runtime.device import release_memory

TOLERANCE = 0.2  # of the measured peak
SHAPES = {
    "minilm": Shape("bert", 384, 6, 1536, 12, 384, 30522, 512),
    "bert": Shape("bert", 128, 4, 512, 2, 128, 2000, 512),
    "modernbert": Shape("modernbert", 128, 4, 192, 2, 128, 2000, 512),
    "gpt2": Shape("gpt2", 128, 4, 512, 2, 128, 2000, 512),
    "llama": Shape("llama", 128, 4, 448, 4, 32, 2000, 2048, tied=True),
    "tiny": Shape("bert", 32, 3, 256, 2, 32, 1300, 512),
}
TUNED = ["method.training.steps=2", "method.training.batch_size=8"]
SOFT_PROMPT = ["model.tuning=soft_prompt", "model.decoder_head=prompt", "model.precision=bfloat16"]
SOFT_PROMPT += ["model.training.steps=2", "model.training.batch_size=8"]
# Each case's shape, the tokens of its texts, and its overrides.
CASES = {
    "bcos_minilm": ("minilm", 128, ["method=bcos", *TUNED]),
    "bcos_minilm_short": ("minilm", 16, ["method=bcos", *TUNED]),
    "bcos_bert_long": ("bert", 512, ["method=bcos", *TUNED]),
    "bcos_bert_b2": ("bert", 128, ["method=bcos", "method.b=2", *TUNED]),
    "bcos_bert_checkpointing": ("bert", 128, ["method=bcos", "method.training.gradient_checkpointing=true", *TUNED]),
    "bcos_modernbert": ("modernbert", 128, ["method=bcos", *TUNED]),
    "bcos_gpt2": ("gpt2", 128, ["method=bcos", *TUNED]),
    "bcos_llama": ("llama", 128, ["method=bcos", *TUNED]),
    "saloss_bert": ("bert", 256, ["method=saloss", *TUNED]),
    "gradients_llama": ("llama", 128, ["method=saliency"]),
    "gradients_llama_long": ("llama", 2048, ["method=saliency"]),
    "attention_llama": ("llama", 512, ["method=attention"]),
    "soft_prompt_llama": ("llama", 256, ["method=pca", "method.concepts=2", *SOFT_PROMPT]),
}
TINY_CASES = {"bcos": ("tiny", 32, ["method=bcos", *TUNED, "batch_tokens=64"])}


def steps(bench):
    return {name: partial(check, bench, name, *case) for name, case in bench.pick(CASES, TINY_CASES).items()}


def check(bench, name, shape, tokens, overrides, record):
    """Run a case with enough texts to fill a batch. Only B-cos's plan must not be too high either: the others
    leave room for a model whose fast paths are off.
    """
    texts = bench.pick(max(1, (8192 if bench.device.type == "cuda" else 1024) // tokens), 2)
    model = ["model=custom", f"model.path={bench.classifier(SHAPES[shape])}", f"model.max_length={tokens}"]
    data = [*bench.reviews(tokens // 12 + 1, 100 * (texts // 20 + 1)), "dataset.train_size=16"]
    data += [f"dataset.test_size={texts}", "dataset.explain_size=null"]
    small = ["scale=smoke", "method.controls=[]", "method.extras=[]", "evaluator.resamples=20"]
    small += [bench.sentence_encoder] * ("method=pca" in overrides)
    run_against_plan(bench, [*overrides, *model, *data, *small], record, place=name, on_cpu=True)
    require_enough_planned(record)
    is_high = record["planned_mb"] > (1 + TOLERANCE) * record["measured_mb"]
    assert not (is_high and "method=bcos" in overrides), f"The plan is too high: {record['summary']}"


def run_against_plan(bench, overrides, record, on_cpu=False, **options):
    """Run a cell, and record its cost beside its plan. On a CPU, memory is measured only if `on_cpu`."""
    job = bench.job(*overrides, **options)
    with peak_of_tensors(bench.device, on_cpu) as peak:
        result = job.run()
    # After the run, which may have made its batches smaller.
    planned = {stage.name: round(stage.memory / MB, 1) for stage in job.task.plan()}
    record["stages"] = {
        name: {"seconds": cost.seconds, "vram_mb": cost.peak_vram_mb} for name, cost in result.cost.items()
    }
    record |= {"planned_stages_mb": planned, "planned_mb": max(planned.values()), "measured_mb": peak.mb}
    record["summary"] = f"planned {record['planned_mb']:,.1f} MB"
    if peak.mb is not None:
        record["summary"] += f", measured {peak.mb:,.1f} MB: {record['planned_mb'] / peak.mb:.2f} of it"
    return result


def require_enough_planned(record):
    is_low = record["planned_mb"] < (1 - TOLERANCE) * (record["measured_mb"] or 0)
    assert not is_low, f"The plan is too low: {record['summary']}"


@contextmanager
def peak_of_tensors(device, on_cpu):
    """Yield an object whose `mb` becomes the block's peak, above what the device held before."""
    peak = SimpleNamespace(mb=None)
    if device.type == "cuda":
        layer = torch.nn.Linear(8, 8, device=device)
        layer(layer.weight).sum().backward()  # so that cuBLAS has its workspaces, which no plan counts
        release_memory()
        before = sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count()))) / MB
        with measure() as cost:
            yield peak
        peak.mb = round(cost.peak_vram_mb - before, 1)
    elif on_cpu:
        with _LiveTensors() as live:
            yield peak
        peak.mb = round(live.peak / MB, 1)
    else:
        yield peak


class _LiveTensors(TorchDispatchMode):
    """Counts the storage of every tensor that an operation reads or makes, until it is freed."""

    def __init__(self):
        super().__init__()
        self.sizes, self.total, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        for tensor in (*args, *(output if isinstance(output, tuple | list) else [output])):
            if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.layout == torch.strided:
                storage = tensor.untyped_storage()
                if id(storage) not in self.sizes:
                    self.sizes[id(storage)] = storage.nbytes()
                    self.total += storage.nbytes()
                    weakref.finalize(storage, self._free, id(storage))
        self.peak = max(self.peak, self.total)
        return output

    def _free(self, key):
        self.total -= self.sizes.pop(key)
