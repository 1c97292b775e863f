"""`pfsa predictor`: search for the best finite-state predictor."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.serialization import read_saved_kind, write_atomically
from pfsa._utils.validation import InputError
from pfsa.cli.model_loading import is_process_name, load_model_or_mealy
from pfsa.cli.options import AsJson, Force, InputOptions, declare_option, expand_wildcards
from pfsa.cli.paths import check_output_path
from pfsa.cli.writers import print_json, print_table, print_text
lazy from pfsa.learners.auto import learn
lazy from pfsa.models.automaton_model import AutomatonModel
lazy from pfsa.models.mealy import Mealy
lazy from pfsa.prediction.codegen import DEFAULT_PREFIX, check_prefix
lazy from pfsa.prediction.predictor import Predictor
lazy from pfsa.prediction.search.api import ErrorCurve, check_search_options, error_curve
lazy from pfsa.sequences.label_formatting import format_code

OUTPUT_KINDS = {".json": "predictor", ".py": "Python module", ".c": "C header", ".h": "C header"}
MAX_PRINTED_SYMBOLS = 12


def predictor(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="Data files, or one machine.", callback=expand_wildcards
        ),
    ],
    states: Annotated[int, declare_option("The maximum number of states.", "K", "-k", "--states")],
    input_options: InputOptions,
    horizon: Annotated[
        int | None, declare_option("Score the first N steps, not the long-run average.", "N")
    ] = None,
    warmup: Annotated[int, declare_option("With --horizon, leave the first N unscored.", "N")] = 0,
    seconds: Annotated[
        float, typer.Option(metavar="S", help="The search timeout, in seconds.")
    ] = 10,
    output: Annotated[
        Path | None, declare_option("Write it as .json, .py, .c or .h.", "FILE", "-o", "--output")
    ] = None,
    prefix: Annotated[
        str | None,
        declare_option("The prefix of the names in a C header (default predictor).", "NAME"),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Build the best predictor that fits in K states."""
    check_search_options(states, horizon, warmup, seconds)
    kind = OUTPUT_KINDS.get(output.suffix.lower(), "") if output else ""
    if output:
        check_output_path(output, files, kind, force, list(OUTPUT_KINDS))
    if prefix is not None and kind != "C header":
        raise InputError(f"--prefix {prefix!r} applies to a C header: give -o FILE.h.")
    prefix = check_prefix(DEFAULT_PREFIX if prefix is None else prefix)
    data = None if _is_model_argument(files) else input_options.read_files(files)
    machine = _load_source_model(files[0]) if data is None else learn(data)
    log_info(f"The source is a machine of {format_count(machine.n_states, 'state')}.")
    curve = error_curve(machine, states, horizon, warmup, seconds)
    best_predictor = curve.points[-1].predictor
    empirical_error = None if data is None else best_predictor.error(data)
    if output:
        _save_predictor(best_predictor, output, kind, prefix)
    if as_json:
        points = [
            {
                "states": point.states,
                "predictor": point.predictor.to_json(),
                "error": point.error,
                "lower_bound": point.lower_bound,
                "proved": point.proved,
            }
            for point in curve.points
        ]
        print_json({"curve": points, "floor": curve.floor, "error_on_data": empirical_error})
        return
    print_table(_format_curve_rows(curve))
    print_text("")
    print_table(_format_predictor_rows(best_predictor))
    if empirical_error is not None:
        print_text(f"\nThe error rate on the data is {empirical_error:.4f}.")


def _is_model_argument(files: list[Path]) -> bool:
    if len(files) > 1 or str(files[0]) == "-":
        return False
    if not files[0].is_file():
        return is_process_name(files[0]) and not files[0].is_dir()
    return read_saved_kind(files[0]) is not None


def _load_source_model(path: Path) -> AutomatonModel | Mealy:
    machine = load_model_or_mealy(path)
    if not isinstance(machine, AutomatonModel | Mealy):
        raise InputError(f"{path} contains an ensemble; this command needs one machine.")
    return machine


def _save_predictor(best_predictor: Predictor, output: Path, kind: str, prefix: str) -> None:
    if kind == "C header":
        write_atomically(output, best_predictor.to_c(prefix).encode())
    elif kind == "Python module":
        write_atomically(output, best_predictor.to_python().encode())
    else:
        best_predictor.save(output)
    log_info(f"Wrote the predictor as {output}.")


def _format_curve_rows(curve: ErrorCurve) -> Iterator[tuple[object, str, str]]:
    yield "states", "error", ""
    for point in curve.points:
        status = "proved best" if point.proved else f"best found; at least {point.lower_bound:.4f}"
        yield point.states, f"{point.error:.4f}", status
    lower, upper = (f"{bound:.4f}" for bound in curve.floor)
    yield "unlimited", upper, "Bayes error" if lower == upper else f"at most; at least {lower}"


def _format_predictor_rows(best_predictor: Predictor) -> Iterator[list[object]]:
    symbol_table = best_predictor.symbol_table
    names = [format_code(symbol_table, code) for code in range(symbol_table.n_events)]
    ellipsis = ["..."] if len(names) > MAX_PRINTED_SYMBOLS else []
    symbol_headers = [f"after {name}" for name in names[:MAX_PRINTED_SYMBOLS]]
    yield ["state", "prediction", *symbol_headers, *ellipsis]
    for state, next_states in enumerate(best_predictor.next.tolist()):
        prediction = names[best_predictor.guess_codes[state]]
        yield [state, prediction, *next_states[:MAX_PRINTED_SYMBOLS], *ellipsis]
