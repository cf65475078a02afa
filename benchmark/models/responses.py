"""A language model's response to a question about a context, and how probable it is when sources are deleted.

A *mask* is true at the sources that are kept. The rest of the context is tokenised again, and the response's token ids
stay fixed. What the model has written or scored is kept on disk, so no method, metric or later cell repeats a pass.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import DynamicCache, GenerationConfig

from benchmark.cost import work_clock
from benchmark.models.hooks import on_input
from benchmark.models.pretrained import quiet
from benchmark.models.read_out import ReadOut
from benchmark.models.removal import Engine, Inputs
from benchmark.models.sentences import SplitText
from benchmark.models.template import Encoding, PromptTemplate
from benchmark.models.tokens import Batch, Tokenized
from benchmark.runtime.contexts import replaced
from benchmark.storage.checkpoints import journaling
from benchmark.storage.files import digest, inherit_permissions, read_json, write_json

Masks = Bool[np.ndarray, "mask source"]
ByStatement = Float[np.ndarray, "statement source"]
MASKS_AT_ONCE = 512  # a stopped run loses at most so many passes
QUERIES_AT_ONCE = 64  # rows of attention weights that are held together
LOWEST_LOG_PROBABILITY = -1e4  # a model may rule a token out


def mask_names(masks: Masks) -> list[str]:
    """Return the name under which each mask's pass is remembered."""
    return [np.packbits(mask).tobytes().hex() for mask in masks]


class Written(NamedTuple):
    """The text of a response, with its tokens."""

    text: str
    ids: list[int]
    ends: list[int]
    """Where each token ends in the text."""
    is_cut: bool = False
    """Whether the model would have gone on."""


