"""Format an option for a message: as a keyword argument in Python, or as a command-line flag."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# Not a ContextVar, because worker threads format messages too.
_flags: dict[str, str] = {}


def format_option(keyword: str, value: object = None) -> str:
    """Format an option, with its `value` if one is given: `bins=8` or --bins 8."""
    flag = _flags.get(keyword)
    if flag is None:
        return f"`{keyword}`" if value is None else f"`{keyword}={value!r}`"
    if value is None or value is True:
        return flag
    if value is False:
        return flag.replace("--", "--no-", 1)
    return f"{flag} {shlex.quote(value) if isinstance(value, str) else value}"


@contextmanager
def use_flag_names(flags: Mapping[str, str]) -> Iterator[None]:
    """Make `format_option` return `flags[keyword]` within the block."""
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()
