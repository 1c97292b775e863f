"""Define the interface of the models that score, forecast and sample sequences."""

from typing import Protocol, runtime_checkable

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats
from pfsa._utils.serialization import Json, PathLike
from pfsa.models.online_scorer import OnlineScorer
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import Label, SymbolTable


@runtime_checkable
class SequenceModel(Protocol):
    """The interface that `PFSA`, `HMM` and `Ensemble` implement and document."""

    symbol_table: SymbolTable
    origin: Provenance

    @property
    def alphabet(self) -> list[Label]: ...

    @property
    def traces(self) -> bool: ...

    def log_loss(self, data: SequenceData) -> float: ...

    def surprise(self, seq: SequenceData) -> Floats: ...

    def predict_proba(self, seq: SequenceData) -> Floats: ...

    def forecast(self, seq: SequenceData, steps: int = 1) -> Floats: ...

    def stream(self) -> OnlineScorer: ...

    def sample(self, n: int, seed: int | None = 0) -> Array | list[Array]: ...

    def to_json(self) -> Json: ...

    def save(self, path: PathLike) -> None: ...
