import tracemalloc
from collections import deque
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_machines import quickly

import pfsa
from pfsa.sequences import encoded, encoding, factorization
from pfsa.sequences.encoding import encode_sequences, encode_with_symbol_table

LARGE_INTEGER = 2**60 + 1  # Not representable as a float.


def decode_sequences(data):
    """Return the labels of each sequence, with None for a missing value."""
    labels = dict(enumerate(data.symbol_table.alphabet))
    spans = zip(data.starts, data.lengths, strict=True)
    return [
        [labels.get(code) for code in data.codes[start : start + length].tolist()]
        for start, length in spans
    ]


def make_read_only(array):
    array.flags.writeable = False
    return array


def assert_round_trip(data, expected, **options):
    actual = decode_sequences(encode_sequences(data, **options))
    assert repr(actual) == repr(expected)  # The repr distinguishes True, 1 and 1.0.


@pytest.mark.parametrize(
    "convert",
    [
        *[list, tuple, iter, deque, np.array, pd.Series, pd.Index, pd.Categorical, pd.array],
        lambda x: np.array(x, object),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: make_read_only(np.array(x)),
        lambda x: list(np.array(x)),
        lambda x: pd.Series(x, index=range(len(x), 0, -1), dtype="category"),
    ],
)
@pytest.mark.parametrize(
    "labels",
    [
        [1000, 1, 5, 1],
        [-LARGE_INTEGER, LARGE_INTEGER, 0],
        [True, False],
        ["b", "é", "b"],
        ["go", "", "a b", "go"],
    ],
)
def test_encode_reads_flat_data_as_one_sequence(convert, labels):
    assert_round_trip(convert(labels), [labels])
    assert encode_sequences(convert(labels)).symbol_table.alphabet == tuple(sorted(set(labels)))


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", ">i4", "u8", "f2", "f4", "f8"])
def test_encode_ignores_the_array_dtype(dtype):
    assert_round_trip(np.array([127, 0, 3], dtype), [[127, 0, 3]])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("ba", ["b", "a"]),
        ("a🙂\0\ud800", ["a", "🙂", "\0", "\ud800"]),
        (b"ba", [98, 97]),
        (bytearray(b"ba"), [98, 97]),
        (np.array([b"go", b"a"]), ["go", "a"]),
        (np.array([127, -128], np.int8), [127, -128]),
        (np.array([2**64 - 1, 0], np.uint64), [2**64 - 1, 0]),
        ([2**80, "1", 1], [2**80, "1", 1]),
        ([1, None, float("nan"), pd.NA, pd.NaT, 2.0], [1, None, None, None, None, 2]),
        (np.array([1, np.nan, 2, np.nan]), [1, None, 2, None]),
        (np.ma.array([1, 9, 2], mask=[0, 1, 0]), [1, None, 2]),
        (pd.Series([LARGE_INTEGER, None], dtype="Int64"), [LARGE_INTEGER, None]),
        (pd.Series([True, None], dtype="boolean"), [True, None]),
        (pd.Series(["b", None, "a"]), ["b", None, "a"]),
        (pd.Series(["b", None, "a"], dtype="category"), ["b", None, "a"]),
    ],
)
def test_encode_handles_text_extreme_and_missing_values(data, expected):
    assert_round_trip(data, [expected])
    assert_round_trip([data, data], [expected] * 2, traces=True)


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([[1, 2], [], [2]], [[1, 2], [], [2]]),
        (np.array([[1, 2], [3, 4]]).T, [[1, 3], [2, 4]]),
        ([np.array([1]), np.array(["a"]), np.array([])], [[1], ["a"], []]),
        ([pd.Series([1, 2]), (3,), range(2)], [[1, 2], [3], [0, 1]]),
        (pd.Series([["a"], ["b", "a"]]), [["a"], ["b", "a"]]),
    ],
)
def test_encode_reads_nested_data_as_several_sequences(data, expected, traces):
    assert_round_trip(data, expected, traces=traces)


@pytest.mark.parametrize("convert", [list, iter, np.array, pd.Series])
def test_encode_reads_strings_as_labels_unless_traces(convert):
    assert_round_trip(convert(["ab", "", "b"]), [["ab", "", "b"]])
    assert_round_trip(convert(["ab", "", "b"]), [["a", "b"], [], ["b"]], traces=True)


@quickly
@given(st.lists(st.lists(st.none() | st.integers() | st.text(max_size=2))), st.booleans())
def test_encode_round_trips_and_counts_arbitrary_labels(lists, traces):
    lists = [["x"], *lists]
    data = encode_sequences(lists, traces)
    flat = [label for sequence in lists for label in sequence]
    assert decode_sequences(data) == lists
    assert (data.n_sequences, data.n_symbols) == (len(lists), len(flat) - flat.count(None))
    assert data.n_symbols == len(flat) - flat.count(None)


