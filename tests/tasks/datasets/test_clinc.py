import datasets
import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.tasks.datasets.clinc import SLICES

INTENTS = [intent for domains in SLICES.values() for intents in domains.values() for intent in intents.split()]
INTENTS.insert(5, "oos")


@pytest.fixture(scope="module", params=["names", "the hub's ids"])
def data_dir(request, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("data") / "clinc").mkdir()
    for split, each in {"train": 4, "validation": 1, "test": 2}.items():
        rows = [
            {"text": f"{split} {row} about {intent}", "intent": intent} for intent in INTENTS for row in range(each)
        ]
        table = datasets.Dataset.from_pandas(pd.DataFrame(rows))
        if request.param != "names":
            table = table.cast_column("intent", datasets.ClassLabel(names=INTENTS))
        table.to_parquet(folder / f"{split}.parquet")
    return folder.parent


@pytest.fixture
def corpus(bench, data_dir):
    sizes = "dataset.train_size=null", "dataset.test_size=null"
    return lambda *overrides: bench.job("dataset=clinc", f"data_dir={data_dir}", *sizes, *overrides).task.corpus


@pytest.mark.parametrize("name", SLICES)
def test_a_slice_shows_the_domain_and_hides_the_intent(corpus, name):
    clinc = corpus(f"dataset.slice={name}")
    train, test = clinc.load("train"), clinc.load("test")
    assert clinc.class_names == list(SLICES[name])
    assert (len(train), len(test), test["subtopic"].nunique(), test["example_id"].nunique()) == (80, 60, 20, 60)
    for text, label, intent in test[["text", "label", "subtopic"]].to_numpy():
        assert text.endswith(f"about {intent}")
        assert intent in SLICES[name][clinc.class_names[label]].split()


def test_intents_as_classes_have_no_hidden_groups_and_no_out_of_scope(corpus):
    clinc = corpus("dataset.slice=intents")
    test = clinc.load("test")
    assert clinc.class_names == sorted(set(INTENTS) - {"oos"})
    assert "subtopic" not in test
    assert [text.split()[-1] for text in test["text"]] == [clinc.class_names[label] for label in test["label"]]


def test_a_slice_of_ones_own(corpus):
    clinc = corpus("dataset.domains={car:[gas,mpg],bank:[transfer]}")
    assert clinc.class_names == ["car", "bank"]
    assert clinc.load("test").groupby("subtopic")["label"].max().to_dict() == {"gas": 0, "mpg": 0, "transfer": 1}
    assert clinc.recipe("test") != corpus().recipe("test")
    with pytest.raises(UserError, match=r"no intent 'gass'.*Did you mean 'gas'"):
        corpus("dataset.domains={car:[gass],bank:[transfer]}").load("train")
    with pytest.raises(UserError, match="names gas more than once"):
        corpus("dataset.domains={car:[gas],bank:[gas]}")
    with pytest.raises(UserError, match=r"Unknown dataset\.slice"):
        corpus("dataset.slice=C")
