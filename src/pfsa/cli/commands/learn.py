"""`pfsa learn`: learn a model from data files."""

from pathlib import Path
from typing import Annotated

from pfsa._utils.progress import log_info
from pfsa._utils.serialization import build_saved_fields
from pfsa._utils.validation import InputError
from pfsa.cli.commands.show import describe_model
from pfsa.cli.options import (
    AsJson,
    Files,
    Force,
    InputOptions,
    LearnerOptions,
    SchedulerAddress,
    declare_option,
)
from pfsa.cli.paths import check_model_output_path, warn_about_stale_models
from pfsa.cli.writers import print_json, print_table, print_text
lazy from pfsa._inputs.dispatch import encode_for_scoring
lazy from pfsa._inputs.types import SequenceData
lazy from pfsa.io.dataset import Dataset
lazy from pfsa.io.input_warnings import (
    MIN_SAMPLE_SIZE,
    format_traces_advice,
    has_common_first_symbol,
)
lazy from pfsa.learners.hmm.recommendation import MIN_MACHINE_STATES, find_hmm_advantage
lazy from pfsa.learners.size_curve import SizePoint, learn_size_curve
lazy from pfsa.models.base import SequenceModel
lazy from pfsa.models.pfsa import PFSA
lazy from pfsa.sequences.repeated import shuffle_copies
lazy from pfsa.sequences.subsampling import subsample_sequences

MAX_READABLE_STATES = 64


def learn(
    files: Files,
    learner_options: LearnerOptions,
    input_options: InputOptions,
    output: Annotated[
        Path | None, declare_option("Save the model.", "MODEL", "-o", "--output")
    ] = None,
    sizes: Annotated[
        Path | None,
        declare_option("Save a machine of each size here, and list their losses.", "DIRECTORY"),
    ] = None,
    explain: Annotated[
        bool, declare_option("List each test (crissis).", None, "--explain")
    ] = False,
    scheduler: SchedulerAddress = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Learn a state machine from the data."""
    learner_options.check_options(explain)
    if sizes:
        _check_sizes_options(sizes, learner_options, output)
    if output:
        check_model_output_path(output, files, "model", force)
    data = input_options.scan_files(files, scheduler)
    if sizes:
        curve = learn_size_curve(data, **learner_options.parse_options(data))
        _save_size_curve(curve, sizes, files, force, as_json)
        return
    model = learner_options.learn_model(data, explain)
    if input_options.traces is None:
        _suggest_traces(model, data)
    if output:
        model.save(output)
        log_info(f"Saved the model as {output}.")
    if as_json:
        print_json(build_saved_fields(model))
        return
    if explain:
        print_text("\n".join(model.origin["steps"]) + "\n")
    print_text(describe_model(model))
    if learner_options.method == "auto" and isinstance(model, PFSA):
        _suggest_smaller_model(model, data, learner_options)


def _check_sizes_options(directory: Path, options: LearnerOptions, output: Path | None) -> None:
    if output or options.method != "auto" or options.check_options().keys() - {"seed", "alphabet"}:
        raise InputError(
            "--sizes learns every size: omit -o, --method, --max-states and --seconds."
        )
    if directory.is_file() or not directory.parent.is_dir():
        raise InputError(f"--sizes needs a directory, or a new name in one; got {directory}.")


def _save_size_curve(
    curve: list[SizePoint], directory: Path, inputs: list[Path], force: bool, as_json: bool
) -> None:
    directory.mkdir(exist_ok=True)
    paths = [directory / f"states_{point.n_states}.json" for point in curve]
    for path in paths:
        check_model_output_path(path, inputs, "model", force)
    rows = []
    for point, path in zip(curve, paths, strict=True):
        point.model.save(path)
        rows.append((point.n_states, point.log_loss, str(path)))
    warn_about_stale_models(directory, "states", paths)
    if as_json:
        print_json(
            [dict(zip(("states", "bits_per_symbol", "file"), row, strict=True)) for row in rows]
        )
        return
    cells = [(f"{n_states:,}", f"{log_loss:.4f}", path) for n_states, log_loss, path in rows]
    print_table([("States", "Held-out bits per symbol", "File"), *cells])


def _suggest_smaller_model(model: PFSA, data: SequenceData, options: LearnerOptions) -> None:
    # A limit asks for a quick or a small result, and a summary lacks the sequences.
    is_searchable = (
        options.seconds is None
        and options.max_states is None
        and "summary_length" not in model.origin
    )
    if is_searchable and model.n_states >= MIN_MACHINE_STATES:
        sequences = shuffle_copies(encode_for_scoring(model.symbol_table, data))
        if advantage := find_hmm_advantage(model, sequences):
            log_info(f"{advantage} To learn one, use --method hmm.")
            return
    if model.n_states > MAX_READABLE_STATES:
        log_info(
            "For a smaller model that is easier to interpret, try --max-states 8."
            " To compare all sizes, use --sizes DIRECTORY."
        )


def _suggest_traces(model: SequenceModel, data: SequenceData) -> None:
    has_many_streams = (
        isinstance(data, Dataset) and len(data) >= MIN_SAMPLE_SIZE and not data.traces
    )
    if not has_many_streams:
        return
    sequences = encode_for_scoring(model.symbol_table, data)
    if sequences.has_stated_counts:  # The copies may not fit in memory.
        sequences = subsample_sequences(shuffle_copies(sequences))
    if has_common_first_symbol(sequences):
        log_info(format_traces_advice())
