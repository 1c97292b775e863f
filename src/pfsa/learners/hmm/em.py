"""Fit an HMM of a given size to a sample by expectation-maximisation (EM).

A model is held as its expected counts by [event, state, target]. Stepwise EM on small batches
explores: its noise leaves poor optima, and its pseudocounts let any edge grow. Batch EM then
converges, with a discount that removes the edges that the data does not need.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, as_readonly
from pfsa._utils.simd import allocate_aligned_zeros
from pfsa._utils.threads import map_in_threads
from pfsa.automata.forward_backward import allocate_lattice
from pfsa.learners.hmm.criterion import compute_state_penalties
from pfsa.learners.hmm.kernels import (
    Estimator,
    StepwiseBuffers,
    estimate_weights,
    pad_states,
    run_e_step,
    run_stepwise_em,
)
from pfsa.learners.mdl.budget import WorkBudget

# Stepwise EM.
STEP_SIZE = 0.7
STEPWISE_WINDOW_LENGTH = 256
STEPWISE_PRUNE_THRESHOLD = 2e-3
MAX_PSEUDOCOUNT = 3.0
MAX_PSEUDOCOUNT_FRACTION = 0.03  # Of the mean count of a distribution.
MIN_BATCH_SIZE = 512
BATCH_CODES_PER_ROW = 2  # For each state and event, in the first batch.
FINAL_BATCH_FRACTION = 1 / 32  # Of the sample.
MAX_FINAL_BATCH_SIZE = 8192
N_EPOCHS = 6
MIN_STEPS = 160
STEPS_PER_CALL = 10  # Ctrl-C is handled between kernel calls.

# Batch EM.
DISCOUNT = 0.5
PSEUDOCOUNT = 1e-3
PRUNE_THRESHOLD = 1e-4
WINDOW_LENGTH = 1024
BLOCK_LENGTH = 1 << 16  # The codes of one kernel call.
OVERLAP_LENGTH = 256  # The codes before a block that determine its first belief.
MIN_ITERATIONS = 6
MAX_ITERATIONS = 100
TOLERANCE = 3e-4  # The gain of an iteration at convergence, as a fraction of the penalty.
MAX_MOMENTUM = 0.95
MAX_COUNT_RATIO = 2  # Between iterations, for the momentum.


class HMMFit(NamedTuple):
    """A model, and how well it fits the sample from which its counts come."""

    counts: Array  # By [event, state, target].
    is_tied: bool
    log_likelihood: float
    penalty: float

    @property
    def n_states(self) -> int:
        return int(self.counts.shape[1])

    @property
    def is_dense(self) -> bool:
        """Whether most transitions occur."""
        counts = self.counts.sum(0) if self.is_tied else self.counts
        return bool(np.median(counts) > 1)

    @property
    def score(self) -> float:
        return self.log_likelihood - self.penalty


class Expectation(NamedTuple):
    """The result of an E-step."""

    counts: Array  # Padded.
    log_likelihood: float
    n_lattice_entries: int


@dataclass
class EMTrainer:
    """EM on one sample. Every method stops early once the budget is stopped."""

    codes: Array  # Of uint8. It is read as a cycle, so it ends with an end or a missing code.
    has_end: bool
    budget: WorkBudget
    _last_work: float = field(default=0.0, init=False)  # Of the latest pass.

    def estimate_weights(self, counts: Array, is_tied: bool) -> Array:
        """Compute the padded weights of batch EM."""
        estimator = Estimator(counts.shape[1], is_tied, self.has_end, DISCOUNT, PSEUDOCOUNT)
        return estimate_weights(counts, estimator)

    def fit_stepwise(self, counts: Array, is_tied: bool, rng: np.random.Generator) -> Array:
        """Return the counts after stepwise EM on batches of growing size."""
        n_events, n_states, _ = counts.shape
        mean_row_count = len(self.codes) / (n_states * (1 if is_tied else n_events))
        pseudocount = min(MAX_PSEUDOCOUNT, MAX_PSEUDOCOUNT_FRACTION * mean_row_count)
        estimator = Estimator(n_states, is_tied, self.has_end, 0.0, pseudocount)
        padded = pad_states(counts)
        length = min(STEPWISE_WINDOW_LENGTH, len(self.codes))
        buffers = StepwiseBuffers(
            weights=allocate_aligned_zeros(padded.shape),
            gradient=allocate_aligned_zeros(padded.shape),
            emissions=np.empty(len(padded), np.float32),
            belief=np.empty(padded.shape[1], np.float32),
            lattice=allocate_lattice(length, padded.shape[1], STEPWISE_PRUNE_THRESHOLD),
        )
        cycle = as_readonly(np.append(self.codes, self.codes[:length]))
        for batch_size in _schedule_batches(len(self.codes), n_states * n_events):
            if self.budget.is_stopped():
                break
            starts = rng.integers(len(self.codes), size=(STEPS_PER_CALL, int(batch_size // length)))
            n_entries = run_stepwise_em(padded, estimator, cycle, starts, STEP_SIZE, buffers)
            self._consume_work(padded, STEPS_PER_CALL, starts.size * length, n_entries)
        return padded[:-1, :n_states, :n_states].copy()

    def fit_batch(
        self,
        counts: Array,
        is_tied: bool,
        max_iterations: int,
        min_gain: float = -np.inf,
        target_score: float = np.inf,
    ) -> HMMFit:
        """Run EM with Nesterov momentum on the log counts, and return the best iterate.

        It stops at `target_score`, or when three iterations gain less than `min_gain` each.
        """
        best = self.evaluate_counts(counts, is_tied)
        current = previous = best
        best_scores = [best.score]
        n_accelerated = 0
        while len(best_scores) < max_iterations and not self.budget.is_stopped():
            is_converged = len(best_scores) > 3 and best.score - best_scores[-4] < 3 * min_gain
            if is_converged or best.score > target_score:
                break
            n_accelerated = n_accelerated + 1 if current.score >= previous.score else 0
            momentum = min(n_accelerated / (n_accelerated + 1.5), MAX_MOMENTUM)
            ratio = (current.counts + 0.01) / (previous.counts + 0.01)
            ratio = ratio.clip(1 / MAX_COUNT_RATIO, MAX_COUNT_RATIO)
            previous = current
            current = self.evaluate_counts(current.counts * ratio**momentum, is_tied)
            best = current if current.score > best.score else best
            best_scores.append(best.score)
        return best

    def converge(self, counts: Array, is_tied: bool, work: float) -> HMMFit:
        """Run batch EM until it converges, or for about as many iterations as `work` allows."""
        fit = self.evaluate_counts(counts, is_tied)
        n_iterations = int(np.clip(work / self._last_work, MIN_ITERATIONS, MAX_ITERATIONS))
        return self.fit_batch(fit.counts, is_tied, n_iterations, TOLERANCE * fit.penalty)

    def rescale_counts(self, counts: Array) -> Array:
        """Scale `counts` from another sample to this one, which may have events that they lack."""
        event_counts = np.bincount(self.codes, minlength=len(counts))[: len(counts)]
        counts = counts + counts.mean(0) * (PSEUDOCOUNT / len(self.codes)) + 1e-20
        scales = event_counts / counts.sum((1, 2))
        return (counts * scales[:, None, None]).astype(np.float32)

    def evaluate_counts(self, counts: Array, is_tied: bool) -> HMMFit:
        """Run one iteration of EM."""
        weights = self.estimate_weights(counts, is_tied)
        total = np.zeros_like(weights)
        log_likelihood = 0.0
        n_entries = 0
        task = partial(compute_expectation, weights, overlap=OVERLAP_LENGTH)
        for expectation in map_in_threads(task, self._blocks):
            total += expectation.counts
            log_likelihood += expectation.log_likelihood
            n_entries += expectation.n_lattice_entries
        self._consume_work(weights, 4 + len(self._blocks), len(self.codes), n_entries)
        counts = total[:-1, : counts.shape[1], : counts.shape[1]].copy()
        penalty = compute_state_penalties(counts, is_tied, self.has_end).sum()
        return HMMFit(counts, is_tied, log_likelihood, float(penalty))

    @cached_property
    def _blocks(self) -> list[Array]:
        """The blocks with their overlaps. The first begins at the last code, which is a reset."""
        indices = np.arange(-OVERLAP_LENGTH - 1, 0)
        codes = as_readonly(np.append(self.codes.take(indices, mode="wrap"), self.codes[:-1]))
        starts = range(0, len(self.codes), BLOCK_LENGTH)
        return [codes[start : start + OVERLAP_LENGTH + BLOCK_LENGTH] for start in starts]

    def _consume_work(self, weights: Array, n_sweeps: int, n_codes: int, n_entries: int) -> None:
        size = weights.shape[1]
        self._last_work = (
            n_sweeps * weights.size + n_codes * (25 + size) + n_entries * (2 + size / 5)
        )
        self.budget.consume_work(self._last_work)


def _schedule_batches(n_codes: int, n_rows: int) -> Floats:
    """Compute the batch size of each kernel call, for a model with `n_rows` rows of counts."""
    first_size = min(max(MIN_BATCH_SIZE, BATCH_CODES_PER_ROW * n_rows), n_codes)
    last_size = max(first_size, min(FINAL_BATCH_FRACTION * n_codes, MAX_FINAL_BATCH_SIZE))
    n_steps = max(MIN_STEPS, N_EPOCHS * n_codes / np.sqrt(first_size * last_size))
    return np.geomspace(first_size, last_size, int(n_steps / STEPS_PER_CALL)).round()


def compute_expectation(weights: Array, codes: Array, overlap: int) -> Expectation:
    """Run the E-step on codes[overlap:], from the belief that the earlier codes give."""
    belief = weights[-1, 0].copy()
    lattice = allocate_lattice(WINDOW_LENGTH, len(belief), PRUNE_THRESHOLD)
    gradient = allocate_aligned_zeros(weights.shape)
    run_e_step(weights, belief, codes[:overlap], lattice, gradient)
    gradient[:] = 0
    log_likelihood = 0.0
    n_entries = 0
    for start in range(overlap, len(codes), BLOCK_LENGTH):
        block = codes[start : start + BLOCK_LENGTH]
        block_log_likelihood, n_block_entries = run_e_step(
            weights, belief, block, lattice, gradient
        )
        log_likelihood += block_log_likelihood
        n_entries += n_block_entries
    return Expectation(gradient * weights, log_likelihood, n_entries)
