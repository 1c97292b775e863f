"""Score, forecast and sample a sequence with an ensemble, one batch of codes at a time."""

from copy import deepcopy
from typing import Self

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.automata.base_scorer import allocate_forecasts
from pfsa.automata.fixed_share import Experts, FixedShareState, run_fixed_share
from pfsa.automata.forward import build_belief
from pfsa.models.hmm import HMM
from pfsa.models.online_scorer import OnlineScorer
from pfsa.models.pfsa import PFSA

# A kernel cannot be interrupted, so these two bound the delay after Ctrl-C.
BATCH_SIZE = 1 << 14
MAX_FORECAST_CELLS_PER_CALL = 1 << 22


class EnsembleOnlineScorer(OnlineScorer):
    """The `OnlineScorer` that `Ensemble.stream` returns. Its `belief` is that of the machine.

    Parameters
    ----------
    machine : PFSA
        The first expert.
    hmm : HMM or None
        The last expert.
    experts : Experts
        The tables of all experts.
    """

    def __init__(self, machine: PFSA, hmm: HMM | None, experts: Experts) -> None:
        self._hmm_belief = build_belief(np.empty(0)) if hmm is None else hmm.scorer.create_belief()
        self._experts = experts
        self._tree_rows = experts.start_rows.copy()
        self._expert_weights = experts.prior.copy()
        super().__init__(machine.symbol_table, machine.scorer)

    def update_codes(self, codes: Array) -> Floats:
        surprisals = np.empty(len(codes))
        for start in range(0, len(codes), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            mixed_probabilities = self.compute_expert_probabilities(codes[batch])[:, 0]
            surprisals[batch] = 0.0 - np.log2(mixed_probabilities.clip(max=1))  # Never -0.0.
        return surprisals

    def forecast_codes(self, codes: Array) -> Floats:
        n_events = self._symbol_table.n_events
        forecasts = allocate_forecasts(len(codes) + 1, n_events)
        batch_size = 1 + min(BATCH_SIZE, MAX_FORECAST_CELLS_PER_CALL // n_events)
        for start in range(0, len(forecasts), batch_size):
            batch = slice(start, start + batch_size)
            self._run_filter(codes[batch].astype(np.int64), np.empty(0), forecasts[batch])
        return forecasts

    def compute_expert_probabilities(self, codes: Array) -> Floats:
        """Consume encoded symbols, and compute the probability that each expert gave them.

        Parameters
        ----------
        codes : ndarray of int, of shape (n,)
            The codes of the next symbols.

        Returns
        -------
        ndarray of shape (n, 1 + n_experts)
            Row i holds the ensemble's probability of `codes[i]`, then each expert's.
        """
        return self._run_filter(codes.astype(np.int64), np.empty(0), None)

    def sample_codes(
        self, n: int, rng: np.random.Generator, forecasts: Floats | None = None
    ) -> Ints:
        """Sample the next symbols and consume them.

        Parameters
        ----------
        n : int
            The number of symbols.
        rng : numpy.random.Generator
            The source of randomness.
        forecasts : ndarray of shape (n + 1, n_columns), optional
            The predictive distribution at each position is added to this array.

        Returns
        -------
        ndarray of int, of shape (n,)
            The codes of the sampled symbols.
        """
        codes = np.empty(n, np.int64)
        self._run_filter(codes, rng.random(2 * n), forecasts)
        return codes

    def copy(self) -> Self:
        """Copy the state of the scorer.

        Returns
        -------
        EnsembleOnlineScorer
            An independent scorer at the same position. It shares the tables of the model.
        """
        shared = [self._experts, self._scorer, self._symbol_table]
        return deepcopy(self, memo={id(value): value for value in shared})

    def _update_code(self, code: int) -> Floats:
        return self.update_codes(np.array([code]))

    def _run_filter(self, codes: Ints, uniform_draws: Floats, forecasts: Floats | None) -> Floats:
        """Run the fixed-share filter. With `uniform_draws`, it fills `codes` by sampling."""
        probabilities = np.empty((len(codes), len(self._expert_weights) + 1))
        state = FixedShareState(
            self._belief, self._tree_rows, self._hmm_belief, self._expert_weights
        )
        if forecasts is None:
            forecasts = np.empty((0, 0))
        run_fixed_share(self._experts, state, codes, uniform_draws, probabilities, forecasts)
        return probabilities
