"""Classifiers that are built and checked once. Each test gets a copy, which it may change."""

import copy
from functools import cache

import pytest

from tests import architectures, tiny
from tests.reference import as_it_is


@pytest.fixture(scope="session")
def built_in(checkpoint):
    """Return `tiny.classifier` of a built-in family, already checked for `needs`."""

    @cache
    def build(family, needs, **changes):
        if not needs:
            return tiny.classifier(checkpoint(family), **changes)
        classifier = copy.deepcopy(build(family, (), **changes))
        classifier.require(needs)
        return classifier

    return lambda family, *needs, **changes: copy.deepcopy(build(family, needs, **changes))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Return our classifier of any architecture, then the stock model and the tokenizer that it was saved from."""

    @cache
    def build(family, **changes):
        model, tokenizer = architectures.classifier(family, **changes)
        return as_it_is(tmp_path_factory.mktemp(family), model, tokenizer), model, tokenizer

    return lambda family, **changes: copy.deepcopy(build(family, **changes))
