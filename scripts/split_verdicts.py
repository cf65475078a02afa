"""Hold the verdicts of small samples against one large run: `python -m scripts.split_verdicts DIR`.

DIR holds several methods on the same texts, with one seed. Their scores for each text are split into disjoint samples,
and each sample is judged as a report would judge it.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from benchmark.errors import UserError, require
from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined
from benchmark.evaluator.inference import Sample
from benchmark.evaluator.metric import Definition
from benchmark.results.compare import Comparison, compare
from benchmark.results.verdicts import Entry, Summary, judge

Scores = Float[np.ndarray, "method text"]
RESAMPLES = 1000


def per_text(comparison: Comparison) -> Iterator[tuple[Definition, Scores]]:
    """Yield each main metric that every method has for each text, on the texts that all of them explained."""
    tables = [
        next(iter(row.results.values())).distinct_examples for row in comparison.methods if not row.trained_models
    ]
    for name in comparison.contested:
        if len(tables) > 1 and all(name in table for table in tables):
            scores = np.array([table[name] for table in tables], dtype=float)
            yield replace(comparison.definitions[name], label=name), scores[:, np.isfinite(scores).all(axis=0)]


def verdicts(scores: Scores, definition: Definition) -> list[Summary]:
    """Return each method's summary, as a report on these texts and one seed would judge it."""
    weights = bootstrap_weights(scores.shape[1], RESAMPLES)
    samples = {str(at): Sample.of([mean_where_defined("score", row, weights, "")]) for at, row in enumerate(scores)}
    means = {label: Summary(sample.mean, None, None, 1) for label, sample in samples.items()}
    judged = judge(means, {label: Entry(sample, (0,)) for label, sample in samples.items()}, {}, definition)
    return [judged[label] for label in samples]


def tally(scores: Scores, definition: Definition, size: int, generator: np.random.Generator) -> Counter[str]:
    """Split the texts into samples of `size`, and count their verdicts and how often the whole run contradicts one.

    An undecided sample then gets the further texts that it asked for, if the run has them.
    """
    counts: Counter[str] = Counter()
    sign = 1 if definition.better == "higher" else -1
    order = generator.permutation(scores.shape[1])
    truth = sign * scores.mean(axis=1)
    for start in range(0, len(order) - size + 1, size):
        sample = order[start : start + size]
        rest = np.delete(order, slice(start, start + size))
        column = verdicts(scores[:, sample], definition)
        best = next(at for at, summary in enumerate(column) if summary.is_best and not summary.difference)
        counts["samples"] += 1
        for at, summary in enumerate(column):
            if summary.verdict:
                counts[summary.verdict] += 1
            if summary.verdict == "worse" and truth[at] >= truth[best]:
                counts["worse, contradicted"] += 1
            elif summary.verdict == "as good" and truth[best] - truth[at] > definition.margin_at(truth[best]):
                counts["as good, contradicted"] += 1
            elif summary.verdict == "undecided" and summary.more_units and summary.more_units <= len(rest):
                counts["followed up"] += 1
                further = generator.permutation(rest)
                for key, more in (("decided at N", summary.more_units), ("decided at N/2", summary.more_units // 2)):
                    after = verdicts(scores[:, np.append(sample, further[:more])], definition)
                    judged = after[best] if after[at].is_best else after[at]  # the two may have changed places
                    if after[at].verdict != "undecided" and judged.verdict != "undecided":
                        counts[key] += 1
    return counts


def main(arguments: list[str] | None = None) -> None:
    """Print the counts for each table and main metric of a run."""
    parser = argparse.ArgumentParser(prog="python -m scripts.split_verdicts", description=__doc__)
    parser.add_argument("directory", metavar="DIR")
    parser.add_argument("--size", type=int, default=50, help="texts in a sample")
    parser.add_argument("--splits", type=int, default=1, help="how often the texts are shuffled and split")
    options = parser.parse_args(arguments)
    try:
        comparisons = compare(options.directory)
        require(comparisons, f"There are no results in {options.directory}.")
    except UserError as error:
        sys.exit(str(error))
    keys = ["samples", "worse", "worse, contradicted", "as good", "as good, contradicted", "undecided"]
    keys += ["followed up", "decided at N", "decided at N/2"]
    for comparison in comparisons:
        generator = np.random.default_rng(0)
        columns = {}
        for definition, scores in per_text(comparison):
            counts = sum((tally(scores, definition, options.size, generator) for _ in range(options.splits)), Counter())
            columns[definition.label] = {key: counts[key] for key in keys}
        print(f"{comparison.title}\n{pd.DataFrame(columns).to_string()}\n")


if __name__ == "__main__":
    main()
