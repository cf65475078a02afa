"""Read offline W&B runs back."""

import json
import struct
from types import SimpleNamespace

import pandas as pd
from wandb.proto.wandb_internal_pb2 import Record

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


def runs(directory):
    """Yield each run's head, config, summary and history, and a function that opens one of its tables."""
    for file in sorted(directory.glob("wandb/offline-run-*/run-*.wandb")):
        logged = list(records(file))
        head = next(record.run for record in logged if record.HasField("run"))
        history = [items(record.history.item) for record in logged if record.HasField("history")]

        def table(key, last=history[-1], files=file.parent / "files"):
            stored = json.loads((files / last[f"{key}.path"]).read_text("utf-8"))
            return pd.DataFrame(stored["data"], columns=stored["columns"])

        summary = items(item for record in logged for item in record.summary.update)
        config = items(head.config.update)
        yield SimpleNamespace(head=head, config=config, summary=summary, history=history, table=table, records=logged)
