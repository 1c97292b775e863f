"""The Dirichlet-multinomial marginal likelihood of a sequence of draws, in nats.

    log P(draws) = Σ_a log (concentration · mean[a])^(count[a]) − log concentration^(Σ_a count[a])

where x^(n) is the rising factorial. The draws are ordered, so there is no multinomial coefficient.
"""

from math import lgamma

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly, sum_by_group
from pfsa._utils.jit import inner_kernel


@inner_kernel
def compute_log_rising_factorial(base: float, count: float) -> float:
    """Compute one term of the likelihood, for kernels that accumulate it over their counts."""
    return lgamma(base + count) - lgamma(base)


def compute_log_marginal_likelihoods(
    row_ids: Ints, counts: Array, means: Floats, concentrations: Floats
) -> Floats:
    """Compute the log marginal likelihood of each row of a sparse table of counts.

    Entry i has `counts[i]` draws in row `row_ids[i]` and the positive prior mean `means[i]`. Zero
    counts may be omitted. Row r has the prior concentration `concentrations[r]`.
    """
    totals = np.zeros(len(concentrations))
    log_likelihoods = np.zeros(len(concentrations))
    _accumulate_terms(
        as_readonly(np.asarray(row_ids, np.int64)),
        as_readonly(np.asarray(counts, np.float64)),
        as_readonly(np.asarray(means, np.float64)),
        as_readonly(np.asarray(concentrations, np.float64)),
        totals,
        log_likelihoods,
    )
    return log_likelihoods


def compute_log_bayes_factors(
    row_ids: Ints, counts: Array, means: Floats, concentrations: Floats
) -> Floats:
    """Compute each row's log Bayes factor of the Dirichlet prior against its fixed `means`.

    The parameters are those of `compute_log_marginal_likelihoods`.
    """
    null_log_likelihoods = sum_by_group(row_ids, counts * np.log(means), len(concentrations))
    log_likelihoods = compute_log_marginal_likelihoods(row_ids, counts, means, concentrations)
    return log_likelihoods - null_log_likelihoods


@inner_kernel
def _accumulate_terms(
    row_ids: Ints,
    counts: Floats,
    means: Floats,
    concentrations: Floats,
    totals: Floats,
    out: Floats,
) -> None:
    for entry in range(len(row_ids)):
        row = row_ids[entry]
        totals[row] += counts[entry]
        out[row] += compute_log_rising_factorial(concentrations[row] * means[entry], counts[entry])
    for row in range(len(out)):
        if totals[row]:
            out[row] -= compute_log_rising_factorial(concentrations[row], totals[row])
