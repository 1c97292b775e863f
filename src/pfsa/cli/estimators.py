"""Load or fit the estimator of `pfsa classify` and `pfsa anomalies`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.serialization import Serializable
from pfsa._utils.validation import InputError
from pfsa.cli.options import Force, declare_option
from pfsa.cli.paths import check_model_output_path
lazy from pfsa._loading import load


@dataclass(frozen=True)
class EstimatorOptions:
    """With --model or --train, the input files are scored; otherwise they are training data."""

    model: Annotated[
        Path | None,
        declare_option("Score the files with this saved model.", "MODEL", "-m", "--model"),
    ] = None
    train: Annotated[
        list[Path] | None, declare_option("Train on this file, then score the others.", "FILE")
    ] = None
    output: Annotated[
        Path | None, declare_option("Save the trained model.", "MODEL", "-o", "--output")
    ] = None
    force: Force = False

    @property
    def is_training_only(self) -> bool:
        return not (self.model or self.train)

    def load_estimator[Estimator: Serializable](self, estimator_type: type[Estimator]) -> Estimator:
        """Load the estimator of --model."""
        assert self.model
        estimator = load(self.model)
        if not isinstance(estimator, estimator_type):
            raise InputError(
                f"{self.model} contains no {estimator_type.__name__}: to train one, give this"
                " command the training data and -o MODEL."
            )
        return estimator

    def load_or_fit_estimator[Estimator: Serializable](
        self,
        estimator_type: type[Estimator],
        output_kind: str,
        files: list[Path],
        fit: Callable[[list[Path]], Estimator],
        training_options: Mapping[str, object],
    ) -> Estimator:
        """Load the estimator of --model, or call `fit` and save its result to --output.

        `output_kind` is a key of `SAVED_KINDS`. `training_options` are those that only `fit` uses.
        """
        if self.model:
            options = {"train": self.train, "output": self.output, **training_options}
            for name, value in options.items():
                if value not in (None, []):
                    raise InputError(f"{format_option(name)} is for training, not for --model.")
            return self.load_estimator(estimator_type)
        if self.output:
            check_model_output_path(
                self.output, files + (self.train or []), output_kind, self.force
            )
        estimator = fit(self.train or files)
        if self.output:
            estimator.save(self.output)
            log_info(f"Saved the model as {self.output}.")
        return estimator
