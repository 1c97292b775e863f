"""`pfsa summarise`: save the n-gram counts of data."""

from pathlib import Path
from typing import Annotated

from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.cli.options import Files, Force, InputOptions, SchedulerAddress, declare_option
from pfsa.cli.paths import check_output_path
from pfsa.cli.writers import print_text
lazy from pfsa._inputs.summarization import summarise as summarise_data
lazy from pfsa._loading import load
lazy from pfsa.io.ngram_summary import Summary
lazy from pfsa.sequences.suppression import DEFAULT_MIN_COUNT


def summarise(
    files: Files,
    input_options: InputOptions,
    output: Annotated[Path, declare_option("Save the summary.", "SUMMARY", "-o", "--output")],
    length: Annotated[int | None, declare_option("Count n-grams of up to N symbols.", "N")] = None,
    like: Annotated[
        Path | None, declare_option("Read, discretise and count as for this summary.", "SUMMARY")
    ] = None,
    min_count: Annotated[
        int | None, declare_option("Suppress rarer n-grams (default 5; 1 is exact).", "N")
    ] = None,
    scheduler: SchedulerAddress = None,
    force: Force = False,
) -> None:
    """Count n-grams, or merge summaries, for `learn` to take in place of the data."""
    check_output_path(output, [*files, like], "summary", force)
    reference = load(like) if like else None
    if not isinstance(reference, Summary | None):
        raise InputError(
            f"{like} contains a {type(reference).__name__}, and --like needs a summary."
        )
    min_count = check_integer(
        "--min-count", DEFAULT_MIN_COUNT if min_count is None else min_count, 1
    )
    data = input_options.scan_files(files, scheduler, reference)
    summary = summarise_data(data, length, like=reference, min_count=min_count)
    summary.save(output)
    log_info(f"Saved the summary as {output}.")
    print_text(f"{summary}\nEvents in suppressed rare words: {summary.suppressed_count:,}")
