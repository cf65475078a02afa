from functools import cache

import pytest

from tests.translation.teachers import save_teacher


@pytest.fixture(scope="session")
def teacher_folder(tmp_path_factory):
    """Return a family's tiny teacher. Tests must not change it."""
    return cache(lambda family: save_teacher(tmp_path_factory.mktemp(family), family))
