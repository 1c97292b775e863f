"""Split the states of an HMM at random, and merge those that the data does not distinguish.

The loss of a merge is estimated as by Petrov et al., "Learning accurate, compact, and interpretable
tree annotation" (2006): the two states are merged at one position at a time, which needs only the
forward and backward variables there.
"""

import numpy as np
from numba import float32

from pfsa._utils.arrays import Array, Floats, as_readonly, compute_dense_ranks
from pfsa._utils.jit import vector_kernel
from pfsa._utils.simd import allocate_aligned_zeros
from pfsa.automata.forward_backward import Lattice, allocate_lattice, run_forward_pass
from pfsa.learners.hmm.criterion import compute_state_penalties
from pfsa.learners.hmm.em import EMTrainer, HMMFit

TRANSITION_NOISE = 2.0  # The standard deviation of the log of a random factor.
EMISSION_NOISE = 0.5
RANDOM_EDGE_FRACTION = 0.03
MIN_VISITS = 0.5  # A state with fewer expected visits is dropped.
MAX_MERGE_ITERATIONS = 3
MAX_LOSS_RATIO = 3  # To the saving. The estimate ignores refitting, so a larger loss may be repaid.
POSITIONS_PER_STATE = 400  # At which the losses are estimated.
WINDOW_LENGTH = 512
MIN_BELIEF = 1e-3
MAX_LIKELIHOOD_RATIO = 1e4  # At one position.
MAX_FACTORS = 64  # A product of so many ratios stays within the range of a float64.


def split_states(fit: HMMFit, n_states: int, rng: np.random.Generator) -> Array:
    """Return the counts of a perturbed model with `n_states`, whose extra states are copies."""
    n_copies = n_states - fit.n_states
    priorities = np.sqrt(fit.counts.sum((0, 2))) / rng.exponential(size=fit.n_states)
    sources = np.append(np.arange(fit.n_states), np.resize(np.argsort(-priorities), n_copies))
    is_sibling = sources[:, None] == sources
    shape = 1 if fit.is_tied else len(fit.counts), n_states, n_states
    # The count of an edge is divided at random among the copies of its target.
    fractions = rng.lognormal(0, TRANSITION_NOISE, shape)
    if fit.is_tied:  # EM is slow to find persistent states, so some copies begin as such.
        fractions[0][np.diag_indices(n_states)] *= 10 ** rng.uniform(-1, 3, n_states)
    fractions /= fractions @ is_sibling
    counts = fit.counts[:, sources][:, :, sources] * fractions / is_sibling.sum(1, keepdims=True)
    counts *= rng.lognormal(0, EMISSION_NOISE, (len(counts), n_states, 1))
    noise = rng.lognormal(0, TRANSITION_NOISE, shape)
    noise *= RANDOM_EDGE_FRACTION / noise.sum(2, keepdims=True)
    emissions = counts.sum(2, keepdims=True)
    counts += noise * (emissions + 0.1 * emissions.mean(0))
    return np.ascontiguousarray(counts, np.float32)


