"""`pfsa.load`, and `pfsa.scan` on saved summaries."""

import inspect
import json

import pytest

import pfsa
from pfsa._loading import CLASS_BY_KIND
from pfsa._utils.serialization import Serializable, read_saved_kind


def test_kind_table_lists_every_public_serializable_class():
    classes = filter(inspect.isclass, (getattr(pfsa, name) for name in pfsa.__all__))
    expected = {cls.__name__: cls for cls in classes if issubclass(cls, Serializable)}
    assert {kind: get_class() for kind, get_class in CLASS_BY_KIND.items()} == expected


def test_load_checks_expected_type(tmp_path):
    path = tmp_path / "model.json"
    pfsa.process("even").save(path)
    assert pfsa.load(path, pfsa.PFSA).n_states == 2
    with pytest.raises(pfsa.InputError, match="type PFSA, but expected_type is Mealy"):
        pfsa.load(path, pfsa.Mealy)
    with pytest.raises(pfsa.InputError, match=r"expected_type must be a class.*'PFSA'"):
        pfsa.load(path, "PFSA")


@pytest.mark.parametrize("indent", [None, 2])
def test_saved_file_is_recognized_by_its_header(indent, tmp_path):
    path = tmp_path / "model.json"
    pfsa.process("even").save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=indent))
    assert read_saved_kind(path) == "PFSA"
    with pytest.raises(pfsa.InputError, match="saved model"):
        pfsa.read(path)
    path.write_text('{"kind": "PFSA"}')
    assert read_saved_kind(path) is None


def test_scan_sums_saved_summaries(tmp_path):
    summaries = [pfsa.summarise(text * 50, 2) for text in ("ab", "abb")]
    paths = [tmp_path / "north.json", tmp_path / "south.json"]
    for summary, path in zip(summaries, paths, strict=True):
        summary.save(path)
    assert pfsa.scan(paths).to_json() == sum(summaries).to_json()
    with pytest.raises(pfsa.InputError, match="`join_lines` is for data"):
        pfsa.scan(paths, join_lines=True)
    assert pfsa.dmarkov(paths, 1).to_json() == pfsa.dmarkov(sum(summaries), 1).to_json()
