from functools import partial

import pytest

import pfsa

EVEN = pfsa.process("even")
DRAW = partial(pfsa.draw, EVEN)
TO_DOT = partial(pfsa.to_dot, EVEN)
MAKE_REPORT = partial(pfsa.make_report, [0, 1, 1] * 100, EVEN)


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (DRAW, "max_states", "3"),
        (DRAW, "labels", ["a"]),
        (DRAW, "labels", {0: "a"}),
        (DRAW, "labels", {("0", 1): "a"}),
        (DRAW, "labels", {(0, 1): None}),
        (DRAW, "highlight", "red"),
        (DRAW, "highlight", {(0, 1)}),
        (DRAW, "highlight", {(0, 1, 1): "red"}),
        (TO_DOT, "least", "0.1"),
        (TO_DOT, "least", None),
        (TO_DOT, "least", float("nan")),
        (TO_DOT, "names", ["a", "b"]),
        (TO_DOT, "names", {"0": "a"}),
        (MAKE_REPORT, "title", 3),
        (MAKE_REPORT, "traces", "no"),
        (MAKE_REPORT, "seed", "1"),
        (MAKE_REPORT, "max_states", 2.5),
        (MAKE_REPORT, "seconds", "1"),
    ],
)
def test_wrong_type_raises_an_error_that_names_the_option(function, name, value):
    with pytest.raises(pfsa.InputError, match=name):
        function(**{name: value})


def test_report_describes_the_model_and_counts_steps():
    report = pfsa.make_report(EVEN.sample(2000), EVEN)
    assert "The source may have more or fewer" in report.findings[0]
    assert "of the steps" in report.findings[2]
    assert "of the time" not in report.html
