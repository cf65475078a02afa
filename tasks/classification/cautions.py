"""Warnings about a weak classifier, such as one that always predicts the same class."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd
from scipy.stats import binom

CLASSES_NAMED = 5  # in one sentence
FEWEST_LABELLED = 2  # one text that is missed is just an error
TEXTS_PER_CLASS = 10  # with no labels, a class may simply be absent from fewer
LOW_PROBABILITY = 0.1  # of all label words together
FEWEST_FOR_CHANCE = 10  # labelled texts, to test accuracy against guessing
REMEDY = "Train it longer or on more rows, or check its prompt if it has one."


def of_predictions(examples: pd.DataFrame, class_names: Sequence[str]) -> Iterator[str]:
    """Yield a sentence if the classifier is constant on the test texts, or never predicts some class.

    `examples` has each test text's `prediction` and `label`, by class name.
    """
    predicted = set(examples["prediction"])
    labelled = Counter(examples["label"].dropna())
    if len(predicted) == 1 and (len(examples) > len(class_names) or len(labelled) > 1):
        yield (
            f"The classifier gives every test text the same class, '{predicted.pop()}', so every explanation is "
            "about that class, and the controls keep its predictions as well as any method does. "
        ) + REMEDY
        return
    expected = [name for name, count in labelled.most_common() if count >= FEWEST_LABELLED]
    if not labelled and len(examples) >= TEXTS_PER_CLASS * len(class_names):
        expected = list(class_names)
    never = [name for name in expected if name not in predicted]
    if never:
        names = ", ".join(f"'{name}'" for name in never[:CLASSES_NAMED])
        if len(never) > CLASSES_NAMED:
            names += f" and {len(never) - CLASSES_NAMED} more"
        count = sum(labelled[name] for name in never)
        labels = f", the label of {count:,} of the {len(examples):,} test texts" if count else " on the test texts"
        which, them = ("class", "it") if len(never) == 1 else ("classes", "them")
        yield f"The classifier never predicts the {which} {names}{labels}, so no explanation is about {them}. {REMEDY}"


def of_prompt(examples: pd.DataFrame, label_probability: float | None) -> Iterator[str]:
    """Yield a sentence if a prompted model would seldom answer with a label word, or is not shown to beat guessing.

    `label_probability` is the mean probability that the label words hold together, if it was measured.
    """
    if label_probability is not None and label_probability < LOW_PROBABILITY:
        yield (
            f"The label words together hold only {label_probability:.1%} of the probability, so the model would rather "
            "answer otherwise. Check their leading spaces and capitals, or start the answer with model.answer_prefix."
        )
    labelled = examples[examples["label"].notna()]
    if len(labelled) >= FEWEST_FOR_CHANCE and labelled["label"].nunique() > 1:
        right = int((labelled["label"] == labelled["prediction"]).sum())
        chance = labelled["label"].value_counts(normalize=True).max()
        if binom.sf(right - 1, len(labelled), chance) > 0.05:
            yield (
                f"The prompted model's accuracy, {right / len(labelled):.2f} on {len(labelled):,} texts, is not shown "
                f"to beat chance: always naming the commonest class gives {chance:.2f}. Try another prompt, other "
                "label words, or examples in the prompt."
            )
