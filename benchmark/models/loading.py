"""Load a checkpoint and its tokenizer, and drop nothing of either unsaid."""

import os
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    modeling_utils,
)
from transformers.utils import logging

from benchmark.errors import InapplicableError, UnavailableError, describe, is_out_of_memory
from benchmark.models import NO_TRUST, Trust
from benchmark.models.checking import TOLERANCE, cure_for
from benchmark.models.fast.decoders import Gpt2, GptJ, GptNeoX, Llama
from benchmark.models.fast.encoders import Bert, Deberta, DistilBert, Roberta
from benchmark.models.heads import PRETRAINING
from benchmark.models.hooked import HookedModel
from benchmark.models.lora import Lora, merge_adapters, untie_output_layer
from benchmark.models.shapes import DECODERS, ROBERTAS
from benchmark.models.spreading import bring_outputs_home, device_map
from benchmark.runtime.cards import tf32
from benchmark.storage.hub import source_of

ADAPTERS: dict[str, type[HookedModel]] = {
    "bert": Bert,
    "deberta-v2": Deberta,
    "distilbert": DistilBert,
    **dict.fromkeys(ROBERTAS, Roberta),
    "gpt2": Gpt2,
    "gpt_neox": GptNeoX,
    "gptj": GptJ,
    "llama": Llama,
    "mistral": Llama,
}
TIED_TO_PLACE = ("conv_kernel_size", "scale_attn_by_inverse_layer_idx")  # an adapter's saved tail renumbers its blocks
# Left over from pre-training, or computed from the config: no classifier reads these.
IDLE_WEIGHTS = re.compile(
    r"^(cls|lm_head|embed_out|lm_predictions|mask_predictions)\.|\bpooler\.|deberta\.embeddings\.position_emb"
    r"|position_ids|token_type_ids|inv_freq|(attn|attention)\.((masked_)?bias|causal_mask)$|_float_tensor$|coder\.version$"
)


class Loaded(NamedTuple):
    backbone: HookedModel
    fresh: set[str]
    """The weights that the checkpoint lacked."""
    dropped: list[str]
    """Its weights that the model has no place for, though they are no left-overs of pre-training."""
    merged: bool
    """Whether a LoRA adapter was merged."""
    saved_by: list[str]
    """The classes that the checkpoint and its adapter name."""


def hooked(model: Any) -> HookedModel:
    """Return the model with the shortcuts of its architecture's adapter, if it is transformers' own and has one."""
    config = model.config
    is_usual = not any(getattr(config, option, None) for option in TIED_TO_PLACE) and not hasattr(model, "peft_config")
    is_stock = type(model).__module__.startswith("transformers.models.")
    return (ADAPTERS.get(config.model_type, HookedModel) if is_stock and is_usual else HookedModel)(model)


def load_backbone(
    family: str,
    path: str,
    dtype: torch.dtype,
    device: torch.device,
    *,
    with_head: bool = False,
) -> tuple[HookedModel, set[str]]:
    """As `load`, with only the model and the names of the weights that the checkpoint lacked."""
    return load(path, dtype, device, prompted=family in DECODERS and not with_head)[:2]


def load(
    path: str,
    dtype: torch.dtype,
    device: torch.device,
    *,
    prompted: bool,
    lora: Lora | None = None,
    inputs: Sequence[dict[str, Tensor]] = (),
    cards: Sequence[int] | None = None,
    **options: Any,
) -> Loaded:
    """Load frozen weights straight to the device: a classifier, or if it is to be `prompted`, a language model.

    A LoRA adapter is merged in float32, unless that changes the logits of `inputs`. In half precision rounding would
    lose its small changes to the weights. `cards` has the card of each block.
    """
    # Or, for a hub model with only .bin files, a thread downloads a second, converted copy that we never use.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # Left unset, transformers would ask about the first, and on CUDA fetch other kernels from the hub.
    options = {"trust_remote_code": False, "use_kernels": False} | options
    auto_class: Any = AutoModelForCausalLM if prompted else AutoModelForSequenceClassification

    source = source_of(path, options.get("revision"))

    def read() -> tuple[Any, dict[str, Any]]:
        with reading_checkpoint(path), nullcontext() if options.get("weights_only", True) else _running_pickles():
            places: Any = device_map(outline(), cards, device) if cards else device
            loaded = auto_class.from_pretrained(
                source, dtype=dtype, device_map=places, output_loading_info=True, **options
            )
        if cards:
            bring_outputs_home(loaded[0], places, device)
        return loaded

    def outline() -> Any:
        trust = {"trust_remote_code": options["trust_remote_code"]}
        config = AutoConfig.from_pretrained(source, revision=options.get("revision"), **trust)
        with torch.device("meta"):
            return auto_class.from_config(config, **trust)

    model, report = read()
    fresh, merged = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}, False
    saved_by = list(model.config.architectures or ())
    # A pre-trained model of another class, such as one that also sees images, has parts that this one never runs.
    is_converted = any(name.endswith(PRETRAINING) and name != type(model).__name__ for name in saved_by)
    unused = [] if is_converted else list(report["unexpected_keys"])
    if lora:
        wrapped, replaced, dropped, trained_on = lora.attach_to(model)
        fresh, unused, saved_by = fresh - replaced, unused + dropped, saved_by + [trained_on] * bool(trained_on)
        untie_output_layer(model)
        if dtype == torch.float32 and not (merged := _merges(wrapped, model, inputs)):
            del wrapped, model
            lora.attach_to(model := read()[0])
            untie_output_layer(model)
        if prompted:  # a few of its rows are kept, so it must be a plain layer
            model.set_output_embeddings(merge_adapters(model.get_output_embeddings()))
    try:
        backbone = hooked(model).requires_grad_(False).eval()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InapplicableError(
            f"{type(model).__name__} does not run on token ids alone ({describe(error):.200}). {cure_for(dtype)}"
        ) from error
    return Loaded(backbone, fresh, sorted(name for name in unused if not IDLE_WEIGHTS.search(name)), merged, saved_by)


