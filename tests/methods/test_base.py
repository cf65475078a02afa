"""A method of any kind needs only `inputs` and `explain`, and what it learns is stored with it."""

import json
import re
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from benchmark import UserError, extend
from benchmark.methods.attribution.perturbing import Lime, Occlusion
from benchmark.methods.causal.abcd import Abcd
from benchmark.methods.causal.greedy import GreedySet
from benchmark.methods.concepts.linear import PCA
from benchmark.methods.distillation.base import MapLearner
from benchmark.methods.forecast.baselines import AttentionStatistics
from benchmark.results.description import is_seeded
from benchmark.results.legacy import UNSEEDED, infer_uses_seed
from benchmark.storage.files import read_json, write_json

Method = extend.Method


class Lengths(Method):
    def inputs(self, subject):
        return subject, None

    def explain(self, inputs, targets):
        return [len(text) for text in inputs]


class Learning(Lengths):
    def __init__(self, power, seed):
        super().__init__(seed)
        self.power, self.counts, self.words, self.layer = power, Counter(), re.compile(r"\w+"), torch.nn.Linear(1, 1)

    def fit(self, subject):
        self.counts.update(self.words.findall(" ".join(subject)))
        self.lengths = np.array([len(text) for text in subject]) ** self.power
        self.mean, self.pairs = self.lengths.mean(), {1: ("a", torch.ones(2))}
        self.register_buffer("total", torch.tensor(self.lengths.sum()))
        torch.nn.init.constant_(self.layer.weight, 7)


class Keeping(Lengths):
    def fit(self, subject):
        self.kept = subject


class KeepingByHand(Keeping):
    def save(self, folder):
        super().save(folder)
        (folder / "kept.txt").write_text(str(self.kept))

    @classmethod
    def load(cls, folder, device):
        method = super().load(folder, device)
        method.kept = Path((folder / "kept.txt").read_text())
        return method


def test_every_family_has_the_one_base():
    bases = extend.TokenMethod, extend.SetMethod, extend.ConceptMethod, extend.Forecaster, MapLearner
    assert all(issubclass(base, Method) and not base.is_precomputed for base in bases)


def test_inputs_and_explain_are_enough(tmp_path):
    method = Lengths(seed=3)
    method.check_task(None)
    method.fit(["a"])
    method.save(tmp_path)
    method.check_stored_copy(tmp_path, ["a"])
    assert not method.trains_own_model and method.own_subject("shared", "fingerprint") == "shared"
    loaded = Method.load(tmp_path)
    assert (type(loaded), loaded.seed, loaded.predict_step(loaded.inputs(["a", "bcd"]))) == (Lengths, 3, [1, 3])
    assert [file.name for file in tmp_path.iterdir()] == ["config.json"]


def test_what_fit_sets_is_stored_and_what_explaining_leaves_is_not(tmp_path):
    method = Learning(2, seed=0)
    method.fit(["a b", "b"])
    method.save(tmp_path / "fit")
    (method := Method.load(tmp_path / "fit")).cache = Path()
    method.save(tmp_path / "result")
    loaded = Method.load(tmp_path / "result")
    assert (loaded.counts, loaded.lengths.tolist(), loaded.mean, loaded.total) == ({"a": 1, "b": 2}, [9, 1], 5, 10)
    assert (loaded.pairs[1][0], loaded.pairs[1][1].tolist(), loaded.layer.weight.item()) == ("a", [1, 1], 7)
    assert not hasattr(loaded, "cache")


@pytest.mark.parametrize("kept", [Path("a"), lambda: 1, torch.nn.Linear(1, 1)], ids=["object", "function", "layer"])
def test_what_cannot_be_stored_is_refused_by_name(tmp_path, kept):
    (method := Keeping()).fit(kept)
    with pytest.raises(UserError, match=r"Keeping.fit leaves self.kept, .* override save and restore"):
        method.save(tmp_path)


