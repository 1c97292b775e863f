"""CSSR's sufficiency phase: group histories with the same next-symbol distribution.

Histories are extended into the past one symbol at a time. Each joins the group of its parent (its
suffix) unless a test rejects that, else the first other group that passes, else a new group.
"""

import math

import numpy as np
lazy from scipy.special import chdtri, kolmogi

from pfsa._utils.arrays import Floats, Ints, compute_row_splits
from pfsa._utils.jit import inner_kernel
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.sequences.ngrams import NgramCounts
from pfsa.stats.chi_squared import compute_pearson_term

MAX_CELLS = 1 << 25  # Groups times symbols.
MAX_CELLS_PER_CALL = 1 << 26  # Ctrl-C is handled between kernel calls.


def group_histories(ngram_counts: NgramCounts, alpha: float, test: str) -> tuple[Ints, Ints, Ints]:
    """Return the sorted keys of all histories, the group of each, and its parent's group."""
    base = ngram_counts.base
    n_events = ngram_counts.symbol_table.n_events
    # A degree of freedom for each symbol, not one fewer, gives the published results.
    degrees_of_freedom = np.arange(1, n_events + 1)
    critical_values = (
        np.array([kolmogi(alpha)]) if test == "ks" else chdtri(degrees_of_freedom, alpha)
    )
    counts_by_length = [
        ngram_counts.get_counts(length + 1) for length in range(ngram_counts.length)
    ]
    max_groups = min(sum(len(ngrams) for ngrams, _ in counts_by_length), MAX_CELLS // n_events)
    pooled = np.zeros((max_groups + 1, n_events + 1))
    n_groups = np.ones(1, np.int64)
    histories: Ints = np.zeros(1, np.int64)
    group = histories.copy()
    results = []
    for length, (ngrams, counts) in enumerate(counts_by_length):
        extended, row = np.unique(ngrams // base, return_inverse=True)
        parent = group[histories.searchsorted(extended % base ** max(length - 1, 0))]
        histories = extended
        group = parent.copy()
        n_assigned = 0
        row_splits = compute_row_splits(row, len(extended))
        symbol = ngrams % base
        while n_assigned < len(extended):
            report_progress(f"Testing histories of {length} symbols", n_assigned / len(extended))
            n_assigned = _assign_groups(
                row_splits,
                symbol,
                counts,
                test == "ks",
                critical_values,
                pooled,
                n_groups,
                group,
                n_assigned,
            )
            if n_assigned < 0:
                raise InputError(
                    f"CSSR needs over {max_groups:,} states; reduce {format_option('history')}."
                )
        results.append((histories + base**length, group, parent))
    keys, group, parent = map(np.concatenate, zip(*results, strict=True))
    return keys, group, parent


@inner_kernel
def _assign_groups(
    row_splits: Ints,
    symbol: Ints,
    counts: Ints,
    use_ks: bool,
    critical_values: Floats,
    pooled: Floats,
    n_groups: Ints,
    group: Ints,
    history: int,
) -> int:
    """Assign a batch of histories from `history` on; return the next, or -1 if `pooled` is full.

    A row of `pooled` holds a group's counts and then their sum; the last row is scratch space.
    """
    observed = pooled[-1]
    cell_count = 0
    while history < len(group) and cell_count < MAX_CELLS_PER_CALL:
        for column in range(len(observed)):
            observed[column] = 0.0
        for entry in range(row_splits[history], row_splits[history + 1]):
            observed[symbol[entry]] = counts[entry]
            observed[-1] += counts[entry]
        candidate = group[history]
        if _is_significantly_different(observed, pooled[candidate], use_ks, critical_values):
            candidate = 0
            while candidate < n_groups[0] and _is_significantly_different(
                observed, pooled[candidate], use_ks, critical_values
            ):
                candidate += 1
            cell_count += candidate * len(observed)
        if candidate == len(pooled) - 1:
            return -1
        group[history] = candidate
        n_groups[0] = max(n_groups[0], candidate + 1)
        for column in range(len(observed)):
            pooled[candidate, column] += observed[column]
        history += 1
        cell_count += 3 * len(observed)
    return history


@inner_kernel
def _is_significantly_different(
    left: Floats, right: Floats, use_ks: bool, critical_values: Floats
) -> bool:
    """Run the two-sample Kolmogorov-Smirnov test with Stephens's correction, or Pearson's test."""
    left_total = left[-1]
    right_total = right[-1]
    if right_total == 0:
        return False
    if use_ks:
        sqrt_effective_size = math.sqrt(left_total * right_total / (left_total + right_total))
        max_difference = (
            critical_values[0]
            / (sqrt_effective_size + 0.12 + 0.11 / sqrt_effective_size)
            * left_total
            * right_total
        )
        cdf_difference = 0.0
        for column in range(len(left) - 1):
            cdf_difference += left[column] * right_total - right[column] * left_total
            if abs(cdf_difference) > max_difference:
                return True
        return False
    statistic = 0.0
    n_cells = 0
    for column in range(len(left) - 1):
        column_total = left[column] + right[column]
        if column_total > 0:
            statistic += compute_pearson_term(
                left[column], column_total, left_total / (left_total + right_total)
            )
            n_cells += 1
    return bool(n_cells > 1 and statistic > critical_values[n_cells - 1])
