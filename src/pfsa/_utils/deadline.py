"""Track the timeout of a search."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Self

from pfsa._utils.validation import check_timeout


@dataclass(frozen=True)
class Deadline:
    """A timeout that runs from `start_time`. The default never expires."""

    timeout_seconds: float = math.inf
    start_time: float = field(default_factory=time.monotonic)

    @classmethod
    def from_timeout(cls, seconds: object) -> Self:
        """Validate `seconds` and create the deadline that long from now. None never expires."""
        return cls(check_timeout(seconds) or math.inf)

    def scale_timeout(self, fraction: float) -> Self:
        """Return the deadline with the same start time and `fraction` of the timeout."""
        return replace(self, timeout_seconds=fraction * self.timeout_seconds)

    def get_remaining_seconds(self) -> float:
        return self.timeout_seconds - (time.monotonic() - self.start_time)

    def is_expired(self) -> bool:
        return self.get_remaining_seconds() < 0
