import json

import pytest

from pfsa import InputError


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (["open", "read", "open"], [["open", "read", "open"]]),
        ([None, 1.5, 2.5], [[None, 1.5, 2.5]]),
        ([["a b", "c"], [], ["c"]], [["a b", "c"], [], ["c"]]),
        ([[], [1, 2]], [[], [1, 2]]),
        ([{"event": "open"}, {"event": "shut"}], [["open", "shut"]]),
    ],
)
def test_json_array_is_read_with_any_indentation(read, document, expected, indent):
    actual = read(json.dumps(document, indent=indent))
    assert [[x if x == x else None for x in sequence] for sequence in actual] == expected


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        [[["a"], ["b"]]],
        ["a", ["b"]],
        [[{"event": "a"}], [{"event": "b"}]],
        {"data": [{"event": "a"}, {"event": "b"}]},
        {"name": "toy", "traces": [["a"], ["b"]]},
        {"event": {"0": "a", "1": "b"}},
        [{"event": {"name": "a"}}, {"event": {"name": "b"}}],
    ],
)
def test_other_nested_json_is_rejected(read, document, indent):
    with pytest.raises(InputError, match="nested JSON"):
        read(json.dumps(document, indent=indent))


def test_nested_field_is_rejected_only_as_the_symbol_column(read):
    text = json.dumps([{"event": x, "context": {"user": 1}} for x in "ab"])
    assert read(text, column="event") == [["a", "b"]]
    with pytest.raises(InputError, match="nested JSON"):
        read(text, column="context")


def test_invalid_json_file_is_not_read_as_words(read):
    with pytest.raises(InputError, match=r"Line 1 .* JSON"):
        read('// exported\n["a", "b"]', "events.json")
