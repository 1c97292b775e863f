"""A Dask collection on local threads gives the same sequences as its data in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from small_partitions import assert_same_data, use_small_partitions

import pfsa
from pfsa._inputs.dispatch import encode_for_learning

PATHS = [["open", "read", "close"], ["open", "it's"], [], ["close"]] * 5


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    use_small_partitions(monkeypatch)


def assert_same_encoding(actual, expected, **options):
    assert_same_data(
        encode_for_learning(actual, **options), encode_for_learning(expected, **options)
    )


@pytest.mark.parametrize("traces", [False, True])
@pytest.mark.parametrize("cells", [PATHS, [(1, 2), (-3,)] * 5], ids=["lists", "tuples"])
def test_series_of_sequences_matches_memory(cells, traces):
    series = pd.Series(cells)
    assert_same_encoding(dd.from_pandas(series, npartitions=3), series, traces=traces)


def test_list_column_matches_memory():
    frame = pd.DataFrame({"path": PATHS, "unused": [np.arange(3)] * len(PATHS)})
    actual = pfsa.scan(dd.from_pandas(frame, npartitions=3), column="path", traces=True)
    assert_same_encoding(actual, pfsa.read(frame[["path"]], traces=True))


def test_bracketed_labels_stay_symbols():
    series = pd.Series(["[INFO]", "[WARN]", "(0, 5]"] * 5)
    assert_same_encoding(dd.from_pandas(series, npartitions=2), series)


def test_arrays_converted_to_text_are_rejected_and_the_advice_works():
    series = pd.Series([np.array(["a", "b"]), np.array(["b", "b", "a"])] * 5)
    with pytest.raises(pfsa.InputError, match=r"dataframe\.convert-string"):
        encode_for_learning(dd.from_pandas(series, npartitions=2))
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_encoding(dd.from_pandas(series, npartitions=2), series)


@pytest.mark.parametrize("shape", [(60,), (60, 1), (3, 20)])
def test_masked_array_continues_across_blocks(shape):
    array = np.ma.masked_equal(np.arange(60).reshape(shape) % 7, 3)
    assert_same_encoding(da.from_array(array, chunks=9), array)


def test_column_vector_is_one_trace():
    array = np.arange(60).reshape(-1, 1) % 7
    assert_same_encoding(da.from_array(array, chunks=9), array, traces=True)


@pytest.mark.parametrize("option", ["column", "separator", "encoding"])
def test_array_rejects_the_options_of_files(option):
    with pytest.raises(pfsa.InputError, match=f"`{option}` is for a file or a data frame"):
        pfsa.scan(da.zeros((4, 4)), **{option: "ascii"})


@pytest.mark.parametrize("advice", [{"separator": " "}, {"traces": True}])
def test_frame_whose_later_rows_are_sequences_is_rejected_and_the_advice_works(advice):
    frame = pd.DataFrame({"path": ["a", "b", "a b", "b b a"]})
    dask_frame = dd.from_pandas(frame, npartitions=2)
    with pytest.raises(pfsa.InputError, match="a later row holds several"):
        pfsa.scan(dask_frame, symbols="words")
    actual = pfsa.scan(dask_frame, symbols="words", **advice)
    assert encode_for_learning(actual).lengths.tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize("options", [{"column": "a", "count": "n"}, {"column": ["a", "n"]}])
def test_frame_rejects_options_that_need_all_rows(options):
    frame = dd.from_pandas(pd.DataFrame({"a": list("xyxy"), "n": [1, 2, 2, 1]}), npartitions=2)
    with pytest.raises(pfsa.InputError, match="needs all the data in memory"):
        pfsa.scan(frame, **options)


def test_frame_whose_first_partition_is_missing_matches_memory():
    frame = pd.DataFrame({"event": [None] * 4 + ["a", "b"]})
    assert_same_encoding(pfsa.scan(dd.from_pandas(frame, npartitions=3)), pfsa.read(frame))
