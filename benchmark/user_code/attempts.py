"""The rule for a cell that runs a user's code: nothing that her code has computed is reused by a later command.

Her code can depend on anything, so no digest can vouch for it. Its results go to a cache of their own, which lasts for
one attempt at the cell.
"""

import os
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.errors import UserError, listed
from benchmark.storage.cache import Cache
from benchmark.storage.files import digest
from benchmark.user_code.patches import library_patches
from benchmark.user_code.sources import user_code_in


class Attempt:
    """One attempt at a cell: the user's code that it runs, and the cache for what that code computes.

    Args:
        config: The cell's settings. The modules that they name are imported.
        controls: The settings of each of its controls.
        shared_cache: The cache that all cells share.
        has_other_code: Whether code of hers runs that the settings do not name, such as a metric in a notebook.
    """

    def __init__(
        self, config: dict[str, Any], controls: dict[str, Any], shared_cache: Cache, *, has_other_code: bool
    ) -> None:
        method_code = user_code_in({"method": config["method"], "controls": controls})
        self.subject_code = user_code_in({axis: config[axis] for axis in ("model", "dataset")})
        """The digest of each module or patch of hers that may change the model or the data, and so every stage."""
        self._patches = library_patches()  # last, since importing her modules may make some
        self.subject_code |= self._patches
        model = config["model"]
        if model.get("trust_remote_code") and Path(model["path"]).expanduser().is_dir():
            self.subject_code["checkpoint"] = None  # the task hashes its files, which may import any others
        self.has_user_code = bool(method_code or self.subject_code or has_other_code)

        # A requeued SLURM job is the same attempt. So is every run with force=false, by which she vouches for her code.
        self.id = None if config["force"] is False else os.environ.get("SLURM_JOB_ID") or uuid.uuid4().hex
        self.cache = replace(shared_cache, attempt=digest([config, method_code, self.subject_code, self.id]))

    def refuse_new_patches(self) -> None:
        """Raise if her code has patched a library during the attempt, so that the model is no longer what it was."""
        if not self.has_user_code:
            return
        if new := sorted(library_patches().keys() - self._patches.keys()):
            raise UserError(
                f"Your code patched {listed(new)} while the cell ran, so the model has changed. Undo the patch before "
                "you return, or make it before the run."
            )
