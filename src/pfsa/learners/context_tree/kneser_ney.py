"""Generalised Kneser-Ney smoothing of a tree of count rows, fitted by leave-one-out loss.

Each row has a parent, and each count m in a row contributes t = m^γ to the same symbol there:

    P(a | row) = (m[a] - d·t[a] + (θ + d·Σt) · P(a | parent)) / (Σm + θ)

With γ = 0 this is interpolated Kneser-Ney with a concentration θ, with d = 0 a hierarchical
Dirichlet, and with γ = 1 linear interpolation. The discount d, the concentration θ and the exponent
γ are fitted for each bin of depths. Leaving one event out subtracts δ = m^γ - (m - 1)^γ from the
parent, whose forecast is then interpolated between those with 0 and with 1 subtracted. So a loss
and its gradient cost four passes over the counts. In the kernels, u is (m - 1)^γ.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_row_splits,
    find_sorted_indices,
    sum_by_group,
)
from pfsa._utils.jit import inner_kernel
from pfsa.automata.backoff import BackoffModel
from pfsa.learners.context_tree.lbfgs import minimize_lbfgs

MIN_PROBABILITY = 1e-15
DEPTH_BINS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 11, 16, 32])  # Left edges.
SMOOTHNESS_PENALTY = 2.0  # On the differences between adjacent depth bins.
L2_PENALTY = 0.02  # On the distance from the initial estimate.
SMALL_DATA_SIZE = 55  # Near this event count the penalty rises, or the fit itself would overfit.
MAX_LOGIT = 14
CURVATURE_PER_ENTRY = 0.01  # A typical second derivative of the loss, for preconditioning.
MIN_GAIN_NATS = 0.05  # With a `StoppingRule`, the gain of a step at which the fit has converged.
DISCOUNT, CONCENTRATION, EXPONENT = range(3)  # The first axis of the smoothing parameters.


class StoppingRule(NamedTuple):
    max_evaluations: int
    min_gain_per_entry_nats: float


COARSE_FIT = StoppingRule(20, 2e-4)  # Stopping early also regularises.
PRECISE_FIT = StoppingRule(30, 1e-6)  # For a tree that is to predict copies of its data.


class BackoffCounts(NamedTuple):
    """Entries sorted by row and symbol. Row 0 is the root, and parents precede children."""

    row: Ints
    symbol: Ints
    parent_entry: Ints  # The parent's entry for the same symbol; -1 in row 0.
    direct_counts: Floats  # The events for which this row is the longest context.
    parent: Ints  # By row.
    n_events: int


class KneserNeyTerms(NamedTuple):
    """The terms of the formula, by entry unless they are sums over a row."""

    mass: Floats  # m: the direct counts plus the contributions of the children.
    contribution: Floats  # t: the contribution to the parent.
    left_out_contribution: Floats  # u: the same with one event left out.
    probability: Floats
    left_out_probability: Floats
    mass_sum: Floats
    contribution_sum: Floats


def build_backoff_counts(
    row: Ints, symbol: Ints, counts: Ints, parent: Ints, n_events: int
) -> BackoffCounts:
    """Build the rows of `counts`, with an entry for each symbol in every ancestor row."""
    observed_keys = row * n_events + symbol
    keys = new_keys = observed_keys
    while len(new_keys := new_keys[new_keys >= n_events]):
        new_keys = np.unique(parent[new_keys // n_events] * n_events + new_keys % n_events)
        new_keys = new_keys[find_sorted_indices(keys, new_keys) < 0]
        keys = np.insert(keys, keys.searchsorted(new_keys), new_keys)
    row, symbol = np.divmod(keys, n_events)
    parent_entry = np.where(row > 0, keys.searchsorted(parent[row] * n_events + symbol), -1)
    direct_counts = np.bincount(keys.searchsorted(observed_keys), counts, len(keys)).astype(
        np.float64
    )
    return BackoffCounts(
        row=row,
        symbol=symbol,
        parent_entry=parent_entry,
        direct_counts=direct_counts,
        parent=parent,
        n_events=n_events,
    )


def fit_smoothing_parameters(
    rows: BackoffCounts, depth: Ints, covariates: Floats, stopping_rule: StoppingRule
) -> Floats:
    """Fit the discount, concentration and exponent of each row.

    Each unconstrained parameter (logit d, log θ, logit γ) is an intercept for the bin of the row's
    `depth` plus a linear function of `covariates[:, row]`.
    """
    depth_bin = DEPTH_BINS.searchsorted(depth, "right")
    n_bins = len(DEPTH_BINS) + 1
    initial_estimate = np.zeros((3, n_bins + len(covariates)))
    initial_estimate[EXPONENT, :n_bins] = -1
    differences = np.diff(np.eye(n_bins, initial_estimate.shape[1]), axis=0)
    penalty_hessian = SMOOTHNESS_PENALTY * differences.T @ differences
    l2_penalty = L2_PENALTY + (SMALL_DATA_SIZE / max(rows.direct_counts.sum(), 1)) ** 2
    penalty_hessian += l2_penalty * np.eye(len(penalty_hessian))

    def compute_unconstrained(coefficients: Floats) -> Floats:
        unconstrained: Floats = coefficients[:, :n_bins].take(depth_bin, 1)
        unconstrained += np.einsum("lt,tr->lr", coefficients[:, n_bins:], covariates)
        return unconstrained.clip(-MAX_LOGIT, MAX_LOGIT, out=unconstrained)

    def sum_by_feature(values: Floats) -> Floats:
        """Apply the transpose of the linear map from coefficients to rows."""
        by_bin = [sum_by_group(depth_bin, row_values, n_bins) for row_values in values]
        return np.hstack([by_bin, np.einsum("lr,tr->lt", values, covariates)])

    # The features are strongly correlated. Whitening them halves the number of evaluations.
    curvature = sum_by_group(rows.row, np.full(len(rows.row), CURVATURE_PER_ENTRY), len(depth))
    hessian = np.diag(sum_by_feature(curvature[None])[0])
    hessian[n_bins:] = sum_by_feature(curvature * covariates)
    whitening = np.linalg.inv(
        np.linalg.cholesky(hessian + penalty_hessian)
    )  # Reads only the lower triangle.

    def evaluate_objective(point: Floats) -> tuple[float, Floats]:
        deviation = point.reshape(initial_estimate.shape) @ whitening
        unconstrained = compute_unconstrained(initial_estimate + deviation)
        loss, row_gradient = compute_loss_and_gradient(rows, unconstrained)
        penalty_gradient = deviation @ penalty_hessian
        gradient = (sum_by_feature(row_gradient) + penalty_gradient) @ whitening.T
        return loss + (deviation * penalty_gradient).sum() / 2, gradient.ravel()

    min_gain = MIN_GAIN_NATS + stopping_rule.min_gain_per_entry_nats * len(rows.row)
    optimum = minimize_lbfgs(
        evaluate_objective, np.zeros(initial_estimate.size), stopping_rule.max_evaluations, min_gain
    )
    deviation = optimum.reshape(initial_estimate.shape) @ whitening
    return constrain_parameters(compute_unconstrained(initial_estimate + deviation))


def constrain_parameters(unconstrained: Floats) -> Floats:
    """Map (logit d, log θ, logit γ) to each row's discount, concentration and exponent."""
    parameters = np.exp(np.ascontiguousarray(unconstrained))
    parameters[::2] /= 1 + parameters[::2]  # The logistic function, for DISCOUNT and EXPONENT.
    return parameters


