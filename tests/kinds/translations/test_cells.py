"""Whole cells of distill and attributor."""

import json
import shutil

import pytest
import sacrebleu
import torch

from benchmark.errors import InapplicableError, UserError
from benchmark.methods.distillation.attributor import Attributor
from benchmark.methods.distillation.distill import Distill
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from benchmark.results.record import Result
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation.codec import Codec, Pairs
from benchmark.tasks.translation.learning import Learner
from benchmark.tasks.translation.settings import PROTOCOLS
from tests.report.tracking.test_dashboards import unlogged_keys
from tests.teachers import toy_pairs, write_alignments, write_corpus

# Enough for the output to follow the maps. `replace` makes them decide the cross-attention alone.
ATTENTIVE = ("method.training.epochs=12", "method.training.lr=2e-2", "method.operator=replace")


def hypotheses(result, column="hypothesis"):
    return dict(zip(result.examples["example_id"], result.examples[column], strict=True))


@pytest.mark.parametrize(
    ("protocol", "more"),
    [
        *((protocol, ()) for protocol in ("teacher_maps", "train_only", "attributor", "oracle")),
        ("teacher_maps", ("method.site=encoder", "method.training.patience=9", "method.scaler=one_hot")),
    ],
)
def test_other_references_change_no_leak_free_hypothesis(study, protocol, more):
    settings = (*ATTENTIVE, *more, f"method.protocol={protocol}", "method.maps=saliency", "method.beams=2")
    before = study.run(*settings)
    (study.corpus / "test.de").write_text("\n".join(toy_pairs(8, seed=9)[1]))
    after = study.run(*settings, "force=true")
    assert hypotheses(before, "reference") != hypotheses(after, "reference")
    assert len(set(hypotheses(before).values())) > 1
    assert (hypotheses(before) == hypotheses(after)) == (protocol != "oracle")
    if protocol == "teacher_maps" and not more:  # the same student, given the references' maps, does see the change
        assert hypotheses(before, "hypothesis_oracle") != hypotheses(after, "hypothesis_oracle")


def test_the_figures_of_a_cell_follow_from_its_texts(study):
    result = study.run(*ATTENTIVE, "method.controls=[none,diagonal]")
    rows, metrics = result.examples, {name: own.value for name, own in result.metrics.items()}

    def score(column, metric=sacrebleu.corpus_bleu):
        return metric(list(rows[column]), [list(rows["reference"])]).score

    own, oracle, plain, diagonal = map(
        score, ("hypothesis", "hypothesis_oracle", "none/hypothesis", "diagonal/hypothesis")
    )
    assert len({own, oracle, plain, diagonal}) == 4
    wanted = {
        "bleu": own,
        "bleu_oracle": oracle,
        "leak_gap": oracle - own,
        "teacher_bleu": score("teacher_translation"),
    }
    wanted |= {"bleu_gain": own - plain, "bleu_gain_oracle": oracle - plain}
    wanted |= {"bleu_over_control": own - max(plain, diagonal), "chrf": score("hypothesis", sacrebleu.corpus_chrf)}
    assert {name: metrics[name] for name in wanted} == pytest.approx(wanted)
    assert result.controls["diagonal"]["bleu_gain"].value == pytest.approx(diagonal - plain)

    seen = study.run(*ATTENTIVE, "method.protocol=oracle")
    assert (seen.metrics["bleu"].value, seen.metrics["leak_gap"].value) == (metrics["bleu_oracle"], metrics["leak_gap"])
    assert seen.metrics["bleu_gain"].value is None and seen.comparable != result.comparable


def test_bleu_into_chinese_is_sacrebleus_and_copies_of_test_pairs_change_no_interval(study):
    for file in study.corpus.glob("*.de"):
        file.write_text("".join(chr(0x4E00 + ord(own)) if own != "\n" else own for own in file.read_text()), "utf-8")
    study.defaults = [own for own in study.defaults if not own.startswith("model.path")]
    tiny = ("model=marian_tiny", "model.hidden=32", "model.layers=1", "model.training.steps=2", *ATTENTIVE)
    result = study.run(*tiny)
    rows, bleu = result.examples, result.metrics["bleu"]
    wanted = sacrebleu.BLEU(trg_lang="zh").corpus_score(list(rows["hypothesis"]), [list(rows["reference"])])
    assert 0 < bleu.value == pytest.approx(wanted.score) and "tok:zh" in result.details["signatures"]["bleu"]
    for file in study.corpus.glob("test.*"):
        file.write_bytes(file.read_bytes() * 8)
    again = study.run(*tiny).metrics["bleu"]
    assert (again.n, again.value, again.low, again.high) == pytest.approx((bleu.n, bleu.value, bleu.low, bleu.high))


