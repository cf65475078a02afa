import numpy as np
import pytest
import torch

from benchmark.errors import NotEnoughMemoryError
from benchmark.runtime.batching import in_token_batches, step_budget, training_batches

LENGTHS = np.random.default_rng(0).integers(1, 60, size=200)


@pytest.mark.parametrize("room", [500, 130])
def test_every_row_is_done_once_within_the_memory_there_is(room):
    done = []

    def process(rows):
        assert len(rows) * LENGTHS[rows].max() <= 500
        if len(rows) * LENGTHS[rows].max() > room:
            raise torch.OutOfMemoryError
        done.extend(rows)

    in_token_batches(LENGTHS.tolist(), 500, process)
    assert sorted(done) == list(range(200))
    assert list(LENGTHS[done]) == sorted(LENGTHS, reverse=True)


def test_a_text_that_never_fits_names_the_setting():
    with pytest.raises(NotEnoughMemoryError, match=r"59 tokens.*model\.max_length"):
        in_token_batches(LENGTHS.tolist(), 500, lambda rows: torch.empty(2**50))


def test_other_errors_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"):
        in_token_batches([3, 2], 10, lambda rows: torch.ones(2) @ torch.ones(3))


@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_each_epoch_uses_each_row_once_in_a_new_order(lengths):
    first, second = np.array(list(training_batches(200, 8, 50, 0, lengths))).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(200))
    assert list(first) != list(second)
    assert list(first[:8]) == list(next(training_batches(200, 8, 1, 0, lengths)))


def test_batches_by_length_need_little_padding():
    padded = sum(LENGTHS[rows].max() * 8 for rows in training_batches(200, 8, 25, 0, LENGTHS))
    assert padded < 1.1 * LENGTHS.sum()


def test_epochs_count_full_batches():
    assert [step_budget(*limits, 5000, 16) for limits in [(999, None), (None, 2), (None, 0.001)]] == [999, 624, 1]