@pytest.mark.parametrize("size", [253, 254, 255, 256, 257, 70_000])
@pytest.mark.parametrize("step", [1, 1.0, 10**6])
def test_special_codes_stay_distinct_in_large_alphabets(size, step, monkeypatch):
    monkeypatch.setattr(factorization, "CHUNK_SIZE", 100 + size // 3)
    data = encode_sequences([np.arange(size)[::-1] * step], traces=True)
    assert data.codes.tolist() == [*range(size - 1, -1, -1), size]
    with pytest.warns(UserWarning, match="never seen -1"):
        actual = encode_with_symbol_table(data.symbol_table, [None, -1])
    assert actual.codes.tolist() == [size + 1, size + 2, size]


def test_encode_finds_a_label_that_occurs_only_last():
    data = encode_sequences(np.append(np.arange(200_000) % 2 * 2, 1))
    assert data.symbol_table.alphabet == (0, 1, 2)


def test_encode_sorts_an_explicit_alphabet_with_unused_symbols():
    assert encode_sequences("ca", alphabet="cba").codes.tolist() == [2, 0]


@pytest.mark.parametrize("number_type", [float, np.float32, Decimal])
def test_scoring_reuses_the_fitted_bin_edges(number_type):
    data = encode_sequences(
        [number_type("0.5"), None, number_type("2.5"), number_type("1.5"), number_type("3.5")],
        bins=2,
    )
    assert decode_sequences(data) == [[0, None, 1, 0, 1]]
    actual = encode_with_symbol_table(data.symbol_table, [-9, 2.4, 2.5, np.nan, np.inf])
    assert decode_sequences(actual) == [[0, 0, 1, None, 1]]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        *[(empty, {}, "no symbols") for empty in ("", [], [[]], [None], np.zeros((3, 0)))],
        *[(invalid, {}, "sequence of symbols, not") for invalid in (None, 3, {"a": 1}, {"a"})],
        *[(real, {}, "give `bins`") for real in ([1, 0.5], np.array([1, 0.5]), pd.Series([0.5]))],
        *[(mixed, {}, "mixes") for mixed in ([1, [1]], [[[1]]], pd.Series(["a", ["b"]]))],
        (np.append(np.zeros(20_000), 0.5), {}, "give `bins`"),
        ([[1], 1], {}, "must be a sequence"),
        ([1, (1, 2)], {}, "not tuple"),
        (np.array([1j]), {}, "not complex"),
        (np.array(["2020-01-01"], "M8[D]"), {}, "not datetime"),
        (np.zeros((2, 2, 2)), {}, "two dimensions"),
        ([np.zeros((2, 2))], {}, "one dimension"),
        (np.zeros(2, [("a", int)]), {}, "one field"),
        (pd.DataFrame({"a": [1], "b": [2]}), {}, "one column"),
        ("ab", {"traces": True}, "list of strings"),
        ([1, 2], {"traces": True}, "must be a trace"),
        ("ab", {"alphabet": "a"}, "'b', which the given alphabet lacks"),
        ("ab", {"alphabet": "aba"}, "each symbol once"),
        ("ab", {"alphabet": 2}, "must list"),
        ("ab", {"bins": 2}, "Only numbers"),
        ([0.5, 1], {"bins": 1}, "from 2 to"),
        ([0.5, 1], {"bins": [2, 1]}, "increasing order"),
    ],
)
def test_encode_rejects_invalid_input(data, options, message):
    with pytest.raises(pfsa.InputError, match=message):
        encode_sequences(data, **options)


def test_encode_rejects_an_oversized_alphabet(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ALPHABET_SIZE", 3)
    with pytest.raises(pfsa.InputError, match="4 symbols; the limit is 3"):
        encode_sequences("abcd")


def test_encode_rejects_non_integer_floats_before_factorizing(monkeypatch):
    monkeypatch.delattr(encoding, "factorize_values")
    with pytest.raises(pfsa.InputError, match="give `bins`"):
        encode_sequences(np.random.default_rng(0).random(10**5))


@pytest.mark.parametrize(("dtype", "bins"), [(np.uint8, None), (float, None), (float, 2)])
def test_learning_neither_modifies_nor_retains_the_input(dtype, bins):
    data = pfsa.process("H").sample(2000).astype(dtype)
    original = data.copy()
    model = pfsa.crissis(data, bins=bins)
    loss = model.log_loss(data)
    assert np.array_equal(data, original)
    data[:] = 0
    assert model.log_loss(original) == loss


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda x: x.astype(float),
        lambda x: x * 10**12,
        lambda x: x.reshape(1000, -1),
        lambda x: (x + ord("a")).astype(np.uint8).tobytes().decode(),
    ],
)
def test_learning_and_scoring_use_under_4_bytes_per_symbol(convert, monkeypatch):
    for module in factorization, encoded:
        monkeypatch.setattr(module, "CHUNK_SIZE", 1 << 15)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    n_symbols = 2_000_000
    data = convert(pfsa.process("H").sample(n_symbols))
    pfsa.crissis(data, 1, 1).log_loss(data)  # Compiling takes memory too.
    tracemalloc.start()
    pfsa.crissis(data, 1, 1).log_loss(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * n_symbols
