"""The sequence pointing game: join two texts of different classes, and see where each class's scores fall."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.models.removal import Inputs
from benchmark.storage.files import read_json, write_json
from benchmark.tasks.base import Method
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.corpus import NO_LABEL

VERSION = 1


class Segment(NamedTuple):
    label: int
    ids: list[int]


Instance = tuple[Segment, Segment]


def instances(subject: ClassifierSubject, settings: EvaluatorSettings) -> tuple[list[Instance], Cost]:
    """Chosen by the conventional classifier, and so the same for every method. With no labels, it also gives those."""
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
            confidence = (
                logits.softmax(dim=1)[torch.arange(len(labels)), labels] * (logits.argmax(1) == labels)
            ).numpy()
        pairs = pair_up([segment.label for segment in segments], confidence, settings.seqpg_confidence)
        write_json(folder / "instances.json", [[segments[first], segments[second]] for first, second in pairs])

    key = [VERSION, subject.fingerprint, length, settings.seqpg_confidence]
    entry = subject.task.runtime.cache.get("seqpg", key, build)
    stored = read_json(entry.path / "instances.json")[: settings.seqpg_instances]
    return [(Segment(*first), Segment(*second)) for first, second in stored], entry.cost


def pair_up(labels: list[int], confidence: Float[np.ndarray, "segment"], threshold: float) -> list[tuple[int, int]]:
    """Draw two classes at a time, and take the most confident segment that each has left."""
    queues: dict[int, list[int]] = {}
    for row in np.argsort(confidence, kind="stable").tolist():
        if confidence[row] > threshold:
            queues.setdefault(labels[row], []).append(row)
    generator, pairs = np.random.default_rng(0), []
    while len(left := sorted(label for label, queue in queues.items() if queue)) > 1:
        first, second = generator.choice(left, 2, replace=False)
        pairs.append((queues[first].pop(), queues[second].pop()))
    return pairs


def assemble(subject: ClassifierSubject, groups: list[tuple[Segment, ...]]) -> Inputs:
    """Join each group's segments inside the classifier's template, as one text with one token type."""
    if not (sample := subject.classifier.tokenize(["a"])).content[0].any():  # it has merged with the prompt's end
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
        max(map(len, ids)) + subject.classifier.blueprint.prompt_length <= subject.task.shape.positions,
        f"Two segments do not fit this model's {subject.task.shape.positions} positions. Lower evaluator.seqpg_length.",
    )
    names = [f"SeqPG's text {row}" for row in range(len(ids))]
    types = [
        torch.cat(
            [
                kinds[: len(before)],
                kinds[inside[0]].expand(len(row) - len(before) - len(after)),
                kinds[inside[-1] + 1 :],
            ]
        )
        for kinds in sample.types
        for row in ids
    ]
    return Inputs(subject.engine, replace(sample, ids=ids, content=content, types=types), names)


def play(subject: ClassifierSubject, explainer: Method, games: list[Instance]) -> Float[np.ndarray, "instance"]:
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
    """Return one segment's share of the positive scores. The two are equally long."""
    halves = scores.double().clamp(min=0).view(2, -1).sum(dim=1)
    return float(halves[int(is_second)] / (halves.sum() + 1e-12))


def _separator(subject: ClassifierSubject) -> list[int]:
    if subject.task.shape.causal:
        return subject.tokenizer.encode("\n", add_special_tokens=False)
    pair = subject.classifier.tokenize([("a", "a")])
    (content,) = np.nonzero(pair.content[0].numpy())
    between = slice(content[0], content[-1])
    return pair.ids[0][between][~pair.content[0][between]].tolist()
