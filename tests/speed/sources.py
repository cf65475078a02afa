"""Source scores against Captum's and ContextCite's own. `python -m tests.speed.sources` shows how memory grows."""

import ctypes
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmark.cost import MB, measure
from benchmark.methods.attribution.attention import MeanAttention
from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.methods.attribution.relevance import CpLrp
from benchmark.methods.sources.context_cite import ContextCite
from benchmark.models.classifier import Classifier
from benchmark.models.pretrained import quiet
from benchmark.models.removal import Engine
from benchmark.models.responses import Responder
from tests import answers, tiny
from tests.answers import PROMPT, QUESTION
from tests.speed.race import AbsentError, Race, import_peer

MODELS = ("smollm2_instruct", "gpt2")
RESPONSE = " The home side won the final on Sunday after a late goal, and its coach praised the young players."
CONTEXT_TOKENS, MASKS = 600, 16


def sentences(tokenizer, tokens):
    """Return generated sentences that have about so many tokens together."""
    texts = tiny.topics(size=400)["text"].tolist()
    return texts[: int(np.searchsorted(np.cumsum([len(tokenizer.tokenize(text)) for text in texts]), tokens)) + 1]


def contestants(setup, models=MODELS):
    """Yield each case's name, our model, the stock one, its tokenizer and a context. Ours keeps no pass on disk."""
    for model in models[: setup.pick(None, 1)]:
        path = [f"model.path={tiny.save_checkpoint(setup.scratch / 'neox', 'gpt_neox')}"] if setup.smoke else []
        job = setup.job("method=leave_one_out", "method.controls=[]", f"model={model}", f"model.prompt={PROMPT}", *path)
        config = job.task.classifier_config
        ours = Responder(Engine(Classifier.from_config(config, setup.device), job.runtime.batch_tokens), 0)
        with quiet():
            stock = AutoModelForCausalLM.from_pretrained(config.path, revision=config.commit, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(config.path, revision=config.commit, padding_side="left")
        tokenizer.chat_template = "{{ messages[0].content }}"  # ContextCite's package takes only chats
        sources = sentences(tokenizer, setup.pick(CONTEXT_TOKENS, 60))
        case = f"{model}, {len(sources)} sources in {len(tokenizer.tokenize(' '.join(sources)))} tokens"
        yield case, ours, stock.to(setup.device).requires_grad_(False), tokenizer, sources


def leave_one_out(setup, models=MODELS):
    captum = import_peer("captum.attr")
    for case, responder, stock, tokenizer, sources in contestants(setup, models):

        def ours(contexts, responder=responder):
            return [Occlusion().explain([answers.response(responder, own, RESPONSE)]).scores[0][0] for own in contexts]

        def peer(contexts, _, stock=stock, tokenizer=tokenizer):
            def prompt(*kept):
                return PROMPT.format(context=" ".join(filter(None, kept)), question=QUESTION)

            explainer = captum.LLMAttribution(captum.FeatureAblation(stock), tokenizer)
            target = torch.tensor(tokenizer.encode(RESPONSE, add_special_tokens=False))
            texts = (captum.TextTemplateInput(prompt, own) for own in contexts)
            return [explainer.attribute(text, target, forward_in_tokens=False).seq_attr for text in texts]

        yield Race(case, [sources], ours, peer, trial=[sources[:2]])


def leave_one_out_on_pythia(setup):
    """Pythia-70M magnifies rounding so much that the two sides have disagreed."""
    return leave_one_out(setup, ("pythia70m",))


def context_cite(setup):
    if not find_spec("context_cite"):
        raise AbsentError("context_cite is not installed")

    class OnTheirMasks(ContextCite):
        def masks(self, response):
            draws = [np.random.RandomState(seed).random_sample(len(response.context)) for seed in range(MASKS)]
            return np.array(draws) >= 0.5

    for case, responder, stock, tokenizer, sources in contestants(setup):

        def ours(contexts, responder=responder):
            return [
                OnTheirMasks().explain([answers.response(responder, own, RESPONSE)]).scores[0][0] for own in contexts
            ]

        def peer(contexts, size, stock=stock, tokenizer=tokenizer):
            options = {"num_ablations": MASKS, "batch_size": size}
            citers = (
                answers.authors_citer(stock, tokenizer, own, QUESTION, RESPONSE, PROMPT, **options) for own in contexts
            )
            with warnings.catch_warnings(action="ignore"):
                return [torch.from_numpy(citer.get_attributions(verbose=False)) for citer in citers]

        # The Lasso stops at a tolerance, and with more sources than masks it magnifies rounding.
        yield Race(
            f"{case}, {MASKS} masks",
            [sources],
            ours,
            peer,
            (1,) if setup.device.type == "cpu" else (1, 4, 16),
            trial=[sources[:2]],
            tolerance=1e-2,
        )


def main():
    """Print each method's peak of memory beyond the loaded model: four blocks of SmolLM2-135M's width, at random."""
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
    with tempfile.TemporaryDirectory() as scratch:
        folder = tiny.save_checkpoint(
            Path(scratch), "llama", num_hidden_layers=4, max_position_embeddings=8192, **sizes
        )
        responder = answers.responder(folder)
        responder.engine.batch_tokens = 1024
        responder.engine.classifier.require(["attention", "relevance"])
        for method in (Occlusion(), ContextCite(masks=8), MeanAttention(), CpLrp()):
            peaks = {}
            for tokens in (400, 400, 2000, 4000):  # the first warms up
                passages = [" ".join(own) for own in np.array_split(sentences(responder.template.tokenizer, tokens), 6)]
                ctypes.CDLL(None).malloc_trim(0)
                before = psutil.Process().memory_info().rss / MB
                with measure() as cost:
                    method.explain([answers.response(responder, passages, RESPONSE)])
                peaks[tokens] = f"{cost.peak_ram_mb - before:.0f} MB at {tokens} tokens"
            print(f"{type(method).__name__}: {', '.join(peaks.values())}", flush=True)


if __name__ == "__main__":
    main()