def evaluate_kneser_ney(rows: BackoffCounts, parameters: Floats) -> KneserNeyTerms:
    """Evaluate the smoothing formula for every entry."""
    terms = _allocate_terms(rows, rows.direct_counts)
    _fill_terms(rows, parameters, terms, terms, updates_parents=True)
    return terms


def evaluate_rows_as_leaves(
    rows: BackoffCounts, parameters: Floats, counts: Ints
) -> KneserNeyTerms:
    """Evaluate each entry with mass `counts`, and its parent as in `evaluate_kneser_ney`."""
    terms = _allocate_terms(rows, counts)
    _fill_terms(
        rows, parameters, terms, evaluate_kneser_ney(rows, parameters), updates_parents=False
    )
    return terms


def _allocate_terms(rows: BackoffCounts, mass: Array) -> KneserNeyTerms:
    return KneserNeyTerms(
        mass=mass.astype(np.float64),
        contribution=np.zeros(len(rows.row)),
        left_out_contribution=np.zeros(len(rows.row)),
        probability=np.zeros(len(rows.row)),
        left_out_probability=np.zeros(len(rows.row)),
        mass_sum=np.zeros(len(rows.parent)),
        contribution_sum=np.zeros(len(rows.parent)),
    )


def compute_leave_one_out_loss(rows: BackoffCounts, terms: KneserNeyTerms) -> float:
    """Return the total loss in nats, with each event predicted from all the others."""
    return -float((rows.direct_counts * np.log(terms.left_out_probability)).sum())


