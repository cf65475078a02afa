"""Questions about contexts for tiny models, and the plain loop over a stock model that is their oracle."""

import json
import sys
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from unittest.mock import patch

import numpy as np
import torch
import transformers

from benchmark.models.prompt import Prompt
from benchmark.models.removal import Engine
from benchmark.models.responses import Responder, Response, Written
from benchmark.models.sentences import SplitText
from tests import tiny

PROMPT = "Context: {context}\nQuestion: {question}\nAnswer:"
SOURCES = ["Oil prices rose.", "The team won the cup.", "Shares fell on Monday.", "A new chip is out.", "Talks ended."]
QUESTION, RESPONSE = "Who won?", " The team won. Shares fell."


def rows(count, **columns):
    sentences = [f"{text.rstrip('.')[:30]}." for text in tiny.topics()["text"][: 7 * count]]
    return [{"context": sentences[row::count], "question": QUESTION} | columns for row in range(count)]


def write_rows(file, rows):
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), "utf-8")
    return file


def responder(folder, template=PROMPT, chat=False, device="cpu", **changes):
    prompt = vars(Prompt(template, [], chat))
    settings = {"class_names": ["response"], "tuning": "none", "paired": True, "prompted": True, "prompt": prompt}
    return Responder(Engine(tiny.classifier(folder, device, **settings | changes)), max_new_tokens=6)


def response(responder, sources=SOURCES, text=RESPONSE, question=QUESTION):
    written = Written(text, *responder.template.encode_response(text))
    return Response.by_sentence(responder, "the row", SplitText.of_parts(sources), question, written, "en")


@cache
def stock(folder, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def prompt_ids(tokenizer, sources, question=QUESTION, template=PROMPT, chat=False):
    prompt = template.format(context=" ".join(sources), question=question)
    if chat:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], None, tokenize=False, add_generation_prompt=True
        )
    return tokenizer.encode(prompt, add_special_tokens=not chat)


@torch.no_grad()
def plain_log_probabilities(folder, sources, text=RESPONSE, **prompt):
    """Return the log-probability of each token of `text`, from one call of the stock model."""
    model, tokenizer = stock(folder)
    start, answer = prompt_ids(tokenizer, sources, **prompt), tokenizer.encode(text, add_special_tokens=False)
    logits = model(torch.tensor([start + answer])).logits[0, len(start) - 1 : -1]
    return logits.log_softmax(dim=1)[range(len(answer)), answer].double().numpy()


def plain_leave_one_out(folder, sources, *arguments, **options):
    """Return a row for each source, with what each token loses without it."""
    kept = [sources, *(sources[:at] + sources[at + 1 :] for at in range(len(sources)))]
    whole, *without = (plain_log_probabilities(folder, own, *arguments, **options) for own in kept)
    return whole - np.array(without)


@contextmanager
def _stand_ins(*names):
    added = [name for name in names if name not in sys.modules]
    sys.modules.update({name: ModuleType(name) for name in added})
    try:
        yield
    finally:
        for name in added:
            del sys.modules[name]


def authors_citer(model, tokenizer, sources, question, text, template, **options):
    """Return the `context-cite` package's explainer of a given response, which is kept from reaching the network."""
    with (
        _stand_ins("nltk", "spacy", "spacy.lang", "spacy.lang.en"),
        patch.object(sys.modules["nltk"], "download", lambda *_: None, create=True),
        patch.object(sys.modules["spacy.lang.en"], "English", None, create=True),
    ):
        package = import_module("context_cite")
    parts = package.context_partitioner.SimpleContextPartitioner(" ".join(sources))
    parts._cache = {"parts": sources, "separators": [" "] * len(sources)}
    template = template.replace("{question}", "{query}")
    citer = package.ContextCiter(
        model, tokenizer, parts.context, question, prompt_template=template, partitioner=parts, **options
    )
    citer._cache["output"] = citer._get_prompt_ids(return_prompt=True)[1] + text
    return citer
