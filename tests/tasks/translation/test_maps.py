"""Each fast map against its plain form, in every family."""

from functools import cache

import numpy as np
import pytest
import torch

from benchmark.errors import UserError
from benchmark.runtime import onednn as frozen
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation import attribution, extraction, sparse_t5
from benchmark.tasks.translation.codec import Codec
from benchmark.tasks.translation.extraction import Extractor
from benchmark.tasks.translation.settings import MAPS, MapSettings
from tests.conftest import require_weights
from tests.tasks.translation import plain_maps
from tests.teachers import toy_pairs

FAMILIES = ("t5", "marian", "mbart")
NODES = 3


def opened(path, cache_dir, batch_tokens=None):
    runtime = Runtime(Cache(cache_dir), None, "cpu", batch_tokens)
    checkpoint = Checkpoint.find(str(path), None, runtime.cache, "model.path")
    return Extractor(checkpoint, runtime), Codec.load(checkpoint, ("en", "de"))


@pytest.fixture(scope="module")
def shared(teacher_folder, tmp_path_factory):
    return cache(lambda family: opened(teacher_folder(family), tmp_path_factory.mktemp("maps")))


def plain(name, teacher, codec, source, target):
    whole, unknown = [*codec.prefix, *source], codec.tokenizer.unk_token_id
    if name == "attention":
        found = plain_maps.stock_attention(teacher, whole, target)
    elif name == "value_zeroing":
        found = plain_maps.zeroing_by_hooks(teacher, whole, target)
    elif name == "gradient_shap":
        found = plain_maps.path_map(teacher, whole, target, unknown, attribution.random_places([source], NODES)[0])
    else:
        found = plain_maps.captum_map(name, teacher, whole, target, unknown, NODES)
    return found[:, len(codec.prefix) :]


def error(name, extractor, codec, pairs):
    """Of the first pair, which is padded if a longer one follows. It is a share of the map's largest entry."""
    fast = extractor.maps(pairs, codec, MapSettings(name, nodes=NODES, draws=NODES))[0]
    wanted = plain(name, extractor.teacher, codec, pairs.sources[0], pairs.targets[0])
    assert fast.shape == wanted.shape == pairs.shapes[0]
    return np.abs(fast - wanted).max() / wanted.max()


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_padded_fast_map_equals_its_plain_form(shared, family, name):
    extractor, codec = shared(family)
    pairs = codec.encode(["bal kin dom", "dil bam kon dan bol kim"], ["nik lab", "mik lob nad nok mab"])
    assert error(name, extractor, codec, pairs) < (1e-3 if name == "value_zeroing" else 1e-4)


@pytest.mark.parametrize("name", sorted(set(MAPS) - {"attention", "input_x_gradient"}))
@pytest.mark.parametrize("batch_tokens", [12, 1000], ids=["a few rows at once", "padded"])
def test_the_fast_path_of_t5_changes_no_map(shared, name, batch_tokens, monkeypatch):
    extractor, codec = shared("t5")
    pairs = codec.encode(["bal kin dom", "dil bam kon dan bol kim"], ["mik lob nad nok mab", "nik lab"])
    arguments = (extractor.teacher, pairs, codec, attribution.JACOBIAN if name == "saliency" else name)
    arguments += (NODES if name in ("integrated_gradients", "gradient_shap") else None, batch_tokens)
    assert not sparse_t5.applies(extractor.teacher)
    wanted = attribution.compute_maps(*arguments)
    monkeypatch.setattr(sparse_t5, "NARROWEST", 0)
    assert sparse_t5.applies(extractor.teacher)
    for kind, maps in attribution.compute_maps(*arguments).items():
        for own, other, (rows, _) in zip(maps, wanted[kind], pairs.shapes, strict=True):
            torch.testing.assert_close(own[:rows], other[:rows], rtol=1e-3, atol=1e-5 * float(other.max()))


