"""What a report shows of the concepts that a method found."""

from collections import Counter

from benchmark.kinds.concepts.stored import StoredConcepts, tidy
from benchmark.report.table import Exhibit
from benchmark.results.record import Result

CONCEPTS_SHOWN = 4
KEYWORDS_SHOWN = 5
CONCEPTS_COMPARED = 120  # keywords set a concept apart from so many others at most


def exhibits(result: Result) -> list[Exhibit]:
    """Return a few concepts, each with its class, its keywords and its strongest text.

    They are the most active concept of each class, and then each class's second. No score has a say in that choice.
    """
    if not result.details.get("concepts"):
        return []
    stored = StoredConcepts(result)
    cards = sorted((card for card in stored.cards.values() if card["strongest"]), key=lambda c: -c["mean_activation"])
    concepts = [card["index"] for card in cards[:CONCEPTS_COMPARED]]
    classes = {concept: next(iter(stored.classes(concept).items()), ("", 0)) for concept in concepts}
    seen: Counter[str] = Counter()
    turns = {}
    for concept, (name, _) in classes.items():
        turns[concept] = seen[name]
        seen[name] += 1
    words = dict(zip(concepts, stored.words(concepts), strict=True))
    return [
        Exhibit(
            f"Concept {concept}, {classes[concept][1]:.0%} {classes[concept][0]}",
            list(words[concept])[:KEYWORDS_SHOWN],
            tidy(stored.texts(concept, 1)[0]),
        )
        for concept in sorted(concepts, key=lambda concept: turns[concept])[:CONCEPTS_SHOWN]
    ]
