"""The metrics of cues, under `dataset.shortcut=flaws`.

Only flaws that the model has learnt count, and only decoys that it ignores. Intervals and tests resample flaws. Those
share one model, so they say nothing of another model, or of another `dataset.seed`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from benchmark.evaluator.catalogue import built_in_metric
from benchmark.evaluator.metric import POSITIVE, Metric, NotMeasuredError
from benchmark.tasks.datasets.flaws import DECOY, PLAN, Flaw

if TYPE_CHECKING:
    from benchmark.kinds.cues.explained import ExplainedCues

metric = partial(built_in_metric("cues", "flaws"), better="higher", ours=True)
FLAWS = list(dict.fromkeys(Flaw(type_, share, (), 0).name for type_, share in PLAN if type_ != DECOY))


@metric("discovery", label="Discovery", headline=True)
def discovery(explained: ExplainedCues) -> Metric:
    """Share of the learnt flaws whose words are among the first ten that it lists for their class.

    A pair needs both of its words there.
    """
    return explained.share_listed("discovery", FLAWS, "the model learnt no flaw")


@metric("decoys_listed", label="Decoys listed", better="lower", headline=True, ranked=False, unit="decoys")
def decoys_listed(explained: ExplainedCues) -> Metric:
    """Share of the decoys among those first ten: words that go with the label, and that the model ignores."""
    return explained.share_listed("decoys_listed", [DECOY], "the model ignores no decoy")


@metric("slice_precision", label="Slice precision", headline=True, ranked=False, unit="sub-topics")
def slice_precision(explained: ExplainedCues) -> Metric:
    """Share of the mislabelled sub-topic among the first ten texts of the best of five slices of errors.

    A model has one such sub-topic, so there is no interval and no verdict.
    """
    found = explained.subtopic
    if not found["counts"]:
        raise NotMeasuredError(
            f"{found['misled']} of the sub-topic's {found['texts']} test texts get its wrong label, not half and ten"
        )
    return Metric(max(found["hits"], default=0) / 10, None, None, 1, "higher")


def _found(explained: ExplainedCues, name: str, flaw: str) -> Metric:
    return explained.share_listed(name, [flaw], "the model learnt no such flaw")


for _flaw in FLAWS:
    _name = f"found_{_flaw.replace(' ', '_').rstrip('%')}"
    _define = metric(_name, label=_flaw.capitalize(), ranked=False, meaning=f"Discovery of one type of flaw: {_flaw}.")
    _define(partial(_found, name=_name, flaw=_flaw))


@metric("flaws_learnt", label="Flaws learnt", better="neither", bounds=POSITIVE, of_subject=True)
def flaws_learnt(explained: ExplainedCues) -> Metric:
    """How many of the 14 flaws the model has learnt.

    Inserting a flaw's words must bring at least half of 40 clean texts into its class. For a pair, that is beyond
    what either word does alone, or both in the wrong order.
    """
    return Metric(sum(flaw["counts"] for flaw in explained.flaws if flaw["flaw"] != DECOY), None, None, 1, "neither")
