"""`list`: what can be run, and what fits what."""

from collections.abc import Sequence

from benchmark.config.arguments import Command
from benchmark.config.composer import Composer
from benchmark.config.outline import outline
from benchmark.errors import require
from benchmark.report.terminal import plain_table, show, show_table


def list_choices(command: Command) -> int:
    require(not command.overrides, "list takes no settings. To see one cell's, use +method=NAME --cfg job.")
    composer = Composer(command.config_dirs)
    columns = {"method": ("task", "needs"), "model": ("task", "default_scale"), "dataset": ("task",)}
    for group, keys in columns.items():
        table = plain_table(group, *(key.replace("_", " ") for key in keys), "", text_columns=4)
        for name in composer.choices(group):
            config = outline(composer.folders, group, name)
            table.add_row(name, *(_shown(config.get(key, "")) for key in keys), config.get("description", ""))
        show_table(table)
        show()
    table = plain_table("experiment", "", text_columns=2)
    for name in composer.choices("experiment"):
        table.add_row(name, outline(composer.folders, "experiment", name).get("description", ""))
    show_table(table)
    show("\nA method fits every model and dataset of its task that offers what it needs.")
    for name in composer.choices("method"):
        if families := outline(composer.folders, "method", name).get("model_families"):
            show(f"{name} needs a model of one of these families: {', '.join(families)}.")
    return 0


def _shown(value: str | Sequence[str]) -> str:
    return value if isinstance(value, str) else ", ".join(value)
