"""What a W&B run may hold unless the user asks for more: numbers, names, and the words of public.yaml.

This is an allow-list: any other string is replaced by its digest.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from benchmark.choices import AXES
from benchmark.evaluator.metric import Metric
from benchmark.report.names import entries
from benchmark.results.description import describe_setting
from benchmark.results.record import Result
from benchmark.storage.files import digest, flatten

HIDDEN = "private-"  # followed by a digest
SECTIONS = (*AXES, "evaluator")
# Settings that name a method, a model, a dataset or their code.
NAME_KEYS = {"name", "task", "kind", "_target_", "version", "controls", "extras", "needs", "model_families", "imports"}
# Settings that no row, plot or warning shows.
UNSHOWN_KEYS = {"description", "proper_name", "bibtex", "revision", "sentence_encoder", "cue_words"}
# Settings that name a user's classifier, whose answers are public if its class names are.
WEIGHT_KEYS = {"model.path", "model.base"}


def is_public(result: Result) -> bool:
    """Return whether a cell's rows, plots and warnings can hold only public text.

    Its data must be generated, or a built-in dataset from the hub: a copy on the disk could hold anything. And no
    code, file or words of the user's may have gone into it, but for a classifier that answers in public class names.
    """
    config = result.config
    facts = result.provenance
    origins = ("generated", "sampled", *(f"hub: {name}" for name in _allow_list()["datasets"]))
    if facts.get("data_origin") not in origins or facts.get("definitions") or config["evaluator"].get("imports"):
        return False
    if not all(config[group]["_target_"].startswith("benchmark.") for group in AXES):
        return False
    if any(value for group in ("method", "dataset") for key, value in config[group].items() if key.endswith("path")):
        return False
    hidden = {
        f"{section}.{key}"
        for section in SECTIONS
        for key, value in _public_settings(config[section]).items()
        if key not in UNSHOWN_KEYS and value != config[section][key]
    }
    return not hidden or (hidden <= WEIGHT_KEYS and "class_names" in facts and _is_allowed(facts["class_names"]))


def redacted(result: Result) -> Result:
    """Return a copy of a result's record with a digest for each string that could be a text of the user's."""
    config: dict[str, Any] = {key: value for key, value in result.config.items() if isinstance(value, int | float)}
    config |= {section: _public_settings(result.config[section]) for section in SECTIONS if section in result.config}
    changed = [
        f"{key}={value}"
        for key, value in flatten(config.get("method", {})).items()
        if re.search(rf"(^|,){re.escape(key)}[.=]", result.variant)
    ]
    public = is_public(result)

    def without_notes(metrics: dict[str, Metric]) -> dict[str, Metric]:
        return metrics if public else {name: replace(metric, note=None) for name, metric in metrics.items()}

    return Result(
        result.path,
        result.status,
        reason=None,
        method=result.method,
        variant=",".join(changed) or (result.variant and _hidden(result.variant)),
        model=result.model,
        dataset=result.dataset,
        seed=result.seed,
        kind=result.kind,
        scale=result.scale,
        comparable=result.comparable,
        metrics=without_notes(result.metrics),
        controls={name: without_notes(metrics) for name, metrics in result.controls.items()},
        cost=result.cost,
        config=config,
        provenance={
            "setting": describe_setting(result) if public else _hidden(describe_setting(result)),
            "definitions": result.provenance.get("definitions", {}),
        },
        warnings=result.warnings if public else [],
    )


def _public_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return one section of a config, with a digest for each value that is not known to be public."""
    keys = {*settings, *_allow_list()["keys"]}  # `control_settings` repeats the method's own
    return {key: value if key in NAME_KEYS else _public_value(value, keys) for key, value in settings.items()}


def _public_value(value: Any, keys: Collection[str]) -> Any:
    """Return a setting's value, or its digest. A mapping may have only these `keys`: others could be private."""
    if not isinstance(value, dict):
        return value if _is_allowed(value) else _hidden(value)
    if str(value.get("class")).startswith("benchmark.") and "settings" in value:  # a method, as `method.ranking` is
        return value | {"settings": _public_settings(value["settings"])}
    if all(key in keys for key in value):
        return {key: _public_value(part, keys) for key, part in value.items()}
    return _hidden(value)


def _is_allowed(value: Any) -> bool:
    """Return whether a value is None, a number, an allowed word, or a list of such values."""
    if isinstance(value, list):
        return all(map(_is_allowed, value))
    return value is None or isinstance(value, int | float) or (isinstance(value, str) and value in _allowed_words())


def _hidden(value: Any) -> str:
    return HIDDEN + digest(value)[:6]


@cache
def _allow_list() -> dict[str, list[str]]:
    return dict(yaml.safe_load(Path(__file__).with_name("public.yaml").read_text("utf-8")))


@cache
def _allowed_words() -> frozenset[str]:
    return frozenset(entries("methods", "controls", "models")).union(*_allow_list().values())
