"""Score a TokenScores explanation. Per-example values cover all test rows, and are NaN where they are not defined."""

import re
import string
from collections.abc import Callable

import numpy as np

from benchmark.core.errors import require
from benchmark.core.explanations import TokenScores
from benchmark.core.metrics.token_scores import DEFINITIONS
from benchmark.core.paired import difference
from benchmark.core.progress import warn
from benchmark.core.protocols import Method
from benchmark.core.scores import Scores
from benchmark.core.statistics import bootstrap_weights, estimate, mean_where_defined, undefined
from benchmark.evaluator import UNLABELLED, EvaluatorSettings
from benchmark.evaluator.token_scores import bias, deletion, plausibility, pointing, shortcuts
from benchmark.models.tokens import replacement_id
from benchmark.models.words import overlapping, words_of
from benchmark.tasks.classification.corpus import NO_LABEL
from benchmark.tasks.classification.subject import ClassifierSubject

RANDOM_CONTROL = "random_tokens"
LARGE_GAP = 0.05  # of the promised sums' mean size
NO_TEXT = "no explained text has what this needs"


class ScoreSheet:
    def __init__(
        self, subject: ClassifierSubject, explainer: Method, explanation: TokenScores, settings: EvaluatorSettings
    ) -> None:
        self.subject, self.explainer, self.explanation, self.settings = subject, explainer, explanation, settings
        self.inputs, self.targets = subject.inputs()
        self.rows, texts = subject.examples.iloc[subject.explained], self.inputs.texts
        self.draws = [
            [own.detach().cpu().double().numpy() for own in draw]
            for draw in (explanation.scores, *explanation.further_draws)
        ]
        for draw in self.draws:
            name = type(explainer).__name__
            require([own.shape for own in draw] == [own.shape for own in texts.ids], f"{name} must score every token.")
            require(all(np.isfinite(own).all() for own in draw), f"{name} gave scores that are not finite.")
        self.content = [own.numpy() for own in texts.content]
        self.words = [words_of(*own) for own in zip(self.rows["text"], texts.spans, self.content, strict=True)]
        self.is_correct = subject.predicted.numpy() == subject.labels
        self.weights = bootstrap_weights(len(self.rows), settings.resamples)
        self.scores = Scores(explained=len(self.rows))
        self._leave_out("seqpg", "left out, as it explains further texts; add seqpg to method.extras")
        self._leave_out("_gain", f"it needs {RANDOM_CONTROL} among method.controls")

    def add_classifier_metrics(self) -> None:
        subject, metrics, resamples = self.subject, self.scores.metrics, self.settings.resamples
        every_row = {"accuracy": self.is_correct.astype(np.float64)}
        if subject.twin:
            twin = (subject.twin.predicted.numpy() == subject.labels).astype(np.float64)
            every_row |= {"conventional_accuracy": twin, "accuracy_gap": every_row["accuracy"] - twin}
        else:
            self._leave_out("conventional_accuracy|accuracy_gap", "the explained classifier is the conventional one")
        every_row = {name: np.where(subject.labels == NO_LABEL, np.nan, own) for name, own in every_row.items()}
        self.scores.per_example |= every_row
        metrics |= {name: mean_where_defined(name, values, resamples, UNLABELLED) for name, values in every_row.items()}
        self._add("confidence", subject.logits[subject.explained].double().softmax(dim=1).max(dim=1).values.numpy())

        on_noise = subject.engine.inputs(bias.null_texts()).logits().argmax(dim=1).numpy()
        skew = bias.skew(on_noise, len(subject.class_names), bootstrap_weights(len(on_noise), resamples))
        metrics["null_skew"] = estimate("null_skew", skew, len(on_noise), centre=True)
        if "groups" in subject.examples and len(subject.class_names) == 2:
            self._add_group_bias(bootstrap_weights(len(self.is_correct), resamples))
        else:
            self._leave_out("_auc$", "the dataset has no target groups")

    def add_deletion(self) -> None:
        replacement = replacement_id(self.subject.tokenizer, self.settings.replacement)
        inputs, special = self.inputs.titled("Removing the top tokens"), self.settings.sufficiency_masks_special
        by_draw = [deletion.deletion_curves(inputs, self.targets, d, replacement, special=special) for d in self.draws]
        self.scores.details["curves"] = {"percent": deletion.PERCENTS.tolist()}
        for name, curves in zip(("comprehensiveness", "sufficiency"), np.mean(by_draw, axis=0), strict=True):
            self._add(name, curves.mean(axis=1))
            self._add(f"{name}_area", deletion.area(curves))
            points = [mean_where_defined(name, column, self.weights, NO_TEXT) for column in curves.T]
            self.scores.details["curves"][name] = [[point.value, point.low, point.high] for point in points]

    def add_shape_of_scores(self) -> None:
        self._add_by_text(lambda row, own: plausibility.concentration(own[self.content[row]]), "entropy")
        if cues := {word.lower() for word in self.settings.cue_words}:
            listed = [np.array([w.lower().strip(string.punctuation) in cues for w in own.words]) for own in self.words]
            self._add_by_text(
                lambda row, own: (
                    plausibility.cue_share(self.words[row].sum(own), listed[row]) if any(listed[row]) else {}
                ),
                "cue_share",
            )
        else:
            self._leave_out("cue_share", "evaluator.cue_words is empty")
        for name in ("forward_passes", "backward_passes"):
            mean = getattr(self.explanation, name) / len(self.rows)
            self.scores.metrics[name] = estimate(name, np.array([mean]), len(self.rows))

    def add_completeness(self) -> None:
        if (promise := self.explanation.adds_up_to) is None:
            return self._leave_out("completeness_error", "this method promises no sum")
        inputs = self.inputs.titled(None)
        logits = inputs.logits().double().numpy()
        if promise == "relative_logit":
            logits = logits - logits.mean(axis=1, keepdims=True)
        elif promise == "change" and self.explanation.along_path and self.explanation.baseline is not None:
            logits = logits - inputs.at_baseline(self.explanation.baseline).numpy()
        elif promise == "change":
            emptied = inputs.perturbed((own[None] for own in self.content), self.explanation.baseline)
            logits = logits - np.concatenate(list(emptied))
        promised = logits[np.arange(len(logits)), self.targets.numpy()]
        gaps = np.array([own.sum() for own in self.draws[0]]) - promised
        sizes = np.array([np.abs(own).sum() for own in self.draws[0]])
        self._add("completeness_error", np.abs(gaps) / np.where(sizes > 0, sizes, np.nan))
        self.scores.per_example["completeness_gap"] = self._for_all_rows(gaps)
        if (gap := np.abs(gaps).mean()) > LARGE_GAP * (size := np.abs(promised).mean()):
            self._notice(
                f"The scores miss their sum by {gap:.3g} on average, where that sum is {size:.3g}. For integrated "
                "gradients, raise method.steps or choose another method.baseline."
            )

    def add_rationales(self) -> None:
        if why := self.subject.lacking.get("rationales"):
            return self._leave_out("rationale", why)
        gold = [overlapping(own.spans, spans) for own, spans in zip(self.words, self.rows["evidence"], strict=True)]
        counts = self.is_correct[self.subject.explained] & np.array([own.any() for own in gold])
        self._add_by_text(
            lambda row, own: (
                plausibility.rationale_agreement(self.words[row].sum(own), gold[row]) if counts[row] else {}
            ),
            "rationale",
        )

    def add_shortcuts(self, unplanted_accuracy: float | None) -> None:
        if unplanted_accuracy is None:
            why = "left out, as it needs two more classifiers; set dataset.shortcut=single or pair"
            return self._leave_out("shortcut", why)
        checks = self.scores.details["shortcut_checks"] = shortcuts.checks(self.subject, unplanted_accuracy)
        if failed := [f"{own['check']} (measured {own['value']:.3f})" for own in checks if not own["passed"]]:
            why = f"the shortcut's check failed: {'; '.join(failed)}"
            self._leave_out("shortcut", why)
            self._notice(f"No shortcut scores, as {why}. Train longer, or on more rows.")
            return

        def recovery(row: int, scores: np.ndarray) -> dict[str, float]:
            content, spans = self.content[row], self.rows["planted"].iloc[row]
            planted = overlapping(self.inputs.texts.spans[row], spans)[content]
            is_known = self.is_correct[self.subject.explained[row]] and planted.sum() == len(spans)
            return plausibility.shortcut_recovery(scores[content], planted) if is_known else {}

        self._add_by_text(recovery, "shortcut")

    def add_pointing_game(self, games: list[pointing.Instance]) -> None:
        if self.subject.task.corpus.is_paired:
            self.scores.metrics["seqpg"] = undefined("seqpg", "pairs of texts cannot be joined with others")
            return
        if games:
            shares = pointing.play(self.subject, self.explainer, games)
            weights = bootstrap_weights(len(games), self.settings.resamples)
            self.scores.metrics["seqpg"] = mean_where_defined("seqpg", shares, weights, NO_TEXT)
            return
        why = (
            f"fewer than two classes have a test text of evaluator.seqpg_length={self.settings.seqpg_length} tokens "
            f"that is classified correctly above evaluator.seqpg_confidence={self.settings.seqpg_confidence}"
        )
        self.scores.metrics["seqpg"] = undefined("seqpg", why)
        self._notice(f"No SeqPG, as {why}. Lower one of them.")

    def add_explanation(self) -> None:
        scores, tokenizer = self.draws[0], self.subject.tokenizer
        columns = {
            "tokens": [tokenizer.convert_ids_to_tokens(ids.tolist()) for ids in self.inputs.texts.ids],
            "scores": [own.astype(np.float32) for own in scores],
            "words": [own.words for own in self.words],
            "word_scores": [words.sum(own).astype(np.float32) for words, own in zip(self.words, scores, strict=True)],
            "word_spans": [own.spans.tolist() for own in self.words],
        }
        for name, values in columns.items():
            by_row = dict(zip(self.subject.explained.tolist(), values, strict=True))
            self.scores.explanation[name] = [by_row.get(row) for row in range(len(self.is_correct))]
        if (baseline := self.explanation.baseline) is not None:
            self.scores.details["baseline_token"] = tokenizer.convert_ids_to_tokens(baseline)

    def finish(self, *, is_control: bool) -> Scores:
        if is_control:
            self._leave_out("seqpg|_gain", "not measured for a control")
        self.scores.metrics = {name: self.scores.metrics[name] for name in DEFINITIONS}
        return self.scores

    def _leave_out(self, pattern: str, why: str) -> None:
        self.scores.metrics |= {name: undefined(name, why) for name in DEFINITIONS if re.search(pattern, name)}

    def _add_group_bias(self, weights: np.ndarray) -> None:
        toxic, logits = self.subject.labels == 1, self.subject.logits.double().numpy()
        margin = logits[:, 1] - logits[:, 0]  # ranks as the probability does, and does not saturate
        groups = bias.large_groups(self.subject.examples["groups"].tolist(), toxic)
        aucs = {group: bias.group_aucs(margin, toxic, members, weights) for group, members in groups.items()}
        for name in (name for name in DEFINITIONS if name.endswith("_auc")):
            by_group = np.reshape([own[name] for own in aucs.values()], (len(aucs), len(weights))).T
            why = f"no group has {bias.SMALLEST_SIDE} test texts of each class"
            self.scores.metrics[name] = estimate(name, bias.power_mean(by_group), len(toxic), if_undefined=why)
        self.scores.details["groups"] = [
            {"group": group, "texts": int(groups[group].sum())}
            | {name: float(draws[0]) if np.isfinite(draws[0]) else None for name, draws in own.items()}
            for group, own in aucs.items()
        ]

    def _add_by_text(self, measure: Callable[[int, np.ndarray], dict[str, float]], family: str) -> None:
        """Add the metrics whose names hold `family`. `measure` gets a text's row and scores, and may return none."""
        found = [[measure(row, own) for row, own in enumerate(draw)] for draw in self.draws]
        for name in (name for name in DEFINITIONS if family in name):
            self._add(name, np.mean([[own.get(name, np.nan) for own in draw] for draw in found], axis=0))

    def _add(self, name: str, values: np.ndarray) -> None:
        self.scores.per_example[name] = self._for_all_rows(values)
        self.scores.metrics[name] = mean_where_defined(name, values, self.weights, NO_TEXT)

    def _for_all_rows(self, of_explained: np.ndarray) -> np.ndarray:
        values = np.full(len(self.is_correct), np.nan)
        values[self.subject.explained] = of_explained
        return values

    def _notice(self, message: str) -> None:
        warn(message)
        self.scores.details.setdefault("notices", []).append(message)


def add_gains(scores: Scores, controls: dict[str, Scores]) -> None:
    """Set the method against the random control. Sufficiency gains by being lower."""
    scores.details["control_curves"] = {name: own.details["curves"] for name, own in controls.items()}
    if (random := controls.get(RANDOM_CONTROL)) is None:
        return
    for name, first, second in (("comprehensiveness", scores, random), ("sufficiency", random, scores)):
        gain = f"{name}_gain"
        scores.metrics[gain] = difference(gain, first.metrics[name], second.metrics[name])
        if scores.metrics[gain].value is not None:
            scores.per_example[gain] = first.per_example[name] - second.per_example[name]
