"""Report informational messages and progress. The command line installs the handlers."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"

ProgressCallback = Callable[[str, float | None], None]

logger = logging.getLogger("pfsa")
_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("callback", default=None)
_captured_messages: ContextVar[list[str] | None] = ContextVar("messages", default=None)
_captured_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def log_info(message: str) -> None:
    """Log `message` at level INFO, unless `capture_messages` is active."""
    messages = _captured_messages.get()
    if messages is None:
        logger.info(message)
    else:
        messages.append(message)


def warn_user(message: str) -> None:
    """Issue a `UserWarning` that points at the caller's line outside this package."""
    messages = _captured_warnings.get()
    if messages is None:
        warnings.warn(message, UserWarning, skip_file_prefixes=(PACKAGE_DIRECTORY,))
    else:
        messages.append(message)


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Collect the `warn_user` messages of this thread, which `catch_warnings` cannot do safely."""
    messages: list[str] = []
    with _captured_warnings.set(messages):
        yield messages


def report_progress(activity: str, fraction_done: float | None = None) -> None:
    """Report the current `activity` of a long computation and, if known, the fraction done."""
    if callback := _progress_callback.get():
        callback(activity, fraction_done)


@contextmanager
def report_progress_to(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress reports within the block to `callback`."""
    token = _progress_callback.set(callback)
    try:
        yield
    finally:
        _progress_callback.reset(token)


@contextmanager
def capture_messages() -> Iterator[list[str]]:
    """Collect the `log_info` messages within the block in a list, and discard progress reports."""
    messages: list[str] = []
    token = _captured_messages.set(messages)
    try:
        with report_progress_to(lambda *_: None):
            yield messages
    finally:
        _captured_messages.reset(token)
