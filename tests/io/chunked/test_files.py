"""Reading a file in partitions gives the same result as reading it whole."""

import errno
import gzip
import logging
import lzma
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_partitions import assert_same_data, use_small_partitions

import pfsa
from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa.io.chunked import planning, scanning
from pfsa.io.dataset import Dataset

RNG = np.random.default_rng(0)


def generate_text(symbols, n, separator=""):
    return separator.join(RNG.choice(list(symbols), n))


def generate_lines(symbols, separator, end="\n", n=150, max_length=300):
    return "".join(
        generate_text(symbols, RNG.integers(45, max_length), separator) + end for _ in range(n)
    )


def format_numbers(values, separator="\n"):
    return separator.join(map(str, values))


def generate_fasta(width):
    records = [generate_text("ACGTacgtN", n) for n in (9000, 0, 30, 20_000, 5)]
    wrapped = ["\n".join(x[i : i + width] for i in range(0, len(x), width)) for x in records]
    return "".join(f">record {i}\n;remark\n{x}\n" for i, x in enumerate(wrapped))


TOKENS = ["open", "read", "close", "fail"]
TEXTS = {
    "one line": (generate_text("01", 40_000), {}),
    "a late symbol": (generate_text("01", 40_000) + "2\n", {}),
    "lines": (generate_lines("abc", ""), {}),
    "Windows lines": ("\ufeff" + generate_lines("abc", "", "  \r\n\r\n"), {}),
    "old Mac lines": (generate_lines("abc", "", "\r"), {}),
    "traces": (generate_lines("abc", ""), {"traces": True}),
    "wrapped": (generate_lines("abc", ""), {"join_lines": True}),
    "missing values": (generate_lines("abc?", ""), {"missing": "?"}),
    "spaces as symbols": (generate_text("ab ", 30_000), {"symbols": "chars"}),
    "accents": (generate_text(["é", "e\u0301", "α", "中", "x"], 20_000), {}),
    "one character per line": (generate_text("xyz", 20_000, "\n"), {}),
    "one longer line at last": (generate_text("xyz", 9000, "\n") + "\nxy", {"symbols": "chars"}),
    "one token per line": (generate_text(TOKENS, 9000, "\n"), {"symbols": "lines"}),
    "words": (generate_lines(TOKENS, " ", n=60), {}),
    "one line of words": (generate_text(TOKENS, 9000, "  "), {}),
    "empty cells": (
        generate_lines(["1", "2", "3", ""], ",", n=60, max_length=900),
        {"symbols": "words"},
    ),
    "numbers, then a word": (generate_text("123", 9000, " ") + " x", {}),
    "two formats of one number": (generate_text(["1", "1.0", "2", "NA"], 9000, " "), {}),
    "integers, then a fraction": (generate_text("123", 9000, "\n") + "\n2.5", {}),
    "measurements": (format_numbers(RNG.normal(size=3000).round(3)) + "\nNA\n1.5", {}),
    "counts in bins": (format_numbers(RNG.poisson(50, 5000), " "), {"bins": 7}),
    "missing counts": (format_numbers(RNG.poisson(50, 5000)) + "\nNA\n3", {"bins": 3}),
    "decimal commas that look like thousands": (
        "0,5\n" + generate_text(["1,250", "2,500", "3,750"], 900, "\n"),
        {},
    ),
    "a separator": (
        "\n".join(generate_text(TOKENS, 5, " -> ") for _ in range(300)),
        {"separator": "->"},
    ),
    "given edges": (format_numbers(RNG.poisson(50, 5000)), {"bins": [40, 55.5]}),
    "many labels": (format_numbers(RNG.integers(0, 400, 9000)), {"numbers": "labels"}),
    "FASTA": (generate_fasta(60), {"missing": "n"}),
    "unwrapped FASTA": (generate_fasta(10**6), {"traces": True}),
    "FASTA with late ambiguity codes": (generate_fasta(60) + ">last\nACRY\n", {}),
    "protein": (f">p\n{generate_text('ACDEFGHIKLMNPQ', 9000)}\n", {}),
    "explicit UTF-8": (generate_text("ab", 9000) + "é", {"encoding": "utf-8"}),
    "bytes": (RNG.bytes(20_000), {"symbols": "bytes"}),
}
MATRIX = RNG.integers(0, 3, (70, 333))
ARRAYS = {
    "flat": (MATRIX.ravel(), {}),
    "rows": (MATRIX.astype(">i2"), {"traces": True}),
    "by column": (np.asfortranarray(MATRIX), {}),
    "one column": (MATRIX.reshape(-1, 3), {"column": "2"}),
    "letters": (np.array(list("abc"))[MATRIX], {}),
    "integral floats": (np.where(MATRIX == 0, np.nan, MATRIX), {}),
    "measurements": (RNG.normal(size=9000).astype(np.float32), {}),
}
TABLES = {
    "events": ({"step": range(4000), "event": RNG.choice([*TOKENS, None], 4000)}, {}),
    "measurements": ({"x": RNG.normal(size=2000), "y": 1}, {"column": "x", "bins": 2}),
    "lists": ({"events": [list(x[: i % 50]) for i, x in enumerate(MATRIX)] * 3}, {"traces": True}),
    "wide": (
        dict(zip("abcd", MATRIX.ravel()[:4000].reshape(4, -1), strict=True)),
        {"columns": "a:d"},
    ),
}


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    use_small_partitions(monkeypatch, boundary_search_bytes=256)