@pytest.mark.parametrize("name", ["value_zeroing", "deeplift"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.usefixtures("on_amd")
def test_the_products_for_frozen_weights_change_no_map(teacher_folder, tmp_path, family, name, monkeypatch):
    for module, limit in ((frozen, "SMALLEST_WEIGHT"), (frozen, "FEWEST_ROWS"), (sparse_t5, "NARROWEST")):
        monkeypatch.setattr(module, limit, 0)
    extractor, codec = opened(teacher_folder(family), tmp_path)
    assert error(name, extractor, codec, codec.encode(["bal kin", "dil bam kon"], ["nik lab", "mik lob nad"])) < 1e-3


@pytest.mark.longest(seconds=20)
@pytest.mark.exhaustive
@pytest.mark.real
def test_the_maps_of_t5_small_equal_their_plain_forms(tmp_path):
    require_weights("google-t5/t5-small")
    extractor, codec = opened("google-t5/t5-small", tmp_path)
    pairs = codec.encode(["A dog."], ["Ein Hund."])
    assert len(codec.prefix) == 5
    extractor.teacher.model.double()  # in float32, rounding alone reaches the tolerance for integrated gradients
    for name in MAPS:
        assert error(name, extractor, codec, pairs) < (1e-3 if name == "value_zeroing" else 1e-4), name
    assert codec.decode(extractor.translations(pairs.sources, codec, 128)) == ["Ein Hund."]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_from_embeddings_equal_logits_from_ids(shared, family):
    extractor, codec = shared(family)
    teacher, batch = extractor.teacher, extractor.teacher.forced(codec.encode(*toy_pairs(4)), codec.prefix)
    stock = teacher.model(
        input_ids=batch.source, attention_mask=batch.mask, decoder_input_ids=batch.decoder_input
    ).logits
    torch.testing.assert_close(teacher.logits(teacher.read(batch)), stock, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_translations_are_the_greedy_choice_at_each_step_and_end_in_eos(shared, family):
    extractor, codec = shared(family)
    sources = codec.encode(*toy_pairs(4)).sources
    teacher = extractor.teacher
    for source, found in zip(sources, extractor.translations(sources, codec, 12), strict=True):
        wanted = list(codec.leads[1])
        while wanted[-1:] != [codec.eos]:
            ids, given = torch.tensor([[*codec.prefix, *source]]), torch.tensor([[teacher.start, *wanted]])
            logits = teacher.model(input_ids=ids, decoder_input_ids=given).logits[0, -1]
            logits[teacher.pad] = -torch.inf
            wanted.append(codec.eos if len(wanted) == 11 else int(logits.argmax()))
        assert found == wanted


def test_the_language_codes_of_mbart_are_a_row_and_a_column(shared):
    codec = shared("mbart")[1]
    pairs = codec.encode(["bal"], ["lab"])
    assert codec.tokens(pairs.sources[0]) == ["en_XX", "bal", "</s>"]
    assert codec.tokens(pairs.targets[0]) == ["de_DE", "lab", "</s>"]
    assert codec.decode(pairs.targets) == ["lab"]


@pytest.mark.parametrize("name", ["value_zeroing", "layer_gradient_x_activation", "gradient_shap"])
def test_the_batch_size_and_the_shared_pass_change_no_map(teacher_folder, tmp_path, name):
    (alone, codec), (together, _) = (opened(teacher_folder("marian"), tmp_path / str(n), n) for n in (1, 4000))
    pairs, settings = codec.encode(*toy_pairs(3)), MapSettings(name, draws=2)
    together.maps(pairs, codec, MapSettings("saliency"))
    for first, second in zip(alone.maps(pairs, codec, settings), together.maps(pairs, codec, settings), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-3 * first.max())


def test_stopped_extraction_goes_on_from_its_last_shard(teacher_folder, tmp_path, monkeypatch):
    extractor, codec = opened(teacher_folder("t5"), tmp_path)
    pairs, compute, seen = codec.encode(*toy_pairs(6)), attribution.compute_maps, []

    def stopping_once(teacher, batch, *rest):
        seen.append(len(batch))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return compute(teacher, batch, *rest)

    monkeypatch.setattr(extraction, "SHARD", 4)
    monkeypatch.setattr(extraction, "compute_maps", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        extractor.maps(pairs, codec, MapSettings("saliency"))
    assert [own.shape for own in extractor.maps(pairs, codec, MapSettings("saliency"))] == pairs.shapes
    extractor.maps(pairs, codec, MapSettings("input_x_gradient"))
    extractor.maps(pairs, codec, MapSettings("layer_gradient_x_activation"))
    assert seen in ([4, 2, 2], [2, 4, 4])


def test_lack_of_memory_lowers_the_budget_for_good(teacher_folder, tmp_path, monkeypatch):
    extractor, codec = opened(teacher_folder("t5"), tmp_path)
    pairs, compute, budgets = codec.encode(*toy_pairs(6)), attribution.compute_maps, []

    def short_of_memory(*arguments):
        budgets.append(arguments[-1])
        if arguments[-1] > 60:
            raise MemoryError
        return compute(*arguments)

    monkeypatch.setattr(extraction, "compute_maps", short_of_memory)
    for name in ("saliency", "attention"):
        assert [own.shape for own in extractor.maps(pairs, codec, MapSettings(name))] == pairs.shapes
    assert [own > 60 for own in budgets] == [True] + [False] * (len(budgets) - 1)


def test_a_map_that_is_not_finite_is_an_error_that_names_its_sentence(teacher_folder, tmp_path):
    extractor, codec = opened(teacher_folder("t5"), tmp_path)
    pairs = codec.encode(["bal kin", "dom"], ["nik lab", "mod"])
    extractor.teacher.encoder.embed_tokens.weight[pairs.sources[1][0]] = torch.inf
    with pytest.raises(UserError, match="not finite for the source 'dom"):
        extractor.maps(pairs, codec, MapSettings())
