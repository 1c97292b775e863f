"""Print live alerts as JSON Lines, with the repeats of one cause grouped."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from time import monotonic

from pfsa.cli.writers import print_json
lazy from pfsa._utils.serialization import Json

MAX_OPEN_GROUPS = 10_000


@dataclass
class _Group:
    deadline: float
    repeat_count: int = 0
    last_repeat: Json | None = None


class AlertPrinter:
    """Prints the first alert of a cause at once, and its repeats within `window_seconds` as one."""

    def __init__(self, window_seconds: float | None) -> None:
        self.alert_count = 0
        self._window_seconds = window_seconds
        self._groups: dict[str, _Group] = {}  # The oldest first.

    def print_alerts(self, alerts: Iterable[Json]) -> None:
        now = monotonic()
        while self._groups and next(iter(self._groups.values())).deadline <= now:
            self._close_oldest_group()
        for alert in alerts:
            self.alert_count += 1
            if group := self._groups.get(alert["cause"]):
                group.repeat_count += 1
                group.last_repeat = alert
            elif self._window_seconds is None:
                print_json(alert)
            else:
                print_json(alert | {"count": 1})
                self._groups[alert["cause"]] = _Group(now + self._window_seconds)
                if len(self._groups) > MAX_OPEN_GROUPS:
                    self._close_oldest_group()
        sys.stdout.flush()

    def close(self) -> None:
        """Print the repeats that are still pending."""
        while self._groups:
            self._close_oldest_group()
        sys.stdout.flush()

    def _close_oldest_group(self) -> None:
        group = self._groups.pop(next(iter(self._groups)))
        if group.last_repeat:
            print_json(group.last_repeat | {"count": group.repeat_count})
