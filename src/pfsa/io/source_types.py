"""Define the types of source that the readers accept."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol, TypeIs


class DataFrame(Protocol):
    """A pandas, Polars or Dask data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


class DaskCollection(Protocol):
    """A Dask array, series or data frame."""

    def to_delayed(self) -> Any: ...


class DaskClient(Protocol):
    """A `distributed.Client`."""

    def scheduler_info(self) -> Any: ...


type Scheduler = str | DaskClient
type ReadSource = str | PathLike[str] | DataFrame | Sequence[str | PathLike[str] | DataFrame]


def is_data_frame(source: object) -> TypeIs[DataFrame]:
    return hasattr(source, "columns")


def is_dask_collection(source: object) -> TypeIs[DaskCollection]:
    return hasattr(type(source), "to_delayed")
