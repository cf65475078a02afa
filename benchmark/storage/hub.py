"""Pins a model or dataset to exact files, in a folder or on the hub, and says why if it cannot be had. No torch."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.errors import UnavailableError, UserError, describe, is_disk_full
from benchmark.progress import say, stage
from benchmark.storage.cache import Cache
from benchmark.storage.files import digest, file_digest, read_json
from benchmark.storage.memo import remembered
from benchmark.storage.snapshots import WEIGHT_FILES, downloaded_folder, keep_listing, listing_of, used_files

TIMEOUT_SECONDS = 10
HUB_ID = r"(\w[\w.-]*/)?\w[\w.-]*"
RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
MODEL_SUFFIXES = {".safetensors", ".bin", ".json", ".txt", ".model", ".spm"}


class HubError(UnavailableError):
    """The hub cannot supply a file. It names only the cause; the caller, who knows the setting, adds the cure."""


class UnreachableError(HubError):
    """The hub gave no answer. Another machine may well get one."""


def is_refused(error: BaseException | None) -> bool:
    """Return whether the hub itself has said no, as it would to any other machine."""
    if error is None or isinstance(error, UnreachableError):
        return False
    return isinstance(error, HubError) or is_refused(error.__context__)


@dataclass(frozen=True)
class Checkpoint:
    """A hub repository at one commit, or a folder (no commit) with the digest of its files."""

    path: str
    commit: str | None
    fingerprint: str
    config: dict[str, Any]

    @classmethod
    def find(cls, path: str, revision: str | None, cache: Cache, setting: str) -> "Checkpoint":
        """Pin `path`, a folder or a hub id at `revision`. Errors name `setting`, the key that holds the path."""
        folder = Path(path).expanduser()
        if folder.is_dir():
            if not (folder / "config.json").is_file():
                raise UnavailableError(f"{setting}: {folder} has no config.json, so it is no Hugging Face checkpoint.")
            fingerprint = folder_fingerprint(folder, cache.digest_of)
            return cls(str(folder.resolve()), None, fingerprint, _read_config(folder / "config.json"))
        if not re.fullmatch(HUB_ID, path):
            raise UnavailableError(f"{setting}: there is no folder {folder}, and that is no hub id either.")
        with _offering_a_folder(setting):
            file = fetch(path, "config.json", revision)
        return cls(path, file.parent.name, file.parent.name, _read_config(file))

    @property
    def source(self) -> str:
        """What to give `from_pretrained`."""
        return source_of(self.path, self.commit)

    def require_weights(self, setting: str) -> None:
        """Raise unless all the weights are on this machine, or the hub will serve them."""
        for name in WEIGHT_FILES:
            if file := self._local(name):
                shards = set(_read_config(file)["weight_map"].values()) if name.endswith(".json") else set()
                if all(map(self._local, shards)):
                    return
        if self.commit is not None:
            with _offering_a_folder(setting):
                if any(_on_hub(self.path, name, self.commit, "model") for name in WEIGHT_FILES):
                    return
        raise UnavailableError(f"{setting}: {self.path} holds no whole set of weights (.safetensors or .bin).")

    def download(self, setting: str) -> None:
        """Fetch the files that are used. Errors name `setting`."""
        with _offering_a_folder(setting):
            download(self.path, self.commit)

    def file(self, name: str) -> Path | None:
        """Return one of the checkpoint's files, fetched if need be, or None if it has no such file."""
        if (local := self._local(name)) or self.commit is None:
            return local
        try:
            return fetch(self.path, name, self.commit) if _on_hub(self.path, name, self.commit, "model") else None
        except HubError:
            if any(map(self._local, WEIGHT_FILES)):  # it has been downloaded, and must work with no network
                return None
            raise

    def json_file(self, name: str) -> dict[str, Any]:
        """Return one of the checkpoint's JSON files, or nothing if it has none."""
        return _read_config(file) if (file := self.file(name)) else {}

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the weights by name, as far as they can be read."""
        for name in WEIGHT_FILES:
            if self.file(name):
                names = set(self.json_file(name)["weight_map"].values()) if name.endswith(".json") else {name}
                return {key: shape for file in map(self.file, names) if file for key, shape in shapes_in(file).items()}
        return {}

    def _local(self, name: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if self.commit is None:
            file = Path(self.path) / name
            return file if file.is_file() else None
        cached = try_to_load_from_cache(self.path, name, revision=self.commit)
        return Path(cached) if isinstance(cached, str) else None


def shapes_in(file: Path) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the tensors in a file of weights. No code in it runs."""
    try:
        if file.suffix == ".safetensors":
            from safetensors import safe_open

            with safe_open(file, "numpy") as weights:
                return {name: tuple(weights.get_slice(name).get_shape()) for name in weights.keys()}  # noqa: SIM118
        import torch

        return {name: tuple(value.shape) for name, value in torch.load(file, "meta", weights_only=True).items()}
    except Exception as error:  # each library that reads weights has errors of its own
        raise UnavailableError(f"The weights in {file} cannot be read ({error!s:.200}).") from None


