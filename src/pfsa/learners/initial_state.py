"""Detect and fit a start state for streams that begin similarly, as logs and songs do."""

import math

import numpy as np

from pfsa._utils.arrays import Floats, Ints, as_readonly
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_sequences
from pfsa.stats.dirichlet import compute_log_bayes_factors

MIN_STREAMS = 8  # Fewer streams do not determine an initial distribution.
PREFIX_LENGTH = 12
MAX_PREFIXES = 512
MIN_LOG_BAYES_FACTOR = 9.0  # In nats.
CONCENTRATIONS = 1.0, 12.0, 150.0  # Of the Dirichlet priors of the alternative hypothesis.


def has_many_streams(data: EncodedSequences) -> bool:
    return not data.symbol_table.traces and data.n_sequences >= MIN_STREAMS


def fit_start_state(model: PFSA, data: EncodedSequences) -> PFSA:
    """Give `model` a start state if that fits the streams' prefixes significantly better."""
    if not has_many_streams(data) or model.n_states == 1:
        return model
    prefixes = _sample_prefixes(data)
    candidates = (
        model.from_parts(
            model.symbol_table, model.edges, start, model.counts, model.smoothing, model.origin
        )
        for start in np.eye(model.n_states)
    )
    best = min(candidates, key=lambda machine: machine.scorer.compute_total_bits(prefixes))
    stationary_bits, _ = model.scorer.compute_total_bits(prefixes)
    best_bits, _ = best.scorer.compute_total_bits(prefixes)
    gain_nats = (stationary_bits - best_bits) * math.log(2)
    return best if gain_nats > MIN_LOG_BAYES_FACTOR + math.log(model.n_states) else model


def has_initial_symbol_mismatch(data: EncodedSequences, model: PFSA) -> bool:
    """Test whether the streams' first symbols differ from the model's initial forecast."""
    if not has_many_streams(data):
        return False
    prefixes = _sample_prefixes(data)
    n_events = data.symbol_table.n_events
    initial_counts = np.bincount(prefixes.codes[:: PREFIX_LENGTH + 1], minlength=n_events)[
        :n_events
    ]
    # `predict_proba` gives the same forecast, but it would compile a large kernel.
    forecast = model.scorer.mix_forecasts(model.stream().belief)
    return is_distribution_mismatch(initial_counts, forecast)


def is_distribution_mismatch(counts: Ints, expected: Floats) -> bool:
    """Test `counts` against `expected`, by the Bayes factor of a Dirichlet centred on it."""
    support = counts.nonzero()[0]
    n_rows = len(CONCENTRATIONS)
    log_factors = compute_log_bayes_factors(
        row_ids=np.arange(n_rows).repeat(len(support)),
        counts=np.tile(counts[support], n_rows),
        means=np.tile(expected[support], n_rows),
        concentrations=np.array(CONCENTRATIONS),
    )
    return bool(log_factors.max() > MIN_LOG_BAYES_FACTOR)


def _sample_prefixes(data: EncodedSequences) -> EncodedSequences:
    """Sample stream prefixes evenly from `data`, each padded with gaps to PREFIX_LENGTH + 1."""
    sample = subsample_sequences(data)
    selection = slice(None, None, 1 + sample.n_sequences // MAX_PREFIXES)
    starts = sample.starts[selection]
    lengths = sample.lengths[selection].clip(max=PREFIX_LENGTH)
    offsets = np.arange(PREFIX_LENGTH + 1)
    codes = sample.codes.take(starts[:, None] + offsets, mode="clip")
    codes[offsets >= lengths[:, None]] = data.symbol_table.missing_code
    return EncodedSequences(
        as_readonly(codes.ravel()[:-1]), np.full(len(starts), PREFIX_LENGTH), data.symbol_table
    )
