"""`decide`: run a sweep on more and more texts, and stop explaining once every verdict is decided."""

from dataclasses import replace

from benchmark.cli.run import launch
from benchmark.config.arguments import Command
from benchmark.config.composer import Composer
from benchmark.config.objective import objectives
from benchmark.errors import require
from benchmark.evaluator.kind import kind_named
from benchmark.report.terminal import show
from benchmark.results.compare import Comparison, compare
from benchmark.results.sequential import are_decided, sample_sizes, verdicts_at_a_look
from benchmark.runner import Job
from benchmark.sweep.search import Search

SIZE = "dataset.explain_size"


def decide(command: Command) -> int:
    composer, command = Composer(command.config_dirs, command.config_name), replace(command, multirun=True)
    require(not Search.of(composer, command), "decide takes a grid of methods, and no search.")
    configs = [composer.cell(overrides).config for overrides in composer.expand(command)]
    require(
        len(configs) > 1 and all(kind_named(config["method"]["kind"]).by_text for config in configs),
        "decide compares two or more methods that explain text by text, as in +method=cp_lrp,occlusion.",
    )
    most = {config["dataset"].get("explain_size") for config in configs}
    require(len(most) == 1 and None not in most, f"Say how many texts decide may explain at most, as in {SIZE}=800.")
    sizes, chosen = sample_sizes(most.pop()), list(objectives(configs[0]))
    for size in sizes:
        if code := launch(look := replace(command, overrides=[*command.overrides, f"{SIZE}={size}"])):
            return code
        tables = compare(filter(None, (Job(composer.cell(cell)).finished() for cell in composer.expand(look))))
        columns = [(table, name) for table in tables for name in _metrics(table, chosen)]
        show(f"\nAfter {size:,} texts, with the error rate shared among {len(sizes)} looks:", "bold")
        verdicts = [verdicts_at_a_look(table, name, len(sizes)) for table, name in columns]
        for (table, name), found in zip(columns, verdicts, strict=True):
            outcomes = ", ".join(f"{label} is {summary.outcome or 'undecided'}" for label, summary in found.items())
            show(f"{table.title}, {table.definitions[name].label}: {outcomes or 'no verdict'}.")
        if verdicts and all(map(are_decided, verdicts)):
            show("Every verdict is decided.", "bold")
            return 0
    show(f"Some verdicts are undecided after all {sizes[-1]:,} texts.", "bold")
    return 0


def _metrics(table: Comparison, chosen: list[str]) -> list[str]:
    """They are fixed before the data is seen: the objective, or else the first main metric of explanations."""
    first = [name for name in table.contested if not table.definitions[name].of_model][:1]
    return [table.comparable_form(name) for name in chosen or first if name in table.definitions]
