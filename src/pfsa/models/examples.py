"""Build the textbook processes by name, and random models."""

import re

import numpy as np

from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.sampling import create_rng
from pfsa.models.pfsa import PFSA

MAX_RANDOM_EDGES = 10_000_000
UNIFORM_WEIGHT = 0.2  # Mixed into each random row, so that no transition is too rare to learn.

# By state: the next state after 0, the next state after 1, and the probability of 1.
PROCESSES: dict[str, list[tuple[int, int, float]]] = {
    "coin": [(0, 0, 0.5)],
    "biased coin": [(0, 0, 0.7)],
    "period 2": [(1, -1, 0), (-1, 0, 1)],
    "period 3": [(1, -1, 0), (2, -1, 0), (-1, 0, 1)],
    "noisy period 2": [(1, -1, 0), (0, 0, 0.5)],
    "golden mean": [(1, 0, 0.5), (-1, 0, 1)],
    "even": [(0, 1, 0.5), (-1, 0, 1)],
    "odd": [(0, 1, 0.5), (0, 2, 0.5), (-1, 1, 1)],
    "RRXOR": [(1, 2, 0.5), (3, 4, 0.5), (4, 3, 0.5), (0, -1, 0), (-1, 0, 1)],
    "Nemo": [(1, 0, 0.5), (2, -1, 0), (0, 0, 0.5)],
    "H": [(0, 1, 0.5), (2, 0, 0.2), (0, 2, 0.3)],
    "parity": [(0, 1, 0.3), (1, 0, 0.7)],
    "mod 3": [(0, 1, 0.2), (1, 2, 0.5), (2, 0, 0.7)],
}


def process(name: str) -> PFSA:
    """Build a textbook process over the symbols 0 and 1.

    Parameters
    ----------
    name : str
        One of "coin", "biased coin", "period 2", "period 3", "noisy period 2", "golden mean",
        "even", "odd", "RRXOR", "Nemo", "H", "parity" and "mod 3", or a size such as "random 12x4",
        which gives `random_machine(12, 4)`. Case, spaces and hyphens are ignored.

    Returns
    -------
    PFSA
        The model of the process.

    Raises
    ------
    InputError
        If `name` is not known.
    """
    key = _normalize_name(name)
    if match := re.fullmatch(r"random([0-9]{1,9})x([0-9]{1,9})", key):
        n_states, n_symbols = map(int, match.groups())
        return random_machine(n_states, n_symbols)
    for process_name, rows in PROCESSES.items():
        if _normalize_name(process_name) == key:
            transitions = [(after_zero, after_one) for after_zero, after_one, _ in rows]
            probabilities = [(round(1 - p_one, 12), p_one) for _, _, p_one in rows]
            model = PFSA(transitions, probabilities)
            model.origin = {"process": process_name}
            return model
    choices = f"{', '.join(PROCESSES)}, or a size such as random-12x4"
    raise InputError(f"No process is called {name!r}: choose from {choices}.")


def random_machine(states: int, symbols: int = 2, seed: int | None = 0) -> PFSA:
    """Generate a random irreducible model in which every state can emit every symbol.

    Parameters
    ----------
    states : int
        The number of states.
    symbols : int, default 2
        The alphabet size. `states * symbols` must not exceed 10,000,000.
    seed : int or None, default 0
        The random seed. None gives a different model on each call.

    Returns
    -------
    PFSA
        A model of a stream over the integers from 0 to `symbols - 1`.
    """
    n_states = check_integer("states", states, 1, MAX_RANDOM_EDGES)
    n_symbols = check_integer("symbols", symbols, 1, MAX_RANDOM_EDGES // n_states)
    rng = create_rng(seed)
    targets = rng.integers(0, n_states, (n_states, n_symbols))
    cycle = rng.permutation(n_states)  # A Hamiltonian cycle makes the model irreducible.
    targets[np.roll(cycle, 1), rng.integers(0, n_symbols, n_states)] = cycle
    weights = rng.exponential(size=targets.shape)
    random_mass = (1 - UNIFORM_WEIGHT) * weights / weights.sum(1, keepdims=True)
    return PFSA(targets, UNIFORM_WEIGHT / n_symbols + random_mass)


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, str(name).lower()))
