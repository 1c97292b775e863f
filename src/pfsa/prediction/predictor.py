"""The finite-state predictor."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Ints, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json, Serializable
from pfsa._utils.validation import InputError, check_list
from pfsa.models.lookup_tables import check_integer_table, encode_prefix, transduce_codes
from pfsa.prediction.codegen import DEFAULT_PREFIX, generate_c_header, generate_python_module
from pfsa.sequences.symbol_table import Label, SymbolTable, as_label, build_column_symbol_table


class Predictor(Serializable):
    """A predictor in which state q predicts ``guess[q]``, and symbol i leads to ``next[q][i]``.

    It starts in state 0, and returns there after a missing value or an unknown symbol.

    Parameters
    ----------
    next : array-like of int, shape (n_states, n_symbols)
        The transition table. Column i belongs to ``alphabet[i]``.
    guess : sequence of length n_states
        The label that each state predicts.
    alphabet : sequence, optional
        The label of each column. By default, the column indices.
    traces : bool, default False
        Whether `next` has one more column, for the end of a trace. A `guess` of None predicts it.

    Attributes
    ----------
    next : ndarray of shape (n_states, n_symbols)
        The transition table, with its columns in the order of the `alphabet` property.
    """

    symbol_table: SymbolTable
    next: Ints
    guess_codes: Ints

    def __init__(
        self,
        next: ArrayLike,
        guess: Iterable[Label | None],
        alphabet: Iterable[Label] | None = None,
        traces: bool = False,
    ) -> None:
        table = check_integer_table("next", next)
        traces = bool(traces)
        self.symbol_table, columns = build_column_symbol_table(
            alphabet, table.shape[1] - traces, traces
        )
        self.next = as_readonly(table[:, columns])
        self.guess_codes = _encode_predictions(guess, self.symbol_table, len(table))

    @classmethod
    def from_codes(cls, symbol_table: SymbolTable, next_state: Ints, guess_codes: Ints) -> Self:
        """Build a predictor from encoded arrays, without validation.

        Parameters
        ----------
        symbol_table : SymbolTable
            The mapping between labels and codes.
        next_state : ndarray of shape (n_states, n_symbols)
            The transition table, by state and code.
        guess_codes : ndarray of shape (n_states,)
            The code that each state predicts.

        Returns
        -------
        Predictor
        """
        predictor = cls.__new__(cls)
        predictor.symbol_table = symbol_table
        predictor.next = as_readonly(next_state.astype(np.int64))
        predictor.guess_codes = as_readonly(guess_codes.astype(np.int64))
        return predictor

    @property
    def alphabet(self) -> list[Label]:
        """The labels of the symbols, in the order of the columns of `next`."""
        return list(self.symbol_table.alphabet)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.next)

    @cached_property
    def guess(self) -> Array:
        """The label that each state predicts, as an array of shape (n_states,)."""
        return as_readonly(build_event_labels(self.symbol_table)[self.guess_codes])

    def predict(self, seq: SequenceData) -> Array:
        """Predict each symbol of a sequence from the symbols before it.

        Parameters
        ----------
        seq : sequence
            One sequence of symbols.

        Returns
        -------
        ndarray of shape (len(seq),)
            The predicted label at each position.
        """
        outputs = np.repeat(self.guess[:, None], self._padded_next.shape[1], axis=1)
        predictions, _ = transduce_codes(
            self._padded_next, outputs, encode_prefix(self.symbol_table, seq)
        )
        return predictions

    def error(self, seq: SequenceData) -> float:
        """Compute the error rate on data.

        Parameters
        ----------
        seq : sequence or list of sequences
            The data. Missing values are not scored; the ends of traces are.

        Returns
        -------
        float
            The fraction of wrong predictions.
        """
        codes = encode_for_scoring(self.symbol_table, seq).codes
        n_scored = int(np.count_nonzero(codes != self.symbol_table.missing_code))
        if not n_scored:
            raise InputError("The data holds no symbols.")
        events = np.arange(self._padded_next.shape[1])
        is_wrong = (self.guess_codes[:, None] != events) & (
            events != self.symbol_table.missing_code
        )
        errors, _ = transduce_codes(self._padded_next, is_wrong, codes)
        return int(np.count_nonzero(errors)) / n_scored

    def find_final_state(self, codes: Array) -> int:
        """Find the state that an encoded sequence leads to from state 0.

        Parameters
        ----------
        codes : ndarray of int
            The codes of the symbols.

        Returns
        -------
        int
            The state after the last symbol.
        """
        _, state = transduce_codes(
            self._padded_next, np.zeros(self._padded_next.shape, np.bool_), codes
        )
        return state

    def to_python(self) -> str:
        """Generate a Python module that implements the predictor and imports nothing.

        Returns
        -------
        str
            Source code that defines ``guess(state)`` and ``advance(state, symbol)``.
        """
        return generate_python_module(self.symbol_table, self.next, self.guess_codes)

    def to_c(self, prefix: str = DEFAULT_PREFIX) -> str:
        """Generate a C99 header that implements the predictor.

        Parameters
        ----------
        prefix : str, default "predictor"
            The prefix of every identifier: an ASCII letter, then letters, digits or underscores.

        Returns
        -------
        str
            Source code that defines ``<prefix>_guess``, ``<prefix>_advance`` and
            ``<prefix>_label``.
        """
        return generate_c_header(self.symbol_table, self.next, self.guess_codes, prefix)

    def to_json(self) -> Json:
        """Serialise the predictor.

        Returns
        -------
        dict
            The fields of the saved form.
        """
        return self.symbol_table.to_json() | {
            "next": self.next.tolist(),
            "guess": self.guess.tolist(),
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        """Deserialise a predictor.

        Parameters
        ----------
        fields : dict
            The result of `to_json`.

        Returns
        -------
        Predictor
        """
        symbol_table = SymbolTable.from_json(fields)
        predictor = cls(fields["next"], fields["guess"], symbol_table.alphabet, symbol_table.traces)
        predictor.symbol_table = symbol_table
        return predictor

    def __repr__(self) -> str:
        arguments = [f"next={self.next.tolist()}", f"guess={self.guess.tolist()}"]
        if self.alphabet != list(range(len(self.alphabet))):
            arguments.append(f"alphabet={self.alphabet}")
        if self.symbol_table.traces:
            arguments.append("traces=True")
        return f"Predictor({', '.join(arguments)})"

    @cached_property
    def _padded_next(self) -> Ints:
        """`next`, with columns for a missing value and an unknown symbol."""
        return np.pad(self.next, ((0, 0), (0, 2)))


def build_event_labels(symbol_table: SymbolTable) -> Array:
    """Build the label of each code that can be predicted; the end of a trace is None."""
    if symbol_table.traces:
        return np.array([*symbol_table.alphabet, None], object)
    return symbol_table.labels


def encode_prediction(symbol_table: SymbolTable, prediction: object) -> int:
    label = as_label(prediction)
    if label is None and symbol_table.traces:
        return symbol_table.end_code
    if label is None or label not in symbol_table.label_to_code:
        raise InputError(f"The prediction {label!r} is not a symbol of the alphabet.")
    return symbol_table.label_to_code[label]


def _encode_predictions(
    guess: Iterable[Label | None], symbol_table: SymbolTable, n_states: int
) -> Ints:
    labels = check_list("guess", guess)
    if len(labels) != n_states:
        raise InputError(
            f"{format_option('guess')} must list one symbol for each of the {n_states:,} states;"
            f" got {len(labels):,}."
        )
    return as_readonly(
        np.array([encode_prediction(symbol_table, label) for label in labels], np.int64)
    )
