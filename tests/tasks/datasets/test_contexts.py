"""Reading contexts and questions: a user's files, and XQuAD."""

import json

import pandas as pd
import pytest

from benchmark.errors import UnavailableError, UserError
from benchmark.progress import collecting_warnings
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.storage.hub import HubError
from benchmark.tasks.datasets.contexts import Contexts, Xquad
from benchmark.tasks.files import published
from tests.answers import write_rows

SOURCES = ['Ann has a cat, it\'s "Bo".', "Tom wohnt in Köln.", "今天很好。"]
ROW = {"context": SOURCES, "question": "Who?", "response": "Ann.", "answer": "Ann", "evidence": [1, 0, 0]}
SAVERS = {
    "jsonl": lambda table, file: table.to_json(file, orient="records", lines=True),
    "json": lambda table, file: table.to_json(file),
    "csv": lambda table, file: table.to_csv(file, sep=";", encoding="utf-8-sig"),
    "parquet": lambda table, file: table.to_parquet(file),
    "xlsx": lambda table, file: table.to_excel(file),
}


def questions(folder, rows, split="test", **settings):
    return Contexts("custom", None, path=str(write_rows(folder / "rows.jsonl", rows)), **settings).questions[split]


@pytest.mark.parametrize("suffix", SAVERS)
def test_lists_and_texts_are_read_from_every_format(suffix, tmp_path):
    for context in (SOURCES, " ".join(SOURCES)):
        table = pd.DataFrame([ROW | {"context": context}, ROW | {"context": context, "question": "Why?"}])
        SAVERS[suffix](table.rename(columns=str.title), file := tmp_path / f"rows.{suffix}")
        row, other = Contexts("custom", None, path=str(file)).questions["test"]
        assert (row.context.text, row.context.parts) == (" ".join(SOURCES), SOURCES)
        assert (row.question, row.response, row.answers, row.evidence) == ("Who?", "Ann.", ["Ann"], [1, 0, 0])
        assert row.document == other.document


@pytest.mark.parametrize("evidence", [[0, 1, 0], "0 1 0", [False, True, False], "in Köln", ["Tom"], [[26, 29]]])
def test_evidence_is_a_mask_of_sources_or_any_rationale(evidence, tmp_path):
    assert questions(tmp_path, [ROW | {"evidence": evidence}])[0].evidence == [0, 1, 0]


def test_missing_cells_are_left_to_the_model_and_answers_may_be_several(tmp_path):
    bare = {"context": SOURCES, "question": "When?"}
    _, row, listed = questions(tmp_path, [ROW, bare, bare | {"question": "How?", "answer": [1990, "the 90s"]}])
    assert (row.response, row.answers, row.evidence, listed.answers) == (None, [], None, ["1990", "the 90s"])


def test_a_blank_cell_or_nan_is_a_missing_response_and_a_leading_space_stays(tmp_path):
    rows = [ROW | {"response": " Ann."}, ROW | {"response": float("nan")}]
    pd.DataFrame(rows).to_csv(file := tmp_path / "rows.csv")
    for found in (questions(tmp_path, rows), Contexts("custom", None, path=str(file)).questions["test"]):
        assert [row.response for row in found] == [" Ann.", None]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_answers_may_be_squads_objects_and_a_context_of_json_objects_stays_text(suffix, tmp_path):
    context = '[{"name": "Ann"},\n\n{"name": "Bo"}]'
    for answer in ({"text": ["Ann", "Bo"], "answer_start": [0, 9]}, [{"text": "Ann"}, {"text": "Bo"}]):
        table = pd.DataFrame([{"context": context, "question": "Who?", "answer": answer}])
        SAVERS[suffix](table, file := tmp_path / f"rows.{suffix}")
        (row,) = Contexts("custom", None, path=str(file)).questions["test"]
        assert (row.context.text, row.answers) == (context, ["Ann", "Bo"])


