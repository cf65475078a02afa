"""Does a result lead to a planted shortcut, and does removing its concept help? `python -m scripts.planted_concept DIR`

A tenth of AG News's training rows get a word and, with it, the label Sports. A tenth of the test rows get the word and
keep their label. The concept is the first one that the result confirms, and it is removed from further texts.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import benchmark
from benchmark.config.composer import Composer
from benchmark.methods.concepts.fitted import FittedConcepts
from benchmark.runner import Job
from benchmark.tasks.datasets.shortcuts import insert

WORD, ITS_CLASS, SHARE = "violin", "Sports", 0.1
TRAIN, TEST, FURTHER = 3000, 1000, 400


def splits() -> list[pd.DataFrame]:
    """Return the training rows, the test rows and the further rows, with the word planted in some."""
    sizes = [f"dataset.train_size={TRAIN}", f"dataset.test_size={TEST + FURTHER}"]
    task = Job(Composer().cell(["method=ica", "dataset=ag_news", *sizes])).task
    corpus, generator = task.corpus, np.random.default_rng(0)  # type: ignore[attr-defined]
    train, test = (corpus.load(split)[["text", "label"]] for split in ("train", "test"))
    for table in (train, test):
        table["label"] = np.array(corpus.class_names)[table["label"]]
        table["planted"] = [insert(" ".join(text.split()[:18]), [WORD], generator)[0] for text in table["text"]]
        table["clean"] = [" ".join(text.split()[:18]) for text in table["text"]]
        table["text"] = table["planted"].where(generator.random(len(table)) < SHARE, table["clean"])
    train.loc[train["text"] == train["planted"], "label"] = ITS_CLASS
    return [train[["text", "label"]], test[:TEST][["text", "label"]], test[TEST:]]


def accuracy(concepts: FittedConcepts, texts: pd.Series, labels: pd.Series, remove: list[int]) -> float:
    """Return the classifier's accuracy on `texts` once the concepts in `remove` are taken out."""
    names = np.array(concepts.classifier.config.class_names)
    return float((names[concepts.predict(texts, remove=remove).argmax(dim=1)] == labels).mean())


def main() -> None:
    """Run each method on the planted data, and print whether its first confirmed concept is the word."""
    parser = argparse.ArgumentParser(prog="python -m scripts.planted_concept", description=__doc__)
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument("--methods", nargs="+", default=["classifsae_refit", "subclasses", "topk_sae", "ica"])
    options = parser.parse_args()
    train, test, further = splits()
    (data := options.directory / "planted").mkdir(parents=True, exist_ok=True)
    train.to_parquet(data / "train.parquet")
    test.to_parquet(data / "test.parquet")
    misled, rows = further[further["label"] != ITS_CLASS], {}
    for method in options.methods:
        settings = [f"output_dir={options.directory}", "method.controls=[]"]
        concepts = benchmark.load_concepts(benchmark.run(method, "minilm", data, settings))
        errors, described = concepts.errors(), concepts.describe()
        if not errors["confirmed"].any():
            rows[method] = {"confirmed": 0}
            continue
        confirmed = errors.index[errors["confirmed"]].tolist()
        others = np.random.default_rng(0).permutation(described.index.difference(confirmed))[:3].tolist()
        on_misled = [misled["planted"], misled["label"]]
        rows[method] = {
            "confirmed": len(confirmed),
            "words": ", ".join(described.loc[confirmed[0], "words"][:3]),
            "intact": accuracy(concepts, *on_misled, []),
            "removed": accuracy(concepts, *on_misled, confirmed[:1]),
            "all confirmed removed": accuracy(concepts, *on_misled, confirmed),
            "a random one removed": np.mean([accuracy(concepts, *on_misled, [other]) for other in others]),
            "clean": accuracy(concepts, further["clean"], further["label"], []),
            "clean, removed": accuracy(concepts, further["clean"], further["label"], confirmed[:1]),
        }
    print(f"Accuracy on {len(misled)} further texts that the word misleads, and on {len(further)} clean ones:")
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


if __name__ == "__main__":
    main()
