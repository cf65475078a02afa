import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import benchmark
from benchmark.errors import UserError
from benchmark.models.sae import SavedSae
from benchmark.models.sae_files import SaeFiles
from benchmark.storage import hub
from tests import plain_saved_sae as plain
from tests.plain_saved_sae import FEATURES, WIDTH, rebuilding, saelens, sparsify
from tests.synthetic import clustered, method

HIDDEN = 2 * torch.randn(20, WIDTH, generator=torch.Generator().manual_seed(1)) + 1
MODEL = SimpleNamespace(width=WIDTH, blocks=6)


def read(folder):
    files = SaeFiles.find(str(folder))
    return SavedSae.read(files.config, files.weights)


def assert_follows(sae, *arguments, hidden=HIDDEN):
    codes, rebuilt = map(torch.stack, zip(*(plain.encode_and_decode(x, *arguments) for x in hidden), strict=True))
    assert 0 < codes.count_nonzero() < codes.numel()
    torch.testing.assert_close(sae.encode(HIDDEN), codes, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(sae(HIDDEN), rebuilt + HIDDEN - hidden, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("subtract", [True, False])
@pytest.mark.parametrize("normalisation", ["none", "constant_norm_rescale", "layer_norm"])
@pytest.mark.parametrize("architecture", ["standard", "topk", "rescaled topk", "jumprelu", "gated"])
def test_saelens_folders_follow_their_equations(tmp_path, architecture, normalisation, subtract):
    rescale, architecture = "rescaled" in architecture, architecture.split()[-1]
    settings = {"normalize_activations": normalisation, "apply_b_dec_to_input": subtract}
    saelens(tmp_path, architecture, rescale_acts_by_decoder_norm=rescale, **settings)
    weights = load_file(tmp_path / "sae_weights.safetensors")
    assert_follows(read(tmp_path), weights, architecture, normalisation, subtract, rescale)


@pytest.mark.parametrize("activation", ["topk", "groupmax"])
def test_sparsify_folders_follow_their_equations(tmp_path, activation):
    assert_follows(read(sparsify(tmp_path, activation=activation)), plain.weights("b_enc"), activation)


def test_a_config_from_before_saelens_6_with_centred_weights(tmp_path):
    config = {"d_in": WIDTH, "d_sae": FEATURES, "expansion_factor": 2, "hook_point": "blocks.2.hook_resid_pre"}
    config |= {"activation_fn_str": "topk", "activation_fn_kwargs": {"k": plain.K}, "normalize_activations": False}
    config |= {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    weights = plain.weights("b_enc")
    plain.write(tmp_path, config, weights | {"scaling_factor": torch.ones(FEATURES)}, "sae_weights.safetensors")
    assert SaeFiles.find(str(tmp_path)).layer_in(MODEL) == 2
    assert_follows(read(tmp_path), weights, "topk", hidden=HIDDEN - HIDDEN.mean(dim=1, keepdim=True))


@pytest.mark.parametrize(
    ("hook", "layer"),
    [
        ("blocks.3.hook_resid_pre", 3),
        ("blocks.3.hook_resid_post", 4),
        ("layers.5", 6),
        ("h.0", 1),
        ("encoder.layer.2", 3),
        ("model.layers.2", 3),
        ("blocks.0.hook_resid_pre", "before the first block"),
        ("layers.6", "has 6 blocks"),
        ("layers.2.mlp", "not inside one"),
        ("blocks.2.hook_resid_mid", "not inside one"),
        ("blocks.2.attn.hook_z", "not inside one"),
    ],
)
def test_a_hook_names_its_layer(tmp_path, hook, layer):
    for folder in (saelens(tmp_path / "lens", hook=hook), sparsify(tmp_path / hook)):
        if isinstance(layer, int):
            assert SaeFiles.find(str(folder)).layer_in(MODEL) == layer
        else:
            with pytest.raises(UserError, match=layer):
                SaeFiles.find(str(folder)).layer_in(MODEL)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda folder: saelens(folder, "transcoder"), "architecture 'transcoder'"),
        (lambda folder: saelens(folder, activation_fn_str="tanh-relu"), "with tanh-relu"),
        (lambda folder: saelens(folder, normalize_activations="expected_average_only_in"), "not in its files"),
        (lambda folder: saelens(folder, tensors={"scaling_factor": torch.rand(FEATURES)}), "not all ones"),
        (lambda folder: saelens(folder, tensors={"W_skip": torch.rand(2)}), "does not match.*W_skip"),
        (lambda folder: saelens(folder, d_sae=7), "does not match.*W_enc"),
        (lambda folder: saelens(folder, "topk", k=None), "no config of SAELens or sparsify"),
        (lambda folder: sparsify(folder, transcode=True), "transcoder"),
        (lambda folder: sparsify(folder, skip_connection=True), "skip connection"),
        (lambda folder: sparsify(folder / "layers.1"), r"Name one of its folders: layers\.1"),
        (lambda folder: (sparsify(folder) / "cfg.json").write_text("[1]"), "no config of SAELens or sparsify"),
        (lambda folder: (sparsify(folder) / "sae.safetensors").write_text("cut"), "cannot be read"),
        (lambda folder: (sparsify(folder) / "sae.safetensors").unlink(), "is missing"),
        (lambda folder: folder.rmdir(), "there is no folder"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, write, message):
    write(tmp_path)
    with pytest.raises(UserError, match=message):
        read(tmp_path)


def test_the_features_that_tell_the_classes_are_chosen_on_the_training_rows(tmp_path):
    subject = clustered()
    subject.train.hidden.add_(1)
    means = torch.stack([subject.train.hidden[subject.train.predicted == label].mean(dim=0) for label in range(3)])
    encoder = torch.zeros(WIDTH, FEATURES)
    encoder[:, [7, 20, 41]] = torch.linalg.pinv(means)
    decoder = torch.linalg.lstsq((subject.train.hidden @ encoder + 2).relu(), subject.train.hidden, driver="gelsd")
    tensors = {"W_enc": encoder, "b_enc": torch.full((FEATURES,), 2.0), "W_dec": decoder.solution}
    saelens(tmp_path, tensors=tensors | {"b_dec": torch.zeros(WIDTH)})
    sae = method("pretrained_sae", path=str(tmp_path), concepts=2)
    sae.fit(SimpleNamespace(train=subject.train))
    assert set(sae.selected.tolist()) < {7, 20, 41}


def trained_on(folder, hidden):
    """Write an SAE that rebuilds these vectors, with a config that is silent on centring. Return its encoder."""
    encoder = plain.weights()["W_enc"]
    decoder = torch.linalg.lstsq((hidden @ encoder).relu(), hidden).solution
    zeros = {"b_enc": torch.zeros(FEATURES), "b_dec": torch.zeros(WIDTH)}
    saelens(folder, tensors={"W_enc": encoder, "W_dec": decoder} | zeros)
    return encoder


@pytest.mark.parametrize("centred", [True, False])
def test_an_sae_gets_centred_vectors_if_it_was_trained_on_them_though_its_config_does_not_say(tmp_path, centred):
    subject = clustered()
    for split in (subject.train, subject.test):
        split.hidden.add_(1)
    train, test = (one.hidden - centred * one.hidden.mean(dim=1, keepdim=True) for one in (subject.train, subject.test))
    encoder = trained_on(tmp_path / "sae", train)
    sae = method("pretrained_sae", path=str(tmp_path / "sae"), concepts=4)
    sae.fit(subject)
    sae.save(tmp_path)
    for one in (sae, type(sae).load(tmp_path)):
        torch.testing.assert_close(one.encode(subject.test.hidden), (test @ encoder).relu()[:, sae.selected])


def test_the_release_that_saelens_lists_as_centred_is_known_by_its_name(tmp_path):
    assert read(saelens(tmp_path / "GPT2-Small-SAEs-Reformatted" / "blocks.1.hook_resid_pre")).config.centres is True


def test_an_sae_that_does_not_rebuild_the_vectors_is_refused(tmp_path):
    trained_on(tmp_path, clustered(seed=1).train.hidden)
    with pytest.raises(UserError, match=r"does not rebuild this model's vectors.*model\.tuning=none"):
        method("pretrained_sae", path=str(tmp_path), concepts=4).fit(clustered())


@pytest.mark.warm
@pytest.mark.pages
@pytest.mark.parametrize(("family", "block"), [("bert", 0), ("gpt2", 1)])
def test_a_cell_reads_the_hooked_blocks_own_output_and_keeps_the_sae(bench, checkpoint, tmp_path, family, block):
    folder = rebuilding(tmp_path / "run" / f"layers.{block}")
    result = bench.run("method=pretrained_sae", f"method.path={folder}", f"model.path={checkpoint(family)}")
    sae, texts = read(folder), result.examples["text"].tolist()
    shutil.rmtree(folder)
    concepts, states = benchmark.load_concepts(result), []
    hooked = concepts.classifier.backbone.blocks[block]
    with hooked.register_forward_hook(lambda *call: states.append(call[2].reshape(-1, WIDTH))), torch.no_grad():
        for text in texts:
            concepts.classifier.reference(concepts.classifier.encode(text))
    hidden = torch.stack([tokens[0 if family == "bert" else -1] for tokens in states])

    assert result.provenance["layer"] == result.config["model"]["layer"] == block + 1
    torch.testing.assert_close(
        concepts.encode(texts), sae.encode(hidden)[:, concepts.method.selected], atol=1e-4, rtol=0
    )
    explained = 1 - (hidden - sae(hidden)).square().sum() / (hidden - hidden.mean(dim=0)).square().sum()
    assert result.metrics["explained_variance"].value == pytest.approx(float(explained), rel=1e-3)
    assert "SAE feature" in (result.path / "report.html").read_text("utf-8")
    other = bench.run(f"model.path={checkpoint(family)}", f"model.layer={block + 1}")
    assert "explained_variance" not in other.metrics
    assert len(benchmark.compare([result, other])[0].table) == 2


@pytest.mark.parametrize(
    ("width", "overrides", "message"),
    [(16, [], "width 16, and this model's have 32"), (WIDTH, ["model.layer=2"], "is layer 1, and model.layer is 2")],
)
def test_an_sae_of_another_model_is_refused_before_any_work(bench, tmp_path, width, overrides, message):
    with pytest.raises(UserError, match=message):
        bench.run("method=pretrained_sae", f"method.path={saelens(tmp_path / 'sae', width=width)}", *overrides)
    with pytest.raises(UserError, match="Name your SAE"):
        bench.run("method=pretrained_sae")


@pytest.mark.warm
def test_an_sae_on_the_hub_is_pinned_to_its_commit(bench, tmp_path, monkeypatch):
    repository, ids = tmp_path / "hub" / "models--lab--saes", []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(hub, "_on_hub", lambda *_: pytest.fail("all files are in the cache"))
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        rebuilding(repository / "snapshots" / commit / "small" / "layers.1")
        (repository / "refs" / "main").write_text(commit)
        result = bench.run("method=pretrained_sae", "method.path=lab/saes/small/layers.1")
        assert json.loads((result.method_path / "config.json").read_text())["settings"]["revision"] == commit
        ids.append(result.path)
    assert ids[0] != ids[1]


def test_a_config_that_lacks_the_trait_reads_no_other_layer(bench, tmp_path):
    with pytest.raises(UserError, match="reads layer 1, and not 3"):
        bench.run("method=pretrained_sae", f"method.path={saelens(tmp_path)}", "method.traits=[]", "model.layer=3")
