"""Warn about inputs that were probably not read as the user intended."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, warn_user
from pfsa._utils.validation import InputError
from pfsa.sequences.encoded import EncodedSequences

FILE_NAME_PATTERN = re.compile(
    r".{1,250}\.(txt|csv|tsv|log|dat|fa|fasta|jsonl?|ndjson|parquet|xlsx?|npy|gz)", re.IGNORECASE
)
MIN_SAMPLE_SIZE = 10  # The heuristics ignore fewer symbols or sequences than this.
MIN_LONG_LABEL_LENGTH = 10  # In characters.
MIN_MEAN_BLOCK_ROWS = 4  # Concurrent cases interleave in shorter runs of rows.
MAX_PATH_LENGTH = 4096


def reject_file_names(data: Any) -> None:
    """Reject a `str` that names an existing file, or a list of distinct data file names."""
    if isinstance(data, str):
        names = [data]
    elif isinstance(data, list | tuple) and all(
        isinstance(x, str) and FILE_NAME_PATTERN.fullmatch(x) for x in data
    ):
        names = list(data) if len(set(data)) == len(data) else []  # Names that recur are symbols.
    else:
        return
    if names and all(len(x) < MAX_PATH_LENGTH and Path(x).is_file() for x in names):
        raise InputError(
            f"{names[0]!r} names a file, and a str is data: pass pfsa.read(...) or a pathlib.Path"
            " for the file, or a NumPy array for symbols with these labels."
        )


def check_file_name_as_data(data: Any) -> None:
    """Reject the names of existing files, and warn of a `str` that resembles a file name."""
    reject_file_names(data)
    if isinstance(data, str) and FILE_NAME_PATTERN.fullmatch(data):
        warn_user(
            f"A str is data, so {data!r} was read as {len(data)} symbols. For the file, pass"
            f" pfsa.read({data!r}), or pfsa.load for a saved model."
        )


def warn_of_misread_sequences(data: EncodedSequences, from_file: bool) -> None:
    """Warn if training data has mostly unique, long labels, or is a single long trace."""
    labels = data.symbol_table.alphabet
    size = len(data) - data.n_sequences + (not data.symbol_table.traces)  # Without separators.
    is_mostly_unique = size >= MIN_SAMPLE_SIZE and len(labels) > size / 2
    if (
        is_mostly_unique
        and np.median([len(str(label)) for label in labels]) >= MIN_LONG_LABEL_LENGTH
    ):
        remedy = (
            f"read it with {format_option('symbols')} or {format_option('pattern')}"
            if from_file
            else "pass a list of lists"
        )
        warn_user(
            f"{len(labels):,} of the {size:,} symbols differ, so few recur to be learned from."
            f" If each holds several events, {remedy}."
        )
    if (
        data.symbol_table.traces
        and data.n_sequences == 1
        and size >= MIN_SAMPLE_SIZE * MIN_SAMPLE_SIZE
    ):
        remedy = f"; in a table, {format_option('group_by')} splits it" if from_file else ""
        warn_user(
            f"All the data is one trace, so its start and its end are seen only once{remedy}."
        )


def warn_of_recurring_group_ids(group_ids: Ints, names: tuple[str, ...]) -> None:
    """Log a note if group ids seem to restart for each subject, merging unrelated sequences."""
    n_blocks = 1 + np.count_nonzero(group_ids[1:] != group_ids[:-1])
    n_groups = int(group_ids.max()) + 1
    if n_blocks >= 2 * n_groups and len(group_ids) >= MIN_MEAN_BLOCK_ROWS * n_blocks:
        log_info(
            f"The rows form {n_blocks:,} blocks, which {' and '.join(map(repr, names))} joins into"
            f" {n_groups:,} sequences. If its values recur for other subjects or conditions, add"
            f" each such column to {format_option('group_by')}."
        )


def has_common_first_symbol(data: EncodedSequences) -> bool:
    """Check whether most sequences start with one symbol, at over twice its overall frequency."""
    first_codes = data.codes[data.starts[data.lengths > 0]]
    if len(first_codes) < MIN_SAMPLE_SIZE:
        return False
    code = np.bincount(first_codes).argmax()
    return bool((first_codes == code).mean() > max(0.5, 2 * (data.codes == code).mean()))


def format_traces_advice() -> str:
    """Return the note for streams that satisfy `has_common_first_symbol`."""
    return (
        "Most sequences start with the same symbol, but they were read as segments of a stream."
        f" If each has a true start and end, {format_option('traces', True)} will model them"
        " better."
    )
