"""The installed package, as a new user meets it. `.ci/run` installs a built wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import stand_ins
from tests.manual import ROOT

# One process does it all, since each would take seconds to import torch.
JOBS = """
import json, runpy, sys
from importlib import import_module

commands, decoder = json.loads(sys.argv[1])
for sys.argv[1:] in commands:
    try:
        runpy.run_module("benchmark", run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0, sys.argv

import benchmark

cited = benchmark.cite(decoder, "Oil rose. Shares fell.", "What rose?", response=" Oil.", method="leave_one_out")
folders = {name: import_module(f"benchmark.{name}").__path__[0] for name in ("conf", "methods", "tasks")}
found = {"sources": cited.sources, "scores": cited.scores, "html": cited._repr_html_()}
print(json.dumps(found | {"folders": folders | {"benchmark": benchmark.__path__[0]}}))
"""


@pytest.mark.longest(seconds=30)
def test_the_quickstart_an_audit_and_cite_run_outside_the_checkout(installed, tmp_path):
    home = tmp_path / "mes résultats (1)"
    stand_ins.write_models(home)
    stand_ins.reviews().to_csv(home / "reviews.csv", index=False)
    (home / "conf").mkdir()
    for own in ("tasks.py", "conf/__init__.py", "conf/config.yaml"):
        (home / own).write_text("raise SystemExit('the file of the user was read')")

    tiny = ["scale=smoke", "evaluator.resamples=50", "evaluator.sentence_encoder=./encoder"]
    commands = [
        ["+experiment=quickstart", "model.path=./encoder", "seed=0", *tiny],
        ["report", "outputs", "--no-figures"],
        ["audit", "+model=custom", "model.path=./ckpt", "+dataset=custom", "dataset.path=./reviews.csv", *tiny],
    ]
    line = [sys.executable, "-c", JOBS, json.dumps([commands, "./decoder"])]
    environment = os.environ | {"PYTHONPATH": "", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(line, cwd=home, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "could not" not in done.stderr

    outputs = home / "outputs"
    assert "3 ok, 0 skipped, 0 failed" in done.stdout
    table = pd.read_csv(outputs / "report" / "comparisons.csv").query("metric == 'recovery' and not control")
    assert sorted(name.split()[0] for name in table["method"]) == ["classifsae", "ica", "subclasses"]
    assert len(list(outputs.glob("*/*/topics/*/report.html"))) == 3

    (page,) = outputs.glob("audit/custom/custom/*/index.html")
    audit = json.loads(page.with_name("audit.json").read_text("utf-8"))
    assert audit["cells"].keys() == {"subclasses", "saliency"}
    assert sum(map(sum, audit["confusion"])) == len(stand_ins.reviews())

    found = json.loads(done.stdout.splitlines()[-1])
    assert (found["sources"], len(found["scores"])) == (["Oil rose.", "Shares fell."], 2)
    assert "Shares fell." in found["html"]

    for name, folder in found["folders"].items():  # also the templates and YAML files that these jobs did not read
        files = [file.relative_to(ROOT / name) for file in (ROOT / name).rglob("*.*") if file.suffix != ".pyc"]
        assert not [file for file in files if not Path(folder, file).exists()]
