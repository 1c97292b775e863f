"""`pfsa contrast`: test whether groups of sequences differ."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.model_loading import load_model
from pfsa.cli.options import AsCsv, AsJson, Files, Force, InputOptions, declare_option
from pfsa.cli.paths import IMAGE_SUFFIXES, check_output_path
from pfsa.cli.writers import print_json, print_table, print_text, write_csv
lazy from pfsa._utils.serialization import Json
lazy from pfsa.analysis.group_comparison.api import contrast as contrast_groups
lazy from pfsa.analysis.group_comparison.result import Contrast
lazy from pfsa.io.counted_dataset import check_copies_fit_in_memory
lazy from pfsa.models.pfsa import check_pfsa
lazy from pfsa.plotting.contrast_diagram import draw_contrast


def contrast(
    files: Files,
    input_options: InputOptions,
    by: Annotated[str, declare_option("The column with each sequence's group.", "COLUMN")],
    subject: Annotated[
        str | None,
        declare_option("The column of subjects, if one has several sequences.", "COLUMN"),
    ] = None,
    independent: Annotated[
        bool, declare_option("State that no two sequences share a subject.", None, "--independent")
    ] = False,
    model_file: Annotated[
        Path | None, declare_option("Compare on this machine.", "MODEL", "-m", "--model")
    ] = None,
    diagram: Annotated[
        Path | None, declare_option("Draw the result as SVG, PNG or PDF.", "FILE")
    ] = None,
    alpha: Annotated[float, typer.Option(metavar="P", help="The significance level.")] = 0.05,
    permutations: Annotated[int | None, declare_option("The number of permutations.", "N")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    list_all: Annotated[
        bool, declare_option("List the non-significant tests too.", None, "--all")
    ] = False,
    force: Force = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Test whether groups of sequences differ, and in which transitions."""
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    if diagram:
        check_output_path(diagram, [*files, model_file], "diagram", force, IMAGE_SUFFIXES)
    model = None if model_file is None else check_pfsa(load_model(model_file))
    metadata_columns = [by] if subject is None else [by, subject]
    data = input_options.read_files(files, like=model, metadata_columns=metadata_columns)
    check_copies_fit_in_memory(data)
    groups = data.column(by)
    subjects = None if subject is None else data.column(subject)
    result = contrast_groups(
        data,
        groups,
        subjects,
        independent=independent,
        model=model,
        alpha=alpha,
        permutations=permutations,
        seed=seed,
    )
    if subject is None and not independent:
        log_info("Each sequence counts as a subject of its own; if that is not so, give --subject.")
    if as_json:
        print_json(_serialize_contrast(result))
    elif as_csv:
        log_info(result.format_summary().replace("\n", " "))
        write_csv(_generate_test_rows(result))
    else:
        print_text(result.format_summary())
        if listed_tests := result.tests if list_all else result.differences:
            print_text("")
            print_table(result.format_rows(listed_tests))
    if diagram:
        draw_contrast(result).save(diagram)
        log_info(f"Saved the diagram as {diagram}.")


def _serialize_contrast(result: Contrast) -> Json:
    tests = [
        {
            "state": test.state,
            "symbol": test.symbol,
            "probabilities": test.probabilities,
            "difference": test.difference,
            "low": test.low,
            "high": test.high,
            "p_value": test.p_value,
        }
        for test in result.tests
    ]
    return {
        "p_value": result.p_value,
        "alpha": result.alpha,
        "groups": result.groups,
        "paired": result.n_paired_subjects,
        "subjects": list(result.subjects.values()),
        "states": result.model.n_states,
        "tests": tests,
    }


def _generate_test_rows(result: Contrast) -> Iterator[list[object]]:
    groups = [f"in {group}" for group in result.groups]
    yield ["state", "symbol", *groups, "difference", "low", "high", "p_value"]
    for test in result.tests:
        state = "any" if test.state is None else test.state
        symbol = "<end>" if test.symbol is None else test.symbol
        yield [
            state,
            symbol,
            *test.probabilities,
            test.difference,
            test.low,
            test.high,
            test.p_value,
        ]
