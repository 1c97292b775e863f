"""Parse the timestamps of live input, one batch of lines at a time."""

import re
from itertools import compress
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.progress import warn_user
from pfsa.io.options import ReadOptions
from pfsa.io.timestamp_formats import HOURS_FORMAT, MINUTES_FORMAT
from pfsa.io.timestamps import MAX_TIMESTAMP_LENGTH, TimestampParser, Timestamps, create_text_column

MAX_EXAMPLES_PER_BATCH = 8  # Bounds the time that malformed input takes.


class IncrementalTimestampParser:
    """Parser of the timestamps of live input, where an invalid one must not stop the detector."""

    def __init__(self, options: ReadOptions) -> None:
        self.period_seconds = 0
        self._has_warned = False
        self._options = options
        self._parser = TimestampParser(options)
        self._parsed_surplus = 0  # The number of valid texts minus that of invalid ones.
        self._last_seconds: dict[str, float] = {}  # By candidate.
        self._last_result = 0.0

    def parse_seconds(self, texts: list[str]) -> list[float]:
        """Parse the next `texts` as seconds, with NaN for the invalid ones."""
        if not texts:
            return []
        results, is_valid = self._parse_batch(texts)
        if self._parsed_surplus + 2 * is_valid.sum() < len(texts) and results:
            # Most texts are invalid, so the first one may have been a stray.
            self._restart(texts[len(texts) - 1 - int(is_valid[::-1].argmin())])
            results, is_valid = self._parse_batch(texts)
        self._parsed_surplus += 2 * int(is_valid.sum()) - len(texts)
        if not is_valid.all() and not self._has_warned:
            reason = self._parser.describe_failure(texts[is_valid.argmin()])
            warn_user(f"Timestamps that are unreadable are ignored: {reason}.")
            self._has_warned = True
        seconds = np.full(len(texts), np.nan)
        if is_valid.any():
            seconds[is_valid] = self._merge_candidates(results, is_valid)
        return list(seconds.tolist())

    def _restart(self, example: str) -> None:
        parser = TimestampParser(self._options)
        if parser.add_example(example):
            self._parser = parser
            self._parsed_surplus = 0
            self._last_seconds = {}

    def _parse_batch(self, texts: list[str]) -> tuple[dict[str, Timestamps], Array]:
        """Return the result of each candidate, and whether any of them parses each text."""
        column = create_text_column(texts)
        tried_shapes: set[str] = set()
        while True:
            results = self._parser.apply_candidates(column)
            is_valid = np.zeros(len(texts), np.bool_)
            for result in results.values():
                is_valid |= result.is_valid
            for row in np.flatnonzero(~is_valid):
                shape = re.sub(r"\d", "0", texts[row][:MAX_TIMESTAMP_LENGTH])
                if (
                    "0" in shape
                    and shape not in tried_shapes
                    and len(tried_shapes) < MAX_EXAMPLES_PER_BATCH
                ):
                    if self._parser.add_example(texts[row]):
                        break
                    tried_shapes.add(shape)
            else:
                return results, is_valid

    def _merge_candidates(self, results: dict[str, Timestamps], is_valid: Array) -> Any:
        """Combine the candidates at the valid rows: while in doubt, take the shortest step."""
        for preferred, other in (HOURS_FORMAT, MINUTES_FORMAT), self._rank_decimal_separators():
            if (
                other in results
                and preferred in results
                and results[preferred].is_valid[is_valid].all()
            ):
                del results[other]
        self.period_seconds = max(x.period_seconds for x in results.values())
        seconds = np.array(
            [
                np.where(x.is_valid, x.ticks / x.ticks_per_second, np.nan)[is_valid]
                for x in results.values()
            ]
        )
        last_seconds = [self._last_seconds.get(name, np.nan) for name in results]
        previous = np.c_[last_seconds, seconds[:, :-1]]
        steps = np.nan_to_num(abs(seconds - previous), nan=np.finfo(np.float64).max)
        best = np.where(np.isnan(seconds), np.inf, steps).argmin(0)
        rows = np.arange(len(best))
        chosen = seconds[best, rows]
        # An offset keeps the result continuous where the best candidate changes.
        offsets = np.nan_to_num(np.r_[self._last_result, chosen[:-1]] - previous[best, rows])
        merged = chosen + offsets.cumsum()
        self._last_seconds = dict(zip(results, seconds[:, -1].tolist(), strict=True))
        self._last_result = merged[-1]
        has_failed = np.isnan(seconds).any(1)
        if not has_failed.all():
            for name in compress(results, has_failed):
                self._parser.discard_candidate(name)
        return merged

    def _rank_decimal_separators(self) -> tuple[str, str]:
        return (",", ".") if self._options.decimal == "," else (".", ",")
