"""`pfsa segment`: find the regimes within sequences."""

from typing import Annotated

import typer
lazy import numpy as np

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.console import escape_unprintable, progress_bar
from pfsa.cli.group_models import ModelOutputOptions
from pfsa.cli.options import AsJsonLines, Files, Force, InputOptions, declare_option
from pfsa.cli.writers import write_columns
lazy from pfsa._utils.arrays import Array, compute_row_offsets
lazy from pfsa.analysis.regimes.segmentation import Segmentation, find_segments
lazy from pfsa.io.dataset import Dataset


def segment(
    files: Files,
    model_options: ModelOutputOptions,
    input_options: InputOptions,
    max_regimes: Annotated[int, typer.Option(metavar="N", help="At most N regimes.")] = 10,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    as_bed: Annotated[bool, declare_option("Write BED, for a FASTA file.", None, "--bed")] = False,
    force: Force = False,
    as_json: AsJsonLines = False,
) -> None:
    """Divide the data into segments of recurring regimes, as CSV or BED."""
    if as_bed and as_json:
        raise InputError("Give --bed or --json, not both.")
    if as_bed and (input_options.join_files or input_options.join_lines):
        raise InputError("--bed needs each record's own positions, so the input cannot be joined.")
    model_options.check_paths("regime", max_regimes, files, force)
    data = input_options.read_files(files)
    segments = find_segments(data, max_regimes=max_regimes, seed=seed)
    _log_regimes(segments, max_regimes)
    columns = _tabulate_segments(segments, data)
    if as_bed:
        _write_bed(columns)
    else:
        write_columns([columns], as_json)
    model_options.save_models("regime", segments.spans)


def _log_regimes(segments: Segmentation, max_regimes: int) -> None:
    spans = segments.spans
    for regime in range(segments.n_regimes):
        lengths = spans.lengths[(spans.groups == regime) & (spans.lengths > 0)]
        log_info(
            f"Regime {regime}: {lengths.sum() / spans.lengths.sum():.0%} of the data, in"
            f" {format_count(len(lengths), 'segment')}; {spans.format_frequencies(regime)}"
        )
    if segments.n_regimes == max_regimes:
        log_info(f"The search reached the limit --max-regimes {max_regimes}.")


def _tabulate_segments(segments: Segmentation, data: Dataset) -> dict[str, Array]:
    starts, stops, regimes, sequence_indices = np.array(segments).T
    offsets = compute_row_offsets(data.lengths)[sequence_indices]
    columns = {"id": data.ids[sequence_indices], "start": starts, "stop": stops, "regime": regimes}
    if data.repeats is not None:  # Positions in the file, in which the runs are not collapsed.
        positions = np.append(0, data.repeats.cumsum())
        columns["start"] = positions[offsets + starts] - positions[offsets]
        columns["stop"] = positions[offsets + stops] - positions[offsets]
    if data.time_texts is not None:
        columns["first_time"] = data.time_texts[offsets + starts]
        columns["last_time"] = data.time_texts[offsets + stops - 1]
    return columns


def _write_bed(columns: dict[str, Array]) -> None:
    names = list(map(str, columns["id"]))
    if invalid_names := [name for name in names if name.split() != [name]]:
        raise InputError(f"--bed needs record names without spaces, not {invalid_names[0]!r}.")
    progress_bar.clear()
    for name, start, stop, regime in zip(
        names, columns["start"], columns["stop"], columns["regime"], strict=True
    ):
        print(escape_unprintable(name), start, stop, f"regime_{regime}", sep="\t")
