"""The engine behind every explainer and metric that removes tokens. It edits ids, and never tokenises again."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from benchmark.errors import UserError, require
from benchmark.models.activations import Indices, Logits
from benchmark.models.prefix import PrefixCache, shared_start
from benchmark.models.template import joined
from benchmark.models.tokens import Batch, Tokenized, baseline_id, path_start_id, replacement_id
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.device import replaced
from benchmark.runtime.onednn import frozen_weights
from benchmark.storage.journal import replayed
from benchmark.tasks.datasets.next_token import TARGET, choice_label

Removals = Bool[np.ndarray, "variant token"]
BATCHES_PER_ROUND = 64  # variants are gathered, sorted and run this many batches at a time


class Choice(NamedTuple):
    """The two tokens between which a language model chooses after one prefix. They are that text's two classes."""

    foil: int
    target: int
    label: str


@dataclass
class Engine:
    """Runs a model in batches of at most `batch_tokens`, and counts the sequences that pass through it."""

    classifier: Any
    """A `TextClassifier`. For `Inputs.logits` and `Inputs.perturbed`, any module from a `Batch` to logits does."""
    batch_tokens: int = 4096
    forward_passes: int = 0
    backward_passes: int = 0

    def inputs(self, texts: Sequence[Any], names: Sequence[str] | None = None) -> "Inputs":
        """Take texts or pairs of them. For a model of next tokens, take triples of prefix, target and foil."""
        names = [f"text {row}" for row in range(len(texts))] if names is None else names
        choices = self._choices(texts)
        texts = [prefix.rstrip(" ") for prefix, *_ in texts] if choices else texts
        tokenized = self.classifier.tokenize(texts, with_spans=True)
        for name, length in zip(names, tokenized.lengths, strict=True):
            require(length, f"{name} has no tokens.")
        return Inputs(self, tokenized, list(names), strings=joined(texts), choices=choices)

    def replacement(self, name: str) -> int | None:
        """Return the id that a metric or a search puts for a removed token in this model, or None to delete it."""
        return replacement_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def baseline(self, name: str) -> int | None:
        """Return the id that a method puts for a removed token in this model, or None to delete it."""
        return baseline_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def path_start(self, name: str) -> int:
        """Return the id at which a gradient's path starts in this model."""
        return path_start_id(self.classifier.tokenizer, name, causal=self.classifier.backbone.causal)

    def padded_lengths(self, lengths: Iterable[int], prefix: PrefixCache | None = None) -> list[int]:
        """Return the lengths as the model sees them: with any soft prompt, and with little of a cached prefix."""
        prompt = getattr(self.classifier, "soft_prompt", None)
        whole = [length + (0 if prompt is None else len(prompt)) for length in lengths]
        return list(map(prefix.batched_as, whole)) if prefix else whole

    def prefix_of(self, texts: Tokenized) -> PrefixCache | None:
        return self.classifier.prefix_of(texts) if hasattr(self.classifier, "prefix_of") else None

    def using(self, prefix: PrefixCache | None) -> AbstractContextManager[Any]:
        return replaced(self.classifier.backbone, "prefix", prefix) if prefix else nullcontext()

    def _choices(self, rows: Sequence[Any]) -> list[Choice]:
        template = getattr(self.classifier, "template", None)
        is_next_token = template is not None and not template.prompt.label_words
        are_triples = [not isinstance(row, str) and len(row) == 3 for row in rows]
        require(
            all(are_triples) if is_next_token else not any(are_triples),
            "Give a triple (prefix, target, foil) for each next token, and for a classifier texts or pairs of them.",
        )
        if template is None or not is_next_token:
            return []
        token = template.first_token
        choices = [Choice(token(row[2], row[0]), token(row[1], row[0]), choice_label(*row[1:])) for row in rows]
        for choice in choices:
            require(choice.foil != choice.target, f"Both words of '{choice.label}' begin with the same token.")
        return choices


