"""The controls of source scores, which never run the model under study."""

from typing import Any

import numpy as np

from benchmark.kinds.concepts.scorer import sentence_embeddings
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.sources.base import SourceMethod
from benchmark.methods.sources.settings import SimilaritySettings
from benchmark.models.responses import ByStatement, Response
from benchmark.models.words import WORD
from benchmark.storage.hub import Checkpoint


class RandomSources(SourceMethod):
    """Normal noise. It has the mean 0, or its sums would tell how many sources a mask keeps."""

    def score_sources(self, response: Response) -> ByStatement:
        return self.generator(response.ids).normal(size=(len(response.starts), len(response.context)))


class SourcePosition(SourceMethod):
    """The i-th source from the start scores 1 / i."""

    uses_seed = False

    def score_sources(self, response: Response) -> ByStatement:
        return np.tile(1 / np.arange(1, len(response.context) + 1), (len(response.starts), 1))


class WordOverlap(SourceMethod):
    """The share of the statement's distinct words that a source has, ignoring letter case and punctuation."""

    uses_seed = False

    def score_sources(self, response: Response) -> ByStatement:
        def words(text: str) -> set[str]:
            return {"".join(filter(str.isalnum, word)) for word in WORD.findall(text.casefold())} - {""}

        sources = list(map(words, response.sources))
        statements = map(words, response.statements)
        return np.array([[len(own & source) / max(1, len(own)) for source in sources] for own in statements])


class Similarity(SourceMethod):
    """The cosine between the sentence embeddings of the statement and of a source. A long one is embedded in pieces."""

    settings: SimilaritySettings
    uses_seed = False

    def inputs(self, subject: Any) -> tuple[Any, Any]:
        self.runtime = subject.task.runtime
        return super().inputs(subject)

    def explain(self, inputs: Any, targets: Any = None) -> TokenScores:
        """Embed all sources and statements together, and then score each response."""
        texts = sorted({text.strip() for response in inputs for text in (*response.sources, *response.statements)})
        encoder = Checkpoint.find(
            str(self.settings.encoder), self.settings.revision, self.runtime.cache, "method.encoder"
        )
        self.embeddings = dict(zip(texts, sentence_embeddings(texts, encoder, self.runtime, whole=True), strict=True))
        return super().explain(inputs, targets)

    def score_sources(self, response: Response) -> ByStatement:
        statements, sources = (
            np.array([self.embeddings[text.strip()] for text in texts])
            for texts in (response.statements, response.sources)
        )
        return statements @ sources.T
