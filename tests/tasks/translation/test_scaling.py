import numpy as np
import pytest

from benchmark.tasks.translation import scaling


@pytest.mark.parametrize(
    ("scaler", "wanted"),
    [
        ("minmax", [[0, 1, 0.5], [0, 0, 0], [0, 0, 0]]),
        ("sum", [[1 / 6, 1 / 2, 1 / 3], [1 / 3, 1 / 3, 1 / 3], [0, 0, 0]]),
        ("one_hot", [[0, 1, 0], [1, 0, 0], [1, 0, 0]]),
        ("none", [[0.2, 0.6, 0.4], [0.3, 0.3, 0.3], [0, 0, 0]]),
    ],
)
def test_scalers(scaler, wanted):
    raw = np.array([[0.2, 0.6, 0.4], [0.3, 0.3, 0.3], [0, 0, 0]], np.float32)
    np.testing.assert_allclose(scaling.scale(raw, scaler), wanted, atol=1e-6)


def test_controls():
    source, raw = [5, 6, 1], np.arange(24.0).reshape(8, 3)
    np.testing.assert_allclose(
        scaling.control("diagonal", source, 2), [[1, 0.6065, 0.1353], [0.1353, 0.6065, 1]], atol=1e-4
    )
    assert scaling.control("length_only", source, 2).tolist() == [[1, 1, 1]] * 2
    assert (scaling.control("random", source, 4) == scaling.control("random", source, 4)).all()
    assert (scaling.control("random", source, 4) != scaling.control("random", [6, 5, 1], 4)).all()
    assert sorted(scaling.shuffled(raw, source).tolist()) == raw.tolist() != scaling.shuffled(raw, source).tolist()
    assert scaling.distributions(np.array([[0.0, 0], [1, 3]])).tolist() == [[0.5, 0.5], [0.25, 0.75]]
