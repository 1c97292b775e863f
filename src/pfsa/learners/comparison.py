"""Compare the learners, each with its default options, on the same held-out data."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.formatting import format_table
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError, check_list, check_open_probability, check_timeout
from pfsa.learners.model_selection import HELD_OUT_FRACTION, split_held_out
from pfsa.learners.registry import LEARNERS
from pfsa.models.ensemble import Ensemble
from pfsa.models.examples import process
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import Label


class MethodResult(NamedTuple):
    """The result of one learning method. A failed method has only `method` and `failure`.

    Attributes
    ----------
    method : str
        The name of the method.
    states : int or None
        The number of states; None for an ensemble.
    bits : float or None
        The log loss on the held-out data, in bits per symbol.
    seconds : float or None
        The wall time of learning, in seconds.
    history : int or None
        The selected history length, for methods that have one.
    model : PFSA, HMM, Ensemble or None
        The model learned from the training split.
    failure : str or None
        The error message, if the method returned no model.
    """

    method: str
    states: int | None = None
    bits: float | None = None
    seconds: float | None = None
    history: int | None = None
    model: PFSA | HMM | Ensemble | None = None
    failure: str | None = None


class MethodComparison(tuple[MethodResult, ...]):
    """A tuple with one `MethodResult` per method. Its repr is a table."""

    def format_rows(self) -> list[list[str]]:
        """Format the results as the cells of a table.

        Returns
        -------
        list of list of str
            A header row, then one row per method.
        """
        rows = [["Method", "History", "States", "Held-out bits", "Seconds"]]
        for result in self:
            rows.append(
                [
                    f"{result.method} (failed)" if result.failure else result.method,
                    _format_cell(result.history, "d"),
                    _format_cell(result.states, ","),
                    _format_cell(result.bits, ".4f"),
                    _format_cell(result.seconds, ".2f"),
                ]
            )
        return rows

    def __repr__(self) -> str:
        failures = [f"{result.method}: {result.failure}" for result in self if result.failure]
        return "\n".join([format_table(self.format_rows()), *failures])


def _format_cell(value: float | None, format_spec: str) -> str:
    return "-" if value is None else format(value, format_spec)


def compare(
    data: SequenceData,
    methods: Iterable[str] | None = None,
    *,
    held_out: float = HELD_OUT_FRACTION,
    seconds: float | None = None,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
) -> MethodComparison:
    """Learn with each method from the start of the data, and score the rest.

    No method uses the held-out split, even to select its history length.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset or path
        One or more sequences of symbols, or the result of `read` or `scan`.
    methods : str or iterable of str, optional
        Any of "auto", "crissis", "cssr", "dmarkov", "hmm" and "ensemble". The default is all.
    held_out : float, default 0.2
        The fraction at the end of the data to score, strictly between 0 and 1.
    seconds : float, optional
        The timeout in seconds for each of "auto", "hmm" and "ensemble".
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.

    Returns
    -------
    MethodComparison
        A tuple with one `MethodResult` per method, including those that failed.

    Raises
    ------
    InputError
        If the data or an option is invalid.
    """
    methods = [methods] if isinstance(methods, str) else methods
    requested = [] if methods is None else check_list("methods", methods)
    if unknown := [name for name in requested if not (isinstance(name, str) and name in LEARNERS)]:
        raise InputError(f"Unknown method {unknown[0]!r}; choose from {', '.join(LEARNERS)}.")
    held_out = check_open_probability("held_out", held_out)
    seconds = check_timeout(seconds)
    training, validation = split_held_out(
        encode_for_learning(data, traces, alphabet, bins), held_out
    )
    if not (training.n_symbols and (validation.n_symbols or validation.symbol_table.traces)):
        raise InputError("The training split or the held-out split contains only missing values.")
    unique_methods = dict.fromkeys(requested or LEARNERS)
    return MethodComparison(
        _evaluate_method(method, training, validation, seconds) for method in unique_methods
    )


def _evaluate_method(
    method: str, training: EncodedSequences, validation: EncodedSequences, seconds: float | None
) -> MethodResult:
    report_progress(f"Learning with {method}")
    spec = LEARNERS[method]
    learner = spec.load_learner()
    with suppress(InputError):  # Warm up, so that loading code is not timed.
        learner(process("golden mean").sample(2000))
    start_time = time.perf_counter()
    try:
        model = learner(training, **({"seconds": seconds} if "seconds" in spec.options else {}))
    except InputError as error:
        return MethodResult(method, failure=str(error))
    elapsed_seconds = time.perf_counter() - start_time
    return MethodResult(
        method=method,
        states=None if isinstance(model, Ensemble) else model.n_states,
        bits=model.log_loss(validation),
        seconds=elapsed_seconds,
        history=model.origin.get("history"),
        model=model,
    )