def test_all_arms_share_their_start_and_batches_so_a_constant_map_under_add_is_no_map(study):
    weights = [
        (study.run(f"method.maps={maps}").method_path / "weights.safetensors").read_bytes()
        for maps in ("none", "length_only", "random")
    ]
    assert weights[0] == weights[1] != weights[2]


@pytest.mark.pages
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_protocol_runs_at_the_authors_style_and_an_oracle_is_labelled(study, cli, protocol):
    site = "cross" if protocol == "attributor" else "encoder"
    settings = ("method.student.style=marian", "method.training.patience=1", "method.heads=even", f"method.site={site}")
    code, printed = cli(*study.defaults, *settings, f"method.protocol={protocol}", "dataset.test_size=1")
    (page,) = study.output_dir.rglob("report.html")
    assert code == 0 and "data:image" in page.read_text()
    for text in (printed, page.read_text(), (page.parent / "result.json").read_text()):
        assert ("ORACLE" in text) == protocol.startswith("oracle")
    first_panel = Result.load(page.parent).details["samples"][0][0]["title"]
    assert first_panel.startswith("Oracle") == protocol.startswith("oracle")


def test_oracle_teacher_scores_against_the_teacher(study):
    result = study.run(*ATTENTIVE, "method.protocol=oracle_teacher")
    hypothesis, teacher, gold = (
        list(result.examples[own]) for own in ("hypothesis", "teacher_translation", "reference")
    )
    assert result.metrics["chrf"].value == pytest.approx(sacrebleu.corpus_chrf(hypothesis, [teacher]).score)
    assert result.metrics["chrf"].value > sacrebleu.corpus_chrf(hypothesis, [gold]).score


def test_train_only_pulls_attention_towards_the_maps(study):
    def last_gap(weight):
        result = study.run(
            *ATTENTIVE, "method.protocol=train_only", "method.maps=diagonal", f"method.map_weight={weight}"
        )
        return result.details["history"]["fit"][-1]["map_divergence"]

    assert last_gap(5) < last_gap(0) / 2


def test_a_stored_student_translates_as_it_did_in_any_batches(study):
    job = study.job(*ATTENTIVE, "method.protocol=attributor", "method.beams=2")
    result, subject = job.run(), job.task.subject()
    student = Distill.load(result.method_path)
    sources, _ = student.inputs(subject)
    student.batch_tokens = 1
    assert subject.codec.decode(student.translate(sources)) == list(result.examples["hypothesis"])


@pytest.mark.parametrize("family", ["marian", "mbart"])
def test_the_other_families_run(study, teacher_folder, family):
    settings = (f"model.path={teacher_folder(family)}", "dataset.max_tokens=32", "method.train_on=teacher")
    assert study.run(*settings, "method.maps=shuffled").metrics["teacher_chrf"].value is not None


def test_marian_tiny_trained_again_is_the_same_teacher(study, tmp_path):
    study.defaults = [own for own in study.defaults if not own.startswith("model.path")]
    sizes = ("model=marian_tiny", "model.hidden=32", "model.layers=1", "model.training.steps=2")
    first, second = (study.job(*sizes, f"cache_dir={tmp_path / name}").task.teacher()[0] for name in "ab")
    assert first.path != second.path and first.fingerprint == second.fingerprint


