"""Read and atomically write saved models, which are versioned JSON files."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any, Self

lazy import numpy as np

from pfsa._utils.validation import InputError, NotJsonError
lazy from pfsa._utils.arrays import Array

FORMAT_VERSION = 2
HEADER_SIZE = 256
HEADER_PATTERN = re.compile(
    rb'\s*\{\s*"format":\s*"pfsa"(?:,\s*"version":\s*\d+,\s*"kind":\s*"(?P<kind>\w+)")?'
)

Json = dict[str, Any]
PathLike = str | os.PathLike[str]


class Serializable:
    """The base of what `save` writes and `pfsa.load` reads. The class name is the saved `kind`."""

    def to_json(self) -> Json:
        """Convert the object to plain JSON values.

        Returns
        -------
        dict
            The fields of the saved file, without `format`, `version` and `kind`.
        """
        raise NotImplementedError

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        """Build an object from the result of `to_json`, and validate its arrays.

        Parameters
        ----------
        fields : dict
            The fields of a saved file.

        Returns
        -------
        object
            An instance of this class.
        """
        raise NotImplementedError

    @classmethod
    def _migrate_version_1(cls, fields: Json) -> Json:
        """Convert the `fields` of a file of format version 1, where the saved form differs."""
        return fields

    def save(self, path: PathLike) -> None:
        """Write the object to a JSON file, which `pfsa.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. It is replaced atomically, so a failure leaves an existing file intact.

        Raises
        ------
        OSError
            If the file cannot be written.
        """
        text = json.dumps(build_saved_fields(self), allow_nan=False) + "\n"
        write_atomically(path, text.encode())


def build_saved_fields(instance: Serializable) -> Json:
    """Build the content of a saved file: the header, then the fields of `instance`."""
    header = {"format": "pfsa", "version": FORMAT_VERSION, "kind": type(instance).__name__}
    return header | instance.to_json()


def as_path(path: object) -> Path:
    """Convert `path` to a `Path`, or raise `InputError` if it has another type."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file name must be a string or a path, not {type(path).__name__}.")
    return Path(path)


def write_atomically(path: PathLike, content: bytes) -> None:
    """Write `content` to a temporary file and rename it, so a failure leaves `path` intact."""
    if as_path(path).exists() and not Path(path).is_file():  # A pipe or a device is not replaced.
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    temp_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temp_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temp_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temp_path.unlink(missing_ok=True)


def parse_saved_kind(header: bytes) -> str | None:
    """Parse `kind` from a file's `header`: "" if it is absent, None if this is no saved file."""
    match = HEADER_PATTERN.match(header)
    return match and (match["kind"] or b"").decode()


def read_saved_kind(path: Path) -> str | None:
    """Apply `parse_saved_kind` to a regular file. Return None for a pipe, which reads only once."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return parse_saved_kind(file.read(HEADER_SIZE))


def read_saved_fields(path: PathLike) -> Json:
    """Read the fields of a saved file, and check that its format version is supported."""
    try:
        fields = json.loads(Path(path).read_bytes())
    except ValueError, RecursionError:
        raise NotJsonError(f"{path} is not a saved model, or is damaged: it is not JSON.") from None
    if not isinstance(fields, dict) or fields.get("format") != "pfsa":
        raise InputError(f"{path} is not a model that pfsa saved.")
    version = fields.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version} and this pfsa reads versions up to"
            f" {FORMAT_VERSION}, so it needs a newer pfsa."
        )
    return fields


def parse_array(values: object, item_type: type[int] | type[float]) -> Array:
    """Convert a saved list of `item_type` to an int64 or float64 array."""
    array = np.array(values)
    is_integer = item_type is int
    if array.ndim != 1 or (len(array) and array.dtype.kind not in ("i" if is_integer else "if")):
        raise InputError(f"A field must be a list of {'integers' if is_integer else 'numbers'}.")
    return array.astype(np.int64 if is_integer else np.float64)


def deserialize_fields[T: Serializable](saved_class: type[T], fields: Json, path: PathLike) -> T:
    """Build an instance from the `fields` of the file at `path`, which errors name."""
    try:
        if fields["version"] == 1:
            fields = saved_class._migrate_version_1(fields)
        return saved_class.from_json(fields)
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: a field is missing or malformed.") from error
