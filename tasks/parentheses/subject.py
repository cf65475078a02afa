"""The population under study, with how each of its models behaves."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmark.cost import Cost
from benchmark.storage.files import digest, read_json
from benchmark.tasks.parentheses.heads import DepthShares
from benchmark.tasks.parentheses.members import CONFIG, InDistribution, Member, members_of, read_weights
from benchmark.tasks.parentheses.probing import ABLATIONS, SPLITS, Probes
from benchmark.tasks.parentheses.rules import UNCONVERGED, is_hard, rule_of
from benchmark.tasks.parentheses.stages import HISTORY, PROBES, trained_and_probed
from benchmark.tasks.parentheses.strings import is_nested
from benchmark.tasks.parentheses.task import WEIGHTS, PopulationTask
from benchmark.tasks.parentheses.workers import on_cores, worker_count


class Population:
    """Its examples are models. docs/format.md describes their columns."""

    def __init__(self, task: PopulationTask) -> None:
        self.task, self.data, runtime, stacks = task, task.data.load(), task.runtime, task.settings.stacks()
        work = partial(trained_and_probed, task)
        # The longest first, so that the processes end together.
        to_do = sorted((stack for stack in stacks if not all(task.progress_of(stack))), key=lambda stack: -stack.layers)
        made = dict(zip(to_do, on_cores(work, to_do, worker_count(runtime)), strict=True))
        trained, probed = zip(*(made.get(stack) or work(stack) for stack in stacks), strict=True)
        self._trained = dict(zip(stacks, trained, strict=True))

        members: list[Member] = []
        rows: list[dict[str, Any]] = []
        for (stack, weights), probes in zip(self._trained.items(), probed, strict=True):
            members += (stack_members := list(members_of(stack, read_weights(weights.path / WEIGHTS, runtime.device))))
            with np.load(probes.path / PROBES) as stored:
                rows += map(self._row, stack_members, *Probes(**stored))
        self.familiar = InDistribution(members, self.data.id, runtime.batch_tokens)
        self.examples = pd.DataFrame(rows)
        self.history = self._mean_losses()

        stages = {"training": trained, "probing": probed}
        totals = {
            name: Cost.total({entry.path.name: entry.cost for entry in entries}) for name, entries in stages.items()
        }
        self.cost = Cost.total(totals)
        for name, entries in stages.items():
            self.cost.details[f"{name}_cpu_seconds"] = sum(entry.cost.details["cpu_seconds"] for entry in entries)

        weights_digest = digest([task.recipe()["stacks"], [entry.digests[WEIGHTS] for entry in trained]])
        set_aside, strings = int((self.examples["rule"] == UNCONVERGED).sum()), len(self.data.id)
        self.fingerprint = digest([task.recipe(), weights_digest])
        self.protocol = {"examples": digest(task.recipe())}
        self.provenance = {
            "subject": weights_digest,
            "setting": f"{len(rows):,} models of width {task.settings.width}, {set_aside:,} of them set aside as "
            f"unconverged, on {strings:,} in-distribution (ID) and {strings:,} out-of-distribution (OOD) strings",
            "data_origin": "sampled",
            "data_fingerprint": digest(task.data.recipe()),
            "rows": {"test": len(rows)},
            "rows_dropped": {"unconverged": set_aside},
            "rows_shortened": {"test": 0},
        }

    def store(self, directory: Path) -> Path:
        files = {f"{stack.name}.safetensors": (entry, WEIGHTS) for stack, entry in self._trained.items()}
        config = {"format": 1, "stacks": list(map(asdict, self._trained))}
        return self.task.runtime.cache.gather(files, directory / str(self.provenance["subject"]), {CONFIG: config})

    def _row(self, member: Member, accepts: np.ndarray, shares: np.ndarray, ablated: np.ndarray) -> dict[str, Any]:
        """Describe one model from its part of the `Probes`."""
        ood, hard = self.data.ood, is_hard(self.data.ood)
        accuracies = (accepts[0] == is_nested(self.data.id)).mean(), (~accepts[1]).mean()
        row: dict[str, Any] = {"example_id": member.name}
        row |= {key: getattr(member, key) for key in ("layers", "heads", "weight_decay", "order", "initialisation")}
        row |= {f"{split}_accuracy": accuracy for split, accuracy in zip(SPLITS, accuracies, strict=True)}
        row |= {"hard_ood_accuracy": (~accepts[1, hard]).mean() if hard.any() else np.nan}
        row |= {"rule": rule_of(accuracies[0], accepts[1], ood)}
        for split, by_head, after, before in zip(SPLITS, shares, ablated, accuracies, strict=True):
            for share, values in zip(DepthShares._fields, by_head.T, strict=True):
                row |= {f"{split}_{share}": values.max(), f"{split}_{share}_by_head": values}
            # Rounded, or a change of exactly 0.01 could count as more, and equal changes would not tie in a rank test.
            for ablation, effects in zip(ABLATIONS, (after - before).round(12), strict=True):
                row |= {f"{split}_{ablation}_effect": effects[0], f"{split}_{ablation}_effect_by_head": effects[1:]}
        return row

    def _mean_losses(self) -> list[dict[str, float]]:
        points = pd.concat(
            pd.DataFrame(read_json(entry.path / HISTORY)).assign(term=f"loss_{stack.layers}_layers")
            for stack, entry in self._trained.items()
        )
        table = points.pivot_table("mean_loss", "step", "term")
        # Depths train for different lengths, so they have no common curve. Dashboards show the deepest.
        table["loss"] = table[f"loss_{max(stack.layers for stack in self._trained)}_layers"]
        return [{"step": step, **losses.dropna()} for step, losses in table.iterrows()]
