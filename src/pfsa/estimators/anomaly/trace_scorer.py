"""Accumulation of the sufficient statistics of traces, one row per trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints, as_readonly
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError, check_integer
from pfsa.estimators.anomaly import trace_kernels
from pfsa.estimators.anomaly.trace_kernels import (
    BURST_RATIO_COLUMN,
    FIRST_COUNT_COLUMN,
    LAST_CODE_COLUMN,
    N_WINDOWS,
    PEAK_SURPRISAL_COLUMN,
    RATE_RATIO_COLUMN,
    STATE_COLUMN,
    CountTables,
    EventScores,
)
from pfsa.estimators.anomaly.trace_rates import RateLimits
from pfsa.estimators.anomaly.trace_transitions import CountedMachine
from pfsa.io.dataset import Dataset
from pfsa.sequences.encoded import CHUNK_SIZE, EncodedSequences
from pfsa.sequences.symbol_table import SymbolTable

BATCH_SIZE = 1 << 14


@dataclass(frozen=True, eq=False)
class TraceScorer:
    """Walks traces through a machine, and counts their events."""

    transitions: CountedMachine
    counted_codes: Ints  # Their counts are followed by those of the end and of all other events.
    typical_length: int  # The mean length of a normal trace, including its end.
    max_counts: Floats | None = None  # Of each count in a normal trace; None detects no burst.
    rates: RateLimits | None = None  # None if the training traces had no timestamps.

    @property
    def symbol_table(self) -> SymbolTable:
        return self.transitions.machine.symbol_table

    @property
    def n_counts(self) -> int:
        return len(self.counted_codes) + 2

    @cached_property
    def count_tables(self) -> CountTables:
        codes = np.append(self.counted_codes, self.symbol_table.end_code)
        indices = np.full(self.symbol_table.unknown_code + 1, len(codes))
        indices[codes] = np.arange(len(codes))
        max_counts = np.full(self.n_counts, np.inf) if self.max_counts is None else self.max_counts
        max_window_counts = self.rates.max_counts if self.rates else np.full(N_WINDOWS, np.inf)
        return CountTables(
            code_to_count_index=as_readonly(indices),
            max_counts=as_readonly(max_counts),
            max_window_counts=as_readonly(max_window_counts),
            typical_length=self.typical_length,
        )

    def allocate_rows(self, n_traces: int) -> Floats:
        """Allocate the rows of `n_traces` empty traces."""
        rows = np.zeros((n_traces, FIRST_COUNT_COLUMN + self.n_counts))
        rows[:, STATE_COLUMN] = self.transitions.start_state
        rows[:, LAST_CODE_COLUMN] = self.symbol_table.end_code
        rows[:, PEAK_SURPRISAL_COLUMN] = -1
        rows[:, [BURST_RATIO_COLUMN, RATE_RATIO_COLUMN]] = 1
        return rows

    def score_events(
        self, rows: Floats, slots: Ints, codes: Array, seconds: Floats | None = None
    ) -> EventScores:
        """Append event `codes[i]`, at time `seconds[i]`, to the trace in `rows[slots[i]]`."""
        if seconds is None:
            seconds = np.full(len(codes), np.nan)
        scores = EventScores(
            surprisals=np.empty(len(codes)),
            entries=np.empty(len(codes), np.int64),
            is_peak=np.empty(len(codes), bool),
            is_burst=np.empty(len(codes), bool),
            is_fast=np.empty(len(codes), bool),
        )
        for start in range(0, len(codes), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            trace_kernels.score_trace_events(
                self.transitions.surprisal_tables,
                self.count_tables,
                rows,
                as_readonly(slots[chunk]),
                as_readonly(codes[chunk].astype(np.int64)),
                as_readonly(seconds[chunk]),
                EventScores._make(column[chunk] for column in scores),
            )
        return scores

    def iter_final_rows(
        self, traces: EncodedSequences, seconds: Floats | None = None
    ) -> Iterator[Floats]:
        """Yield the rows of complete traces, in batches."""
        return (rows for rows, _ in self.iter_batches(traces, seconds))

    def iter_batches(
        self, traces: EncodedSequences, seconds: Floats | None = None
    ) -> Iterator[tuple[Floats, EventScores]]:
        """Yield the rows of complete traces and the scores of their events, in batches."""
        if seconds is not None:
            seconds = np.insert(seconds, traces.lengths.cumsum(), np.nan)  # An end has no time.
        for first_trace in range(0, len(traces.lengths), BATCH_SIZE):
            lengths = traces.lengths[first_trace : first_trace + BATCH_SIZE] + 1
            rows = self.allocate_rows(len(lengths))
            slots = np.repeat(np.arange(len(lengths)), lengths)
            start = traces.starts[first_trace]
            batch = slice(start, start + len(slots))
            batch_seconds = None if seconds is None else seconds[batch]
            yield rows, self.score_events(rows, slots, traces.codes[batch], batch_seconds)

    def get_event_seconds(self, data: SequenceData) -> Floats | None:
        """Get the timestamps of `data`, if it has any and the scorer uses them."""
        return data.metadata.seconds() if self.rates and isinstance(data, Dataset) else None

    def to_json(self) -> Json:
        return self.transitions.to_json() | {
            "tallied": self.counted_codes.tolist(),
            "length": self.typical_length,
            "max_counts": None if self.max_counts is None else self.max_counts.tolist(),
            "rates": self.rates.to_json() if self.rates else None,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        max_counts = fields["max_counts"]
        scorer = cls(
            transitions=CountedMachine.from_json(fields),
            counted_codes=parse_array(fields["tallied"], int),
            typical_length=check_integer("length", fields["length"], 1, 1 << 62),
            max_counts=None if max_counts is None else parse_array(max_counts, float),
            rates=RateLimits.from_json(fields["rates"]) if fields.get("rates") else None,
        )
        codes = scorer.counted_codes
        if not ((codes >= 0) & (codes < scorer.symbol_table.end_code)).all():
            raise InputError("`tallied` must list codes of the alphabet.")
        max_counts = scorer.count_tables.max_counts
        if len(max_counts) != scorer.n_counts or not (max_counts >= 0).all():
            raise InputError(f"`max_counts` must list {scorer.n_counts} non-negative numbers.")
        return scorer
