"""Index the data in a first pass: count each partition's values and sequences; list its labels."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.executors import DelayedValue, ThreadExecutor, compute_delayed
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import (
    capture_messages,
    capture_warnings,
    log_info,
    report_progress,
    warn_user,
)
from pfsa._utils.validation import InputError
from pfsa.io.chunked.partition import (
    Partition,
    PartitionContext,
    build_whole_data_error,
    convert_partition_to_floats,
    list_unique_values,
)
from pfsa.io.dtypes import is_numeric_data, parse_numeric_tokens
from pfsa.io.formats.biosequences import mask_ambiguity_codes
from pfsa.io.formats.text import describe_text
from pfsa.io.ragged import LineFormat, ParsedFile, RawValues
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import prefix_errors
from pfsa.sequences.encoding import MAX_ALPHABET_SIZE
from pfsa.sequences.factorization import Factorized, factorize_values


class PartitionedInput(NamedTuple):
    """A file or a collection. No sequence continues from one input into the next."""

    name: str
    partitions: list[DelayedValue]


class _PartitionStatistics(NamedTuple):
    n_values: int
    n_sequence_starts: int
    has_leading_start: bool  # Whether a sequence starts at index 0.
    checksum: int
    template: Partition  # Without its values.
    unique_values: list[Any] | None  # None for numeric data.
    messages: list[str]
    warnings: list[str]
    case_hashes: Array  # Empty unless a case may continue in another input.


@dataclass(eq=False)
class Vocabulary:
    """The distinct values of one split text or FASTA file, or of all other similar inputs."""

    name: str
    template: Partition
    values: dict[Any, None] = field(default_factory=dict)
    is_numeric: bool = False

    def add_values(self, values: list[Any] | None) -> None:
        self.is_numeric |= values is None
        if not self.is_numeric and len(self.values) <= MAX_ALPHABET_SIZE:
            self.values |= dict.fromkeys(values or ())

    def to_parsed_file(self) -> ParsedFile:
        """Present the values as a parsed file, so that the reader infers the label of each."""
        options = self.template.read_options
        tokens = Factorized(np.arange(len(self.values)), dict(enumerate(self.values)))
        if len(tokens) > MAX_ALPHABET_SIZE and not self.is_numeric:
            raise InputError(
                f"{self.name}: The alphabet has over {MAX_ALPHABET_SIZE:,} symbols; if the values"
                f" are numeric, give {format_option('bins')}."
            )
        # Any non-integer value makes the reader infer numeric data.
        values: RawValues = np.array([0.5]) if self.is_numeric else tokens
        if self.template.is_text and options.symbols != "chars" and not self.is_numeric:
            with prefix_errors(self.name):
                values = parse_numeric_tokens(tokens, options)
        parsed_file = ParsedFile(
            channels={"": values},
            lengths=np.array([len(values)]),
            read_options=options,
            description=self.template.description,
            integers_are_labels=self.template.integers_are_labels,
        )
        if self.template.line_format is LineFormat.FASTA and options.missing:
            return mask_ambiguity_codes(parsed_file, ReferenceSchema())  # For its warning.
        return parsed_file


class PartitionInfo(NamedTuple):
    """The index entry of one partition."""

    partition: DelayedValue
    context: PartitionContext
    vocabulary: Vocabulary
    n_values: int
    n_sequence_starts: int

    @property
    def n_codes(self) -> int:
        """The number of values, plus one separator for each sequence that starts here."""
        return self.n_values + self.n_sequence_starts


def index_partitions(
    sources: list[PartitionedInput],
    executor: ThreadExecutor,
    partitions_per_job: int,
    is_numeric: bool,
) -> list[PartitionInfo]:
    """Index every partition of `sources`. With `is_numeric`, no unique values are listed."""
    delayed_statistics = [
        executor.delay_call(_compute_statistics, partition, is_numeric, len(sources) > 1)
        for source in sources
        for partition in source.partitions
    ]
    jobs = list(map(list, batched(delayed_statistics, partitions_per_job, strict=False)))
    all_statistics = chain.from_iterable(run_jobs(executor, list, jobs, "Indexing the data"))
    vocabularies: dict[Any, Vocabulary] = {}
    index: list[PartitionInfo] = []
    case_hashes = []
    warning_messages: dict[str, None] = {}
    for source_index, source in enumerate(sources):
        source_statistics = []
        source_vocabularies = []
        for _, statistics in zip(source.partitions, all_statistics, strict=False):
            template = statistics.template
            key = source_index if template.line_format else _build_vocabulary_key(statistics)
            vocabulary = vocabularies.setdefault(key, Vocabulary(source.name, template))
            vocabulary.add_values(statistics.unique_values)
            if not template.is_text and template.integers_are_labels:
                vocabulary.template = replace(vocabulary.template, integers_are_labels=True)
            if len(source.partitions) == 1:
                for message in statistics.messages:
                    log_info(f"{source.name}: {message}")
            warning_messages |= dict.fromkeys(statistics.warnings)
            case_hashes.append(statistics.case_hashes)
            source_vocabularies.append(vocabulary)
            source_statistics.append(
                statistics._replace(template=vocabulary.template, unique_values=None)
            )
        index += _index_source(source, source_statistics, source_vocabularies)
    sorted_hashes = np.sort(np.concatenate(case_hashes))
    if (sorted_hashes[1:] == sorted_hashes[:-1]).any():
        raise build_whole_data_error("Joining the cases that occur in several files")
    for message in warning_messages:
        warn_user(message)
    index[-1] = index[-1]._replace(context=index[-1].context._replace(is_last=True))
    return index


def _build_vocabulary_key(statistics: _PartitionStatistics) -> tuple[Any, ...]:
    """Return a key that differs for inputs whose values the reader has to reconcile."""
    options = statistics.template.read_options
    has_strings = any(isinstance(value, str) for value in statistics.unique_values or ())
    return options.symbols, bool(options.traces), options.missing, has_strings


def _index_source(
    source: PartitionedInput, statistics: list[_PartitionStatistics], vocabularies: list[Vocabulary]
) -> list[PartitionInfo]:
    """Build the index entries of one source.

    Its first value starts a sequence. Text with one symbol per line is a single sequence.
    """
    template = vocabularies[0].template
    options = template.read_options
    has_one_symbol_per_line = all(item.n_values == item.n_sequence_starts for item in statistics)
    keeps_starts = not (template.is_text and has_one_symbol_per_line and not options.traces)
    first_nonempty = next(
        (i for i, item in enumerate(statistics) if item.n_values or item.n_sequence_starts), None
    )
    entries = []
    for i, (partition, item) in enumerate(zip(source.partitions, statistics, strict=True)):
        starts_sequence = i == first_nonempty and not (keeps_starts and item.has_leading_start)
        n_kept_starts = item.n_sequence_starts if keeps_starts else 0
        context = PartitionContext(
            name=source.name,
            checksum=item.checksum,
            starts_sequence=starts_sequence,
            keeps_sequence_starts=keeps_starts,
            is_last=False,
        )
        entries.append(
            PartitionInfo(
                partition=partition,
                context=context,
                vocabulary=vocabularies[i],
                n_values=item.n_values,
                n_sequence_starts=starts_sequence + n_kept_starts,
            )
        )
    if template.is_text:
        n_sequences = sum(entry.n_sequence_starts for entry in entries)
        vocabularies[0].template = replace(
            template,
            description=describe_text(str(options.symbols), n_sequences),
            integers_are_labels=n_sequences > 1 and options.symbols == "words",
        )
    return entries


def run_jobs(
    executor: ThreadExecutor, task: Callable[[Any], Any], jobs: list[list[DelayedValue]], title: str
) -> Iterator[Any]:
    """Yield the result of `task` on the computed values of each job, and report the progress."""
    for n_completed, result in enumerate(executor.map(partial(_run_job, task), jobs), 1):
        report_progress(title, n_completed / len(jobs))
        yield result


def _run_job(task: Callable[[Any], Any], job: list[DelayedValue]) -> Any:
    return task(map(compute_delayed, job))


def _compute_statistics(
    delayed_partition: DelayedValue, is_numeric: bool, has_other_inputs: bool
) -> _PartitionStatistics:
    with capture_messages() as messages, capture_warnings() as warning_messages:
        partition: Partition = compute_delayed(delayed_partition)
        values = partition.values
        options = partition.read_options
        numbers = "measurements" if options.requests_numeric else options.numbers
        if numbers is None and not isinstance(values, Factorized) and values.dtype.kind == "f":
            is_numeric = is_numeric or is_numeric_data(values, None)
        is_categorical = not (numbers == "measurements" if numbers else is_numeric)
        if not is_categorical and isinstance(values, Factorized):
            convert_partition_to_floats(partition)  # For the errors and warnings of its tokens.
    case_ids = partition.fetch_case_ids() if has_other_inputs and partition.fetch_case_ids else None
    return _PartitionStatistics(
        n_values=len(values),
        n_sequence_starts=len(partition.sequence_starts),
        has_leading_start=partition.sequence_starts[:1].tolist() == [0],
        checksum=partition.compute_checksum(),
        template=partition.with_values(np.empty(0), []),
        unique_values=list_unique_values(factorize_values(values)) if is_categorical else None,
        messages=messages,
        warnings=warning_messages,
        case_hashes=_hash_case_ids([] if case_ids is None else case_ids.tolist()),
    )


def _hash_case_ids(case_ids: list[Any]) -> Array:
    """Hash each distinct id to 64 bits. Unlike `hash`, this agrees between processes."""
    digests = [
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
        for text in set(map(str, case_ids))
    ]
    return np.frombuffer(b"".join(digests), np.uint64)
