"""One dataclass gives a method its `self.settings`, its schema and its defaults."""

import pickle
import subprocess
import sys

import pytest

from benchmark import UserError
from benchmark.methods.attribution.gradients import IntegratedGradients, Saliency
from benchmark.methods.attribution.perturbing import Lime, Occlusion
from benchmark.methods.attribution.saloss import Saloss
from benchmark.methods.attribution.settings import LimeSettings, TuningSchedule
from benchmark.methods.base import Method
from benchmark.methods.causal.controls import ExhaustiveSearch
from benchmark.methods.concepts.classifsae import ClassifSAE
from benchmark.methods.concepts.ica import ICA
from benchmark.methods.distillation.distill import Distill
from benchmark.storage.files import read_json
from tests.conftest import COMPOSER, cell


class Window(Occlusion):
    def __init__(self, width, seed):
        super().__init__(baseline="mask", seed=seed)
        self.width, self.settings = width, "mine"


class Thorough(ExhaustiveSearch):
    def __init__(self, depth=2, max_nodes=128, **settings):
        super().__init__(max_nodes=depth * max_nodes, max_set_size=2, **settings)


class Wrapping(Occlusion):
    def __init__(self, width, seed):
        super().__init__(seed=seed)
        self.inner = Lime(samples=width)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method=lime", "method.ridg=1"], "Did you mean 'method.ridge'"),
        (["method=lime", "method.ridge=much"], "method.ridge=much"),
        (["method=bcos", "method.training.head_lr=1"], "Unknown setting"),
        (["method=from_file", "+method.paht=a"], "paht"),
        (["method=function", "method.path=a"], "Unknown setting"),
    ],
)
def test_a_wrong_key_or_type_is_refused_by_the_schema(overrides, message):
    with pytest.raises(UserError, match=message):
        cell(*overrides)


def test_the_settings_load_neither_torch_nor_numpy_and_a_config_can_be_pickled():
    config = pickle.dumps(COMPOSER.compose(["method=lime"]).method)
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], input=config).strip() == b"set()"


def test_keywords_become_the_dataclass_that_the_class_names():
    assert Lime(ridge=2).settings == LimeSettings(samples=None, kernel_width=25, ridge=2, min_samples=3000)
    path, ica = IntegratedGradients(steps=4, baseline="unk", seed=7), ICA(concepts=3, max_iterations=9, seed=7)
    assert (path.settings.steps, path.settings.baseline, path.seed) == (4, "unk", 7)
    assert (ica.concepts, ica.settings.concepts, ica.settings.max_iterations, ica.seed) == (3, 3, 9, 7)
    assert (Saliency().settings.reduction, path.settings.reduction) == ("l2", "sum")


def test_nested_settings_have_the_same_defaults_in_python_as_in_yaml():
    assert Saloss(training={"steps": 1}).settings.training == TuningSchedule(steps=1, weight_decay=0)
    assert cell("method=saloss").config["method"]["training"]["weight_decay"] == 0


def test_a_constructor_refuses_what_is_unknown_missing_or_wrong():
    with pytest.raises(UserError, match=r"Lime takes no setting method\.ridg\. Did you mean 'ridge'"):
        Lime(ridg=1)
    with pytest.raises(UserError, match=r"no setting method\.training\.step\b"):
        Distill(training={"step": 1})
    with pytest.raises(UserError, match=r"Set method\.rate_weight"):
        ClassifSAE(reconstruction_weight=1, steps=1, batch_size=10)
    with pytest.raises(UserError, match=r"method\.samples must be above 0"):
        Lime(samples=0)


def test_a_subclass_with_a_constructor_of_its_own_is_stored_by_that(tmp_path):
    Window(3, 5).save(tmp_path)
    assert read_json(tmp_path / "config.json")["settings"] == {"width": 3, "seed": 5}
    assert (Method.load(tmp_path).baseline, Method.load(tmp_path).seed) == ("mask", 5)
    Thorough(3, max_nodes=4).save(tmp_path)
    assert Method.load(tmp_path).varied(max_queries=1).settings.max_nodes == 12


def test_a_method_that_is_built_inside_another_is_stored_by_its_own_arguments(tmp_path):
    Wrapping(9, 5).inner.save(tmp_path)
    assert read_json(tmp_path / "config.json")["settings"] == {"samples": 9, "seed": 0}


@pytest.mark.parametrize("method", ["classifsae", "topk_sae"])
def test_a_small_autoencoder_has_the_papers_batch_and_its_rate_times_steps(method):
    for scale in ("small", "paper"):
        settings = cell(f"method={method}", f"scale={scale}").config["method"]
        assert (settings["batch_size"], settings["lr"] * settings["steps"]) == (500, pytest.approx(1))
