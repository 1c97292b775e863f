"""Propose counters modulo a number: the parity of a symbol's count, or the phase of a period.

No word synchronises such a machine. If its states are similar, or many, neither a short history nor
a partial machine reveals it, so it can only be found whole.
"""

from collections.abc import Iterator

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective

MODULI = 2, 3
N_COUNTED_SYMBOLS = 2  # The most frequent ones.
PERIOD_SAMPLE_SIZE = 1 << 13
MIN_REPETITIONS = 4
MIN_PEAK_FRACTION = 0.9  # Multiples of a period match equally well, up to noise.
MIN_MATCH_GAIN = 0.1  # Over the median lag, in the fraction of matching symbols.
ALIGNMENT_PASSES = 3


def fit_symbol_counters(objective: MdlObjective, counts: Ints) -> Iterator[MdlCandidate]:
    """Yield counters of the occurrences of one symbol, given the `counts` of each."""
    for symbol in np.argsort(-counts, kind="stable")[:N_COUNTED_SYMBOLS]:
        for modulus in MODULI:
            yield _evaluate_counter(objective, np.arange(len(counts)) == symbol, modulus)


def fit_noisy_cycle(objective: MdlObjective, max_states: int) -> MdlCandidate | None:
    """Return the cycle of the lag at which the sample best matches itself, if one stands out."""
    codes = objective.sample.codes[:PERIOD_SAMPLE_SIZE]
    lags = range(1, min(max_states, len(codes) // MIN_REPETITIONS) + 1)
    if len(lags) < 2:
        return None
    matches = np.array([np.count_nonzero(codes[lag:] == codes[:-lag]) for lag in lags])
    match_rates = matches / (len(codes) - np.array(lags))
    excess = match_rates - np.median(match_rates)
    if excess.max() < MIN_MATCH_GAIN:
        return None
    period = lags[np.argmax(excess >= MIN_PEAK_FRACTION * excess.max())]
    cycle = _evaluate_counter(objective, np.ones(objective.n_events, np.bool_), period)
    for _ in range(ALIGNMENT_PASSES):  # Each aligns more segments with the dominant phase.
        cycle = objective.evaluate_candidate(cycle.targets, cycle.counts)
    return cycle


def _evaluate_counter(objective: MdlObjective, is_counted: Array, modulus: int) -> MdlCandidate:
    targets = (np.arange(modulus)[:, None] + is_counted) % modulus
    targets[:, objective.end_code :] = 0
    return objective.evaluate_candidate(targets, np.ones_like(targets))
