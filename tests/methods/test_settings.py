"""One dataclass gives a method its constructor, its schema and its defaults."""

import inspect
import pickle
import subprocess
import sys
from dataclasses import dataclass

import pytest
from omegaconf import MISSING, OmegaConf

from benchmark import UserError
from benchmark.methods.attribution.gradients import IntegratedGradients, Saliency
from benchmark.methods.attribution.perturbing import Lime, Occlusion
from benchmark.methods.attribution.saloss import Saloss
from benchmark.methods.base import Method
from benchmark.methods.causal.controls import ExhaustiveSearch
from benchmark.methods.concepts.classifsae import ClassifSAE
from benchmark.methods.concepts.ica import ICA
from benchmark.methods.distillation.distill import Distill
from benchmark.storage.files import read_json
from tests.conftest import COMPOSER, cell


class Window(Occlusion):
    def __init__(self, width, seed):
        super().__init__("mask", seed)
        self.width, self.settings = width, "mine"


class Thorough(ExhaustiveSearch):
    def __init__(self, depth=2, **settings):
        super().__init__(**settings)
        self.max_nodes *= depth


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


def test_a_constructor_takes_its_own_settings_first_and_the_seed_last():
    expected = "(samples=None, kernel_width=25, ridge=1, min_samples=3000, baseline='pad', seed=0)"
    assert str(inspect.signature(Lime)) == expected
    path, ica = IntegratedGradients(4, "unk", 0.1, "l2", 7), ICA(3, 9, 7)
    assert (path.steps, path.baseline, path.reduction, path.seed) == (4, "unk", "l2", 7)
    assert (ica.concepts, ica.max_iterations, ica.seed, Saliency().reduction) == (3, 9, 7, "l2")


def test_a_constructor_keeps_its_defaults_where_the_yaml_has_others():
    assert Saloss(1, {"steps": 1}).schedule.weight_decay == 0.01
    assert cell("method=saloss").config["method"]["training"]["weight_decay"] == 0


def test_a_constructor_refuses_what_is_unknown_missing_or_wrong():
    with pytest.raises(TypeError, match=r"Lime\(\).*'ridg'"):
        Lime(ridg=1)
    with pytest.raises(TypeError, match="'nods'"):
        Distill({}, {"steps": 1}, nods=1)
    with pytest.raises(UserError, match=r"Set method\.rate_weight"):
        ClassifSAE(reconstruction_weight=1, steps=1, batch_size=10)
    with pytest.raises(UserError, match=r"method\.samples must be above 0"):
        Lime(0)


def test_a_subclass_with_a_constructor_of_its_own_is_stored_by_that(tmp_path):
    Window(3, 5).save(tmp_path)
    assert read_json(tmp_path / "config.json")["settings"] == {"width": 3, "seed": 5}
    assert (Method.load(tmp_path).baseline, Method.load(tmp_path).seed) == ("mask", 5)
    Thorough(3, max_nodes=4).save(tmp_path)
    assert Method.load(tmp_path).varied(max_queries=1).max_nodes == 12


def test_a_released_schema_class_can_still_be_extended():
    from benchmark.conf.schema import ConceptMethod, SparseAutoencoder
    from benchmark.conf.schemas.causal import Abcd, AnyMethod

    @dataclass
    class Mine(SparseAutoencoder):
        power: float = MISSING

    merged = OmegaConf.merge(OmegaConf.structured(ConceptMethod(concepts=3)), Mine, {"power": "2"})
    assert merged.power == 2 and issubclass(Abcd, AnyMethod)


@pytest.mark.parametrize("method", ["classifsae", "topk_sae"])
def test_a_small_autoencoder_has_the_papers_batch_and_its_rate_times_steps(method):
    for scale in ("small", "paper"):
        settings = cell(f"method={method}", f"scale={scale}").config["method"]
        assert (settings["batch_size"], settings["lr"] * settings["steps"]) == (500, pytest.approx(1))
