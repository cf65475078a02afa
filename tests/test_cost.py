import sys

import numpy as np
import pytest

from benchmark.cost import Cost, measure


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
