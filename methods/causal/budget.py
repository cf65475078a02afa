"""Limits on one enumeration of sets. Reaching one is a result to report, never an error."""

import math
import time


class Budget:
    """None stands for no limit. The clock starts when the budget is made."""

    def __init__(self, max_sets: int | None = None, max_seconds: float | None = None) -> None:
        self.sets_left = math.inf if max_sets is None else max_sets
        self.deadline = math.inf if max_seconds is None else time.perf_counter() + max_seconds
        self.reached: str | None = None
        """The setting whose limit was reached. `max_seconds` outranks the others, since it alone does not repeat."""

    def has_time(self) -> bool:
        if time.perf_counter() > self.deadline:
            self.reached = "max_seconds"
        return self.reached != "max_seconds"

    def take_set(self) -> bool:
        """Count one more set, unless none is left."""
        self.sets_left -= 1
        if self.sets_left < 0:
            self.reached = self.reached or "max_sets"
        return self.sets_left >= 0
