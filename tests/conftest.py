import gc
import os
import signal
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import omegaconf.base
import pytest
import torch

import benchmark
from benchmark import runner
from benchmark.cli import main
from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import UnavailableError
from benchmark.evaluator import kind as kinds
from benchmark.evaluator.catalogue import catalogues
from benchmark.runner import Job
from benchmark.storage.hub import fetch
from benchmark.user_code import patches, plugins
from tests import tiny
from tests.teachers import save_teacher, write_corpus

REAL_DATA = os.environ.get("GLASSBENCH_DATA")
STARTED_IN = Path.cwd()
COMPOSER = Composer()
gc.set_threshold(50_000)  # as the command line does
# What tests marked `warm` share. Fits, controls and results stay each test's own.
SUBJECT_STAGES = ("classifier", "check", "predictions", "activations", "tail", "embeddings")
# A shell starts a background job with Ctrl-C ignored. The commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the further cases of slow tests")


def pytest_collection_modifyitems(items):
    """The longest first. One worker starts on them, the other takes the rest and then helps, so both end together."""

    def seconds(item: pytest.Item) -> float:
        marker = item.get_closest_marker("longest")
        return marker.kwargs.get("seconds", 30) if marker else 0

    items.sort(key=seconds, reverse=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item) -> None:
    if (marker := item.get_closest_marker("exhaustive")) and not item.config.getoption("exhaustive"):
        case = item.callspec.id if hasattr(item, "callspec") else ""
        if not any(part in case for part in marker.kwargs.get("but", ())):
            pytest.skip("needs --exhaustive")
    # Each cell collects garbage twice. Spare it the walk through all that earlier tests have imported and cached.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's cache, data, cluster settings or W&B account."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GLASSBENCH_DATA", raising=False)
        patch.setenv("GLASSBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GLASSBENCH_CONFIG", str(tmp_path_factory.mktemp("config")))
        patch.setenv("WANDB_MODE", "disabled")
        yield


@pytest.fixture(scope="session", autouse=True)
def no_pdf_figures():
    """Each takes a second, so a test that wants them asks for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("benchmark.report.paper.FIGURES_UP_TO", 0)
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_loader(isolated: None) -> Iterator[None]:
    """Commands that read only the package's own configs share one loader. The others start afresh, as a user's do."""
    start, plain = Composer.__init__, Composer()

    def start_and_share(composer: Composer, *arguments) -> None:
        start(composer, *arguments)
        if composer.search_path == plain.search_path:
            composer.loader = COMPOSER.loader

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Composer, "__init__", start_and_share)
        patch.setattr(omegaconf.base, "parse", cache(omegaconf.base.parse))  # it parses a `${...}` at every look-up
        patch.setattr(runner, "version", cache(runner.version))
        yield


@pytest.fixture(scope="session", autouse=True)
def watched_modules():
    """A test that spies on our own code is no user who patches it. Yields what is watched outside tests."""
    with pytest.MonkeyPatch.context() as patch:
        watched = patches.WATCHED
        patch.setattr(patches, "WATCHED", tuple(name for name in watched if not name.startswith("benchmark.")))
        yield watched


@pytest.fixture(scope="session", autouse=True)
def plain_kernels():
    """Tests take the same kernels on every CPU. oneDNN only slows tiny models, and `on_amd` turns it on."""
    capabilities = {**torch.cpu.get_capabilities(), "avx512_f": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
        yield


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Return a family's tiny checkpoint. Tests must not change it."""
    return cache(lambda family: tiny.save_checkpoint(tmp_path_factory.mktemp(family), family))


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA or not (STARTED_IN / REAL_DATA / "ag_news").is_dir():
        pytest.skip("needs the real datasets: set GLASSBENCH_DATA")
    return (STARTED_IN / REAL_DATA).resolve()


@pytest.fixture(scope="session")
def installed():
    if not any(distributions(name="glassbench")):
        pytest.skip("needs the package installed")


def require_weights(repo):
    """Return the commit of a hub model, or skip the test."""
    try:
        return fetch(repo, "config.json", None).parent.name
    except UnavailableError as error:
        pytest.skip(f"needs the weights of {repo}: {error}")


def cell(*overrides):
    return COMPOSER.cell(COMPOSER.expand(parse(overrides))[0])


class Bench:
    """Runs cells in seconds: a tiny random BERT on `topics`, with no controls unless they are asked for."""

    def __init__(self, folder, encoder):
        self.output_dir, self.cache_dir = folder / "outputs", folder / "cache"
        self.defaults = [
            "method=pca",
            "dataset=topics",
            "scale=smoke",
            "method.controls=[]",
            f"model.path={encoder}",
            f"evaluator.sentence_encoder={encoder}",
            "evaluator.resamples=50",
            f"output_dir={self.output_dir}",
            f"cache_dir={self.cache_dir}",
        ]

    def job(self, *overrides):
        return Job(cell(*self.defaults, *overrides))

    def run(self, *overrides):
        return self.job(*overrides).run()

    def run_as_user(self, *overrides):
        return benchmark.run(overrides=[*self.defaults, *overrides])


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("warm")


@pytest.fixture
def bench(tmp_path, checkpoint, monkeypatch, request):
    if not request.node.get_closest_marker("pages"):  # drawing a page takes longer than the cell itself
        monkeypatch.setattr(Job, "_write_page", lambda self, result: None)
    bench = Bench(tmp_path, checkpoint("bert"))
    if request.node.get_closest_marker("warm"):
        bench.cache_dir.mkdir()
        for stage in SUBJECT_STAGES:
            (shared := request.getfixturevalue("warm_cache") / stage).mkdir(exist_ok=True)
            (bench.cache_dir / stage).symlink_to(shared, target_is_directory=True)
    return bench


@pytest.fixture(scope="session")
def full_result(tmp_path_factory, checkpoint):
    """A ClassifSAE cell with all six controls and 1,000 test rows. Tests must not change it."""
    bench = Bench(tmp_path_factory.mktemp("full"), checkpoint("bert"))
    bench.defaults.remove("method.controls=[]")
    return bench.run_as_user("method=classifsae", "dataset.test_size=1000")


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


@pytest.fixture
def on_amd(monkeypatch):
    """Take oneDNN's products on any x86 CPU."""
    capabilities = {**torch.cpu.get_capabilities(), "cpu_name": "AMD EPYC", "avx512_f": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    return capabilities


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its exit code and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return stop.value.code, printed.err + printed.out

    return run


@pytest.fixture
def forget(monkeypatch):
    """Leave no trace of what a test adds. Call it to stand in for a new process that lacks the user's code."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    known, metrics = dict(kinds.kinds()), {kind: dict(catalogue) for kind, catalogue in catalogues().items()}

    def forget():
        for name in kinds._kinds.keys() - known:
            del kinds._kinds[name]
        for kind, catalogue in list(catalogues().items()):
            for name in catalogue.keys() - metrics.get(kind, ()):
                del catalogue[name]
            if kind not in metrics:
                del catalogues()[kind]
        for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "neighbours")]:
            del sys.modules[name]

    yield forget
    forget()
    plugins.plugin_modules.cache_clear()
    plugins.import_plugins.cache_clear()
