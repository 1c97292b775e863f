"""A library message names a keyword argument in Python and a flag in the command line."""

import pytest
from command_line import run_pfsa

import pfsa


def test_message_names_options_for_the_calling_interface(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("event\nopen\nclose\n")
    outcome = run_pfsa("learn", path, "--long-wait", 5)
    assert "--long-wait needs timestamps: give --order-by" in outcome.err
    with pytest.raises(pfsa.InputError, match="`long_wait` needs timestamps: give `order_by`"):
        pfsa.read(path, long_wait=5)
