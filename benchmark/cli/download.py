"""`download`: fetch every model, dataset and sentence encoder that some cells need, for a machine with no network."""

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.report.terminal import show
from benchmark.sweep.downloads import download_all
from benchmark.sweep.search import find_search


def main(arguments: list[str]) -> int:
    """Download for the cells that the overrides name. The first failure ends the command."""
    command = parse(arguments)
    composer = Composer(command.config_dirs, command.config_name)
    search = find_search(composer, command)
    cells = [composer.cell(overrides) for overrides in (search.samples if search else composer.expand(command))]
    download_all(cells, stop_early=True)
    show(f"This machine has all that the {len(cells)} cells need." if len(cells) > 1 else "This machine has it all.")
    return 0
