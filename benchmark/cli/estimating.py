"""How long a cell may take, from a finished one that is like it."""

from contextlib import suppress

from benchmark.errors import UserError
from benchmark.results.record import RECORD, Result
from benchmark.runner import Job

PER_TEXT = ("explain", "evaluate", "controls")


def expected_seconds(job: Job, *, has_subject: bool) -> float | None:
    """Scale the latest cell with the same method and model, and the same data but for its size, to this one's texts."""
    earlier = []
    for file in job.folder.parent.glob(f"[!.]*/{RECORD}"):
        with suppress(UserError):
            if (result := Result.load(file.parent)).status == "ok" and _alike(result.config, job.config):
                earlier.append(result)
    if not earlier:
        return None
    result = max(earlier, key=lambda result: result.provenance["finished"])
    size = (
        "explain_size" if "explained" in result.provenance or "texts" in result.cost["explain"].details else "test_size"
    )
    wanted, had = (config["dataset"].get(size) for config in (job.config, result.config))
    rows = result.provenance.get("rows", {}).get("test")
    if wanted != had and not rows:
        return None
    if size == "explain_size" and wanted != had:
        wanted, had = min(wanted or rows, rows), min(had or rows, rows)
    elif wanted != had and not (wanted and had):
        return None
    share = 1 if wanted == had else wanted / had
    stages = {name: cost.seconds for name, cost in result.cost.items() if name != "subject" or not has_subject}
    return sum(seconds * (share if name in PER_TEXT else 1) for name, seconds in stages.items())


def _alike(first: dict, second: dict) -> bool:
    def deciding(config: dict) -> list:
        rows = {key: value for key, value in config["dataset"].items() if key not in ("explain_size", "test_size")}
        return [config["method"], config["model"], rows]

    return deciding(first) == deciding(second)