def test_a_method_may_store_and_load_itself(tmp_path):
    (method := KeepingByHand()).fit(Path("a"))
    method.save(tmp_path)
    assert Method.load(tmp_path).kept == Path("a")


@pytest.mark.parametrize(
    "method",
    [Lime(samples=7), Abcd(alpha=0.05, max_nodes=9), AttentionStatistics(trees=4, seed=2)],
    ids=["tokens", "sets", "forecast"],
)
def test_load_opens_any_family_and_a_family_only_its_own(tmp_path, method):
    method.save(tmp_path)
    loaded = Method.load(tmp_path)
    assert (type(loaded), loaded.settings, loaded.seed) == (type(method), method.settings, method.seed)
    with pytest.raises(UserError, match="holds no PCA"):
        PCA.load(tmp_path)


def test_saving_builds_one_unfitted_method(tmp_path):
    class Counted(Learning):
        built = 0

        def __init__(self):
            super().__init__(1, 0)
            Counted.built += 1

    Counted().save(tmp_path)
    assert Counted.built == 2


def test_the_classes_that_older_results_take_as_unseeded_say_so_themselves():
    for module, names in UNSEEDED.items():
        for target in (f"benchmark.methods.{module}.{name}" for name in names):
            method = resolve_name(target)(**{"path": "scores.jsonl"} if "from_file" in module else {})
            assert not method.uses_seed and not infer_uses_seed({"_target_": target}), target
    abcd = {"_target_": "benchmark.methods.causal.abcd.Abcd"}
    assert all(
        map(infer_uses_seed, [abcd | {"numbering": "random"}, abcd | {"ranking": "lime"}, {"_target_": "mine.Abcd"}])
    )


def test_a_subclass_or_a_setting_may_bring_in_the_seed():
    class Mine(PCA):
        pass

    def ranked_by(cls):
        return GreedySet(ranking={"class": f"{cls.__module__}.{cls.__name__}", "settings": {}})

    assert all(method.uses_seed for method in (Mine(), Lengths(), Abcd(numbering="random"), ranked_by(Lime)))
    assert not any(method.uses_seed for method in (PCA(), Abcd(), ranked_by(Occlusion)))


def test_a_stored_class_that_is_gone_is_named(tmp_path):
    Lengths().save(tmp_path)
    write_json(tmp_path / "config.json", read_json(tmp_path / "config.json") | {"class": "not_here.Mine"})
    with pytest.raises(UserError, match=r"Cannot import not_here\.Mine"):
        Method.load(tmp_path)


@pytest.mark.warm
@pytest.mark.parametrize(("name", "uses_seed"), [("pca", False), ("kmeans", True)])
def test_a_result_records_whether_its_method_uses_the_seed(bench, name, uses_seed):
    result = bench.run(f"method={name}")
    result.config["method"]["_target_"] = "no.longer.Consulted"
    assert result.provenance["uses_seed"] == is_seeded(result) == uses_seed


class Wide(Method):
    def __init__(self, width=3, seed=0):
        super().__init__(seed)
        self.save_hyperparameters()
        self.width = width

    def inputs(self, subject):
        return None, None

    def explain(self, inputs, targets):
        return self.width


class Forwarding(Wide):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)


class FixedWidth(Wide):
    def __init__(self, seed):
        super().__init__(width=9, seed=seed)


@pytest.mark.parametrize(
    ("make", "stored", "width"),
    [
        (Wide, {"width": 3, "seed": 0}, 3),
        (lambda: Forwarding(4, 1), {"width": 4, "seed": 1}, 4),
        (lambda: FixedWidth(2), {"seed": 2}, 9),
    ],
)
def test_a_users_constructor_is_stored_as_it_was_called_with_its_defaults(tmp_path, make, stored, width):
    make().save(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["settings"] == stored
    assert Method.load(tmp_path).width == width


def test_a_setting_in_the_place_of_the_seed_is_refused():
    with pytest.raises(UserError, match="got 'mask' as its seed"):
        Occlusion("mask")
