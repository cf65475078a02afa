"""HateXplain (Mathew et al., 2021) as two classes, with its annotators' rationales and target groups."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from benchmark.errors import UserError, require
from benchmark.tasks.datasets.built_in import LabelledTexts
from benchmark.tasks.datasets.corpus import NO_LABEL

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("post_tokens", "annotators", "rationales")
NORMAL = 1  # the other published labels are hate speech and offensive
NO_GROUP = ("None", "Other")


class HateXplain(LabelledTexts):
    """HateXplain's posts, with `evidence`, the character spans of the gold words, and `groups`, whom each is about."""

    pinning_file = "plain_text/test/0000.parquet"  # the hub's Parquet branch has no README

    def answers_recipe(self) -> dict[str, Any]:
        for key in self.settings.answer_columns:
            raise UserError(f"hatexplain has its own rationales and groups. Remove dataset.{key}.")
        return {}

    def _tidy(self, raw: pd.DataFrame, split: str, where: str) -> pd.DataFrame:
        import pandas as pd

        for column in COLUMNS:
            require(column in raw, f"No column '{column}' in {where}. HateXplain has {', '.join(COLUMNS)}.")
        posts = pd.DataFrame([read_post(*post) for post in zip(*(raw[column] for column in COLUMNS), strict=True)])
        table = super()._tidy(posts, split, where)
        return table.assign(evidence=posts["evidence"], groups=posts["groups"])


def read_post(words: Any, annotators: dict[str, Any], rationales: Any) -> dict[str, Any]:
    """Return the `text`, `label`, `evidence` and `groups` of a post, from its three published fields.

    The label is the annotators' majority. A gold word is in half of the rationales, and two annotators name a group.
    """
    label, votes = Counter(annotators["label"]).most_common(1)[0]
    masks = [] if rationales is None else [mask for mask in rationales if len(mask) == len(words)]
    evidence = []
    start = 0
    for index, word in enumerate(words):
        if masks and 2 * sum(mask[index] for mask in masks) >= len(masks):
            evidence.append([start, start + len(word)])
        start += len(word) + 1
    targets = [] if annotators["target"] is None else annotators["target"]
    named = Counter(group for target_groups in targets for group in set(target_groups) if group not in NO_GROUP)
    return {
        "text": " ".join(words),
        "label": int(label != NORMAL) if 2 * votes > len(annotators["label"]) else NO_LABEL,
        "evidence": evidence,
        "groups": sorted(group for group, count in named.items() if count >= 2),
    }
