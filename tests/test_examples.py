"""Every command and Python example of the README and the guides runs, at smoke scale and on tiny stand-ins.

Only `--exhaustive` runs them whole. Without it, a sweep runs one cell for each method and a preset its first cell.
Those cells have no controls, extras or pages, and a forecast's models hardly train. A command that stands on several
pages runs once, and the results and the API reference are left out.
"""

import re
import shlex
import shutil
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers

import benchmark
from benchmark.config.arguments import key_of
from benchmark.config.composer import Composer
from benchmark.extend import metric
from benchmark.runner import Job
from tests import manual, stand_ins

BENCHMARK = "python -m benchmark"
# The commands that cannot run here, by what they need. `check_without_running` says what is done in their place.
NEEDS = {
    "a cluster": rf"{BENCHMARK} (?!plan).*hydra/launcher=slurm",
    "a GPU": r"\S*python -m tests\.gpu",
    "a W&B login": rf"wandb sync|{BENCHMARK} dashboard",
    "the network": r"pip install|uv (venv|pip)|git clone",
    "real models, or many minutes": r"python -m (tests\.speed|scripts\.)",
    "a test of its own": rf"{BENCHMARK} doctor",  # tests/cli/test_doctor.py
    "to be this test suite": r"python -m pytest|\.ci/run",
}
TINY = ["scale=smoke", "evaluator.resamples=50"]
SHORT_TRAINING = ["model.training.examples=[64]", "dataset.train_size=64", "dataset.test_size=20"]


def need_of(command):
    return next((need for need, pattern in NEEDS.items() if re.match(pattern, command)), None)


