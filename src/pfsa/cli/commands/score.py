"""`pfsa score`: compute a model's log loss on data."""

from typing import Annotated

from pfsa._utils.formatting import format_count
from pfsa._utils.validation import InputError
from pfsa.cli.model_loading import load_model
from pfsa.cli.options import (
    AsJson,
    Files,
    InputOptions,
    ModelFile,
    SchedulerAddress,
    declare_option,
)
from pfsa.cli.writers import print_json, print_text, write_columns
lazy from pfsa._inputs.dispatch import encode_for_scoring
lazy from pfsa.analysis.score_tables import ScoreTables


def score(
    model_file: ModelFile,
    files: Files,
    input_options: InputOptions,
    per_sequence: Annotated[
        bool, declare_option("Write a row for each sequence, as CSV.", None, "--per-sequence")
    ] = False,
    scheduler: SchedulerAddress = None,
    as_json: AsJson = False,
) -> None:
    """Compute a model's log loss on the data, in bits per symbol."""
    if per_sequence and scheduler:
        raise InputError(
            "--per-sequence loads the data, so it cannot be combined with --scheduler."
        )
    model = load_model(model_file)
    if per_sequence:
        tables = ScoreTables(model, input_options.read_files(files, like=model), times_as_text=True)
        write_columns(tables.iter_sequence_batches(), as_json)
        return
    data = encode_for_scoring(model.symbol_table, input_options.scan_files(files, scheduler, model))
    log_loss = model.log_loss(data)
    n_symbols = data.n_symbols
    n_ends = data.n_sequences if model.symbol_table.traces else 0
    total_bits = log_loss * (n_symbols + n_ends)
    if as_json:
        print_json(
            {"bits_per_symbol": log_loss, "bits": total_bits, "symbols": n_symbols, "ends": n_ends}
        )
        return
    events = format_count(n_symbols, "symbol")
    if n_ends:
        events += f" and {format_count(n_ends, 'end')}"
    print_text(f"{log_loss:.4f} bits per symbol ({total_bits:,.1f} bits over {events})")
