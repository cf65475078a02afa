"""`benchmark.audit`: compose the cells, look into the model part by part, and write the audit's folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmark import api
from benchmark.auditing import slices
from benchmark.auditing.audited import Audited
from benchmark.auditing.cells import AuditJob, Leads
from benchmark.auditing.cues import audit_cues
from benchmark.auditing.finding import Finding, Share, in_order
from benchmark.auditing.groups import audit_groups
from benchmark.auditing.page import write_page
from benchmark.auditing.stored import RECORD, Audit
from benchmark.config.arguments import configures_hydra, key_of, parse
from benchmark.config.in_memory import is_built_in
from benchmark.errors import require
from benchmark.progress import collecting_warnings, say, stage
from benchmark.results.record import AUDIT_CELLS
from benchmark.runner import Cell
from benchmark.runtime.memory import explaining_lack_of_room
from benchmark.storage.files import digest, write_json
from benchmark.version import __version__

METHODS = "subclasses,saliency"  # both are cheap, and free for any use
# An audit wants the methods' explanations, and not their rank. It sends nothing to W&B unless it is asked to.
CELL_DEFAULTS = ("method.controls=[]", "method.extras=[]", "dataset.explain_size=24", "wandb.mode=disabled")
FEW_ROWS = 200  # held-out ones; with fewer, only strong effects can be confirmed


def audit(model: Any, data: Any, *, tokenizer: Any = None, overrides: Sequence[str] = ()) -> Audit:
    """Find what a classifier's classes rest on, where it errs, how it treats groups, and which labels are suspect.

    Args:
        model: A name, a hub id, a folder, a text-classification pipeline, or a Hugging Face model.
        data: Anything that `run` takes as `dataset`. Give the training rows too if you can, as a folder of splits.
        tokenizer: The tokenizer of a model in memory. A pipeline brings its own.
        overrides: Settings, such as `dataset.group=gender`. `method=a,b` names other methods to propose cues.

    Returns:
        The folder of its page as `path`, and the DataFrames `cues`, `slices`, `groups` and `suspect_labels`.

    Example:
        >>> benchmark.audit("./ckpt", "./data").cues.head()
    """
    base, cells = _cells(model, data, tokenizer, api._override_list(overrides))
    audits = Path(base.config["output_dir"]).expanduser().absolute() / "audit"
    apart = {"output_dir": str(audits / AUDIT_CELLS)}
    base, *cells = (replace(cell, config=cell.config | apart) for cell in (base, *cells))
    job = AuditJob(base)
    with stage("Auditing"), collecting_warnings(job.warnings), explaining_lack_of_room("batch_tokens"):
        job.check(cells)
        leads = job.run_cells(cells)
        say(f"[{len(cells) + 1}/{len(cells) + 1}] trials on the model", "bold")
        with job.audited(leads) as audited:
            record = _record(job, audited, leads)

    name = digest([job.recipe, [cell.config["method"] for cell in cells], record["config"]])
    folder = audits / job.config["model"]["name"] / job.config["dataset"]["name"] / name
    folder.mkdir(parents=True, exist_ok=True)
    record["classifier"] = os.path.relpath(job.stored, folder)
    record["cells"] = {result.method: os.path.relpath(result.path, folder) for result in leads.results}
    write_json(folder / RECORD, record)
    write_page(finished := Audit(folder))
    return finished


def _cells(model: Any, data: Any, tokenizer: Any, overrides: list[str]) -> tuple[Cell, list[Cell]]:
    """Return a cell that needs no more of the model than its predictions, and one for each of the audit's methods.

    A setting of `method` goes to the methods that have it.
    """
    command = parse(overrides)
    require(
        not (command.multirun or command.print_flags or any(map(configures_hydra, command.overrides))),
        "An audit is one run in this process, so it takes no -m, --cfg or hydra settings. On a cluster, start it "
        "inside a job.",
    )
    named = [line.partition("=")[2] for line in overrides if key_of(line) == "method"]
    of_methods = [line for line in overrides if key_of(line).startswith("method.")]
    shared = [*CELL_DEFAULTS, *(line for line in overrides if key_of(line).partition(".")[0] != "method")]

    # A concept method has bare texts split. Whatever was in memory is saved once, and from then on named by its path.
    config = api._cell("subclasses", model, data, shared, tokenizer, all_test_rows=False)[0].config
    model, data = (
        given if is_built_in(group, given, [config[group]["name"]]) else config[group]["path"]
        for group, given in (("model", model), ("dataset", data))
    )

    def cell(method: str, *settings: str) -> Cell:
        return api._cell(method, model, data, [*shared, *settings], None, all_test_rows=False)[0]

    plain = {name: cell(name) for name in (named or [METHODS])[-1].split(",")}
    takers = {
        line: [name for name, own in plain.items() if key_of(line).split(".")[1] in own.config["method"]] or list(plain)
        for line in of_methods
    }
    cells = [cell(name, *(line for line in of_methods if name in takers[line])) for name in plain if of_methods]
    return cell("occlusion"), cells or list(plain.values())


def _record(job: AuditJob, audited: Audited, leads: Leads) -> dict[str, Any]:
    """Run each part of the audit, and return all that `audit.json` holds about them."""
    tables: dict[str, pd.DataFrame] = {}
    tables["cues"], tables["class_words"], of_cues = audit_cues(audited, leads, job.embed)
    tables["slices"], of_slices = slices.audit_slices(audited, leads.concepts)
    tables["confusions"], of_confusions = slices.audit_confusions(audited)
    tables["groups"], of_groups, without_groups = audit_groups(audited, job.config["dataset"].get("group_terms"))
    suspects = slices.suspect_labels(audited)
    tables["suspect_labels"] = suspects.assign(place=suspects["example_id"].map(job.place_of))
    findings = in_order([*of_cues, *of_slices, *of_confusions, *of_groups])
    counts = slices.confusion(audited)
    model, dataset = job.config["model"], job.config["dataset"]
    return {
        "format": 1,
        "version": __version__,
        "model": model["path"],
        "data": dataset.get("path") or dataset.get("test_path") or dataset["name"],
        "class_names": audited.class_names,
        "rows": {"training": len(audited.rows) - len(audited.held_out), "held_out": len(audited.held_out)},
        "accuracy": _plain(Share.of(np.trace(counts), counts.sum())) if counts.any() else None,
        "findings": [_stored(finding, number) for number, finding in enumerate(findings, 1)],
        "missing": [*_missing(job, audited), *leads.missing, *without_groups],
        "warnings": [*job.warnings, *job.subject.cautions()],
        "confusion": counts.tolist(),
        "tables": {name: json.loads(table.to_json(orient="split", index=False)) for name, table in tables.items()},
        "config": {section: job.config[section] for section in ("model", "dataset", "evaluator", "scale")},
    }


def _missing(job: AuditJob, audited: Audited) -> list[str]:
    """Return a sentence on each thing that the data did not allow."""
    held_out, sample = audited.held_out, job.task.sample
    counts = {"train": len(job.subject.tables["train"]), "test": len(job.subject.tables["test"])}
    notes = {
        "No held-out text has a label, so there are no slices, no confusion matrix and no suspect labels.": (
            slices.labelled(audited).empty
        ),
        "There are no training rows, so a cue that only they hold cannot be found. Add them with dataset.path.": (
            not counts["train"]
        ),
        "All rows of the one table count as held out. If the model was trained on them, it errs more than is shown "
        "here; if it was not, a cue that only its training rows hold cannot be found. A folder with a train and a test "
        "file avoids both.": job.is_one_table,
        f"With {len(held_out):,} held-out texts, only strong effects can be confirmed.": len(held_out) < FEW_ROWS,
    }
    for split, count in counts.items():
        sentence = f"A sample of {count:,} {split} rows was read. dataset.{split}_size=null reads all."
        notes[sentence] = count == sample.size_of(split)
    return [sentence for sentence, applies in notes.items() if applies]


def _plain(share: Share) -> dict[str, Any]:
    return share._asdict() | {"value": share.value}


def _stored(finding: Finding, number: int) -> dict[str, Any]:
    """Return a finding as plain data, with its number."""
    fields = {"number": number, **asdict(finding), "effect": _plain(finding.effect)}
    return json.loads(json.dumps(fields, default=np.generic.item))
