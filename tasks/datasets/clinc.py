"""CLINC150 (Larson et al., 2019). The classifier sees a query's domain, and its intent is the true sub-group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.errors import UserError, listed, require, require_choice, suggest
from benchmark.tasks.datasets.built_in import LabelledTexts, TextSettings

if TYPE_CHECKING:
    import pandas as pd

OUT_OF_SCOPE = "oos"
EVERY_INTENT = "intents"  # the slice in which each intent is a class
INTENTS = 150
SLICES = {
    "A": {
        "banking": "account_blocked min_payment spending_history transactions transfer",
        "kitchen_and_dining": "cook_time how_busy ingredient_substitution ingredients_list restaurant_suggestion",
        "travel": "carry_on flight_status lost_luggage plug_type timezone",
        "work": "income insurance meeting_schedule pto_request_status w2",
    },
    "B": {
        "auto_and_commute": "gas jump_start mpg oil_change_how oil_change_when",
        "credit_cards": "application_status damaged_card replacement_card_duration report_lost_card rewards_balance",
        "home": "order_status reminder reminder_update shopping_list what_song",
        "utility": "calculator date find_phone share_location weather",
    },
}


@dataclass
class ClincSettings(TextSettings):
    """The `dataset.*` settings of CLINC150."""

    slice: str = "A"
    """`A` or `B`: four domains with five intents each. `intents` makes each of the 150 intents a class."""
    domains: Any = None
    """A slice of your own: each class with its intents."""

    def check(self) -> None:
        """Raise if the slice is unknown or malformed, or a setting does not apply to this dataset."""
        super().check()
        require_choice("dataset.slice", self.slice, [*SLICES, EVERY_INTENT])
        require(not self.class_names, "The classes of clinc are the keys of dataset.domains. Remove class_names.")
        for key in self.answer_columns:
            raise UserError(f"clinc has its own known answers. Remove dataset.{key}.")
        if self.domains is not None:
            lists = list(self.domains.values()) if isinstance(self.domains, dict) else []
            require(
                len(lists) > 1 and all(members and isinstance(members, list) for members in lists),
                "dataset.domains needs two or more classes with their intents, as in {car:[gas,mpg],bank:[transfer]}.",
            )
            intents = [intent for members in lists for intent in map(str, members)]
            twice = sorted({intent for intent in intents if intents.count(intent) > 1})
            require(not twice, f"dataset.domains names {listed(twice)} more than once.")


class Clinc(LabelledTexts):
    """The queries of one slice of CLINC150. Their `subtopic` is their intent, unless the intents are the classes."""

    settings: ClincSettings
    settings_class = ClincSettings

    @cached_property
    def class_names(self) -> list[str]:  # type: ignore[override]
        return list(self._domains)

    @cached_property
    def _domains(self) -> dict[str, list[str]]:
        """Each class with its intents."""
        if self.settings.domains:
            return {str(name): list(map(str, intents)) for name, intents in self.settings.domains.items()}
        if self.settings.slice == EVERY_INTENT:
            return {intent: [intent] for intent in sorted(set(self._queries("train")["intent"]) - {OUT_OF_SCOPE, ""})}
        return {domain: intents.split() for domain, intents in SLICES[self.settings.slice].items()}

    def expected_rows(self, split: str) -> int:
        share = sum(map(len, self._domains.values())) / INTENTS
        return self.settings.size_of(split) or round(share * self.settings.published_rows(split))

    def _read(self, split: str) -> pd.DataFrame:
        queries = self._queries(split)
        labels = {intent: label for label, intents in enumerate(self._domains.values()) for intent in intents}
        present = sorted(set(queries["intent"]))
        where = f"the {split} split of {self.name}"
        for intent in labels:
            require(intent in present, f"There is no intent '{intent}' in {where}.{suggest(intent, present)}")
        queries = queries[queries["intent"].isin(labels)]
        columns = {self.settings.text: queries["text"], self.settings.label: queries["intent"].map(labels)}
        table = self._tidy(queries[[]].assign(**columns), split, where)
        return table if len(labels) == len(self.class_names) else table.assign(subtopic=queries["intent"])

    def _queries(self, split: str) -> pd.DataFrame:
        """Return a published split's `text` and `intent`, which is a name even where the file has the hub's ids."""
        import pandas as pd

        texts, intents = [], []
        for table in self._tables(split):
            column = table.require(self.settings.label, "dataset.label")
            names = {str(index): name for index, name in enumerate(table.class_names.get(column, ()))}
            texts += table.texts(table.require(self.settings.text, "dataset.text"))
            intents += [names.get(cell, cell) for cell in table.column(column)]
        return pd.DataFrame({"text": texts, "intent": intents})
