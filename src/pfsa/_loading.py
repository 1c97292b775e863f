"""Load a saved object of any class."""

from collections.abc import Callable
from typing import Any, overload

from pfsa._utils.serialization import (
    PathLike,
    Serializable,
    as_path,
    deserialize_fields,
    read_saved_fields,
)
from pfsa._utils.validation import InputError
lazy from pfsa.analysis.transfer_entropy.conditional_model import ConditionalMachine
lazy from pfsa.estimators.anomaly.detector import AnomalyDetector
lazy from pfsa.estimators.classification.classifier import Classifier
lazy from pfsa.estimators.quantizer import Quantizer
lazy from pfsa.io.ngram_summary import Summary
lazy from pfsa.models.dot_reader import read_dot
lazy from pfsa.models.ensemble import Ensemble
lazy from pfsa.models.hmm import HMM
lazy from pfsa.models.mealy import Mealy
lazy from pfsa.models.pfsa import PFSA
lazy from pfsa.prediction.predictor import Predictor

# The lambdas keep the imports lazy: loading a PFSA does not import scikit-learn.
CLASS_BY_KIND: dict[str, Callable[[], type[Serializable]]] = {
    "AnomalyDetector": lambda: AnomalyDetector,
    "Classifier": lambda: Classifier,
    "ConditionalMachine": lambda: ConditionalMachine,
    "Ensemble": lambda: Ensemble,
    "HMM": lambda: HMM,
    "Mealy": lambda: Mealy,
    "PFSA": lambda: PFSA,
    "Predictor": lambda: Predictor,
    "Quantizer": lambda: Quantizer,
    "Summary": lambda: Summary,
}


@overload
def load(path: PathLike, expected_type: None = None) -> Any: ...
@overload
def load[T](path: PathLike, expected_type: type[T]) -> T: ...
def load(path: PathLike, expected_type: type | None = None) -> Any:
    """Load a saved model, predictor, estimator or summary, or the machine in a DOT file.

    Parameters
    ----------
    path : str or path
        A file that a `save` method wrote, or a file with the suffix .dot or .gv.
    expected_type : type, optional
        The class that the result must have, such as `pfsa.PFSA`. Type checkers and editors use it
        as the type of the result.

    Returns
    -------
    object
        An instance of the class that was saved.

    Raises
    ------
    InputError
        If the file is not a saved object, is damaged, or does not hold an `expected_type`.
    """
    if not isinstance(expected_type, type | None):
        raise InputError(f"expected_type must be a class such as pfsa.PFSA, not {expected_type!r}.")
    is_dot_file = as_path(path).suffix.lower() in (".dot", ".gv")
    result = read_dot(path) if is_dot_file else _load_json(path)
    if expected_type is not None and not isinstance(result, expected_type):
        raise InputError(
            f"{path} holds an object of type {type(result).__name__}, but expected_type is"
            f" {expected_type.__name__}."
        )
    return result


def _load_json(path: PathLike) -> Serializable:
    fields = read_saved_fields(path)
    get_class = CLASS_BY_KIND.get(str(fields.get("kind")))
    if get_class is None:
        raise InputError(f"{path} holds a kind of model that this version of pfsa does not know.")
    return deserialize_fields(get_class(), fields, path)
