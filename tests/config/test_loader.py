"""The caching loader, against Hydra's own."""

import pytest
from hydra import compose, initialize_config_dir, initialize_config_module
from omegaconf import OmegaConf

from benchmark.config.arguments import quoted
from benchmark.config.composer import Composer
from benchmark.config.loader import CachingLoader
from benchmark.errors import UserError

# In this order, each would show what the ones before it had left behind.
COMMANDS = [
    ["method=classifsae", "method.k=3", "method.controls=[]", "model.training.lr=1", "resources.gpus=4"],
    ["method=classifsae"],
    ["seed=2", "method=classifsae", "method.k=5"],
    ["method=classifsae", "model=llama8b", "hydra/launcher=slurm", "hydra.launcher.partition=gpu"],
    ["method=topk_sae", "hydra/launcher=slurm"],
    ["experiment=quickstart", "method=ica"],
    ["experiment=translation_small"],
    ["method=distill"],
    ["method=abcd"],
]


def test_earlier_cells_leave_no_trace_in_a_config():
    composer = Composer()
    folders = ",".join(quoted(f"file://{folder}") for folder in composer.search_path)
    for overrides, ours in [(own, composer.compose(own)) for own in COMMANDS]:
        with initialize_config_module("benchmark.conf", version_base="1.3"):
            theirs = compose("config", [f"hydra.searchpath=[{folders}]", *overrides], return_hydra_config=True)
        for key in ("searchpath", "overrides", "runtime.config_sources"):  # stock Hydra is told of our folders so
            OmegaConf.update(theirs.hydra, key, OmegaConf.select(ours.hydra, key), merge=False)
        assert OmegaConf.to_yaml(ours) == OmegaConf.to_yaml(theirs)
    with pytest.raises(UserError, match="could not be converted to Integer"):
        composer.compose(["method=classifsae", "method.k=many"])


def test_the_next_command_sees_an_edited_file(tmp_path):
    (tmp_path / "method").mkdir()
    for concepts in (3, 4):
        text = f"# @package _global_\ndefaults: [pca, _self_]\nmethod: {{concepts: {concepts}}}\n"
        (tmp_path / "method" / "few.yaml").write_text(text)
        assert Composer([tmp_path]).compose(["method=few"]).method.concepts == concepts


def test_a_hydra_that_starts_after_ours_reads_its_own_files(tmp_path):
    (tmp_path / "config.yaml").write_text("answer: 42")
    with CachingLoader().installed():
        with initialize_config_module("benchmark.conf", version_base="1.3"):
            pass
        with initialize_config_dir(str(tmp_path), version_base="1.3"):
            assert compose("config") == {"answer": 42}
