"""Read files and data frames."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, warn_user
from pfsa._utils.validation import InputError
from pfsa.io.compound_symbols import COMPOUND_DELIMITER
from pfsa.io.concatenation import concatenate_files
from pfsa.io.counted_dataset import get_rows, repeat_rows, transform_rows
from pfsa.io.dataset import Dataset
from pfsa.io.dataset_encoding import fit_bins
from pfsa.io.detection import read_frame, read_source
from pfsa.io.dtypes import resolve_bins, resolve_value_type, warn_of_similar_labels
from pfsa.io.options import ReadKeywords, ReadOptions
from pfsa.io.ragged import NoRowsError, ParsedFile, RawValues
from pfsa.io.schema import WHOLE_LINE_PATTERN, ReadReference, ReferenceSchema
from pfsa.io.source import prefix_errors
from pfsa.io.source_types import ReadSource, is_data_frame
from pfsa.sequences.factorization import Factorized
lazy from pfsa.io.templates.transform import apply_templates
lazy from pfsa.io.transforms import collapse_runs, insert_wait_symbols


def read(
    source: ReadSource, *, like: ReadReference | None = None, **options: Unpack[ReadKeywords]
) -> Dataset:
    """Read sequences from files or data frames.

    Parameters
    ----------
    source : str, path, data frame, or a list of them
        The data to read; "-" is standard input.
    like : model or Dataset, optional
        Read `source` with the options that this model's data, or this dataset, was read with.
    **options : keyword arguments
        Those under Other Parameters. An option that is omitted or None is inferred from the data.

    Returns
    -------
    Dataset
        The sequences, with their ids, times and class labels.

    Other Parameters
    ----------------
    format : {"text", "fasta", "abbadingo", "csv", "jsonl", "json", "fastq", "xes", "wav", "ts"}
        The file format.
    encoding : str
        The text encoding, such as "cp1252".
    symbols : {"chars", "words", "lines", "bytes", "templates"}
        The unit of text that is one symbol. With "templates", it is a log's line, the `pattern`'s
        group event or a table's cell, without its header and its values.
    separator : str
        The text between the symbols of a line or a cell, such as ">" in "a > b".
    join_lines : bool
        Whether the lines are one wrapped sequence.
    join_files : bool
        Whether a sequence continues from one file into another. Required if files share an id.
    traces : bool
        Whether each sequence has a start and an end.
    bins : int, sequence of float or Quantizer
        The number of bins for numeric values, or their edges.
    numbers : {"labels", "measurements"}
        Whether numbers are categorical or numeric.
    decimal : {".", ","}
        The decimal separator.
    missing : str or list of str
        The tokens that mark a missing value.
    column : str, int or a list of them
        The column of symbols, by name or by number from 1. Several columns are the channels
        of a signal; if all are categorical, a learner reads them as one symbol, as in "pack+start".
    columns : str
        A range of columns, "FIRST:LAST", that holds one sequence per row.
    group_by : str or list of str
        The columns that identify each row's sequence.
    order_by : str or list of str
        The columns of timestamps or positions; a later one breaks the ties of an earlier one.
    time_format : str
        The timestamp format, such as "%d/%m/%Y".
    where : str, list of str or dict
        Conditions "COLUMN=VALUE" that select rows. A row needs one of the values of each column.
    running : str, list of str or dict
        Conditions "COLUMN=VALUE", any of which marks a trace as still running, so that its last
        event is not learned as an end. An empty VALUE matches an empty cell.
    end_symbols : label or list of labels
        The symbols that complete a trace. A trace with another last symbol is still running.
    count : str or int
        The column with the number of times that each sequence occurs.
    label : str or int
        The column with each sequence's class label.
    metadata_columns : str or list of str
        Columns that are not candidates for the column of symbols.
    sheet : str
        The name of the workbook's sheet.
    header : bool
        Whether a delimited table or a sheet starts with a row of column names.
    pattern : str
        A regular expression for the lines of a log, with the named groups event, key and time.
    long_wait : float or list of float
        Thresholds in seconds; a longer interval between events is inserted as a symbol.
    collapse_repeats : bool
        Whether a run of one symbol counts once.

    Raises
    ------
    InputError
        If an option is unknown, or the data is ambiguous. The message names the options to give.
    """
    user_options, schema = validate_read_options(options, like)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("`source` is an empty list, so there is no file to read.")
    files, names = _parse_sources(sources, user_options, schema)
    data = build_dataset(files, names, user_options, schema)
    if templates := data.read_options.templates:
        data = transform_rows(data, partial(apply_templates, known=templates))
    log_read_summary(names, data, repr(data), like is None)
    data = _apply_transforms(data, user_options, schema)
    _log_running_traces(get_rows(data))
    return data


def validate_read_options(
    options: ReadKeywords, like: ReadReference | None
) -> tuple[ReadOptions, ReferenceSchema]:
    """Validate `options`, and check that they agree with the schema of `like`."""
    user_options = ReadOptions.from_keywords(options)
    schema = ReferenceSchema.from_reference(like)
    if schema.traces is not None and user_options.traces not in (None, schema.traces):
        preposition = "with" if schema.traces else "without"
        raise InputError(f"The model was learned {preposition} {format_option('traces', True)}.")
    return schema.resolve_templates(user_options), schema


def build_dataset(
    files: list[ParsedFile], names: list[str], user_options: ReadOptions, schema: ReferenceSchema
) -> Dataset:
    """Concatenate `files` and resolve the value type of each channel."""
    combined = concatenate_files(files, names)
    options = replace(
        combined.read_options, format=user_options.format or schema.read_options.format
    )
    if schema.is_numeric and options.numbers is None:
        options = replace(options, numbers="measurements")
    integers_are_labels = combined.integers_are_labels or bool(schema.label_strings)
    channels = {
        name: resolve_value_type(
            values,
            _get_channel_options(options, values, len(combined.channels)),
            integers_are_labels,
        )
        for name, values in combined.channels.items()
    }
    data = Dataset(
        channels=channels,
        lengths=combined.lengths,
        read_options=options,
        description=combined.description,
        metadata=combined.metadata,
    )
    if len(channels) > 1 and (options.long_wait or options.collapse_repeats):
        data = replace(data, channels={COMPOUND_DELIMITER.join(channels): data.values})
    if user_options.label is not None and data.labels is None:
        data.column(user_options.label)  # Raises the error that explains why there are no labels.
    return repeat_rows(data, combined.counts)


def log_read_summary(names: list[str], data: Dataset, contents: str, is_new: bool) -> None:
    """Log how the data was read; if no model has seen it (`is_new`), warn of similar labels."""
    source = names[0] if len(names) == 1 else f"{len(names):,} files"
    log_info(f"Read {source} as {data.description}: {contents}.")
    for values in get_rows(data).channels.values() if is_new else ():
        warn_of_similar_labels(values.uniques.values() if isinstance(values, Factorized) else ())


def _apply_transforms(data: Dataset, user_options: ReadOptions, schema: ReferenceSchema) -> Dataset:
    """Apply the `long_wait` and `collapse_repeats` options."""
    if data.read_options.long_wait and (seconds := get_rows(data).metadata.seconds()) is not None:
        data = transform_rows(data, partial(insert_wait_symbols, seconds=seconds))
    elif user_options.long_wait:
        raise InputError(
            f"{format_option('long_wait')} needs timestamps: give {format_option('order_by')},"
            f" or a group named time in {format_option('pattern')}."
        )
    if not data.read_options.collapse_repeats:
        return data
    bins = schema.bins
    if bins is None and data.is_numeric:
        requested_bins = resolve_bins(data.read_options)
        bins = fit_bins(data, requested_bins)
    return transform_rows(data, partial(collapse_runs, bins=bins))


def _log_running_traces(data: Dataset) -> None:
    if data.running is None:
        return
    option = format_option("running" if data.read_options.running else "end_symbols")
    if not data.traces:
        raise InputError(f"{option} applies to traces: give {format_option('traces', True)}.")
    log_info(f"{data.running.sum():,} of {len(data):,} traces are still running ({option}).")


def _format_source_name(source: Any) -> str:
    if isinstance(source, str | PathLike):
        return "standard input" if str(source) == "-" else str(Path(source))
    if not is_data_frame(source):
        raise InputError(f"`source` must be a path or a data frame; got {type(source).__name__}.")
    return "the table"


def _parse_sources(
    sources: list[Any], user_options: ReadOptions, schema: ReferenceSchema
) -> tuple[list[ParsedFile], list[str]]:
    """Return the parsed sources and their names, without the empty ones among tables."""
    files = []
    names = []
    errors = []
    for source in sources:
        name = _format_source_name(source)
        try:
            files.append(_parse_source(source, name, user_options, schema))
            names.append(name)
        except NoRowsError as error:
            errors.append(error)
    if errors:
        if not any(file.read_options.table_options or file.read_options.pattern for file in files):
            raise errors[0]
        warn_user(f"Skipped {len(errors):,} of {len(sources):,} files, such as {errors[0]}")
    return files, names


def _parse_source(
    source: Any, name: str, user_options: ReadOptions, schema: ReferenceSchema
) -> ParsedFile:
    if is_data_frame(source):
        if user_options.pattern == WHOLE_LINE_PATTERN:
            raise InputError(f"Give {format_option('column')}, the data frame's messages.")
        if user_options.pattern is not None:
            raise InputError(
                f"{format_option('pattern')} reads the lines of a file, not a data frame."
            )
        return read_frame(source, user_options, schema)
    with prefix_errors(name):
        return read_source(schema.open_source(Path(source), user_options), user_options, schema)


def _get_channel_options(options: ReadOptions, values: RawValues, n_channels: int) -> ReadOptions:
    """Keep a channel of strings categorical, if it is one of several."""
    has_strings = isinstance(values, Factorized) and any(
        isinstance(x, str) for x in values.uniques.values()
    )
    return replace(options, bins=None, numbers=None) if has_strings and n_channels > 1 else options
