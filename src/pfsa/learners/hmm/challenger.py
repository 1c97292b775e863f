"""Search for an HMM only while it may beat another model on held-out data.

Where hidden states do not help, the first rounds show it, and they are the cheapest.
"""

import numpy as np

from pfsa._utils.arrays import Floats, sum_by_group
from pfsa._utils.deadline import Deadline
from pfsa.learners.hmm.em import EMTrainer, HMMFit
from pfsa.learners.hmm.learner import compute_state_limit
from pfsa.learners.hmm.search import FINAL_WORK, HMMSearch
from pfsa.learners.hmm.training_data import TrainingData
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.models.hmm import HMM
from pfsa.sequences.encoded import EncodedSequences

# The HMM's loss, less its last gain, may exceed the other model's by these fractions.
SUBSAMPLE_MARGIN = 0.05  # While the search has not yet seen all the training data.
FULL_SAMPLE_MARGIN = 0.01
MAX_MEMBERS = 4
MAX_Z_SCORE = 2.0  # Of a member's held-out loss above the best one's.


class HMMChallenger:
    """A search on `training`, judged on `held_out`. Both are parts of `sample`."""

    def __init__(
        self,
        sample: EncodedSequences,
        training: EncodedSequences,
        held_out: EncodedSequences,
        seed: int,
        max_work: float,
        deadline: Deadline,
        max_states: int | None = None,
    ) -> None:
        self.data = TrainingData(sample)
        self.held_out = held_out
        self.timed_out = False
        self._deadline = deadline
        self._search = HMMSearch(
            self.data.with_sample(training),
            compute_state_limit(sample.symbol_table, max_states),
            np.random.default_rng(seed),
            WorkBudget(max_work, deadline.scale_timeout(0.85)),
        )

    def search_against(self, rival_loss_nats: float) -> bool:
        """Run the search, and return False as soon as it is unlikely to reach `rival_loss_nats`."""
        search = self._search
        validation_data = self.data.with_sample(self.held_out)
        codes = validation_data.subsample_codes(len(self.held_out))
        validator = EMTrainer(codes, self.data.has_end, search.budget)
        is_promising = not search.is_finished
        while is_promising and not search.is_finished:
            search.run_round()
            best = search.best
            loss_nats = -validator.evaluate_counts(best.counts, best.is_tied).log_likelihood
            is_subsampled = len(search.trainer.codes) < search.data.n_codes
            margin = SUBSAMPLE_MARGIN if is_subsampled else FULL_SAMPLE_MARGIN
            projected_loss = loss_nats - search.last_gain * len(codes)
            is_promising = best.n_states > 1 and projected_loss < (1 + margin) * rival_loss_nats
        self.timed_out = search.budget.is_stopped()
        search.budget.deadline = self._deadline
        return is_promising

    def finish_best_fit(self) -> HMMFit:
        """Fit the best model to convergence on the training data."""
        return self._search.finish()

    def select_fits(self) -> list[HMMFit]:
        """List the best fit, and recent ones whose held-out loss is not significantly higher.

        Their errors differ, so their mixture is better than each. In one long sequence, the
        posterior would soon settle on one of them.
        """
        best = self.finish_best_fit()
        if not self.data.has_end or self._deadline.is_expired():
            return [best]
        fits = [best, *self._search.history]
        losses = np.array([self._compute_trace_losses(fit) for fit in fits])
        totals = losses.sum(1)
        excess = losses - losses[totals.argmin()]
        is_close = excess.sum(1) <= MAX_Z_SCORE * np.linalg.norm(excess, axis=1)
        return [fits[index] for index in totals.argsort() if is_close[index]][:MAX_MEMBERS]

    def refit_model(self, fits: list[HMMFit]) -> HMM:
        """Refit `fits` on the whole sample, and build their mixture."""
        codes = self.data.subsample_codes(self.data.n_codes)
        trainer = EMTrainer(codes, self.data.has_end, self._search.budget)
        refitted = [
            trainer.converge(
                trainer.rescale_counts(fit.counts), fit.is_tied, FINAL_WORK / len(fits)
            )
            for fit in fits
        ]
        return self.data.build_model(refitted, {"method": "hmm"})

    def _compute_trace_losses(self, fit: HMMFit) -> Floats:
        surprisals = self.data.build_model([fit], {}).scorer.compute_surprisals(self.held_out)
        is_end = self.held_out.codes == self.held_out.symbol_table.end_code
        return sum_by_group(is_end.cumsum() - is_end, np.nan_to_num(surprisals))
