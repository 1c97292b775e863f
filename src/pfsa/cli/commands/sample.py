"""`pfsa sample`: generate data from a model."""

import sys
from typing import Annotated

import typer

from pfsa.cli.model_loading import load_model_or_mealy
from pfsa.cli.options import AsJson, ModelFile
lazy from pfsa.io.sample_writer import write_sample


def sample(
    model_file: ModelFile,
    length: Annotated[
        int, typer.Option("-n", "--length", metavar="N", help="The number of symbols or traces.")
    ] = 1000,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Generate data from a model, in a format that pfsa reads back."""
    model = load_model_or_mealy(model_file)
    write_sample(model.sample(length, seed=seed), model.symbol_table, sys.stdout, as_json)
