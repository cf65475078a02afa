"""A read-out says which numbers of the model's output are explained. Methods and metrics see only these."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from benchmark.errors import InapplicableError
from benchmark.models.activations import Indices, Logits
from benchmark.models.tokens import Mask

ReadOut = Callable[[Any, Mask], Logits]


def class_head(output: Any, _mask: Mask | None = None) -> Logits:
    """Return the logits of a classification head."""
    if isinstance(output, Mapping):
        return output["logits"]
    return output if isinstance(output, Tensor) else output[0]


def next_token(output: Any, mask: Mask) -> Logits:
    """Return a language model's logits after each row's last token, which may be the only ones that it has computed."""
    positions = last_position(mask).clamp(max=output.logits.shape[1] - 1)
    return output.logits[torch.arange(len(mask), device=mask.device), positions]


def probabilities_or_score(logits: Logits) -> Logits:
    """Return, in float64, what the metrics of removal watch: the classes' probabilities, or a head's one output."""
    return logits.double() if logits.shape[1] == 1 else logits.double().softmax(dim=1)


def last_position(mask: Mask) -> Indices:
    return mask.cumsum(dim=1).argmax(dim=1)


def label_tokens(tokenizer: Any, classes: int) -> list[int]:
    """Return each class number's last token: SentencePiece may put a space piece before it."""
    tokens = [tokenizer.encode(str(index), add_special_tokens=False)[-1] for index in range(classes)]
    for index, token in enumerate(tokens):
        if (first := tokens.index(token)) != index:
            raise InapplicableError(
                f"This tokenizer ends the labels {first} and {index} in the same token, so the model cannot tell "
                "them apart. Use an encoder, at most 10 classes, or model.decoder_head=classification."
            )
    return tokens