def test_marian_tiny_learns_the_toy_language_and_is_stored_as_a_checkpoint(study, tmp_path):
    write_corpus(study.corpus, train=400)
    sizes = ("model.hidden=32", "model.layers=1", "model.training.steps=250", "model.training.lr=1e-2")
    ready, study.defaults = study.defaults, [own for own in study.defaults if not own.startswith("model.path")]
    trained = study.run("model=marian_tiny", *sizes, "dataset.source=de", "dataset.target=en")
    assert trained.metrics["teacher_chrf"].value > 40
    study.defaults = ready
    with pytest.raises(InapplicableError, match="it has de to en"):
        study.run(f"model.path={trained.subject_path}")
    again = study.run(f"model.path={trained.subject_path}", "dataset.source=de", "dataset.target=en")
    assert hypotheses(again, "teacher_translation") == hypotheses(trained, "teacher_translation")


@pytest.mark.parametrize(
    ("family", "overrides", "kind", "message"),
    [
        (
            "t5",
            ["dataset.source=de", "dataset.target=en"],
            InapplicableError,
            "not translate de to en; it has en to de",
        ),
        ("marian", ["dataset.target_language=fr"], InapplicableError, "not translate en to fr; it has en to de"),
        ("marian", ["dataset.target_language=french"], InapplicableError, "not translate en to french"),
        ("mbart", ["dataset.source_language=ar"], InapplicableError, "not translate ar to de; it has de, en, fr"),
        ("mbart", ["model.translates=false"], InapplicableError, "was not trained to translate"),
        ("mbart", ["dataset.max_tokens=129"], UserError, "needs dataset.max_tokens=128 or less"),
        ("t5", ["dataset.max_tokens=3"], UserError, "Every train pair has a side of over 3 tokens"),
        ("t5", ["method.maps=salency"], UserError, "Did you mean 'saliency'"),
        ("t5", ["method.operator=addition"], UserError, "Unknown method.operator"),
        ("t5", ["method.protocol=attributor", "method.site=encoder"], UserError, "needs method.site=cross"),
        ("t5", ["method.student.hidden=15"], UserError, "method.student.hidden must be even"),
        ("t5", ["method=attributor", "method.maps=none"], UserError, "nothing to predict"),
        ("t5", ["dataset.evaluate_on=validation", "method.training.patience=1"], UserError, "choose the checkpoint"),
        ("t5", ["dataset.test_path=uneven"], UserError, "differ in length"),
    ],
)
def test_a_mistake_is_named_before_any_training(study, teacher_folder, monkeypatch, family, overrides, kind, message):
    monkeypatch.chdir(study.corpus)
    (study.corpus / "uneven.en").write_text("bal\nkin\n")
    (study.corpus / "uneven.de").write_text("lab\n")
    monkeypatch.delattr(Learner, "learn")
    with pytest.raises(kind, match=message):
        study.run(f"model.path={teacher_folder(family)}", *overrides)
    assert not (study.cache_dir / "maps").exists()


def test_a_marian_tokenizer_and_the_languages_are_part_of_the_id(study, teacher_folder, tmp_path):
    folder = shutil.copytree(teacher_folder("marian"), tmp_path / "marian")
    before = study.job(f"model.path={folder}").folder
    (folder / "target.spm").write_bytes(b"another")
    assert study.job(f"model.path={folder}").folder != before
    study.defaults = [own for own in study.defaults if not own.startswith("model.path")]
    assert study.job("model=marian_tiny").folder != study.job("model=marian_tiny", "dataset.target_language=fr").folder


def test_a_marian_model_with_several_targets_is_told_which_to_write(teacher_folder, tmp_path):
    folder = shutil.copytree(teacher_folder("marian"), tmp_path / "marian")
    vocabulary = json.loads((folder / "vocab.json").read_text())
    french = len(vocabulary)
    (folder / "vocab.json").write_text(json.dumps(vocabulary | {">>fr<<": french, ">>spa<<": french + 1}))
    checkpoint = Checkpoint.find(str(folder), None, Cache(tmp_path), "model.path")
    assert Codec.load(checkpoint, ("en", "fr")).prefix == [french]
    assert Codec.load(checkpoint, ("en", "es"), ">>spa<<").prefix == [french + 1]
    with pytest.raises(InapplicableError, match="prefix to one of: >>fr<<, >>spa<<"):
        Codec.load(checkpoint, ("en", "es"))


def test_a_teacher_that_does_not_translate_serves_the_oracle(study):
    result = study.run("model.translates=false", "method.protocol=oracle")
    assert [result.metrics[name].value is None for name in ("bleu", "teacher_bleu", "leak_gap")] == [False, True, True]
    assert not (study.cache_dir / "translations").exists()


