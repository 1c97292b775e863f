"""The record of one anomaly, and the formatting of its expected symbols."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pfsa._utils.arrays import Floats

MAX_ALTERNATIVES = 3
MIN_ALTERNATIVE_PROBABILITY = 0.01


@dataclass(frozen=True)
class Alarm:
    """An anomalous trace, or an anomalous segment of a recording.

    Positions count from 0 within the item. The end of a trace follows its last event.

    Attributes
    ----------
    item : int or hashable
        The index of the trace or recording; from an online detector, the key of the trace.
    start : int
        The first position of the anomaly.
    stop : int
        The position after its last.
    position : int
        The most anomalous position from `start` up to `stop`.
    score : float
        The anomaly score, in bits.
    expected : dict
        Up to three of the most probable symbols at `position`, with their probabilities.
    came : object
        The observed symbol at `position`; None is the end of a trace.
    reason : str
        A description of the anomaly.
    channel : str, int or None
        The name of the channel, if the recording has several.
    tag : object
        The tag that an online detector received with the event or sample at `position`, or None.
    cause : str
        What the repeats of one fault have in common, usually the start of `reason`.
    """

    item: Any
    start: int
    stop: int
    position: int
    score: float
    expected: dict[Any, float]
    came: Any
    reason: str
    channel: str | int | None = None
    tag: Any = None
    cause: str = ""

    def __str__(self) -> str:
        return self.reason


def find_most_probable(probabilities: Floats) -> list[int]:
    """Find the index of the largest probability, and those of the next that are not negligible."""
    order: list[int] = np.argsort(-probabilities, kind="stable")[:MAX_ALTERNATIVES].tolist()
    return order[:1] + [i for i in order[1:] if probabilities[i] >= MIN_ALTERNATIVE_PROBABILITY]


def format_alternatives(probabilities: dict[str, float]) -> str:
    """Format symbols and their probabilities as "a (90%) or b (10%)"."""
    return " or ".join(f"{name} ({probability:.0%})" for name, probability in probabilities.items())
