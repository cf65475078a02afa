import numpy as np

from benchmark.tasks.recommendation.bert4rec import masked_batches, windows
from benchmark.tasks.recommendation.data import MASK
from benchmark.tasks.recommendation.settings import ClozeTraining


def test_windows_slide_back_from_the_end_by_half_their_length():
    expected = [[5, 6, 7, 8], [3, 4, 5, 6], [2, 3, 4, 5], [9, 8, 0, 0]]
    assert windows([np.arange(2, 9), np.array([9, 8])], 4).tolist() == expected


def test_masks_follow_the_rate_and_the_cap_and_spare_padding():
    items = windows([np.arange(2, 2 + length) for length in (2, 10, 30)], 30)

    def masks(last_only):
        (batch,) = masked_batches(items, ClozeTraining(steps=1, max_masks=4, last_only=last_only), seed=0)
        return sorted((own[hidden].tolist() for own, hidden in zip(*batch, strict=True)), key=len)

    assert [len(own) for own in masks(0)] == [1, 2, 4]
    assert min(map(min, masks(0))) > MASK
    assert sorted(masks(1)) == [[3], [11], [31]]
