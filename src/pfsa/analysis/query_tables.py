"""Answer queries for each sequence of a dataset, solving each linear system once for all."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from pfsa._inputs.dispatch import encode_for_scoring, iterate_sequences
from pfsa._utils.arrays import Array, compute_row_offsets
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.times import convert_to_seconds
from pfsa._utils.validation import InputError
from pfsa.automata.queries import FirstPassage, compute_expected_counts
from pfsa.io.dataset import Dataset
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.query_methods import (
    Continuation,
    build_continuation_search,
    build_first_passage,
    compute_belief,
    list_continuations,
    sample_from_belief,
)
from pfsa.models.timing_methods import build_timed_events, check_remaining_time_model
from pfsa.sequences.label_formatting import END_TEXT
from pfsa.sequences.symbol_table import Label

Columns = dict[str, Array]  # With one entry per sequence.


class QueryTables:
    """The columns of `pfsa query`. Each sequence of `dataset` is a prefix."""

    def __init__(self, model: AutomatonModel, dataset: Dataset, horizon: int | None) -> None:
        self._model = model
        self._dataset = dataset
        self._horizon = horizon
        self._data = encode_for_scoring(model.symbol_table, dataset)
        self._passages: dict[Label | None, FirstPassage] = {}

    def tabulate_keys(self) -> Columns:
        columns = {"id": self._dataset.ids, "length": self._data.lengths}
        is_running = self._dataset.running
        return columns if is_running is None else columns | {"running": is_running.astype(int)}

    def tabulate_reach_probabilities(self, symbol: Label | None) -> Columns:
        passage = self._get_passage(symbol)
        beliefs, rows = self._distinct_beliefs
        probabilities = passage.compute_probabilities(beliefs, self._horizon)
        return {_name_column("reach", symbol): probabilities[rows]}

    def tabulate_first_passage_times(self, symbol: Label | None) -> Columns:
        passage = self._get_passage(symbol)
        beliefs, rows = self._distinct_beliefs
        conditional_times = passage.compute_conditional_times(beliefs)
        return {
            _name_column("steps", symbol): passage.compute_times(beliefs)[rows],
            _name_column("conditional_steps", symbol): conditional_times[rows],
        }

    def tabulate_expected_counts(self) -> Columns:
        model = self._model
        beliefs, rows = self._distinct_beliefs
        end_code = model.symbol_table.end_code
        counts = compute_expected_counts(model.automaton, end_code, beliefs, self._horizon)
        return {
            _name_column("count", symbol): column[rows]
            for symbol, column in zip([*model.alphabet, None], counts.T, strict=False)
        }

    def find_continuations(self, count: int) -> list[list[Continuation]]:
        """Find up to `count` continuations of each sequence."""
        search = build_continuation_search(self._model, self._horizon)
        beliefs, rows = self._distinct_beliefs
        results = []
        for row in range(beliefs.shape[0]):
            report_progress("Searching for continuations", row / beliefs.shape[0])
            belief = beliefs[row : row + 1]
            results.append(list_continuations(search, self._model.symbol_table, belief, count))
        return [results[row] for row in rows]

    def sample_continuations(self, count: int, rng: np.random.Generator) -> list[list[list[Label]]]:
        """Sample `count` continuations of each sequence, each of up to `horizon` symbols."""
        if self._horizon is None and not self._model.traces:
            raise InputError(
                f"A stream never ends, so its samples need {format_option('horizon')}."
            )
        beliefs, rows = self._distinct_beliefs
        samples = []
        for row, n_sequences in enumerate(np.bincount(rows).tolist()):
            report_progress("Sampling", row / beliefs.shape[0])
            belief = beliefs[row].toarray()
            words = sample_from_belief(self._model, belief, count * n_sequences, self._horizon, rng)
            samples.append(iter(words))
        return [[next(samples[row]).tolist() for _ in range(count)] for row in rows]

    def tabulate_remaining_times(self, level: float) -> Columns:
        """Predict the time after the last event of each trace, which is NaN for an empty one."""
        model, remaining_time_model = check_remaining_time_model(self._model)
        times = self._dataset.times
        if times is None:
            raise InputError(f"The remaining time needs times: give {format_option('order_by')}.")
        lengths = self._data.lengths
        last_events = compute_row_offsets(lengths) + lengths - 1
        events = build_timed_events(model, self._data, convert_to_seconds(times))
        predictions = remaining_time_model.regressor.predict(events.select(last_events))
        low, high = remaining_time_model.compute_interval(predictions, level)
        durations = {"remaining_time": predictions, "remaining_low": low, "remaining_high": high}
        columns = {name: np.where(lengths, x.round(6), np.nan) for name, x in durations.items()}
        if times.dtype.kind == "M":
            end_times = times[last_events] + (predictions * 1e3).astype("timedelta64[ms]")
            columns["predicted_end"] = np.where(lengths, np.datetime_as_string(end_times, "s"), "")
        return columns

    def _get_passage(self, symbol: Label | None) -> FirstPassage:
        if symbol not in self._passages:
            self._passages[symbol] = build_first_passage(self._model, symbol)
        return self._passages[symbol]

    @cached_property
    def _distinct_beliefs(self) -> tuple[csr_array, Array]:
        """The distinct beliefs after the sequences, and the row of each sequence among them."""
        row_by_prefix: dict[bytes, int] = {}
        row_by_belief: dict[tuple[bytes, bytes], int] = {}
        rows = np.empty(self._data.n_sequences, np.int64)
        for index, sequence in enumerate(iterate_sequences(self._data)):
            codes = sequence.codes[: sequence.lengths[0]]
            if (prefix := codes.tobytes()) not in row_by_prefix:
                report_progress("Filtering the sequences", index / len(rows))
                belief = compute_belief(self._model, codes, f"sequence {self._dataset.ids[index]}")
                states = np.flatnonzero(belief)
                key = states.tobytes(), belief[states].tobytes()
                row_by_prefix[prefix] = row_by_belief.setdefault(key, len(row_by_belief))
            rows[index] = row_by_prefix[prefix]
        supports = [np.frombuffer(states, np.intp) for states, _ in row_by_belief]
        masses = np.concatenate([np.frombuffer(mass) for _, mass in row_by_belief])
        row_splits = np.cumsum([0, *map(len, supports)])
        shape = len(supports), self._model.n_states
        return csr_array((masses, np.concatenate(supports), row_splits), shape), rows


def _name_column(query: str, symbol: Label | None) -> str:
    return f"{query}:{END_TEXT if symbol is None else symbol}"
