"""Detect that the tracked state of a learned machine is wrong, and widen the belief.

Most automata synchronise within a few symbols and need no monitor. In a cycle or a permutation
automaton a wrong state persists, and shows only as excess surprisal. Two CUSUM statistics (Page,
1954) accumulate the log likelihood ratio of a tempered forecast, p ** (1 - tilt), to the forecast
p. The fast one detects gross errors; the slow one, a state that is wrong at only a few symbols.

An alarm, or a missing edge, moves a small fraction of the belief to the prior. That costs under
0.1 bits if the state was right, and otherwise the filter finds the true state again. The statistics
are integers that often return to 0, so a speculative run reaches exactly those of a serial pass.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pfsa._utils.arrays import Array, Floats, sum_by_group
from pfsa._utils.jit import inner_kernel
from pfsa.automata.forward import Belief
from pfsa.automata.weighted import N_SPECIAL_CODES, WeightedAutomaton, bisect_left, find_lower_bound

UNITS_PER_BIT = 1 << 18
FAST_TILT = 1.0
SLOW_TILT = 1 / 8
# False alarms occur at a rate of about tilt ** 2 / 2 ** threshold_bits, which is equal for both.
FAST_THRESHOLD = 16 * UNITS_PER_BIT
SLOW_THRESHOLD = 10 * UNITS_PER_BIT
DRIFT_BITS = 2**-9  # Subtracted per symbol, so that a statistic returns to 0 within an overlap.
SATURATED_INCREMENT = 1 << 30
# Small, because a model learned from little data has many missing edges in the correct state.
PRIOR_FRACTION = 1 / 16

TRIAL_COUNT = 1024
MAX_TRIAL_LENGTH = 128
PERSISTENT = -1
MIN_MERGE_FRACTION = 0.01
MAX_CYCLE_STATES = 4096  # With more states, widening the belief at every missing edge is too slow.
# The stream of RandomState is frozen, so a saved model has equal scores in every release of NumPy.
_TRIAL_UNIFORMS = np.random.RandomState(0).random_sample(16 * TRIAL_COUNT)


class CusumMonitor(NamedTuple):
    """The constants of both statistics, in columns (fast, slow). Empty arrays disable them."""

    is_enabled: bool  # Whether a missing edge is an alarm.
    baselines: Floats  # By state: what is subtracted from the tilted surprisal, in bits.
    increments: Array  # By cell of the table walk, in int32 units.
    end_code: int  # The code after which a sequence starts: a trace's end, or the missing code.


class Baseline(NamedTuple):
    """The mean of `CusumMonitor.baselines` under the belief before a symbol."""

    fast_bits: float
    slow_bits: float
    is_state_known: bool


def build_disabled_monitor() -> CusumMonitor:
    return _build_monitor_without_cusum(False, 0)


def build_monitor(
    automaton: WeightedAutomaton, prior: Floats, cell_surprisals: Floats, end_code: int
) -> CusumMonitor:
    """Build the monitor of an `automaton` whose last state represents `prior`, if it needs one."""
    if np.count_nonzero(prior) < 2:
        return build_disabled_monitor()
    pairs = _sample_state_pairs(prior)
    merge_count = _count_merges(automaton, automaton.probability.cumsum(), pairs, _TRIAL_UNIFORMS)
    if merge_count != PERSISTENT:
        # Where paths never merge, a wrong state shows as a missing edge, so no CUSUM is needed.
        is_cycle = merge_count < MIN_MERGE_FRACTION * len(pairs) and len(prior) <= MAX_CYCLE_STATES
        has_traces = end_code < automaton.n_symbols
        return _build_monitor_without_cusum(is_cycle and not has_traces, end_code)
    tilts = np.array([FAST_TILT, SLOW_TILT])
    state = automaton.state
    totals = np.column_stack(
        [
            sum_by_group(state, automaton.probability ** (1 - tilt), automaton.n_states)
            for tilt in (0, *tilts)
        ]
    ).clip(min=np.finfo(float).tiny)
    baselines = np.log2(totals[:, 1:] / totals[:, :1]) + DRIFT_BITS
    surprisals = cell_surprisals.reshape(-1, automaton.n_symbols + N_SPECIAL_CODES, 1)
    increments = np.floor((tilts * surprisals - baselines[: len(surprisals), None]) * UNITS_PER_BIT)
    increments[:, end_code] -= SATURATED_INCREMENT
    increments[np.isnan(increments)] = SATURATED_INCREMENT
    return CusumMonitor(
        is_enabled=True,
        baselines=baselines,
        increments=increments.astype(np.int32).reshape(-1, 2),
        end_code=end_code,
    )


@inner_kernel
def scan_walk_for_alarm(monitor: CusumMonitor, belief: Belief, cells: Array, length: int) -> int:
    """Accumulate `length` cells or stop before an alarm or missing edge; return how many."""
    if len(monitor.increments) == 0:
        return length
    fast = belief.cusum[0]
    slow = belief.cusum[1]
    for index in range(length):
        cell = cells[uint64(index)]
        next_fast = max(fast + monitor.increments[cell, 0], 0)
        next_slow = max(slow + monitor.increments[cell, 1], 0)
        if next_fast > FAST_THRESHOLD or next_slow > SLOW_THRESHOLD:
            length = index
            break
        fast = next_fast
        slow = next_slow
    belief.cusum[0] = fast
    belief.cusum[1] = slow
    return length


def try_monitor_cell(monitor: CusumMonitor, belief: Belief, cell: int) -> bool:
    """Apply `scan_walk_for_alarm` to one cell, without the overhead of a kernel call."""
    if len(monitor.increments) == 0:
        return True
    fast = max(belief.cusum.item(0) + monitor.increments.item(cell, 0), 0)
    slow = max(belief.cusum.item(1) + monitor.increments.item(cell, 1), 0)
    if fast > FAST_THRESHOLD or slow > SLOW_THRESHOLD:
        return False
    belief.cusum[0] = fast
    belief.cusum[1] = slow
    return True


@inner_kernel
def compute_baseline(monitor: CusumMonitor, belief: Belief) -> Baseline:
    fast_bits = 0.0
    slow_bits = 0.0
    if len(monitor.baselines):
        for index in range(belief.size[0]):
            fast_bits += belief.mass[index] * monitor.baselines[belief.states[index], 0]
            slow_bits += belief.mass[index] * monitor.baselines[belief.states[index], 1]
    return Baseline(fast_bits, slow_bits, is_state_known(belief))


@inner_kernel
def update_monitor(
    monitor: CusumMonitor,
    belief: Belief,
    baseline: Baseline,
    code: int,
    probability: float,
    missing_code: int,
) -> bool:
    """Accumulate a code that `belief` has consumed, and return whether that raised an alarm.

    `probability` is the result of `advance_belief`, so 0 means a missing edge.
    """
    if not monitor.is_enabled:
        return False
    is_boundary = code == missing_code or code == monitor.end_code
    is_alarm = not is_boundary and probability == 0
    if len(monitor.baselines) and probability > 0 and not is_boundary:
        surprisal = -np.log2(min(probability, 1.0))
        fast = int64(np.floor((FAST_TILT * surprisal - baseline.fast_bits) * UNITS_PER_BIT))
        slow = int64(np.floor((SLOW_TILT * surprisal - baseline.slow_bits) * UNITS_PER_BIT))
        belief.cusum[0] = max(belief.cusum[0] + fast, 0)
        belief.cusum[1] = max(belief.cusum[1] + slow, 0)
        is_alarm = belief.cusum[0] > FAST_THRESHOLD or belief.cusum[1] > SLOW_THRESHOLD
    # The surprisal spent on identifying a state is no evidence against that state.
    if is_alarm or is_boundary or (is_state_known(belief) and not baseline.is_state_known):
        belief.cusum[0] = 0
        belief.cusum[1] = 0
    if is_alarm:
        _mix_with_prior(belief)
    return is_alarm


@inner_kernel
def is_state_known(belief: Belief) -> bool:
    """Check that `belief` has one state, other than the last, which represents the prior."""
    return bool(belief.size[0] == 1 and belief.states[0] < len(belief.mass) - 1)


@inner_kernel
def _mix_with_prior(belief: Belief) -> None:
    size = belief.size[0]
    prior_state = len(belief.mass) - 1
    if belief.states[0] != prior_state:
        for index in range(size):
            belief.mass[index] *= 1 - PRIOR_FRACTION
        belief.states[size] = prior_state
        belief.mass[size] = PRIOR_FRACTION
        belief.size[0] = size + 1


def _build_monitor_without_cusum(is_enabled: bool, end_code: int) -> CusumMonitor:
    return CusumMonitor(
        is_enabled=is_enabled,
        baselines=np.empty((0, 2)),
        increments=np.empty((0, 2), np.int32),
        end_code=end_code,
    )


def _sample_state_pairs(prior: Floats) -> Array:
    """Sample pairs of distinct states from `prior`, one pair per row."""
    states = prior.cumsum().searchsorted(_TRIAL_UNIFORMS[: 2 * TRIAL_COUNT] * prior.sum())
    pairs = states.clip(max=len(prior) - 1).reshape(-1, 2)
    distinct_pairs: Array = pairs[pairs[:, 0] != pairs[:, 1]]
    return distinct_pairs


@inner_kernel
def _count_merges(
    automaton: WeightedAutomaton, cumulative: Floats, pairs: Array, uniforms: Floats
) -> int:
    """Drive each pair (true state, wrong state) by symbols sampled from its true state.

    Return the number of pairs that merge before a missing edge, or PERSISTENT if one pair
    reaches MAX_TRIAL_LENGTH with neither.
    """
    merge_count = 0
    uniform_index = 2 * TRIAL_COUNT
    for trial in range(len(pairs)):
        true_state = pairs[trial, 0]
        wrong_state = pairs[trial, 1]
        for _ in range(MAX_TRIAL_LENGTH):
            start = automaton.row_splits[true_state]
            last = automaton.row_splits[true_state + 1] - 1
            if last < start:
                break
            low = cumulative[start] - automaton.probability[start]
            uniform_index = (uniform_index + 1) % len(uniforms)
            quantile = low + uniforms[uniform_index] * (cumulative[last] - low)
            edge = bisect_left(cumulative, start, last, quantile)
            symbol = automaton.symbol[edge]
            stop = automaton.row_splits[wrong_state + 1]
            wrong_edge = find_lower_bound(
                automaton.symbol, automaton.row_splits[wrong_state], stop, symbol
            )
            if wrong_edge == stop or automaton.symbol[wrong_edge] != symbol:
                break
            true_state = automaton.target[edge]
            wrong_state = automaton.target[wrong_edge]
            if true_state == wrong_state:
                merge_count += 1
                break
        else:
            return PERSISTENT
    return merge_count
