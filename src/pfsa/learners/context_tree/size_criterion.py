"""Choose a machine's size from estimates of its loss on new data.

The best machine, of n states, minimises

    log(loss) + SIZE_PENALTY · log(n + n₀)

So doubling the states must reduce the loss by a few per cent, and n₀ keeps the first states cheap
and every state under MAX_STATE_PENALTY_NATS. A loss above MAX_LOSS_RATIO times the minimum is
rejected regardless of size. The minimum is flat, so its position depends on the sample. The
selected machine is therefore the smallest within noise of the best.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

SIZE_PENALTY = 0.03
MAX_STATE_PENALTY_NATS = 50.0
MIN_SIZE_OFFSET = 8  # The minimum n₀: a few more states do not make a small machine harder to read.
MAX_LOSS_RATIO = 1.06
NOISE_Z_SCORE = 1.5


class SizedMachine(Protocol):
    @property
    def n_states(self) -> int: ...

    @property
    def loss(self) -> float:
        """The estimated generalisation loss, in nats per event."""


class SizeCriterion(NamedTuple):
    event_count: int
    size_offset: float  # n₀

    @classmethod
    def from_loss(cls, loss: float, event_count: int) -> Self:
        """Create the criterion for machines with a loss of about `loss` nats per event."""
        offset = SIZE_PENALTY * loss * event_count / MAX_STATE_PENALTY_NATS
        return cls(event_count, MIN_SIZE_OFFSET + offset)

    def compute_state_penalty(self, loss: float, n_states: int) -> float:
        """Return the nats that one more state must save."""
        return SIZE_PENALTY * loss * self.event_count / (n_states + self.size_offset)

    def select_machine[Machine: SizedMachine](self, machines: Sequence[Machine]) -> Machine:
        """Select the smallest machine within noise of the best, or the first of equal ones."""
        max_loss = MAX_LOSS_RATIO * min(machine.loss for machine in machines)
        eligible = [machine for machine in machines if machine.loss <= max_loss]
        best = min(eligible, key=self._compute_score)
        # On little data the noise is so large that it would excuse a clearly worse forecast.
        eligible = [
            machine for machine in eligible if machine.loss <= best.loss * (1 + SIZE_PENALTY)
        ]
        return min(
            (machine for machine in eligible if self._is_within_noise(machine, best)),
            key=lambda machine: (machine.n_states, machine.loss),
        )

    def _compute_score(self, machine: SizedMachine) -> float:
        size_cost = SIZE_PENALTY * math.log(machine.n_states + self.size_offset)
        return math.log(machine.loss + 1 / self.event_count) + size_cost

    def _is_within_noise(self, machine: SizedMachine, best: SizedMachine) -> bool:
        """Compare the scores in nats. A log-likelihood ratio's variance is about twice its mean."""
        variance = 2 * self.event_count * max(machine.loss - best.loss, 0)
        score_gap = self._compute_score(machine) - self._compute_score(best)
        return score_gap * (best.loss * self.event_count + 1) <= NOISE_Z_SCORE * math.sqrt(variance)
