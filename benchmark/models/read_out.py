"""The read-out: which numbers of a model's output are the class logits. Methods and metrics see only these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.errors import InapplicableError
from benchmark.models.activations import Indices, Logits
from benchmark.models.template import TokenIds
from benchmark.models.tokens import Batch, Mask, Tokenizer

STARTS_AT_ONCE = 8  # a text is repeated for each start of a label word, so this bounds the memory


@dataclass(frozen=True)
class ReadOut:
    """How a classifier's logits come from its model's output.

    With no field set, they are that output: a classification head's, or a language model's whole vocabulary.
    """

    label_tokens: list[int] = field(default_factory=list)
    """The token of each class, if each has just one. The model's output layer is cut down to these rows."""
    whole_output_layer: dict[str, Tensor] = field(default_factory=dict)
    """Under a user's prompt, that layer's weights before the cut, on the CPU."""
    long_labels: list[TokenIds] = field(default_factory=list)
    """The tokens of each class's label word, if some word has several. A logit is then the word's log-probability."""
    statement: TokenIds = ()
    """Tokens whose summed log-probability is the one output. Each row ends with all but the last of them."""
    of_logits: bool = False
    """Whether their logits are summed instead, as relevance propagation needs."""

    def statement_score(self, mask: Mask, logits_at: Callable[[Mask], Logits]) -> Logits:
        """Return each row's score of the `statement`. `logits_at` gives the logits after some tokens, row by row."""
        from_end = mask.flip(1).cumsum(dim=1).flip(1)
        logits = logits_at(mask & (from_end <= len(self.statement))).unflatten(0, (len(mask), -1))
        values = logits if self.of_logits else logits.log_softmax(dim=2)
        tokens = torch.tensor(self.statement, device=mask.device).expand(len(mask), -1)
        return values.gather(2, tokens[..., None]).sum(dim=1)

    def log_probabilities(self, next_logits: Callable[[Sequence[TokenIds]], Logits]) -> Logits:
        """Return the log-probability of each of `long_labels` after each text.

        `next_logits` takes some starts of label words, the empty one among them. It returns the vocabulary's logits
        after each text with each start appended, in the order of `append_tokens`.
        """
        all_starts = sorted({label[:length] for label in self.long_labels for length in range(len(label))})
        terms: list[list[Tensor]] = [[] for _ in self.long_labels]
        for first in range(0, len(all_starts), STARTS_AT_ONCE):
            starts = all_starts[first : first + STARTS_AT_ONCE]
            logits = next_logits(starts).unflatten(0, (-1, len(starts)))
            after = dict(zip(starts, logits.log_softmax(dim=2).unbind(dim=1), strict=True))
            for label, its_terms in zip(self.long_labels, terms, strict=True):
                for length, token in enumerate(label):
                    if label[:length] in after:
                        its_terms.append(after[label[:length]][:, token])
        return torch.stack([torch.stack(its_terms).sum(dim=0) for its_terms in terms], dim=1)


def append_tokens(batch: Batch, endings: Sequence[TokenIds]) -> Batch:
    """Return each row once for each of `endings`, with that ending after it.

    A row's copies are neighbours, so that a packed pass computes their shared tokens once.
    """
    longest = max(map(len, endings))
    ids, mask, content = (
        F.pad(values, (0, longest)).repeat_interleave(len(endings), dim=0)
        for values in (batch.ids, batch.mask, batch.content)
    )
    ends = last_position(mask) + 1
    for index, ending in enumerate(endings):
        rows = torch.arange(index, len(ids), len(endings), device=ids.device)
        for step, token in enumerate(ending):
            ids[rows, ends[rows] + step] = token
            mask[rows, ends[rows] + step] = True
    return Batch(ids, mask, content)


def head_logits(output: Any) -> Logits:
    """Return a classification head's logits, from the mapping, tensor or tuple that a `forward` has returned."""
    if isinstance(output, Mapping):
        return output["logits"]
    return output if isinstance(output, Tensor) else output[0]


def next_token_logits(logits: Float[Tensor, "batch token vocabulary"], mask: Mask) -> Logits:
    """Return a language model's logits after each row's last token. It may have computed that position alone."""
    positions = last_position(mask).clamp(max=logits.shape[1] - 1)
    return logits[torch.arange(len(mask), device=mask.device), positions]


def last_position(mask: Mask) -> Indices:
    """Return the position of each row's last real token, whichever side is padded."""
    return mask.cumsum(dim=1).argmax(dim=1)


def probabilities_or_score(logits: Logits) -> Logits:
    """Return, in float64, the classes' probabilities, or the output itself of a head that has only one."""
    return logits.double() if logits.shape[1] == 1 else logits.double().softmax(dim=1)


def number_tokens(tokenizer: Tokenizer, classes: int) -> list[int]:
    """Return the last token of each number below `classes`. SentencePiece may put a space piece before it."""
    tokens = [tokenizer.encode(str(index), add_special_tokens=False)[-1] for index in range(classes)]
    for index, token in enumerate(tokens):
        first = tokens.index(token)
        if first != index:
            raise InapplicableError(
                f"This tokenizer ends the labels {first} and {index} in the same token, so the model cannot tell "
                "them apart. Use an encoder, at most 10 classes, or model.decoder_head=classification."
            )
    return tokens


def keep_output_rows(language_model: Any, tokens: Sequence[int]) -> None:
    """Replace the model's output layer by a copy of these tokens' rows. Tied input embeddings stay as they are."""
    whole = language_model.get_output_embeddings().state_dict()
    language_model.set_output_embeddings(_linear({name: value[list(tokens)] for name, value in whole.items()}))


@contextmanager
def using_output_layer(language_model: Any, weights: dict[str, Tensor]) -> Iterator[None]:
    """Give the model an output layer with these weights for the block, in the precision of its present one."""
    present = language_model.get_output_embeddings()
    language_model.set_output_embeddings(_linear({name: value.to(present.weight) for name, value in weights.items()}))
    try:
        yield
    finally:
        language_model.set_output_embeddings(present)


def mix_outputs(model: Any, last: nn.Module, mixing: Float[Tensor, "class output"], classes: Sequence[str]) -> None:
    """Replace the `last` layer of the model's head by one that gives these weighted sums of its outputs."""
    if not isinstance(last, nn.Linear):
        raise InapplicableError(f"The head of {type(model).__name__} does not end in a linear layer.")
    mixed = _linear({name: mixing.to(value) @ value for name, value in last.state_dict().items()})
    (last_name,) = (name for name, module in model.named_modules() if module is last)
    model.set_submodule(last_name, mixed)
    model.config.id2label = dict(enumerate(classes))
    model.config.problem_type = None
    model.config.label2id = {name: index for index, name in enumerate(classes)}


def _linear(weights: dict[str, Tensor]) -> nn.Linear:
    outputs, inputs = weights["weight"].shape
    layer = nn.Linear(inputs, outputs, bias="bias" in weights, device="meta")
    layer.load_state_dict(weights, assign=True)
    return layer
