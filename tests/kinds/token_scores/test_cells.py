"""Whole cells of token methods, on tiny random models."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark.errors import InapplicableError, NotEnoughMemoryError, UserError
from benchmark.kinds.token_scores import pointing, shortcuts
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.kinds.token_scores.metrics import DEFINITIONS
from benchmark.methods.attribution import decompx
from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.report.page import write_page
from benchmark.results.compare import compare
from benchmark.runner import Job
from tests.conftest import COMPOSER, Bench

CONTROLLED = "method.controls=[random_tokens]"
BRIEF = "method.training.steps=2"  # for a method that trains a classifier, whose quality no test here needs
ONLY_WHERE_ASKED = {"mrr", "dot_product", "probes_needed", "normalized_comprehensiveness", "normalized_sufficiency"}
ONLY_WHERE_ASKED |= {"score_comprehensiveness", "score_sufficiency", "model_score"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, checkpoint):
    """One cache for the tests that do not look at it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Job, "_write_page", lambda self, result: None)
        yield Bench(tmp_path_factory.mktemp("tokens"), checkpoint("bert"))


def chosen(method):
    return [f"method={method}", *([BRIEF] if method in ("bcos", "saloss") else [])]


def test_every_method_runs_and_all_share_one_table(shared):
    names = COMPOSER.compose(["experiment=attribution_small"]).hydra.sweeper.params.method.split(",")
    results = {name: shared.run(*chosen(name), CONTROLLED) for name in names}
    assert len(results) == 14
    for name, result in results.items():
        assert result.metrics.keys() == DEFINITIONS.keys() - ONLY_WHERE_ASKED
        assert all((metric.value is None) == bool(metric.note) for metric in result.metrics.values())
        assert (result.metrics["accuracy"].n, result.metrics["comprehensiveness"].n) == (100, 8)
        assert result.examples["scores"].notna().tolist() == [True] * 8 + [False] * 92
        promises = name in ("bcos", "decompx", "shapley_sampling")
        assert not promises or result.metrics["completeness_error"].value < 1e-5
    for name in ("attention", "rollout", "saloss"):
        assert results[name].metrics["seqpg"].value == pytest.approx(0.5)

    (table,) = compare(results.values())
    rows = {row.label: row for row in table.rows}
    controls = [label for label, row in rows.items() if row.is_control]
    on_bcos, on_saloss = (f"random_tokens on {results[name].label}" for name in ("bcos", "saloss"))
    assert sorted(controls) == ["random_tokens", on_bcos, on_saloss]
    assert rows[on_bcos].summaries["accuracy"].value == results["bcos"].metrics["accuracy"].value
    assert len({rows[label].summaries["comprehensiveness"].value for label in controls}) == 3
    assert rows["lime"].summaries["milliseconds"].value == 1000 * results["lime"].cost["explain"].seconds / 8
    twins = {results[name].metrics["conventional_accuracy"].value for name in ("bcos", "saloss")}
    assert len(twins) == len(list((shared.cache_dir / "twin").glob("*/"))) == 1


def test_the_gain_is_paired_with_a_control_averaged_over_its_draws(shared):
    result = shared.run("method=occlusion", CONTROLLED)
    rows, gain = result.examples[:8], result.metrics["comprehensiveness_gain"]
    differences = rows["comprehensiveness"] - rows["random_tokens/comprehensiveness"]
    assert gain.value == pytest.approx(differences.mean())
    assert gain.low is None  # eight texts give no interval
    resamples = result.resamples
    paired = resamples["comprehensiveness"] - resamples["random_tokens/comprehensiveness"]
    np.testing.assert_allclose(resamples["comprehensiveness_gain"], paired, atol=1e-6)
    once = shared.run("method=random_tokens", "method.draws=1").metrics["comprehensiveness"].value
    assert once != result.controls["random_tokens"]["comprehensiveness"].value


def test_a_trained_bcos_model_opens_from_the_result_and_gives_the_stored_scores(shared):
    result = shared.run("method=bcos", BRIEF, CONTROLLED)
    row = result.examples.iloc[0]
    (own,) = BcosClassifier.load(result.method_path).explain([row["text"]])
    assert (own.label, own.tokens, own.words) == (row["prediction"], list(row["tokens"]), list(row["words"]))
    assert own.word_scores == pytest.approx(row["word_scores"], abs=1e-5)
    assert (result.metrics["forward_passes"].value, result.metrics["backward_passes"].value) == (1, 1)


