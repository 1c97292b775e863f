"""The arguments and options that commands share.

A parameter whose type is a dataclass stands for one option for each of its fields:

    def learn(files: Files, input_options: InputOptions, learner_options: LearnerOptions) -> None:
        data = input_options.read_files(files)
        model = learner_options.learn_model(data)
"""

import glob
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.cli.parsing import parse_integer
from pfsa.learners.registry import DATA_OPTIONS, LEARNERS
lazy from pfsa.io.chunked.lazy_dataset import LazyDataset
lazy from pfsa.io.chunked.scanning import scan
lazy from pfsa.io.dataset import Dataset
lazy from pfsa.io.ngram_summary import Summary
lazy from pfsa.io.reader import read
lazy from pfsa.io.schema import ReadReference
lazy from pfsa.models.ensemble import Ensemble
lazy from pfsa.models.hmm import HMM
lazy from pfsa.models.pfsa import PFSA


def expand_wildcards(paths: list[Path] | None) -> list[Path]:
    """Expand the patterns that name no file, which the shells of Windows leave to the program."""
    expanded = []
    for path in paths or []:
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        expanded += list(map(Path, matches)) or [path]
    return expanded


Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE", help="Data files; - is standard input.", callback=expand_wildcards
    ),
]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model, or a textbook process.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print the whole table, as CSV.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one line of JSON per row.")]
Force = Annotated[
    bool, typer.Option("--force", help="Let the output replace a file of another kind.")
]
SchedulerAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Read on this Dask scheduler's workers.")
]


