"""The installed package, as a new user meets it. `.ci/run` installs a built wheel."""

import os
import subprocess
import sys

import pandas as pd

from tests.api.test_own_model import FRAME, classifier, save

METHODS = ["integrated_gradients", "occlusion", "abcd", "classifsae"]


def test_two_commands_lead_from_a_checkpoint_and_a_csv_to_a_table(installed, tmp_path, checkpoint):
    home = tmp_path / "mes résultats (1)"
    save(home / "ckpt", *classifier("bert"))
    FRAME.to_csv(home / "reviews.csv", index=False)
    (home / "conf").mkdir()
    for own in ("tasks.py", "conf/__init__.py", "conf/config.yaml"):
        (home / own).write_text("raise SystemExit('the file of the user was read')")

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": "", "PYTHONIOENCODING": "ascii"}
        line = [sys.executable, "-m", "benchmark", *arguments]
        done = subprocess.run(line, cwd=home, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert "could not" not in done.stderr
        return done.stdout

    own = "+model=custom model.path=./ckpt +dataset=custom dataset.path=./reviews.csv"
    quick = "scale=smoke", "evaluator.resamples=50", f"evaluator.sentence_encoder={checkpoint('bert')}"
    assert "4 ok, 0 skipped, 0 failed" in command("-m", f"+method={','.join(METHODS)}", *own.split(), *quick)
    command("report", "outputs")
    table = pd.read_csv(home / "outputs" / "report" / "comparisons.csv").dropna(subset="low")
    assert table["table"].str.startswith("ckpt on reviews.csv").all()
    assert set(table.query("not control")["method"]) == set(METHODS)
    assert len(list((home / "outputs").glob("*/custom/custom/*/report.html"))) == 4
