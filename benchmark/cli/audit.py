"""The command `audit`: what is wrong with a classifier."""

from benchmark.auditing.api import audit
from benchmark.progress import release_warnings
from benchmark.report.terminal import show


def main(arguments: list[str]) -> int:
    """Audit the model on the data that the overrides name, and print the first findings."""
    finished = audit(None, None, overrides=arguments)
    release_warnings()
    show(f"\n{finished}")
    return 0
