"""Build the CSSR machine from groups of histories: remove transient groups, then determinise."""

from collections.abc import Iterable
from functools import partial

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components

from pfsa._inputs.dispatch import encode_for_learning, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Array, Ints, argmax_by_group, compute_dense_ranks, sum_by_group
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_open_probability
from pfsa.automata.partition_refinement import refine_partition
from pfsa.learners.cssr.sufficiency import group_histories
from pfsa.learners.dmarkov import build_history_chain, count_histories
from pfsa.learners.model_selection import select_history_length
from pfsa.models.construction import TransitionCounts, build_model_from_counts
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import Label


def cssr(
    data: SequenceData,
    history: int | None = None,
    alpha: float = 0.001,
    *,
    test: str = "ks",
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
) -> PFSA:
    """Learn a machine by Causal-State Splitting Reconstruction (CSSR).

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, Summary or path
        One or more sequences of symbols, or the result of `read`, `scan` or `summarise`.
    history : int, optional
        The maximum history length, at least 0. By default it is selected by held-out log loss.
    alpha : float, default 0.001
        The significance level of the test, strictly between 0 and 1.
    test : {"ks", "chi2"}, default "ks"
        The two-sample test: Kolmogorov-Smirnov or chi-squared.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.

    Returns
    -------
    PFSA
        The smoothed model. Its `origin` holds "history", "alpha" and "test".

    Raises
    ------
    InputError
        If the data or an option is invalid.

    References
    ----------
    C. R. Shalizi and K. L. Shalizi, "Blind construction of optimal nonlinear recursive predictors
    for discrete sequences", 2004.
    """
    alpha = check_open_probability("alpha", alpha)
    if test not in ("ks", "chi2"):
        raise InputError(f"{format_option('test')} must be 'ks' or 'chi2', not {test!r}.")
    data = scan_path_input(data, traces=traces or None, bins=bins)
    sequences = encode_for_learning(data, traces, alphabet, bins, allow_summary=True)
    if history is None:
        history = select_history_length(partial(cssr, alpha=alpha, test=test), sequences)
    ngram_counts = count_histories(sequences, history)
    histories, transitions = build_history_chain(ngram_counts)
    keys, group, parent = group_histories(ngram_counts, alpha, test)
    context = _assign_contexts(histories, keys[group != parent], ngram_counts.base)
    indices = keys.searchsorted(histories)
    group = group[indices]
    parent = parent[indices]
    is_kept = np.ones(len(group), np.bool_)
    if not sequences.symbol_table.traces:
        is_kept = _find_recurrent_histories(transitions, group, parent)
    origin: Provenance = {
        "method": "cssr",
        "history": ngram_counts.length - 1,
        "alpha": alpha,
        "test": test,
    }
    edges = _determinize_groups(transitions, group, is_kept, context)
    model, _ = build_model_from_counts(sequences.symbol_table, edges, origin)
    return record_data_statistics(model, data, sequences)


def _assign_contexts(histories: Ints, reassigned_histories: Ints, base: int) -> Ints:
    """Number each history by its longest suffix that is a prefix of a reassigned history.

    That suffix determines the group, now and after any symbols. Histories that share it must never
    be split, although a rare one lacks the transitions that would identify its group.
    """
    prefixes = [reassigned_histories]
    while len(long_prefixes := prefixes[-1][prefixes[-1] >= base**2]):
        prefixes.append(np.unique(long_prefixes // base))
    all_prefixes = np.concatenate(prefixes)
    context = np.ones_like(histories)
    length_prefix = base
    while length_prefix <= histories[-1]:
        suffix = length_prefix + histories % length_prefix
        context = np.where(
            (histories >= length_prefix) & np.isin(suffix, all_prefixes), suffix, context
        )
        length_prefix *= base
    return compute_dense_ranks(context)


def _find_recurrent_histories(transitions: TransitionCounts, group: Ints, parent: Ints) -> Array:
    """Mask the histories whose groups remain once unreachable groups are iteratively removed.

    A transition from a maximum-length history drops a symbol, and may appear to lose the state. So
    a group that contains histories one symbol shorter (`parent`) uses only their transitions.
    """
    n_histories = len(group)
    transitions = transitions.select(transitions.target >= 0)
    # A stream that ends in an absorbing class must not make all earlier states transient.
    graph = csr_array(
        (transitions.counts, (transitions.state, transitions.target)), (n_histories, n_histories)
    )
    _, component = connected_components(graph, connection="strong")
    internal = transitions.select(component[transitions.state] == component[transitions.target])
    state = internal.state
    target = internal.target
    if not len(state):
        return np.ones(n_histories, np.bool_)
    has_no_shorter_history = ~np.isin(group[state], parent[state])
    sources = np.append(parent[state], group[state][has_no_shorter_history])
    targets = np.append(group[target], group[target][has_no_shorter_history])
    recurrent_groups = np.union1d(sources, targets)
    is_exit = sources != targets
    sources = sources[is_exit]
    targets = targets[is_exit]
    while len(transient := np.setdiff1d(sources, targets)):
        recurrent_groups = np.setdiff1d(recurrent_groups, transient)
        is_remaining = ~np.isin(sources, transient)
        sources = sources[is_remaining]
        targets = targets[is_remaining]
    return np.isin(group, recurrent_groups)


def _determinize_groups(
    transitions: TransitionCounts, group: Ints, is_kept: Array, context: Ints
) -> TransitionCounts:
    """Split the kept groups until their transitions are deterministic, and return the edges."""
    transitions = transitions.select(is_kept[transitions.state])
    state = transitions.state
    symbol = transitions.symbol
    target = transitions.target
    counts = transitions.counts
    has_kept_target = (target >= 0) & is_kept[target]
    _, first_histories = np.unique(context, return_index=True)
    context_groups = group[first_histories]
    context_edges = TransitionCounts(
        state=context[state], symbol=symbol, target=context[target], counts=counts
    ).select(has_kept_target)
    group = refine_partition(
        context_groups,
        context_edges.state,
        context_edges.symbol,
        context_edges.target,
        context_edges.counts,
    )[context]
    n_symbols = int(symbol.max()) + 1
    cells, cell = np.unique(group[state] * n_symbols + symbol, return_inverse=True)
    cell_targets = np.where(has_kept_target, group[target], -1)[
        argmax_by_group(cell, counts * has_kept_target)
    ]
    return TransitionCounts(
        state=cells // n_symbols,
        symbol=cells % n_symbols,
        target=cell_targets,
        counts=sum_by_group(cell, counts).astype(np.int64),
    )