@pytest.fixture
def assert_scan_matches_read(caplog):
    def get_messages():
        return [message for message in caplog.messages if "Compiling" not in message]

    def compare_readers(paths, **options):
        caplog.set_level(logging.INFO, "pfsa")
        with warnings.catch_warnings(record=True, action="always") as expected_warnings:
            expected = encode_for_learning(pfsa.read(paths, **options))
        expected_messages = get_messages()
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as actual_warnings:
            assert_same_data(encode_for_learning(pfsa.scan(paths, **options)), expected)
        assert get_messages()[-len(expected_messages) :] == expected_messages
        assert [str(x.message) for x in actual_warnings] == [
            str(x.message) for x in expected_warnings
        ]
        return expected

    return compare_readers


@pytest.mark.parametrize("name", TEXTS)
def test_scan_matches_read_for_text(name, saved, assert_scan_matches_read):
    content, options = TEXTS[name]
    assert_scan_matches_read(saved(content), **options)


@pytest.mark.parametrize("name", ARRAYS)
def test_scan_matches_read_for_npy_arrays(name, tmp_path, assert_scan_matches_read):
    array, options = ARRAYS[name]
    np.save(tmp_path / "data.npy", array)
    assert_scan_matches_read(tmp_path / "data.npy", **options)


@pytest.mark.parametrize("name", TABLES)
def test_scan_matches_read_for_parquet(name, tmp_path, assert_scan_matches_read):
    columns, options = TABLES[name]
    pd.DataFrame(columns).to_parquet(tmp_path / "data.parquet", row_group_size=700)
    assert_scan_matches_read(tmp_path / "data.parquet", **options)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "b", "ab", " ", ",", "\n", "\r\n", "é"]), min_size=30),
    st.sampled_from(["chars", "words", "lines"]),
    st.booleans(),
    st.integers(3, 20),
)
def test_scan_matches_read_for_any_text_and_partition_size(
    fragments, symbols, traces, partition_size
):
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        use_small_partitions(patch, partition_size, boundary_search_bytes=8)
        path = Path(directory, "data.txt")
        path.write_bytes(("a" + "".join(fragments)).encode())
        actual = encode_for_learning(pfsa.scan(path, symbols=symbols, traces=traces))
        expected = encode_for_learning(pfsa.read(path, symbols=symbols, traces=traces))
        assert actual.symbol_table == expected.symbol_table
        assert actual.codes.tolist() == expected.codes.tolist()
        assert actual.lengths.tolist() == expected.lengths.tolist()


def test_scan_splits_text_after_leading_comments(saved, monkeypatch, assert_scan_matches_read):
    use_small_partitions(monkeypatch, partition_size=300_000, chunk_size=1 << 16)
    assert_scan_matches_read(saved("# units: a, b; c\n" + generate_lines("abc", " ", n=1500)))


def test_scan_matches_read_for_mixed_plain_and_gzip_files(saved, assert_scan_matches_read):
    compressed = gzip.compress(generate_text("012", 30_000).encode())
    contents = {
        "a.txt": generate_text("01", 9000),
        "b.txt": "0110",
        "c.gz": compressed,
        "d.txt": "31",
    }
    assert_scan_matches_read([saved(content, name) for name, content in contents.items()])


def format_event_log(cases, events=TOKENS):
    return "case,event\n" + "".join(f"{x},{RNG.choice(events)}\n" for x in RNG.choice(cases, 400))


def test_scan_matches_read_for_event_logs_with_distinct_cases(saved, assert_scan_matches_read):
    paths = [
        saved(format_event_log([1, 2, 3], ["1", "2"]), "numbers.csv"),
        saved(format_event_log([4, 5], ["1", "x"]), "mixed.csv"),
    ]
    assert_scan_matches_read(paths, column="event", group_by="case")


