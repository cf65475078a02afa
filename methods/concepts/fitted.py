"""Fitted concepts with their classifier: to read them, to find them in new texts, and to steer by them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from benchmark.errors import UserError, require
from benchmark.kinds.concepts import new_texts
from benchmark.kinds.concepts.explanation import Codes
from benchmark.kinds.concepts.fidelity import with_codes
from benchmark.kinds.concepts.stored import StoredConcepts
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.activations import Hidden, Logits
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Engine
from benchmark.models.texts import Text, checked_texts
from benchmark.report.coloured import Explanations

BATCH_TOKENS = 4096


@dataclass(frozen=True)
class FittedConcepts:
    """What `benchmark.load_concepts` returns. Concepts are numbered as on the result's page."""

    classifier: Classifier
    method: ConceptMethod
    layer: int
    stored: StoredConcepts | None = field(default=None, kw_only=True)

    def encode(self, texts: Sequence[Text]) -> Codes:
        """Return each text's activations.

        Args:
            texts: A list of texts or of pairs.
        """
        return self.method.encode(self.classifier.hidden(texts, self.layer))

    def describe(self, words: int = 10, texts: int = 3) -> pd.DataFrame:
        """Return a row for each living concept, one that some training text activates, from the result's test texts.

        Its columns are the distinctive `words`, the most typical `texts`, the shares of the predicted `classes`, the
        `rate` of texts on which it is active, as on the result's page, and the share that have it `shown`, which `find`
        lists. `flips` is the share of its texts whose prediction changes when it is removed. If no test text shows a
        concept, its `split` is `train`, and its words, texts and flips are those of the training texts.

        Args:
            words: The most words to list for a concept.
            texts: The most texts to list for it.
        """
        stored = self._stored
        concepts = list(stored.cards)
        removals = [stored.cards[concept].get("removal") for concept in concepts]
        columns = {
            "words": [list(found)[:words] for found in stored.words(concepts)],
            "texts": [stored.texts(concept, texts) for concept in concepts],
            "classes": [stored.classes(concept) for concept in concepts],
            "rate": [stored.cards[concept].get("activation_rate", np.nan) for concept in concepts],
            "shown": stored.shown[:, concepts].mean(axis=0),
            "flips": [removal["flipped"] / removal["texts"] if removal else np.nan for removal in removals],
            "split": list(map(stored.split_of, concepts)),
        }
        return pd.DataFrame(columns, pd.Index(concepts, name="concept")).sort_index()

    def errors(self) -> pd.DataFrame:
        """Return the concepts that gather the classifier's errors, as the result's page lists them.

        It picks up to five candidates on one half of the test texts, and takes their figures from the other half. A
        concept is `confirmed` if Fisher's one-sided test holds there too, with Bonferroni's correction.
        """
        require(self._stored.examples["label"].notna().any(), "The test texts have no labels, so no known errors.")
        return self._stored.errors

    def triggers(self, texts: str | Iterable[Text], concept: int) -> Explanations:
        """Score each word of these texts by what the concept loses without it. A notebook shows them in colour.

        Args:
            texts: One text, or a list of texts or of pairs.
            concept: Its number.
        """
        sign = self._sign(self._checked_concept(concept))
        listed = checked_texts(texts)
        if not listed:
            return Explanations()
        inputs = Engine(self.classifier, BATCH_TOKENS).inputs(listed)
        return Explanations(new_texts.explain(self._stored.result, self.method, inputs, concept, sign))

    def find(self, concept: int, texts: Iterable[Text] | None = None) -> pd.DataFrame:
        """Return the texts that show a concept, the strongest first, each under its place in the list.

        Args:
            concept: Its number.
            texts: Those to search. None takes the result's test texts. A new text shows the concept if it passes the
                threshold between the test texts that show it and those that do not.
        """
        stored = self._stored
        shown = stored.shown[:, self._checked_concept(concept)]
        sign = self._sign(concept)
        if texts is None:
            table = stored.examples[["text", "label", "prediction"]].assign(activation=stored.codes[:, concept])[shown]
            strongest = stored.cards[concept]["strongest"]  # which orders the texts of a one-hot concept too
            rest = table.drop(strongest).sort_values("activation", ascending=sign < 0, kind="stable")
            return pd.concat([table.loc[strongest], rest])
        listed = checked_texts(texts)
        hidden = self.classifier.hidden(listed, self.layer)
        codes = self.method.encode(hidden)
        table = pd.DataFrame({"text": listed, "activation": codes[:, concept].cpu().numpy()})
        table = table.iloc[self.method.strengths(hidden, codes)[:, concept].argsort(descending=True).tolist()]
        if not shown.any():
            return table[table["activation"] != 0]
        signed = sign * stored.codes[:, concept]
        threshold = (signed[shown].min() + signed[~shown].max(initial=-np.inf)) / 2
        return table[sign * table["activation"] > threshold]

    def predict(
        self,
        texts: str | Iterable[Text],
        *,
        remove: int | Iterable[int] = (),
        strengthen: Mapping[int, float] | None = None,
    ) -> Logits:
        """Return the real classifier's logits with some concepts changed, and all else in its vector left as it is.

        Args:
            texts: One text, or a list of texts or of pairs.
            remove: Concepts whose activation becomes 0.
            strengthen: For each concept, how many times its typical activation is added, in every text.

        Example:
            >>> concepts.predict(texts, remove=[3], strengthen={7: 2}).argmax(dim=1)
        """
        removed = list(map(self._checked_concept, remove if isinstance(remove, Iterable) else [remove]))
        added = {
            self._checked_concept(concept): times * self._stored.typical(concept)
            for concept, times in (strengthen or {}).items()
        }
        for concept in added:
            require(
                self._stored.typical(concept), f"No test text shows concept {concept}, so it has no typical strength."
            )

        def edit(hidden: Hidden) -> Hidden:
            codes = self.method.encode(hidden)
            changed = codes.clone()
            changed[:, removed] = 0
            changed[:, list(added)] += codes.new_tensor(list(added.values()))
            return with_codes(self.method, hidden, codes, changed)

        return self.classifier.predict_edited(checked_texts(texts), self.layer, edit, BATCH_TOKENS)

    @property
    def _stored(self) -> StoredConcepts:
        if self.stored is None:
            raise UserError("These concepts have no result to describe them. Open them with benchmark.load_concepts.")
        return self.stored

    def _sign(self, concept: int) -> int:
        """Return -1 for a signed concept that shows in negative activations, and else 1."""
        return -1 if self._stored.typical(concept) < 0 else 1

    def _checked_concept(self, concept: int) -> int:
        require(concept in self._stored.cards, f"There is no living concept {concept!r}. `describe()` lists them.")
        return int(concept)
