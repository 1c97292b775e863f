"""`pfsa compare`: evaluate the learners on held-out data."""

from typing import Annotated

import typer

from pfsa._utils.progress import log_info
from pfsa.cli.options import AsJson, Files, InputOptions, declare_option
from pfsa.cli.writers import print_json, print_table
lazy from pfsa._utils.serialization import Json
lazy from pfsa.learners.comparison import MethodResult
lazy from pfsa.learners.comparison import compare as compare_learners


def compare(
    files: Files,
    input_options: InputOptions,
    method: Annotated[
        list[str] | None, declare_option("Try only this learner; repeatable.", "NAME")
    ] = None,
    held_out: Annotated[
        float, typer.Option(metavar="FRACTION", help="The final fraction of the data, to score on.")
    ] = 0.2,
    seconds: Annotated[
        float | None, declare_option("The timeout of each search, in seconds.", "S")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the learners by states, held-out log loss and time."""
    results = compare_learners(
        input_options.read_files(files), method, held_out=held_out, seconds=seconds
    )
    if as_json:
        print_json([_serialize_result(result) for result in results])
        return
    for result in results:
        if result.failure:
            log_info(f"{result.method} gave no model: {result.failure}")
    print_table(results.format_rows())


def _serialize_result(result: MethodResult) -> Json:
    return {
        "method": result.method,
        "states": result.states,
        "bits": result.bits,
        "seconds": result.seconds,
        "history": result.history,
        "failure": result.failure,
    }
