import gzip
import io

import numpy as np
import pytest

import pfsa
from pfsa import InputError

LABELLED_ABBADINGO = "3 2\n1 2 0 1\n0 1 1\n1 0\n"


def serialize_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_fasta_gives_one_upper_case_sequence_per_record(saved):
    data = pfsa.read(saved("\n>one first\nACg\n;remark\nt n\n\n>two\nTT"), missing="n")
    assert [x.tolist() for x in data] == [[*"ACGT", None], ["T", "T"]]
    assert data.ids.tolist() == ["one", "two"]


def test_angle_brackets_are_not_fasta(read):
    assert read("><<>") == [list("><<>")]


def test_abbadingo_keeps_empty_trace(saved):
    data = pfsa.read(saved("3 40\n2 39 1\n0\n1 7\n"))
    assert data.traces
    assert [x.tolist() for x in data] == [[39, 1], [], [7]]


def test_labelled_abbadingo_gives_accepted_traces(saved):
    data = pfsa.read(saved(LABELLED_ABBADINGO))
    assert [x.tolist() for x in data] == [[0, 1], []]
    assert "2 accepted of 3" in data.description
    assert data.ids.tolist() == [1, 3]


def test_abbadingo_with_label_option_gives_all_traces(saved):
    data = pfsa.read(saved(LABELLED_ABBADINGO), label=1)
    assert [x.tolist() for x in data] == [[0, 1], [1], []]
    assert data.labels.tolist() == [1, 0, 1]


def test_abbadingo_rejects_wrong_counts(read):
    with pytest.raises(InputError, match="declares 3 traces, but 2 follow"):
        read("3 2\n2 0 1\n1 1\n")
    with pytest.raises(InputError, match="Line 12 "):
        read("11 2\n" + "2 0 1\n" * 10 + "3 1\n")
    assert read("3 2\n2 0 1\n", format="text") == [[3, 2], [2, 0, 1]]


def test_json_lists_preserve_labels(read):
    assert read('["1", 2, null, " a"]\n[]\n[""]\n') == [["1", 2, None, " a"], [], [""]]
    with pytest.raises(InputError, match="Line 2 "):
        read('["a"]\n["b"\n')


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("array", "options", "expected"),
    [
        (np.array([3, 1, 3], ">i2"), {}, [[3, 1, 3]]),
        (np.array([[1.0], [np.nan]]), {}, [[1, None]]),
        (np.array([0.5, 2], "f4"), {}, [[0.5, 2]]),
        (np.asfortranarray([[1, 2], [3, 4]]), {}, [[1, 2], [3, 4]]),
        (np.array([[1, 2], [3, 4]]), {"column": 2}, [[2, 4]]),
        (np.array(["up", "1"]), {}, [["up", "1"]]),
        (np.array([True, False]), {}, [[True, False]]),
    ],
)
def test_npy_reads_each_dtype_and_shape(read, compress, array, options, expected):
    assert read(compress(serialize_npy(array)), **options) == expected


@pytest.mark.parametrize(
    "content",
    [
        serialize_npy(np.arange(9))[:-3],
        serialize_npy(np.array([{}])),
        serialize_npy(np.zeros((2, 2, 2))),
    ],
)
def test_npy_rejects_invalid_arrays(read, content):
    with pytest.raises(InputError, match="array"):
        read(content)
