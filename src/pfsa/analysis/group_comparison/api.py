"""Test whether groups of sequences differ, and in which transition probabilities."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_boolean, check_integer, check_open_probability
from pfsa.analysis.group_comparison.dependence import GroupResiduals
from pfsa.analysis.group_comparison.design import StudyDesign, build_design
from pfsa.analysis.group_comparison.effects import estimate_effect_sizes
from pfsa.analysis.group_comparison.permutation import run_permutation_test
from pfsa.analysis.group_comparison.pooled_model import learn_pooled_model
from pfsa.analysis.group_comparison.result import Contrast, Difference
from pfsa.analysis.group_comparison.unit_probabilities import UnitProbabilities
from pfsa.automata.minimization import find_occupied_recurrent_classes
from pfsa.learners.dmarkov import dmarkov
from pfsa.models.pfsa import PFSA, check_no_encoding_options, check_pfsa
from pfsa.sequences.shapes import parse_sequences
from pfsa.sequences.symbol_table import Label

MAX_CELLS = 1 << 23  # Units times the edges that are tested.
MAX_PERMUTATIONS = 10_000_000
DEFAULT_PERMUTATIONS = 9999
REDUCED_PERMUTATIONS = 999  # The default for a study that costs more than `MAX_SMALL_STUDY_COST`.
MAX_SMALL_STUDY_COST = 1 << 19  # Units times columns times groups.
MIN_COST_COLUMNS = 100  # Drawing a permutation costs as much as this many columns.


def contrast(
    sequences: SequenceData,
    groups: Iterable[Hashable],
    subjects: Iterable[Hashable] | None = None,
    *,
    independent: bool = False,
    model: PFSA | None = None,
    alpha: float = 0.05,
    permutations: int | None = None,
    seed: int = 0,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
) -> Contrast:
    """Compare groups of sequences on one pooled machine, with a permutation test over subjects.

    Parameters
    ----------
    sequences : list of sequences, array, Dataset or path
        The sequences of all groups. A list of strings is one sequence per string.
    groups : iterable
        The name of each sequence's group.
    subjects : iterable, optional
        The name of each sequence's subject. A subject that is in several groups gives a paired
        comparison. By default, each sequence is a separate subject.
    independent : bool, default False
        Assert that no two sequences have the same subject, and skip the tests for dependence.
    model : PFSA, optional
        The machine on which to compare, chosen without regard to `groups`. By default, it is
        learned from the pooled data.
    alpha : float, default 0.05
        The significance level.
    permutations : int, optional
        The number of random permutations. By default 9,999, or 999 for a large study.
    seed : int, default 0
        The seed of the learner and of the permutations.
    traces : bool, default False
        Whether each sequence is a trace, whose end is modelled too.
    alphabet : iterable of str or int, optional
        The symbols. By default, those in the data.
    bins : int, sequence of float or Quantizer, optional
        Discretise numeric data: a number of equal-frequency bins, the bin edges, or a quantizer.

    Returns
    -------
    Contrast
        The global p-value, and a test of each probability.

    Raises
    ------
    InputError
        If neither `subjects` nor `independent` is given and the data suggests that sequences share
        subjects, or if a group has fewer than two subjects.

    References
    ----------
    P. H. Westfall and S. S. Young, "Resampling-Based Multiple Testing", Wiley, 1993.
    """
    if check_boolean("independent", independent) and subjects is not None:
        raise InputError(
            f"Give {format_option('subjects')} or {format_option('independent', True)}, not both."
        )
    alpha = check_open_probability("alpha", alpha)
    if model is not None:
        check_no_encoding_options(check_pfsa(model), traces, bins, alphabet)
    if permutations is not None:
        permutations = check_integer("permutations", permutations, 1, MAX_PERMUTATIONS)
    seed = check_integer("seed", seed)
    sequences = _split_strings(sequences)
    if model is None:
        data = encode_for_learning(sequences, traces, alphabet, bins, keep_order=True)
    else:
        data = encode_for_scoring(model.symbol_table, sequences)
    data = data.load_into_memory()
    design = build_design(groups, subjects, len(data.lengths))
    if model is None:
        pooled = learn_pooled_model(data, design.unit_index, seed)
    else:
        pooled = UnitProbabilities(model, data, design.unit_index)
    if len(find_occupied_recurrent_classes(pooled.model.automaton, pooled.model.stationary())) > 1:
        log_info("The machine has several recurrent classes; groups are compared only within each.")
    estimates = [pooled]
    if pooled.model.n_states > 1:
        # The marginal symbol frequencies are the probabilities of the one-state machine.
        estimates.append(UnitProbabilities(dmarkov(data, 0), data, design.unit_index))
    tested_edges = [_select_tested_edges(estimate) for estimate in estimates]
    residuals = None
    if subjects is None and not independent:
        residuals = GroupResiduals(pooled, tested_edges[0], design)
        residuals.check_serial_independence()
    probabilities, weights = _stack_tables(estimates, tested_edges)
    permutations = permutations or _select_permutation_count(design, probabilities)
    min_p_value = max(design.compute_min_p_value(), 1 / (permutations + 1))
    if min_p_value > alpha:
        log_info(
            f"With so few subjects or permutations, p cannot be below about {min_p_value:.2g}."
        )
    p_value, adjusted_p_values = run_permutation_test(
        design, probabilities, weights, permutations, seed
    )
    if residuals and p_value <= alpha:
        residuals.check_difference_is_robust(alpha)
    means = [_compute_group_means(estimate, design) for estimate in estimates]
    tested_means = np.hstack(
        [table[:, edges] for table, edges in zip(means, tested_edges, strict=True)]
    )
    effects = estimate_effect_sizes(design, probabilities, weights, tested_means)
    tests = [
        Difference(
            state=state,
            symbol=symbol,
            probabilities=tuple(tested_means[:, i].tolist()),
            difference=float(effects.difference[i]),
            low=float(effects.low[i]),
            high=float(effects.high[i]),
            p_value=float(adjusted_p_values[i]),
        )
        for i, (state, symbol) in enumerate(_iter_test_labels(estimates, tested_edges))
    ]
    tests.sort(key=lambda test: (test.p_value, -round(np.nan_to_num(abs(test.difference)), 9)))
    group_sizes = np.bincount(design.group_index).tolist()
    return Contrast(
        p_value=p_value,
        model=pooled.model,
        subjects=dict(zip(design.group_names, group_sizes, strict=True)),
        n_paired_subjects=int(np.count_nonzero(np.bincount(design.subject_index) > 1)),
        tests=tests,
        alpha=alpha,
        edge_probabilities=means[0],
    )


def _split_strings(sequences: Any) -> Any:
    """Parse a list of strings as several sequences, never as one sequence of tokens."""
    is_list = isinstance(sequences, list | tuple) or getattr(sequences, "ndim", 0) == 1
    if is_list and isinstance(next(iter(sequences), None), str | bytes):
        return parse_sequences(sequences, traces=True)
    return sequences


def _select_tested_edges(estimate: UnitProbabilities) -> Ints:
    edges, n_omitted = estimate.select_testable_edges(max(MAX_CELLS // estimate.n_units, 1))
    if n_omitted:
        omitted = format_count(n_omitted, "rarest transition")
        log_info(f"With {estimate.n_units:,} subjects, the test omits the {omitted}.")
    return edges


def _stack_tables(
    estimates: list[UnitProbabilities], tested_edges: list[Ints]
) -> tuple[Floats, Floats]:
    """Build the probabilities and the weights of all tests, by [unit, test]."""
    tables = [
        estimate.build_tables(edges, estimate.effective_visits)
        for estimate, edges in zip(estimates, tested_edges, strict=True)
    ]
    probabilities, weights = map(np.hstack, zip(*tables, strict=True))
    return probabilities, weights


def _select_permutation_count(design: StudyDesign, probabilities: Floats) -> int:
    n_units, n_columns = probabilities.shape
    cost = n_units * max(n_columns, MIN_COST_COLUMNS) * len(design.group_names)
    return DEFAULT_PERMUTATIONS if cost <= MAX_SMALL_STUDY_COST else REDUCED_PERMUTATIONS


def _compute_group_means(estimate: UnitProbabilities, design: StudyDesign) -> Floats:
    groups = range(len(design.group_names))
    return np.array([estimate.compute_group_means(design.group_index == group) for group in groups])


def _iter_test_labels(
    estimates: list[UnitProbabilities], tested_edges: list[Ints]
) -> Iterator[tuple[int | None, Label | None]]:
    """Yield the state and the symbol of each test. A marginal frequency has the state None."""
    for estimate, edge_indices in zip(estimates, tested_edges, strict=True):
        labels = [*estimate.model.alphabet, None]
        edges = estimate.model.edges
        for i in edge_indices:
            state = int(edges.state[i]) if estimate is estimates[0] else None
            yield state, labels[edges.symbol[i]]
