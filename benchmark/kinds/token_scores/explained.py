"""`ExplainedTexts`, which a metric of token scores is given, with the work that several of those metrics share."""

import copy
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from jaxtyping import Bool, Float

from benchmark.errors import require
from benchmark.evaluator.bootstrap import (
    CompactWeights,
    Draws,
    Values,
    Weights,
    bootstrap_weights,
    estimate,
    mean_where_defined,
)
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Metric, NotMeasuredError
from benchmark.kinds.token_scores import TokenScoreSettings, bias, deletion, plausibility, pointing, shortcuts
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.models.read_out import probabilities_or_score
from benchmark.models.words import WORD, overlapping, words_of
from benchmark.progress import warn
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.datasets.corpus import NO_LABEL

# The cached properties that follow from the scores, and so differ between the draws of a random control.
CACHED_BY_DRAW = (
    "word_scores",
    "curves",
    "normalized_areas",
    "alignment",
    "concentration",
    "rationale_agreement",
    "shortcut_recovery",
)
MOST_ROWS_WITH_WEIGHTS = 4000  # for more, each mean draws the same weights anew, since they take 1 kB a row
Item = TypeVar("Item")
ByText = list[dict[str, float]]  # for each text, its values of a group of metrics by name


def ranked_unit(subject: ClassifierSubject, settings: TokenScoreSettings) -> str:
    """Return what the metrics rank and remove: `evaluator.unit`, or tokens if no text has two words, as with DNA."""
    texts = subject.examples["text"].iloc[subject.explained]
    return settings.unit if any(next(islice(WORD.finditer(text), 1, None), None) for text in texts) else "tokens"


def _sharing_equals(rows: Iterable[Iterable[Item]]) -> list[list[Item]]:
    """Return the rows as lists, in which equal items are one object. Else each word takes 50 bytes or more."""
    first: dict[Item, Item] = {}
    return [[first.setdefault(item, item) for item in row] for row in rows]


