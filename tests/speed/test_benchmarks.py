"""That the benchmarks run, and that their checks can fail. No time is asserted."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from benchmark.runtime.onednn import frozen_weights
from tests.speed import __main__ as command
from tests.speed import against_captum, race

PEERS = {"against_captum": "captum", "against_interpreto": "interpreto", "against_inseq": "inseq"}
PEERS |= {"shapley": "captum", "against_sparsify": "sparsify", "sources": "captum"}


@pytest.mark.longest(seconds=25)
def test_every_benchmark_runs_and_agrees_with_its_peer():
    # In a process of its own, as importing a peer patches torch. The extra `speed` does not install pytest.
    program = "import runpy, sys; sys.modules['pytest'] = None; runpy.run_module('tests.speed', run_name='__main__')"
    arguments = [sys.executable, "-c", program, "--smoke", "--json", "--rounds", "1", "--limit"]
    done = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ratios = json.loads(done.stdout)
    assert list(ratios) == list(command.BENCHMARKS)
    for name, (module, _) in command.BENCHMARKS.items():
        peer = name if name == "context_cite" else PEERS.get(module)
        assert ratios[name] == "absent" if peer and not find_spec(peer) else ratios[name] > 0


def test_the_sides_take_turns_and_the_peer_gets_its_best_batch_size(monkeypatch):
    clock, calls = [0], []

    def side(name, inputs, seconds):
        calls.append(name)
        clock[0] += seconds * len(inputs)
        return torch.tensor(inputs)

    monkeypatch.setattr(race, "_clock", lambda: clock[0])
    ours, peer = (lambda own: side("ours", own, 2)), (lambda own, size: side(size, own, {1: 9, 4: 6, 16: 7}[size]))
    outcome = race.run(race.Race("made up", [1.0, 2.0, 3.0], ours, peer, (1, 4, 16), trial=1), rounds=2)
    assert (outcome.batch_size, outcome.ours, outcome.peer, outcome.ratio) == (4, [6, 6], [18, 18], 3)
    assert calls[-4:] == [4, "ours", "ours", 4]


@pytest.mark.parametrize("wrong", [[1.0, 2.1], [1.0, torch.nan], [1.0]])
def test_outputs_that_disagree_give_no_ratio(wrong, monkeypatch, capsys):
    right = torch.tensor([1.0, 2.0])
    case = race.Race("made up", [0], lambda _: [right, torch.tensor(wrong)], lambda *_: [right, right])
    monkeypatch.setattr(against_captum, "occlusion", lambda _: [case])
    assert command.main(["occlusion", "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == {"occlusion": "failed"}


def test_a_run_replaces_its_rows_of_the_table_and_no_others(tmp_path):
    old, other = "| `lrp` | old | 1 | 1 | 1 | 1 |", "| `lrp` | What it is |"
    (page := tmp_path / "page.md").write_text("\n".join([command.TABLE_HEAD, old, old, "", other]))
    for name in ("lrp", "occlusion"):
        command.write_rows(page, name, [race.Outcome("new", [2], [2], None, 1e-6, None)])
    assert page.read_text().splitlines()[1:] == [
        "| `lrp` | new | 0.8 | 1.00 | 2, 2 | 1e-06 |",
        "| `occlusion` | new | 1.15 | **1.00** | 2, 2 | 1e-06 |",
        "",
        other,
    ]


def test_an_absent_peer_is_reported_as_absent(monkeypatch, capsys):
    monkeypatch.setattr(race, "find_spec", lambda _: None)
    assert command.main(["occlusion", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"occlusion": "absent"}


def test_products_are_counted_by_either_kernel_and_without_hooking_the_model(on_amd):
    layer, rows, hooked = torch.nn.Linear(256, 512).requires_grad_(False), torch.randn(64, 256, requires_grad=True), []

    def there_and_back():
        hooked.append(torch.nn.modules.module._has_any_global_hook())
        torch.autograd.grad(layer(rows).sum(), rows)

    assert race.product_flops(there_and_back) == 4 * 64 * 256 * 512
    with frozen_weights(rows.device):
        assert race.product_flops(there_and_back) == 4 * 64 * 256 * 512
    assert not any(hooked)