@dataclass
class Responder:
    """A language model with a prompt that takes a context and a question."""

    engine: Engine
    max_new_tokens: int
    stops_at_line_end: bool = False
    """Whether a response ends with its first line, after which a base model would invent further questions."""
    folder: Path | None = None
    """Keeps the responses and passes of this one model. With None, nothing is kept."""

    @property
    def template(self) -> PromptTemplate:
        return self.engine.classifier.template

    def write(self, context: str, question: str) -> Written:
        """Return the model's greedy response, without its closing token."""
        prompt = self.template.encode_context(context, question).ids.tolist()
        key = ["response", prompt, self.max_new_tokens, self.stops_at_line_end]
        if known := self.recall(key):
            return Written(**known)
        ids, is_cut = self._generate(prompt, min(self.max_new_tokens, self.template.positions - len(prompt)))
        prefixes = [self._decode(ids[:length]) for length in range(len(ids), 0, -1)]
        ends = np.minimum.accumulate(list(map(len, prefixes)))[::-1]  # a part of a character may decode to several
        written = Written(self._decode(ids), ids, ends.tolist(), is_cut)
        self.remember(key, written._asdict())
        return written

    def recall(self, key: Any) -> dict[str, Any]:
        """Return what was last remembered under `key`, or nothing."""
        with suppress(OSError, ValueError):
            return dict(read_json(self.folder / f"{digest(key)}.json")) if self.folder else {}
        return {}

    def remember(self, key: Any, values: dict[str, Any]) -> None:
        """Store plain values under `key`. Of two processes the later wins, which only costs the other's passes."""
        if self.folder:
            file = self.folder / f"{digest(key)}.json"
            write_json(file, values)
            inherit_permissions(self.folder.parent, self.folder, file)

    def _decode(self, ids: list[int]) -> str:
        return str(self.template.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _generate(self, prompt: list[int], limit: int) -> tuple[list[int], bool]:
        """Return at most `limit` new tokens from the model's own `generate`, and whether the limit ended them."""
        backbone = self.engine.classifier.backbone
        model = backbone.model
        named = [*np.ravel(model.generation_config.eos_token_id), self.template.tokenizer.eos_token_id]
        closing = [int(token) for token in named if token is not None]

        def has_line_end(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            line = self._decode(ids[0, len(prompt) :].tolist()).lstrip() if self.stops_at_line_end else ""
            return torch.tensor(["\n" in line], device=ids.device)

        # In place of the checkpoint's own settings, which may sample or punish repetition.
        greedy = GenerationConfig(max_new_tokens=limit, do_sample=False, eos_token_id=closing or None, pad_token_id=0)
        row = torch.tensor([prompt], device=model.device)
        with ExitStack() as stack, quiet(), replaced(model, "generation_config", greedy):
            for module in backbone.current_head:  # it is float32
                stack.enter_context(on_input(module, Tensor.float))
            whole = model.generate(row, attention_mask=torch.ones_like(row), stopping_criteria=[has_line_end])
        ids = whole[0, len(prompt) :].tolist()
        ends_line = bool(has_line_end(whole))
        if ids[-1] in closing or (ends_line and not self._decode(ids[-1:]).strip()):
            return ids[:-1], False
        return ids, not ends_line


@dataclass(frozen=True, eq=False)
class Response:
    """One response, with the context and the question that it answers, and the model that explains it.

    Args:
        responder: The model with its prompt.
        name: What error messages call it.
        context: The context, whose parts are the sources.
        question: The question.
        written: The response's text and tokens.
        starts: Where each statement starts in that text. It ends where the next one starts.
    """

    responder: Responder
    name: str
    context: SplitText
    question: str
    written: Written
    starts: list[int]
    borrowed: dict[str, float] = field(default_factory=dict, init=False)
    """For each mask that this object was asked about, the seconds that an earlier pass has saved it."""

    @classmethod
    def by_sentence(
        cls, responder: Responder, name: str, context: SplitText, question: str, written: Written, language: str
    ) -> "Response":
        """Return a response whose statements are its sentences. Each ends with the token of its last character."""
        sentence_ends = [end for _, end in SplitText.of_sentences(written.text, language).spans[:-1]]
        starts = {min((at for at in written.ends if at >= end), default=0) for end in sentence_ends}
        return cls(responder, name, context, question, written, sorted({0, *starts} - {written.ends[-1]}))

    @property
    def sources(self) -> list[str]:
        return self.context.parts

    @property
    def statements(self) -> list[str]:
        """The statements' texts, with the spaces before them."""
        return [self.written.text[start:end] for start, end in pairwise([*self.starts, None])]

    @cached_property
    def bounds(self) -> list[int]:
        """The index of each statement's first token, and then the number of tokens."""
        ends = self.written.ends
        return [*(int(np.searchsorted(ends, start, side="right")) if start else 0 for start in self.starts), len(ends)]

    @property
    def lengths(self) -> Int[np.ndarray, "statement"]:
        """The tokens of each statement."""
        return np.diff(self.bounds)

    @cached_property
    def ids(self) -> Int[Tensor, "token"]:
        """The whole prompt, and then the response."""
        return self._row(self._prompt)

    @cached_property
    def source_of_token(self) -> Int[np.ndarray, "token"]:
        """For each token of the prompt, the source in which or before which it starts; -1 outside the context."""
        ends = [end for _, end in self.context.spans[:-1]]
        sources = np.searchsorted(ends, self._prompt.spans[:, 0], side="right")
        return np.where(self._prompt.content, sources, -1)

    def random_masks(self, count: int, stream: int) -> Masks:
        """Return masks that keep each source with probability 0.5. Each `stream` is independent of every method's."""
        generator = np.random.default_rng(np.random.SeedSequence(self.ids.tolist(), spawn_key=[stream]))
        return generator.random((count, len(self.context))) < 0.5

    def log_probabilities(self, masks: Masks) -> Float[np.ndarray, "mask statement"]:
        """Return ℓ: each statement's log-probability given the kept sources, the question and all that precedes it."""
        responder, context = self.responder, self.context
        key = ["passes", context.text, context.spans, self.question, self.written.ids]
        known = responder.recall(key)
        names = mask_names(masks)
        for name in (known.keys() & names) - self.borrowed.keys():
            self.borrowed[name] = known[name]["seconds"]
            responder.engine.forward_passes += 1
        # In order, so that masks with the same start run together.
        new = sorted({name: mask for name, mask in zip(names, masks, strict=True) if name not in known}.items())
        for first in range(0, len(new), MASKS_AT_ONCE):
            part, start = dict(new[first : first + MASKS_AT_ONCE]), work_clock()
            texts = (context.keeping(mask) for mask in part.values())
            rows = [self._row(responder.template.encode_context(text, self.question)) for text in texts]
            with journaling(None):
                found = responder.engine.log_probabilities(rows, [len(self.written.ids)] * len(rows))
            seconds = (work_clock() - start) / len(rows)
            for name, values in zip(part, found, strict=True):
                known[name] = {"seconds": seconds, "values": values.clamp(min=LOWEST_LOG_PROBABILITY).tolist()}
                self.borrowed[name] = 0.0
            responder.remember(key, known)
        return np.add.reduceat([known[name]["values"] for name in names], self.bounds[:-1], axis=1)

    def log_odds(self, masks: Masks) -> Float[np.ndarray, "mask statement"]:
        """Return f = log(p / (1 − p)) of each statement's probability, which is finite even where that rounds to 1."""
        values = self.log_probabilities(masks).clip(max=-1e-12)
        return values - np.log(-np.expm1(values))

    @torch.no_grad()
    def is_greedy(self, mask: Bool[np.ndarray, "source"]) -> bool:
        """Return whether the model, with these sources and after the earlier text, would write the statements."""
        responder, engine = self.responder, self.responder.engine
        row = self._row(responder.template.encode_context(self.context.keeping(mask), self.question))
        tokens = self.written.ids[self.bounds[0] :]
        key = ["greedy", row.tolist(), tokens]
        if not (known := responder.recall(key)):
            ids = row[None, :-1].to(engine.classifier.device)
            real = torch.ones_like(ids, dtype=torch.bool)
            with engine.frozen_weights():
                logits = engine.classifier.run(
                    Batch(ids, real, real), read=real.cumsum(dim=1).flip(1) <= len(tokens)
                ).logits
            responder.remember(key, known := {"is_greedy": logits.argmax(dim=1).tolist() == tokens})
        return bool(known["is_greedy"])

    @contextmanager
    def as_text(self, statement: int, *, of_logits: bool = False) -> Iterator[Inputs]:
        """Yield the prompt as one text whose own tokens are the context, and have the model give one score for it.

        That score is the statement's log-probability or, with `of_logits`, the sum of its tokens' logits.
        """
        engine = self.responder.engine
        first, last = self.bounds[statement : statement + 2]
        content = F.pad(torch.from_numpy(self._prompt.content), (0, last - 1))  # nothing is read after the last token
        spans = np.pad(self._prompt.spans, ((0, last - 1), (0, 0)))
        texts = Tokenized([self.ids[: len(content)]], [content], shortened=0, pad_id=0, spans=[spans])
        read_out = ReadOut(statement=tuple(self.written.ids[first:last]), of_logits=of_logits)
        with replaced(engine.classifier, "read_out", read_out):
            yield Inputs(engine, texts, [self.name], strings=[self.context.text])

    @torch.no_grad()
    def attention(self) -> Float[Tensor, "statement source head"]:
        """Return each head's attention to each source, as a mean over the positions that predict a statement's tokens.

        The prompt runs first, and leaves its keys. So only those positions' weights are ever formed.
        """
        engine = self.responder.engine
        classifier, backbone = engine.classifier, engine.classifier.backbone
        classifier.require(["attention"])
        ids = self.ids[None, :-1].to(classifier.device)
        first = len(self.source_of_token) - 1
        members = torch.from_numpy(self.source_of_token[:, None] == np.arange(len(self.context))).float()
        members = F.pad(members, (0, 0, 0, len(self.written.ids))).to(classifier.device)
        by_token = []
        with classifier.autocast(), engine.frozen_weights():
            cache = DynamicCache(config=backbone.config)
            backbone.trunk(ids[:, :first], **backbone._using(cache))
            for start in range(first, ids.shape[1], QUERIES_AT_ONCE):
                stop = min(start + QUERIES_AT_ONCE, ids.shape[1])
                with backbone.recording_attention() as blocks:
                    backbone.trunk(ids[:, cache.get_seq_length() : stop], **backbone._using(cache))
                with torch.autocast(classifier.device.type, enabled=False):
                    # A block with a sliding window has only the latest keys.
                    sums = [own[0, :, start - stop :].float() @ members[stop - own.shape[3] : stop] for own in blocks]
                by_token.append(torch.cat(sums).permute(1, 2, 0).cpu())
        engine.forward_passes += 1
        weights = torch.cat(by_token)
        return torch.stack([weights[start:stop].mean(dim=0) for start, stop in pairwise(self.bounds)])

    def afresh(self) -> "Response":
        """Return a copy that has borrowed no pass yet, on which one method's cost is counted."""
        return replace(self)

    @cached_property
    def _prompt(self) -> Encoding:
        return self.responder.template.encode_context(self.context.text, self.question)

    def _row(self, prompt: Encoding) -> Int[Tensor, "token"]:
        return torch.tensor([*prompt.ids.tolist(), *self.written.ids])
