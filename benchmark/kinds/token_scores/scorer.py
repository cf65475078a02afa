"""The scorer of token scores, and the timing of a method for the extra `timing`."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from benchmark.cost import Cost, measure, work_clock
from benchmark.errors import require, require_choice, require_positive
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.token_scores import TokenScoreSettings
from benchmark.storage.checkpoints import journaling

DELETED = "(deleted)"  # recorded as the replacement token where removed tokens are deleted
TIMED_RUNS = 3
IN_RECIPE = (
    "replacement",
    "unit",
    "sufficiency_masks_special",
    "cue_words",
    "seqpg_length",
    "seqpg_confidence",
    "seqpg_instances",
)


class TokenScoreScorer(Scorer):
    """Chooses the texts of the pointing game, and tunes the classifier that checks a planted shortcut."""

    settings: TokenScoreSettings
    extras = ("seqpg", "timing", "normalized")
    extras_of_controls = ("normalized",)

    def check_settings(self) -> None:
        settings = self.settings
        require_positive(
            "evaluator",
            seqpg_instances=settings.seqpg_instances,
            timing_texts=settings.timing_texts,
            normalized_beam=settings.normalized_beam,
            normalized_length=settings.normalized_length,
        )
        require(settings.seqpg_length > 2, "evaluator.seqpg_length counts two special tokens, so it must be above 2.")
        require(0 <= settings.seqpg_confidence < 1, "evaluator.seqpg_confidence must be from 0 to below 1.")
        require_choice("evaluator.unit", settings.unit, ("tokens", "words"))

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {key: getattr(self.settings, key) for key in IN_RECIPE}
        search = [self.settings.normalized_beam, self.settings.normalized_length]
        of_extras = {"seqpg": True, "timing": self.settings.timing_texts, "normalized": search}
        return recipe | {extra: of_extras[extra] for extra in extras}

    def check_task(self, task: Any) -> None:
        """Raise if the model's tokenizer lacks `evaluator.replacement`."""
        from benchmark.models.tokens import replacement_id

        replacement_id(task.tokenizer, self.settings.replacement)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        from benchmark.kinds.token_scores import pointing, shortcuts
        from benchmark.kinds.token_scores.explained import ranked_unit

        replacement = subject.engine.replacement(self.settings.replacement)
        token = DELETED if replacement is None else subject.tokenizer.convert_ids_to_tokens(replacement)
        unit = ranked_unit(subject, self.settings)
        self.provenance = {"replacement_token": token, "explained": len(subject.explained), "unit": unit}
        self.games = None
        self.unplanted_accuracy = None
        cost = {}
        if "seqpg" in extras and subject.task.has_classes:
            self.games, cost["seqpg_instances"] = pointing.instances(subject, self.settings)
        if "planted" in subject.examples:
            self.unplanted_accuracy, cost["shortcut_check"] = shortcuts.unplanted_accuracy(subject)
        return cost

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.token_scores.explained import ExplainedTexts

        return ExplainedTexts(
            subject,
            explainer,
            explanation,
            self.settings,
            extras,
            games=self.games,
            unplanted_accuracy=self.unplanted_accuracy,
        )

    def score(
        self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str], *, is_control: bool = False
    ) -> Scores:
        scores = super().score(subject, explainer, explanation, extras, is_control=is_control)
        if "timing" in extras and not is_control:
            scores.cost["timing"] = time_explainer(explainer, subject, self.settings.timing_texts)
        return scores

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        scores.details["control_curves"] = {name: control.details["curves"] for name, control in controls.items()}
        super().contrast(scores, controls)


def time_explainer(explainer: Any, subject: Any, texts: int) -> Cost:
    """Measure the seconds for each of the first `texts`, alone and in one batch: the median of three warm runs.

    Scores come back on the CPU, so a GPU has finished when the clock stops.
    """
    import torch

    inputs, targets = subject.inputs()
    rows = range(min(texts, len(inputs)))
    inputs = inputs.titled(None)

    def explain(chosen: range) -> object:
        return explainer.explain(inputs.select(chosen), targets[chosen.start : chosen.stop])

    def per_text(name: str, run: Callable[[], object]) -> dict[str, float]:
        times = []
        for _ in range(TIMED_RUNS):
            wall, process = work_clock(), time.process_time()
            run()
            times.append((work_clock() - wall, time.process_time() - process))
        seconds, process_seconds = (median(clock) / len(rows) for clock in zip(*times, strict=True))
        return {f"seconds_{name}": seconds, f"process_seconds_{name}": process_seconds}

    with measure() as cost, journaling(None):
        explain(rows[:1])
        cost.details = {"texts": len(rows), "threads": torch.get_num_threads()}
        cost.details |= per_text("alone", lambda: [explain(range(row, row + 1)) for row in rows])
        cost.details |= per_text("batched", lambda: explain(rows))
    return cost


SCORER = TokenScoreScorer
