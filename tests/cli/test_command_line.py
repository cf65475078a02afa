"""Help and mistakes on the command line."""

import re
import subprocess
import sys

import pytest

from benchmark.cli import COMMANDS, HELP

# Runs each argument as `python -m benchmark` would, in one Python, and prints its exit code after its output.
EACH_COMMAND = """
import runpy, sys
sys.stderr = sys.stdout
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        runpy.run_module("benchmark", run_name="__main__")
    except SystemExit as stop:
        print(f"<exit {stop.code}>")
print(*sys.modules)
"""


def test_help_and_mistakes_are_answered_without_torch(tmp_path):
    cases = {
        "--help": (0, "+experiment=quickstart"),
        "+method=clasifsae": (1, "Did you mean 'classifsae'?"),
        "+method=classifsae +method.lrr=1": (1, "Did you mean 'method.lr'?"),
        "+method=classifsae model.tail=contex": (1, "Did you mean 'context'?"),
    }
    printed = subprocess.check_output([sys.executable, "-c", EACH_COMMAND, *cases], text=True, cwd=tmp_path)
    answers = re.findall(r"(?s)(.*?)<exit (\d+)>", printed)
    for (answer, code), (expected_code, message) in zip(answers, cases.values(), strict=True):
        assert (int(code), message in answer) == (expected_code, True)
    modules = printed.splitlines()[-1].split()
    assert ("benchmark.cli" in modules, "torch" in modules, "Traceback" in printed) == (True, False, False)


def test_the_help_names_every_command():
    assert [name for name in COMMANDS if f"python -m benchmark {name} " not in HELP] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("seed=1", "Choose a method"),
        ("method.lr=1", "Choose a method before"),
        ("method=ica model=lama8b", "Did you mean 'llama8b'?"),
        ("method=ica dataset=AG_News", "Did you mean 'ag_news'?"),
        ("experiment=quickstrat", "Did you mean 'quickstart'?"),
        ("methd=ica", "Did you mean 'method'?"),
        ("method=ica sead=1", "Did you mean 'seed'?"),
        ("method=ica test_size=1", "Did you mean 'dataset.test_size'?"),
        ("method=ica model.lr=1", "Did you mean 'model.training.lr'?"),
        ("method=ica scale=smal", "Did you mean 'small'?"),
        ("method=ica wandb.mode=ofline", "Did you mean 'offline'?"),
        ("method=ica method.controls=[kmean]", "Did you mean 'kmeans'?"),
        ("method=ica seed=one", "could not be converted to Integer"),
        ("method=ica seed=-1", "seed must be from 0"),
        ("method=ica device=gpu", "device must be"),
        ("method=ica batch_tokens=0", "batch_tokens must be above 0"),
        ("method=ica method.name=../up", "names a folder"),
        ("method=ica seed=0,1", "Add -m"),
        ("method=ica seed=[", "Cannot read the value"),
        ("method=ica seed", "key=value"),
        ("method=ica --seed=1", "without dashes"),
        ("method=ica ~seed", "Cannot remove seed"),
        ("-m method=classifsae,ica method.lr=1", "Unknown setting 'method.lr' for ica. Add --cfg"),
        ("-m method=glob(z*)", "matches nothing"),
        ("-m method=ica,pca --cfg job", "--cfg shows one cell"),
        ("method=ica --cfg jb", "Did you mean 'job'?"),
        ("method=ica hydra/launcher=slrum", "Did you mean 'slurm'?"),
        ("method=ica hydra/launcher=slurm hydra.launcher.partitoin=gpu", "partitoin"),
        ("method=ica hydra/launcher=joblib hydra.launcher.n_jobs=0", "n_jobs is a number of workers"),
        ("-m method=ica hydra/launcher=joblib,slurm", "Choose one hydra/launcher"),
        ("-m method=classifsae method.lr=interval(0.1,1)", "an interval is for a search"),
        ("method=ica objective=rac", "Did you mean 'racc'?"),
        ("-m method=ica objective=racc,detail", "objective=[first,second]"),
        ("--info defalts", "Did you mean 'defaults'?"),
        ("--info --cfg job", "not both"),
        ("--config-name mine", "no --config-dir has mine.yaml"),
        ("--config-path .", "needs --config-name"),
        ("method=ica resources.minutes=0", "resources.minutes must be above 0"),
        ("dashboard seed=1", "dashboard takes --dry-run"),
        ("decide method=saliency,attention --cfg job", "--cfg shows one cell"),
        ("lst", "Did you mean 'list'?"),
        ("report nowhere", "no folder nowhere"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, printed = cli(*arguments.split())
    assert (code, len(printed.splitlines())) == (1, 1)
    assert message in printed
    assert not list(tmp_path.iterdir())