@torch.no_grad()
@tf32(False)
def _merges(wrapped: Any, model: Any, inputs: Sequence[dict[str, Tensor]]) -> bool:
    """Merge the adapter in place, and return whether the model still computes the same."""
    inputs = [row for row in inputs if row["input_ids"].max() < model.config.get_text_config().vocab_size]
    before = [model.eval()(**encoding).logits for encoding in inputs]
    wrapped.merge_and_unload()
    vars(model).pop("peft_config", None)
    pairs = zip(before, (model(**encoding).logits for encoding in inputs), strict=True)
    return not any(((old - new).abs() > TOLERANCE[model.dtype] * old.abs().max()).any() for old, new in pairs)


def load_tokenizer(path: str, commit: str | None, trust: Trust = NO_TRUST) -> Any:
    with reading_checkpoint(path):
        tokenizer: Any = AutoTokenizer.from_pretrained(
            source_of(path, commit), revision=commit, trust_remote_code=trust.remote_code
        )
    # With no files, transformers makes up a tokenizer that knows the special tokens and perhaps a space.
    files = [*tokenizer.vocab_files_names.values()]
    has_files = commit or not files or any((Path(path) / name).is_file() for name in ("tokenizer.json", *files))
    if not has_files or len(tokenizer.get_vocab().keys() - {*tokenizer.all_special_tokens, "▁"}) < 2:
        raise UnavailableError(f"{path} holds no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer


def differs_from_its_file(tokenizer: Any, commit: str | None, texts: Sequence[str]) -> bool:
    """Return whether the class that transformers picks splits several of the texts otherwise than tokenizer.json.

    One is no sign: SmolLM2's two differ only where a digit follows two spaces.
    """
    path = tokenizer.name_or_path
    is_on_hub = commit and not Path(path).is_dir()
    file = try_to_load_from_cache(path, "tokenizer.json", revision=commit) if is_on_hub else f"{path}/tokenizer.json"
    if not tokenizer.is_fast or not isinstance(file, str) or not Path(file).is_file():
        return False
    saved = Tokenizer.from_file(file)
    saved.no_padding()
    saved.no_truncation()
    theirs = [encoding.ids for encoding in saved.encode_batch(list(texts), add_special_tokens=False)]
    ours = tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
    return sum(one != other for one, other in zip(ours, theirs, strict=True)) > 1


def without_unembedded(tokenizer: Any, vocabulary: int) -> Any:
    """Forget stand-ins that were added to the tokenizer but not to a model of `vocabulary` tokens."""
    for name in ("pad", "mask", "eos", "unk"):
        if vocabulary and (getattr(tokenizer, f"{name}_token_id") or 0) >= vocabulary:
            setattr(tokenizer, f"{name}_token", None)
    return tokenizer


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' report on a new head, and its progress bars for work that is over at once."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"delay": 2}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


@contextmanager
def _running_pickles() -> Iterator[None]:
    """transformers takes `weights_only=False`, but does not pass it on to where it reads the weights."""
    module: Any = modeling_utils
    module.load_state_dict = partial(careful := module.load_state_dict, weights_only=False)
    try:
        yield
    finally:
        module.load_state_dict = careful


@contextmanager
def reading_checkpoint(path: str) -> Iterator[None]:
    """Name the checkpoint if it cannot be read."""
    try:
        with quiet():
            yield
    except pickle.UnpicklingError:
        raise UnavailableError(
            f"The weights in {path} are a pickle that holds more than tensors, or a damaged one. Loading it could run "
            "code. If you trust it, set model.allow_pickle=true, or open its result with trust=True."
        ) from None
    except AssertionError as error:  # as torch's layers refuse a config
        raise UnavailableError(
            f"Could not load {path}: {error}. If its pad_token_id lies past the embeddings, call "
            "resize_token_embeddings and save it again."
        ) from error
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise UnavailableError(
                f"{path} needs code of its own to load. If you trust it, set model.trust_remote_code=true, or open its "
                "result with trust=True."
            ) from None
        raise UnavailableError(f"Could not load {path}: {error}") from error
