import numpy as np
import pytest
import sacrebleu
from scipy.stats import kendalltau

from benchmark.errors import UserError
from benchmark.evaluator.bootstrap import bootstrap_weights, difference, estimate, p_against_zero
from benchmark.kinds.predicted_maps.explained import compare_maps, tau_b
from benchmark.kinds.translations.explained import bleu_tokenizer, corpus_draws
from benchmark.kinds.translations.maps import links, tally
from benchmark.tasks.translation.alignments import Aligned, find_alignments, read_alignments
from benchmark.tasks.translation.tiny import learn_tokenizer
from tests.teachers import toy_pairs, write_alignments

REFERENCES = [f"{own}." for own in toy_pairs(30)[0]]
HYPOTHESES = [own.replace("b", "d", row % 3) if row else "" for row, own in enumerate(REFERENCES)]


def test_each_draw_is_sacrebleu_on_the_resampled_corpus():
    draws, signatures = corpus_draws(HYPOTHESES, REFERENCES, 20, "13a")
    for draw, counts in enumerate(bootstrap_weights(30, 20).astype(int)[:4]):
        hypotheses, references = (np.repeat(side, counts).tolist() for side in (HYPOTHESES, REFERENCES))
        bleu = sacrebleu.corpus_bleu(hypotheses, [references])
        assert 0 < draws["bleu"][draw] == pytest.approx(bleu.score)
        assert draws["length_ratio"][draw] == pytest.approx(bleu.ratio)
        assert draws["chrf"][draw] == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [references]).score)
    assert signatures["bleu"].startswith("nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp")
    assert signatures["chrf"].startswith("nrefs:1|case:mixed|eff:yes|nc:6|nw:0")


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("这部电影非常好看，我想再看一次。", "zh"),
        ("请用 pip install torch 安装 PyTorch 和 NumPy。", "zh"),
        ("この映画はとても面白かった。", "char"),
        ("หนังเรื่องนี้ทำได้ดีมาก", "char"),
        ("ຮູບເງົາເລື່ອງນີ້ດີຫຼາຍ", "char"),
        ("ភាពយន្តនេះល្អណាស់", "char"),
        ("ဒီရုပ်ရှင်က အရမ်းကောင်းတယ်", "char"),
        ("གློག་བརྙན་འདི་ཡག་པོ་འདུག", "char"),
        ("이 영화는 정말 재미 있었어요", "13a"),
        ("यह फ़िल्म बहुत अच्छी थी", "13a"),
        ("The old capital of the north is written 北京 on all of the signs.", "13a"),
    ],
)
def test_the_script_chooses_the_tokenizer_so_that_a_perfect_translation_scores_100(reference, tokenizer):
    assert bleu_tokenizer([reference]) == tokenizer
    draws, signatures = corpus_draws([reference], [reference], 0, tokenizer)
    assert draws["bleu"][0] == pytest.approx(100) and f"tok:{tokenizer}|" in signatures["bleu"]


def test_the_tiny_teacher_can_write_its_references(tmp_path):
    texts = ["很好，真的！", "ทำได้ดี"]
    tokenizer = learn_tokenizer(tmp_path, texts, 40, (None, None))
    assert [tokenizer.decode(ids, skip_special_tokens=True) for ids in tokenizer(text_target=texts).input_ids] == texts


def test_identical_systems_do_not_differ_and_a_better_one_does():
    own, perfect = (
        estimate("bleu", corpus_draws(side, REFERENCES, 99, "13a")[0]["bleu"], 30) for side in (HYPOTHESES, REFERENCES)
    )
    same, gain = difference("bleu_gain", own, own), difference("bleu_gain", perfect, own)
    assert (same.value, same.low, same.high, p_against_zero(same)) == (0, 0, 0, 1)
    assert gain.low == pytest.approx(100 - own.high) and p_against_zero(gain) < 0.001


def test_the_figures_of_predicted_maps():
    wanted = np.array([[0.5, 0.3, 0.15, 0.05], [0.1, 0.2, 0.3, 0.4]])
    predicted = np.array([[0.3, 0.4, 0.1, 0.2], [0.1, 0.2, 0.3, 0.4]])
    one, both = compare_maps(wanted[:1], predicted[:1]), compare_maps(wanted, predicted)
    names = "kl", "overlap_at_3", "tau_at_3"
    assert [one[name] for name in (*names, "map_entropy", "kl_uniform")] == pytest.approx(
        [0.1606, 2 / 3, 1 / 3, 1.1421, 0.2442], abs=1e-4
    )
    assert [both[name] for name in (*names, "frobenius")] == pytest.approx([0.0803, 0.8333, 0.6667, 0.2739], abs=1e-4)
    alone = compare_maps(np.ones((1, 1)), np.ones((1, 1)))
    assert [alone[name] for name in names] == [0, 1, 0]


def test_tau_equals_scipys_with_ties():
    first, second = np.random.default_rng(0).integers(3, size=(2, 60, 3)).astype(float)
    wanted = [kendalltau(one, other).statistic for one, other in zip(first, second, strict=True)]
    np.testing.assert_allclose(tau_b(first, second), np.nan_to_num(wanted), atol=1e-12)


def test_links_join_words_and_pass_over_special_tokens():
    raw = np.array(
        [[3, 2, 2, 9], [5, 1, 0, 0], [4, 4, 1, 0], [0, 0, 0, 1]], float
    )  # the second source word has two pieces
    found = links(raw, np.array([0, 1, 1, -1]), np.array([0, 1, 1, -1]))
    assert found == {(1, 0), (0, 1)}
    assert tally(found, Aligned([], [], {(1, 0), (1, 1), (0, 0)}, {(1, 0), (1, 1), (0, 0), (0, 1)})) == (3, 5)


def test_alignments_are_read_as_published(tmp_path):
    first, second = read_alignments(find_alignments(write_alignments(tmp_path / "good")))
    assert first == (["bal", "kin"], ["nik", "lab", "été"], {(0, 1)}, {(0, 1), (1, 0)})
    assert first.reversed().sure == {(1, 0)} and second.sure == {(0, 0)}
    with pytest.raises(UserError, match=r"Sentence 2 .* a word that it lacks"):
        read_alignments(find_alignments(write_alignments(tmp_path / "bad", "0002 2 1 S")))
    with pytest.raises(UserError, match="holds no links"):
        read_alignments(find_alignments(write_alignments(tmp_path / "empty", "")))


def test_the_error_rate_of_the_diagonal(study, tmp_path):
    """Its links are (0,0), (1,1), (1,2) and (0,0). Only the last is right: 1 - 2 / (4 + 2)."""
    data_dir = write_alignments(tmp_path / "data", "1 1 2 S\n1 2 1 P\n2 1 1 S\n3 1 1 S\n")
    for name, word in (("test.e", "dom"), ("test.f", "mod")):  # a copy of the second sentence, which counts once
        with next(data_dir.rglob(name)).open("a") as file:
            file.write(f"<s snum=0003> {word} </s>\n")
    result = study.run("method.maps=diagonal", f"data_dir={data_dir}")
    assert (result.metrics["aer"].value, result.metrics["aer"].n) == (pytest.approx(2 / 3), 2)


def test_the_hansard_alignments(real_data):
    sentences = read_alignments(find_alignments(real_data))
    assert [len(sentences), *(sum(len(own[n]) for own in sentences) for n in (2, 3))] == [447, 4038, 17438]
