"""The dataset that `pfsa.scan` returns for data that is not loaded into memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.executors import DelayedValue, ThreadExecutor, group_by_size
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.chunked.partition import count_missing_values, encode_partition, load_numeric_values
from pfsa.io.chunked.partition_index import PartitionInfo, Vocabulary, run_jobs
from pfsa.io.dataset import Dataset, describe_contents
from pfsa.io.dataset_encoding import encode_dataset, encode_dataset_as
from pfsa.io.dtypes import resolve_bins
from pfsa.io.options import BinsLike
from pfsa.sequences.binning import Bins, SupportsBinning
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.factorization import Factorized
from pfsa.sequences.partitioned import PartitionedSequences, PartitionStore
from pfsa.sequences.quantiles import fit_quantile_bins
from pfsa.sequences.symbol_table import Label, SymbolTable

MAX_IN_MEMORY_BYTES = 1 << 26  # Smaller encoded data is cached, if local threads read it.
BYTES_PER_SEQUENCE = 32  # The memory for the length and offsets of a sequence.


class LazyDataset:
    """Indexed data that any learner or model accepts, and that is read again in each pass.

    `pfsa.scan` creates instances.

    Parameters
    ----------
    partitions : list of PartitionInfo
        The index of the data.
    vocabulary_dataset : Dataset
        The concatenated values of the vocabularies. Encoding it gives the code of every value.
    executor : ThreadExecutor
        The threads or Dask workers that read the partitions.
    partitions_per_job : int
        The number of full partitions that a worker reads in one job.
    partition_size : int
        The nominal size of a partition, in values.
    """

    def __init__(
        self,
        partitions: list[PartitionInfo],
        vocabulary_dataset: Dataset,
        executor: ThreadExecutor,
        partitions_per_job: int,
        partition_size: int,
    ) -> None:
        self._partitions = partitions
        self._vocabulary_dataset = vocabulary_dataset
        self._executor = executor
        sizes = [max(info.n_codes, partition_size // 2) for info in partitions]
        job_size = partitions_per_job * partition_size - partition_size // 4
        self._job_partitions = group_by_size(sizes, job_size)
        self._n_values = sum(info.n_values for info in partitions)
        self._n_sequences = sum(info.n_sequence_starts for info in partitions)

    def encode_for_learning(
        self, traces: bool, alphabet: Iterable[Label] | None, bins: BinsLike | None
    ) -> EncodedSequences:
        """Encode the data with a new symbol table.

        Parameters
        ----------
        traces : bool
            Whether each sequence is a trace.
        alphabet : iterable of str or int, or None
            The symbols. With None, those in the data.
        bins : int, sequence of float, or None
            The number of equal-frequency bins, or the bin edges, for numeric data.

        Returns
        -------
        EncodedSequences
            The encoded data, which is loaded into memory only if it is small.
        """
        if bins is None and self.is_numeric:
            bins = resolve_bins(self._vocabulary_dataset.read_options)
        if not (bins is None or isinstance(bins, Bins) or np.iterable(bins)):
            _check_pointwise_binning(bins)
            bins = fit_quantile_bins(bins, partial(self._run_pass, self._delay_numeric_values()))
        encoded_vocabulary = encode_dataset(self._vocabulary_dataset, traces, alphabet, bins)
        return self._encode_partitions(encoded_vocabulary)

    def encode_for_scoring(self, symbol_table: SymbolTable) -> EncodedSequences:
        """Encode the data with the symbol table of a model.

        Parameters
        ----------
        symbol_table : SymbolTable
            The model's alphabet and bins.

        Returns
        -------
        EncodedSequences
            The encoded data, which is loaded into memory only if it is small.
        """
        return self._encode_partitions(encode_dataset_as(symbol_table, self._vocabulary_dataset))

    def parse_labels(self, tokens: list[str]) -> list[Label]:
        """Convert text tokens to labels of the type that the data has.

        Parameters
        ----------
        tokens : list of str
            The labels as text.

        Returns
        -------
        list of str or int
            One label for each token.
        """
        return self._vocabulary_dataset.parse_labels(tokens)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers to discretise, as opposed to categorical labels."""
        return self._vocabulary_dataset.is_numeric

    def __repr__(self) -> str:
        dataset = self._vocabulary_dataset
        noun = "trace" if dataset.traces else "sequence"
        contents = describe_contents(dataset.values, self._n_values, self._n_missing)
        return f"{format_count(self._n_sequences, noun)}, {contents}"

    def _encode_partitions(self, encoded_vocabulary: EncodedSequences) -> EncodedSequences:
        symbol_table = encoded_vocabulary.symbol_table
        _check_pointwise_binning(symbol_table.bins)
        mappings = {} if self.is_numeric else self._build_mappings(encoded_vocabulary.codes)
        encoded_partitions = [
            self._executor.delay_call(
                encode_partition,
                info.partition,
                info.context,
                symbol_table,
                mappings.get(info.vocabulary),
            )
            for info in self._partitions
        ]
        row_splits = np.cumsum([-1] + [info.n_codes for info in self._partitions])
        row_splits[-1] += symbol_table.traces
        store = PartitionStore(
            partitions=encoded_partitions,
            row_splits=row_splits,
            job_partitions=self._job_partitions,
            executor=self._executor,
            n_sequences=self._n_sequences,
            n_symbols=self._n_values - self._n_missing,
        )
        data = PartitionedSequences(store, symbol_table)
        code_bytes = len(data) * np.dtype(symbol_table.dtype).itemsize
        is_small = code_bytes + BYTES_PER_SEQUENCE * self._n_sequences < MAX_IN_MEMORY_BYTES
        is_local = type(self._executor) is ThreadExecutor
        return data.load_into_memory() if is_small and is_local else data

    def _build_mappings(self, targets: Array) -> dict[Vocabulary, dict[Any, Any]]:
        """Map each vocabulary's values to `targets`, which aligns with the vocabulary dataset."""
        target_iterator = iter(targets.tolist())
        return {
            vocabulary: dict(zip(vocabulary.values, target_iterator, strict=False))
            for vocabulary in dict.fromkeys(info.vocabulary for info in self._partitions)
        }

    @cached_property
    def _n_missing(self) -> int:
        values = self._vocabulary_dataset.values
        missing_values = {}
        if isinstance(values, Factorized):
            flags = [value is None for value in values.uniques.values()]
            is_missing = values.map_codes(flags, np.uint8)
            if not is_missing.any():
                return 0
            missing_values = {
                vocabulary: {value for value, flag in mapping.items() if flag}
                for vocabulary, mapping in self._build_mappings(is_missing).items()
            }
        counts = [
            self._executor.delay_call(
                count_missing_values,
                info.partition,
                info.context,
                missing_values.get(info.vocabulary),
            )
            for info in self._partitions
        ]
        return sum(self._run_pass(counts, sum))

    def _delay_numeric_values(self) -> list[DelayedValue]:
        return [
            self._executor.delay_call(load_numeric_values, info.partition, info.context)
            for info in self._partitions
        ]

    def _run_pass(
        self, delayed_values: list[DelayedValue], task: Callable[[Iterable[Any]], Any]
    ) -> Iterator[Any]:
        """Yield the result of `task` for each job, from one delayed value per partition."""
        jobs = [delayed_values[indices.start : indices.stop] for indices in self._job_partitions]
        return run_jobs(self._executor, task, jobs, "Computing statistics of the data")


def is_pointwise_binning(bins: BinsLike | None) -> bool:
    """Return whether `bins` needs no neighbouring values, and no fit other than quantiles."""
    return not (isinstance(bins, SupportsBinning) or (isinstance(bins, Bins) and bins.differences))


def _check_pointwise_binning(bins: BinsLike | None) -> None:
    if not is_pointwise_binning(bins):
        raise InputError(
            f"For data that is not in memory, {format_option('bins')} must be a number of bins or"
            " their edges, not a Quantizer or bins of differences."
        )