def test_training_rows_with_a_test_rows_document_are_counted(tmp_path):
    rows = [{"context": [f"A {at}.", "B."], "question": "Who?", "document": at % 3} for at in range(5)]
    test_path = str(write_rows(tmp_path / "test.jsonl", rows[3:]))
    with collecting_warnings(warnings := []):
        assert [row.document for row in questions(tmp_path, rows[:3], "train", test_path=test_path)] == ["2"]
    assert "2 of the 3 training rows are left out" in warnings[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"evidence": [1, 0]}, "Line 1 .* has 2 values, and the context 3 sources"),
        ({"context": [{"text": "A."}, {"text": "B."}]}, "Line 1 .* other things than texts"),
        ({"context": "One sentence."}, "a single source"),
        ({"answer": {"value": "Ann"}}, "Line 1 .* no field 'text'"),
        ({"response": ""}, "an empty response"),
    ],
)
def test_a_faulty_row_is_refused_with_its_cause(change, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        questions(tmp_path, [ROW | change])


def test_training_rows_share_no_document_with_the_test_and_samples_spread_over_documents(tmp_path):
    rows = [{"context": [f"A {at // 3}.", "B."], "question": f"Q{at}?"} for at in range(24)]
    train, test = (
        {row.document for row in questions(tmp_path, rows, split, train_share=0.25)} for split in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (2, 6, set())
    few, more = (questions(tmp_path, rows, explain_size=size) for size in (8, 12))
    assert len({row.document for row in few}) == 8 and all(row in more for row in few)
    test_path = str(write_rows(tmp_path / "test.jsonl", rows[:1]))
    assert len(questions(tmp_path, rows, "train", test_path=test_path)) == 21


def test_xquad_hides_each_paragraph_among_those_of_its_article(tmp_path, monkeypatch):
    def paragraph(at):
        text = f"Ann is number {at}. Bo met Ann."
        return {
            "context": text,
            "qas": [{"question": f"Whom, {at}?", "answers": [{"text": "Ann", "answer_start": text.rindex("Ann")}]}],
        }

    articles = [{"paragraphs": [paragraph(5 * article + at) for at in range(5)]} for article in range(2)]
    (tmp_path / "xquad").mkdir()
    (tmp_path / "xquad" / "xquad.en.json").write_text(json.dumps({"data": articles}))
    rows = Xquad("xquad", Runtime(None, tmp_path)).questions["test"]
    for at, row in enumerate(rows):
        place = row.evidence.index(1)
        assert (sum(row.evidence), row.context.parts[place - 1 : place + 1]) == (
            1,
            [f"Ann is number {at}.", "Bo met Ann."],
        )
        numbers = {int(source.split()[-1][:-1]) for source in row.context.parts[::2]}
        assert (len(numbers), {number // 5 for number in numbers}, row.document) == (3, {at // 5}, f"article-{at // 5}")
    assert len({row.evidence.index(1) for row in rows}) == 3

    flat = [
        {
            "context": own["context"],
            "question": asked["question"],
            "answers": {key: [value] for key, value in asked["answers"][0].items()},
        }
        for own in map(paragraph, range(10))
        for asked in own["qas"]
    ]
    pd.DataFrame(flat).to_parquet(file := tmp_path / "hub.parquet")
    monkeypatch.setattr(published, "commit_of", lambda *_: "0" * 40)
    monkeypatch.setattr(published, "split_file", lambda *_: file)
    from_hub = Xquad("xquad", Runtime(Cache(tmp_path)))
    assert (from_hub.origin, from_hub.questions["test"]) == ("hub: google/xquad", rows)

    def unreachable(*_):
        raise HubError("the hub cannot be reached.")

    monkeypatch.setattr(published, "commit_of", unreachable)
    with pytest.raises(UnavailableError, match=r"xquad/xquad\.de\.json"):
        Xquad("xquad", Runtime(Cache(tmp_path)), language="de").read()
