"""The classifier under audit, with its rows and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from benchmark.models.terms import Terms
from benchmark.tasks.datasets.corpus import stratified_order

Probabilities = Float[np.ndarray, "text class"]


@dataclass
class Audited:
    """All that the parts of an audit may ask about the model and the data."""

    class_names: list[str]
    rows: pd.DataFrame
    """One for each distinct text, with `example_id`, `text`, the class ids `label` (-1 for none) and `prediction`, and
    `is_held_out`, which is false for a training row. Held-out rows may have `groups`, a list of names.
    """
    probabilities: Probabilities
    """Those of the rows."""
    predict: Callable[[Sequence[str], str], Probabilities]
    """Runs the model on any texts, under a title for the progress bar. An audit that was stopped finds them cached."""
    places: Callable[[Sequence[str]], list[Int[np.ndarray, "place"]]]
    """Gives, for each text, the offsets after its words at which the model would still read an inserted word."""

    @property
    def held_out(self) -> pd.DataFrame:
        """The rows that the model was not trained on, as far as is known. They keep their index in `rows`."""
        return self.rows[self.rows["is_held_out"]]

    @cached_property
    def terms(self) -> Terms:
        """The words and phrases of all rows."""
        return Terms(self.rows["text"].tolist())

    @cached_property
    def confirming(self) -> Int[np.ndarray, "row"]:
        """Half of the held-out rows, in a random order. They confirm what the other rows have proposed."""
        held_out = self.held_out
        strata = 2 * held_out["prediction"] + (held_out["prediction"] == held_out["label"])
        order = held_out.index.to_numpy()[stratified_order(strata.to_numpy(), 0)]
        return order[len(order) // 2 :]

    @cached_property
    def is_proposing(self) -> Bool[np.ndarray, "row"]:
        """Marks all other rows."""
        return ~self.rows.index.isin(self.confirming)
