"""`Audit`, a finished audit as it lies in its folder. Opening one needs no model."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark import api
from benchmark.errors import require
from benchmark.progress import printable, say
from benchmark.storage.files import read_stored

if TYPE_CHECKING:
    import pandas as pd

RECORD = "audit.json"
PAGE = "index.html"
FIRST = 5  # findings that open the page


@dataclass(frozen=True, repr=False)
class Audit:
    """What `benchmark.audit` has found about a model. Printing it gives the first findings."""

    path: Path
    """The folder with `index.html` and `audit.json`."""

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of `audit.json`."""
        return read_stored(self.path / RECORD)

    @property
    def cues(self) -> "pd.DataFrame":
        """The confirmed words and phrases on which a class rests, the most surprising first."""
        return self._table("cues")

    @property
    def slices(self) -> "pd.DataFrame":
        """The sets of texts that seemed to gather errors, and whether other texts have `confirmed` that."""
        return self._table("slices")

    @property
    def groups(self) -> "pd.DataFrame":
        """Each group's error rates by class, and the flips when its terms are swapped in."""
        return self._table("groups")

    @property
    def suspect_labels(self) -> "pd.DataFrame":
        """The held-out rows on which the model is sure of another class than their label, the surest first."""
        return self._table("suspect_labels")

    def repeat(self, number: int, device: str = "auto", **options: Any) -> "pd.DataFrame":
        """Run the model again on a finding's texts, and print the effect that it finds.

        Args:
            number: The finding's number on the page.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            options: `path`, `lora_path`, `trust` and `verify`, as `load_classifier` describes them.

        Returns:
            For each `text`, its `prediction`, and whether that `counts` towards the effect.
        """
        import pandas as pd

        from benchmark.models.classifier import Classifier

        findings = {finding["number"]: finding for finding in self.record["findings"]}
        require(number in findings, f"There is no finding {number!r}: this audit has {len(findings)}.")
        finding, folder = findings[number], self.path / self.record["classifier"]
        classifier = Classifier.load(folder, api._runtime(device).device, **api._loading_options(options))
        predicted = classifier.predict(finding["texts"]).argmax(dim=1).cpu().numpy()
        names = [self.record["class_names"][index] for index in predicted]
        counts = (predicted == finding["classes"]) != finding["counts_others"]
        say(f"{finding['sentence']} Repeated now: {counts.sum()} of {len(counts)}.")
        return pd.DataFrame({"text": finding["texts"], "prediction": names, "counts": counts})

    def __repr__(self) -> str:
        lines = [f"{finding['number']}. {finding['sentence']}" for finding in self.record["findings"][:FIRST]]
        accuracy = self.record["accuracy"]
        right = (
            [f"The model gets {accuracy['hits']:,} of {accuracy['texts']:,} held-out texts right."] if accuracy else []
        )
        page = f"Examples, and what is missing: {self.path / PAGE}"
        return printable("\n".join([*right, *(lines or ["Nothing was confirmed."]), page]))

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(**self.record["tables"][name])


def load_audit(path: str | os.PathLike[str]) -> Audit:
    """Open a finished audit.

    Args:
        path: Its folder.

    Example:
        >>> benchmark.load_audit(benchmark.audit("./ckpt", "./data").path).cues
    """
    folder = api._folder(path).absolute()
    require((folder / RECORD).is_file(), f"{folder} has no {RECORD}. Give the folder that holds an audit's page.")
    return Audit(folder)
