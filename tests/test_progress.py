"""What a command prints while it runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmark import progress
from benchmark.progress import collecting_warnings, holding_warnings, is_new_warning, release_warnings, stage, warn
from benchmark.storage.cache import Cache
from benchmark.storage.locks import write_lock
from tests.sweep.faults import wait_until


@pytest.fixture
def hear(monkeypatch):
    """Shorten the silences. Returns a function that waits for a line with this start, and has all `lines` so far."""

    def hear(start):
        wait_until(lambda: any(line.startswith(start) for line in hear.lines))

    hear.lines = []
    monkeypatch.setattr(progress, "LONGEST_SILENCE", 0.01)
    monkeypatch.setattr(progress.console, "print", lambda line, style: hear.lines.append(line))
    return hear


def test_a_command_prints_a_warning_once_and_leaves_those_of_its_results_to_their_table(capsys):
    with holding_warnings():
        for _ in range(2):
            with collecting_warnings([]) as kept:
                warn("of a result.")
                warn("of a failed cell.")
                warn("urgent.", keep=False)
        assert (kept, capsys.readouterr().err) == (["Of a result.", "Of a failed cell."], "Warning: urgent.\n")
        release_warnings(but=["Of a result."])
        assert [is_new_warning("Of a result.") for _ in range(2)] == [True, False]
        with collecting_warnings([]):
            warn("of a cell that was interrupted.")
    assert capsys.readouterr().err == "Warning: of a failed cell.\nWarning: of a cell that was interrupted.\n"


def test_a_log_gets_no_line_for_a_quick_stage(capsys, monkeypatch):
    for title, seconds in ("Quick", 60), ("Slow", 0):
        monkeypatch.setattr(progress, "QUICK_SECONDS", seconds)
        with progress.progress(title, 2) as advance:
            advance(2)
    assert capsys.readouterr().err == "Slow: 2/2 in 0:00:00\n"


def test_a_silence_is_broken_by_the_innermost_stage_though_it_never_advances(hear, tmp_path):
    def build(folder):
        with progress.progress("Tuning", 9) as advance:
            advance(2)
            hear("Tuning: 2/9 in 0:0")
        hear("Loading and checking the model: 0:0")

    Cache(tmp_path).get("classifier", "key", build)


def test_a_wait_for_a_lock_is_named(hear, tmp_path):
    def second_writer():
        with write_lock(tmp_path / "shared", "the fit"):
            pass

    with ThreadPoolExecutor(1) as other, write_lock(tmp_path / "shared", "the fit"):
        other.submit(second_writer)
        hear("Waiting for another process to finish the fit: 0:0")


def test_no_line_is_added_while_other_lines_come(monkeypatch, capsys):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def wait(self, pause):
            if self.now < 50:
                self.now += 10
                progress.say("busy")
                pause -= 10
            self.now += pause
            return self.now > 130

    clock = Clock()
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "_last_line", 0)
    monkeypatch.setattr(progress, "_stages", [progress._Stage("Checking", started=0)])
    progress._break_silences(progress._stages[0], clock)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["busy"] * 3 + [f"Checking: 0:{time} so far" for time in ("01:10", "01:35", "02:00")]


def test_a_long_command_prints_a_warning_when_it_arises_and_leaves_it_to_its_table_too(hear, monkeypatch):
    monkeypatch.setattr(progress, "LONG_COMMAND_SECONDS", 0)
    with holding_warnings(), stage("Working"):
        for name in ("first", "second"):
            with collecting_warnings([]):
                warn(f"the {name}.")
            hear(f"Warning: the {name}.")
        release_warnings(but=["The first.", "The second."])
        assert is_new_warning("The first.")
    assert hear.lines.count("Warning: the first.") == 1