def folder_fingerprint(folder: Path, digest_of: Callable[[Path], str] = file_digest) -> str:
    """Hash a checkpoint's files, with a sentence encoder's numbered module folders but no other subfolders."""
    files = [*folder.glob("*"), *folder.glob("[0-9]*_*/*")]
    files = [file for file in files if file.suffix in MODEL_SUFFIXES and file.is_file()]
    return digest({file.relative_to(folder).as_posix(): digest_of(file) for file in files})


def is_unchanged(path: str, commit: str | None, fingerprint: str) -> bool:
    """Return whether a checkpoint still matches its fingerprint. A commit always does; a folder is hashed again."""
    return commit is not None or (Path(path).is_dir() and folder_fingerprint(Path(path)) == fingerprint)


def download(repo: str, commit: str | None) -> None:
    """Fetch those files of a model that are used. A folder has no commit, and needs nothing."""
    from huggingface_hub import hf_hub_download, list_repo_files

    if commit is None or downloaded_folder(repo, commit):
        return
    say(f"Downloading {repo}")
    with stage(f"Downloading {repo}"), _as_hub_error(repo, "model"):
        listing = list_repo_files(repo, revision=commit)
        for name in used_files(listing):
            hf_hub_download(repo, name, revision=commit)
    keep_listing(repo, commit, listing)


def source_of(path: str, commit: str | None) -> str:
    """Return what to give `from_pretrained`: the downloaded folder if there is one, since an id asks the hub."""
    return str(downloaded_folder(path, commit) or path)


def commit_of(file: Path) -> str:
    """Return the commit of a file that `fetch` has returned, however deep it lies in its repository."""
    return next(
        folder.name for folder in file.parents if folder.parent.name == "snapshots" and "--" in folder.parents[1].name
    )


@remembered
def fetch(repo: str, name: str, revision: str | None, kind: str = "model") -> Path:
    """Return one file of a repository, in a folder that is named after its commit. `kind` is `model` or `dataset`.

    A copy on this machine wins, so that repeated runs need no network and stay on one commit.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    local = try_to_load_from_cache(repo, name, revision=revision, repo_type=kind)
    if isinstance(local, str):
        return Path(local)
    if local is not None or not _on_hub(repo, name, revision, kind):  # the cache also knows of files that are absent
        raise HubError(f"{repo} has no {name} on the hub.")
    with stage(f"Downloading {repo}"), _as_hub_error(repo, kind):
        return Path(hf_hub_download(repo, name, revision=revision, repo_type=kind))


@remembered
def _on_hub(repo: str, name: str, revision: str | None, kind: str) -> bool:
    """Return whether the hub has a file. Retry if it is busy, but not with no network: that takes half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    if kind == "model" and name not in (listing_of(repo, revision) or [name]):
        return False
    url = hf_hub_url(repo, name, repo_type=kind, revision=revision)
    with stage(f"Asking the hub for {repo}"), _as_hub_error(repo, kind), suppress(EntryNotFoundError):
        try:
            get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
        except HfHubHTTPError as error:
            if error.response.status_code not in RETRY_STATUSES:
                raise
            get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS, retry_on_errors=True)
        return True
    return False


@contextmanager
def _as_hub_error(repo: str, kind: str) -> Iterator[None]:
    """Turn the errors of the hub's client into a `HubError` that names the cause."""
    from huggingface_hub import errors

    page = f"https://huggingface.co/{'datasets/' if kind == 'dataset' else ''}{repo}"
    try:
        yield
    except errors.GatedRepoError:
        raise HubError(f"{repo} is gated. Accept its terms at {page}, then run `hf auth login`.") from None
    except errors.RevisionNotFoundError:
        raise HubError(f"{repo} has no such revision on the hub.") from None
    except errors.RepositoryNotFoundError:
        raise HubError(f"The hub has no {repo}, or it is private. Check the name, or run `hf auth login`.") from None
    except errors.OfflineModeIsEnabled:
        raise UnreachableError(f"{repo} is unreachable: it is not downloaded yet and HF_HUB_OFFLINE is set.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        hint = f"If it is gated, accept its terms at {page} and run `hf auth login`; otherwise a proxy may block it."
        hint = hint if status in (401, 403) else "Try again later."
        raise UnreachableError(f"{repo} is unreachable: the hub answered HTTP {status}. {hint}") from None
    except Exception as error:  # transport errors have no common base across the hub client's HTTP libraries
        if is_disk_full(error):
            raise UserError(f"The disk of the hub's cache is full. Make room for {repo}, or set HF_HOME.") from None
        cause = describe(error.__cause__ or error)
        raise UnreachableError(f"{repo} is unreachable ({cause}). Check the network.") from None


@contextmanager
def _offering_a_folder(setting: str) -> Iterator[None]:
    """Add to a `HubError` that `setting` can name a local copy."""
    try:
        yield
    except HubError as error:
        raise UnavailableError(f"{error} To use a copy on this machine, set {setting}=<folder>.") from None


def _read_config(file: Path) -> dict[str, Any]:
    try:
        return dict(read_json(file))
    except (ValueError, TypeError) as error:
        raise UnavailableError(f"{file} is not a valid model config: {error}.") from None
