"""`pfsa show`: print or draw a model."""

from pathlib import Path
from typing import Annotated

import typer

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer, check_probability
from pfsa.cli.model_loading import check_sequence_model, load_file_or_process
from pfsa.cli.options import (
    AsCsv,
    AsJson,
    Force,
    InputOptions,
    ModelFile,
    declare_option,
    expand_wildcards,
)
from pfsa.cli.paths import IMAGE_SUFFIXES, check_output_path
from pfsa.cli.writers import print_json, print_table, print_text, write_csv
lazy from pfsa.analysis.stability import (
    Stability,
    describe_stability,
    estimate_stability,
    format_stability_rows,
)
lazy from pfsa.cli.detector_summary import format_detector_rows, summarize_detector
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.measures.goodness_of_fit import GoodnessOfFitResult
lazy from pfsa.models.automaton_model import check_automaton_model
lazy from pfsa.models.base import SequenceModel
lazy from pfsa.models.dot_writer import to_dot
lazy from pfsa.models.hmm import HMM
lazy from pfsa.models.hmm_text import format_hmm_summary
lazy from pfsa.models.pfsa import PFSA
lazy from pfsa.models.text import (
    compute_state_occupancy,
    find_most_visited_states,
    format_model_heading,
    format_model_summary,
    format_state_edges,
    format_state_labels,
)
lazy from pfsa.plotting.diagram import MAX_DRAWN_STATES, draw
lazy from pfsa.report.delay_table import format_delay_rows
lazy from pfsa.report.model_statistics import compute_measures, format_measure_rows
lazy from pfsa.report.state_table import format_state_rows, generate_edge_rows
lazy from pfsa.sequences.label_formatting import format_word

DEFAULT_LISTED_STATES = 12
MAX_TABLE_TRANSITIONS = 6  # Per state.
MAX_SUMMARY_TRANSITIONS = 4  # Per state.
MAX_FULLY_LISTED_STATES = 24