def merge_states(trainer: EMTrainer, fit: HMMFit, max_states: int) -> HMMFit:
    """Merge pairs of states while that raises the score, or there are more than `max_states`."""
    is_visited = fit.counts.sum((0, 2)) >= min(MIN_VISITS, fit.counts.sum((0, 2)).max())
    if not is_visited.all():
        fit = trainer.evaluate_counts(fit.counts[:, is_visited][:, :, is_visited], fit.is_tied)
    while fit.n_states > max_states or (fit.n_states > 1 and not trainer.budget.is_stopped()):
        n_excess = fit.n_states - max_states
        pairs = _select_pairs(trainer, fit, min_pairs=(n_excess + 2) // 3)
        while pairs:
            counts = _sum_pairs(fit.counts, pairs)
            target_score = np.inf if n_excess > 0 else fit.score
            merged = trainer.fit_batch(
                counts, fit.is_tied, MAX_MERGE_ITERATIONS, target_score=target_score
            )
            if merged.score > fit.score or n_excess > 0:
                break
            pairs = pairs[: len(pairs) // 3]
        if not pairs:
            break
        fit = merged
    return fit


def _select_pairs(trainer: EMTrainer, fit: HMMFit, min_pairs: int) -> list[tuple[int, int]]:
    """List disjoint pairs, best first: those with an estimated gain, or else one that is close."""
    penalties = compute_state_penalties(fit.counts, fit.is_tied, trainer.has_end)
    firsts, seconds = np.triu_indices(fit.n_states, 1)
    savings = np.minimum(penalties[firsts], penalties[seconds])
    losses = estimate_merge_losses(trainer, fit)[firsts, seconds]
    is_paired = np.zeros(fit.n_states, np.bool_)
    pairs: list[tuple[int, int]] = []
    for index in np.argsort(losses - savings):
        max_loss = savings[index] * (1 if pairs else MAX_LOSS_RATIO)
        if losses[index] > max_loss and len(pairs) >= min_pairs:
            break
        pair = firsts[index], seconds[index]
        if not is_paired[list(pair)].any():
            is_paired[list(pair)] = True
            pairs.append(pair)
    return pairs


def _sum_pairs(counts: Array, pairs: list[tuple[int, int]]) -> Array:
    labels = np.arange(counts.shape[1])
    for first, second in pairs:
        labels[second] = first
    membership = np.eye(len(labels) - len(pairs), dtype=np.float32)[compute_dense_ranks(labels)]
    merged: Array = membership.T @ counts @ membership
    return merged


def estimate_merge_losses(trainer: EMTrainer, fit: HMMFit) -> Floats:
    """Estimate the log-likelihood that is lost by merging each pair of states."""
    codes = trainer.codes
    weights = trainer.estimate_weights(fit.counts, fit.is_tied)
    transposed = allocate_aligned_zeros(weights.shape)
    transposed[:] = weights.transpose(0, 2, 1)
    prior = weights[-1, 0]
    size = len(prior)
    length = min(WINDOW_LENGTH, len(codes))
    n_windows = -(-min(len(codes), POSITIONS_PER_STATE * fit.n_states) // length)
    forward, backward = (allocate_lattice(length, size, prune_threshold=-1) for _ in range(2))
    losses = np.zeros((size, size))
    products = np.ones((size, size))
    n_factors = np.zeros(size, np.int64)
    for start in np.linspace(0, len(codes) - length, n_windows).astype(int):
        window = codes[start : start + length]
        _fill_lattice(weights, prior, window, forward)
        _fill_lattice(transposed, np.ones_like(prior), as_readonly(window[::-1]), backward)
        alphas = forward.mass[: length * size].reshape(length, size)
        betas = backward.mass[size : (length + 1) * size].reshape(length, size)[::-1]
        betas = betas / np.vecdot(alphas, betas)[:, None]
        _accumulate_losses(alphas, betas, prior + 1e-20, products, n_factors, losses)
    trainer.budget.consume_work(n_windows * length * (100 + size**2 / 4))
    losses -= np.log(products)
    total: Floats = (losses + losses.T) * len(codes) / (n_windows * length)
    return total[: fit.n_states, : fit.n_states]


@vector_kernel
def _fill_lattice(weights: Array, prior: Array, codes: Array, lattice: Lattice) -> None:
    run_forward_pass(weights, prior, codes, lattice)


@vector_kernel
def _accumulate_losses(
    alphas: Array, betas: Array, prior: Array, products: Floats, n_factors: Array, losses: Floats
) -> None:
    """Multiply products[i, j] by each likelihood ratio of merging i with a less probable j.

    A row of `products` is moved into `losses`, as its negative log, when it has `MAX_FACTORS`.
    """
    size = len(prior)
    for t in range(len(alphas)):
        alpha = alphas[t]
        beta = betas[t]
        for i in range(size):
            if alpha[i] < MIN_BELIEF:
                continue
            alpha_i = alpha[i]
            prior_i = prior[i]
            weighted_beta = prior_i * beta[i]
            remainder = float32(1) - alpha_i * beta[i]
            row = products[i]
            for j in range(size):
                merged_beta = (weighted_beta + prior[j] * beta[j]) / (prior_i + prior[j])
                ratio = remainder - alpha[j] * beta[j] + (alpha_i + alpha[j]) * merged_beta
                ratio = max(ratio, float32(1 / MAX_LIKELIHOOD_RATIO))
                ratio = min(ratio, float32(MAX_LIKELIHOOD_RATIO))
                row[j] *= ratio if alpha[j] < alpha_i else float32(1)
            n_factors[i] += 1
            if n_factors[i] == MAX_FACTORS:
                n_factors[i] = 0
                for j in range(size):
                    losses[i, j] -= np.log(row[j])
                    row[j] = 1
