import numpy as np
import pytest

from pfsa import InputError
from pfsa._utils.option_names import use_flag_names
from pfsa._utils.validation import check_integer


def test_check_integer_accepts_numpy_integers_and_inclusive_limits():
    assert [check_integer("n", value, 1, 3) for value in (np.uint8(1), 3)] == [1, 3]
    assert type(check_integer("n", np.uint8(1))) is int


@pytest.mark.parametrize("value", [0, 4, 2.0, "2", True, None])
def test_check_integer_reports_name_limits_and_value(value):
    with pytest.raises(InputError, match=f"^`n` must be an integer from 1 to 3, not {value!r}"):
        check_integer("n", value, 1, 3)


def test_keyword_is_reported_as_flag_in_command_line():
    with (
        use_flag_names({"max_states": "--max-states"}),
        pytest.raises(InputError, match=r"^--max-states must"),
    ):
        check_integer("max_states", -1)


def test_phrase_is_not_formatted_as_option():
    with pytest.raises(InputError, match=r"^A key of names must"):
        check_integer("A key of names", -1)