def show(
    model_file: ModelFile,
    input_options: InputOptions,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE", help="Data for the goodness-of-fit test.", callback=expand_wildcards
        ),
    ] = None,
    states: Annotated[
        int | None, declare_option("List N states, or draw at most N nodes.", "N")
    ] = None,
    output: Annotated[
        Path | None, declare_option("Draw it as .svg, .png or .pdf.", "DIAGRAM", "-o", "--output")
    ] = None,
    dot: Annotated[
        bool, declare_option("Print the graph in Graphviz's DOT.", None, "--dot")
    ] = False,
    with_stability: Annotated[
        bool,
        declare_option("Learn from subsamples of FILE, and show what recurs.", None, "--stability"),
    ] = False,
    orientation: Annotated[
        str | None, declare_option("The direction of the diagram.", "horizontal|vertical")
    ] = None,
    min_probability: Annotated[
        float | None, declare_option("Omit less probable transitions from the diagram.", "P")
    ] = None,
    delays: Annotated[
        bool, declare_option("Label the diagram with mean delays.", None, "--delays")
    ] = False,
    force: Force = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Print a machine with its measures and, given data, how well it fits; or draw it.

    An anomaly detector is printed with its threshold and, for traces, its machine.
    """
    if with_stability and not files:
        raise InputError("--stability needs the training data: give FILE after the model.")
    saved = load_file_or_process(model_file)
    # The first test keeps scikit-learn from being imported for a machine.
    if not isinstance(saved, SequenceModel) and isinstance(saved, AnomalyDetector):
        if not (as_csv or output or dot or files):
            summary = summarize_detector(saved)
            if as_json:
                print_json(summary)
                return
            print_table(format_detector_rows(summary))
            if saved.machine_ is None:
                return
            print_text("")
        saved = saved.machine_ or saved
    model = check_sequence_model(saved, model_file)
    max_states = None if states is None else check_integer("--states", states, 1)
    if (orientation or delays or min_probability is not None) and not (output or dot):
        raise InputError("--orientation, --min-probability and --delays need -o or --dot.")
    if as_csv:
        if files or as_json or dot or output or max_states:
            raise InputError("--csv prints every transition: omit the data and the other options.")
        write_csv(generate_edge_rows(check_automaton_model(model)))
    elif output:
        if files or as_json or dot:
            raise InputError("-o only draws the machine: omit --dot, --json and the data.")
        check_output_path(output, [model_file], "diagram", force, IMAGE_SUFFIXES)
        if max_states is not None:
            check_integer("--states", max_states, 1, MAX_DRAWN_STATES)
        diagram = draw(
            check_automaton_model(model),
            max_states,
            orientation=orientation,
            min_probability=min_probability,
            delays=delays,
        )
        diagram.save(output)
        log_info(" ".join([f"Saved the diagram as {output}.", *diagram.notes]))
    elif dot:
        if files or as_json:
            raise InputError("--dot prints only the graph: omit --json and the data.")
        text = to_dot(
            check_automaton_model(model),
            max_states,
            least=check_probability("min_probability", min_probability or 0),
            orientation=orientation or "horizontal",
            delays=delays,
        )
        print_text(text.rstrip())
    elif isinstance(model, PFSA):
        fit = stability = None
        if files:
            data = input_options.read_files(files, like=model)
            fit = model.check(data)
            stability = estimate_stability(model, data) if with_stability else None
        if as_json:
            _print_model_json(model, fit, stability)
        else:
            _print_model_tables(model, fit, stability, max_states or DEFAULT_LISTED_STATES)
    elif files:
        raise InputError(
            f"The goodness-of-fit test needs a single machine that is deterministic, and"
            f" {model_file} is not one: use `pfsa score` for its log loss."
        )
    elif isinstance(model, HMM) and as_json:
        print_json(
            model.to_json() | {"transitions": model.transitions, "emissions": model.emissions}
        )
    elif isinstance(model, HMM) and max_states:
        print_text(format_hmm_summary(model, max_states))
    elif as_json:
        print_json(model.to_json())
    else:
        print_text(describe_model(model))


def describe_model(model: SequenceModel) -> str:
    """Summarise a model in a few lines, without computing the expensive measures."""
    if not isinstance(model, PFSA):
        return repr(model)
    is_large = model.n_states > MAX_FULLY_LISTED_STATES
    if is_large:
        lines = _format_most_visited_states(model)
    else:
        lines = [format_model_summary(model, MAX_FULLY_LISTED_STATES)]
    synchronizing_word = model.origin.get("synchronising_word")
    if synchronizing_word is not None:
        lines.append(f"Synchronising word: {format_word(synchronizing_word, model.symbol_table)}")
    state_words = model.origin.get("state_words")
    if state_words and not is_large:
        descriptions = (
            f"{state} by {format_word(word, model.symbol_table)}"
            for state, word in enumerate(state_words)
        )
        lines.append(f"States are reached: {', '.join(descriptions)}")
    return "\n".join(lines)


def _format_most_visited_states(model: PFSA) -> list[str]:
    states = find_most_visited_states(model, DEFAULT_LISTED_STATES).tolist()
    occupancy = compute_state_occupancy(model)
    lines = [format_model_heading(model)]
    for state, history in zip(states, format_state_labels(model, states, 1), strict=True):
        details = f"{occupancy[state]:.1%} of steps" + (f", after {history}" if history else "")
        transitions = format_state_edges(model, state, MAX_SUMMARY_TRANSITIONS)
        lines.append(f"  {state} ({details}): {transitions}")
    return [*lines, f"  {_format_omitted_states(model, DEFAULT_LISTED_STATES)}"]


def _format_omitted_states(model: PFSA, max_states: int) -> str:
    listed_states = find_most_visited_states(model, max_states)
    fraction = max(1 - compute_state_occupancy(model)[listed_states].sum(), 0)
    count_text = format_count(model.n_states - max_states, "more state")
    return f"and {count_text}, with {fraction:.1%} of the steps"


def _print_model_tables(
    model: PFSA, fit: GoodnessOfFitResult | None, stability: Stability | None, max_states: int
) -> None:
    print_text(format_model_heading(model) + "\n")
    print_table(format_state_rows(model, max_states, MAX_TABLE_TRANSITIONS))
    print_text(
        f"{_format_omitted_states(model, max_states)}\n" if model.n_states > max_states else ""
    )
    if delay_rows := format_delay_rows(model):
        print_table(delay_rows)
        print_text("")
    print_table(format_measure_rows(model))
    if fit:
        print_text(f"\n{fit}")
    if stability:
        print_text(f"\n{describe_stability(stability)}\n")
        print_table(format_stability_rows(stability, max_states))


def _print_model_json(
    model: PFSA, fit: GoodnessOfFitResult | None, stability: Stability | None
) -> None:
    fit_fields = fit and {
        "p_value": fit.p_value,
        "state": fit.state,
        "history": fit.history,
        "symbol": fit.symbol,
        "observed": fit.observed,
        "expected": fit.expected,
        "cases": fit.cases,
    }
    fields = model.to_json() | {"measures": compute_measures(model), "check": fit_fields}
    if stability:
        fields["stability"] = {
            "unit": stability.unit,
            "state_counts": stability.state_counts,
            "state_recurrence": stability.state_recurrence,
            "transition_recurrence": stability.transition_recurrence,
        }
    print_json(fields)
