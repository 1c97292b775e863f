"""Score one sequence incrementally, as its symbols arrive."""

from collections import deque
from collections.abc import Sized
from typing import Any

import numpy as np

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, as_readonly
from pfsa._utils.validation import InputError
from pfsa.automata.base_scorer import BaseScorer, allocate_output_buffers
from pfsa.automata.suffix_replay import MAX_SUFFIX_LENGTH
from pfsa.sequences.encoding import convert_to_floats, encode_with_symbol_table
from pfsa.sequences.shapes import parse_single_sequence
from pfsa.sequences.symbol_table import Label, SymbolTable


class OnlineScorer:
    """The forward filter of a model on one sequence, which the method `stream` returns.

    The results do not depend on how the sequence is split into chunks, and the memory use is
    constant. Threads may share a model, but each needs a separate scorer.

    Parameters
    ----------
    symbol_table : SymbolTable
        The symbol table of the model.
    scorer : BaseScorer
        The scoring tables of the model.
    """

    def __init__(self, symbol_table: SymbolTable, scorer: BaseScorer) -> None:
        self._symbol_table = symbol_table
        self._scorer = scorer
        self._belief = scorer.create_belief()
        self._recent_codes: deque[int] = deque(maxlen=MAX_SUFFIX_LENGTH)
        self._recent_values: Floats = np.empty(0)  # The lookback that differencing needs.
        if symbol_table.traces:
            self.end()

    def update(self, chunk: SequenceData | Label | float | np.generic | None) -> Floats:
        """Consume and score the next symbols.

        Parameters
        ----------
        chunk : sequence, label, float or None
            The next symbols, or a single one. None is a missing value.

        Returns
        -------
        ndarray of shape (n_symbols,)
            The surprisal of each symbol of `chunk` in bits, with NaN at a missing value.
        """
        code = self._find_single_code(chunk)
        if code is None:
            return self.update_codes(self._encode_chunk(chunk))
        return self._update_code(code)

    def end(self) -> float:
        """End the current trace and start the next.

        Returns
        -------
        float
            The surprisal of the end, in bits.

        Raises
        ------
        InputError
            If the model is not a model of traces.
        """
        if not self._symbol_table.traces:
            raise InputError("Only a model of traces can score the end of a sequence.")
        self._recent_values = np.empty(0)
        return float(self._update_code(self._symbol_table.end_code)[0])

    def predict_proba(self) -> Floats:
        """Compute the distribution of the next symbol.

        Returns
        -------
        ndarray of shape (n_columns,)
            The entries follow the model's `alphabet`; for traces, one more entry is the end.
        """
        forecast: Floats = self.forecast_codes(np.empty(0, self._symbol_table.dtype))[0]
        return forecast

    @property
    def belief(self) -> Floats:
        """The probability of each state given the symbols so far, of shape (n_states,)."""
        return self._scorer.compute_state_distribution(self._belief)

    def update_codes(self, codes: Array) -> Floats:
        """Consume and score symbols that are already encoded.

        Parameters
        ----------
        codes : ndarray of int, of shape (n,)
            The codes of the next symbols.

        Returns
        -------
        ndarray of shape (n,)
            The surprisal of each, in bits.
        """
        surprisals = np.empty(len(codes))
        extended_codes, overlap = self._prepend_recent_codes(codes)
        buffers = allocate_output_buffers(surprisals)
        self._scorer.filter_codes(self._belief, extended_codes, overlap, buffers)
        return surprisals

    def forecast_codes(self, codes: Array) -> Floats:
        """Consume symbols that are already encoded, and compute the predictive distributions.

        Parameters
        ----------
        codes : ndarray of int, of shape (n,)
            The codes of the next symbols.

        Returns
        -------
        ndarray of shape (n + 1, n_columns)
            The distribution before each symbol, and after the last.
        """
        extended_codes, overlap = self._prepend_recent_codes(codes)
        return self._scorer.compute_forecasts(self._belief, extended_codes, overlap, len(codes) + 1)

    def _update_code(self, code: int) -> Floats:
        surprisal = self._scorer.look_up_surprisal(self._belief, code)
        if surprisal is None:
            return self.update_codes(np.array([code], self._symbol_table.dtype))
        self._recent_codes.append(code)
        return np.array([surprisal])

    def _prepend_recent_codes(self, codes: Array) -> tuple[Array, int]:
        """Return `codes` after the recent ones, and the number of those. Then record `codes`."""
        recent_codes = np.array(self._recent_codes, self._symbol_table.dtype)
        self._recent_codes.extend(codes[-MAX_SUFFIX_LENGTH:].tolist())
        return as_readonly(np.concatenate([recent_codes, codes])), len(recent_codes)

    def _find_single_code(self, chunk: Any) -> int | None:
        """Find the code of `chunk` if it is exactly one symbol of the alphabet."""
        is_flat = isinstance(chunk, list | tuple) or (type(chunk) is np.ndarray and chunk.ndim == 1)
        label = chunk[0] if is_flat and len(chunk) == 1 else chunk
        if self._symbol_table.bins or not isinstance(label, str | int | np.integer):
            return None
        return self._symbol_table.label_to_code.get(label)  # type: ignore[arg-type]

    def _encode_chunk(self, chunk: Any) -> Array:
        symbol_table = self._symbol_table
        splits_strings = symbol_table.is_character_alphabet or symbol_table.is_digit_alphabet
        is_token = isinstance(chunk, str) and chunk and not splits_strings
        if is_token or not (isinstance(chunk, Sized) or hasattr(chunk, "__iter__")):
            chunk = [chunk]
        overlap = len(self._recent_values)
        if symbol_table.bins:
            values = convert_to_floats(parse_single_sequence(chunk).values)
            chunk = np.append(self._recent_values, values)
            self._recent_values = chunk[max(len(chunk) - symbol_table.bins.max_lookback, 0) :]
        data = encode_with_symbol_table(symbol_table, chunk, single=True)
        return data.codes[overlap : data.lengths[0]]
