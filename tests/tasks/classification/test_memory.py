import pytest
import torch
import transformers

from benchmark.models.shapes import PUBLISHED, Shape
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.settings import ClassifierSettings, Training
from tests import tiny
from tests.conftest import COMPOSER

GB = 2**30


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameter_counts_match_the_real_architectures(name):
    shape = PUBLISHED[name]
    sizes = {"hidden_size": shape.width, "num_hidden_layers": shape.blocks, "num_attention_heads": shape.heads}
    sizes |= {
        "intermediate_size": shape.inner,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": shape.positions,
    }
    sizes |= {"num_key_value_heads": shape.heads * shape.key_value_width // (shape.query_width or shape.width)}
    sizes |= {"tie_word_embeddings": True} if shape.tied else {}
    config = transformers.AutoConfig.for_model(shape.family, **sizes)
    with torch.device("meta"):
        model = (transformers.AutoModelForCausalLM if shape.causal else transformers.AutoModel).from_config(config)
    assert Shape.of(config.to_dict()) == shape
    assert shape.parameters + shape.output_parameters == pytest.approx(model.num_parameters(), rel=0.003)
    assert shape.family != "llama" or model.num_parameters() == 8_030_261_248


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_shapes_are_read_from_each_familys_config(checkpoint, family):
    shape = Shape.of(transformers.AutoConfig.from_pretrained(checkpoint(family)).to_dict())
    block = tiny.classifier(checkpoint(family)).backbone.blocks[0]
    assert (shape.width, shape.blocks, shape.heads, shape.positions) == (32, 3, 4, 512)
    assert shape.block_parameters == sum(value.numel() for value in block.parameters() if value.dim() == 2)


@pytest.mark.parametrize("model", ["llama8b", "mistral7b", "gptj"])
def test_the_large_recipes_are_estimated_to_fit_a_24_gb_gpu_on_the_longest_texts(model):
    config = COMPOSER.settings(["method=classifsae", f"model={model}"])["model"]
    training = Training(**config["training"])
    settings = ClassifierSettings(precision=config["precision"], tuning=config["tuning"], training=training)
    shape = PUBLISHED[config["path"]]
    footprint = Footprint(shape, settings, shape.blocks - 1, config["max_length"])
    assert (
        11 * GB
        < max(footprint.tuning_bytes(), footprint.reading_bytes(8192), footprint.scoring_bytes(127_600))
        < 22 * GB
    )


def test_full_tuning_of_gptj_does_not_fit_an_80_gb_gpu():
    settings = ClassifierSettings(precision="bfloat16", tuning="full", training=Training(batch_size=2))
    assert Footprint(PUBLISHED["EleutherAI/gpt-j-6b"], settings, 27, 128).tuning_bytes() > 90 * GB


def test_the_estimate_follows_what_a_method_needs():
    shape = PUBLISHED["meta-llama/Llama-3.1-8B-Instruct"]
    short, long = (
        Footprint(shape, ClassifierSettings(precision="bfloat16", tuning="none"), 31, n) for n in (128, 2048)
    )
    assert short.explaining_bytes(8192, ["removal"]) < 17 * GB < 40 * GB < short.explaining_bytes(8192, ["gradients"])
    maps = 32 * 32 * 2048**2 * 2
    assert maps < long.explaining_bytes(2048, ["attention"]) - long.explaining_bytes(2048, ["removal"]) < 1.3 * maps


@pytest.mark.warm
def test_the_batch_shrinks_before_a_cell_is_refused(bench, monkeypatch):
    job = bench.job("method=saliency", "method.extras=[]", "batch_tokens=100000")
    job.task.subject()
    monkeypatch.setattr("benchmark.runtime.device.Runtime.device_memory", lambda self: 2**23)
    assert 1000 < job.run().provenance["hardware"]["batch_tokens"] < 5000
