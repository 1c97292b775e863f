"""The study design: the group of each subject, and which group labels are exchangeable.

A unit is all the data of one subject in one group. Labels are permuted within blocks: each subject
that is in several groups is a block, and all other subjects together form one more.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from pfsa._utils.arrays import Ints, compute_dense_ranks
from pfsa._utils.validation import InputError
from pfsa.measures.subject_counts import factorize_names

MAX_GROUPS = 100


class StudyDesign(NamedTuple):
    group_names: list[Any]
    unit_index: Ints  # Of each sequence.
    group_index: Ints  # This and the following are by unit. Units are sorted by block.
    subject_index: Ints
    block_index: Ints

    @property
    def unit_counts(self) -> Ints:
        """The number of units by [block, group]."""
        n_blocks = self.block_index[-1] + 1
        n_groups = len(self.group_names)
        cells = self.block_index * n_groups + self.group_index
        return np.bincount(cells, minlength=n_blocks * n_groups).reshape(n_blocks, n_groups)

    def permute_groups(self, n_permutations: int, rng: np.random.Generator) -> Ints:
        """Draw random group labels by [permutation, unit], permuted within blocks."""
        sort_keys = self.block_index + rng.random((n_permutations, len(self.block_index))) / 2
        return self.group_index[sort_keys.argsort(1)]

    def compute_min_p_value(self) -> float:
        """Compute the fraction of all permutations that give the observed partition of units."""
        unit_counts = self.unit_counts
        log_n_assignments = gammaln(unit_counts.sum(1) + 1).sum() - gammaln(unit_counts + 1).sum()
        multiplicities = Counter(column.tobytes() for column in unit_counts.T).values()
        return math.exp(sum(math.lgamma(n + 1) for n in multiplicities) - log_n_assignments)


def build_design(
    groups: Iterable[Hashable], subjects: Iterable[Hashable] | None, n_sequences: int
) -> StudyDesign:
    group_names, group_index = factorize_names("groups", groups, n_sequences)
    subject_names = range(n_sequences) if subjects is None else subjects
    _, subject_index = factorize_names("subjects", subject_names, n_sequences)
    if len(group_names) < 2:
        raise InputError(
            f"All sequences are in the group {group_names[0]!r}, and a contrast needs two."
        )
    if len(group_names) > MAX_GROUPS:
        raise InputError(f"There are {len(group_names):,} groups, and the limit is {MAX_GROUPS}.")
    cells, unit_index = np.unique(
        subject_index * len(group_names) + group_index, return_inverse=True
    )
    subject_index, group_index = np.divmod(cells, len(group_names))
    group_sizes = np.bincount(group_index)
    if group_sizes.min() < 2:
        raise InputError(
            f"The group {group_names[group_sizes.argmin()]!r} has only one"
            f" {'sequence' if subjects is None else 'subject'}, so individual variation cannot be"
            " separated from a group effect."
        )
    block_index = compute_dense_ranks(
        np.where(np.bincount(subject_index)[subject_index] > 1, subject_index, -1)
    )
    order = block_index.argsort(kind="stable")
    return StudyDesign(
        group_names=group_names,
        unit_index=order.argsort()[unit_index],
        group_index=group_index[order],
        subject_index=subject_index[order],
        block_index=block_index[order],
    )
