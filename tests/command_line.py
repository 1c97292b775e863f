"""Run the `pfsa` command in the test's own process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from pfsa.cli.app import get_commands, main

COMMAND_NAMES = [command.__name__ for command in get_commands()]


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_pfsa(*arguments, stdin=b""):
    stdin_bytes = stdin.encode() if isinstance(stdin, str) else stdin
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    stderr = io.StringIO()
    with (
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin_bytes), "utf-8")),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        status = main(list(map(str, arguments)))
    output = stdout.buffer.getvalue().decode(errors="surrogateescape")
    return CommandResult(status, output, stderr.getvalue())