def test_explaining_other_rows_costs_no_second_fit(shared):
    shared.run("method=bcos", BRIEF, CONTROLLED)
    fewer = shared.run("method=bcos", BRIEF, "method.extras=[]", "dataset.explain_size=3")
    assert fewer.cost["fit"].cached
    assert fewer.metrics["comprehensiveness"].n == 3


def test_bcos_starts_and_ablations_each_give_their_own_model(shared):
    changes = ["start=fine_tuned", "start=random", "loss=cross_entropy", "relative=true", "validation_size=20"]
    results = [shared.run("method=bcos", BRIEF, "method.extras=[]", f"method.{change}") for change in changes]
    assert len({tuple(result.examples["scores"][0]) for result in results}) == len(changes)
    assert all(result.metrics["completeness_error"].value < 1e-5 for result in results)


@pytest.mark.parametrize(("method", "tuning"), [("bcos", "soft_prompt"), ("saloss", "full"), ("lime", "soft_prompt")])
def test_a_decoder_runs_with_a_recorded_stand_in(shared, checkpoint, method, tuning):
    model = "model=gpt2", f"model.path={checkpoint('gpt2')}", f"model.tuning={tuning}", "model.training.steps=2"
    result = shared.run(*chosen(method), *model, "dataset.explain_size=2", "evaluator.seqpg_instances=1")
    assert result.provenance["replacement_token"] == "(deleted)"
    assert result.details.get("baseline_token") == ("Ġ" if method == "lime" else None)
    assert result.examples["words"][0].tolist() == result.examples["text"][0].split()
    assert np.isfinite(result.metrics["comprehensiveness"].value)


def test_a_method_that_does_not_fit_the_model_is_skipped_at_once(bench, checkpoint):
    for method, family in (("decompx", "gpt2"), ("bcos", "gptj")):
        with pytest.raises(InapplicableError, match=f"not on {family}"):
            bench.run(f"method={method}", f"model.path={checkpoint(family)}")
    assert not (bench.cache_dir / "classifier").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("method=bcos method.b=0.5", "at least 1"),
        ("method=bcos method.block_b=[1,2]", "needs 3 values"),
        ("method=bcos method.start=scratch", "Unknown method.start"),
        ("method=bcos method.training.epochs=1", "either method.training.steps"),
        ("method=bcos method.validation_size=200", "leaves none"),
        ("method=lime method.samples=0", "method.samples must be above 0"),
        ("method=lime method.baseline=blank", "Cannot replace tokens by 'blank'"),
        ("method=lime evaluator.replacement=blank", "Cannot replace tokens by 'blank'"),
        ("method=integrated_gradients method.baseline=delete", "cannot be delete"),
        ("method=saliency method.reduction=l3", "Did you mean|Choices: sum, l"),
        ("method=saliency method.extras=[shapley]", "Choices: seqpg, timing"),
        ("method=saliency dataset.explain_size=0", "dataset.explain_size must be above 0"),
        ("method=saliency dataset.shortcut=both", "Unknown dataset.shortcut"),
    ],
)
def test_a_wrong_setting_is_named_before_any_tuning(bench, settings, message):
    with pytest.raises(UserError, match=message):
        bench.run(*settings.split())
    assert not (bench.cache_dir / "classifier").exists()


def test_lack_of_memory_names_the_settings_to_lower(shared, monkeypatch):
    monkeypatch.setattr(decompx, "through_block", lambda *_: (_ for _ in ()).throw(torch.OutOfMemoryError("Full")))
    with pytest.raises(NotEnoughMemoryError, match=r"lower batch_tokens or model\.max_length"):
        shared.run("method=decompx", "seed=1")


def test_the_gap_that_integrated_gradients_leave_is_stored(shared):
    settings = "method=integrated_gradients", "method.steps=1", "method.extras=[]"
    rough, fine = shared.run(*settings, "method.tolerance=null"), shared.run(*settings)
    gaps = [result.examples["completeness_gap"][:8].to_numpy() for result in (rough, fine)]
    changes = fine.examples["scores"][:8].map(np.sum).to_numpy(dtype=float) - gaps[1]
    allowed = 0.02 * np.abs(changes) + 1e-5  # with the logits' rounding
    assert (np.abs(gaps[0]) > allowed).any() and (np.abs(gaps[1]) <= allowed).all()
    assert (fine.details["baseline_token"], fine.variant) == ("[PAD]", "steps=1")
    assert np.concatenate(fine.examples["scores"][:8]).min() < 0


