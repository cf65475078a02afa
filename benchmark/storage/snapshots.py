"""Tells which of a hub model's files we use, and whether this machine has them all. It needs no network."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from benchmark.storage.files import digest, read_json, write_json

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
# At the top, or in a folder of a sentence encoder's modules or of chat templates. Not in onnx/ or original/.
USED_FOLDER = re.compile(r"(\d+_[^/]+/|additional_chat_templates/)?[^/]+")
SMALL_SUFFIXES = (".json", ".txt", ".model", ".spm", ".jinja", ".py", ".tiktoken", ".codes")


def used_files(listing: Collection[str]) -> list[str]:
    """Pick from a repository's files the configs, the tokenizer, any code, and the weights that transformers loads."""
    used = [name for name in listing if USED_FOLDER.fullmatch(name)]
    weights = []
    for folder in {name[: name.rfind("/") + 1] for name in used}:
        first = next((folder + name for name in (*WEIGHT_FILES, *ADAPTER_FILES) if folder + name in used), "")
        stem, _, suffix = first.removesuffix(".index.json").rpartition(".")
        shard = re.compile(rf"{re.escape(stem)}-\d+-of-\d+\.{suffix}" if first.endswith(".json") else "")
        weights += [name for name in used if name == first or shard.fullmatch(name)]
    small = [name for name in used if name.endswith(SMALL_SUFFIXES) and not name.endswith(".index.json")]
    return sorted(small + weights)


def listing_of(repo: str, commit: str | None) -> list[str] | None:
    """Return the names of all files in a commit, if it has been downloaded here."""
    with suppress(OSError, ValueError):
        return list(read_json(_listing_file(repo, commit))) if commit else None
    return None


def keep_listing(repo: str, commit: str, listing: list[str]) -> None:
    """Remember the names of all files in a commit, so that nobody needs to ask the hub for one that is absent."""
    with suppress(OSError):  # a site's hub cache may be read-only
        write_json(_listing_file(repo, commit), listing)


def downloaded_folder(repo: str, commit: str | None) -> Path | None:
    """Return the commit's folder in the hub's cache, if that has all the files that are used."""
    from huggingface_hub import try_to_load_from_cache

    names = used_files(listing_of(repo, commit) or ())
    files = [file for name in names if isinstance(file := try_to_load_from_cache(repo, name, revision=commit), str)]
    return Path(files[0]).parents[names[0].count("/")] if names and len(files) == len(names) else None


def _listing_file(repo: str, commit: str | None) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE) / "glassbench" / f"{digest([repo, commit])}.json"
