"""Unit sentence embeddings of the original texts, computed once for all methods and models."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from benchmark.cost import Cost
from benchmark.models.loading import reading_checkpoint
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.device import Runtime
from benchmark.storage.files import digest
from benchmark.storage.hub import Checkpoint

Embeddings = Float[np.ndarray, "example channel"]
VERSION = 1


def sentence_embeddings(texts: list[str], encoder: Checkpoint, runtime: Runtime) -> tuple[Embeddings, Cost]:
    def build(folder: Path) -> None:
        from sentence_transformers import SentenceTransformer

        with reading_checkpoint(encoder.path):
            options: dict[str, Any] = {"revision": encoder.commit, "model_kwargs": {"use_kernels": False}}
            model = SentenceTransformer(encoder.source, device=str(runtime.device), **options).float()
        tokens = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length)["input_ids"]
        embedded: dict[int, np.ndarray] = {}

        def process(rows: Rows) -> None:
            batch = [texts[row] for row in rows]
            vectors = model.encode(batch, batch_size=len(rows), normalize_embeddings=True, show_progress_bar=False)
            embedded.update(zip(rows.tolist(), np.asarray(vectors), strict=True))
            advance(len(rows))

        with progress("Embedding the test texts", len(texts)) as advance:
            in_token_batches([len(ids) for ids in tokens], runtime.batch_tokens, process)
        np.save(folder / "embeddings.npy", np.stack([embedded[row] for row in range(len(texts))]))

    key = {"version": VERSION, "encoder": encoder.fingerprint, "texts": digest(texts)}
    entry = runtime.cache.get("embeddings", key, build)
    return np.load(entry.path / "embeddings.npy").astype(np.float64), entry.cost
