"""The `@metric` decorator, and the catalogue of each kind's metrics that it fills."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any, TypeVar, get_args

from benchmark.errors import require, require_choice
from benchmark.evaluator.kind import DEFAULT_KIND, kinds
from benchmark.evaluator.metric import UNBOUNDED, Definition, Direction
from benchmark.models.needs import NEEDS
from benchmark.user_code.functions import function_digest

Function = TypeVar("Function", bound=Callable[..., Any])
_catalogues: dict[str, dict[str, Definition]] = {}


def metric(
    name: str,
    *,
    better: Direction,
    bounds: tuple[float, float] = UNBOUNDED,
    needs: Iterable[str] = (),
    kind: str = "token_scores",
    label: str | None = None,
    meaning: str | None = None,
    headline: bool = True,
    ranked: bool = True,
    ours: bool = False,
    of_subject: bool = False,
    against_controls: bool = False,
    margin: float | None = None,
    across_models: bool | None = None,
    of_model: bool = False,
    of_two_rates: bool = False,
    unit: str = "texts",
) -> Callable[[Function], Function]:
    """Make a function a metric of every method of one kind, and of its controls.

    The function takes the kind's `Explained`, and returns one value for each explained example, with NaN where it has
    none. The benchmark takes their mean, with its interval and tests. For a statistic that is no mean, the function
    returns a `Metric`. It may raise `NotMeasuredError` with a reason, or return None to be left out of the result.

    Args:
        name: Its key in results and in W&B.
        better: `higher`, `lower` or `neither`.
        bounds: The range of its values, to which intervals are clipped.
        needs: What the model or the data must offer, such as `rationales`. If they do not, the result says why.
        kind: The kind of explanation that it scores.
        label: Its heading in tables. The default is its name.
        meaning: One sentence for readers. The default is the first line of the docstring.
        headline: Whether it stands in the main table.
        ranked: Whether methods are ranked and tested on it. False where a better value is no merit in itself.
        ours: Whether tables mark it as having no published definition.
        of_subject: Whether it describes the model, and so is the same for all methods.
        against_controls: If true, the function takes the method's `Scores` and a dict of those of its controls,
            and returns a `Metric`.
        margin: How far behind the best a method may be, and still be as good. The default is 2% of the bounds' scale,
            or of the best mean where a bound is infinite.
        across_models: Whether methods that explain different models are compared on it. By default they are, unless
            it needs `removal`.
        of_model: Whether it describes the explained model, which some methods train themselves.
        of_two_rates: Whether it is one rate minus another. A single rate is recognised by its values of 0 and 1.
        unit: What its sample size counts, in the plural.

    Example:
        >>> @metric("top_share", better="higher", bounds=(0, 1))
        ... def top_share(texts):
        ...     '''The strongest word's share of a text's scores.'''
        ...     return [abs(scores).max() / abs(scores).sum() for scores in texts.word_scores]
    """
    require(isinstance(name, str), 'Give the metric its name and direction: @metric("name", better="higher").')
    require(re.fullmatch(r"[A-Za-z]\w*", name), f"A metric's name has letters, digits and _, so not '{name}'.")
    require_choice(f"direction of {name}", better, get_args(Direction))
    require(len(bounds) == 2 and bounds[0] < bounds[1], f"The bounds of {name} are (lowest, highest), not {bounds}.")
    require(margin is None or margin >= 0, f"The margin of {name} is a distance from the best, so not {margin}.")
    needed = frozenset([needs] if isinstance(needs, str) else needs)
    for need in needed:
        require_choice(f"need of {name}", need, NEEDS)

    def register(function: Function) -> Function:
        is_built_in = getattr(function, "func", function).__module__.startswith("benchmark.kinds.")
        definition = Definition(
            label=label or name,
            better=better,
            meaning=meaning or (inspect.getdoc(function) or "").partition("\n")[0],
            ours=ours,
            headline=headline,
            ranked=ranked,
            of_subject=of_subject,
            bounds=bounds,
            needs=needed,
            against_controls=against_controls,
            function=function,
            source=None if is_built_in else function_digest(function),
            margin=margin,
            across_models="removal" not in needed if across_models is None else across_models,
            of_model=of_model,
            of_two_rates=of_two_rates,
            unit=unit,
        )
        if not is_built_in:
            _require_free_name(name, kind, definition)
        catalogue_of(kind)[name] = definition
        return function

    return register


def built_in_metric(kind: str, unit: str = "texts") -> Callable[..., Any]:
    """Return the `metric` decorator for a built-in kind. By default a metric is a share, outside the main table.

    `unit` is what the sample sizes of the kind's metrics count.
    """
    return partial(metric, kind=kind, bounds=(0, 1), headline=False, unit=unit)


def catalogue_of(kind: str) -> dict[str, Definition]:
    """Return the metrics that one kind has so far. Metrics that are defined later join the same dict."""
    return _catalogues.setdefault(kind, {})


def catalogues() -> dict[str, dict[str, Definition]]:
    """Import every kind's metrics, and return them by kind, in the order of their definition and of every table."""
    for name, kind in kinds().items():
        import_module(f"{kind.package}.metrics")
        catalogue_of(name)
    return _catalogues


def define(name: str, better: Direction = "neither", kind: str = DEFAULT_KIND) -> Definition:
    """Return the definition of the metric `name`, looking in the catalogue of `kind` first.

    An unknown metric, such as one that another version has stored, gets a bare definition with the direction `better`.
    """
    if name in _catalogues.get(kind, ()):
        return _catalogues[kind][name]
    every = catalogues()
    known = (catalogue[name] for catalogue in (every.get(kind, {}), *every.values()) if name in catalogue)
    return next(known, Definition(name, better, "", bounds=UNBOUNDED))


def _require_free_name(name: str, kind: str, definition: Definition) -> None:
    """Refuse a user's metric whose name is taken. It may replace one of her own, as when a notebook cell reruns."""
    require_choice(f"kind of {name}", kind, list(kinds()))
    taken = catalogues()[kind].get(name)
    require(taken is None or taken.source, f"{name} is a built-in metric. Choose another name.")
    for other_kind, catalogue in catalogues().items():
        other = catalogue.get(name)
        if other is None:
            continue
        require(
            other_kind == kind or (other.better, other.bounds) == (definition.better, definition.bounds),
            f"{name} is a metric of {other_kind} too, with another direction or other bounds. Choose another name.",
        )
