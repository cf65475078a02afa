"""Explained texts, and the work that several metrics of token scores share."""

import copy
import string
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float

from benchmark.errors import require
from benchmark.evaluator.bootstrap import Draws, Weights, bootstrap_weights, estimate, mean_where_defined
from benchmark.evaluator.explained import Explained, Values
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.token_scores import bias, deletion, normalized, plausibility, pointing, shortcuts
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.kinds.token_scores.timing import time_explainer
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.words import WORD, overlapping, words_of
from benchmark.progress import warn
from benchmark.tasks.base import Method
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.corpus import NO_LABEL

OF_THE_SCORES = ["word_scores", "curves", "normalized_areas", "alignment", "concentration"]
OF_THE_SCORES += ["rationale_agreement", "shortcut_recovery"]  # cached, and different for each draw of a control
Figures = list[dict[str, float]]


def ranked_unit(subject: ClassifierSubject, settings: EvaluatorSettings) -> str:
    """Return what the metrics rank and remove. If no text has two words, as with names or DNA, that is tokens."""
    texts = subject.examples["text"].iloc[subject.explained]
    return settings.unit if any(len(WORD.findall(text)) > 1 for text in texts) else "tokens"


class ExplainedTexts(Explained):
    """What a metric of token scores is given. Each list has one entry for each explained text.

    Attributes:
        texts: The texts, and `examples` their rows of the test table.
        words: The words that the model saw. `word_scores` and `gold_words` have a NumPy array for each text.
        token_scores: A score for every position. `content` marks the text's own tokens among them.
        targets: The explained classes, and `probabilities` theirs on the intact texts. For a head with one output,
            that output stands in for the probability.
    """

    no_value = "no explained text has what this needs"
    games: list[pointing.Instance] | None = None
    unplanted_accuracy: float | None = None
    normalizes = False
    _is_further_draw = False

    def __init__(
        self,
        subject: ClassifierSubject,
        explainer: Method,
        explanation: TokenScores,
        settings: EvaluatorSettings,
        extras: Sequence[str] | None = (),
    ) -> None:
        super().__init__(subject, explainer, explanation, settings, extras)
        self.inputs, self.targets = subject.inputs()
        self.rows, self.examples = subject.explained, subject.examples.iloc[subject.explained]
        self.texts: list[str] = self.examples["text"].tolist()
        tokenized, name = self.inputs.texts, type(explainer).__name__
        self.content = [mask.numpy() for mask in tokenized.content]
        self.word_maps = list(map(words_of, self.texts, tokenized.spans, self.content))
        self.words = [word_map.words for word_map in self.word_maps]
        self.unit = ranked_unit(subject, settings)
        self.scores.explained = len(self.rows)
        self.token_scores, *self._further_scores = draws = [
            [scores.detach().cpu().double().numpy() for scores in draw]
            for draw in (explanation.scores, *explanation.further_draws)
        ]
        for draw in draws:
            require(
                [scores.shape for scores in draw] == [ids.shape for ids in tokenized.ids],
                f"{name} must score every token.",
            )
            require(all(np.isfinite(scores).all() for scores in draw), f"{name} gave scores that are not finite.")

    @cached_property
    def word_scores(self) -> list[Float[np.ndarray, "word"]]:
        summands = self._summands([word_map.of_token for word_map in self.word_maps])
        return [word_map.sum(scores) for word_map, scores in zip(self.word_maps, summands, strict=True)]

    @cached_property
    def gold_words(self) -> list[Bool[np.ndarray, "word"]]:
        """Which words the dataset's rationale marks. A metric that reads it needs `rationales`."""
        return list(map(overlapping, (word_map.spans for word_map in self.word_maps), self.examples["evidence"]))

    @property
    def probabilities(self) -> Values:
        return probabilities_or_score(self.subject.logits[self.rows]).gather(1, self.targets[:, None])[:, 0].numpy()

    @cached_property
    def weights(self) -> Weights:
        """With paradigms, a mean is taken within each, and then across them."""
        weights = bootstrap_weights(len(self.rows), self.settings.resamples)
        for rows in self.examples.groupby("paradigm").indices.values() if "paradigm" in self.examples else ():
            weights[:, rows] /= weights[:, rows].sum(axis=1, keepdims=True).clip(min=1)
        return weights

    def probabilities_without(self, words: Iterable[Sequence[int]]) -> Values:
        """Return each target's probability once these words of its text have become `evaluator.replacement`."""
        removals = (
            np.isin(word_map.of_token, np.arange(len(word_map.words))[np.asarray(removed, dtype=int)])[None]
            for word_map, removed in zip(self.word_maps, words, strict=True)
        )
        logits = self.inputs.titled(None).perturbed(removals, self._replacement)
        return np.array(
            [probabilities_or_score(row)[0, target] for row, target in zip(logits, self.targets, strict=True)]
        )

    def correct(self, subject: ClassifierSubject) -> Float[np.ndarray, "row"]:
        """Return 1 for each test row that this classifier gets right, 0 for a wrong one, and NaN with no label."""
        return np.where(subject.labels == NO_LABEL, np.nan, subject.predicted.numpy() == subject.labels)

    @cached_property
    def curves(self) -> dict[str, deletion.Curves]:
        curves = deletion.deletion_curves(
            self.inputs.titled(f"Removing the top {self.unit}"),
            self.targets,
            self._summands(self._units),
            self._replacement,
            special=self.settings.sufficiency_masks_special,
            units=self._units,
        )
        return dict(zip(("comprehensiveness", "sufficiency"), curves, strict=True))

    def area(self, curve: str) -> Values:
        return deletion.area(self.curves[curve])

    @cached_property
    def normalized_areas(self) -> Float[np.ndarray, "example 2"]:
        """Comprehensiveness and sufficiency over every step, between the bounds of all orders."""
        inputs, extremes = self.inputs.titled(None), self._extreme_areas()
        areas = normalized.normalized_areas(
            inputs, self.targets, self._summands(self._units), self._units, self._replacement, extremes
        )
        scored, searched = np.isfinite(areas[:, 0]), np.isfinite(extremes[:, 0])
        if not scored.any():
            raise NotMeasuredError("every text is over evaluator.normalized_length, or has bounds that nearly meet")
        if not self._is_further_draw:
            outside = (np.abs(areas[scored] - 0.5) > 0.5 + 1e-4).mean()
            counts = {"too_long": int((~searched).sum()), "narrow": int((searched & ~scored).sum())}
            self.scores.details["normalized"] = counts | {"outside": float(outside)}
        return areas

    @cached_property
    def alignment(self) -> Figures:
        return [
            plausibility.alignment(scores, self._marked_units(row, evidence))
            for row, (scores, evidence) in enumerate(zip(self._unit_scores, self.examples["evidence"], strict=True))
        ]

    @cached_property
    def concentration(self) -> Figures:
        return list(map(plausibility.concentration, self._unit_scores))

    @cached_property
    def rationale_agreement(self) -> Figures:
        """Of the texts that have gold words and are not classified wrongly."""
        texts = zip(self.word_scores, self.gold_words, self.correct(self.subject)[self.rows] != 0, strict=True)
        return [
            plausibility.rationale_agreement(scores, gold) if counts and gold.any() else {}
            for scores, gold, counts in texts
        ]

    def cue_shares(self) -> list[float | None]:
        cues = {word.lower() for word in self.settings.cue_words}
        marks = [np.array([word.lower().strip(string.punctuation) in cues for word in words]) for words in self.words]
        pairs = zip(self.word_scores, marks, strict=True)
        return [
            plausibility.cue_share(scores, is_cue)["cue_share"] if is_cue.any() else None for scores, is_cue in pairs
        ]

    @cached_property
    def shortcut_recovery(self) -> Figures:
        if self.unplanted_accuracy is None:
            raise NotMeasuredError("left out, as it needs two more classifiers; set dataset.shortcut=single or pair")
        if "shortcut_checks" not in self.scores.details:
            self.scores.details["shortcut_checks"] = shortcuts.checks(self.subject, self.unplanted_accuracy)
        checks = self.scores.details["shortcut_checks"]
        if failed := [f"{check['check']} (measured {check['value']:.3f})" for check in checks if not check["passed"]]:
            why = f"the shortcut's check failed: {'; '.join(failed)}"
            warn(f"No shortcut scores, as {why}. Train longer, or on more rows.")
            raise NotMeasuredError(why)
        figures, is_correct = [], self.correct(self.subject)[self.rows] == 1
        for row, (scores, spans) in enumerate(zip(self._unit_scores, self.examples["planted"], strict=True)):
            planted = self._marked_units(row, spans)
            is_known = is_correct[row] and planted.sum() == len(spans)
            figures.append(plausibility.shortcut_recovery(scores, planted) if is_known else {})
        return figures

    def completeness_gaps(self) -> Values:
        """Return how far each text's scores are from the sum that the method promises."""
        explanation, inputs = self.explanation, self.inputs.titled(None)
        if (promise := explanation.adds_up_to) is None:
            raise NotMeasuredError("this method promises no sum")
        logits = inputs.logits().double().numpy()
        if promise == "relative_logit":
            logits = logits - logits.mean(axis=1, keepdims=True)
        elif promise == "change" and explanation.along_path and explanation.baseline is not None:
            logits = logits - inputs.at_baseline(explanation.baseline).numpy()
        elif promise == "change":
            emptied = inputs.perturbed((content[None] for content in self.content), explanation.baseline)
            logits = logits - np.concatenate(list(emptied))
        promised = (
            inputs.contrasted(torch.from_numpy(logits), self.targets).gather(1, self.targets[:, None])[:, 0].numpy()
        )
        gaps = np.array([scores.sum() for scores in self.token_scores]) - promised
        self.scores.per_example["completeness_gap"] = self.for_all_rows(gaps)
        return gaps

    def play_pointing_game(self) -> Float[np.ndarray, "instance"]:
        if self.is_control:
            raise NotMeasuredError("not measured for a control")
        if getattr(self.explainer, "is_precomputed", False):
            raise NotMeasuredError("it explains further texts, for which a file has no scores")
        if not self.subject.task.has_classes:
            raise NotMeasuredError("it joins texts of two classes, and there are no classes here")
        if self.games is None:
            raise NotMeasuredError("left out, as it explains further texts; add seqpg to method.extras")
        if self.subject.task.corpus.is_paired:
            raise NotMeasuredError("pairs of texts cannot be joined with others")
        if not self.games:
            why = (
                f"fewer than two classes have a test text of evaluator.seqpg_length={self.settings.seqpg_length} "
                f"tokens that is classified correctly above evaluator.seqpg_confidence={self.settings.seqpg_confidence}"
            )
            warn(f"No SeqPG, as {why}. Lower one of them.")
            raise NotMeasuredError(why)
        return pointing.play(self.subject, self.explainer, self.games)

    def group_bias(self, name: str) -> Metric:
        """Return the power mean of one AUC over the target groups."""
        by_group = np.reshape([aucs[name] for aucs in self._group_aucs], (-1, 1 + self.settings.resamples)).T
        why = f"no group has {bias.SMALLEST_SIDE} test texts of each class"
        return estimate(name, bias.power_mean(by_group), len(self.subject.labels), if_undefined=why)

    def answer(self, name: str, definition: Definition) -> Values | Metric | None:
        """For a random control, a text's value is the mean over all draws."""
        first = super().answer(name, definition)
        if not isinstance(first, np.ndarray) or not self._further_draws:
            return first
        return np.mean([first, *(np.asarray(draw.answer(name, definition)) for draw in self._further_draws)], axis=0)

    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        self.add_curves()
        return super().score(definitions)

    def add_curves(self) -> None:
        self.scores.details["curves"] = {"percent": deletion.PERCENTS.tolist()}
        for name in self.curves:
            curves = np.mean([draw.curves[name] for draw in (self, *self._further_draws)], axis=0)
            metric = f"score_{name}" if self.subject.task.is_scored else name  # whose bounds clip the intervals
            points = [mean_where_defined(metric, column, self.weights, self.no_value) for column in curves.T]
            self.scores.details["curves"][name] = [[point.value, point.low, point.high] for point in points]

    def describe(self) -> None:
        tokenizer = self.subject.tokenizer
        columns = {
            "tokens": [tokenizer.convert_ids_to_tokens(ids.tolist()) for ids in self.inputs.texts.ids],
            "scores": [scores.astype(np.float32) for scores in self.token_scores],
            "words": self.words,
            "word_scores": [scores.astype(np.float32) for scores in self.word_scores],
            "word_spans": [word_map.spans.tolist() for word_map in self.word_maps],
        }
        for name, values in columns.items():
            by_row = dict(zip(self.rows.tolist(), values, strict=True))
            self.scores.explanation[name] = [by_row.get(row) for row in range(len(self.subject.labels))]
        if (baseline := self.explanation.baseline) is not None:
            self.scores.details["baseline_token"] = tokenizer.convert_ids_to_tokens(baseline)
        if "timing" in self.extras:
            self.scores.cost["timing"] = time_explainer(self.explainer, self.subject, self.settings.timing_texts)
        self._warn_of_shared_replacement()

    @property
    def _replacement(self) -> int | None:
        return self.inputs.engine.replacement(self.settings.replacement)

    @cached_property
    def _units(self) -> normalized.Units:
        """Number each text's tokens by their unit."""
        if self.unit == "words":
            return [word_map.of_token for word_map in self.word_maps]
        return [np.arange(len(content)) for content in self.content]

    def _summands(self, units: normalized.Units) -> list[Float[np.ndarray, "token"]]:
        """Return the tokens' scores such that their sum over a unit is its score."""
        if not self.explanation.is_order:
            return self.token_scores
        pairs = zip(self.token_scores, units, strict=True)
        return [scores * (np.diff(numbers, prepend=-1) != 0) for scores, numbers in pairs]

    @property
    def _unit_scores(self) -> list[Float[np.ndarray, "unit"]]:
        return list(map(deletion.unit_sums, self._summands(self._units), self.content, self._units))

    def _marked_units(self, row: int, marked: Iterable[Sequence[int]]) -> Bool[np.ndarray, "unit"]:
        """Return which of a text's units overlap these spans of its characters."""
        tokens = overlapping(self.inputs.texts.spans[row], marked)
        return deletion.unit_sums(tokens, self.content[row], self._units[row]) > 0

    def _extreme_areas(self) -> Float[np.ndarray, "example 2"]:
        """They depend on no method, so all methods on this classifier share them through the cache."""

        def build(folder: Path) -> None:
            inputs = self.inputs.titled("Searching for the best orders")
            np.save(
                folder / "bounds.npy", normalized.bounds(inputs, self.targets, self._units, self._replacement, **search)
            )

        search = {"beam": self.settings.normalized_beam, "longest": self.settings.normalized_length}
        key = [normalized.VERSION, self.subject.fingerprint, self._replacement, self.unit, search]
        return np.load(self.subject.task.runtime.cache.get("bounds", key, build).path / "bounds.npy")

    @cached_property
    def _further_draws(self) -> list["ExplainedTexts"]:
        draws = []
        for scores in self._further_scores:
            draws.append(draw := copy.copy(self))
            for name in OF_THE_SCORES:
                vars(draw).pop(name, None)
            draw.token_scores, draw._further_scores, draw._is_further_draw = scores, [], True
        return draws

    @cached_property
    def _group_aucs(self) -> list[dict[str, Draws]]:
        subject = self.subject
        if "groups" not in subject.examples or len(subject.class_names) != 2:
            raise NotMeasuredError("the dataset has no target groups")
        toxic, logits = subject.labels == 1, subject.logits.double().numpy()
        margin = logits[:, 1] - logits[:, 0]  # ranks as the probability does, and does not saturate
        weights = bootstrap_weights(len(toxic), self.settings.resamples)
        groups = bias.large_groups(subject.examples["groups"].tolist(), toxic)
        by_group = [bias.group_aucs(margin, toxic, members, weights) for members in groups.values()]
        self.scores.details["groups"] = [
            {"group": group, "texts": int(members.sum())}
            | {name: float(draws[0]) if np.isfinite(draws[0]) else None for name, draws in aucs.items()}
            for (group, members), aucs in zip(groups.items(), by_group, strict=True)
        ]
        return by_group

    def _warn_of_shared_replacement(self) -> None:
        """Say if the settings give this method the metrics' replacement, which others lack by default."""
        baseline = self.explanation.baseline
        removes = baseline is not None or hasattr(self.explainer, "baseline")
        if removes and baseline == self._replacement != self.inputs.engine.baseline("pad"):
            warn(
                "With these settings the method shares its replacement with comprehensiveness and sufficiency, which "
                "favours it over methods with the default baseline."
            )
