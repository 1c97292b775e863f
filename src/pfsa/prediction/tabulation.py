"""Convert any kind of predictor to a table over the codes of a source."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.bayes_error.forward_tree import HistoryTree, build_history_tree
from pfsa.prediction.bayes_predictor import OptimalPredictor
from pfsa.prediction.predictor import Predictor, build_event_labels, encode_prediction
from pfsa.prediction.rational import ArithmeticBudget, ConsistencyVector, IntegerAutomaton
from pfsa.sequences.symbol_table import SymbolTable

MAX_FUNCTION_CALLS = 1 << 20
MAX_FUNCTION_STEPS = 4096

type PredictorFunction = Callable[[tuple[Any, ...]], object]


class PredictorTable(NamedTuple):
    next_state: Ints  # By [state, code].
    predictions: Ints  # By state; -1 for a label that the source lacks.
    initial_state: int


def tabulate_predictor(
    predictor: Predictor | OptimalPredictor,
    symbol_table: SymbolTable,
    prefix_codes: Array,
    n_steps: int | None,
) -> PredictorTable:
    """Build a table that is equivalent to `predictor` for `n_steps` after `prefix_codes`."""
    to_predictor_code = _map_codes(symbol_table, predictor.symbol_table)
    with_missing = np.append(to_predictor_code, predictor.symbol_table.missing_code)
    prefix = with_missing.astype(predictor.symbol_table.dtype)[prefix_codes]
    if isinstance(predictor, Predictor):
        final_state = predictor.find_final_state(prefix)
        table = PredictorTable(predictor.next, predictor.guess_codes, final_state)
    else:
        table = _unroll_bayes_predictor(predictor.machine.automaton, prefix, n_steps)
    to_source_code = np.full(predictor.symbol_table.n_events, -1)
    to_source_code[to_predictor_code] = np.arange(symbol_table.n_events)
    return table._replace(
        next_state=table.next_state[:, to_predictor_code],
        predictions=to_source_code[table.predictions],
    )


def tabulate_function(
    function: PredictorFunction,
    symbol_table: SymbolTable,
    automaton: WeightedAutomaton,
    prefix_codes: Array,
    n_steps: int | None,
) -> tuple[HistoryTree, Array]:
    """Call `function` on every history that can follow `prefix_codes`.

    Returns the histories and, by [history, next symbol], whether the prediction is wrong.
    """
    _check_callable(function)
    if n_steps is None or n_steps > MAX_FUNCTION_STEPS:
        raise InputError(
            f"A function as predictor needs a {format_option('horizon')} that scores at most"
            f" {MAX_FUNCTION_STEPS:,} steps."
        )
    tree = build_history_tree(automaton, n_steps, MAX_FUNCTION_CALLS)
    if tree is None:
        raise InputError(
            f"A function is called on every possible history, up to {MAX_FUNCTION_CALLS:,} of them,"
            f" and {format_option('horizon', len(prefix_codes) + n_steps)} has more."
        )
    labels = [*build_event_labels(symbol_table).tolist(), None]
    predictions = np.empty(len(tree.parent), np.int64)
    children = tree.build_child_table().tolist()
    stack = [(0, tuple(labels[code] for code in prefix_codes))]
    while stack:
        node, history = stack.pop()
        predictions[node] = encode_prediction(symbol_table, function(history))
        for code, child in enumerate(children[node]):
            if child >= 0:
                stack.append((child, (*history, labels[code])))
    return tree, predictions[:, None] != np.arange(automaton.n_symbols)


def _check_callable(predictor: object) -> None:
    if not callable(predictor):
        # Duck-typed, because the search, whose results have this attribute, is a higher layer.
        hint = ": pass its .predictor" if hasattr(predictor, "predictor") else ""
        raise InputError(
            f"{format_option('predictor')} must be a Predictor, an OptimalPredictor or a function,"
            f" not {type(predictor).__name__}{hint}."
        )


def _map_codes(source_symbols: SymbolTable, predictor_symbols: SymbolTable) -> Ints:
    """Map each code of the source to the predictor's. Default labels are matched by position."""
    if predictor_symbols.traces == source_symbols.traces:
        if set(source_symbols.alphabet) <= set(predictor_symbols.alphabet):
            codes = [predictor_symbols.label_to_code[label] for label in source_symbols.alphabet]
            return np.array([*codes, predictor_symbols.end_code][: source_symbols.n_events])
        if predictor_symbols.alphabet == tuple(range(len(source_symbols.alphabet))):
            return np.arange(source_symbols.n_events)
    raise InputError("The predictor does not read the same symbols as the source emits.")


def _unroll_bayes_predictor(
    automaton: WeightedAutomaton, prefix_codes: Array, n_steps: int | None
) -> PredictorTable:
    """Build a table with one state for each consistency vector that is reached in `n_steps`."""
    budget = ArithmeticBudget(
        f"The optimal predictor reaches too many states: use a shorter {format_option('horizon')}."
    )
    exact = IntegerAutomaton(automaton, budget)
    n_symbols = automaton.n_symbols
    uniform = tuple((state, 1) for state in range(automaton.n_states))
    after_unknown = exact.marginalize_symbol(uniform)
    after_reset = {child.symbol: child.vector for child in exact.iter_successors(uniform)}

    def expand_vector(vector: ConsistencyVector) -> tuple[list[ConsistencyVector], int]:
        """Return the next vector for each symbol, and the most probable symbol."""
        successors = list(exact.iter_successors(vector))
        by_symbol = after_reset | {child.symbol: child.vector for child in successors}
        next_vectors = [by_symbol.get(symbol, after_unknown) for symbol in range(n_symbols)]
        return next_vectors, max(successors, key=attrgetter("total")).symbol

    start = exact.start
    for code in prefix_codes:
        if code == n_symbols:  # A missing value.
            start = exact.marginalize_symbol(start)
        else:
            next_vectors, _ = expand_vector(start)
            start = next_vectors[code]
    state_index = {start: 0}
    queue = [(start, 1)]
    rows = []
    predictions = []
    for vector, depth in queue:  # Breadth-first search: the queue grows.
        next_vectors, prediction = expand_vector(vector)
        if depth != n_steps:
            for next_vector in next_vectors:
                if state_index.setdefault(next_vector, len(queue)) == len(queue):
                    queue.append((next_vector, depth + 1))
        rows.append([state_index.get(next_vector, 0) for next_vector in next_vectors])
        predictions.append(prediction)
    return PredictorTable(np.array(rows), np.array(predictions), 0)
