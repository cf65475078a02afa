from functools import cache

import pytest

from tests.translation.teachers import save_teacher, write_corpus


@pytest.fixture(scope="session")
def teacher_folder(tmp_path_factory):
    """Return a family's tiny teacher. Tests must not change it."""
    return cache(lambda family: save_teacher(tmp_path_factory.mktemp(family), family))


@pytest.fixture
def study(bench, tmp_path, teacher_folder):
    """Runs distill in a second: a tiny random T5 on the toy language pair, with no controls."""
    bench.corpus = write_corpus(tmp_path / "toy", train=64, validation=8, test=8)
    bench.defaults = [
        "method=distill",
        "dataset=custom",
        "scale=smoke",
        "method.controls=[]",
        f"model.path={teacher_folder('t5')}",
        f"dataset.path={bench.corpus}",
        "dataset.source=en",
        "dataset.target=de",
        "dataset.max_tokens=16",
        "evaluator.resamples=20",
        f"output_dir={bench.output_dir}",
        f"cache_dir={bench.cache_dir}",
    ]
    return bench