def compute_loss_and_gradient(rows: BackoffCounts, unconstrained: Floats) -> tuple[float, Floats]:
    """Return the leave-one-out loss and its gradient with respect to `unconstrained`."""
    parameters = constrain_parameters(unconstrained)
    terms = evaluate_kneser_ney(rows, parameters)
    gradient = np.zeros_like(parameters)
    adjoint = _allocate_terms(rows, np.zeros(len(rows.row)))
    adjoint.left_out_probability[:] = -rows.direct_counts / terms.left_out_probability
    _backpropagate_terms(rows, parameters, terms, adjoint, gradient)
    gradient *= parameters
    gradient[::2] *= 1 - parameters[::2]
    return compute_leave_one_out_loss(rows, terms), gradient


def build_backoff_smoothing(rows: BackoffCounts, parameters: Floats) -> BackoffModel:
    """Convert the smoothed forecasts to a `BackoffModel` with the same row order."""
    discount = parameters[DISCOUNT]
    concentration = parameters[CONCENTRATION]
    terms = evaluate_kneser_ney(rows, parameters)
    total = terms.mass_sum + concentration
    weight = (terms.mass - discount[rows.row] * terms.contribution) / total[rows.row]
    escape = (concentration + discount * terms.contribution_sum) / total
    return BackoffModel(
        row_splits=compute_row_splits(rows.row, len(total)),
        symbol=rows.symbol,
        weight=weight,
        escape=escape,
        parent=rows.parent,
        n_symbols=rows.n_events,
    )


@inner_kernel
def _fill_terms(
    rows: BackoffCounts,
    parameters: Floats,
    out: KneserNeyTerms,
    parent_terms: KneserNeyTerms,
    updates_parents: bool,
) -> None:
    for entry in range(len(rows.row) - 1, -1, -1):
        row = rows.row[entry]
        m = out.mass[entry]
        t = m ** parameters[EXPONENT, row] if m > 1 else m
        out.contribution[entry] = t
        out.left_out_contribution[entry] = (m - 1) ** parameters[EXPONENT, row] if m > 2 else m - 1
        out.mass_sum[row] += m
        out.contribution_sum[row] += t
        if row and updates_parents:
            out.mass[rows.parent_entry[entry]] += t
    for entry in range(len(rows.row)):
        row = rows.row[entry]
        parent_entry = rows.parent_entry[entry]
        d = parameters[DISCOUNT, row]
        concentration = parameters[CONCENTRATION, row]
        m = out.mass[entry]
        t = out.contribution[entry]
        u = out.left_out_contribution[entry]
        backoff = parent_terms.probability[parent_entry] if row else 1 / rows.n_events
        left_out_backoff = backoff
        if row:
            left_out_backoff += (t - u) * (
                parent_terms.left_out_probability[parent_entry] - backoff
            )
        escape = concentration + d * out.contribution_sum[row]
        total = out.mass_sum[row] + concentration
        out.probability[entry] = (m - d * t + escape * backoff) / total
        left_out = (m - 1 - d * u + (escape - d * (t - u)) * left_out_backoff) / (total - 1)
        out.left_out_probability[entry] = left_out + MIN_PROBABILITY


