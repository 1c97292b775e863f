"""`pfsa query`: ask a model what follows each sequence."""

from collections.abc import Sequence
from typing import Annotated

import typer
lazy import numpy as np

from pfsa._utils.validation import InputError, check_integer, check_open_probability
from pfsa.cli.model_loading import load_model
from pfsa.cli.options import AsJsonLines, Files, InputOptions, ModelFile, declare_option
from pfsa.cli.writers import print_json, write_columns
lazy from pfsa._utils.arrays import Array
lazy from pfsa.analysis.query_tables import QueryTables
lazy from pfsa.automata.sampling import create_rng
lazy from pfsa.models.automaton_model import AutomatonModel, check_automaton_model
lazy from pfsa.models.query_methods import check_horizon
lazy from pfsa.sequences.label_formatting import END_TEXT, format_word
lazy from pfsa.sequences.symbol_table import Label

MAX_WORDS_PER_SEQUENCE = 1000

# Each column has a word for each sequence, or None where a sequence has fewer continuations.
type WordColumns = dict[str, Sequence[list[Label] | None]]


def query(
    model_file: ModelFile,
    files: Files,
    input_options: InputOptions,
    reach: Annotated[
        list[str] | None, declare_option("The probability that it occurs; or <end>.", "SYMBOL")
    ] = None,
    first_passage: Annotated[
        list[str] | None, declare_option("The expected steps until it occurs.", "SYMBOL")
    ] = None,
    expected_counts: Annotated[
        bool, declare_option("The expected count of each symbol.", None, "--expected-counts")
    ] = False,
    continuations: Annotated[int, declare_option("The N most probable continuations.", "N")] = 0,
    samples: Annotated[int, declare_option("N random continuations.", "N")] = 0,
    remaining_time: Annotated[
        bool, declare_option("The time until the trace ends.", None, "--remaining-time")
    ] = False,
    horizon: Annotated[
        int | None, declare_option("Look N steps ahead, not until the trace ends.", "N")
    ] = None,
    level: Annotated[
        float, typer.Option(metavar="P", help="The coverage of the remaining time's interval.")
    ] = 0.9,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    as_json: AsJsonLines = False,
) -> None:
    """Answer questions about what follows each sequence, as CSV."""
    check_integer("--continuations", continuations, 0, MAX_WORDS_PER_SEQUENCE)
    check_integer("--samples", samples, 0, MAX_WORDS_PER_SEQUENCE)
    check_open_probability("level", level)
    check_horizon(horizon)
    rng = create_rng(seed)
    if not any([reach, first_passage, expected_counts, continuations, samples, remaining_time]):
        raise InputError(
            "Give a query: --reach, --first-passage, --expected-counts, --continuations, --samples"
            " or --remaining-time."
        )
    model = check_automaton_model(load_model(model_file))
    tables = QueryTables(model, input_options.read_files(files, like=model), horizon)
    columns = tables.tabulate_keys()
    for text in reach or []:
        columns |= tables.tabulate_reach_probabilities(_parse_symbol(model, text))
    for text in first_passage or []:
        columns |= tables.tabulate_first_passage_times(_parse_symbol(model, text))
    if expected_counts:
        columns |= tables.tabulate_expected_counts()
    if remaining_time:
        columns |= tables.tabulate_remaining_times(level)
    words: WordColumns = {}
    if continuations:
        results = tables.find_continuations(continuations)
        for rank in range(continuations):
            entries = [result[rank] if rank < len(result) else None for result in results]
            words[f"continuation_{rank + 1}"] = [x and x.symbols for x in entries]
            columns[f"probability_{rank + 1}"] = np.array([x and x.probability for x in entries])
    if samples:
        by_sample = zip(*tables.sample_continuations(samples, rng), strict=True)
        words |= {f"sample_{index}": column for index, column in enumerate(by_sample, 1)}
    _write_rows(model, columns, words, as_json)


def _parse_symbol(model: AutomatonModel, text: str) -> Label | None:
    labels: dict[str, Label | None] = {END_TEXT: None} if model.traces else {}
    return (labels | {str(label): label for label in model.alphabet}).get(text, text)


def _write_rows(
    model: AutomatonModel, columns: dict[str, Array], words: WordColumns, as_json: bool
) -> None:
    """Write each word as a list in JSON, and as text in CSV."""
    if as_json and words:
        cells = {name: column.tolist() for name, column in columns.items()} | words
        for row in zip(*cells.values(), strict=True):
            print_json(dict(zip(cells, row, strict=True)))
        return
    for name, column in words.items():
        texts = [None if x is None else format_word(x, model.symbol_table) for x in column]
        columns[name] = np.array(texts, object)
    write_columns([columns], as_json)