@pytest.mark.parametrize(
    "options", [{"column": "event", "group_by": "case"}, {"pattern": r"(?P<key>\d),(?P<event>\w+)"}]
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_scan_does_not_split_a_case_that_spans_files(saved, options):
    paths = [saved(format_event_log([1, 2]), "a.csv"), saved(format_event_log([2, 3]), "b.csv")]
    with pytest.raises(pfsa.InputError, match="join_files"):
        pfsa.scan(paths, **options)
    assert len(pfsa.scan(paths, **options, join_files=True)) == 3
    assert encode_for_learning(pfsa.scan(paths, **options, join_files=False)).n_sequences == 4


@pytest.mark.parametrize(
    "options",
    [
        {"column": ["event", "case"]},
        {"column": "event", "group_by": "case", "label": "case"},
        {"column": "event", "group_by": "case", "count": "case"},
        {"column": "event", "where": "case=1"},
    ],
    ids=["compound", "label", "count", "a file without rows"],
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_scan_loads_tables_whose_options_need_all_files(saved, options):
    paths = [saved(format_event_log([1, 2]), "a.csv"), saved(format_event_log([3, 4]), "b.csv")]
    assert repr(pfsa.scan(paths, **options)) == repr(pfsa.read(paths, **options))


def test_scan_splits_a_zip_member_and_uses_its_suffix(tmp_path, assert_scan_matches_read):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("genome.fa", ">empty\n>also empty\n" + generate_fasta(60))
    assert_scan_matches_read(tmp_path / "data.zip")


def test_scan_applies_an_encoding_to_bytes_that_are_also_utf8(saved):
    actual = pfsa.scan(saved(generate_text("aé", 9000)), encoding="latin-1")
    assert encode_for_learning(actual).symbol_table.alphabet == ("a", "©", "Ã")


def test_decompressed_copies_share_half_of_the_free_space(saved, monkeypatch):
    content = lzma.compress(generate_text("ab", 50_000).encode())
    paths = [saved(content, f"{i}.xz") for i in range(2)]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=150_000))
    assert not isinstance(pfsa.scan(paths[0]), Dataset)
    with pytest.raises(pfsa.InputError, match=r"1\.xz: .* 50% of its free space.*TMPDIR"):
        pfsa.scan(paths)


def test_scoring_reuses_read_options_and_warns_once(saved):
    symbol_table = encode_for_learning(
        pfsa.read(saved(generate_lines("ab?", "")), missing="?", traces=True)
    ).symbol_table
    other = saved(generate_lines("abc?", ""), "other.txt")
    with pytest.warns(UserWarning, match="never seen 'c'") as caught_warnings:
        actual = encode_for_scoring(symbol_table, other)
    with pytest.warns(UserWarning, match="never seen 'c'"):
        expected = encode_for_scoring(symbol_table, pfsa.read(other, like=symbol_table))
    assert_same_data(actual, expected)
    assert len(caught_warnings) == 1


@pytest.mark.parametrize(
    "content",
    [
        (generate_text("ab", 9000) + "é").encode("cp1252"),
        generate_text("ab", 9000).encode("utf-16"),
        f">{generate_text('ab', 5000)}\nACGT\n>b\nAC",
        "event\n" + generate_text(TOKENS, 900, "\n"),
    ],
    ids=["Windows-1252", "UTF-16", "a long FASTA header", "a table"],
)
def test_scan_loads_an_unsplittable_file(saved, content):
    path = saved(content, "data.csv" if content[:5] == "event" else "data.txt")
    actual = pfsa.scan(path)
    assert isinstance(actual, Dataset)
    assert np.array_equal(
        encode_for_learning(actual).codes, encode_for_learning(pfsa.read(path)).codes
    )


def test_scan_loads_small_files(saved, monkeypatch):
    monkeypatch.setattr(scanning, "MIN_CHUNKED_BYTES", 10_000)
    assert isinstance(pfsa.scan(saved("01" * 4999)), Dataset)
    assert not isinstance(pfsa.scan(saved("01" * 5000)), Dataset)


@pytest.mark.parametrize("modify", [lambda x: x[:5000], lambda x: x[::-1], str.upper])
def test_file_modified_between_passes_is_rejected(saved, modify):
    text = generate_text("ab", 20_000)
    data = pfsa.scan(saved(text))
    saved(modify(text))
    with pytest.raises(pfsa.InputError, match=r"data\.txt: The file changed"):
        pfsa.dmarkov(data, 1)


def test_appended_data_is_ignored_after_indexing(saved):
    text = generate_text("ab", 20_000)
    data = pfsa.scan(saved(text))
    saved(text + "c" * 5000)
    assert pfsa.dmarkov(data, 1).counts.tolist() == pfsa.dmarkov(text, 1).counts.tolist()


@pytest.mark.parametrize("name", ["data.npy", "data.parquet", "data.gz"])
def test_truncated_file_is_rejected(name, tmp_path):
    np.save(tmp_path / "data.npy", MATRIX)
    pd.DataFrame({"x": MATRIX.ravel()}).to_parquet(tmp_path / "data.parquet")
    (tmp_path / "data.gz").write_bytes(gzip.compress(generate_text("ab", 50_000).encode()))
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:-40])
    message = rf"{name}: .*(truncated|cannot be read as Parquet)"
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.learn(path)


def test_nul_bytes_within_text_are_rejected(saved):
    with pytest.raises(pfsa.InputError, match=r"data\.txt: The input contains NUL"):
        pfsa.learn(saved("ab" * 250_000 + "\0" * 99 + "ab"))


def test_decompression_removes_temporary_files_even_on_a_full_disk(saved, tmp_path, monkeypatch):
    path = saved(gzip.compress(generate_text("ab", 50_000).encode()), "data.gz")
    temp_directory = tmp_path / "scratch"
    temp_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory))
    assert pfsa.dmarkov(path, 1).n_states == 2
    assert not list(temp_directory.iterdir())

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(planning, "report_progress", raise_disk_full)
    with pytest.raises(pfsa.InputError, match=r"cannot be decompressed .*No space left"):
        pfsa.learn(path)
    assert not list(temp_directory.iterdir())
