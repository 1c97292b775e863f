"""Load the model that a command's MODEL argument names."""

from pathlib import Path

from pfsa._utils.validation import InputError, NotJsonError
lazy from pfsa._loading import load
lazy from pfsa.models.base import SequenceModel
lazy from pfsa.models.examples import process
lazy from pfsa.models.mealy import Mealy

# The other kinds of saved object, and the commands that accept them.
KIND_DESCRIPTIONS = {
    "AnomalyDetector": "an anomaly detector, for `pfsa anomalies -m`",
    "Classifier": "a classifier, for `pfsa classify -m`",
    "Mealy": "a Mealy machine, for `pfsa predictor` and `pfsa sample`",
    "Summary": "a summary, for `pfsa learn`",
}


def is_process_name(path: Path) -> bool:
    """Return whether `path` is a bare name of no file, so can only name a textbook process."""
    return not ((path.exists() and not path.is_dir()) or path.suffix or len(path.parts) > 1)


def load_model(path: Path) -> SequenceModel:
    """Load a saved machine, HMM or ensemble, or a textbook process."""
    return check_sequence_model(load_file_or_process(path), path)


def load_model_or_mealy(path: Path) -> SequenceModel | Mealy:
    """Load a model as `load_model` does, or a saved Mealy machine."""
    model = load_file_or_process(path)
    if not isinstance(model, SequenceModel) and isinstance(model, Mealy):
        return model
    return check_sequence_model(model, path)


def load_file_or_process(path: Path) -> object:
    """Load a saved object of any kind, or a textbook process."""
    if is_process_name(path):
        try:
            return process(str(path))
        except InputError as error:
            raise InputError(f"{path}: No such file. {error}") from None
    try:
        return load(path)
    except NotJsonError:
        if path.suffix.lower() == ".json":
            raise
        raise InputError(
            f"{path} is not a saved model; `pfsa learn FILE -o MODEL` learns one from data."
        ) from None


def check_sequence_model(model: object, path: Path) -> SequenceModel:
    if not isinstance(model, SequenceModel):
        kind = type(model).__name__
        description = KIND_DESCRIPTIONS.get(kind, f"a {kind}")
        raise InputError(
            f"{path} contains {description}; this command needs one machine, as `pfsa learn` saves."
        )
    return model
