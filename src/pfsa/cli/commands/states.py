"""`pfsa states`: write the state and the surprisal at each position."""

from pfsa.cli.model_loading import load_model
from pfsa.cli.options import AsJsonLines, Files, InputOptions, ModelFile
from pfsa.cli.writers import write_columns
lazy from pfsa.analysis.score_tables import ScoreTables


def states(
    model_file: ModelFile, files: Files, input_options: InputOptions, as_json: AsJsonLines = False
) -> None:
    """Write the state and the surprisal at each position, as CSV."""
    model = load_model(model_file)
    tables = ScoreTables(model, input_options.read_files(files, like=model), times_as_text=True)
    write_columns(tables.iter_position_batches(), as_json)
