"""What a command prints while it runs."""

from benchmark import progress
from benchmark.progress import collecting_warnings, holding_warnings, is_new_warning, release_warnings, warn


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
    assert capsys.readouterr().err == "Slow: 2/2 in 0 s\n"
