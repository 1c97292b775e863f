"""Join the sequences that continue from one file into another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.event_order import Grouping, apply_timestamps, group_by_key, rank_by_first_appearance
from pfsa.io.metadata import store_result
from pfsa.io.ragged import ParsedFile, select_event_metadata
from pfsa.sequences.factorization import factorize_values, take_values
lazy from pfsa.io.timestamps import TimestampError, TimestampParser, create_text_column


def _list_group_ids(file: ParsedFile) -> list[str]:
    """Return the ids by which the sequences of `file` could continue in another file, if any."""
    ids = file.metadata.ids() if file.has_shared_id_space else None
    return [] if ids is None else list(map(str, ids.tolist()))


def reject_shared_ids(names: list[str], files: list[ParsedFile]) -> None:
    """Reject an id in two files, since it may be one sequence, or ids may restart in each file."""
    id_to_file: dict[str, str] = {}
    for name, file in zip(names, files, strict=True):
        for group_id in _list_group_ids(file):
            if (first_name := id_to_file.setdefault(group_id, name)) != name:
                raise InputError(
                    f"The id {group_id[:40]!r} occurs in both {first_name} and {name}: give"
                    f" {format_option('join_files', True)} if it is one sequence, or"
                    f" {format_option('join_files', False)} if each file has its own ids."
                )


def join_sequences(combined: ParsedFile, files: list[ParsedFile]) -> ParsedFile:
    """Merge the sequences of `combined` that have one id, by time or else in the order of `files`.

    Without ids, each of `files` must be one sequence, and the result is one.
    """
    ids = [group_id for file in files for group_id in _list_group_ids(file)]
    has_ids = len(ids) == len(combined.lengths)
    if combined.counts is not None or not (has_ids or len(combined.lengths) == len(files)):
        raise InputError(
            f"{format_option('join_files', True)} needs one sequence per file, or ids from"
            f" {format_option('group_by')} without {format_option('count')}."
        )
    groups = factorize_values(ids if has_ids else [""] * len(files))
    group_indices = groups.codes.astype(np.int64)
    event_groups = group_indices.repeat(combined.lengths)
    order: Ints = event_groups.argsort(kind="stable")
    options = combined.read_options
    times = None
    if (grouping := _sort_by_time(event_groups, files)) and grouping.times is not None:
        positions = event_groups[grouping.order].argsort(kind="stable")
        order = grouping.order[positions]
        times = grouping.times[positions]
        options = replace(options, time_format=options.time_format or grouping.time_format)
    metadata = select_event_metadata(combined.metadata, order)
    return replace(
        combined,
        channels={name: take_values(values, order) for name, values in combined.channels.items()},
        lengths=np.bincount(event_groups, minlength=len(groups.uniques)),
        read_options=options,
        description=f"{combined.description}, joined across files",
        metadata=metadata._replace(
            ids=store_result(np.array([*groups.uniques.values()], object) if has_ids else None),
            labels=partial(_fetch_per_group, metadata.labels, group_indices),
            column=partial(_fetch_per_group, metadata.column, group_indices),
            times=store_result(times),
        ),
    )


def _sort_by_time(event_groups: Ints, files: list[ParsedFile]) -> Grouping | None:
    """Parse the times of all files together: a single file may not determine their format."""
    keys_by_file: list[list[Any]] = [
        file.order_keys() or [file.metadata.time_texts()] for file in files
    ]
    if any(keys[0] is None for keys in keys_by_file):
        return None
    time_formats = {file.read_options.time_format for file in files}
    options = replace(
        files[0].read_options,
        order_by=("time",),
        time_format=time_formats.pop() if len(time_formats) == 1 else None,
    )
    try:
        times, *tiebreakers = [
            TimestampParser(options).parse_column(create_text_column(np.concat(texts).tolist()))
            for texts in zip(*keys_by_file, strict=False)
        ]
    except TimestampError as error:
        raise InputError(f"Among the times of the joined files, {error}.") from None
    grouping = group_by_key(rank_by_first_appearance(event_groups))
    return apply_timestamps(grouping, times, options, tiebreakers)


def _fetch_per_group(fetch: Callable[..., Any], group_indices: Ints, *arguments: str) -> Any:
    """Fetch one value per joined sequence, on which all of its files must agree."""
    if (values := fetch(*arguments)) is None:
        return None
    codes = factorize_values(values).codes
    first_indices = np.unique_all(group_indices).indices
    if (codes != codes[first_indices][group_indices]).any():
        column = f"Column {arguments[0]!r}" if arguments else "The label"
        raise InputError(
            f"{column} changes within a joined sequence; add it to {format_option('group_by')} to"
            " split the sequence by it."
        )
    return values[first_indices]
