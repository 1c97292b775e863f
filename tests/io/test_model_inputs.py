"""Files as inputs of learners and models."""

import numpy as np
import pytest

import pfsa
from pfsa import InputError
from pfsa._inputs.dispatch import encode_for_learning


def fit_markov_model(data, **options):
    return pfsa.dmarkov(data, history=1, **options)


def test_path_is_file_and_str_is_data(saved):
    text = "abbab" * 20
    assert fit_markov_model(saved(text)).log_loss(saved(text)) == fit_markov_model(text).log_loss(
        text
    )
    assert "/" in fit_markov_model("some/file").alphabet


def test_sequences_do_not_span_files(saved):
    paths = [saved("1 2 1", "a.txt"), saved("x 1\n2 2", "b.txt")]
    data = pfsa.read(paths)
    assert [x.tolist() for x in data] == [["1", "2", "1"], ["x", "1"], ["2", "2"]]
    assert data.ids.tolist() == [str(paths[0]), f"{paths[1]}:1", f"{paths[1]}:2"]
    assert encode_for_learning(paths).lengths.tolist() == [3, 2, 2]


def test_read_rejects_files_with_different_units(saved):
    with pytest.raises(InputError, match="so that they agree"):
        pfsa.read([saved("in out", "a.txt"), saved("out", "b.txt")])


def test_integer_and_float_files_concatenate_as_floats(saved):
    data = pfsa.read([saved("1\n2\n", "a.txt"), saved("0.5\n3\n", "b.txt")])
    assert data.values.tolist() == [1, 2, 0.5, 3]


def test_float_file_is_discretized_and_model_keeps_bins(saved):
    numbers = np.random.default_rng(0).normal(size=400)
    model = fit_markov_model(saved("\n".join(map(repr, numbers.tolist()))))
    assert model.alphabet == [0, 1, 2, 3]
    assert model.log_loss(saved("1\n-2\n0\n")) == model.log_loss([1.0, -2.0, 0.0])


def test_saved_model_reuses_read_options(saved, tmp_path):
    rows = "".join(f"{i % 2},{'ab?'[i % 3]},{13 + i}/01/2024,x\n" for i in range(12))
    options = {"column": "e", "group_by": "id", "order_by": "at", "missing": "?", "label": "kind"}
    model = fit_markov_model(pfsa.read(saved("id,e,at,kind\n" + rows), traces=True, **options))
    model.save(tmp_path / "model.json")
    new_file = saved("AT;ID;E\n01/02/2024;7;a\n02/01/2024;7;b\n03/02/2024;7;?\n")
    assert pfsa.load(tmp_path / "model.json").log_loss(new_file) == model.log_loss(
        [["b", "a", None]]
    )
    assert model.log_loss(saved("a b\nb\n")) == model.log_loss([["a", "b"], ["b"]])


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        ([0, 1, 1] * 9, "0110", [0, 1, 1, 0]),
        ("011" * 9, "0\n1\n1\n", "011"),
        ("011" * 9, "01\n110\n", [list("01"), list("110")]),
        ("a ab" * 9, "a b", "a b"),
        (["in", "out"] * 9, "out", ["out"]),
        (["log in", "out"] * 9, "log in\nout\n", ["log in", "out"]),
        (list(range(40)) * 2, "".join(f"{i}\n" for i in range(40)), list(range(40))),
        ([True, False, False] * 9, "n,x\n1,TRUE\n2,false\n", [True, False]),
    ],
)
def test_model_alphabet_determines_symbol_unit(saved, training, text, expected):
    model = fit_markov_model(training)
    assert model.log_loss(saved(text)) == model.log_loss(expected)


def test_model_rejects_incompatible_data(saved):
    model = fit_markov_model([0, 1, 1] * 9)
    with pytest.raises(InputError, match="learned on labels"):
        model.log_loss(saved("0.5\n1.5\n"))
    with pytest.raises(InputError, match="without `traces=True`"):
        pfsa.read(saved("01"), like=model, traces=True)


def test_event_table_model_reads_one_sequence_per_cell(saved):
    events = saved("song,syllable\n" + "1,i\n1,a\n1,b\n2,i\n2,b\n", "events.csv")
    songs = saved("song,syllable\n1,i a b\n2,i b\n", "songs.csv")
    model = fit_markov_model(pfsa.read(events, column="syllable", group_by="song", traces=True))
    assert model.log_loss(songs) == model.log_loss(events)
