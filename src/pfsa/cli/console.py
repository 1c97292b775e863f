"""Print notes, warnings and progress to standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich import progress
lazy from rich.console import Console

from pfsa._utils.progress import logger, report_progress_to

PROGRESS_DELAY_SECONDS = 1.0  # Before a progress bar appears.


class ProgressBar:
    """A transient one-line progress display, shown only on a terminal."""

    def __init__(self) -> None:
        self._display: progress.Progress | None = None
        self._activity: tuple[str, bool] | None = None
        self._last_cleared_time = time.monotonic()

    def update(self, activity: str, fraction_done: float | None) -> None:
        if self._display is None:
            if (
                time.monotonic() - self._last_cleared_time < PROGRESS_DELAY_SECONDS
                or not sys.stderr.isatty()
            ):
                return
            self._display = _start_display()
        if self._activity != (activity, fraction_done is None):
            self._activity = activity, fraction_done is None
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(
                escape_unprintable(activity), total=None if fraction_done is None else 1
            )
        self._display.update(self._display.task_ids[0], completed=fraction_done or 0)

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display = None
        self._activity = None
        self._last_cleared_time = time.monotonic()


progress_bar = ProgressBar()


def escape_unprintable(text: str) -> str:
    """Replace unprintable characters other than newlines with backslash escapes."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in text
    )


def print_message(message: str) -> None:
    """Write one plain line to standard error."""
    progress_bar.clear()
    print(escape_unprintable(message.replace("\n", r"\n")), file=sys.stderr, flush=True)


@contextmanager
def display_messages() -> Iterator[None]:
    """Show the notes, warnings and progress of the enclosed calls."""
    handler = _MessageHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    progress_bar.clear()
    try:
        with warnings.catch_warnings(), report_progress_to(progress_bar.update):
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {message}")
            yield
    finally:
        progress_bar.clear()
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def _start_display() -> progress.Progress:
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.start()
    return display