def check_without_running(command, run):
    """Plan a cluster's sweep, build the dashboards offline, and else check the names that the command uses."""
    words = shlex.split(command)
    if need_of(command) == "a cluster":
        assert "#SBATCH" in run("plan", *words[3:])
    elif "dashboard" in words:
        run(*words[3:], "--dry-run")
    elif words[1:3] in (["-m", "tests.gpu"], ["-m", "tests.speed"]):
        import_module(f"{words[2]}.__main__").parse(words[3:])
    elif words[1:2] == ["-m"]:
        assert find_spec(words[2])
    elif "install" in words:
        extras = tomllib.loads((manual.ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
        assert all(set(named.split(",")) <= extras.keys() for named in re.findall(r"\[(.+?)\]", command))
        assert all((manual.ROOT / file).exists() for file in re.findall(r" -r (\S+)", command))


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    home = tmp_path_factory.mktemp("stand_ins")
    stand_ins.write_models(home)
    stand_ins.write_built_in_data(home / "built_in")
    (home / "own").mkdir()
    stand_ins.write_own_files(home / "own")
    (home / "own" / "ckpt").symlink_to(home / "ckpt")
    return home


@pytest.fixture
def home(stock, tmp_path, monkeypatch, forget, pytestconfig):
    """A reader's working folder, in which every cell is tiny and takes stand-ins for the hub's models and data."""
    overrides_of, build_cell, is_whole = Composer.sweep_overrides, Composer.build_cell, pytestconfig.option.exhaustive

    def tiny_overrides(composer, command):
        overrides = [*overrides_of(composer, command), *TINY]
        overrides = [re.sub(r"(?<=explain_size=)\d\d+", "12", line) for line in overrides]
        if not is_whole:
            whole_axes = () if "experiment" in map(key_of, overrides) else ("method",)
            firsts = (line if key_of(line) in whole_axes else first_value(composer, line) for line in overrides)
            overrides = [*firsts, "fit_seeds=1"]
            overrides += SHORT_TRAINING * any("forecast" in line for line in overrides)
        return list({key_of(line): line for line in overrides}.values())

    def cell_with_stand_ins(composer, resolved):
        settings = dict(resolved.settings)
        for section, key in [("model", "path"), ("evaluator", "sentence_encoder")]:
            if (path := settings[section].get(key)) and not Path(path).exists():
                settings[section] = settings[section] | {key: str(stock / stand_ins.folder_for(path))}
        return build_cell(composer, resolved._replace(settings=settings))

    monkeypatch.setattr(Composer, "sweep_overrides", tiny_overrides)
    monkeypatch.setattr(Composer, "build_cell", cell_with_stand_ins)
    if not is_whole:
        monkeypatch.setattr(Job, "_write_page", lambda self, result: None)
    monkeypatch.setenv("GLASSBENCH_CACHE", str(stock / "cache"))
    monkeypatch.setenv("GLASSBENCH_DATA", str(stock / "built_in"))
    monkeypatch.chdir(shutil.copytree(stock / "own", tmp_path / "home", symlinks=True))
    monkeypatch.syspath_prepend(Path.cwd())  # as `python -m` does
    yield Path.cwd()
    for file in (tmp_path / "home").glob("*.py"):
        sys.modules.pop(file.stem, None)


def first_value(composer, override):
    """Cut a list of values to its first. An interval, from which a search draws, stays."""
    return override if "interval(" in override else composer.samples([override])[0][0]


def readers_objects(home):
    """Return the names that a Python example may take for granted."""
    pipeline = transformers.pipeline("text-classification", str(home / "ckpt"), device="cpu")
    frame = stand_ins.reviews()
    names = {
        "benchmark": benchmark,
        "metric": metric,
        "pipeline": pipeline,
        "model": pipeline.model,
        "tokenizer": pipeline.tokenizer,
    }
    return names | {"frame": frame, "texts": frame["text"][:10].tolist(), "__name__": "notebook"}


def runnable_pages():
    """Yield each page with its examples, and those of its commands that an earlier page has too."""
    seen = set()
    for page in manual.PAGES:
        if examples := manual.examples(page):
            marks = [pytest.mark.exhaustive] * (page.name in ("results.md", "api.md"))
            yield pytest.param(examples, seen & set(examples), id=page.name, marks=marks)
            if not marks:
                seen |= {example for example in examples if example.kind == "command"}


@pytest.mark.parametrize(("examples", "repeated"), list(runnable_pages()))
def test_the_examples_run(examples, repeated, home, cli, pytestconfig):
    def run(*arguments):
        if not pytestconfig.option.exhaustive and arguments[0] not in ("list", "report", "dashboard", "audit"):
            arguments += ("method.controls=[]", "method.extras=[]")
            arguments += ("hydra.sweeper.n_trials=2",) * ("--config-name" in arguments)
        if arguments[0] == "report" and not (home / "outputs").exists():  # the reader has results by now
            run("-m", "method=occlusion,saliency", "dataset=sst2", "dataset.explain_size=12")
        code, printed = cli(*arguments)
        assert code == 0, f"{shlex.join(arguments)}\n{printed}"
        is_preset = "experiment" in map(key_of, arguments)
        assert is_preset or not re.search(r"[1-9]\d* skipped", printed), f"{shlex.join(arguments)}\n{printed}"
        return printed

    names = {}
    for example in examples:
        if example in repeated and not pytestconfig.option.exhaustive:
            continue
        if example.kind == "file":
            manual.write_file(home, example)
        elif example.kind == "python":
            names = names or readers_objects(home)
            exec(example.text, names)
        elif need_of(example.text):
            check_without_running(example.text, run)
        else:
            arguments = re.fullmatch(rf"(?:{BENCHMARK}|glassbench) (.+)", example.text)
            assert arguments, f"Say in NEEDS why this cannot run: {example.text}"
            run(*shlex.split(arguments[1]))


def test_every_form_of_example_is_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "`a.py`:\n\n```python\nfile\n```\n\n```python\ntyped\n```\n\n```latex\nnot run\n```\n\n"
        "```sh\none 'a #b' \\\n  c && two  # why\n```\n\n"
        "Run `python -m three\nx`, not `python -m benchmark plan <overrides>`."
    )
    assert manual.examples(page) == [
        ("file", "file\n", "a.py"),
        ("python", "typed\n", ""),
        *(("command", text, "") for text in ["one 'a #b' c", "two", "python -m three x"]),
    ]


def test_no_command_hides_in_an_indented_block():
    for page in manual.PAGES:
        prose = manual.EXAMPLE.sub("", page.read_text("utf-8"))
        assert not re.findall(r"(?m)^ +(?:python|pip|glassbench) .*", prose), page.name
