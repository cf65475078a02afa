"""The headline cell and two prompted ones, at Llama-3.1-8B's full size. Only the rows and the steps are fewer."""

from functools import partial

from benchmark.models.shapes import PUBLISHED
from benchmark.results.record import REPORT
from tests.gpu.bench import PROMPT
from tests.gpu.families import LLAMA
from tests.gpu.memory import require_enough_planned, run_against_plan

LLAMA_8B = PUBLISHED["meta-llama/Llama-3.1-8B-Instruct"]


def steps(bench):
    return {
        "classifsae": partial(headline, bench),
        "cp_lrp": partial(prompted, bench, "cp_lrp", 64),
        "occlusion": partial(prompted, bench, "occlusion", 24),
    }


def headline(bench, record):
    rows, tuning, fit = bench.pick((5000, 100, 2000), (100, 2, 40))
    overrides = ["dataset=topics", f"dataset.train_size={rows}", f"dataset.test_size={max(100, rows // 5)}"]
    overrides += [f"model.training.steps={tuning}", f"method.steps={fit}", f"method.lr={min(1 / fit, 0.01)}"]
    overrides += bench.pick([], ["method.batch_size=64", "method.controls=[]", "evaluator.resamples=20"])
    result = run(bench, ["method=classifsae", *overrides, bench.sentence_encoder], record, has_page=True)
    assert (result.path / REPORT).exists(), "The cell's page could not be drawn."


def prompted(bench, method, texts, record):
    """Texts of 128 tokens, enough of them to fill a batch."""
    texts, tokens = bench.pick((texts, 128), (2, 12))
    overrides = [f"method={method}", "method.extras=[]", *PROMPT, *bench.reviews(8), f"model.max_length={tokens}"]
    overrides += [f"dataset.test_size={texts}", "dataset.explain_size=null"]
    run(bench, [*overrides, *bench.pick([], ["method.controls=[]", "evaluator.resamples=20"])], record)


def run(bench, overrides, record, has_page=False):
    folder = bench.language_model(bench.pick(LLAMA_8B, LLAMA))
    result = run_against_plan(bench, [*overrides, "model=llama8b", f"model.path={folder}"], record, has_page=has_page)
    record["check"] = check = result.provenance["check"]
    record["warnings"] = result.warnings
    assert not check["switched_off"], f"Fast paths are off: {check['switched_off']}"
    assert not any("half precision" in note for note in check["notes"]), check["notes"]
    if not bench.is_tiny:  # a tiny model's plan is less than one attention mask
        require_enough_planned(record)
    return result