@inner_kernel
def _backpropagate_terms(
    rows: BackoffCounts,
    parameters: Floats,
    terms: KneserNeyTerms,
    adjoint: KneserNeyTerms,
    gradient: Floats,
) -> None:
    """Differentiate `_fill_terms` in reverse mode; `adjoint` accumulates d(loss)/d(term)."""
    for entry in range(len(rows.row) - 1, -1, -1):
        row = rows.row[entry]
        parent_entry = rows.parent_entry[entry]
        d = parameters[DISCOUNT, row]
        concentration = parameters[CONCENTRATION, row]
        contribution_sum = terms.contribution_sum[row]
        t = terms.contribution[entry]
        u = terms.left_out_contribution[entry]
        backoff = terms.probability[parent_entry] if row else 1 / rows.n_events
        backoff_change = terms.left_out_probability[parent_entry] - backoff if row else 0.0
        left_out_backoff = backoff + (t - u) * backoff_change
        escape = concentration + d * contribution_sum
        total = terms.mass_sum[row] + concentration
        left_out_escape = escape - d * (t - u)
        grad_numerator = adjoint.probability[entry] / total
        grad_left_out_numerator = adjoint.left_out_probability[entry] / (total - 1)
        grad_delta = grad_left_out_numerator * (
            left_out_escape * backoff_change - d * left_out_backoff
        )
        grad_total = (
            -grad_numerator * terms.probability[entry]
            - grad_left_out_numerator * terms.left_out_probability[entry]
        )
        grad_escape = grad_numerator * backoff + grad_left_out_numerator * left_out_backoff
        adjoint.mass[entry] = grad_numerator + grad_left_out_numerator
        adjoint.contribution[entry] = grad_delta - grad_numerator * d
        adjoint.left_out_contribution[entry] = -grad_delta - grad_left_out_numerator * d
        adjoint.mass_sum[row] += grad_total
        adjoint.contribution_sum[row] += d * grad_escape
        gradient[DISCOUNT, row] += (
            contribution_sum * grad_escape
            - grad_numerator * t
            - grad_left_out_numerator * (u + (t - u) * left_out_backoff)
        )
        gradient[CONCENTRATION, row] += grad_escape + grad_total
        if row:
            adjoint.probability[parent_entry] += (
                grad_numerator * escape + grad_left_out_numerator * left_out_escape * (1 - t + u)
            )
            adjoint.left_out_probability[parent_entry] += (
                grad_left_out_numerator * left_out_escape * (t - u)
            )
    for entry in range(len(rows.row)):
        row = rows.row[entry]
        m = terms.mass[entry]
        grad_t = adjoint.contribution[entry] + adjoint.contribution_sum[row]
        if row:
            grad_t += adjoint.mass[rows.parent_entry[entry]]
        grad_m = adjoint.mass_sum[row]
        grad_u = adjoint.left_out_contribution[entry]
        if m > 1:
            grad_m += grad_t * parameters[EXPONENT, row] * terms.contribution[entry] / m
            gradient[EXPONENT, row] += grad_t * terms.contribution[entry] * np.log(m)
        if m > 2:
            gradient[EXPONENT, row] += grad_u * terms.left_out_contribution[entry] * np.log(m - 1)
            grad_u *= parameters[EXPONENT, row] * terms.left_out_contribution[entry] / (m - 1)
        adjoint.mass[entry] += grad_m + grad_u
