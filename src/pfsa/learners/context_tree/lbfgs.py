"""Minimise a smooth function by L-BFGS.

Importing `scipy.optimize` would add over a tenth to the CPU time of a small `learn`.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from pfsa._utils.arrays import Floats

HISTORY_SIZE = 8


def minimize_lbfgs(
    objective: Callable[[Floats], tuple[float, Floats]],
    point: Floats,
    max_evaluations: int,
    min_gain: float,
) -> Floats:
    """Return the best point after `max_evaluations`, or once a step gains under `min_gain`."""
    value, gradient = objective(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=HISTORY_SIZE)
    step = _compute_step(gradient, history)
    for _ in range(max_evaluations):
        new_value, new_gradient = objective(point + step)
        if not new_value <= value:
            step = step / 4
            continue
        if step @ (new_gradient - gradient) > 0:
            history.append((step, new_gradient - gradient))
        point = point + step
        gain = value - new_value
        value = new_value
        gradient = new_gradient
        if gain < min_gain and len(history) > 2:
            break
        step = _compute_step(gradient, history)
    return point


def _compute_step(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """Run the two-loop recursion (Nocedal and Wright, Algorithm 7.4).

    `history` holds the pairs (s, y): the changes in the point and in the gradient.
    """
    if not history:
        return -gradient / max(float(np.sqrt(gradient @ gradient)), 1.0)
    step = -gradient
    alphas = []
    for s, y in reversed(history):
        alphas.append(s @ step / (s @ y))
        step = step - alphas[-1] * y
    s, y = history[-1]
    step = step * (s @ y) / (y @ y)
    for (s, y), alpha in zip(history, reversed(alphas), strict=True):
        step = step + (alpha - y @ step / (s @ y)) * s
    return step
