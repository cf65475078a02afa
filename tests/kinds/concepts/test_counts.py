"""How many concepts a cell has, and which controls can match them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.errors import UserError
from benchmark.kinds.concepts.composing import grown_count
from benchmark.kinds.concepts.explained import check_count
from benchmark.methods.concepts.linear import PCA
from benchmark.methods.concepts.sparse import SparseCodes
from tests import tiny

CONTROLS = "method.controls=[pca,kmeans,random_concepts,class_level,class_split,class_random]"


@pytest.fixture
def with_classes(tmp_path):
    def write(classes):
        rows = np.arange(12 * classes)
        table = pd.DataFrame({"text": tiny.topics(size=300)["text"][: len(rows)], "label": rows % classes})
        table.assign(label=table["label"].map("class {}".format)).to_csv(file := tmp_path / "rows.csv", index=False)
        return "dataset=custom", f"dataset.path={file}", CONTROLS

    return write


@pytest.mark.parametrize(
    ("classes", "width", "rows", "expected"),
    [(21, 384, 5000, 42), (150, 384, 5000, 300), (200, 384, 5000, 383), (77, 384, 100, 50), (77, 16, 5000, 20)],
)
def test_the_default_grows_as_far_as_the_model_and_the_data_allow(classes, width, rows, expected):
    assert grown_count(20, classes, width, rows) == expected


@pytest.mark.parametrize(("classes", "expected"), [(20, 20), (21, 31)])
def test_a_method_and_its_controls_get_the_same_default(bench, with_classes, classes, expected):
    job = bench.job(*with_classes(classes))
    assert len(job.cell.controls) == 6
    assert {part["concepts"] for part in (job.config["method"], *job.cell.controls.values())} == {expected}
    assert job.folder == bench.job(*with_classes(classes), f"method.concepts={expected}").folder


def test_a_stated_number_holds_and_class_level_stays(bench, with_classes):
    result = bench.run(*with_classes(24), "method.concepts=20")
    assert list(result.controls) == ["pca", "kmeans", "random_concepts", "class_level"]
    assert "The control class_split is left out: it cannot have 20 concepts for 24 classes." in result.warnings


@pytest.mark.warm
@pytest.mark.pages
def test_more_concepts_than_the_width_leave_out_the_linear_controls(bench):
    result = bench.run("method=topk_sae", "method.expansion=8", "method.concepts=180", CONTROLS)
    assert list(result.controls) == ["kmeans", "class_level", "class_split", "class_random"]
    assert "The control pca is left out: it cannot have 180 concepts in a model of width 32." in result.warnings
    assert result.controls["kmeans"]["detail"].note == "180 concepts need at least 360 test rows"
    assert (result.path / "report.html").read_text("utf-8").count('<section class="card"') <= 120


@pytest.mark.warm
def test_a_method_must_give_the_number_of_concepts_that_it_states(bench, monkeypatch):
    monkeypatch.setattr(PCA, "encode", lambda self, hidden: ((hidden - self.mean) @ self.unmixing.T).repeat(1, 2))
    monkeypatch.setattr(PCA, "decode", lambda self, codes: codes[:, :32])
    monkeypatch.setattr(PCA, "learn", lambda self, data: None)
    monkeypatch.setattr(PCA, "strengths", lambda self, hidden, codes: codes)
    with pytest.raises(UserError, match=r"gives 40 concepts, and method\.concepts is 20"):
        bench.run()
    with pytest.raises(UserError, match=r"gives 12 concepts.*Set method\.concepts=12"):
        check_count(SimpleNamespace(hparams={"concepts": 20}), 12)


def test_dense_columns_of_sparse_codes_equal_the_plain_comparison():
    values, features = torch.randn(50, 40, generator=torch.Generator().manual_seed(0)).topk(5)
    wanted = torch.tensor([39, 3, 17, 0, 22])
    plain = (values[..., None] * (features[..., None] == wanted)).sum(dim=1)
    assert torch.equal(SparseCodes(values, features).columns(wanted), plain)
