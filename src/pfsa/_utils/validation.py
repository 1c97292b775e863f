"""Validate arguments, and define the error for invalid input or options."""

from collections.abc import Hashable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

from pfsa._utils.option_names import format_option


class InputError(ValueError):
    """The data, a file or an option is invalid. The message gives the reason in one sentence."""


class NotJsonError(InputError):
    """A file that should hold a saved model cannot be parsed as JSON."""


def check_integer(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> int:
    """Check that `value` is an integer from `minimum` to `maximum`, and return it as an int."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if minimum <= number and (maximum is None or number <= maximum):
            return number
    limits = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise InputError(f"{_format_name(name)} must be an integer {limits}, not {value!r}.")


def check_open_probability(name: str, value: object) -> float:
    """Check that `value` is strictly between 0 and 1, and return it as a float."""
    if isinstance(value, Real) and not value <= 0 and value < 1:
        return float(value)
    raise InputError(f"{_format_name(name)} must be strictly between 0 and 1, not {value!r}.")


def check_probability(name: str, value: object) -> float:
    """Check that `value` is a number from 0 to 1 inclusive, and return it as a float."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    raise InputError(f"{_format_name(name)} must be a number from 0 to 1, not {value!r}.")


def check_boolean(name: str, value: object) -> bool:
    """Check that `value` is True or False, and return it as a bool."""
    if isinstance(value, Hashable) and value in {True, False}:  # NumPy's booleans too.
        return bool(value)
    raise InputError(f"{_format_name(name)} must be True or False, not {value!r}.")


def check_mapping(name: str, value: object) -> Mapping[Any, Any]:
    """Check that `value` is a mapping, and return it. None gives an empty mapping."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return value
    raise InputError(f"{_format_name(name)} must be a dict, not {type(value).__name__}.")


def check_timeout(seconds: object) -> float | None:
    """Check that `seconds` is None or a finite positive number, and return it as a float."""
    if seconds is None:
        return None
    if isinstance(seconds, Real) and not seconds <= 0 and seconds < inf:
        return float(seconds)
    raise InputError(f"{format_option('seconds')} must be a positive number, not {seconds!r}.")


def check_list(name: str, values: Any) -> list[Any]:
    """Check that `values` is an ordered iterable, and return it as a list."""
    if not isinstance(values, Mapping | set | frozenset):
        try:
            items = iter(values)
        except TypeError:
            pass
        else:
            return list(items)
    raise InputError(f"{_format_name(name)} must be a list, not {type(values).__name__}.")


def _format_name(name: str) -> str:
    """Format `name` as an option if it is a keyword; a phrase such as "A word" stays as it is."""
    return format_option(name) if name.isidentifier() else name
