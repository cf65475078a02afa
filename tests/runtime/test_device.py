import pytest
import torch

from benchmark.runtime.contexts import tf32
from benchmark.storage.cache import Cache


@pytest.mark.parametrize("users", ["highest", "high", "medium"])
def test_tf32_is_set_as_lightning_reads_it_and_the_users_own_setting_comes_back(users):
    with tf32(False):
        torch.set_float32_matmul_precision(users)
        for is_allowed, expected in ((True, ("high", "tf32")), (False, ("highest", "ieee"))):
            with tf32(is_allowed):
                assert (torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.fp32_precision) == expected
            assert torch.get_float32_matmul_precision() == users


def test_an_exact_cell_shares_only_data_with_one_under_tf32(tmp_path):
    for stage in ("dataset", "fit"):
        Cache(tmp_path, rounding="tf32").get(stage, "key", lambda _: None)
    assert Cache(tmp_path).find("dataset", "key")
    assert not Cache(tmp_path).find("fit", "key")