def test_what_is_left_out_says_why(shared, cli):
    code, printed = cli(*shared.defaults[1:], "method=saliency", "method.extras=[timing]")
    assert code == 0
    assert "add seqpg to method.extras" in printed
    assert "set dataset.shortcut" in printed
    timing = shared.run("method=saliency", "method.extras=[timing]").cost["timing"].details
    assert timing["texts"] == 8
    assert timing.keys() >= {"seconds_alone", "seconds_batched", "process_seconds_batched", "threads"}
    assert (
        "seqpg_confidence=0.99"
        in shared.run("method=saliency", "evaluator.seqpg_confidence=0.99").metrics["seqpg"].note
    )


def test_instances_join_two_correct_texts_and_an_explainer_that_knows_the_class_wins(shared):
    job = shared.job("method=occlusion")
    subject = job.task.subject()
    games, _ = pointing.instances(subject, job.scorer.settings)
    (first, second), tokenizer = games[0], subject.tokenizer
    joined = pointing.assemble(subject, games[:1]).texts
    ends = [tokenizer.cls_token_id], [tokenizer.sep_token_id]
    assert joined.ids[0].tolist() == ends[0] + first.ids + ends[1] + second.ids + ends[1]
    assert joined.content[0].tolist() == [False, *[True] * 10, False, *[True] * 10, False]
    alone = pointing.assemble(subject, [(segment,) for game in games for segment in game]).logits()
    assert alone.argmax(dim=1).tolist() == [segment.label for game in games for segment in game]

    class Knowing(Occlusion):
        def attribute(self, inputs, targets):
            sides = [1 if target == games[row // 2][0].label else -1 for row, target in enumerate(targets)]
            return TokenScores([side * (11.0 - torch.arange(23)) for side in sides])

    assert pointing.play(subject, Knowing(), games) == pytest.approx([1] * len(games))


def test_shortcut_scores_are_given_only_if_the_checks_pass(shared, monkeypatch):
    settings = "method=occlusion", "method.extras=[]", "dataset.shortcut=pair"
    failed = shared.run(*settings)
    assert [own["passed"] for own in failed.details["shortcut_checks"]][:2] == [False, True]
    assert "check failed: accuracy on planted texts" in failed.metrics["shortcut_precision"].note

    monkeypatch.setattr(shortcuts, "checks", lambda *_: [])
    rows = shared.run(*settings, "force=true").examples.dropna(subset="scores")
    assert (rows["label"] == rows["prediction"]).all()
    for row in rows.to_dict("records"):
        ranked = row["words"][np.argsort(-row["word_scores"], kind="stable")]
        assert row["shortcut_precision"] == np.isin(ranked[:2], [row["text"][a:b] for a, b in row["planted"]]).mean()


def test_the_page_colours_each_word_and_shows_markup_as_text(shared, tmp_path):
    result = shared.run("method=bcos", BRIEF, CONTROLLED)
    result = replace(result, path=shutil.copytree(result.path, tmp_path / "cell"))
    word = result.examples["words"][0][0]
    result.examples.loc[0, "text"] = result.examples["text"][0].replace(word, "<" * len(word), 1)
    result.examples.to_parquet(result.path / "examples.parquet")
    write_page(result)
    page = (result.path / "report.html").read_text("utf-8")
    texts = page[page.index("<details") :]  # two of them also stand above, as exhibits
    spans = re.findall(r'<span( class="gold")? title="(\S+)" style="background: rgba\((\d+),.*?>(.*?)</span>', texts)
    scores = np.concatenate(result.examples["word_scores"][:8])
    assert [float(title) for _, title, _, _ in spans] == pytest.approx(scores, rel=0.01)
    assert [red != "0" for _, _, red, _ in spans] == (scores > 0).tolist()
    assert sum(bool(gold) for gold, *_ in spans) == sum(map(len, result.examples["evidence"][:8]))
    assert spans[0][3] == "&lt;" * len(word)
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


@pytest.mark.warm
def test_concept_and_token_methods_share_one_tuned_classifier(bench):
    concepts, tokens = bench.run(), bench.run("method=attention")
    assert concepts.subject_path == tokens.subject_path
    assert concepts.examples["prediction"].equals(tokens.examples["prediction"])
    assert len(compare([concepts, tokens])) == 2
    assert bench.job("dataset.explain_size=3").folder == concepts.path
    assert bench.job("method=attention", "dataset.explain_size=3").folder != tokens.path
