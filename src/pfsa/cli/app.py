"""The `pfsa` command.

`--help` imports every command's module, so those modules import the library with `lazy from`.
Typer evaluates the annotations of commands and option groups, which must name nothing lazy.
"""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from pfsa._utils.validation import InputError
from pfsa.cli.console import display_messages, print_message
from pfsa.cli.options import expand_option_groups
from pfsa.cli.parsing import StrictCommand
lazy from pfsa._utils.version import __version__
lazy from pfsa.cli.commands.anomalies import anomalies
lazy from pfsa.cli.commands.classify import classify
lazy from pfsa.cli.commands.cluster import cluster
lazy from pfsa.cli.commands.compare import compare
lazy from pfsa.cli.commands.contrast import contrast
lazy from pfsa.cli.commands.learn import learn
lazy from pfsa.cli.commands.predict import predict
lazy from pfsa.cli.commands.predictor import predictor
lazy from pfsa.cli.commands.query import query
lazy from pfsa.cli.commands.report import report
lazy from pfsa.cli.commands.sample import sample
lazy from pfsa.cli.commands.score import score
lazy from pfsa.cli.commands.segment import segment
lazy from pfsa.cli.commands.show import show
lazy from pfsa.cli.commands.states import states
lazy from pfsa.cli.commands.summarise import summarise

DESCRIPTION = (
    "Find the smallest state machine behind a sequence, then explain, predict and score with it."
)

# Patterns of common usage errors, and the hint for each.
USAGE_HINTS = {
    r"No such command '(draw|plot)'": "`pfsa show MODEL -o DIAGRAM` draws a machine",
    r"No such command '(fit|train)'": "`pfsa learn FILE` learns a machine",
    r"No such command '.*\.\w+'": "a command comes first, as in `pfsa learn FILE`",
    r"No such option: (-o|--output)\b": "the result goes to standard output, so add > FILE",
    r"No such option: --by\b": "`pfsa contrast` compares groups",
}

EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    # Garbage collection of Numba's many objects would slow start-up by a fifth, and the exit too.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace"
        )
    try:
        with display_messages():
            status = _build_app()(
                arguments, prog_name="pfsa", standalone_mode=False, windows_expand_args=False
            )
            sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:  # Typer converts the first to the second.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        # Python flushes standard output again at exit, which needs a writable descriptor.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt, typer.Abort:
        return EXIT_INTERRUPTED
    except Exception as error:
        if (message := _format_user_error(error)) is None:
            raise
        print_message(f"Error: {message}")
        return EXIT_USAGE_ERROR
    return int(status or 0)


def _format_user_error(error: Exception) -> str | None:
    """Return the message for a user error, or None for an internal error."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        prefix = f"{error.filename}: " if error.filename else ""
        return f"{prefix}{error.strerror or error}."
    if isinstance(error, MemoryError):
        return "The command needs more memory than is available."
    if hasattr(error, "format_message"):  # Typer does not export the class of its usage errors.
        message = " ".join(error.format_message().split()).replace("Value error, ", "")
        for pattern, hint in USAGE_HINTS.items():
            if re.match(pattern, message):
                return f"{message.split(' (')[0].rstrip('.')}; {hint}."
        return message
    return None


def get_commands() -> list[Callable[..., None]]:
    """Import the commands. This is faster after `main` has raised the `gc` threshold."""
    return [
        learn,
        show,
        score,
        states,
        predict,
        query,
        sample,
        report,
        summarise,
        compare,
        contrast,
        segment,
        cluster,
        predictor,
        classify,
        anomalies,
    ]


def _build_app() -> typer.Typer:
    app = typer.Typer(
        help=DESCRIPTION,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_handle_global_options)
    for command in get_commands():
        app.command(cls=StrictCommand)(expand_option_groups(command))
    return app


def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"pfsa {__version__}" if version else context.get_help())
        raise typer.Exit
