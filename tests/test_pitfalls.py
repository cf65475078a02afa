"""Situations that break other tools, for the families that run the whole classifier.

Those of concepts are in test_runner.py and tasks/test_classifier.py. Word pieces, the fixed class, batch sizes and
fused attention are tested beside the engine and the methods, and stopped training in storage/test_resuming.py.
"""

import shutil

import pandas as pd
import pytest
import torch

from benchmark.errors import UserError
from benchmark.storage.hub import folder_fingerprint
from tests.api.test_own_model import FRAME, classifier, save

SHORT, LONG = "The storm hit Tokyo again", " ".join(FRAME["review"][:4])
METHODS = ["input_x_gradient", "abcd"]
pytestmark = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def run(bench, tmp_path, method):
    def run(model, texts, *overrides):
        pd.DataFrame({"text": texts}).to_csv(file := tmp_path / "texts.csv", index=False)
        own = "model=custom", f"model.path={model}", "dataset=custom", f"dataset.test_path={file}", "method.extras=[]"
        return bench.run(f"method={method}", *own, *(["method.max_nodes=12"] * (method == "abcd")), *overrides)

    return run


def assert_same(first, second, method):
    assert (first["prediction"], list(first["tokens"])) == (second["prediction"], list(second["tokens"]))
    if method == "abcd":
        assert list(first["graph_marks"][0]) == list(second["graph_marks"][0])
        assert first["gap_before"] == pytest.approx(second["gap_before"], abs=1e-3)
    else:
        assert first["scores"] == pytest.approx(second["scores"], abs=1e-3 * float(abs(first["scores"]).max()))


def test_a_decoder_with_no_padding_token_explains_a_text_alike_in_any_company(run, tmp_path, method):
    """The tokenizer pads on the left, the head must find the last real token, and a text holds the end marker."""
    model, tokenizer = classifier("gpt2")
    tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = "left"
    folder, text = save(tmp_path / "m", model, tokenizer), f"{SHORT}<|endoftext|> again"
    before = folder_fingerprint(folder)
    alone, beside = run(folder, [text]), run(folder, [LONG, text])
    assert_same(alone.examples.iloc[0], beside.examples.iloc[1], method)
    assert list(alone.examples["tokens"][0]) == tokenizer.tokenize(text)
    assert (alone.details.get("removal") or alone.provenance["replacement_token"]) in ("delete", "(deleted)")
    assert folder_fingerprint(folder) == before


def test_half_precision_runs_and_an_overflow_names_the_example(run, tmp_path):
    model, tokenizer = classifier("gpt2")
    with torch.no_grad():
        model.transformer.wte.weight[tokenizer.convert_tokens_to_ids("~"), 0] = 1e6
    folder = save(tmp_path / "m", model, tokenizer)
    with pytest.raises(UserError, match=r"of test-1 are not finite\. Use a wider"):
        run(folder, [SHORT, "A ~ sign"], "model.precision=float16")
    assert run(folder, [SHORT, "A ~ sign"], "model.precision=bfloat16").status == "ok"


def test_a_row_past_the_models_limit_is_shortened_alike_everywhere(run, tmp_path, method):
    folder = save(tmp_path / "m", *classifier("roberta", max_position_embeddings=42))
    result = run(folder, [f"{LONG} {end * 300}" for end in ("the jury ", "the storm ")])
    assert (result.provenance["max_length"], result.provenance["rows_shortened"]["test"]) == (40, 2)
    assert len(result.examples["tokens"][0]) == 40
    assert_same(result.examples.iloc[0], result.examples.iloc[1], method)


def test_any_change_is_another_cell_and_a_rerun_is_not(run, bench, tmp_path):
    model, tokenizer = classifier("bert")
    folder = save(tmp_path / "m", model, tokenizer)
    first = run(folder, [SHORT])
    assert run(folder, [SHORT]).provenance == first.provenance
    (first.path / "examples.parquet").write_bytes(b"half")
    again = run(folder, [SHORT])
    assert (again.metrics, again.cost["subject"].cached, len(again.examples)) == (first.metrics, True, 1)

    changed = [run(folder, [f"{SHORT} ."]), run(folder, [SHORT], "model.precision=bfloat16")]
    shutil.rmtree(folder)
    model.classifier.bias.data += 1
    changed.append(run(save(folder, model, tokenizer), [SHORT]))
    assert len({result.path for result in (first, *changed)}) == 4
    assert not any(result.cost["subject"].details["predictions_cached"] for result in changed)