def test_long_pairs_are_dropped_once_and_counted(study):
    result = study.run("dataset.max_tokens=6")
    sources = (study.corpus / "test.en").read_text().splitlines()
    assert sorted(result.examples["source"]) == sorted(own for own in sources if len(own.split()) <= 5)
    assert result.provenance["rows_too_long"]["test"] == 8 - len(result.examples) > 0


@pytest.mark.pages
def test_the_attributor_learns_and_its_blind_control_learns_less(study):
    write_corpus(study.corpus, train=96)
    training = ("method.training.epochs=15", "method.training.lr=2e-2")
    result = study.run("method=attributor", *training, "method.controls=[blind_attributor]")
    assert result.metrics["skill"].value > result.controls["blind_attributor"]["skill"].value + 0.05
    rows = result.examples
    tokens = rows["reference"].str.split().str.len() + 1
    assert result.metrics["skill"].value == pytest.approx(1 - (rows["kl"] @ tokens) / (rows["kl_uniform"] @ tokens))
    assert (result.path / "report.html").read_text().count("data:image") == 4
    assert json.loads((result.method_path / "config.json").read_text())["settings"]["maps"] == "attention"


@pytest.mark.parametrize("sees", [False, True])
def test_a_row_of_the_attributor_sees_the_prefix_only(study, sees):
    attributor = Attributor.load(study.run("method=attributor", f"method.see_current_token={sees}").method_path)
    source, (one, other) = attributor.source.tokens[3:8], attributor.target.tokens[-2:]
    pairs = Pairs([source, source, source * 2], [[one, one, one, one], [one, other, one, one], [one] * 7])
    first, second, _ = map(torch.tensor, attributor.explain(pairs).maps)
    assert first.shape == (4, 5) and torch.allclose(first.sum(dim=1), torch.ones(4))
    assert [torch.allclose(*rows, atol=1e-7) for rows in zip(first, second, strict=True)] == [
        True,
        not sees,
        False,
        False,
    ]


def test_shuffled_takes_the_methods_own_map_and_the_other_controls_are_shared_by_all_maps(study):
    saliency, path, diagonal = (
        study.job("method.controls=[none,shuffled]", *settings).recipe["controls"]
        for settings in (
            ["method.maps=saliency"],
            ["method.maps=integrated_gradients", "method.nodes=7"],
            ["method.maps=diagonal"],
        )
    )
    assert saliency["none"] == path["none"] == diagonal["none"]
    assert [own["shuffled"]["shuffles"] for own in (saliency, path, diagonal)] == [
        "saliency",
        "integrated_gradients",
        "attention",
    ]
    assert path["shuffled"]["nodes"] == 7


@pytest.mark.pages
def test_a_sweep_on_a_users_own_teacher_and_files_gives_a_report_and_a_dashboard(study, cli, tmp_path):
    source, target = (
        shutil.copy(study.corpus / f"train.{side}", tmp_path / f"mes données ({side}).txt") for side in ("en", "de")
    )
    files = [f"dataset.path={source}", f"dataset.target_path={target}", "+model=custom", "dataset.test_size=2"]
    settings = [own for own in study.defaults if own != "method.controls=[]"]
    code, printed = cli(
        "-m", *settings, *files, "method=distill,attributor", f"data_dir={write_alignments(tmp_path / 'data')}"
    )
    assert code == 0 and "2 ok" in printed
    for result in find_results(study.output_dir):
        assert (result.model, result.dataset) == ("custom", "custom")
        assert unlogged_keys([result], tmp_path / result.method) == {"subject/loss", "subject/step"}  # it came trained
    assert cli("report", study.output_dir)[0] == 0
    tables = (study.output_dir / "report" / "tables.md").read_text()
    assert "Ranking" in tables and "BLEU gain (oracle)" in tables.replace("\\", "") and "leak-free" in tables


def test_the_blind_controls_of_two_maps_are_not_pooled(study):
    settings = "method=attributor", "method.controls=[blind_attributor]"
    (table,) = compare([study.run(*settings, f"method.maps={maps}") for maps in ("attention", "diagonal")])
    assert [row.is_control for row in table.rows] == [False, False, True, True]
