"""Put hooks on a module's input or output, and find the hooks and patches that others have put into a model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from benchmark.user_code.patches import LAYER_AUTHORS, authors

Edit = Callable[[Tensor], Tensor]


def on_input(module: nn.Module, edit: Edit) -> AbstractContextManager[Any]:
    """Pass a module's first input through `edit`. Used in a `with`, the hook is removed at the end of the block."""

    def hook(_module: nn.Module, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if inputs:
            return (edit(inputs[0]), *inputs[1:]), options
        name = "hidden_states" if "hidden_states" in options else next(iter(options))
        return inputs, options | {name: edit(options[name])}

    return module.register_forward_pre_hook(hook, with_kwargs=True)


def on_output(module: nn.Module, edit: Edit) -> AbstractContextManager[Any]:
    """Pass a module's first output through `edit`. Used in a `with`, the hook is removed at the end of the block."""

    def hook(_module: nn.Module, _inputs: Any, output: Any) -> Any:
        return edit(output) if isinstance(output, Tensor) else (edit(output[0]), *output[1:])

    return module.register_forward_hook(hook)


@contextmanager
def recording(add_hook: Callable[[Edit], AbstractContextManager[Any]]) -> Iterator[list[Tensor]]:
    """Yield a list that collects what passes a hook, such as that of `partial(on_input, module)`."""
    seen: list[Tensor] = []

    def keep(states: Tensor) -> Tensor:
        seen.append(states)
        return states

    with add_hook(keep):
        yield seen


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch dropout off for the block, and then give each module its own mode back."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def has_foreign_hook(module: nn.Module, allowed: tuple[str, ...]) -> bool:
    """Return whether the module has a hook from a Python module whose name starts with none of `allowed`."""
    tables = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    origins = (getattr(hook, "__module__", None) or "" for hooks in tables for hook in hooks.values())
    return not all(origin.startswith(allowed) for origin in origins)


def is_untouched(module: nn.Module) -> bool:
    """Return whether nobody has hooked or wrapped the module. transformers' own hooks are idle unless it asks."""
    return "forward" not in vars(module) and not has_foreign_hook(module, allowed=("transformers.",))


def is_patched(module_class: type[nn.Module]) -> bool:
    """Return whether a class's `forward` was written neither beside the class nor in torch or transformers."""
    author = next(authors(module_class.forward), "")
    return author != module_class.__module__ and author.partition(".")[0] not in LAYER_AUTHORS


def has_global_hook_or_transform() -> bool:
    """Return whether a hook is on all modules, or a transform is active that can tell equal states apart.

    Under `torch.func` and forward-mode gradients, equal states may carry different tangents.
    """
    is_transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return is_transformed or bool(nn.modules.module._has_any_global_hook())
