"""The subject of a forecast: a trained population, with a table of how each of its models behaves."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from benchmark.cost import Cost
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json
from benchmark.tasks.base import Subject
from benchmark.tasks.parentheses.data import Splits
from benchmark.tasks.parentheses.heads import DepthShares
from benchmark.tasks.parentheses.members import CONFIG, InDistribution, Member, members_of, read_weights
from benchmark.tasks.parentheses.probing import ABLATIONS, SPLITS, Probes
from benchmark.tasks.parentheses.settings import HISTORY, PROBES, WEIGHTS, StackSettings
from benchmark.tasks.parentheses.strings import UNCONVERGED, is_hard, is_nested, rule_of


class Population(Subject):
    """Trained models and their behaviour. `examples` has a row for each model, as docs/format.md describes.

    Args:
        trained: The cache entry of each stack's weights.
        probed: That of each stack's `Probes`.
        data: The strings.
        runtime: Gives the cache, and the device for the models.
        recipe: Everything that decides the population.
        data_recipe: Everything that decides the strings.
    """

    def __init__(
        self,
        trained: dict[StackSettings, Entry],
        probed: dict[StackSettings, Entry],
        data: Splits,
        runtime: Runtime,
        recipe: dict[str, Any],
        data_recipe: dict[str, Any],
    ) -> None:
        self.data = data
        self.runtime = runtime
        self._trained = trained

        members: list[Member] = []
        rows: list[dict[str, Any]] = []
        for stack, entry in trained.items():
            stack_members = list(members_of(stack, read_weights(entry.path / WEIGHTS, runtime.device)))
            members += stack_members
            with np.load(probed[stack].path / PROBES) as stored:
                rows += map(self._row, stack_members, *Probes(**stored))
        self.familiar = InDistribution(members, data.id, runtime.batch_tokens)
        """All that a forecaster may see: the models, and the in-distribution strings."""
        self.examples = pd.DataFrame(rows)
        self.history = self._mean_losses()
        self.cost = _total_cost({"training": list(trained.values()), "probing": list(probed.values())})

        weights_digest = digest([recipe["stacks"], [entry.digests[WEIGHTS] for entry in trained.values()]])
        unconverged = int((self.examples["rule"] == UNCONVERGED).sum())
        width = next(iter(trained)).width
        self.fingerprint = digest([recipe, weights_digest])
        self.protocol = {"examples": digest(recipe)}
        self.provenance = {
            "subject": weights_digest,
            "setting": f"{len(rows):,} models of width {width}, {unconverged:,} of them set aside as unconverged, on "
            f"{len(data.id):,} in-distribution (ID) and {len(data.ood):,} out-of-distribution (OOD) strings",
            "data_origin": "sampled",
            "data_fingerprint": digest(data_recipe),
            "rows": {"test": len(rows)},
            "rows_dropped": {"unconverged": unconverged},
            "rows_shortened": {"test": 0},
        }

    def store(self, directory: Path) -> Path:
        """Copy all weights into a folder under `directory`, and return it. `load_population` opens it."""
        files = {f"{stack.name}.safetensors": (entry, WEIGHTS) for stack, entry in self._trained.items()}
        config = {"format": 1, "stacks": list(map(asdict, self._trained))}
        return self.runtime.cache.gather(files, directory / str(self.provenance["subject"]), {CONFIG: config})

    def _row(
        self,
        member: Member,
        accepts: Bool[np.ndarray, "split string"],
        shares: Float[np.ndarray, "split head share"],
        ablated: Float[np.ndarray, "split ablation 1+head"],
    ) -> dict[str, Any]:
        """Return a model's row of `examples`, from its part of the `Probes`."""
        id_accepts, ood_accepts = accepts
        id_accuracy = (id_accepts == is_nested(self.data.id)).mean()
        ood_accuracy = (~ood_accepts).mean()  # no OOD string is nested
        hard = is_hard(self.data.ood)
        row: dict[str, Any] = {
            "example_id": member.name,
            **{key: getattr(member, key) for key in ("layers", "heads", "weight_decay", "order", "initialisation")},
            "id_accuracy": id_accuracy,
            "ood_accuracy": ood_accuracy,
            "hard_ood_accuracy": (~ood_accepts[hard]).mean() if hard.any() else np.nan,
            "rule": rule_of(id_accuracy, ood_accepts, self.data.ood),
        }
        for split, by_head, after, before in zip(SPLITS, shares, ablated, (id_accuracy, ood_accuracy), strict=True):
            for share, values in zip(DepthShares._fields, by_head.T, strict=True):
                row |= {f"{split}_{share}": values.max(), f"{split}_{share}_by_head": values}
            # Rounded, or a change of exactly 0.01 could count as more, and equal changes would not tie in a rank test.
            for ablation, effects in zip(ABLATIONS, (after - before).round(12), strict=True):
                row |= {f"{split}_{ablation}_effect": effects[0], f"{split}_{ablation}_effect_by_head": effects[1:]}
        return row

    def _mean_losses(self) -> list[dict[str, float]]:
        """Return the history of the training loss, averaged over the models of each depth."""
        points = pd.concat(
            pd.DataFrame(read_json(entry.path / HISTORY)).assign(term=f"loss_{stack.layers}_layers")
            for stack, entry in self._trained.items()
        )
        table = points.pivot_table("mean_loss", "step", "term")
        # Depths train for different lengths, so they have no common curve. Dashboards show the deepest.
        table["loss"] = table[f"loss_{max(stack.layers for stack in self._trained)}_layers"]
        return [{"step": step, **losses.dropna()} for step, losses in table.iterrows()]


def _total_cost(stages: dict[str, list[Entry]]) -> Cost:
    """Add up the costs of all stacks, and note each stage's CPU time."""
    totals = {name: Cost.total({entry.path.name: entry.cost for entry in entries}) for name, entries in stages.items()}
    cost = Cost.total(totals)
    for name, entries in stages.items():
        cost.details[f"{name}_cpu_seconds"] = sum(entry.cost.details["cpu_seconds"] for entry in entries)
    return cost
