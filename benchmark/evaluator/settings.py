"""The schema of all `evaluator.*` keys, joined from the settings class of each built-in kind.

Every cell has all the keys. A kind's code is typed by its own class, such as `ConceptSettings`, which this one extends.
"""

from dataclasses import make_dataclass
from typing import TYPE_CHECKING

from benchmark.evaluator.kind import SharedSettings, built_in_kinds

if TYPE_CHECKING:
    EvaluatorSettings = SharedSettings
else:
    _bases = [kind.settings for kind in built_in_kinds() if kind.settings]
    # A dataclass lists the fields of its last base first.
    EvaluatorSettings = make_dataclass("EvaluatorSettings", [], bases=(*reversed(_bases), SharedSettings))
    EvaluatorSettings.__module__ = __name__  # so that it can be pickled
