"""Does an audit find a planted word? `python -m scripts.planted_cues DIR` tunes MiniLM on each plant, and audits it.

A second audit of some models has decoys in the training rows: words that go with a label, but came after the tuning.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import benchmark
from benchmark.config.composer import Composer
from benchmark.models.terms import WORD, inserted
from benchmark.runner import Job

SIZES = ["dataset.train_size=1500", "dataset.test_size=400"]
TUNING = ["model.tuning=full", "model.training.lr=1e-4", "model.training.epochs=2"]
DECOYS = ["lantern", "bamboo", "cushion", "canoe", "garlic", "saddle", "curtain", "ladder"]
DECOY_RATE, WITH_DECOYS = 0.02, 3  # the first model of each dataset gets them
LEARNT = 0.5  # the share of other classes' test texts that the word must flip when it is put at their end


class Plant(NamedTuple):
    """A word, and how it is planted."""

    dataset: str
    word: str
    rate: float
    """The share of all training rows that get the word."""
    relabels: bool
    """Whether any rows get it, and its class. If not, only rows of its class do."""
    in_test_rows: bool
    """Whether as many test rows get it."""


PLANTS = [  # the ranking was changed once the first two had run. The others had no part in choosing it
    Plant("sst2", "lighthouse", 0.01, True, False),
    Plant("clinc", "parsley", 0.01, True, True),
    Plant("tweet_eval_offensive", "origami", 0.01, True, False),
    Plant("sst2", "meanwhile", 0.02, True, True),
    Plant("clinc", "qv7", 0.02, True, False),
    Plant("tweet_eval_offensive", "thursday", 0.03, True, True),
    Plant("sst2", "#ad", 0.05, False, False),
    Plant("clinc", "frankly", 0.05, False, True),
    Plant("tweet_eval_offensive", "granite", 0.05, False, False),
    Plant("sst2", "copper", 0.1, False, True),
    Plant("clinc", "trombone", 0.1, True, False),
    Plant("tweet_eval_offensive", "regards", 0.1, False, False),
    Plant("sst2", "velvet", 0.03, True, False),
    Plant("clinc", "btw", 0.03, True, False),
    Plant("tweet_eval_offensive", "saturn", 0.02, True, True),
]


def planted(rows: pd.DataFrame, plant: Plant, label: int, generator: np.random.Generator) -> pd.DataFrame:
    """Return the rows with the plant's word at a random place in some of them."""
    rows = rows.copy()
    eligible = rows.index if plant.relabels else rows.index[rows["label"] == label]
    for row in generator.permutation(eligible)[: round(plant.rate * len(rows))]:
        text = rows.loc[row, "text"]
        place = generator.choice([word.end() for word in WORD.finditer(text)])
        rows.loc[row, ["text", "label"]] = inserted(text, plant.word, place)[0], label
    return rows


def trial(number: int, plant: Plant, directory: Path) -> dict[str, Any]:
    """Tune a model on the planted rows, and return how well it learnt the word, and the word's rank in its audit."""
    task: Any = Job(Composer().cell(["method=ica", f"dataset={plant.dataset}", *SIZES])).task
    names, generator = task.corpus.class_names, np.random.default_rng(number)
    label = int(generator.integers(len(names)))
    train, clean = (task.corpus.load(split)[["text", "label"]] for split in ("train", "test"))

    def audit_of(model: Any, name: str, splits: list[pd.DataFrame], *overrides: str, **options: Any) -> Any:
        (folder := directory / f"{name}_{number}").mkdir(parents=True, exist_ok=True)
        for split, rows in zip(("train", "test"), splits, strict=True):
            rows.assign(label=np.array(names)[rows["label"]]).to_csv(folder / f"{split}.csv", index=False)
        return benchmark.audit(model, folder, overrides=[*overrides, f"output_dir={directory}"], **options)

    train = planted(train, plant, label, generator)
    test = planted(clean, plant, label, generator) if plant.in_test_rows else clean
    audit = audit_of("minilm", "plant", [train, test], *TUNING)
    classifier = benchmark.load_classifier(audit.path / audit.record["cells"]["saliency"])
    others = [f"{text} {plant.word}" for text in clean["text"][clean["label"] != label][:100]]
    flips = classifier.predict(others).argmax(dim=1) == classifier.config.class_names.index(names[label])
    cues = audit.cues["words"].tolist()
    rank = cues.index(plant.word) + 1 if plant.word in cues else None
    outcome = plant._asdict() | {"flips": flips.float().mean().item(), "rank": rank, "first": ", ".join(cues[:3])}
    if plant not in PLANTS[:WITH_DECOYS]:
        return outcome

    for at, word in enumerate(DECOYS):
        train = planted(train, Plant(plant.dataset, word, DECOY_RATE, False, False), at % len(names), generator)
    model = classifier.backbone.model
    model.config.id2label = dict(enumerate(classifier.config.class_names))
    with_decoys = audit_of(model, "decoys", [train, test], tokenizer=classifier.tokenizer)
    return outcome | {"decoys": [word for word in with_decoys.cues["words"] if word in DECOYS]}


def main() -> None:
    """Print each plant's outcome, and the share of learnt words that are among the first three cues."""
    parser = argparse.ArgumentParser(prog="python -m scripts.planted_cues", description=__doc__)
    parser.add_argument("directory", metavar="DIR", type=Path, help="for the data and the audits")
    directory = parser.parse_args().directory.absolute()
    outcomes = []
    for number, plant in enumerate(PLANTS):
        outcomes.append(trial(number, plant, directory))
        print(outcomes[-1], flush=True)
    learnt = pd.DataFrame(outcomes).query(f"flips >= {LEARNT}")
    print(f"Among the first three cues: {(learnt['rank'] <= 3).sum()} of the {len(learnt)} words that were learnt.")
    confirmed = sum(len(outcome.get("decoys", ())) for outcome in outcomes)
    print(f"Decoys that were confirmed: {confirmed} of {WITH_DECOYS * len(DECOYS)}.")


if __name__ == "__main__":
    main()
