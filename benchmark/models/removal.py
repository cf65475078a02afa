"""Run a model on texts with tokens removed, for every explainer and metric that does so.

It edits token ids, and never tokenises again. A *variant* is a text with some of its tokens removed.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from benchmark.errors import UserError, require
from benchmark.models.activations import Indices, Logits
from benchmark.models.prompt import TARGET_CLASS, choice_label
from benchmark.models.rows import RowRunner
from benchmark.models.template import PromptTemplate
from benchmark.models.texts import join_pairs
from benchmark.models.tokens import Batch, Tokenized, baseline_id, path_start_id, replacement_id
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.storage.checkpoints import replayed

Removals = Bool[np.ndarray, "variant token"]
Variant = bytes
"""Int32 numbers: each token's id, followed by its type if there are types, and at the end any `Choice`'s two ids."""
BATCHES_PER_ROUND = 64  # variants are gathered, sorted and run this many batches at a time


class Choice(NamedTuple):
    """The two tokens between which a language model chooses after one prefix. They are that text's two classes."""

    foil: int
    target: int
    label: str


class Engine(RowRunner):
    """A model with a batch size and a count of its passes, which turns texts into `Inputs`."""

    def inputs(self, texts: Sequence[Any], names: Sequence[str] | None = None) -> "Inputs":
        """Tokenise texts or pairs, or for a model of next tokens, triples of prefix, target and foil.

        Error messages call the texts by their `names`, or else by their numbers.
        """
        names = [f"text {row}" for row in range(len(texts))] if names is None else names
        choices = self._choices(texts)
        if choices:
            texts = [prefix.rstrip(" ") for prefix, *_ in texts]
        tokenized = self.classifier.tokenize(texts, with_spans=True)
        for name, length in zip(names, tokenized.lengths, strict=True):
            require(length, f"{name} has no tokens.")
        return Inputs(self, tokenized, list(names), strings=join_pairs(texts), choices=choices)

    def replacement(self, name: str) -> int | None:
        """Return the id that a metric or a search puts for a removed token in this model, or None to delete it."""
        return replacement_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def baseline(self, name: str) -> int | None:
        """Return the id that a method puts for a removed token in this model, or None to delete it."""
        return baseline_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def path_start(self, name: str) -> int:
        """Return the id at which a path of integrated gradients starts in this model."""
        return path_start_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def _choices(self, rows: Sequence[Any]) -> list[Choice]:
        """Return each row's choice if the model explains next tokens, and else none."""
        template = self.classifier.template
        is_next_token = isinstance(template, PromptTemplate) and not template.prompt.label_words
        are_triples = [not isinstance(row, str) and len(row) == 3 for row in rows]
        require(
            all(are_triples) if is_next_token else not any(are_triples),
            "Give a triple (prefix, target, foil) for each next token, and for a classifier texts or pairs of them.",
        )
        if not is_next_token:
            return []
        choices = [
            Choice(template.first_token(foil, prefix), template.first_token(target, prefix), choice_label(target, foil))
            for prefix, target, foil in rows
        ]
        for choice in choices:
            require(choice.foil != choice.target, f"Both words of '{choice.label}' begin with the same token.")
        return choices


