"""The evaluator's verdict on one explanation."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.cost import Cost
from benchmark.evaluator.metric import Metric
from benchmark.storage.files import read_json, write_json


@dataclass
class Scores:
    """All that the evaluator measured for one method."""

    metrics: dict[str, Metric] = field(default_factory=dict)
    per_example: dict[str, Any] = field(default_factory=dict)
    explanation: dict[str, Any] = field(default_factory=dict)
    """The explanation itself, as further columns of the examples."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain data for the report."""
    protocol: dict[str, Any] = field(default_factory=dict)
    """What two results must share to be compared."""
    cost: dict[str, Cost] = field(default_factory=dict)
    """Further stages, such as a timing run."""
    explained: int | None = None
    """How many texts were explained one by one, if that is how the method works."""

    @property
    def resamples(self) -> dict[str, Any]:
        return {name: metric.resamples for name, metric in self.metrics.items() if metric.resamples is not None}

    def save_figures(self, folder: Path) -> None:
        """Save the metrics, their per-example values and the details, which is all that is kept of a control."""
        import numpy as np

        write_json(folder / "metrics.json", {name: metric.to_json() for name, metric in self.metrics.items()})
        write_json(folder / "details.json", self.details)
        np.savez(folder / "resamples.npz", **self.resamples)
        np.savez(folder / "per_example.npz", **self.per_example)

    @classmethod
    def load_figures(cls, folder: Path) -> "Scores":
        """Load what `save_figures` has saved."""
        import numpy as np

        with np.load(folder / "resamples.npz") as resamples, np.load(folder / "per_example.npz") as per_example:
            records = read_json(folder / "metrics.json")
            metrics = {name: Metric(**record, resamples=resamples.get(name)) for name, record in records.items()}
            return cls(metrics, dict(per_example), details=read_json(folder / "details.json"))
