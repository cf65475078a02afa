"""The `list` command."""

import pytest

from benchmark.cli.listing import read_choice
from tests.conftest import COMPOSER


def test_list_names_every_choice(cli):
    code, printed = cli("list")
    assert code == 0
    listed = {line.split()[0] for line in printed.splitlines() if line}
    assert listed >= {
        name for group in ("method", "model", "dataset", "experiment") for name in COMPOSER.choices(group)
    }


@pytest.mark.parametrize("group", ["method", "model", "dataset", "experiment"])
def test_reading_a_choices_files_gives_what_composing_does(group):
    for name in COMPOSER.choices(group)[:: 1 if group == "dataset" else 3]:
        composed, found = COMPOSER.compose([f"{group}={name}"]), read_choice(COMPOSER.folders, group, name)
        for key in ("task", "needs", "default_scale", "description", "model_families"):
            assert (found.get(key) or None) == (composed.get(group, composed).get(key) or None), (name, key)
