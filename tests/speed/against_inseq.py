"""Maps of t5-small against Inseq's, on the first test pairs of Multi30k with their references as targets."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from benchmark.storage.cache import Cache
from benchmark.tasks.translation.settings import MapSettings
from tests.speed.race import Race, import_peer, relative_difference, timed
from tests.teachers import save_teacher, write_corpus

GRADIENT_MAPS = ("saliency", "input_x_gradient", "layer_gradient_x_activation")
# By default Inseq zeroes the values of both self-attentions too, for two more maps that we do not make.
CROSS_ATTENTION_ONLY = {"output_encoder_self_scores": False, "output_decoder_self_scores": False}


def value_zeroing(setup):
    """Inseq takes one pair at a time here. Its 1 - cos cancels in float32, next to a threshold of 1e-5."""
    yield _race(setup, ["value_zeroing"], setup.pick(8, 1), batch_sizes=(1,), tolerance=5e-3)


def gradient_maps(setup):
    count = setup.pick(32 if setup.device.type == "cuda" else 4, 2)
    yield _race(setup, GRADIENT_MAPS, count, [size for size in (1, 2, 4, 8, 32) if size <= count], tolerance=1e-3)


def _subject(setup):
    if not setup.smoke:
        return setup.job("method=distill", "dataset=multi30k", "model=t5_small").task.subject()
    folder = Path(tempfile.mkdtemp(dir=setup.scratch))
    corpus = write_corpus(folder / "toy", train=8, validation=2, test=2)
    data = ["dataset=custom", f"dataset.path={corpus}", "dataset.source=en", "dataset.target=de"]
    model = [f"model.path={save_teacher(folder / 't5', 't5')}", f"cache_dir={folder / 'cache'}"]
    return setup.job("method=distill", "scale=smoke", *data, *model).task.subject()


def _race(setup, names, count, batch_sizes, tolerance):
    inseq, subject = import_peer("inseq"), _subject(setup)
    extractor, codec, pairs = subject.extractor, subject.codec, subject.pairs("test")
    prefix, end = codec.tokenizer.decode(codec.prefix), setup.pick("", " </s>")  # the toy tokenizer adds no EOS
    models = {name: _inseq_model(inseq, name, subject.checkpoint, setup.device) for name in names}

    def ours(rows):
        """As a cell asks for them, and into an empty cache."""
        extractor.runtime.cache = Cache(Path(tempfile.mkdtemp(dir=setup.scratch)))
        return [
            list(map(torch.from_numpy, extractor.maps(pairs.select(rows), codec, MapSettings(own)))) for own in names
        ]

    def peer(rows, batch_size, **steps):
        table = subject.examples.iloc[list(rows)]
        texts = [f"{prefix} {own}{end}" for own in table["source"]], [own + end for own in table["reference"]]
        found = [_inseq_maps(model, name, texts, batch_size=batch_size, **steps) for name, model in models.items()]
        return [[own[:, len(codec.prefix) :] for own in maps] for maps in found]

    def difference(own, theirs):
        """Where Inseq's rounding crosses its threshold, its map in float64 is the reference, at the same tolerance."""
        maps = enumerate(zip(own[0], theirs[0], strict=True))
        if apart := [
            row for row, pair in maps if names == ["value_zeroing"] and relative_difference(*pair) > tolerance
        ]:
            with _in_float64(models["value_zeroing"].model):
                for row, exact in zip(apart, peer(apart, 1)[0], strict=True):
                    theirs[0][row] = exact
        return relative_difference(own, theirs)

    rows, best = range(count), batch_sizes[0]
    if len(batch_sizes) > 1:  # on two target tokens from the middle, since whole trials would take minutes
        middle = min(len(pairs.targets[row]) for row in rows) // 2
        trial = partial(peer, rows, attr_pos_start=middle, attr_pos_end=middle + 2)
        trial(best)
        best = min(batch_sizes, key=lambda size: timed(partial(trial, size))[0])
    return Race(f"{count} pairs", rows, ours, peer, [best], trial=1, tolerance=tolerance, difference=difference)


@contextmanager
def _in_float64(model):
    torch.set_default_dtype(torch.float64)
    try:
        yield model.double()
    finally:
        torch.set_default_dtype(torch.float32)
        model.float()


def _inseq_model(inseq, name, checkpoint, device):
    loading = {"attn_implementation": "eager", "revision": checkpoint.commit}
    model = inseq.load_model(checkpoint.path, "saliency", device=str(device), model_kwargs=loading)
    # Inseq fails on a whole block. The block's last sublayer has the same output.
    layer = {"target_layer": model.model.encoder.block[-1].layer[-1]} if name.startswith("layer") else {}
    model.attribution_method = model.get_attribution_method(name, override_default_attribution=True, **layer)
    return model


def _inseq_maps(model, name, texts, **options):
    """Return a target × source map for each pair."""
    options |= CROSS_ATTENTION_ONLY if name == "value_zeroing" else {}
    found = model.attribute(*texts, show_progress=False, **options)
    scores = [own.source_attributions for own in found.sequence_attributions]
    return [(own.mean(dim=-1) if name == "value_zeroing" else own.norm(dim=-1)).T for own in scores]
