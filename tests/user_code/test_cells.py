"""A user's new code never gets the numbers of her old code."""

import errno
import importlib
import os
import shutil
import stat
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest
import torch
from transformers.activations import ACT2FN
from transformers.models.bert import modeling_bert

import benchmark
from benchmark import UserError, runner
from benchmark.extend import metric
from benchmark.function_job import FunctionJob
from benchmark.methods.concepts.classifsae import ClassifSAE
from benchmark.models.removal import Engine
from benchmark.user_code import patches, sources
from benchmark.user_code.patches import library_patches
from benchmark.user_code.sources import source_digest
from tests.conftest import cell

pytestmark = pytest.mark.usefixtures("forget")
QUICK = "method.extras=[]", "dataset.explain_size=8"
YAML = "# @package _global_\ndefaults: [/family/concepts, _self_]\nmethod: {name: own, _target_: mine.own.Own}"
CONCEPTS = """
from pathlib import Path
import torch
from sklearn.decomposition import PCA
from benchmark.extend import ConceptMethod

class Own(ConceptMethod):
    def __init__(self, concepts, seed):
        super().__init__(seed=seed)
        self.concepts = concepts
    def build(self, width, classes):
        self.basis, self.activation = torch.ones(self.concepts, width), lambda codes: codes
        self.layer = torch.nn.Identity()
    def learn(self, data):
        from .helper import scale
        self.basis = scale() * torch.eye(*self.basis.shape)
    def encode(self, hidden):
        return self.activation(hidden @ self.basis.T)
    def decode(self, codes):
        return codes @ self.basis
    @property
    def directions(self):
        return self.basis
"""
HELPER = "from pathlib import Path\ndef scale(): return float(Path('scale.txt').read_text())"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Her folder, with a concept method that keeps its fit in a plain attribute."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine" / "method").mkdir(parents=True)
    for name, text in {"method/own.yaml": YAML, "own.py": CONCEPTS, "helper.py": HELPER}.items():
        (tmp_path / "mine" / name).write_text(text)
    (tmp_path / "scale.txt").write_text("2")
    return tmp_path / "mine"


def run_own(bench, *more):
    return benchmark.run(overrides=["--config-dir", "mine", *bench.defaults, "method=own", "method.concepts=4", *more])


def learnt_scale(result):
    return benchmark.extend.Method.load(result.method_path).basis[0, :2].tolist()


@pytest.mark.warm
def test_her_method_is_fitted_again_unless_she_asks_for_the_finished_result(bench, mine):
    assert learnt_scale(first := run_own(bench)) == [2, 0]
    Path("scale.txt").write_text("3")  # no digest can know of this
    assert learnt_scale(run_own(bench, "force=false")) == [2, 0]
    assert learnt_scale(second := run_own(bench)) == [3, 0]
    assert second.path == first.path and second.cost["subject"].cached
    assert not [*bench.cache_dir.glob("attempt-*"), *bench.cache_dir.glob("fit/*")]


@pytest.mark.warm
def test_an_edited_helper_is_refused_until_it_is_reloaded_and_then_has_its_own_id(bench, mine):
    first = run_own(bench)
    (mine / "helper.py").write_text("def scale(): return 5")
    with pytest.raises(UserError, match=r"helper.py was edited after Python imported it"):
        run_own(bench)
    importlib.reload(sys.modules["mine.helper"])
    second = run_own(bench, "force=false")
    assert (learnt_scale(first), learnt_scale(second)) == ([2, 0], [5, 0])
    assert len(benchmark.compare([first, second])[0].rows) == 2


@pytest.mark.warm
@pytest.mark.parametrize(
    ("learn", "basis", "named"),
    [
        ("self.pca = PCA(4).fit(data.hidden)", "torch.tensor(self.pca.components_).float()", "self.pca"),
        ("self.layer.basis = torch.eye(*self.basis.shape)", "getattr(self.layer, 'basis', self.basis)", "layer.basis"),
        ("self.late = torch.nn.Linear(data.hidden.shape[1], 4)", "self.late.weight", "late.weight"),
    ],
)
def test_a_fit_that_is_not_stored_is_refused_by_name(bench, mine, learn, basis, named):
    source = CONCEPTS.replace("from .helper import scale", f"return exec({learn!r})")
    (mine / "own.py").write_text(source.replace("hidden @ self.basis.T", f"hidden @ {basis}.T"))
    with pytest.raises(UserError, match=f"(?s)A stored copy of Own .*{named}"):
        run_own(bench)


