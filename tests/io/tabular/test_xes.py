import gzip
from xml.sax.saxutils import quoteattr

import pytest

import pfsa
from pfsa import InputError


def format_attribute(key, value):
    return f"<string key={quoteattr(key)} value={quoteattr(str(value))}/>"


def format_event(activity, minute=None, **attributes):
    attributes["concept:name"] = activity
    if minute is not None:
        attributes["time:timestamp"] = f"2024-05-01T10:{minute:02}:00.000+02:00"
    return f"<event>{''.join(format_attribute(*item) for item in attributes.items())}</event>"


def format_trace(name, *elements):
    return f"<trace>{''.join(elements)}{format_attribute('concept:name', name)}</trace>"


def format_log(*traces):
    defaults = f'<global scope="event">{format_attribute("concept:name", "default")}</global>'
    prolog = '<?xml version="1.0"?>\n<!-- toy -->\n'
    return f'{prolog}<log xmlns="urn:toy">{defaults}{"".join(traces)}</log>'


LOG = format_log(
    format_trace(
        "c1",
        format_attribute("region", "north"),
        format_event("pack", 1, user="ann", rank=2),
        format_event('ship, "fast"', 30, user="bob", rank=1),
    ),
    format_trace(
        "c2",
        format_attribute("region", "south"),
        format_event("pack", 2, user="bob", rank=1, comment="two\nlines"),
    ),
)


@pytest.mark.parametrize("content", [LOG, gzip.compress(LOG.encode())], ids=["plain", "gzip"])
def test_xes_needs_no_options(saved, content):
    data = pfsa.read(saved(content))
    assert data.traces
    assert dict(zip(data.ids, map(list, data), strict=True)) == {
        "c1": ["pack", 'ship, "fast"'],
        "c2": ["pack"],
    }
    assert data.time_texts[-1] == "2024-05-01T10:02:00.000+02:00"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"column": "user"}, [["ann", "bob"], ["bob"]]),
        ({"column": "user", "order_by": "rank"}, [["bob", "ann"], ["bob"]]),
        ({"column": "user", "long_wait": 60}, [["ann", "wait>60", "bob"], ["bob"]]),
        ({"where": "user=bob"}, [['ship, "fast"'], ["pack"]]),
    ],
)
def test_table_options_apply_to_attributes(read, options, expected):
    assert read(LOG, **options) == expected


def test_trace_attribute_is_a_class_label(saved):
    assert pfsa.read(saved(LOG), label="case:region").labels.tolist() == ["north", "south"]


def test_traces_with_equal_names_or_none_stay_separate(read):
    traces = [format_trace(name, format_event("a")) for name in ("c", "c", "", "", "2")]
    assert read(format_log(*traces)) == [["a"]] * 5


def test_nested_attribute_does_not_replace_the_activity(read):
    nested = f'<list key="parts"><values>{format_attribute("concept:name", "b")}</values></list>'
    event = format_event("a").replace("</event>", nested + "</event>")
    assert read(format_log(format_trace("c", event))) == [["a"]]


def test_sorting_and_empty_traces_give_warnings(read):
    text = format_log(format_trace("c", format_event("b", 2), format_event("a", 1)), "<trace/>")
    with pytest.warns(UserWarning, match="1 empty trace"), pytest.warns(match="Sorted the events"):
        assert read(text) == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE log [<!ENTITY x "a">]>\n<log>&x;</log>', "DOCTYPE"),
        ('<!DOCTYPE log SYSTEM "log.dtd">\n<log/>', "DOCTYPE"),
        (LOG[:-20], "not well-formed"),
        (format_log(format_event("a")), "outside a trace"),
        ("<log><entry>a</entry></log>", "XML without XES events"),
    ],
    ids=["entity", "external", "truncated", "no trace", "other XML"],
)
def test_invalid_xes_is_rejected(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
