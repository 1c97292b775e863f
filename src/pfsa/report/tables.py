"""Format the report's lists of states, surprisal peaks and bins."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from pfsa._utils.arrays import Floats, sum_by_group
from pfsa._utils.formatting import format_count
from pfsa.io.dataset import Dataset
from pfsa.measures.state_labels import find_identifying_histories
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.models.text import compute_state_occupancy
from pfsa.plotting.labels import format_edge_probability, truncate_middle
from pfsa.report.context import OccurrenceContext, PeakContext, StateContext, TransitionContext
from pfsa.report.state_table import tabulate_states
from pfsa.report.surprisal_profile import SurprisalPeak
from pfsa.sequences.binning import Bins
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.label_formatting import format_code, format_history
from pfsa.sequences.symbol_table import SymbolTable

MAX_TRANSITIONS_PER_STATE = 10
MAX_HISTORIES_PER_STATE = 3
MIN_HMM_PROBABILITY = 0.001  # Of a listed symbol or next state.
# In characters.
MAX_HISTORY_LENGTH = 200
MAX_TOTAL_HISTORY_LENGTH = 90  # A state's first history is shown in any case.
MAX_PREFIX_LENGTH = 60  # Of the symbols shown before a peak.


def build_state_contexts(
    model: PFSA, states: list[int], occurrences: Iterable[OccurrenceContext]
) -> Iterator[StateContext]:
    symbol_table = model.symbol_table
    entries = tabulate_states(model, states, MAX_TRANSITIONS_PER_STATE)
    histories_by_state = find_identifying_histories(
        model.edges, model.scorer, symbol_table.end_code, states, MAX_HISTORIES_PER_STATE
    )
    for entry, histories, occurrence in zip(entries, histories_by_state, occurrences, strict=True):
        transitions = [
            TransitionContext(
                symbol=format_truncated_symbol(symbol_table, transition.code),
                target=transition.target,
                probability=transition.probability,
                interval=transition.interval,
            )
            for transition in entry.transitions
        ]
        transitions.sort(key=lambda transition: -transition.probability)
        texts = [
            truncate_middle(format_history(history, symbol_table), MAX_HISTORY_LENGTH)
            for history in histories
            if history
        ]
        while len(texts) > 1 and sum(map(len, texts)) >= MAX_TOTAL_HISTORY_LENGTH:
            texts.pop()
        omitted_text = (
            format_count(entry.omitted_count, "rarer symbol") if entry.omitted_count else None
        )
        yield StateContext(
            state=entry.state,
            occupancy=entry.occupancy,
            histories=texts,
            transitions=transitions,
            omitted_text=omitted_text,
            next_states=[],
            occurrence=occurrence,
        )


def build_hidden_state_contexts(
    model: HMM, states: list[int], occurrences: Iterable[OccurrenceContext]
) -> Iterator[StateContext]:
    """Describe each state by the marginal distributions of its symbol and of its next state."""
    occupancy = compute_state_occupancy(model)
    for state, occurrence in zip(states, occurrences, strict=True):
        edges = model.edges.select(model.edges.state == state)
        emissions = sum_by_group(edges.symbol, edges.probability)
        is_continuing = edges.symbol != model.symbol_table.end_code
        next_states = sum_by_group(edges.target, edges.probability * is_continuing)
        transitions = [
            TransitionContext(format_truncated_symbol(model.symbol_table, code), None, value, None)
            for code, value in _list_most_probable(emissions)
        ]
        omitted_count = int(np.count_nonzero(emissions)) - len(transitions)
        yield StateContext(
            state=state,
            occupancy=occupancy[state],
            histories=[],
            transitions=transitions,
            omitted_text=format_count(omitted_count, "rarer symbol") if omitted_count else None,
            next_states=[
                TransitionContext(None, target, probability, None)
                for target, probability in _list_most_probable(next_states)
            ],
            occurrence=occurrence,
        )


def _list_most_probable(probabilities: Floats) -> list[tuple[int, float]]:
    indices = np.argsort(-probabilities, kind="stable")[:MAX_TRANSITIONS_PER_STATE].tolist()
    return [(i, probabilities[i]) for i in indices if probabilities[i] >= MIN_HMM_PROBABILITY]


def build_peak_context(
    peak: SurprisalPeak, model: PFSA | HMM, data: EncodedSequences, dataset: Dataset | None
) -> PeakContext:
    """Describe a peak by its location, the preceding symbols and the expected symbol."""
    return PeakContext(
        location=format_location(peak.offset, data, dataset),
        prefix=format_prefix(peak.offset, data),
        symbol=format_truncated_symbol(model.symbol_table, data.codes[peak.offset]),
        surprisal=peak.surprisal,
        expectation=_format_expectation(model, peak.state),
    )


def format_location(offset: int, data: EncodedSequences, dataset: Dataset | None) -> str:
    """Format the position of a code, with the sequence id and timestamp if `dataset` has them."""
    index = int(data.starts.searchsorted(offset, "right")) - 1
    position = offset - data.starts[index]
    location = f"Position {position:,}"
    if len(data.lengths) > 1:
        noun = "Trace" if data.symbol_table.traces else "Sequence"
        name = index + 1 if dataset is None else dataset.ids[index]
        location = f"{noun} {truncate_middle(str(name))}, position {position:,}"
    if dataset and dataset.time_texts is not None and position < data.lengths[index]:
        location += f", at {truncate_middle(str(dataset.time_texts[offset - index]))}"
    return location


def format_prefix(offset: int, data: EncodedSequences) -> str:
    """Format the symbols that precede a code in its sequence."""
    symbol_table = data.symbol_table
    position = offset - data.starts[data.starts.searchsorted(offset, "right") - 1]
    codes = data.codes[offset - min(position, MAX_PREFIX_LENGTH // 2) : offset]
    tokens = [format_truncated_symbol(symbol_table, code) for code in codes]
    while len(tokens) > 1 and len(" ".join(tokens)) > MAX_PREFIX_LENGTH:
        del tokens[0]
    if len(tokens) < position:
        tokens.insert(0, "…")
    separator = "" if symbol_table.has_single_character_labels else " "
    return separator.join(tokens) + separator


def _format_expectation(model: PFSA | HMM, state: int) -> str:
    if state < 0:
        return "The state was not yet known."
    belief = np.eye(1, model.n_states, state)[0]
    probabilities = model.scorer.mix_forecasts(belief)
    symbol = format_truncated_symbol(model.symbol_table, int(probabilities.argmax()))
    probability = format_edge_probability(probabilities.max())
    return f"In state {state} the most probable symbol is {symbol} ({probability})."


def format_bin_ranges(bins: Bins) -> list[str]:
    """Format the range of values in each bin."""
    edges = [np.format_float_positional(edge, 6, fractional=False, trim="-") for edge in bins.edges]
    if not edges:
        return ["every value"]
    inner_ranges = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"below {edges[0]}", *inner_ranges, f"{edges[-1]} and above"]


def format_truncated_symbol(symbol_table: SymbolTable, code: int) -> str:
    if code >= symbol_table.missing_code:
        return "<gap>" if code == symbol_table.missing_code else "<new symbol>"
    return truncate_middle(format_code(symbol_table, code))
