"""`pfsa predict`: forecast the continuation of each sequence."""

from typing import Annotated

import typer

from pfsa._utils.progress import report_progress
from pfsa._utils.validation import check_integer
from pfsa.cli.model_loading import load_model
from pfsa.cli.options import AsJson, Files, InputOptions, ModelFile
from pfsa.cli.writers import print_json, print_table
lazy from pfsa._inputs.dispatch import encode_for_scoring, iterate_sequences
lazy from pfsa._utils.arrays import Floats
lazy from pfsa.sequences.label_formatting import format_label
lazy from pfsa.sequences.symbol_table import Label


def predict(
    model_file: ModelFile,
    files: Files,
    input_options: InputOptions,
    steps: Annotated[int, typer.Option(metavar="N", help="The number of steps to forecast.")] = 1,
    top: Annotated[int, typer.Option(metavar="N", help="The number of symbols to print.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Forecast what follows each sequence."""
    check_integer("--top", top, 1)
    model = load_model(model_file)
    data = input_options.read_files(files, like=model)
    events = [*model.symbol_table.alphabet, None][: model.symbol_table.n_events]
    rows: list[tuple[object, ...]] = [("sequence", "step", "next symbol (probability)")]
    sequences = iterate_sequences(encode_for_scoring(model.symbol_table, data))
    for index, (sequence_id, sequence) in enumerate(zip(data.ids.tolist(), sequences, strict=True)):
        forecast = model.forecast(sequence, steps=steps)
        if as_json:
            print_json({"id": sequence_id, "symbols": events, "probabilities": forecast})
        else:
            rows += [
                (sequence_id, i, _format_top_symbols(row, events, top))
                for i, row in enumerate(forecast, 1)
            ]
        report_progress("Forecasting", index / len(data))
    if not as_json:
        print_table(rows)


def _format_top_symbols(probabilities: Floats, events: list[Label | None], top: int) -> str:
    order = (-probabilities).argsort(kind="stable")[:top]
    return ", ".join(
        f"{format_label(events[i])} ({probabilities[i]:.3g})" for i in order if probabilities[i]
    )
