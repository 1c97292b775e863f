"""`pfsa report`: write an HTML report."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.cli.model_loading import load_model
from pfsa.cli.options import Files, Force, InputOptions, LearnerOptions, declare_option
from pfsa.cli.paths import check_output_path
from pfsa.cli.writers import print_text
lazy from pfsa.io.counted_dataset import check_copies_fit_in_memory
lazy from pfsa.report.html_report import check_single_machine, make_report


def report(
    files: Files,
    output: Annotated[
        Path, declare_option("The HTML file to write.", "REPORT.html", "-o", "--output")
    ],
    learner_options: LearnerOptions,
    input_options: InputOptions,
    model_file: Annotated[
        Path | None,
        declare_option(
            "Describe this saved model instead of learning one.", "MODEL", "-m", "--model"
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Write an HTML report on the data's machine and its fit."""
    check_output_path(output, [*files, model_file], "report", force, (".html", ".htm"))
    if learner_options.method == "ensemble":
        raise InputError("A report describes a single machine: omit --method ensemble.")
    if model_file and replace(learner_options, seconds=None) != LearnerOptions():
        raise InputError("With --model, the only learner option that applies is --seconds.")
    learner_options.check_options()
    model = check_single_machine(load_model(model_file)) if model_file else None
    data = input_options.read_files(files, like=model)
    check_copies_fit_in_memory(data)
    title = "Standard input" if str(files[0]) == "-" else files[0].name
    if len(files) > 1:
        title += f" and {len(files) - 1:,} more"
    html_report = make_report(
        data,
        model or check_single_machine(learner_options.learn_model(data)),
        title=title,
        max_states=learner_options.max_states,
        seconds=learner_options.seconds,
        seed=learner_options.seed or 0,
    )
    html_report.save(output)
    print_text("\n".join(html_report.findings))
    log_info(f"Wrote the report as {output}.")
