import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmark.cost import Cost, credit, measure
from benchmark.methods.attribution.perturbing import Occlusion


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a peak for each stage")
def test_each_stage_has_its_own_peak_and_an_outer_one_covers_them():
    with measure() as outer:
        with measure() as large:
            np.ones(300 * 2**20, dtype=np.uint8)
        with measure() as small:
            pass
    assert large.peak_ram_mb - small.peak_ram_mb == pytest.approx(300, abs=30)
    assert outer.peak_ram_mb >= large.peak_ram_mb


def test_a_total_adds_time_and_takes_the_largest_peak():
    total = Cost.total({"a": Cost(1, 10, None, cached=True), "b": Cost(2, 5, 7)})
    assert (total.seconds, total.peak_ram_mb, total.peak_vram_mb, total.cached) == (3, 10, 7, False)
    assert total.details == {"a_seconds": 1, "a_cached": True, "b_seconds": 2, "b_cached": False}


def test_waiting_for_a_core_is_no_cost(monkeypatch):
    """Five seconds pass, and the scheduler reports that the thread waited for three of them."""
    read_text, schedstats = Path.read_text, iter(["70 1000000000 9", "90 4000000000 12"])
    monkeypatch.setattr(
        Path, "read_text", lambda path: next(schedstats) if path.name == "schedstat" else read_text(path)
    )
    monkeypatch.setattr("benchmark.cost.time", SimpleNamespace(perf_counter=iter([10.0, 15.0]).__next__))
    with measure() as cost:
        pass
    assert cost.seconds == 2


@pytest.mark.warm
def test_a_methods_first_call_is_no_cost(bench, monkeypatch):
    calls, attribute = [], Occlusion.attribute

    def slow_at_first(method, inputs, targets):
        credit(0 if calls else 1000)
        calls.append(len(inputs))
        return attribute(method, inputs, targets)

    monkeypatch.setattr(Occlusion, "attribute", slow_at_first)
    result = bench.run("method=occlusion", "method.extras=[]")
    assert calls == [1, 8]
    assert result.cost["explain"].seconds < 1000
