"""The options that save a machine for each regime or cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.cli.options import declare_option
from pfsa.cli.paths import check_output_path, warn_about_stale_models
lazy from pfsa.analysis.regimes.span_groups import SpanGroups


@dataclass(frozen=True)
class ModelOutputOptions:
    models: Annotated[
        Path | None, declare_option("Save the machine of each group in here.", "DIRECTORY")
    ] = None
    max_states: Annotated[int | None, declare_option("At most N states in each.", "N")] = None

    def check_paths(self, noun: str, max_groups: int, inputs: list[Path], force: bool) -> None:
        """Check, before the computation, every file that could be replaced."""
        if self.max_states is not None:
            check_integer("max_states", self.max_states, 1)
        if self.models is None:
            if self.max_states is not None:
                raise InputError("--max-states applies to the machines of --models.")
            return
        if not (self.models if self.models.exists() else self.models.parent).is_dir():
            raise InputError(f"--models must be a directory, or new in one, not {self.models}.")
        for path in self.models.glob(f"{noun}_*.json"):
            number = path.stem.removeprefix(f"{noun}_")
            if number.isdecimal() and int(number) < max_groups:
                check_output_path(path, inputs, "model", force)

    def save_models(self, noun: str, spans: SpanGroups) -> None:
        if self.models is None:
            return
        self.models.mkdir(exist_ok=True)
        models = spans.learn_models(self.max_states, None)
        paths = [self.models / f"{noun}_{group}.json" for group in range(len(models))]
        for model, path in zip(models, paths, strict=True):
            model.save(path)
            log_info(f"Saved a machine of {format_count(model.n_states, 'state')} as {path}.")
        warn_about_stale_models(self.models, noun, paths)
