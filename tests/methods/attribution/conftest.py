from functools import cache

import pytest

from tests import tiny


@pytest.fixture(scope="session")
def classifier_of(checkpoint):
    """Return a family's tiny classifier, loaded once. Tests must not change it."""
    return cache(lambda family, **changes: tiny.classifier(checkpoint(family), **changes))
