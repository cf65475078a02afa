"""Every architecture that `AutoModelForSequenceClassification` offers, shrunk from its default config."""

import copy

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from tests import tiny

ARCHITECTURES = sorted(MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES)
NAMES = ["Sports", "World", "SciTech"]
BLOCKS = 2
SIZES = {
    32: "hidden_size d_model n_embd dim emb_dim embedding_size input_embedding_size output_embedding_size embed_dim "
    "word_embed_proj_dim pooler_hidden_size true_hidden_size d_latents entity_emb_size intra_bottleneck_size",
    48: "intermediate_size hidden_dim d_ff d_inner ffn_dim encoder_ffn_dim decoder_ffn_dim dff feed_forward_size "
    "ffn_hidden_size dense_intermediate_size",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads num_experts "
    "num_local_experts n_routed_experts rotary_dim qk_rope_head_dim qk_nope_head_dim attention_window mamba_d_state "
    "linear_num_value_heads linear_num_key_heads entity_vocab_size",
    2: "num_key_value_heads num_experts_per_tok",
    8: "head_dim d_kv d_head v_head_dim kv_lora_rank q_lora_rank moe_intermediate_size kv_channels sliding_window "
    "shared_expert_intermediate_size local_attention window_size linear_key_head_dim linear_value_head_dim patch_size",
    1: "n_group topk_group first_k_dense_replace",
}
SIZES = {name: size for size, names in SIZES.items() for name in names.split()}
SIZES |= dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "num_decoder_layers"], BLOCKS)
SIZES |= dict.fromkeys(["encoder_layers", "decoder_layers"], BLOCKS)
LATENT_ATTENTION = {"num_key_value_heads": 4, "head_dim": 4}
SPECIAL = {
    "canine": {"num_hash_buckets": 512, "downsampling_rate": 2},
    "cohere_compass_text": {"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4}}},
    "esmc": {"num_key_value_heads": 4},
    "funnel": {"block_sizes": [1, 1], "block_repeats": [1, 1]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "layoutlmv3": {"coordinate_size": 4, "shape_size": 8},
    "lilt": {"hidden_size": 48},
    "perceiver": {"num_self_attends_per_block": 1, "num_latents": 4},
    "reformer": {"attn_layers": ["local"] * 2, "axial_pos_embds": False},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"attn_layer_period": 1, "attn_layer_offset": 0, "use_mamba_kernels": False, "num_hidden_layers": 5},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"], "chunk_size": 8},
    "deepseek_v2": LATENT_ATTENTION | {"num_experts_per_tok": 2},
    "axk1": LATENT_ATTENTION,
    "axk2": LATENT_ATTENTION,
    "deepseek_v3": LATENT_ATTENTION,
    "minicpm3": LATENT_ATTENTION,
    "mistral4": {"num_key_value_heads": 4},
}


def shrunk(config, **changes):
    """Return a config's settings with small sizes. Lists with an entry for each block are left to be derived."""
    blocks, settings = getattr(config, "num_hidden_layers", None), {}
    for name, value in config.to_dict().items():
        if isinstance(part := getattr(config, name, None), transformers.PreTrainedConfig):
            settings[name] = shrunk(part, **changes)
        elif name in SIZES and (value is not None or name in ("head_dim", "num_key_value_heads")):
            settings[name] = SIZES[name]
        elif name in ("layer_types", "mlp_layer_types") and value:  # keep every kind of block
            settings[name] = ([*dict.fromkeys(value)] * BLOCKS)[:BLOCKS]
        elif name in ("initializer_range", "init_std"):
            settings[name] = 0.2
        elif isinstance(value, list) and len(value) == blocks:
            continue
        elif name.endswith(("_token_id", "_token_index")) and isinstance(value, int):
            settings[name] = changes["vocab_size"] - 1
    return settings | {name: value for name, value in changes.items() if hasattr(config, name)}


def classifier(family, **changes):
    """Return a random classifier with a tokenizer that suits it."""
    default = transformers.AutoConfig.for_model(family)
    tokenizer = copy.deepcopy(tiny.tokenizer("gpt2" if family.startswith("qwen") else "bert"))  # Qwen's must be BPE
    tokens = {"vocab_size": len(tokenizer) + 1, "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3, "pad_index": 1}
    if getattr(default, "type_vocab_size", 0) > 1 or family in ("xlnet", "funnel"):
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = tiny.WITH_TYPES
    settings = shrunk(default, **tokens) | SPECIAL.get(family, {}) | {"id2label": dict(enumerate(NAMES))}
    settings |= {"decoder_start_token_id": 2} if default.is_encoder_decoder else {}
    config = transformers.AutoConfig.for_model(family, **settings | changes)
    with torch.device("meta"):
        assert transformers.AutoModelForSequenceClassification.from_config(config).num_parameters() < 3e7, "not tiny"
    torch.manual_seed(0)
    return tiny.jittered(transformers.AutoModelForSequenceClassification.from_config(config)).eval(), tokenizer
