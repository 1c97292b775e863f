"""Read JSON arrays of symbols, and reject JSON that is neither those nor the rows of a table."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from pfsa._utils.validation import InputError
from pfsa.io.options import ReadOptions, normalize_column_name
from pfsa.io.ragged import ParsedFile
from pfsa.io.source import HEAD_SIZE, NormalizedText
from pfsa.sequences.factorization import factorize_values

DOCUMENT_START_PATTERN = re.compile(r"\S")
NESTED_JSON_MESSAGE = (
    "The input is nested JSON, which is not supported: convert it to an array of symbols, an array"
    " of such arrays, or an array of flat objects."
)


def read_json_arrays(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    """Read one sequence per array: bare, in one outer array, or in records of `pfsa sample`."""
    documents = list(_parse_documents(text.decode()))
    first_document = documents[0]
    if isinstance(first_document, dict) and not options.bins:
        is_trace = first_document.get("trace") is True
        options = options.with_defaults(ReadOptions(traces=is_trace, numbers="labels"))
    is_outer_array = (
        len(documents) == 1
        and isinstance(first_document, list)
        and set(map(type, first_document)) == {list}
    )
    sequences: list[Any] = (
        first_document
        if is_outer_array
        else [x.get("symbols") if isinstance(x, dict) else x for x in documents]
    )
    for number, sequence in enumerate(sequences, 1):
        if not isinstance(sequence, list):
            raise InputError(f"JSON value {number:,} is not an array of symbols.")
    symbols = list(chain.from_iterable(sequences))
    if _has_containers(symbols):
        raise InputError(NESTED_JSON_MESSAGE)
    return ParsedFile(
        channels={"": factorize_values(symbols)},
        lengths=np.array([len(sequence) for sequence in sequences]),
        read_options=options,
        description="JSON, one sequence per array",
        integers_are_labels=len(sequences) > 1,
    )


def reject_nested_objects(text: NormalizedText, columns: tuple[str, ...]) -> None:
    """Reject JSON objects if `columns`, or else all fields, are nested in the first one.

    The only object of a file is a document, not a row, so none of its fields may be nested.
    """
    string = text[: 64 * HEAD_SIZE].decode(errors="ignore").lstrip()
    try:
        first_object, end = json.JSONDecoder().raw_decode(string, string.index("{"))
    except ValueError, RecursionError:
        return  # The table loader reports the error.
    nested_names = {
        normalize_column_name(name)
        for name, value in first_object.items()
        if isinstance(value, dict) or (isinstance(value, list) and _has_containers(value))
    }
    is_document = not DOCUMENT_START_PATTERN.search(string, end)
    if nested_names and (
        len(nested_names) == len(first_object)
        or nested_names.intersection(map(normalize_column_name, columns))
        or (is_document and not columns)
    ):
        raise InputError(NESTED_JSON_MESSAGE)


def _has_containers(values: list[Any]) -> bool:
    return not {list, dict}.isdisjoint(map(type, values))


def _parse_documents(string: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    end = 0
    while start := DOCUMENT_START_PATTERN.search(string, end):
        try:
            document, end = decoder.raw_decode(string, start.start())
        except (ValueError, RecursionError) as error:
            line_number = string.count("\n", 0, start.start()) + 1
            raise InputError(
                f"Line {line_number:,} is not a list of symbols in JSON ({error})."
            ) from None
        yield document
