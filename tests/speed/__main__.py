"""Time glassbench against its peers. Each ratio is the peer's time over ours, in the benchmark's worst case."""

import argparse
import gc
import json
import sys
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from statistics import median

# Each name is a function in that module, from a `Setup` to `Race`s. The number is the ratio to stay above.
BENCHMARKS = {
    "prompted_occlusion": ("against_captum", 10),
    "prompted_architectures": ("against_captum", 8),
    "prompted_gradients": ("against_captum", 5),
    "integrated_gradients": ("against_captum", 1.15),
    "occlusion": ("against_captum", 1.15),
    "decoder_occlusion": ("against_captum", 1.7),
    "modern_occlusion": ("against_captum", 1.2),
    "shapley_sampling": ("against_captum", 1.15),
    "shapley_at_equal_error": ("shapley", 3),
    "lrp": ("relevance", 0.8),
    "explain_and_score": ("against_interpreto", 1.3),
    "one_text": ("explainer", 0.25),
    "sae_step": ("concepts", 2.5),
    "sae_against_sparsify": ("against_sparsify", 2),
    "concept_ablation": ("concepts", 100),
    "activations": ("activations", 1.5),
    "leave_one_out": ("sources", 2),
    "leave_one_out_on_pythia": ("sources", 2),
    "context_cite": ("sources", 1.2),
    "value_zeroing": ("against_inseq", 25),
    "gradient_maps": ("against_inseq", 10),
    "plan": ("planning", 0.5),
}
TABLE_HEAD = "| Name | Case | Target | Ratio | Seconds: ours, the peer's | Outputs within |"


def parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--json", action="store_true", help="print the ratios alone, with no details")
    parser.add_argument("--rounds", type=int, default=3, help="the ratio is their median (default: 3)")
    parser.add_argument("--threads", type=int, help="for both sides (default: PyTorch's)")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--limit", action="store_true", help="also set our matrix products against the best rate")
    parser.add_argument("--no-onednn", action="store_true", help="keep both sides to PyTorch's plain CPU kernels")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the figures into this page's table")
    parser.add_argument("--smoke", action="store_true", help="tiny random models: the ratios mean nothing")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
    if options.rounds < 1 or (options.threads is not None and options.threads < 1):
        parser.error("--rounds and --threads must be at least 1.")
    return options


def describe(outcome, peak):
    ours, size = median(outcome.ours), outcome.batch_size
    return (
        f"  {outcome.case}: {outcome.ratio:.2f}× ({min(outcome.ratios):.2f} to {max(outcome.ratios):.2f}); "
        f"{ours:.3g} s against {median(outcome.peer):.3g} s{'' if size is None else f' in batches of {size}'}; "
        f"outputs within {outcome.difference:.0e}"
        + ("" if peak is None else f"; {outcome.flops / ours / peak:.0%} of the matrix-multiply limit")
    )


def write_rows(page, name, outcomes):
    """Put a benchmark's outcomes in place of its rows in the page's table. A ratio below its target is bold."""
    lines, start, target = page.read_text("utf-8").splitlines(), f"| `{name}` |", BENCHMARKS[name][1]
    places = [place for place, line in enumerate(lines) if line.startswith(start) and line.count("|") == 7]
    rows = []
    for outcome in outcomes:
        ratio = f"{outcome.ratio:.2f}" if outcome.ratio >= target else f"**{outcome.ratio:.2f}**"
        seconds = f"{median(outcome.ours):.3g}, {median(outcome.peer):.3g}"
        rows.append(f"{start} {outcome.case} | {target} | {ratio} | {seconds} | {outcome.difference:.0e} |")
    if not places:  # a new benchmark comes last
        places = [lines.index("", lines.index(TABLE_HEAD))]
        lines.insert(places[0], "")
    lines[places[0] : places[-1] + 1] = rows
    page.write_text("\n".join(lines) + "\n", "utf-8")


def measure(options, scratch, say):
    """Return each benchmark's ratio, or `absent` or `failed`."""
    import torch

    from benchmark.errors import UserError
    from benchmark.runtime.device import Runtime
    from tests.speed import race
    from tests.speed.setup import Setup

    torch.set_num_threads(options.threads or torch.get_num_threads())
    if options.no_onednn:
        torch.backends.mkldnn.enabled = False
    setup = Setup(Runtime(None, requested_device=options.device).device, scratch, options.smoke)
    if setup.smoke:
        gc.freeze()  # or the collection before each timing takes longer than all the tiny races
    peak = race.peak_flops(setup.device) if options.limit else None
    say(f"{setup.device}, threads: {torch.get_num_threads()}" + (f", limit: {peak / 1e9:.0f} GFLOPS" if peak else ""))
    ratios = {}
    for name in options.names or BENCHMARKS:
        module, target = BENCHMARKS[name]
        say(f"{name} (target {target}×)")
        try:
            outcomes = []
            for case in getattr(import_module(f"tests.speed.{module}"), name)(setup):
                if setup.smoke:
                    gc.freeze()
                outcomes.append(race.run(case, options.rounds, count_flops=options.limit))
                say(describe(outcomes[-1], peak))
            ratios[name] = float(f"{min(outcome.ratio for outcome in outcomes):.3g}")
            if options.write:
                write_rows(options.write, name, outcomes)
        except race.AbsentError as error:
            say(f"  absent: {error}")
            ratios[name] = "absent"
        except (race.DisagreementError, UserError) as error:
            print(f"  {name} failed. {error}", file=sys.stderr)
            ratios[name] = "failed"
    return ratios


def main(arguments=None):
    options, out = parse(arguments), sys.stdout
    # Peers print as they please; our standard output has to parse.
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        ratios = measure(options, Path(scratch), lambda line: options.json or print(line, file=out, flush=True))
    print(json.dumps(ratios))
    return int("failed" in ratios.values())


if __name__ == "__main__":
    sys.exit(main())
