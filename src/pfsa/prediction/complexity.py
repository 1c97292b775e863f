"""The index of complexity of a sequence: the number of states with most marginal likelihood.

One state that copies its input can emit any sequence, so the minimum number of states is
uninformative. The marginal likelihood of m states is the mean probability of the sequence over all
m-state tables. A larger m spreads its prior over more machines, so it wins only when needed.
"""

from dataclasses import dataclass

from pfsa._inputs.types import SequenceData
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.log_forward import LogSpaceFilter
from pfsa.models.lookup_tables import BINARY_SYMBOL_TABLE, encode_known_symbols
from pfsa.models.mixture import MAX_MECHANISM_STATES, all_mechanisms

MAX_LENGTH_BY_STATES = {1: 10**9, 2: 10**8, 3: 10**7, 4: 10**5}
TIE_TOLERANCE_BITS = 1e-9


@dataclass(frozen=True)
class Complexity:
    """The result of `complexity`.

    Attributes
    ----------
    evidence : dict of int to float
        For each number of states, the log2 marginal likelihood of the sequence.
    best : int
        The smallest number of states that attains the maximum of `evidence`.
    """

    evidence: dict[int, float]
    best: int


def complexity(bits: SequenceData, max_states: int = 3) -> Complexity:
    """Compute the marginal likelihood of a binary sequence for each size of Mealy machine.

    Parameters
    ----------
    bits : sequence
        One sequence of 0s and 1s: at most 10**7 of them for 3 states, and 10**5 for 4.
    max_states : int, default 3
        The largest number of states, from 1 to 4.

    Returns
    -------
    Complexity
        The log2 marginal likelihoods, and the number of states that maximises them.
    """
    max_states = check_integer("max_states", max_states, 1, MAX_MECHANISM_STATES)
    codes = encode_known_symbols(BINARY_SYMBOL_TABLE, bits)
    max_length = MAX_LENGTH_BY_STATES[max_states]
    if len(codes) > max_length:
        raise InputError(
            f"With {format_option('max_states', max_states)}, the number of bits is limited to"
            f" {max_length:,}; got {len(codes):,}."
        )
    evidence = {}
    for n_states in range(1, max_states + 1):
        report_progress(f"Evaluating all machines of {n_states} states")
        forward_filter = LogSpaceFilter(all_mechanisms(n_states).automaton)
        forward_filter.observe_codes(codes)
        evidence[n_states] = forward_filter.compute_log_probability()
    threshold = max(evidence.values()) - TIE_TOLERANCE_BITS
    best = next(n_states for n_states in evidence if evidence[n_states] > threshold)
    return Complexity(evidence, best)
