"""Arbitrary bytes give a consistent dataset or an `InputError`; valid files are accepted."""

import json
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa
from pfsa._inputs.dispatch import encode_for_learning

PREFIXES = [b"", b">", b"2 2\n", b'{"symbols": [', b'["a",', b'{"a":', b"a,b\n", b"\xff\xfe"]
PREFIXES += [b"\x1f\x8b\x08", b"\x93NUMPY\x01\x00", b"PAR1\x15", b"PK\x03\x04", b"```"]
FRAGMENTS = [*'ab01.,;\t \n\r>"-[]{}:é٣\x1f\x0b\x85', "\n", "NA", "1e999", "2 ", "1 ", "2024-01-02"]
bodies = st.binary(max_size=40) | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map(
    lambda fragments: "".join(fragments).encode()
)
option_sets = st.lists(
    st.sampled_from(
        [
            *(("symbols", unit) for unit in ("chars", "words", "lines", "bytes")),
            *(("format", name) for name in ("text", "fasta", "abbadingo", "csv", "jsonl")),
            *[("traces", True), ("join_lines", True), ("bins", 2), ("numbers", "labels")],
            *[("missing", "a"), ("label", "1"), ("column", "a"), ("columns", "1:2")],
            *[("group_by", "b"), ("order_by", "2"), ("collapse_repeats", True), ("long_wait", 1)],
            *[
                ("pattern", r"(?P<time>[\d.-]+)(?P<key>.)(?P<event>.*)"),
                ("pattern", "(?P<event>.+)"),
            ],
        ]
    ),
    max_size=3,
).map(dict)


valid_sequences = st.lists(
    st.lists(st.sampled_from("ACGT"), min_size=2, max_size=12), min_size=2, max_size=6
)


def format_lines(sequences, separator):
    return "".join(separator.join(sequence) + "\n" for sequence in sequences)


def format_fasta(sequences):
    return "".join(f">id{i}\n{''.join(sequence)}\n" for i, sequence in enumerate(sequences))


def format_abbadingo(sequences):
    rows = [[str(len(sequence)), *sequence] for sequence in sequences]
    return f"{len(sequences)} 4\n{format_lines(rows, ' ')}"


def format_json_lines(sequences):
    return "".join(json.dumps(sequence) + "\n" for sequence in sequences)


def format_event_table(sequences):
    rows = [[str(i), symbol] for i, sequence in enumerate(sequences) for symbol in sequence]
    return format_lines([["case", "event"], *rows], ",")


def read_content(content, suffix, options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data" + suffix)
        path.write_bytes(content)
        return pfsa.read(path, **options)


def assert_consistent_lengths(data):
    assert len(data.values) == data.lengths.sum()
    assert len(data.ids) == len(list(data)) == len(data)


def assert_valid_codes(data):
    encoded = encode_for_learning(data)
    assert encoded.codes.max() <= encoded.symbol_table.missing_code


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    st.just(b"") | st.sampled_from(PREFIXES), bodies, option_sets, st.sampled_from([".txt", ".csv"])
)
def test_read_of_arbitrary_bytes_is_consistent_or_raises_input_error(prefix, body, options, suffix):
    try:
        data = read_content(prefix + body, suffix, options)
    except pfsa.InputError:
        return
    assert_consistent_lengths(data)
    with suppress(pfsa.InputError):  # A readable file may have no symbols to learn from.
        assert_valid_codes(data)


@pytest.mark.parametrize(
    ("format_file", "suffix", "options"),
    [
        (partial(format_lines, separator=" "), ".txt", {}),
        (partial(format_lines, separator=""), ".txt", {"symbols": "chars"}),
        (format_fasta, ".txt", {}),
        (format_abbadingo, ".txt", {}),
        (format_json_lines, ".txt", {}),
        (format_event_table, ".csv", {"column": "event", "group_by": "case"}),
        (format_event_table, ".log", {"pattern": r"(?P<key>\d+),(?P<event>\w)"}),
    ],
    ids=["words", "chars", "fasta", "abbadingo", "jsonl", "csv", "log"],
)
@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(expected=valid_sequences)
def test_read_accepts_valid_files(format_file, suffix, options, expected):
    data = read_content(format_file(expected).encode(), suffix, options)
    assert [sequence.tolist() for sequence in data] == expected
    assert_consistent_lengths(data)
    assert_valid_codes(data)
