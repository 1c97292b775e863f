"""The work budget of a search. Work is counted, not timed, so that results are reproducible."""

from dataclasses import dataclass, field, replace
from threading import Event
from typing import NamedTuple

from pfsa._utils.deadline import Deadline

MAX_WORK = 3e10


class WorkRate(NamedTuple):
    """An amount of work that grows linearly with the data."""

    fixed: float
    per_symbol: float

    def compute_work(self, n_symbols: int) -> float:
        return min(self.fixed + self.per_symbol * n_symbols, MAX_WORK)


@dataclass
class WorkBudget:
    max_work: float  # In approximate nanoseconds of one core.
    deadline: Deadline
    consumed_work: float = 0.0
    cancelled: Event = field(default_factory=Event)  # Shared with the copies in other threads.

    def consume_work(self, work: float) -> None:
        self.consumed_work += work

    def allow_work(self, work: float) -> None:
        """Set the limit to `work` more than has been consumed."""
        self.max_work = self.consumed_work + work

    def fork(self, max_work: float) -> WorkBudget:
        """Create a budget for another thread, with the same deadline and cancellation."""
        return replace(self, max_work=max_work, consumed_work=0.0)

    def is_stopped(self) -> bool:
        """Return whether the search timed out or was cancelled, whatever the consumed work."""
        return self.cancelled.is_set() or self.deadline.is_expired()

    @property
    def is_exhausted(self) -> bool:
        return self.consumed_work >= self.max_work or self.is_stopped()
