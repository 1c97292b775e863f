"""Compute and format a model's measures. Expensive ones are bounded under a work limit."""

import math

import numpy as np
from threadpoolctl import threadpool_limits

from pfsa._utils.arrays import Floats, sum_by_group
from pfsa._utils.formatting import format_count
from pfsa._utils.serialization import Json
from pfsa._utils.times import format_magnitude
from pfsa.measures.entropy import compute_entropy_rate
from pfsa.measures.synchronization import (
    MAX_EDGE_VISITS,
    find_markov_order,
    find_synchronizing_word,
)
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.pfsa import PFSA
from pfsa.models.text import compute_state_occupancy
from pfsa.sequences.label_formatting import format_code, format_word
from pfsa.stats.finite_horizon import compute_expected_visits

MAX_PRINTED_WORD_LENGTH = 40
MAX_PRINTED_COUNTS = 10
MAX_STATIONARY_DISTANCE = 0.02  # In total variation. Closer, the long-run measures apply.
LONG_RUN_MEASURES = (
    "entropy_rate",
    "entropy_rate_interval",
    "statistical_complexity",
    "excess_entropy",
    "crypticity",
)


def find_horizon(model: AutomatonModel) -> int | None:
    """Find the length of the training streams, if it is fixed and too short for the long run."""
    length = model.origin.get("sequence_length")
    if length is None or model.traces:  # Traces restart, so their long run is the average trace.
        return None
    distance = abs(_compute_occupancy(model, length) - model.stationary()).sum() / 2
    return length if distance > MAX_STATIONARY_DISTANCE else None


def compute_measures(model: PFSA) -> Json:
    """Compute the measures as JSON values. A pair is a lower and an upper bound.

    With a horizon, the long-run measures are None.
    """
    horizon = find_horizon(model)
    max_edge_visits = MAX_EDGE_VISITS // 4
    order = find_markov_order(model.edges, model.stationary(), max_edge_visits)
    word, is_word_exact = find_synchronizing_word(
        model.automaton, model.stationary(), max_edge_visits
    )
    labels = [*model.alphabet, None]
    if horizon is None:
        measures = _compute_long_run_measures(model)
    else:
        measures = dict.fromkeys(LONG_RUN_MEASURES) | _compute_horizon_measures(model, horizon)
    return measures | {
        "markov_order": "infinite" if math.isinf(order.value) else order.value,
        "markov_order_exact": order.is_exact,
        "synchronising_word": None if word is None else [labels[code] for code in word],
        "synchronising_word_exact": is_word_exact,
        "irreducible": model.is_irreducible(),
    }


def _compute_long_run_measures(model: PFSA) -> Json:
    with threadpool_limits(1):  # On loaded cores, BLAS threads slow the iterative solvers.
        entropy_rate = model.entropy_rate()
        interval = None if model.counts is None else model.entropy_rate_interval()
    complexity = model.statistical_complexity()
    lower, upper = model.excess_entropy_bounds(effort=0)
    crypticity = max(complexity - upper, 0.0), max(complexity - lower, 0.0)
    values = entropy_rate, interval, complexity, (lower, upper), crypticity
    return dict(zip(LONG_RUN_MEASURES, values, strict=True))


def _compute_horizon_measures(model: PFSA, horizon: int) -> Json:
    edges = model.edges
    occupancy = _compute_occupancy(model, horizon)
    edge_counts = horizon * occupancy[edges.state] * edges.probability
    occupied = occupancy[occupancy > 0]
    return {
        "horizon": horizon,
        "expected_counts": sum_by_group(edges.symbol, edge_counts, len(model.alphabet)),
        "entropy_per_step": compute_entropy_rate(edges, occupancy),
        "state_entropy": float(occupied @ np.log2(1 / occupied)),
    }


def _compute_occupancy(model: AutomatonModel, horizon: int) -> Floats:
    """Compute each state's fraction of `horizon` steps. With no start state, use the counts."""
    if model.start is None:
        return compute_state_occupancy(model)
    visits, _ = compute_expected_visits(model.automaton.build_matrix(), model.start, horizon)
    return visits / horizon


def format_measure_rows(model: PFSA) -> list[tuple[str, str]]:
    """Return the name and the formatted value of each measure."""
    measures = compute_measures(model)
    order = f"{'' if measures['markov_order_exact'] else 'at least '}{measures['markov_order']}"
    if "horizon" in measures:  # Synchronisation and irreducibility concern the long run too.
        return [*_format_horizon_rows(model, measures), ("Markov order", order)]
    rows = [*_format_long_run_rows(measures), ("Markov order", order)]
    if model.traces:  # A trace starts in a known state.
        return rows
    word = measures["synchronising_word"]
    is_exact = measures["synchronising_word_exact"]
    if word is None:
        text = "none exists" if is_exact else "none found"
    else:
        text = (
            format_word(word, model.symbol_table)
            if len(word) <= MAX_PRINTED_WORD_LENGTH
            else f"one of {len(word):,} symbols"
        )
        text += "" if is_exact else " (a shorter may exist)"
    irreducible = "yes" if measures["irreducible"] else "no"
    return [*rows, ("Synchronising word", text), ("Irreducible", irreducible)]


def _format_long_run_rows(measures: Json) -> list[tuple[str, str]]:
    entropy_rate = f"{measures['entropy_rate']:.4f} bits per symbol"
    if interval := measures["entropy_rate_interval"]:
        entropy_rate += " (95%: {:.4f} to {:.4f})".format(*interval)
    return [
        ("Entropy rate", entropy_rate),
        ("Statistical complexity", f"{measures['statistical_complexity']:.4f} bits"),
        ("Excess entropy", _format_bit_bounds(*measures["excess_entropy"])),
        ("Crypticity", _format_bit_bounds(*measures["crypticity"])),
    ]


def _format_horizon_rows(model: PFSA, measures: Json) -> list[tuple[str, str]]:
    counts = measures["expected_counts"]
    codes = np.argsort(-counts, kind="stable")[:MAX_PRINTED_COUNTS]
    items = [f"{format_code(model.symbol_table, x)} {format_magnitude(counts[x])}" for x in codes]
    if len(codes) < len(counts):
        items.append(f"and {len(counts) - len(codes):,} more")
    return [
        ("Horizon", format_count(measures["horizon"], "step")),
        ("Expected counts", ", ".join(items)),
        ("Entropy per step", f"{measures['entropy_per_step']:.4f} bits"),
        ("State entropy", f"{measures['state_entropy']:.4f} bits"),
    ]


def _format_bit_bounds(lower: float, upper: float) -> str:
    if upper - lower < 1e-4:
        return f"{(lower + upper) / 2:.4f} bits"
    return f"between {lower:.4f} and {upper:.4f} bits"
