"""Time `report` on 1,000 cells with made-up figures, of the real size: python -m tests.speed.report"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmark.results.folders import find_results
from tests import fabricated

STORED = Path(__file__).parents[1] / "stored" / "format1"
CONCEPT_CONTROLS = ["pca", "kmeans", "random_concepts", "class_level", "class_split", "class_random"]
# The kind, its controls, and the numbers of tables and of methods. Each method has five seeds.
GRIDS = [("concepts", CONCEPT_CONTROLS, 20, 5), ("token_scores", ["random_tokens"], 5, 12)]
SEARCH_TABLES, SEARCHES, SEEDS = 10, 4, 5
CLASSES, TEXTS, EXPLAINED, WORDS = ["World", "Sports", "Business", "SciTech"], 2000, 200, 40


def examples(kind, controls, method):
    labels, predictions = np.random.default_rng(0).choice(CLASSES, (2, TEXTS))
    columns = {
        "example_id": list(map(str, range(TEXTS))),
        "text": "word " * WORDS,
        "label": labels,
        "prediction": predictions,
    }
    generator, rest = np.random.default_rng(method), [None] * (TEXTS - EXPLAINED)
    names = ["racc"] if kind == "concepts" else ["comprehensiveness", "sufficiency"]
    columns |= {
        prefix + name: generator.random(TEXTS) for prefix in ("", *(f"{c}/" for c in controls)) for name in names
    }
    if kind == "token_scores":
        columns["word_scores"] = [*generator.standard_normal((EXPLAINED, WORDS), dtype=np.float32), *rest]
        columns["word_spans"] = [[[5 * word, 5 * word + 4] for word in range(WORDS)]] * EXPLAINED + rest
    return columns


def fill(folder):
    for kind, controls, tables, methods in GRIDS:
        for table, method, seed in product(range(tables), range(methods), range(SEEDS)):
            names = {"model": f"model{table}", "method": f"method{method}", "seconds": 2.0**method}
            stored = {
                "facts": {"class_names": CLASSES},
                "examples": examples(kind, controls, method),
                "resamples": 1000,
            }
            fabricated.store(folder, kind, 0.3 + method / 30, seed=seed, controls=controls, **stored, **names)
    search = find_results(STORED / "token_sets")[-1]  # their tables also read the examples, and draw a picture
    for count, (table, method, seed) in enumerate(product(range(SEARCH_TABLES), range(SEARCHES), range(SEEDS))):
        path = shutil.copytree(search.path, folder / "searches" / str(count))
        replace(search, model=f"model{table}", method=f"method{method}", seed=seed).write(path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "benchmark", "report", folder], capture_output=True, check=True)
        wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(done.stdout.decode().splitlines()[-2])
        size = (Path(folder) / "report" / "index.html").stat().st_size
        print(f"{wall:.1f} s wall, {usage.ru_utime + usage.ru_stime:.1f} s CPU, {usage.ru_maxrss / 1024:.0f} MB of RAM")
        print(f"index.html: {size / 2**20:.1f} MB")


if __name__ == "__main__":
    main()
