"""What every text classifier can do, however it was built: a template, a hooked model and a read-out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.errors import UserError, require
from benchmark.models import PAIR
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.checking import Check, Checker, telling_texts
from benchmark.models.hooked import Attention, HookedModel, Reading, States
from benchmark.models.needs import require_offered
from benchmark.models.prefix import SHORTEST, PrefixCache, shared_start
from benchmark.models.template import Text, joined, tokenize
from benchmark.models.tokens import Batch, Mask, Tokenized
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.onednn import frozen_weights

# For a classifier that is opened with no data.
SAMPLE_TEXTS = ("Yes", "It was a long story, and not a good one.", "The floods closed the road on Monday. " * 4)
UNKNOWN = "the tokenizer knows few of the texts' words, so the model reads most of them as its unknown token."
CHECKED_AS = {"embeddings": ["gradients"], "relevance": ["gradients", "relevance"]}


@dataclass(frozen=True)
class ClassifierConfig:
    """Everything but the tuned weights."""

    path: str
    commit: str | None
    fingerprint: str
    family: str
    class_names: list[str]
    precision: str
    max_length: int
    tuning: str
    top_layers: int
    prompt_length: int
    seed: int
    with_head: bool = False
    """A decoder has a classification head, and no prompt."""
    paired: bool = False
    lora: dict[str, Any] | None = None
    """The fields of a `Lora` that is merged into the base model."""
    prompted: bool = False
    """A decoder of any architecture answers our prompt. Those of the built-in models do unless `with_head`."""
    prompt: dict[str, Any] | None = field(default=None, kw_only=True)
    """The fields of the user's `Prompt`. `max_length` then counts her text alone."""
    output: int | None = field(default=None, kw_only=True)
    """The one output of a head that is kept: as a score if there is one class, and as a sigmoid if there are two."""
    class_order: list[int] | None = field(default=None, kw_only=True)
    """The trained head's class for each of `class_names`, if it has them in another order."""
    stock_class: bool = field(default=True, kw_only=True)
    """Whether transformers' own classes may stand in for those that saved the checkpoint."""


class Attended(NamedTuple):
    """A soft prompt's positions are included, and come first."""

    weights: list[Attention]
    """One for each block."""
    read_out: Indices
    """The position that the head reads; the first if it pools them all."""
    logits: Logits


