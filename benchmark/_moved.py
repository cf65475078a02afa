"""Released import paths whose code has moved. Each still imports, and its names mean their successors."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# An old module, and the modules in which its names are now found. All are below `benchmark`.
MODULES = {
    "tasks.backbones": (),
    "tasks.backbones.base": ("models.hooked", "models.loading"),
    "tasks.backbones.decoders": ("models.fast.decoders",),
    "tasks.backbones.encoders": ("models.fast.encoders",),
    "tasks.backbones.loading": ("models.loading",),
    "tasks.backbones.lora": ("models.lora",),
    "tasks.backbones.opaque": ("_merged",),
    "tasks.backbones.packing": ("models.fast.packing",),
    "tasks.backbones.shapes": ("models.shapes", "_merged"),
    "tasks.classification.base": ("models.classifier",),
    "tasks.classification.reading": ("tasks.classification.activations",),
    "tasks.classification.tokens": ("models.tokens", "models.template", "models.read_out"),
    "tasks.classification.tuned": ("tasks.classification.subject", "_merged"),
    "tasks.classification.whole": ("_merged",),
    "tasks.classification.whole_subject": ("_merged",),
    "tasks.classification.words": ("models.words",),
}
RENAMED = {
    "tasks.backbones.base.Backbone": "models.hooked.HookedModel",
    "tasks.classification.whole.VERSION": "tasks.classification.task.EXPLAINING_VERSION",
}


class OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        old = name.removeprefix("benchmark.")
        if old == name or old not in MODULES:
            return None
        return ModuleSpec(name, self, is_package=any(other.startswith(f"{old}.") for other in MODULES))

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("benchmark.")

        def find(name: str) -> Any:
            if name == "__all__":  # for `import *`
                homes = (import_module(f"benchmark.{home}") for home in MODULES[old])
                renamed = [key.rpartition(".")[2] for key in RENAMED if key.rpartition(".")[0] == old]
                return [*renamed, *(key for home in homes for key in vars(home) if not key.startswith("_"))]
            new = [RENAMED[key]] if (key := f"{old}.{name}") in RENAMED else [f"{home}.{name}" for home in MODULES[old]]
            for home, _, successor in (path.rpartition(".") for path in new if not name.startswith("__")):
                if hasattr(found := import_module(f"benchmark.{home}"), successor):
                    return getattr(found, successor)
            raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.insert(0, OldPaths())  # first, since a checkout may keep an old folder for its bytecode
