"""BLiMP's minimal pairs (Warstadt et al., 2020), with the evidence words of Ferrando et al. (2023)."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.errors import UnavailableError, require, require_choice
from benchmark.tasks.datasets.columns import NONE
from benchmark.tasks.datasets.next_token import NextTokens, NextTokenSettings
from benchmark.tasks.files import find_file, read_table

if TYPE_CHECKING:
    import pandas as pd

REPOSITORY, FOLDER = "https://github.com/mt-upc/logit-explanations", "data/blimp_with_targets"
# In the published files the evidence is named `target`, and is NA where the parser found none.
PUBLISHED = {
    "text": "one_prefix_prefix",
    "target": "one_prefix_word_good",
    "foil": "one_prefix_word_bad",
    "evidence": "target",
}
JOINED = {"paradigm": "paradigm", "text": "prefix", "target": "target", "foil": "foil", "evidence": "evidence"}


@dataclass
class BlimpSettings(NextTokenSettings):
    paradigms: list[str] = field(default_factory=list)
    """The files to read."""


class Blimp(NextTokens):
    """Reads a folder with a CSV file for each paradigm, as they are published, or with one table named `test`."""

    settings: BlimpSettings
    settings_of = BlimpSettings
    origin = "data_dir"

    def read(self) -> pd.DataFrame:
        import pandas as pd

        paradigms, folder = self.settings.paradigms, self._folder()
        require(paradigms, "dataset.paradigms needs at least one name.")
        if joined := find_file(folder, ["test"]):
            every = _columns(joined, JOINED)
            for name in paradigms:
                require_choice("dataset.paradigms entry", name, sorted(set(every["paradigm"])))
            tables = [every[every["paradigm"] == name] for name in paradigms]
        else:
            for name in paradigms:
                require_choice("dataset.paradigms entry", name, sorted(file.stem for file in folder.glob("*.csv")))
            tables = [_columns(folder / f"{name}.csv", PUBLISHED).assign(paradigm=name) for name in paradigms]
        rows = pd.concat(tables, ignore_index=True)[list(JOINED)]
        if self.settings.rationale == NONE:
            return rows.drop(columns="evidence")
        return rows.assign(evidence=list(map(_spans, rows["evidence"], rows["text"])))

    def _folder(self) -> Path:
        data_dir = self.runtime.data_dir
        given = Path(self.settings.path).expanduser() if self.settings.path else data_dir and data_dir / self.name
        for folder in (given / FOLDER, given) if given else ():
            if folder.is_dir() and (any(folder.glob("*.csv")) or find_file(folder, ["test"])):
                return folder
        cause = f"{given} is no folder of its files" if given else "no folder is named"
        raise UnavailableError(
            f"Cannot get the dataset {self.name}: {cause}, and no hub dataset has its evidence. Run "
            f"`git clone {REPOSITORY}`, and set dataset.path to that clone."
        )


def _columns(file: Path, names: dict[str, str]) -> pd.DataFrame:
    import pandas as pd

    table = read_table(file, names.values())
    for name in names.values():
        require(name in table.names, f"No column '{name}' in {file}. BLiMP's files have {', '.join(names.values())}.")
    return pd.DataFrame({key: table.column(name) for key, name in names.items()})


def _spans(evidence: str, prefix: str) -> list[list[int]]:
    """Return where the evidence stands in the prefix as a whole word."""
    if evidence in ("", "NA"):
        return []
    return [list(found.span()) for found in re.finditer(rf"(?<!\w){re.escape(evidence)}(?!\w)", prefix)]