class TextClassifier(nn.Module, ABC):
    blueprint: ClassifierConfig
    backbone: HookedModel
    tokenizer: Any
    prompt: str
    label_tokens: Sequence[int] = ()
    soft_prompt: nn.Parameter | None
    device: torch.device
    dtype: torch.dtype
    texts: list[str]
    """Those on which the model is held against its reference."""

    @abstractmethod
    def tuned_modules(self) -> list[nn.Module]: ...

    def tuned_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    @cached_property
    def check(self) -> Check:
        return Check()

    def check_on(self, texts: Sequence[str]) -> None:
        """Choose the texts for `require` among these, or else among some of our own. It then checks anew."""
        samples = [f"{text}{PAIR}{text}" if self.blueprint.paired else text for text in SAMPLE_TEXTS]
        chosen = telling_texts(texts or samples, self.tokenizer.all_special_tokens)
        tokenized = self.tokenize(chosen)
        lengths, content = tokenized.lengths, torch.cat(tokenized.ids)[torch.cat(tokenized.content)].tolist()
        if texts and 2 * content.count(self.tokenizer.unk_token_id) > len(content) and UNKNOWN not in self.check.notes:
            self.check.notes.append(UNKNOWN)
        self.texts = [text if length else samples[1] for text, length in zip(chosen, lengths, strict=True)]
        self.check.offers.clear()
        if lengths[0] == lengths[1]:  # padding would go untried
            self.texts[1] = samples[0] if self.tokenize(samples).lengths[0] != lengths[0] else samples[1]

    def require(self, needs: Iterable[str], layer: int | None = None) -> None:
        """Raise unless the model offers these. Each is held against the reference once, activations at `layer`."""
        check, needs = self.check, dict.fromkeys(["removal", *(one for n in needs for one in CHECKED_AS.get(n, [n]))])
        if "activations" in needs and layer != check.layer:
            check.layer, check.offers = layer, [need for need in check.offers if need != "activations"]
            check.lacking.pop("activations", None)
        for need in needs:
            if need not in check.offers and need not in check.lacking:
                if not hasattr(self, "texts"):
                    self.check_on(())
                check.offers.append(need)  # or the checker's own passes would ask again
                try:
                    Checker(self, self.texts).run(need, layer)
                finally:
                    check.offers.remove(need)
                check.offers += [need] * (need not in check.lacking)
            require_offered([need], check.lacking)

    def adopt(self, check: Check) -> None:
        """Take over what an earlier check of the same model has shown."""
        self.check, self.backbone.by_embeddings = check, check.by_embeddings
        self.backbone.shortcuts -= check.switched_off.keys()

    def tokenize(self, texts: Sequence[Text], *, with_spans: bool = False) -> Tokenized:
        return tokenize(
            self.tokenizer, joined(texts), self.prompt, self._limit, with_spans=with_spans, unread=self._unread
        )

    def encode(self, text: str) -> dict[str, Tensor]:
        """Return the inputs for one text as the tokenizer's own call gives them. Our prompt has only our ids."""
        if self.prompt or self.backbone.own_head is not None:
            batch = self.tokenize([text]).batch([0], self.device)
            types = {} if batch.types is None else {"token_type_ids": batch.types}
            return {"input_ids": batch.ids, "attention_mask": batch.mask.long(), **types}
        inputs = self.tokenizer(*text.split(PAIR, 1), truncation=True, max_length=self._limit, return_tensors="pt")
        return dict(inputs.to(self.device))

    def reference(self, inputs: dict[str, Tensor]) -> Logits:
        """Return the logits of the model's own `forward`, with no shortcut and no padding."""
        self._require_embedded(ids := inputs["input_ids"])
        with self.autocast():
            if self.soft_prompt is not None:
                words = self.backbone.model.get_input_embeddings()(ids)
                embeddings, mask = self._after_soft_prompt(words, inputs["attention_mask"])
                inputs = {"inputs_embeds": embeddings, "attention_mask": mask}
            return self.backbone.reference(inputs)

    def run(self, batch: Batch, layer: int | None = None, *, with_context: bool = False) -> Reading:
        """Return the logits and, from the same pass, the vectors after `layer` blocks."""
        batch, embeddings = self._prepared(batch), None
        if self.soft_prompt is not None:
            embeddings, mask = self._after_soft_prompt(self.embed(batch), batch.mask)
            batch = self.backbone.blank(mask)
        with self.autocast():
            return self.backbone.run(batch, layer, embeddings=embeddings, with_context=with_context)

    def forward(self, batch: Batch) -> Logits:
        return self.run(batch).logits

    def embed(self, batch: Batch) -> States:
        """Return the word embeddings, with what a pair's second text adds to them."""
        batch = self._prepared(batch)
        embeddings = self.backbone.model.get_input_embeddings()(batch.ids)
        if batch.types is None or (shift := self.backbone.second_segment_shift()) is None:
            return embeddings
        return embeddings + (batch.types == 1)[..., None] * shift

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        """As `run`, from what `embed` returns."""
        with self.autocast():
            return self.backbone.read(*self._after_soft_prompt(embeddings, mask), layer, with_context=with_context)

    def first_states(self, batch: Batch) -> States:
        """Return, in float32, what the first block receives for the batch's tokens. Attributions refer to these."""
        self.require(["gradients"])
        if self.backbone.entry != 0:
            return self.embed(batch).float()
        with self.autocast():
            if self.soft_prompt is None:
                return self.backbone.enter(self._prepared(batch)).float()
            states = self.backbone.first_states(*self._after_soft_prompt(self.embed(batch), batch.mask))
        return states[:, self.blueprint.prompt_length :].float()

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        states = states.to(self.backbone.model.get_input_embeddings().weight.dtype)
        with self.autocast():
            if self.soft_prompt is not None:
                prompt = self.backbone.first_states(*self._after_soft_prompt(states[:, :0], mask[:, :0]))
                states, mask = torch.cat([prompt, states], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)
            return self.backbone.from_first_states(states, mask)

    def attention(self, batch: Batch) -> Attended:
        self.require(["attention"])
        with self.backbone.recording_attention() as weights:
            logits = self(batch)
        read_out = self.backbone.read_out(self._prepared(batch).mask)
        return Attended(weights, read_out + self.blueprint.prompt_length, logits)

    def predict(self, texts: Sequence[Text], batch_tokens: int = 4096) -> Logits:
        """Return the class logits of new texts, or of pairs of them."""
        return self._for_texts(texts, len(self.blueprint.class_names), self, batch_tokens)

    def hidden(self, texts: Sequence[Text], layer: int, batch_tokens: int = 4096) -> Hidden:
        """Return the vectors of new texts after `layer` blocks, as a concept method encodes them."""
        blocks = len(self.backbone.blocks)
        require(not blocks or 1 <= layer <= blocks, f"layer must be from 1 to {blocks}.")
        self.require(["activations"], layer)
        width = self.backbone.config.hidden_size
        return self._for_texts(texts, width, lambda batch: self.run(batch, layer).hidden, batch_tokens)

    def predict_edited(
        self, texts: Sequence[Text], layer: int, edit: Callable[[Hidden], Hidden], batch_tokens: int = 4096
    ) -> Logits:
        """As `predict`, but `edit` changes each text's vector after `layer` blocks, in its place in the text."""

        def logits(batch: Batch) -> Logits:
            hidden, _, context = self.run(batch, layer, with_context=layer < len(self.backbone.blocks))
            edited = edit(hidden.float()).to(hidden.dtype)
            with self.autocast():
                if context is None:
                    return self.backbone.isolated(edited, layer)
                return self.backbone.in_context(edited, context.padded_left(), layer)

        self.require(["activations"], layer)
        return self._for_texts(texts, len(self.blueprint.class_names), logits, batch_tokens)

    def prefix_of(self, texts: Tokenized) -> PrefixCache | None:
        """Return an empty cache for the prompt's start, if these texts share enough of one and the model can use it."""
        if not self.backbone.caches_prefixes or (length := shared_start(texts)) < SHORTEST:
            return None
        return PrefixCache(length + (0 if self.soft_prompt is None else len(self.soft_prompt)))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    @torch.no_grad()
    def _for_texts(self, texts: Sequence[Text], width: int, read: Callable[[Batch], Tensor], budget: int) -> Tensor:
        tokenized = self.tokenize(texts)
        found: dict[int, Tensor] = {}

        def process(rows: Rows) -> None:
            found.update(zip(rows, read(tokenized.batch(rows, self.device)).float(), strict=True))

        with frozen_weights(self.device):
            in_token_batches(tokenized.lengths, budget, process)
        return (
            torch.stack([found[row] for row in sorted(found)]) if found else torch.empty(0, width, device=self.device)
        )

    @property
    def _limit(self) -> int:
        longest = self.blueprint.max_length
        return min(longest, self.backbone.positions or longest) - self.blueprint.prompt_length

    @property
    def _unread(self) -> int | None:
        """A decoder's head reads the last token that is not padding, even if the text itself ends in padding."""
        is_ours = self.prompt or self.backbone.own_head is not None
        has_head = self.backbone.causal and (self.blueprint.with_head or not is_ours)
        return getattr(self.backbone.config, "pad_token_id", None) if has_head else None

    def _prepared(self, batch: Batch) -> Batch:
        """Complete a batch that was put together by hand. A pair's second text then starts after the separator."""
        self._require_embedded(batch.ids)
        has_types = self.blueprint.paired and not self.prompt and "token_type_ids" in self.tokenizer.model_input_names
        if batch.types is None and has_types:
            is_separator = batch.ids == self.tokenizer.sep_token_id
            batch = Batch(*batch).with_types((is_separator.cumsum(dim=1) > is_separator).long())
        return batch.without_closing(self._unread)

    def _require_embedded(self, ids: Tensor) -> None:
        if (rows := getattr(self.backbone.config, "vocab_size", None)) and (token := int(ids.max())) >= rows:
            raise UserError(
                f"The tokenizer has the token {self.tokenizer.convert_ids_to_tokens(token)!r} (id {token}), but the "
                f"model embeds only {rows} tokens. Save the model with the tokenizer that it was trained with, or "
                "call resize_token_embeddings and train it."
            )

    def _after_soft_prompt(self, embeddings: States, mask: Mask) -> tuple[States, Mask]:
        if self.soft_prompt is None:
            return embeddings, mask
        prompt = self.soft_prompt.to(embeddings.dtype).expand(len(embeddings), -1, -1)
        return torch.cat([prompt, embeddings], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)