@dataclass(frozen=True)
class Inputs:
    """Tokenised texts, bound to the model that is to be explained. All that comes back is on the CPU.

    Args:
        engine: The model, with its batch size and its count of passes.
        texts: The texts' token ids.
        names: What error messages call each text.
        title: The title of the progress bar. None shows no bar.
        strings: The texts as they were written.
        choices: Each text's target and foil, if next tokens are explained.
    """

    engine: Engine
    texts: Tokenized
    names: list[str]
    title: str | None = None
    _: KW_ONLY
    strings: list[str] = field(default_factory=list)
    """The texts as they were written. Inputs that were put together from ids have none."""
    choices: list[Choice] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.names)

    def select(self, rows: Sequence[int] | Rows) -> "Inputs":
        """Return some of the texts.

        Args:
            rows: Their indices, in the order wanted.
        """
        chosen: dict[str, Any] = {}
        for name in ("names", "strings", "choices"):
            if column := getattr(self, name):
                chosen[name] = [column[row] for row in rows]
        return replace(self, texts=self.texts.select(rows), **chosen)

    def titled(self, title: str | None) -> "Inputs":
        """Return the same texts with another progress bar.

        Args:
            title: The bar's title. None shows no bar.
        """
        return replace(self, title=title)

    def progress(self) -> AbstractContextManager[Callable[[int], None]]:
        """Show the progress bar for the block, and yield a function that advances it by a number of texts."""
        return progress(self.title, len(self)) if self.title else nullcontext(lambda _: None)

    def read_out(self, logits: Logits, rows: Sequence[int] | Rows) -> Logits:
        """Return class logits: for next tokens those of each text's foil and target, and else `logits` themselves.

        Args:
            logits: The model's output for a batch.
            rows: The index of the text that each row of the batch comes from.
        """
        if not self.choices:
            return logits
        return logits.gather(1, torch.tensor([self.choices[row][:2] for row in rows], device=logits.device))

    def explained_classes(self, logits: Logits) -> Indices:
        """Return the class to explain in each text: the predicted one, or a next token's target even if the foil wins.

        Args:
            logits: The class logits of the intact texts.
        """
        return torch.full((len(logits),), TARGET_CLASS) if self.choices else logits.argmax(dim=1)

    def contrasted(self, logits: Logits, targets: Indices | int) -> Logits:
        """Return logits with the same probabilities, whose target column is the number to explain.

        For a sigmoid label and for a next token, that is the target's logit minus the other class's.

        Args:
            logits: Class logits.
            targets: The class to explain, for each row or for all.
        """
        is_sigmoid = getattr(self.engine.classifier.config, "output", None) is not None and logits.shape[1] == 2
        if not (self.choices or is_sigmoid):
            return logits
        others = 1 - torch.as_tensor(targets, device=logits.device).expand(len(logits))
        return logits - logits.gather(1, others[:, None])

    def label(self, row: int, target: int) -> str:
        """Return the name of what is explained in one text.

        Args:
            row: The text's index.
            target: The class that is explained.
        """
        return self.choices[row].label if self.choices else self.engine.classifier.config.class_names[target]

    def logits(self) -> Logits:
        """Return the class logits of the intact texts."""
        require(len(self), "There is no text to run the model on.")
        intact = (np.zeros((1, length), dtype=bool) for length in self.texts.lengths)
        return torch.cat(list(self.perturbed(intact, 0)))

    def perturbed(
        self, removals: Iterable[Removals], replacement: int | None
    ) -> Iterator[Float[Tensor, "variant class"]]:
        """Yield, text by text, the class logits of its variants: its copies with some tokens removed.

        Equal variants run once, also those of neighbouring texts. If no token is left, the model gets its start token
        alone.

        Args:
            removals: For each text a boolean array of variants by tokens, which is true where a token is removed. It is
                read only a little ahead, so memory does not grow with the number of texts.
            replacement: The id that takes a removed token's place. None deletes the token.
        """
        known: dict[Variant, Tensor] = {}
        with self.progress() as advance:
            for variants_by_row in self._rounds(removals, replacement):
                row_of = {variant: row for row, variants in variants_by_row.items() for variant in variants}
                new = {variant: row for variant, row in row_of.items() if variant not in known}
                known = {variant: known[variant] for variant in row_of if variant in known} | self._run(new)
                for variants in variants_by_row.values():
                    advance(1)
                    yield torch.stack([known[variant] for variant in variants]) if variants else torch.empty(0, 0)

    @torch.no_grad()
    def at_baseline(self, baseline: int) -> Logits:
        """Return the class logits at the start of a path of integrated gradients.

        The text's own tokens get the first states of the baseline. Unlike a removal, this does not move the other
        tokens' positions, or the place where the head reads.

        Args:
            baseline: The id of the baseline token.
        """
        classifier = self.engine.classifier
        logits: dict[int, Tensor] = {}

        def process(rows: Rows, batch: Batch) -> None:
            start = classifier.first_states(batch._replace(ids=batch.ids.masked_fill(batch.content, baseline)))
            states = start.where(batch.content[..., None], classifier.first_states(batch))
            found = self.read_out(classifier.from_first_states(states, batch.mask), rows)
            logits.update(zip(rows, found.cpu(), strict=True))

        self.in_batches(process)
        return torch.stack([logits[row] for row in range(len(self))])

    def in_batches(self, process: Callable[[Rows, Batch], None]) -> None:
        """Go through the intact texts a batch at a time. Each text counts as one forward pass.

        Args:
            process: Is called with the indices of a batch's texts, and the batch.
        """

        def run(rows: Rows) -> None:
            process(rows, self.texts.batch(rows, self.engine.classifier.device))
            self.engine.forward_passes += len(rows)
            advance(len(rows))

        with self.progress() as advance:
            in_token_batches(self.engine.padded_lengths(self.texts.lengths), self.engine.batch_tokens, run)

    def require_finite(self, values: Tensor, rows: Sequence[int] | Rows, what: str) -> None:
        """Raise an error that names the text, if a batch holds NaN or infinity.

        Args:
            values: A tensor whose first axis is the batch.
            rows: The index of the text that each row of the batch comes from.
            what: The values' name in the message, in the plural.
        """
        finite = values.isfinite().flatten(1).all(dim=1)
        if not finite.all():
            raise UserError(
                f"The {what} of {self.names[rows[int(finite.int().argmin())]]} are not finite. "
                "Use a wider model.precision (bfloat16 or float32)."
            )

    def _rounds(self, removals: Iterable[Removals], replacement: int | None) -> Iterator[dict[int, list[Variant]]]:
        """Yield the variants of a few texts at a time, by each text's row."""
        variants: dict[int, list[Variant]] = {}
        tokens = 0
        for row, (ids, removed) in enumerate(zip(self.texts.ids, removals, strict=True)):
            choice = np.array(self.choices[row][:2] if self.choices else (), dtype=np.int32).tobytes()
            columns = [ids, self.texts.types[row]] if self.texts.types else [ids]
            intact = torch.stack(columns, dim=1).numpy().astype(np.int32)
            if replacement is None:
                variants[row] = [intact[~gone].tobytes() + choice for gone in removed]
            else:
                blank = np.concatenate([np.full_like(intact[:, :1], replacement), intact[:, 1:]], axis=1)
                variants[row] = [np.where(gone[:, None], blank, intact).tobytes() + choice for gone in removed]
            tokens += removed.size
            if tokens >= BATCHES_PER_ROUND * self.engine.batch_tokens:
                yield variants
                variants = {}
                tokens = 0
        yield variants

    def _run(self, row_of: dict[Variant, int]) -> dict[Variant, Tensor]:
        """Return the logits of these variants. A resumed run takes them from its journal."""
        variants = sorted(row_of)
        if not variants:
            return {}
        step = hashlib.sha256(b"|".join(variants)).hexdigest()[:16]
        logits = replayed(step, lambda: self._logits_of(variants, [row_of[variant] for variant in variants]))
        self.engine.forward_passes += len(variants)
        return dict(zip(variants, logits, strict=True))

    def _as_texts(self, variants: list[Variant]) -> Tokenized:
        """Return the variants as tokenised texts. An empty one gets the start token, since a model needs one token."""
        width = 2 if self.texts.types else 1
        tables = []
        for variant in variants:
            numbers = np.frombuffer(variant, np.int32)[: -2 if self.choices else None]
            if not len(numbers):
                start = self.engine.classifier.tokenizer.bos_token_id
                numbers = np.array([self.texts.pad_id if start is None else start, 0][:width])
            tables.append(torch.from_numpy(numbers.astype(np.int64)).view(-1, width))
        ids = [table[:, 0] for table in tables]
        types = [table[:, 1] for table in tables] if self.texts.types else []
        content = [torch.zeros_like(row, dtype=torch.bool) for row in ids]  # no model reads it
        return replace(self.texts, ids=ids, content=content, spans=[], types=types)

    @torch.no_grad()
    def _logits_of(self, variants: list[Variant], text_rows: list[int]) -> Logits:
        """Run the model on variants. `text_rows` has the text that each comes from."""
        engine = self.engine
        texts = self._as_texts(variants)
        found: dict[int, Tensor] = {}

        def process(rows: Rows) -> None:
            of_texts = [text_rows[row] for row in rows]
            output = engine.classifier(texts.batch(rows, engine.classifier.device))
            logits = self.read_out(output, of_texts).float().cpu()
            self.require_finite(logits, of_texts, "logits")
            found.update(zip(rows.tolist(), logits, strict=True))

        engine.in_batches(texts.ids, process)
        return torch.stack([found[row] for row in range(len(variants))])
