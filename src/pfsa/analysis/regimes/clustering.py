"""`cluster_sequences`: group sequences by the machine that generated them."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, warn_user
from pfsa._utils.validation import InputError, check_boolean, check_integer
from pfsa.analysis.regimes.mixture import MixtureFit, fit_mixture
from pfsa.analysis.regimes.span_groups import SpanGroups
from pfsa.io.counted_dataset import check_copies_fit_in_memory
from pfsa.io.dataset import Dataset
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.label_formatting import EMPTY_TEXT, format_code
from pfsa.sequences.shapes import is_single_trace

MAX_CLUSTERS = 100
MAX_MEMBER_TEXT_LENGTH = 72  # In characters.
MIN_SHOWN_RUNS = 10  # However long their labels are.
MIN_COUNTED_RUN = 3  # A shorter run is written out.


class Clustering:
    """The clusters of sequences, numbered from 0 in descending order of size.

    Printing it lists the size, the most frequent symbols and typical members of each cluster.

    Attributes
    ----------
    labels : ndarray of shape (n_sequences,)
        The most probable cluster of each sequence.
    probabilities : ndarray of shape (n_sequences, n_clusters)
        The approximate posterior probability of each cluster.
    sizes : ndarray of shape (n_clusters,)
        The number of sequences in each cluster.
    n_clusters : int
        The number of clusters.
    ids : ndarray of shape (n_sequences,)
        The ids of a Dataset, or else the indices of the sequences.
    """

    def __init__(self, data: EncodedSequences, fit: MixtureFit, ids: Array) -> None:
        self.probabilities: Floats = fit.probabilities
        self.labels: Ints = fit.probabilities.argmax(1)
        self.sizes = np.bincount(self.labels)
        self.n_clusters = len(self.sizes)
        self.ids = ids
        self.spans = SpanGroups(data, data.starts, data.lengths, self.labels)
        self._divergences = fit.divergences

    @cached_property
    def models(self) -> list[PFSA]:
        """The machine of each cluster, learned on first access.

        Returns
        -------
        list of PFSA
        """
        return self.learn_models()

    def learn_models(
        self, max_states: int | None = None, seconds: float | None = None
    ) -> list[PFSA]:
        """Learn the machine of each cluster from its members.

        Parameters
        ----------
        max_states : int, optional
            The maximum number of states of each machine.
        seconds : float, optional
            The timeout for each machine.

        Returns
        -------
        list of PFSA
        """
        return self.spans.learn_models(max_states, seconds)

    def find_typical_members(self, cluster: int, n: int = 3) -> list[int]:
        """Find the distinct members whose statistics diverge least from those of their cluster.

        Parameters
        ----------
        cluster : int
            The number of the cluster.
        n : int, default 3
            The maximum number of members.

        Returns
        -------
        list of int
            The indices of the sequences, the most typical first.
        """
        cluster = check_integer("cluster", cluster, 0, self.n_clusters - 1)
        n = check_integer("n", n, 1)
        members = np.flatnonzero(self.labels == cluster)
        distinct_members: dict[bytes, int] = {}
        for index in members[self._divergences[members].argsort(kind="stable")].tolist():
            distinct_members.setdefault(self._get_codes(index).tobytes(), index)
            if len(distinct_members) == n:
                break
        return list(distinct_members.values())

    def __repr__(self) -> str:
        clusters = format_count(self.n_clusters, "cluster")
        return f"{clusters} of {format_count(len(self.labels), 'sequence')}"

    def __str__(self) -> str:
        lines = [repr(self)]
        for cluster, size in enumerate(self.sizes.tolist()):
            lines.append(
                f"\nCluster {cluster}: {format_count(size, 'sequence')}"
                f" ({size / len(self.labels):.0%}); {self.spans.format_frequencies(cluster)}"
            )
            members = self.find_typical_members(cluster)
            lines += [f"  {self.ids[index]}: {self._format_member(index)}" for index in members]
        return "\n".join(lines)

    def _get_codes(self, index: int) -> Array:
        data = self.spans.data
        return data.codes[data.starts[index] :][: data.lengths[index]]

    def _format_member(self, index: int) -> str:
        """Format the start of a sequence by its runs, as in "school*24 work*48"."""
        symbol_table = self.spans.data.symbol_table
        codes = self._get_codes(index)
        run_starts = np.flatnonzero(np.diff(codes.astype(np.int64), prepend=-1, append=-1))
        text = ""
        for run_index, (start, stop) in enumerate(pairwise(run_starts)):
            length = stop - start
            if len(text) > MAX_MEMBER_TEXT_LENGTH and run_index >= MIN_SHOWN_RUNS:
                return f"{text}..."
            is_missing = codes[start] == symbol_table.missing_code
            label = "<gap>" if is_missing else format_code(symbol_table, codes[start])
            text += f"{label}*{length} " if length >= MIN_COUNTED_RUN else f"{label} " * int(length)
        return text.rstrip() or EMPTY_TEXT


def cluster_sequences(
    data: SequenceData,
    n_clusters: int | None = None,
    *,
    traces: bool = False,
    bins: BinsLike | None = None,
    max_clusters: int = 12,
    seed: int = 0,
) -> Clustering:
    """Group sequences by their dynamics, and by which symbols they occupy at which positions.

    Parameters
    ----------
    data : list of sequences, Dataset or path
        The sequences, of any lengths. A string is a sequence of characters. The data is loaded
        into memory.
    n_clusters : int, optional
        The number of clusters, at most 100. By default it is chosen from the data, and is 1 if
        the sequences have no well-separated groups.
    traces : bool, default False
        Whether each sequence is a complete trace, whose end is an event.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data, as in `learn`.
    max_clusters : int, default 12
        The maximum number of clusters, if it is chosen from the data.
    seed : int, default 0
        The seed of the randomised search.

    Returns
    -------
    Clustering
        The cluster of each sequence, and the machine of each cluster.

    Raises
    ------
    InputError
        If the data has only one sequence, or an option is invalid.

    Warns
    -----
    UserWarning
        If the sequences are too similar to form `n_clusters` clusters.
    """
    traces = check_boolean("traces", traces)
    max_clusters = check_integer("max_clusters", max_clusters, 1, MAX_CLUSTERS)
    seed = check_integer("seed", seed)
    if isinstance(data, Dataset):
        check_copies_fit_in_memory(data)
    sequences = encode_for_learning(_split_strings(data), traces, bins=bins, keep_order=True)
    sequences = sequences.load_into_memory()
    if sequences.n_sequences < 2:
        raise InputError("The data must hold at least 2 sequences to cluster; got 1.")
    if n_clusters is not None:
        limit = min(sequences.n_sequences, MAX_CLUSTERS)
        n_clusters = check_integer("n_clusters", n_clusters, 1, limit)
    ids = data.ids if isinstance(data, Dataset) else np.arange(sequences.n_sequences)
    result = Clustering(sequences, fit_mixture(sequences, n_clusters, max_clusters, seed), ids)
    if n_clusters and result.n_clusters < n_clusters:
        warn_user(
            f"The sequences form only {format_count(result.n_clusters, 'distinct cluster')},"
            f" fewer than {format_option('n_clusters', n_clusters)}."
        )
    elif not n_clusters and result.n_clusters == max_clusters:
        log_info(f"The search reached the limit {format_option('max_clusters', max_clusters)}.")
    return result


def _split_strings(data: Any) -> Any:
    """Read each of several strings as a sequence, where `learn` would read them as its symbols."""
    is_container = isinstance(data, list | tuple) or hasattr(data, "tolist")
    if is_container and np.iterable(data) and all(isinstance(item, str) for item in data):
        return data if is_single_trace(data, is_character_alphabet=True) else list(map(list, data))
    return data
