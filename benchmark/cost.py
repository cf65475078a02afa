"""Measures what a stage costs: seconds, peak RAM and, on a GPU, peak VRAM."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MB = 2**20


@dataclass
class Cost:
    """What one stage cost when it ran. Peaks are the whole process's; None where they cannot be measured."""

    seconds: float = 0.0
    peak_ram_mb: float | None = None
    peak_vram_mb: float | None = None
    cached: bool = False
    details: dict[str, Any] = field(default_factory=dict)

    def raise_peaks(self, ram_mb: float | None, vram_mb: float | None) -> None:
        """Keep the larger of each peak and the given figure."""
        if ram_mb is not None:
            self.peak_ram_mb = max(self.peak_ram_mb or 0, ram_mb)
        if vram_mb is not None:
            self.peak_vram_mb = max(self.peak_vram_mb or 0, vram_mb)

    @classmethod
    def total(cls, parts: Mapping[str, "Cost"]) -> "Cost":
        """Return the cost of parts that ran one after another."""
        whole = cls(cached=all(part.cached for part in parts.values()))
        for name, part in parts.items():
            whole.seconds += part.seconds
            whole.raise_peaks(part.peak_ram_mb, part.peak_vram_mb)
            whole.details |= {f"{name}_seconds": part.seconds, f"{name}_cached": part.cached}
        return whole


_running: list[Cost] = []


def work_clock() -> float:
    """Return wall seconds minus the time that this thread has waited for a core, which other jobs were using.

    Only Linux tells that wait. Waiting for a GPU, a disk or a server still counts.
    """
    try:
        waited_ns = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    except (OSError, IndexError):
        waited_ns = 0
    return time.perf_counter() - waited_ns / 1e9


@contextmanager
def measure() -> Iterator[Cost]:
    """Yield a `Cost` that is filled in when the block ends. Measurements may be nested."""
    _collect_peaks()
    cost = Cost()
    _running.append(cost)
    start = work_clock()
    try:
        yield cost
        _collect_peaks()
        cost.seconds += work_clock() - start
    finally:
        _running.pop()


def credit(seconds: float) -> None:
    """Add to every running measurement the seconds of work that was restored from a checkpoint."""
    for cost in _running:
        cost.seconds += seconds


def _collect_peaks() -> None:
    """Pass the peaks since the last call to every running measurement, and reset them."""
    ram, vram = _take_peak_ram_mb(), _take_peak_vram_mb()
    for cost in _running:
        cost.raise_peaks(ram, vram)


def _take_peak_ram_mb() -> float | None:
    try:
        status = Path("/proc/self/status").read_text()
        Path("/proc/self/clear_refs").write_text("5")
        return round(int(status.split("VmHWM:")[1].split()[0]) / 1024, 1)
    except (OSError, IndexError):  # only Linux lets a process reset its high-water mark
        return None


def _take_peak_vram_mb() -> float | None:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    peak = 0
    for index in range(torch.cuda.device_count()):
        if used := torch.cuda.max_memory_allocated(index):  # touching an unused GPU would claim memory on it
            torch.cuda.synchronize(index)
            torch.cuda.reset_peak_memory_stats(index)
            peak += used
    return round(peak / MB, 1)