def test_a_digest_follows_her_imports_and_no_others(mine):
    files = {
        "mine/a.py": "import numpy\nfrom mine.deep import b",
        "mine/deep/b.py": "def f():\n    from .. import c",
        "mine/c.py": "import beside",
        "beside.py": "",
        "mine/unused.py": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()
    noticed = []
    for name, text in files.items():
        before = source_digest("mine.a")
        Path(name).write_text(f"{text}\nEDITED = True")
        noticed += [name] * (source_digest("mine.a") != before)
    assert noticed == list(files)[:-1]
    assert "mine" not in sys.modules and source_digest("mine.absent") is None


def test_in_a_clone_an_edit_to_a_built_in_method_changes_its_id_and_no_other(bench, monkeypatch):
    def ids():
        return [bench.job(f"method={name}").folder for name in ("classifsae", "ica")]

    before, digest_of = ids(), sources._current_digest
    monkeypatch.setattr(sources, "_current_digest", lambda name, file: file.stem == "sae" or digest_of(name, file))
    assert [old == new for old, new in zip(before, ids(), strict=True)] == [False, True]


@pytest.mark.warm
def test_her_metric_scores_the_method_and_its_controls_again(bench, monkeypatch):
    metric("level", better="higher")(lambda texts: [float(os.environ["LEVEL"])] * len(texts.words))
    for level in (1, 2):
        monkeypatch.setenv("LEVEL", str(level))
        result = bench.run("method=attention", "method.controls=[random_tokens]", *QUICK)
        assert result.metrics["level"].value == result.controls["random_tokens"]["level"].value == level
    assert result.cost["fit"].cached


def test_a_patched_layer_reaches_every_stage_and_leaves_nothing_behind(bench, monkeypatch):
    def figures(result):
        return result.metrics["concept_sim"].value, result.examples["concepts"][0].tolist()

    plain = bench.run()
    with monkeypatch.context() as patch:
        patch.setattr(modeling_bert.BertIntermediate, "forward", lambda self, states: 5 * self.dense(states).tanh())
        patched, afresh = bench.run(), bench.run("cache_dir=" + str(bench.cache_dir / "empty"), "force=true")
    assert figures(patched) == figures(afresh) != figures(plain) == figures(bench.run("force=true"))
    assert len(benchmark.compare([plain, patched])) == 2


@pytest.mark.warm
def test_a_patch_that_her_function_leaves_behind_is_refused_before_anything_is_scored(bench, monkeypatch):
    def explain(text, class_name):
        monkeypatch.setattr(modeling_bert.BertIntermediate, "forward", lambda self, states: self.dense(states))
        return torch.Tensor([len(word) for word in text.split()])

    with pytest.raises(UserError, match=r"patched BertIntermediate\.forward while the cell ran"):
        FunctionJob(cell(*bench.defaults, "method=function", *QUICK), explain, ()).run()


def test_a_checkpoints_own_code_is_hers_and_its_chat_template_is_in_the_id(bench, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("llama"), tmp_path / "hers")
    settings = "method=attention", "model=custom", f"model.path={folder}", "model.prompt=Topic of {text}:"
    assert bench.job(*settings).is_reusable and not bench.job(*settings, "model.trust_remote_code=true").is_reusable
    ids = []
    for template in ("{{ messages[0].content }}", "Say: {{ messages[0].content }}"):
        (folder / "chat_template.jinja").write_text(template)
        ids.append(bench.job(*settings, "model.chat=true").folder)
    assert ids[0] != ids[1]


class Gate(torch.nn.ReLU):
    pass


@pytest.mark.parametrize(
    "patch",
    [
        lambda patch: patch.setattr(torch.nn.functional, "gelu", lambda states, **options: states),
        lambda patch: patch.setattr(modeling_bert.BertLayer, "feed_forward_chunk", torch.no_grad()(lambda *_: None)),
        lambda patch: patch.setattr(modeling_bert, "BertIntermediate", Gate),
        lambda patch: patch.setattr(modeling_bert.BertPooler, "forward", pytest.approx),  # another library's
        lambda patch: patch.setitem(ACT2FN, "gelu", torch.nn.Tanh),
        lambda patch: patch.setattr(Engine, "baseline", lambda *_: 0),
        lambda patch: patch.setitem(torch.nn.modules.module._global_forward_hooks, -1, lambda *_: None),
        lambda patch: patch.setattr(ClassifSAE, "losses", lambda *_: None),
    ],
)
def test_each_way_of_patching_is_seen(monkeypatch, patch, watched_modules):
    assert not library_patches()
    monkeypatch.setattr(patches, "WATCHED", watched_modules)
    of_fixtures = library_patches()
    patch(monkeypatch)
    assert library_patches().keys() > of_fixtures.keys()


@pytest.mark.warm
def test_a_colleague_can_read_every_stored_file(bench):
    before = os.umask(0o022)
    try:
        bench.run()
    finally:
        os.umask(before)
    files = list(bench.output_dir.rglob("*.safetensors"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o644}


@pytest.mark.warm
def test_a_missing_library_costs_no_result_and_a_full_disk_is_named(bench, monkeypatch):
    def version(name):
        if name == "datasets":
            raise PackageNotFoundError(name)
        return "1"

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(runner, "version", version)
    assert {"torch", "datasets"} & bench.run().provenance["versions"].keys() == {"torch"}
    monkeypatch.setattr(runner, "write_lock", full)
    with pytest.raises(UserError, match="A disk is full"):
        bench.run("force=true")