@dataclass(frozen=True)
class Inputs:
    """Tokenised texts, bound to the model that is to be explained. All that comes back is on the CPU."""

    engine: Engine
    texts: Tokenized
    names: list[str]
    title: str | None = None
    """Of the progress bar. None shows none."""
    strings: list[str] = field(default_factory=list, kw_only=True)
    """The texts as they were written. Inputs that were put together from ids have none."""
    choices: list[Choice] = field(default_factory=list, kw_only=True)
    """One for each text, if next tokens are explained."""

    def __len__(self) -> int:
        return len(self.names)

    def select(self, rows: Sequence[int] | Rows) -> "Inputs":
        columns = {name: values for name in ("names", "strings", "choices") if (values := getattr(self, name))}
        chosen: dict[str, Any] = {name: [values[row] for row in rows] for name, values in columns.items()}
        return replace(self, texts=self.texts.select(rows), **chosen)

    def read_out(self, logits: Logits, rows: Sequence[int] | Rows) -> Logits:
        """Return the class logits, from those that the model gave for these rows."""
        if not self.choices:
            return logits
        return logits.gather(1, torch.tensor([self.choices[row][:2] for row in rows], device=logits.device))

    def explained_classes(self, logits: Logits) -> Indices:
        """Return each text's predicted class. Of next tokens the target is explained, even if the foil wins."""
        return torch.full((len(logits),), TARGET) if self.choices else logits.argmax(dim=1)

    def contrasted(self, logits: Logits, targets: Indices | int) -> Logits:
        """Return logits whose target column is the number to explain, and which give the same probabilities.

        For a sigmoid label and a next token, that number is the target's logit less the other class's.
        """
        is_sigmoid = getattr(self.engine.classifier.blueprint, "output", None) is not None and logits.shape[1] == 2
        if not (self.choices or is_sigmoid):
            return logits
        others = 1 - torch.as_tensor(targets, device=logits.device).expand(len(logits))
        return logits - logits.gather(1, others[:, None])

    def label(self, row: int, target: int) -> str:
        """Return the name of what is explained in a text."""
        return self.choices[row].label if self.choices else self.engine.classifier.blueprint.class_names[target]

    def titled(self, title: str | None) -> "Inputs":
        return replace(self, title=title)

    def progress(self) -> AbstractContextManager[Callable[[int], None]]:
        return progress(self.title, len(self)) if self.title else nullcontext(lambda _: None)

    def logits(self) -> Logits:
        require(len(self), "There is no text to run the model on.")
        intact = (np.zeros((1, length), dtype=bool) for length in self.texts.lengths)
        return torch.cat(list(self.perturbed(intact, 0)))

    def perturbed(
        self, removals: Iterable[Removals], replacement: int | None
    ) -> Iterator[Float[Tensor, "variant class"]]:
        """Yield, text by text, the logits of its variants. A removed token becomes `replacement`; None deletes it.

        Equal variants run once, also those of neighbouring texts. `removals` is read only a little ahead, so
        memory does not grow with the number of texts. If no token is left, the model gets its start token alone.
        """
        known: dict[bytes, Tensor] = {}
        prefix = self.engine.prefix_of(self.texts)
        with self.progress() as advance:
            for texts in self._rounds(removals, replacement):
                owners = {variant: row for row, variants in texts.items() for variant in variants}
                new = {variant: row for variant, row in owners.items() if variant not in known}
                known = {variant: known[variant] for variant in owners if variant in known} | self._run(new, prefix)
                for variants in texts.values():
                    advance(1)
                    yield torch.stack([known[variant] for variant in variants]) if variants else torch.empty(0, 0)

    @torch.no_grad()
    def at_baseline(self, baseline: int) -> Logits:
        """Return the logits with the first states of `baseline` at the content's places, where a path starts.

        Unlike a removal, this does not move the other tokens' positions, or the place where the head reads.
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
        """Call `process` on the intact texts, a batch at a time. Each counts as one forward pass."""

        def run(rows: Rows) -> None:
            process(rows, self.texts.batch(rows, self.engine.classifier.device))
            self.engine.forward_passes += len(rows)
            advance(len(rows))

        with self.progress() as advance:
            in_token_batches(self.engine.padded_lengths(self.texts.lengths), self.engine.batch_tokens, run)

    def require_finite(self, values: Tensor, rows: Sequence[int] | Rows, what: str) -> None:
        """Check a batch, whose first axis follows `rows`."""
        if not (finite := values.isfinite().flatten(1).all(dim=1)).all():
            raise UserError(
                f"The {what} of {self.names[rows[int(finite.int().argmin())]]} are not finite. "
                "Use a wider model.precision (bfloat16 or float32)."
            )

    def _rounds(self, removals: Iterable[Removals], replacement: int | None) -> Iterator[dict[int, list[bytes]]]:
        texts: dict[int, list[bytes]] = {}
        tokens = 0
        for row, (ids, removed) in enumerate(zip(self.texts.ids, removals, strict=True)):
            # A variant is its ids as bytes, each with its token type if there are any, and then any choice's.
            choice = np.array(self.choices[row][:2] if self.choices else (), dtype=np.int32).tobytes()
            pairs = torch.stack([ids, *self.texts.types[row : row + 1]], dim=1).numpy().astype(np.int32)
            if replacement is None:
                texts[row] = [pairs[~gone].tobytes() + choice for gone in removed]
            else:
                blanked = np.concatenate([np.full_like(pairs[:, :1], replacement), pairs[:, 1:]], axis=1)
                texts[row] = [np.where(gone[:, None], blanked, pairs).tobytes() + choice for gone in removed]
            tokens += removed.size
            if tokens >= BATCHES_PER_ROUND * self.engine.batch_tokens:
                yield texts
                texts, tokens = {}, 0
        yield texts

    def _run(self, variants: dict[bytes, int], prefix: PrefixCache | None) -> dict[bytes, Tensor]:
        """Return the logits of variants, each given with the row that it comes from."""
        if not (keys := sorted(variants)):  # a decoder computes once the prefix that neighbours share
            return {}
        step = hashlib.sha256(b"|".join(keys)).hexdigest()[:16]
        logits = replayed(step, lambda: self._logits_of(keys, [variants[key] for key in keys], prefix))
        self.engine.forward_passes += len(keys)
        return dict(zip(keys, logits, strict=True))

    def _empty_text(self) -> Tensor:
        """Return the id and the token type that stand for no text, as a model cannot run on no token."""
        start = self.engine.classifier.tokenizer.bos_token_id
        return torch.tensor([[self.texts.pad_id if start is None else start, 0]])

    @torch.no_grad()
    def _logits_of(self, keys: list[bytes], owners: list[int], prefix: PrefixCache | None) -> Logits:
        engine = self.engine
        width = 1 + bool(self.texts.types)
        numbers = (np.frombuffer(key, np.int32)[: -2 if self.choices else None] for key in keys)
        pairs = [torch.from_numpy(row.astype(np.int64)).view(-1, width) for row in numbers]
        pairs = [row if len(row) else self._empty_text()[:, :width] for row in pairs]
        ids, types = [row[:, 0] for row in pairs], [row[:, 1] for row in pairs if self.texts.types]
        content = [torch.zeros_like(row, dtype=torch.bool) for row in ids]  # no model reads it
        texts = replace(self.texts, ids=ids, content=content, spans=[], types=types)
        found: dict[int, Tensor] = {}
        shared = shared_start(self.texts) if prefix else 0

        def process(rows: Rows) -> None:
            batch, of_texts = texts.batch(rows, engine.classifier.device), [owners[row] for row in rows]
            logits = self.read_out(engine.classifier(batch), of_texts).float().cpu()
            self.require_finite(logits, of_texts, "logits")
            found.update(zip(rows.tolist(), logits, strict=True))

        if prefix and not all(torch.equal(row[:shared], self.texts.ids[0][:shared]) for row in ids):
            prefix = None  # some variant has lost a part of the prompt
        with frozen_weights(engine.classifier.device), engine.using(prefix):
            in_token_batches(engine.padded_lengths(texts.lengths, prefix), engine.batch_tokens, process)
        return torch.stack([found[row] for row in range(len(keys))])
