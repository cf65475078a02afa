"""Call transformers' `from_pretrained` quietly, with errors that name the checkpoint, and load tokenizers that way."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tokenizers
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import AutoTokenizer
from transformers.utils import logging

from benchmark.errors import UnavailableError
from benchmark.models.classifier_config import NO_TRUST, Trust
from benchmark.models.texts import LONG_TEXT
from benchmark.models.tokens import Tokenizer
from benchmark.storage.hub import source_of


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers' report on a new head, and its progress bars for work that takes under two seconds."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"delay": 2}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


@contextmanager
def reading_checkpoint(path: str) -> Iterator[None]:
    """Silence transformers for the block, and turn a failure to read `path` into an error with its cause and cure."""
    try:
        with quiet():
            yield
    except pickle.UnpicklingError:
        raise UnavailableError(
            f"The weights in {path} are a pickle that holds more than tensors, or a damaged one. Loading it could run "
            "code. If you trust it, set model.allow_pickle=true, or open its result with trust=True."
        ) from None
    except AssertionError as error:  # which is how torch's layers refuse a config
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


def load_tokenizer(path: str, commit: str | None, trust: Trust = NO_TRUST) -> Any:
    """Load the tokenizer of a folder, or of a hub model at `commit`. Raise if the checkpoint has none."""
    with reading_checkpoint(path):
        tokenizer: Any = AutoTokenizer.from_pretrained(
            source_of(path, commit), revision=commit, trust_remote_code=trust.remote_code
        )
    # With no files, transformers makes up a tokenizer that knows the special tokens and perhaps a space.
    files = list(tokenizer.vocab_files_names.values())
    has_files = commit or not files or any((Path(path) / name).is_file() for name in ("tokenizer.json", *files))
    if not has_files or len(tokenizer.get_vocab().keys() - {*tokenizer.all_special_tokens, "▁"}) < 2:
        raise UnavailableError(f"{path} holds no tokenizer. Save one there with tokenizer.save_pretrained().")
    return tokenizer


def differs_from_its_file(tokenizer: Tokenizer, commit: str | None, texts: Sequence[str]) -> bool:
    """Return whether the tokenizer splits several of the texts otherwise than its tokenizer.json does.

    A single text proves nothing: SmolLM2's two differ only where a digit follows two spaces.
    """
    path = tokenizer.name_or_path
    is_on_hub = commit and not Path(path).is_dir()
    file = try_to_load_from_cache(path, "tokenizer.json", revision=commit) if is_on_hub else f"{path}/tokenizer.json"
    if not tokenizer.is_fast or not isinstance(file, str) or not Path(file).is_file():
        return False
    saved = tokenizers.Tokenizer.from_file(file)
    saved.no_padding()
    saved.no_truncation()
    starts = [text[:LONG_TEXT] for text in texts]
    by_file = [encoding.ids for encoding in saved.encode_batch(starts, add_special_tokens=False)]
    by_class = tokenizer(starts, add_special_tokens=False, verbose=False)["input_ids"]
    return sum(one != other for one, other in zip(by_class, by_file, strict=True)) > 1


def drop_unembedded_tokens(tokenizer: Tokenizer, vocabulary: int) -> Any:
    """Unset each special token whose id lies past a model's `vocabulary` embeddings, and return the tokenizer."""
    for name in ("pad", "mask", "eos", "unk"):
        if vocabulary and (getattr(tokenizer, f"{name}_token_id") or 0) >= vocabulary:
            setattr(tokenizer, f"{name}_token", None)
    return tokenizer