@dataclass(eq=False, repr=False)
class ExplainedTexts(Explained):
    """What a metric of token scores is given. Each list has one entry for each explained text.

    Attributes:
        texts: The texts, as strings.
        examples: Their rows of the test table.
        words: The words that the model saw.
        word_scores: A NumPy array with the score of each of those words.
        gold_words: A NumPy array that marks the words of the dataset's rationale.
        token_scores: A score for every position, special tokens too.
        content: Marks the text's own tokens among those positions.
        targets: The explained classes.
        probabilities: Their probabilities on the intact texts. For a head with one output, that output.
    """

    subject: ClassifierSubject
    explanation: TokenScores
    settings: TokenScoreSettings
    games: list[pointing.Instance] | None = field(default=None, kw_only=True)
    """The instances of the pointing game, or None if it was not asked for."""
    unplanted_accuracy: float | None = field(default=None, kw_only=True)
    """With a planted shortcut, the accuracy of a classifier that was tuned without it."""

    explanation_type = TokenScores
    no_value = "no explained text has what this needs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.inputs, self.targets = self.subject.inputs()
        self.rows = self.subject.explained
        self.examples = self.subject.examples.iloc[self.rows]
        self.texts = self.inputs.strings
        self.content = [mask.numpy() for mask in self.inputs.texts.content]
        self.word_maps = list(map(words_of, self.texts, self.inputs.texts.spans, self.content))
        self.unit = ranked_unit(self.subject, self.settings)
        self.token_scores = self._as_arrays(self.explanation.scores)
        self._further_scores = [self._as_arrays(draw) for draw in self.explanation.further_draws]
        self._is_further_draw = False
        self.scores.explained = len(self.rows)

    @cached_property
    def words(self) -> list[list[str]]:
        return _sharing_equals(word_map.words for word_map in self.word_maps)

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
        """The bootstrap's weights. If the data has paradigms, as BLiMP does, each paradigm weighs the same."""
        return np.asarray(self._compact_weights)

    def mean(self, name: str, values: Values) -> Metric:
        draws_anew = len(self.rows) > MOST_ROWS_WITH_WEIGHTS and "paradigm" not in self.examples
        weights = self.settings.resamples if draws_anew else self._compact_weights
        return mean_where_defined(name, values, weights, self.no_value)

    @cached_property
    def further_draws(self) -> list["ExplainedTexts"]:
        """A copy of this object for each further draw of a random control."""
        draws = []
        for scores in self._further_scores:
            draw = copy.copy(self)
            for name in CACHED_BY_DRAW:
                vars(draw).pop(name, None)
            draw.token_scores = scores
            draw._further_scores = []
            draw._is_further_draw = True
            draws.append(draw)
        return draws

    def probabilities_without(self, words: Iterable[Sequence[int]]) -> Values:
        """Return each target's probability once some words of its text have become `evaluator.replacement`.

        Args:
            words: For each explained text, the indices of the words to remove.
        """
        removals = (
            np.isin(word_map.of_token, np.arange(len(word_map.spans))[np.asarray(removed, dtype=int)])[None]
            for word_map, removed in zip(self.word_maps, words, strict=True)
        )
        logits = self.inputs.titled(None).perturbed(removals, self._replacement)
        return np.array(
            [probabilities_or_score(row)[0, target] for row, target in zip(logits, self.targets, strict=True)]
        )

    def correct(self, subject: ClassifierSubject) -> Float[np.ndarray, "row"]:
        """Return 1 for each test row that `subject` classifies correctly, 0 for a wrong one, and NaN with no label."""
        return np.where(subject.labels == NO_LABEL, np.nan, subject.predicted.numpy() == subject.labels)

    @cached_property
    def curves(self) -> dict[str, deletion.Curves]:
        """Each text's deletion curve for `comprehensiveness` and for `sufficiency`."""
        curves = deletion.deletion_curves(
            self.inputs.titled(f"Removing the top {self.unit}"),
            self.targets,
            self._summands(self._units),
            self._replacement,
            special=self.settings.sufficiency_masks_special,
            units=self._units,
        )
        return dict(zip(("comprehensiveness", "sufficiency"), curves, strict=True))

    @cached_property
    def normalized_areas(self) -> Float[np.ndarray, "example 2"]:
        """Each text's normalised comprehensiveness and sufficiency. It records how many texts are left out."""
        inputs = self.inputs.titled(None)
        extremes = self._extreme_areas()
        areas = deletion.normalized_areas(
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
    def alignment(self) -> ByText:
        """How high the scores put each text's evidence for the next token."""
        return [
            plausibility.alignment(scores, self._marked_units(row, evidence))
            for row, (scores, evidence) in enumerate(zip(self._unit_scores, self.examples["evidence"], strict=True))
        ]

    @cached_property
    def concentration(self) -> Float[np.ndarray, "example 2"]:
        """The entropy of each text's scores, plain and normalised."""
        return np.fromiter(map(plausibility.concentration, self._unit_scores), (float, 2))

    @cached_property
    def rationale_agreement(self) -> ByText:
        """The scores' agreement with the gold words, for the texts that have some and are not misclassified."""
        texts = zip(self.word_scores, self.gold_words, self.correct(self.subject)[self.rows] != 0, strict=True)
        return [
            plausibility.rationale_agreement(scores, gold) if is_not_wrong and gold.any() else {}
            for scores, gold, is_not_wrong in texts
        ]

    def cue_shares(self) -> list[float | None]:
        """Return the share of each text's positive scores on `evaluator.cue_words`, or None if it has none of them."""
        cues = {word.lower() for word in self.settings.cue_words}
        marks = [np.array([word.lower().strip(string.punctuation) in cues for word in words]) for words in self.words]
        pairs = zip(self.word_scores, marks, strict=True)
        return [plausibility.cue_share(scores, is_cue) if is_cue.any() else None for scores, is_cue in pairs]

    @cached_property
    def shortcut_recovery(self) -> ByText:
        """How high the scores put the planted words, if the checks show that the classifier has learnt them."""
        if self.unplanted_accuracy is None:
            raise NotMeasuredError("left out, as it needs two more classifiers; set dataset.shortcut=single or pair")
        if "shortcut_checks" not in self.scores.details:
            self.scores.details["shortcut_checks"] = shortcuts.checks(self.subject, self.unplanted_accuracy)
        checks = self.scores.details["shortcut_checks"]
        if failed := [f"{check['check']} (measured {check['value']:.3f})" for check in checks if not check["passed"]]:
            why = f"the shortcut's check failed: {'; '.join(failed)}"
            warn(f"No shortcut scores, as {why}. Train longer, or on more rows.")
            raise NotMeasuredError(why)
        is_correct = self.correct(self.subject)[self.rows] == 1
        by_text = []
        for row, (scores, spans) in enumerate(zip(self._unit_scores, self.examples["planted"], strict=True)):
            planted = self._marked_units(row, spans)
            is_known = is_correct[row] and planted.sum() == len(spans)
            by_text.append(plausibility.shortcut_recovery(scores, planted) if is_known else {})
        return by_text

    def completeness_gaps(self) -> Values:
        """Return the sum of each text's scores minus the sum that the method promises."""
        explanation = self.explanation
        promise = explanation.adds_up_to
        if promise is None:
            raise NotMeasuredError("this method promises no sum")
        inputs = self.inputs.titled(None)
        logits = inputs.logits().double().numpy()
        if promise == "relative_logit":
            logits = logits - logits.mean(axis=1, keepdims=True)
        elif promise == "change" and explanation.along_path and explanation.baseline is not None:
            logits = logits - inputs.at_baseline(explanation.baseline).numpy()
        elif promise == "change":
            emptied = inputs.perturbed((content[None] for content in self.content), explanation.baseline)
            logits = logits - np.concatenate(list(emptied))
        contrasted = inputs.contrasted(torch.from_numpy(logits), self.targets)
        promised = contrasted.gather(1, self.targets[:, None])[:, 0].numpy()
        gaps = np.array([scores.sum() for scores in self.token_scores]) - promised
        self.scores.per_example["completeness_gap"] = self.for_all_rows(gaps)
        return gaps

    def play_pointing_game(self) -> Float[np.ndarray, "instance"]:
        """Return the method's score on each instance of SeqPG, or raise with the reason why it cannot be played."""
        if self.is_control:
            raise NotMeasuredError("not measured for a control")
        if self.explainer.is_precomputed:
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
            warn(f"The pointing game (SeqPG) was not scored, as {why}. Lower one of them.")
            raise NotMeasuredError(why)
        return pointing.play(self.subject, self.explainer, self.games)

    def group_bias(self, name: str) -> Metric:
        """Return the metric `name`, one of the three AUCs of bias, as a power mean over the target groups."""
        by_group = np.reshape([aucs[name] for aucs in self._group_aucs], (-1, 1 + self.settings.resamples)).T
        why = f"no group has {bias.SMALLEST_SIDE} test texts of each class"
        return estimate(name, bias.power_mean(by_group), len(self.subject.labels), if_undefined=why)

    def summarise(self) -> None:
        """Record the mean deletion curves, with their intervals."""
        self.scores.details["curves"] = {"percent": deletion.PERCENTS.tolist()}
        for name in self.curves:
            curves = np.mean([draw.curves[name] for draw in (self, *self.further_draws)], axis=0)
            metric = f"score_{name}" if self.subject.task.is_scored else name  # whose bounds clip the intervals
            points = [self.mean(metric, column) for column in curves.T]
            self.scores.details["curves"][name] = [[point.value, point.low, point.high] for point in points]

    def describe(self) -> None:
        """Record each explained text's tokens and words, with their scores."""
        tokenizer = self.subject.tokenizer
        columns: dict[str, list[Any]] = {
            "tokens": _sharing_equals(tokenizer.convert_ids_to_tokens(ids.tolist()) for ids in self.inputs.texts.ids),
            "scores": [scores.astype(np.float32) for scores in self.token_scores],
            "words": self.words,
            "word_scores": [scores.astype(np.float32) for scores in self.word_scores],
            "word_spans": _sharing_equals(map(tuple, word_map.spans.tolist()) for word_map in self.word_maps),
        }
        for name, values in columns.items():
            by_row = dict(zip(self.rows.tolist(), values, strict=True))
            self.scores.explanation[name] = [by_row.get(row) for row in range(len(self.subject.labels))]
        if self.explanation.baseline is not None:
            self.scores.details["baseline_token"] = tokenizer.convert_ids_to_tokens(self.explanation.baseline)
        self._warn_of_shared_replacement()

    def _as_arrays(self, draw: list[torch.Tensor]) -> list[Float[np.ndarray, "token"]]:
        """Return one draw of the method's scores as arrays, or raise if they do not fit the texts."""
        name = type(self.explainer).__name__
        arrays = [np.array(scores.tolist(), dtype=np.float64) for scores in draw]  # a view would keep a tensor too
        shapes = [ids.shape for ids in self.inputs.texts.ids]
        require([scores.shape for scores in arrays] == shapes, f"{name} must score every token.")
        require(all(np.isfinite(scores).all() for scores in arrays), f"{name} gave scores that are not finite.")
        return arrays

    @cached_property
    def _compact_weights(self) -> CompactWeights:
        """`weights` in an eighth of the memory. Only a user's metric may need them whole."""
        paradigms = self.examples.get("paradigm")
        groups = None if paradigms is None else paradigms.factorize(use_na_sentinel=False)[0]
        return CompactWeights(len(self.rows), self.settings.resamples, groups)

    @property
    def _replacement(self) -> int | None:
        """The id that the metrics put for a removed token, or None if they delete it."""
        return self.inputs.engine.replacement(self.settings.replacement)

    @cached_property
    def _units(self) -> deletion.Units:
        """For each text, the number of each token's unit."""
        if self.unit == "words":
            return [word_map.of_token for word_map in self.word_maps]
        return [np.arange(len(content)) for content in self.content]

    def _summands(self, units: deletion.Units) -> list[Float[np.ndarray, "token"]]:
        """Return scores for the tokens whose sum over a unit is the unit's score: see `TokenScores.is_order`."""
        if not self.explanation.is_order:
            return self.token_scores
        pairs = zip(self.token_scores, units, strict=True)
        return [np.where(np.diff(numbers, prepend=-1) != 0, scores, 0) for scores, numbers in pairs]

    @property
    def _unit_scores(self) -> Iterator[Float[np.ndarray, "unit"]]:
        return map(deletion.unit_sums, self._summands(self._units), self.content, self._units)

    def _marked_units(self, row: int, marked: Iterable[Sequence[int]]) -> Bool[np.ndarray, "unit"]:
        """Return which of a text's units overlap these spans of its characters."""
        tokens = overlapping(self.inputs.texts.spans[row], marked)
        return deletion.unit_sums(tokens, self.content[row], self._units[row]) > 0

    def _extreme_areas(self) -> Float[np.ndarray, "example 2"]:
        """Return the bounds of the normalised metrics. All methods on this classifier share them through the cache."""

        def build(folder: Path) -> None:
            inputs = self.inputs.titled("Searching for the best orders")
            bounds = deletion.area_bounds(inputs, self.targets, self._units, self._replacement, **search)
            np.save(folder / "bounds.npy", bounds)

        search = {"beam": self.settings.normalized_beam, "longest": self.settings.normalized_length}
        key = [deletion.BOUNDS_VERSION, self.subject.fingerprint, self._replacement, self.unit, search]
        return np.load(self.subject.task.runtime.cache.get("bounds", key, build).path / "bounds.npy")

    @cached_property
    def _group_aucs(self) -> list[dict[str, Draws]]:
        """The three AUCs of each large group, in each contrast of classes. It records their values for the page."""
        subject = self.subject
        if "groups" not in subject.examples:
            raise NotMeasuredError("the dataset has no target groups")
        if (subject.labels < 0).any():
            raise NotMeasuredError("the texts have no labels")
        weights = bootstrap_weights(len(subject.labels), self.settings.resamples)
        by_group = []
        self.scores.details["groups"] = []
        for classes in bias.positive_classes(subject.class_names, subject.labels):
            is_positive = np.isin(subject.labels, classes)
            margins = bias.margins(subject.logits.double().numpy(), classes)
            positive = ", ".join(subject.class_names[index] for index in classes)
            for group, members in bias.large_groups(subject.examples["groups"].tolist(), is_positive).items():
                aucs = bias.group_aucs(margins, is_positive, members, weights)
                by_group.append(aucs)
                self.scores.details["groups"].append(
                    {"group": group, "positive": positive, "texts": int(members.sum())}
                    | {name: float(draws[0]) if np.isfinite(draws[0]) else None for name, draws in aucs.items()}
                )
        return by_group

    def _warn_of_shared_replacement(self) -> None:
        """Warn if the settings make the method remove tokens just as the metrics do, which favours it."""
        baseline = self.explanation.baseline
        removes = baseline is not None or hasattr(self.explainer, "baseline")
        if removes and baseline == self._replacement != self.inputs.engine.baseline("pad"):
            warn(
                "With these settings the method shares its replacement with comprehensiveness and sufficiency, which "
                "favours it over methods with the default baseline. To compare them, leave method.baseline unset."
            )
