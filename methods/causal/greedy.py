"""Sets from a ranking of the tokens, by the two procedures that ACCENT's code applies to attention."""

from benchmark.kinds.token_sets.explanation import FOUND, TokenSet
from benchmark.methods.causal.base import Queries, SetMethod
from benchmark.methods.causal.settings import GreedySetSettings
from benchmark.tasks.classification.cases import Case, Positions


class GreedySet(SetMethod):
    """Removes tokens in the order of a ranking until the prediction flips."""

    settings: GreedySetSettings

    @property
    def uses_seed(self) -> bool:
        return self.ranker is not None and self.ranker.uses_seed

    def search(self, case: Case, queries: Queries) -> TokenSet:
        ranked, passes = self.rank(case)
        procedure = self._pure if self.settings.procedure == "pure" else self._smart
        found, hit_size_limit = procedure(ranked, queries)
        if found:
            return TokenSet(found, FOUND, queries.made, passes)
        limit = queries.stopped_by or ("max_set_size" if hit_size_limit else None)
        return TokenSet(None, limit or "exhausted", queries.made, passes, budgets=frozenset([limit] if limit else []))

    def _pure(self, ranked: list[int], queries: Queries) -> tuple[Positions | None, bool]:
        """Return the shortest prefix of the ranking that flips, and whether `max_set_size` cut the ranking short."""
        allowed = ranked[: self.settings.max_set_size]
        prefixes = (tuple(sorted(allowed[: size + 1])) for size in range(len(allowed)))
        return next(queries.flipping(prefixes), None), len(allowed) < len(ranked)

    def _smart(self, ranked: list[int], queries: Queries) -> tuple[Positions | None, bool]:
        """As `_pure`, but a token stays in the set only if it narrows the prediction's lead."""
        kept: Positions = ()
        gap = queries.case.intact.gap
        for position in ranked:
            if len(kept) == self.settings.max_set_size:
                return None, True
            for tried, outcome in queries.each([tuple(sorted((*kept, position)))]):
                if outcome.prediction != queries.case.prediction:
                    return tried, False
                if outcome.gap < gap:
                    kept, gap = tried, outcome.gap
        return None, False
