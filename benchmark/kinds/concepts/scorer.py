"""The scorer of concepts. All methods share the test texts' sentence embeddings and neighbours."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.cost import Cost
from benchmark.errors import require_positive
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import Scorer
from benchmark.kinds.concepts import ConceptSettings
from benchmark.progress import progress
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest
from benchmark.storage.hub import Checkpoint

EMBEDDINGS_VERSION = 1


class ConceptScorer(Scorer):
    """Embeds the test texts and finds their neighbours once, for the metrics of meaning."""

    settings: ConceptSettings
    version = 5
    extras = ("shapley",)

    def check_settings(self) -> None:
        require_positive(
            "evaluator",
            shapley_permutations=self.settings.shapley_permutations,
            shapley_examples=self.settings.shapley_examples,
        )

    @cached_property
    def encoder(self) -> Checkpoint:
        """The checkpoint of `evaluator.sentence_encoder`."""
        return Checkpoint.find(self.settings.sentence_encoder, None, self.runtime.cache, "evaluator.sentence_encoder")

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        recipe = super().recipe(extras) | {"encoder": self.encoder.fingerprint}
        if "shapley" in extras:
            recipe["shapley"] = [self.settings.shapley_permutations, self.settings.shapley_examples]
        return recipe

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        texts = subject.examples["text"].tolist()

        def build(folder: Path) -> None:
            np.save(folder / "embeddings.npy", sentence_embeddings(texts, self.encoder, self.runtime))

        key = {"version": EMBEDDINGS_VERSION, "encoder": self.encoder.fingerprint, "texts": digest(texts)}
        entry = self.runtime.cache.get("embeddings", key, build)
        self.embeddings = np.load(entry.path / "embeddings.npy").astype(np.float64)
        self._find_neighbours(subject)
        self.provenance = {"sentence_encoder_revision": self.encoder.fingerprint}
        return {"embeddings": entry.cost}

    def _find_neighbours(self, subject: Any) -> None:
        from benchmark.kinds.concepts.neighbours import find_neighbourhoods

        self.predicted = subject.test.predicted.cpu().numpy()
        self.neighbourhoods = find_neighbourhoods(self.predicted, self.embeddings)

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        from benchmark.kinds.concepts.explained import ExplainedConcepts

        if not np.array_equal(self.predicted, subject.test.predicted.cpu().numpy()):  # a method's own model
            self._find_neighbours(subject)
        return ExplainedConcepts(
            subject,
            explainer,
            explanation,
            self.settings,
            extras,
            embeddings=self.embeddings,
            neighbourhoods=self.neighbourhoods,
        )

    def score(self, *arguments: Any, **options: Any) -> Scores:
        """Score without gradients, since the metrics run the method's decoder and the classifier's top layers."""
        import torch

        with torch.no_grad():
            return super().score(*arguments, **options)


def sentence_embeddings(texts: list[str], encoder: Checkpoint, runtime: Runtime, *, whole: bool = False) -> np.ndarray:
    """Return the unit embedding of each text, computed in batches of similar length.

    A text that is too long for the encoder is cut. With `whole`, it gets the mean of its pieces' embeddings instead.
    """
    from sentence_transformers import SentenceTransformer

    from benchmark.models.excerpts import excerpt_of
    from benchmark.models.pretrained import reading_checkpoint
    from benchmark.runtime.batching import Rows, in_token_batches

    with reading_checkpoint(encoder.path):
        options: dict[str, Any] = {"revision": encoder.commit, "model_kwargs": {"use_kernels": False}}
        model = SentenceTransformer(encoder.source, device=str(runtime.device), **options).float()
    limit, side = model.max_seq_length or model.tokenizer.model_max_length, model.tokenizer.truncation_side

    def pieces_of(text: str) -> list[str]:
        if not whole or len(text) < 2 or len(model.tokenizer(text, verbose=False)["input_ids"]) <= limit:
            return [excerpt_of(text, model.tokenizer, limit, side).text]
        middle = max(text.rfind(" ", len(text) // 4, len(text) // 2 + 1), 0) or len(text) // 2
        return pieces_of(text[:middle]) + pieces_of(text[middle:].lstrip())

    pieces = list(map(pieces_of, texts))
    texts = [piece for own in pieces for piece in own]
    tokens = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length)["input_ids"]
    embedded: dict[int, np.ndarray] = {}

    def process(rows: Rows) -> None:
        batch = [texts[row] for row in rows]
        vectors = model.encode(batch, batch_size=len(rows), normalize_embeddings=True, show_progress_bar=False)
        embedded.update(zip(rows.tolist(), np.asarray(vectors), strict=True))
        advance(len(rows))

    with progress("Embedding texts", len(texts)) as advance:
        in_token_batches([len(ids) for ids in tokens], runtime.batch_tokens, process)
    vectors = np.stack([embedded[row] for row in range(len(texts))])
    if len(texts) == len(pieces):
        return vectors
    sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, pieces[:-1])]))
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


SCORER = ConceptScorer
