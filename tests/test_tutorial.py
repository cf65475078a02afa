"""The tutorial runs in a real kernel, outside the checkout, on a tiny random model. `.ci/run` installs a wheel."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from tests.api.test_own_model import classifier, save

NOTEBOOK = Path(__file__).parents[1] / "docs" / "tutorial.ipynb"


@pytest.mark.longest(seconds=45)
def test_the_tutorial_runs_at_smoke_scale(installed, tmp_path, checkpoint, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "")
    model = save(tmp_path / "ckpt", *classifier("bert", id2label={0: "negative", 1: "positive"}))
    settings = ["scale=smoke", "dataset.explain_size=10", "evaluator.resamples=50"]
    settings.append(f"evaluator.sentence_encoder={checkpoint('bert')}")
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += (
        f"\nCHECKPOINT, CHAT_MODEL = {str(model)!r}, {str(checkpoint('llama'))!r}\nSETTINGS += {settings!r}"
    )
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    assert "for Jupyter support" not in nbformat.writes(notebook)  # as rich warns of a bar that it cannot draw

    table = pd.read_csv(tmp_path / "outputs" / "report" / "comparisons.csv").query("not control")
    assert set(table["method"]) == {"occlusion", "input_x_gradient", "after_but"}
    assert table["table"].nunique() == 1
    assert len(list((tmp_path / "outputs" / "report" / "paper").glob("*_methods.tex"))) == 1
    assert len(list((tmp_path / "outputs" / "audit").rglob("index.html"))) == 1
    cited = [cell for cell in notebook.cells if cell.cell_type == "code"][-1].outputs[-1]
    assert "Maria Keller designed it." in cited.data["text/html"]
