"""One restart of the search: initialise an HMM, fit it by EM, determinise it and hill-climb."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array
from pfsa.learners.mdl.batch_search import contract_machine
from pfsa.learners.mdl.local_search import hill_climb, shrink_to_size
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective
from pfsa.learners.mdl.schedule import RestartPlan
from pfsa.learners.mdl.stepwise_em import fit_stepwise_em, initialize_hmm

NOISE_FRACTION_RANGE = 0.1, 0.45


class RestartResult(NamedTuple):
    determinized: MdlCandidate  # The result of EM.
    local_optimum: MdlCandidate  # The result of hill climbing from it.


class Restart(NamedTuple):
    plan: RestartPlan
    codes: Array  # The training data for EM.
    objective: MdlObjective
    max_states: int
    rng: np.random.Generator

    def run(self) -> RestartResult:
        # The first fit finds only the coarse structure; determinising it discards the overfitting.
        initial = self.plan.initial_candidate or self._refit_by_em(
            MdlCandidate.create_one_state(self.objective.n_events), noise_fraction=1.0
        )
        determinized = self._refit_by_em(initial, self.rng.uniform(*NOISE_FRACTION_RANGE))
        local_optimum = hill_climb(
            self.objective, contract_machine(self.objective, determinized), self.max_states
        )
        if local_optimum.n_states > self.max_states:
            shrunk = shrink_to_size(self.objective, local_optimum, self.max_states)
            local_optimum = hill_climb(self.objective, shrunk, self.max_states)
        return RestartResult(determinized, local_optimum)

    def _refit_by_em(self, candidate: MdlCandidate, noise_fraction: float) -> MdlCandidate:
        initial_weights = initialize_hmm(candidate, self.plan.n_states, noise_fraction, self.rng)
        proposal = fit_stepwise_em(
            initial_weights,
            self.codes,
            self.objective.end_code,
            self.plan.batch_scale,
            self.rng,
            self.objective.budget,
        )
        return self.objective.evaluate_candidate(*proposal).drop_unvisited_states()
