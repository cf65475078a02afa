"""Run rows of token ids through a model, in batches and with shared starts computed once, and count the passes."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from benchmark.errors import require
from benchmark.models.tokens import Tokenized
from benchmark.runtime import onednn
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.storage.checkpoints import replayed

Row = Int[Tensor, "token"]


@dataclass
class RowRunner:
    """A classifier with a batch size, and a count of the sequences that have passed through it."""

    classifier: Any
    """A `Classifier`. For `Inputs.logits` and `Inputs.perturbed`, any module from a `Batch` to logits does."""
    batch_tokens: int = 4096
    """The most tokens that run in one batch."""
    forward_passes: int = 0
    backward_passes: int = 0

    def log_probabilities(
        self, rows: Sequence[Row], response_lengths: Sequence[int]
    ) -> list[Float[Tensor, "response"]]:
        """Return the log-probability of each of a row's last tokens, given those before it, in float32 on the CPU.

        The model is a language model with its whole vocabulary. Equal rows run once, and so do shared starts. A resumed
        run takes the values from its journal.

        Args:
            rows: Token ids, on the CPU.
            response_lengths: How many of each row's last tokens to score. At least one token must precede them.
        """
        require(
            all(0 < length < len(row) for row, length in zip(rows, response_lengths, strict=True)),
            "A response needs at least one token, and at least one before it.",
        )
        keys = [(row.int().numpy().tobytes(), length) for row, length in zip(rows, response_lengths, strict=True)]
        distinct = dict(sorted(dict(zip(keys, rows, strict=True)).items()))
        if not distinct:
            return []
        step = hashlib.sha256(b"|".join(b"%d:%b" % (length, ids) for ids, length in distinct)).hexdigest()[:16]
        lengths = [length for _, length in distinct]
        values = replayed(step, lambda: self._score_responses(list(distinct.values()), lengths))
        self.forward_passes += len(distinct)
        found = dict(zip(distinct, values, strict=True))
        return [found[key] for key in keys]

    def in_batches(
        self,
        rows: Sequence[Row],
        process: Callable[[Rows], None],
        *,
        reads: Sequence[int] | None = None,
        constant: int | None = None,
    ) -> None:
        """Call `process` with the indices of each batch. It runs them in that order, and changes no weight.

        Args:
            rows: Token ids. A decoder computes the starts that they share once, also across batches.
            process: Runs one batch through the model.
            reads: At how many of its last tokens each row's logits are read, if at more than one.
            constant: For passes with gradients: how many first tokens are the same in all rows, and need no gradient.
        """
        if hasattr(getattr(self.classifier, "backbone", None), "in_batches"):
            self.classifier.backbone.in_batches(
                rows, self.batch_tokens, process, added=self._added_tokens, reads=reads, constant=constant
            )
        else:
            with self.frozen_weights():
                in_token_batches([len(row) for row in rows], self.batch_tokens, process)

    def padded_lengths(self, lengths: Iterable[int]) -> list[int]:
        """Return what rows of these lengths cost in a batch that shares nothing: more with a soft prompt."""
        return [length + self._added_tokens for length in lengths]

    def frozen_weights(self) -> AbstractContextManager[Any]:
        """Promise that no weight changes in the block, which makes products quicker on some CPUs. Wrap whole loops."""
        return onednn.frozen_weights(self.classifier.device)

    @property
    def _added_tokens(self) -> int:
        soft_prompt = getattr(self.classifier, "soft_prompt", None)
        return 0 if soft_prompt is None else len(soft_prompt)

    @torch.no_grad()
    def _score_responses(self, rows: list[Row], lengths: list[int]) -> list[Float[Tensor, "response"]]:
        device = self.classifier.device
        starts = [row[:-1] for row in rows]  # nothing is read after the last token
        texts = Tokenized(starts, [torch.zeros_like(row, dtype=torch.bool) for row in starts], shortened=0, pad_id=0)
        found: dict[int, Tensor] = {}

        def process(chosen: Rows) -> None:
            counts = [lengths[row] for row in chosen]
            batch = texts.batch(chosen, device)
            after = batch.mask.flip(1).cumsum(dim=1).flip(1)  # a token's place, counted from its row's end
            is_read = batch.mask & (after <= torch.tensor(counts, device=device)[:, None])
            logits = self.classifier.run(batch, read=is_read).logits
            tokens = torch.cat([rows[row][-lengths[row] :] for row in chosen]).to(device)
            values = logits.log_softmax(dim=1).gather(1, tokens[:, None])[:, 0].cpu()
            require(
                not values.isnan().any(),
                "The model's logits are not finite. Use a wider model.precision (bfloat16 or float32).",
            )
            found.update(zip(chosen.tolist(), values.split(counts), strict=True))

        self.in_batches(starts, process, reads=lengths)
        return [found[row] for row in range(len(rows))]