def declare_option(help_text: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help_text, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class InputOptions:
    """The options of `pfsa.read`."""

    symbols: Annotated[
        str | None,
        declare_option("The unit of one symbol.", "chars|words|lines|bytes|templates", "--symbols"),
    ] = None
    separator: Annotated[
        str | None, declare_option("The text between the symbols of a line or a cell.", "TEXT")
    ] = None
    join_lines: Annotated[bool | None, declare_option("The lines are one wrapped sequence.")] = None
    join_files: Annotated[
        bool | None, declare_option("A sequence continues from one file into another.")
    ] = None
    traces: Annotated[bool | None, declare_option("Each sequence has a start and an end.")] = None
    bins: Annotated[int | None, declare_option("Discretise numeric values into N bins.", "N")] = (
        None
    )
    numbers: Annotated[
        str | None,
        declare_option(
            "Whether numbers are categorical or numeric.", "labels|measurements", "--numbers"
        ),
    ] = None
    decimal: Annotated[
        str | None, declare_option("The decimal separator, if 1,234 is ambiguous.", ".|,")
    ] = None
    missing: Annotated[
        list[str] | None, declare_option("A token that denotes a missing value.", "TEXT")
    ] = None
    column: Annotated[list[str] | None, declare_option("The table's column to read.", "NAME")] = (
        None
    )
    columns: Annotated[
        str | None, declare_option("Read one sequence per row from these columns.", "FIRST:LAST")
    ] = None
    group_by: Annotated[list[str] | None, declare_option("The column of sequence ids.", "NAME")] = (
        None
    )
    order_by: Annotated[
        list[str] | None, declare_option("The column of timestamps or positions.", "NAME")
    ] = None
    time_format: Annotated[
        str | None, declare_option("The timestamp format, such as %d/%m/%Y.", "PATTERN")
    ] = None
    where: Annotated[
        list[str] | None, declare_option("Read only the rows with this value.", "COLUMN=VALUE")
    ] = None
    running: Annotated[
        list[str] | None,
        declare_option("A trace with this value is still running.", "COLUMN=VALUE"),
    ] = None
    end_symbols: Annotated[
        list[str] | None,
        declare_option("A trace is still running unless this is its last symbol.", "SYMBOL"),
    ] = None
    count: Annotated[
        str | None, declare_option("The column with each sequence's multiplicity.", "NAME")
    ] = None
    label: Annotated[
        str | None, declare_option("The column with each sequence's class.", "NAME")
    ] = None
    header: Annotated[
        bool | None, declare_option("The table starts with a row of column names.")
    ] = None
    sheet: Annotated[str | None, declare_option("The workbook's sheet to read.", "NAME")] = None
    format: Annotated[
        str | None,
        declare_option(
            "The file format: text, csv, jsonl, json, xes, fasta, fastq, abbadingo, wav or ts.",
            "NAME",
        ),
    ] = None
    encoding: Annotated[
        str | None, declare_option("The text encoding, such as cp1252.", "NAME")
    ] = None
    pattern: Annotated[
        str | None,
        declare_option("Read a raw log by the named groups event, key and time.", "REGEX"),
    ] = None
    long_wait: Annotated[
        list[float] | None,
        declare_option("Insert a symbol for a longer interval between events.", "SECONDS"),
    ] = None
    collapse_repeats: Annotated[bool | None, declare_option("Collapse each run to one symbol.")] = (
        None
    )

    def read_files(
        self,
        files: list[Path],
        like: ReadReference | None = None,
        metadata_columns: list[str] | None = None,
    ) -> Dataset:
        """Read the files, with the saved read options of `like` as defaults."""
        return read(
            files, like=like, metadata_columns=metadata_columns, **get_specified_options(self)
        )

    def scan_files(
        self, files: list[Path], scheduler: str | None, like: ReadReference | None = None
    ) -> Dataset | LazyDataset | Summary:
        """Open the files like `read_files`, but without loading large data into memory."""
        return scan(files, like=like, scheduler=scheduler, **get_specified_options(self))


Method = StrEnum("Method", list(LEARNERS))  # type: ignore[misc]  # Typer lists an enum's members.


@dataclass(frozen=True)
class LearnerOptions:
    """A learner and its options."""

    method: Annotated[Method, typer.Option(help="The learner.", case_sensitive=False)] = Method[
        "auto"
    ]
    max_states: Annotated[
        int | None, declare_option("At most N states (auto, hmm, ensemble).", "N")
    ] = None
    n_states: Annotated[int | None, declare_option("Exactly N states (hmm).", "N", "--states")] = (
        None
    )
    seconds: Annotated[
        float | None, declare_option("The timeout in seconds (auto, hmm, ensemble).", "S")
    ] = None
    seed: Annotated[int | None, declare_option("The random seed (auto, hmm, ensemble).", "N")] = (
        None
    )
    history: Annotated[
        int | None, declare_option("The maximum history length (crissis, cssr, dmarkov).", "N")
    ] = None
    future: Annotated[int | None, declare_option("The maximum future length (crissis).", "N")] = (
        None
    )
    alpha: Annotated[
        float | None, declare_option("The significance level (crissis, cssr).", "P")
    ] = None
    test: Annotated[str | None, declare_option("The two-sample test (cssr).", "ks|chi2")] = None
    alphabet: Annotated[
        str | None, declare_option("The full alphabet, if the data lacks some symbols.", "A,B,...")
    ] = None

    def learn_model(
        self, data: Dataset | LazyDataset | Summary, explain: bool = False
    ) -> PFSA | HMM | Ensemble:
        """Learn a model of `data` with the selected method."""
        return LEARNERS[self.method].load_learner()(data, **self.parse_options(data, explain))

    def parse_options(
        self, data: Dataset | LazyDataset | Summary, explain: bool = False
    ) -> dict[str, Any]:
        """Return the learner's keyword arguments, with the alphabet parsed as labels of `data`."""
        options = self.check_options(explain)
        if self.alphabet is not None:
            options["alphabet"] = data.parse_labels(self.alphabet.split(","))
        return options

    def check_options(self, explain: bool = False) -> dict[str, object]:
        """Return the specified options, after checking that the method accepts them."""
        options = get_specified_options(self)
        del options["method"]
        if explain:
            options["explain"] = True
        if unsupported := options.keys() - DATA_OPTIONS - LEARNERS[self.method].options:
            keyword = min(unsupported)
            methods = [name for name, spec in LEARNERS.items() if keyword in spec.options]
            raise InputError(
                f"--method {self.method} does not take {format_option(keyword)}: give --method"
                f" {' or '.join(methods)}."
            )
        return options


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` for Typer, with one parameter for each field of each option group."""
    parameters: list[inspect.Parameter] = []
    group_parameters: list[inspect.Parameter] = []
    groups: dict[str, type] = {}
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        group = parameter.annotation
        if is_dataclass(group) and isinstance(group, type):
            groups[name] = group
            group_parameters += inspect.signature(group).parameters.values()
        else:
            parameters.append(parameter)

    def run_command(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(
                **{field.name: arguments.pop(field.name) for field in fields(group)}
            )
        command(**arguments)

    flat_parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in parameters + group_parameters
    ]
    for parameter in flat_parameters:
        value_type, declaration = get_args(parameter.annotation)
        if int in (value_type, *get_args(value_type)):
            declaration.parser = parse_integer
    run_command.__name__ = command.__name__
    run_command.__doc__ = command.__doc__
    run_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in flat_parameters
    }
    run_command.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    return run_command


def get_specified_options(options: InputOptions | LearnerOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value not in (None, [])}
