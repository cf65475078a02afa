import json
import os
import struct
import subprocess
import sys

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from benchmark.report import tracking

BLOCK, HEADER, WHOLE, LAST = 32768, 7, 1, 4


def records(file):
    """Read a .wandb file: blocks of 32 KiB that hold records, some in pieces."""
    data, position, pieces = file.read_bytes(), HEADER, []
    while position + HEADER <= len(data):
        if (room := BLOCK - position % BLOCK) < HEADER:
            position += room
            continue
        size, kind = struct.unpack_from("<HB", data, position + 4)
        position += HEADER + size
        pieces.append(data[position - size : position])
        if kind in (WHOLE, LAST):
            yield Record.FromString(b"".join(pieces))
            pieces.clear()


def items(updates):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in updates}


def test_with_no_login_a_run_is_kept_offline_and_nothing_prompts(full_result, tmp_path):
    program = (
        "import sys, pathlib; from benchmark.results import Result; from benchmark.report.tracking import log_result;"
        "log_result(Result.load(sys.argv[1]), pathlib.Path(sys.argv[2]), 'auto', 'glassbench', None, 'sweep')"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WANDB_")}
    environment |= {"HOME": str(tmp_path), "NETRC": str(tmp_path / "netrc")}
    command = [sys.executable, "-c", program, full_result.path, tmp_path]
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=120)
    (file,) = tmp_path.glob("wandb/offline-run-*/run-*.wandb")
    logged = list(records(file))
    summary = items(item for record in logged for item in record.summary.update)
    assert summary["racc_low"] == full_result.metrics["racc"].low
    assert summary["control/kmeans/concept_sim"] == full_result.controls["kmeans"]["concept_sim"].value
    history = [items(record.history.item) for record in logged]
    curve = [point["fit/rate"] for point in history if "fit/rate" in point]
    assert curve == pytest.approx([point["rate"] for point in full_result.details["history"]["fit"]])


def test_a_failure_of_wandb_does_not_lose_the_result(bench, monkeypatch, capsys):
    monkeypatch.setattr(tracking, "log_result", lambda *_, **__: 1 / 0)
    assert bench.run().is_whole
    assert "could not log to W&B" in capsys.readouterr().err
