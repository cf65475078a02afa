"""A language model under a user's prompt. It answers with label words, or chooses between a target and a foil."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.models.activations import Logits
from benchmark.models.classifier import Attended
from benchmark.models.hooked import Reading, States
from benchmark.models.needs import require_offered
from benchmark.models.prompt import Prompt
from benchmark.models.prompt_template import Ids, PromptTemplate
from benchmark.models.read_out import last_position
from benchmark.models.shapes import Shape
from benchmark.models.template import Text, joined
from benchmark.models.tokens import Batch, Mask, Tokenized
from benchmark.runtime.device import replaced
from benchmark.tasks.classification.classifier import Classifier

STARTS_AT_ONCE = 8  # a text is repeated for each of them, so this bounds the memory


class PromptedClassifier(Classifier):
    """If every label word is one token, the class logits are those tokens' logits.

    Otherwise they are the words' log-probabilities in full. With no label words, they are the whole vocabulary's.
    """

    starts: Sequence[Ids] = ()
    """For label words of several tokens: all that can stand between the prompt and one of their tokens."""

    @cached_property
    def template(self) -> PromptTemplate:
        positions = Shape.of(self.backbone.model.config.to_dict()).positions - self.blueprint.prompt_length
        return PromptTemplate(self._user_prompt, self.tokenizer, self.blueprint.max_length, positions)

    def tokenize(self, texts: Sequence[Text], *, with_spans: bool = False) -> Tokenized:
        return self.template.tokenize(joined(texts), with_spans=with_spans)

    def require(self, needs: Iterable[str], layer: int | None = None) -> None:
        if "activations" in (needs := list(needs)) and self.starts:
            require_offered(["activations"], self.check.lacking)
        with self._next_token_alone():
            super().require(needs, layer)

    def run(self, batch: Batch, layer: int | None = None, *, with_context: bool = False) -> Reading:
        run = super().run
        if not self.starts:
            return run(batch, layer, with_context=with_context)
        logits = self._in_full(lambda starts: run(continued(batch, starts)).logits)
        return Reading(logits[:, :0], logits, None)

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        run = super().from_first_states

        def after(starts: Sequence[Ids]) -> Logits:
            longer = continued(self.backbone.blank(mask), starts)
            more = longer.mask.shape[1] - mask.shape[1]
            given, is_given = F.pad(states, (0, 0, 0, more)), F.pad(mask, (0, more))[..., None]
            given, is_given = (values.repeat_interleave(len(starts), dim=0) for values in (given, is_given))
            with torch.no_grad():
                of_starts = self.first_states(longer)
            return run(given.where(is_given, of_starts), longer.mask)

        return self._in_full(after) if self.starts else run(states, mask)

    def attention(self, batch: Batch) -> Attended:
        """Return the attention under which the answer's first token is chosen."""
        with self._next_token_alone():
            return super().attention(batch)

    def label_probability(self, texts: Sequence[Text], batch_tokens: int = 4096) -> Float[Tensor, "text"]:
        """Return the probability that the model answers each text with one of the label words."""
        if self.starts:
            return self.predict(texts, batch_tokens).exp().sum(dim=1)
        with self.backbone.with_output_layer(self._whole_output):
            return self._for_texts(
                texts,
                len(self.label_tokens),
                lambda batch: self(batch).softmax(dim=1)[:, self.label_tokens],
                batch_tokens,
            ).sum(dim=1)

    @cached_property
    def _user_prompt(self) -> Prompt:
        return Prompt(**self.blueprint.prompt or {})

    def _set_prompt(self) -> None:
        self.prompt = self._user_prompt.template

    def _set_answers(self) -> None:
        words, ids, notes = self._user_prompt.label_words, self.template.label_ids, self.check.notes
        if merging := next(filter(self.template.merges, words), None):
            notes.append(
                f"the label word {merging!r} is scored as a token of its own, though it usually shares one with the "
                "prompt's end. If the prompt ends in a space, move that into the label words."
            )
        whole = self.backbone.model.get_output_embeddings()
        if ids and max(map(len, ids)) == 1:
            self._whole_output = {name: weight.cpu() for name, weight in whole.state_dict().items()}
            self.label_tokens = [token for (token,) in ids]
        elif ids:
            self.starts = sorted({tokens[:length] for tokens in ids for length in range(len(tokens))})
            word, tokens = max(zip(words, ids, strict=True), key=lambda pair: len(pair[1]))
            self.check.lacking["activations"] = (
                f"no one vector decides a label word of several tokens: {word!r} is "
                f"{self.tokenizer.convert_ids_to_tokens(list(tokens))}. Choose model.label_words of one token each"
            )
        self.backbone.keep_label_rows(self.label_tokens or range(whole.out_features))

    def _next_token_alone(self) -> AbstractContextManager[Any]:
        return replaced(self, "starts", ())

    def _in_full(self, after: Callable[[Sequence[Ids]], Logits]) -> Logits:
        """Sum each word's log-probabilities. `after` gives the next token's logits for each text and each start."""
        terms: list[list[Tensor]] = [[] for _ in self.template.label_ids]
        for at in range(0, len(self.starts), STARTS_AT_ONCE):
            starts = self.starts[at : at + STARTS_AT_ONCE]
            logits = after(starts).unflatten(0, (-1, len(starts)))
            by_start = dict(zip(starts, logits.log_softmax(dim=2).unbind(dim=1), strict=True))
            for of_word, ids in zip(terms, self.template.label_ids, strict=True):
                of_word += [by_start[ids[:at]][:, token] for at, token in enumerate(ids) if ids[:at] in by_start]
        return torch.stack([torch.stack(of_word).sum(dim=0) for of_word in terms], dim=1)


def continued(batch: Batch, starts: Sequence[Ids]) -> Batch:
    """Repeat each row with each of `starts` after it. The copies are neighbours, so a decoder computes the row once."""
    more = max(map(len, starts))
    ids, mask, content = (F.pad(values, (0, more)).repeat_interleave(len(starts), dim=0) for values in batch)
    ends = last_position(mask) + 1
    for index, start in enumerate(starts):
        rows = torch.arange(index, len(ids), len(starts), device=ids.device)
        for step, token in enumerate(start):
            ids[rows, ends[rows] + step], mask[rows, ends[rows] + step] = token, True
    return Batch(ids, mask, content)
