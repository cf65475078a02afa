"""What the fork server does once for all its processes: the slow imports, and reading and merging the config files."""

from contextlib import suppress
from importlib import import_module

from benchmark.config.composer import Composer

SLOW_IMPORTS = [
    "benchmark.cli.run",
    "benchmark.cli.report",
    "benchmark.methods.concepts.classifsae",
    "benchmark.methods.concepts.groups",
    "benchmark.kinds.concepts.explained",
    "benchmark.tasks.classification.subject",
    "benchmark.tasks.classification.tuning",
    "sentence_transformers",
    "torch._dynamo",
    "transformers.models.bert.modeling_bert",
]
for name in SLOW_IMPORTS:
    with suppress(ImportError):  # a process then imports what it needs itself
        import_module(name)

COMPOSER = Composer()
COMPOSER.cell(["method=classifsae", "dataset=topics", "method.controls=[kmeans]"])
