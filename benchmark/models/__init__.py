"""The user's model as itself: her tokenizer's own call and her model's own `forward`, with hooks."""

from typing import NamedTuple

PAIR = " \x1e "  # stands between the texts of a pair: ASCII's record separator, which counts as a space


class Trust(NamedTuple):
    """What a checkpoint may run. It is never stored with a model, so that opening one runs nothing unasked."""

    remote_code: bool = False
    pickles: bool = False


NO_TRUST = Trust()
