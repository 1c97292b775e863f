"""Check output paths: never overwrite an input, nor a file of another kind without --force."""

import mmap
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pfsa._utils.progress import warn_user
from pfsa._utils.serialization import read_saved_kind
from pfsa._utils.validation import InputError

# Suffixes that do not suit a saved model, and the hint for each.
SUFFIX_HINTS = {
    (".svg", ".png", ".pdf", ".jpg", ".jpeg"): "`pfsa show MODEL -o DIAGRAM` draws it",
    (".dot", ".gv"): "`pfsa show MODEL --dot` prints its graph",
    (".html", ".htm"): "`pfsa report` writes an HTML report",
    (".csv", ".tsv", ".xlsx"): "tables go to standard output",
}

# For each kind of output that is a saved file, the values of its `kind` key.
SAVED_KINDS = {
    "model": ("PFSA", "Ensemble", "HMM"),
    "summary": ("Summary",),
    "predictor": ("Predictor",),
    "classifier": ("Classifier",),
    "anomaly detector": ("AnomalyDetector",),
}

# For each other kind of output, a pattern that matches from the first byte of such a file.
SIGNATURES = {
    "C header": rb"// A \d+-state predictor, written by pfsa\.",
    "Python module": rb'"""A \d+-state predictor, written by pfsa\.',
    "report": rb"\s*<!DOCTYPE html>.{0,500}<title>[^<]* \xc2\xb7 pfsa</title>",
    "diagram": (
        rb"<\?xml.{0,500}<!-- Created by pfsa -->"
        rb"|\x89PNG.{0,500}tEXtSoftware\x00pfsa"
        rb"|%PDF.*/Creator \(pfsa\)"
    ),
}
IMAGE_SUFFIXES = (".svg", ".png", ".pdf")
STDIN_DESCRIPTOR = 0


def check_output_path(
    output: Path,
    inputs: Iterable[Path | None],
    kind: str,
    force: bool,
    suffixes: Sequence[str] = (),
) -> None:
    """Check `output` before the computation. `kind` is a key of `SAVED_KINDS` or `SIGNATURES`."""
    if suffixes and output.suffix.lower() not in suffixes:
        suffix_list = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))
        raise InputError(f"{output} cannot be saved: its name must end in {suffix_list}.")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output} cannot be saved: name a file in an existing directory.")
    if not output.is_file():
        return
    if _is_input(output, inputs):
        raise InputError(f"Saving as {output} would overwrite the data: it is also an input.")
    if not (force or output.stat().st_size == 0 or _has_signature(output, kind)):
        raise InputError(
            f"{output} exists and is not a pfsa {kind}: choose another output name, or give"
            " --force to replace it."
        )


def check_model_output_path(output: Path, inputs: Iterable[Path], kind: str, force: bool) -> None:
    check_output_path(output, inputs, kind, force)
    for suffixes, hint in SUFFIX_HINTS.items():
        if output.suffix.lower() in suffixes:
            raise InputError(f"-o saves the model as JSON, so name it .json; {hint}.")


def warn_about_stale_models(directory: Path, prefix: str, saved_paths: Iterable[Path]) -> None:
    """Name the numbered models that an earlier run left beside `saved_paths`."""
    if stale_paths := sorted(set(directory.glob(f"{prefix}_[0-9]*.json")) - set(saved_paths)):
        names = ", ".join(path.name for path in stale_paths)
        warn_user(f"{directory} also has files that are not from this run: {names}.")


def _is_input(output: Path, inputs: Iterable[Path | None]) -> bool:
    sources: list[Path | int] = [*filter(None, inputs), STDIN_DESCRIPTOR]
    for source in sources:
        with suppress(OSError):  # The reader reports a missing input.
            if os.path.samestat(output.stat(), os.stat(source)):  # noqa: PTH116
                return True
    return False


def _has_signature(path: Path, kind: str) -> bool:
    if kind in SAVED_KINDS:
        return read_saved_kind(path) in SAVED_KINDS[kind]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.match(SIGNATURES[kind], content, re.DOTALL) is not None
