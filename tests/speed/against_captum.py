"""Token scores against Captum's. It is given the content tokens alone, so it spends no pass on any other."""

from functools import partial

from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.methods.attribution.perturbing import Occlusion, ShapleySampling
from benchmark.models.tokens import path_start_id
from tests.speed.classifiers import contestants
from tests.speed.race import Race, import_peer

STEPS, ORDERS = 50, 5
ARCHITECTURES = ("qwen3", "gemma2", "gemma3_text", "phi3", "olmo2")
PROMPTED_BATCH = 1  # the peer's best of 1, 2, 4 and 8 on a CPU, where that search would take longer than the race


def baseline_of(both):
    return path_start_id(both.ours.tokenizer, "pad", causal=both.ours.backbone.causal)


def integrated_gradients(setup, model="distilbert_sst2", count=4, steps=STEPS, batch_sizes=(25, 50)):
    def attribute(captum, both, ids, content, target, batch_size):
        embeddings = getattr(both.stock.base_model, "embeddings", both.stock.get_input_embeddings())
        explainer = captum.LayerIntegratedGradients(lambda own: both.stock_outputs(own)[0], embeddings)
        baseline = ids.masked_fill(content, baseline_of(both))
        scores = explainer.attribute(ids[None], baseline[None], target, n_steps=steps, internal_batch_size=batch_size)
        return scores[0].sum(dim=1)[content]

    yield race(setup, model, count, IntegratedGradients(steps=steps, tolerance=None), attribute, batch_sizes)


def occlusion(setup, model="distilbert_sst2", count=12, batch_sizes=(16, 64), architecture=None):
    def attribute(captum, both, ids, content, target, batch_size):
        return removing(captum.FeatureAblation, both, ids, content)(target=target, perturbations_per_eval=batch_size)[0]

    yield race(setup, model, count, Occlusion(), attribute, batch_sizes, architecture)


def decoder_occlusion(setup):
    yield from occlusion(setup, "gpt2", 6)


def prompted_occlusion(setup):
    yield from occlusion(setup, "smollm2_instruct", 3, (PROMPTED_BATCH,))


def prompted_architectures(setup):
    for architecture in setup.pick(ARCHITECTURES, ARCHITECTURES[1:2]):
        yield from occlusion(setup, "smollm2_instruct", 2, (PROMPTED_BATCH,), architecture)


def prompted_gradients(setup):
    yield from integrated_gradients(setup, "smollm2_instruct", 2, 8, (PROMPTED_BATCH,))


def modern_occlusion(setup):
    yield from occlusion(setup, "modernbert", 3, (8, 32))


def shapley_sampling(setup):
    method = ShapleySampling(orders=ORDERS)

    def attribute(captum, both, ids, content, target, batch_size):
        # Captum gets our random orders, or the two estimates could not be compared.
        removed = method.design(tokens := int(content.sum()), method.generator(ids.cpu()))
        orders = removed.reshape(ORDERS, -1, tokens).sum(axis=1).argsort(axis=1).tolist()

        def explainer(forward):
            sampling = captum.ShapleyValueSampling(forward)
            sampling.permutation_generator = lambda *_: iter(orders)
            return sampling

        options = {"target": target, "n_samples": ORDERS, "perturbations_per_eval": batch_size}
        return removing(explainer, both, ids, content)(**options)[0]

    yield race(setup, "distilbert_sst2", 3, method, attribute, (16, 64))


def removing(explainer, both, ids, content):
    """Return the explainer's `attribute`, bound to the content tokens of one text and to our baseline."""

    def forward(edited):
        whole = ids.repeat(len(edited), 1)
        whole[:, content] = edited
        return both.stock_outputs(whole)[0]

    return partial(explainer(forward).attribute, ids[content][None], baseline_of(both))


def race(setup, model, count, method, attribute, batch_sizes, architecture=None):
    captum, both = import_peer("captum.attr"), contestants(setup, model, "sst2", count, architecture)
    targets = both.inputs(both.texts).logits().argmax(dim=1)  # a cell knows them before it explains

    def ours(texts):
        inputs = both.inputs(texts)
        scores = method.explain(inputs, targets[: len(texts)]).scores
        return [own[content] for own, content in zip(scores, inputs.texts.content, strict=True)]

    def peer(texts, batch_size):
        tokenized = both.ours.tokenize(texts)
        return [
            attribute(captum, both, ids.to(setup.device), content.to(setup.device), int(target), batch_size)
            for ids, content, target in zip(tokenized.ids, tokenized.content, targets, strict=False)
        ]

    sizes = setup.batch_sizes(*batch_sizes)
    trial = max(1, count // 4) if len(sizes) > 1 else ["good"]
    return Race(f"{architecture or model}, {len(both.texts)} texts", both.texts, ours, peer, sizes, trial)
