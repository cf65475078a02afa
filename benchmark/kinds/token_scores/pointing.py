"""The sequence pointing game (SeqPG): join two texts of different classes, and see where each class's scores fall."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.kinds.token_scores import TokenScoreSettings
from benchmark.models.removal import Inputs
from benchmark.storage.files import read_json, write_json
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.corpus import NO_LABEL

VERSION = 1


class Segment(NamedTuple):
    """The first tokens of a test text, with its class."""

    label: int
    ids: list[int]


Instance = tuple[Segment, Segment]


def instances(subject: ClassifierSubject, settings: TokenScoreSettings) -> tuple[list[Instance], Cost]:
    """Return the pairs of segments to play on, from the cache if they are there, and the cost of choosing them.

    The shared classifier chooses them, so they are the same for every method. With no labels, its predictions stand in.
    """
    length = settings.seqpg_length - 2
    if subject.task.corpus.is_paired:
        return [], Cost()

    def build(folder: Path) -> None:
        texts = subject.classifier.tokenize(subject.examples["text"].tolist())
        contents = [ids[content][:length].tolist() for ids, content in zip(texts.ids, texts.content, strict=True)]
        truth = np.where(subject.labels == NO_LABEL, subject.predicted.numpy(), subject.labels).tolist()
        segments = [Segment(label, ids) for label, ids in zip(truth, contents, strict=True) if len(ids) == length]
        confidence = np.zeros(0)
        if segments:
            logits = assemble(subject, [(segment,) for segment in segments]).titled("Choosing SeqPG's texts").logits()
            labels = torch.tensor([segment.label for segment in segments])
            of_label = logits.softmax(dim=1)[torch.arange(len(labels)), labels]
            confidence = of_label.where(logits.argmax(dim=1) == labels, 0).numpy()
        pairs = pair_up([segment.label for segment in segments], confidence, settings.seqpg_confidence)
        write_json(folder / "instances.json", [[segments[first], segments[second]] for first, second in pairs])

    key = [VERSION, subject.fingerprint, length, settings.seqpg_confidence]
    entry = subject.task.runtime.cache.get("seqpg", key, build)
    stored = read_json(entry.path / "instances.json")[: settings.seqpg_instances]
    return [(Segment(*first), Segment(*second)) for first, second in stored], entry.cost


def pair_up(labels: list[int], confidence: Float[np.ndarray, "segment"], threshold: float) -> list[tuple[int, int]]:
    """Pair segments whose confidence is above `threshold`: draw two classes, and take the best that each has left."""
    queues: dict[int, list[int]] = {}
    for row in np.argsort(confidence, kind="stable").tolist():
        if confidence[row] > threshold:
            queues.setdefault(labels[row], []).append(row)
    generator = np.random.default_rng(0)
    pairs = []
    while len(left := sorted(label for label, queue in queues.items() if queue)) > 1:
        first, second = generator.choice(left, 2, replace=False)
        pairs.append((queues[first].pop(), queues[second].pop()))
    return pairs


def assemble(subject: ClassifierSubject, groups: list[tuple[Segment, ...]]) -> Inputs:
    """Join each group's segments inside the classifier's template, as one text with one token type."""
    sample = subject.classifier.tokenize(["a"])  # shows what the template puts before and after a text
    if not sample.content[0].any():  # it has merged with the prompt's end
        sample = subject.classifier.tokenize([" a"])
    (inside,) = np.nonzero(sample.content[0].numpy())
    before, after = sample.ids[0][: inside[0]].tolist(), sample.ids[0][inside[-1] + 1 :].tolist()
    between = _separator(subject)
    ids, content = [], []
    for group in groups:
        pieces = [before, *(piece for segment in group for piece in (segment.ids, between))]
        pieces[-1] = after
        ids.append(torch.tensor([token for piece in pieces for token in piece]))
        content.append(torch.tensor([index % 2 == 1 for index, piece in enumerate(pieces) for _ in piece]))
    require(
        max(map(len, ids)) + subject.classifier.config.prompt_length <= subject.task.shape.positions,
        f"Two segments do not fit this model's {subject.task.shape.positions} positions. Lower evaluator.seqpg_length.",
    )
    names = [f"SeqPG's text {row}" for row in range(len(ids))]
    types = []
    for sample_types in sample.types:  # there are none if the model takes no token types
        for row in ids:
            middle = sample_types[inside[0]].expand(len(row) - len(before) - len(after))
            types.append(torch.cat([sample_types[: len(before)], middle, sample_types[inside[-1] + 1 :]]))
    return Inputs(subject.engine, replace(sample, ids=ids, content=content, types=types), names)


def play(subject: ClassifierSubject, explainer: Any, games: list[Instance]) -> Float[np.ndarray, "instance"]:
    """Explain each instance for both of its classes, and return the mean share of scores on the right segment."""
    # The two copies of an instance are neighbours, so they share their perturbed passes.
    inputs = assemble(subject, [instance for instance in games for _ in instance]).titled("The pointing game")
    explanation = explainer.explain(inputs, torch.tensor([segment.label for game in games for segment in game]))
    shares = [
        share_inside(scores[content], row % 2 == 1)
        for draw in (explanation.scores, *explanation.further_draws)
        for row, (scores, content) in enumerate(zip(draw, inputs.texts.content, strict=True))
    ]
    return np.reshape(shares, (-1, len(games), 2)).mean(axis=(0, 2))


def share_inside(scores: Float[Tensor, "content"], is_second: bool) -> float:
    """Return the first or the second segment's share of the positive scores. The two are equally long."""
    halves = scores.double().clamp(min=0).view(2, -1).sum(dim=1)
    return float(halves[int(is_second)] / (halves.sum() + 1e-12))


def _separator(subject: ClassifierSubject) -> list[int]:
    """Return the ids that go between two segments: a line break in a decoder, and else those between a pair."""
    if subject.task.shape.causal:
        return subject.tokenizer.encode("\n", add_special_tokens=False)
    pair = subject.classifier.tokenize([("a", "a")])
    (content,) = np.nonzero(pair.content[0].numpy())
    between = slice(content[0], content[-1])
    return pair.ids[0][between][~pair.content[0][between]].tolist()
