"""The classifier under audit, with its rows and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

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
