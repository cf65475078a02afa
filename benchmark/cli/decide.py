"""`decide`: run a sweep on more and more texts, and stop as soon as every verdict is decided."""

from dataclasses import replace

from benchmark.cli.run import run_and_show
from benchmark.config.arguments import parse
from benchmark.config.checks import objectives
from benchmark.config.composer import Composer
from benchmark.errors import require
from benchmark.evaluator.kind import kind_named
from benchmark.report.findings import seeds_sentence
from benchmark.report.terminal import show
from benchmark.results.compare import Comparison, compare
from benchmark.results.sequential import are_decided, sample_sizes, verdicts_at_a_look
from benchmark.sweep.hydra_app import print_config
from benchmark.sweep.search import find_search
from benchmark.sweep.sweep import Sweep

EXPLAIN_SIZE = "dataset.explain_size"


def main(arguments: list[str]) -> int:
    """Run the grid that the overrides name at doubling sizes, up to `dataset.explain_size`. Each size is one look."""
    command = replace(parse(arguments), multirun=True)
    composer = Composer(command.config_dirs, command.config_name)
    if command.print_flags:
        print_config(composer, command)
        return 0
    require(not find_search(composer, command), "decide takes a grid of methods, and no search.")
    configs = [composer.cell(overrides).config for overrides in composer.expand(command)]
    require(
        len(configs) > 1 and all(kind_named(config["method"]["kind"]).by_text for config in configs),
        "decide compares two or more methods that explain text by text, as in +method=cp_lrp,occlusion.",
    )
    largest = {config["dataset"].get("explain_size") for config in configs}
    require(
        len(largest) == 1 and None not in largest,
        f"Say how many texts decide may explain at most, as in {EXPLAIN_SIZE}=800.",
    )
    sizes = sample_sizes(largest.pop())
    chosen_metrics = list(objectives(configs[0]))
    for size in sizes:
        sweep = Sweep(composer, replace(command, overrides=[*command.overrides, f"{EXPLAIN_SIZE}={size}"]))
        if code := run_and_show(sweep):
            return code
        results = [result for _, result in (job.outcome_and_result() for job in sweep.jobs) if result]
        tables = compare(results, objective=sweep.objective(results))
        show(f"\nAfter {size:,} texts, with the error rate shared among {len(sizes)} looks:", "bold")
        if _show_verdicts(tables, chosen_metrics, len(sizes)):
            show("Every verdict is decided.", "bold")
            return 0
        wanted = (seeds_sentence(table, name) for table in tables for name in _deciding_metrics(table, chosen_metrics))
        if advice := next(filter(None, wanted), None):  # no number of texts would decide those
            show(advice, "bold")
            return 0
    show(f"Some verdicts are undecided after all {sizes[-1]:,} texts.", "bold")
    return 0


def _show_verdicts(tables: list[Comparison], chosen_metrics: list[str], looks: int) -> bool:
    """Show the verdicts of one look out of `looks`. Return whether there are any, and all are decided."""
    decided = []
    for table in tables:
        for name in _deciding_metrics(table, chosen_metrics):
            verdicts = verdicts_at_a_look(table, name, looks)
            outcomes = ", ".join(f"{label} is {summary.outcome or 'undecided'}" for label, summary in verdicts.items())
            show(f"{table.title}, {table.definitions[name].label}: {outcomes or 'no verdict'}.")
            decided.append(are_decided(verdicts))
    return bool(decided) and all(decided)


def _deciding_metrics(table: Comparison, chosen_metrics: list[str]) -> list[str]:
    """Return the `objective`, or else the table's ranking metric."""
    if chosen_metrics:
        return [name for name in chosen_metrics if name in table.definitions]
    return [table.ranked_by] if table.ranked_by else []
