"""The one file format for fitted models: an .npz of plain arrays and a JSON header."""

import dataclasses
import io
import json
import math
import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gridcrf._atomic import atomic_write
from gridcrf._checks import require_memory

VERSION = 3
# A file can name these classes and no others, so loading never runs a stranger's code.
_HOMES = {
    "ChainCRF": "gridcrf.chain",
    "HMM": "gridcrf.chain",
    "MEMM": "gridcrf.chain",
    "Segmenter": "gridcrf",
}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}


class Stored(dict[str, Any]):
    """A model's fitted state as a file gave it back."""

    version: int  # Of the file's format.

    def array(
        self, name: str, kinds: str, shape: tuple[int | None, ...], low: float = -math.inf
    ) -> NDArray[Any]:
        """The array `name`, checked for its dtype's kind, its shape (None is any length), and
        numbers that are finite and at least `low`.

        Kernels do not check bounds, so nothing may reach them from a file unchecked.
        """
        array = self[name]
        if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
            raise ValueError(f"{name} has the wrong type")
        if array.ndim != len(shape) or any(
            wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
        if array.dtype.kind in "iuf" and not (usable := np.isfinite(array) & (array >= low)).all():
            raise ValueError(f"{name} holds {array[~usable][0]}")
        return array.astype(array.dtype.newbyteorder("="), copy=False)


class Saveable(ABC):
    """Gives a scikit-learn estimator `save`. Its settings are stored along with `_state()`."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """What `fit` learned, by name: arrays, or numbers, strings and collections of them."""

    @abstractmethod
    def _restore(self, state: Stored) -> None:
        """Take back `_state()`. Any exception means that the file is damaged."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to `path`, for `gridcrf.load`.

        The file is an .npz that holds no pickle. An existing file is replaced only once the new
        one is complete.

        Raises
        ------
        ValueError
            If the model is not fitted, or holds your own classifier or feature function.
        """
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        kind = type(self).__name__
        if kind not in _HOMES or type(self) is not _class_named(kind):
            raise cannot_store(f"{kind} is your own class")
        settings = self.get_params(deep=False)  # type: ignore[attr-defined]
        header: dict[str, Any] = {"format": "gridcrf", "version": VERSION, "kind": kind}
        header["settings"] = {name: _encode(name, value) for name, value in settings.items()}
        state = self._state()
        arrays: dict[str, Any] = {n: v for n, v in state.items() if isinstance(v, np.ndarray)}
        header["state"] = {name: _encode(name, state[name]) for name in state if name not in arrays}
        for name, array in arrays.items():
            if array.dtype.hasobject:
                raise cannot_store(f"{name} holds Python objects")
        with atomic_write(_checked_path(path)) as stream:
            np.savez_compressed(stream, header=np.bytes_(json.dumps(header)), **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that its `save` method wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Segmenter, ChainCRF, MEMM or HMM
        The fitted model, which predicts exactly as it did before.

    Raises
    ------
    ValueError
        If the file is damaged, is not a gridcrf model, or comes from a newer gridcrf.
    OSError
        If the file cannot be opened.
    """
    path = _checked_path(path)
    with path.open("rb") as stream, _open_archive(path, stream) as archive:
        header = _read_header(path, archive)
        model_class = _class_named(header["kind"])
        with _blaming(path):
            model = model_class(**{name: _decode(v) for name, v in header["settings"].items()})
            state = Stored({name: _decode(value) for name, value in header["state"].items()})
            state.version = int(header["version"])
            for member in archive.namelist():
                state[member.removesuffix(".npy")] = _read_array(archive, member)
            model._restore(state)
    return model


def _checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path, got {type(path).__name__}")
    return Path(path)


def _class_named(kind: str) -> Any:
    return getattr(import_module(_HOMES[kind]), kind)


def _open_archive(path: Path, stream: BinaryIO) -> zipfile.ZipFile:
    if stream.read(2) != b"PK":
        raise ValueError(f"{path} is not a gridcrf model: it is not an .npz file")
    with _blaming(path):
        archive = zipfile.ZipFile(stream)
    require_memory(sum(member.file_size for member in archive.infolist()), f"the model in {path}")
    return archive


def _read_header(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    header = None
    if "header.npy" in archive.namelist():
        with _blaming(path):
            text = _read_array(archive, "header.npy")
        with suppress(TypeError, ValueError):  # Another program's array of the same name.
            header = json.loads(text.item())
    if not isinstance(header, dict) or header.get("format") != "gridcrf":
        raise ValueError(f"{path} is not a gridcrf model: it has no gridcrf header")
    with _blaming(path):
        version, kind = int(header["version"]), str(header["kind"])
        if version < 1:
            raise ValueError(f"there is no format version {version}")
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than this gridcrf reads "
            f"(version {VERSION}): upgrade gridcrf"
        )
    if kind not in _HOMES:
        raise ValueError(f"{path} holds an unknown kind of model, {kind!r}: upgrade gridcrf")
    return header


def _read_array(archive: zipfile.ZipFile, member: str) -> NDArray[Any]:
    # Reading the member whole makes zipfile verify its checksum.
    return np.lib.format.read_array(io.BytesIO(archive.read(member)), allow_pickle=False)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report any failure as damage: zipfile, zlib and NumPy raise a dozen kinds between them."""
    try:
        yield
    except Exception as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged or incomplete: {reason}") from error


def cannot_store(reason: str) -> ValueError:
    return ValueError(
        f"cannot save this model: {reason}. A model file holds no code, so it cannot store your "
        "own classifier or feature function; use pickle or joblib for such a model"
    )


def _encode(name: str, value: Any) -> Any:
    """`value` for JSON. What JSON lacks becomes an object whose one key names the type."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    kind = type(value).__name__
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(name, item) for item in value]
    if type(value) in _COLLECTIONS.values():
        items = map(list, value.items()) if isinstance(value, dict) else value
        return {kind: _encode(name, list(items))}
    if dataclasses.is_dataclass(value) and type(value) is _solvers().get(kind):
        fields = dataclasses.fields(value)
        return {kind: _encode(name, [[each.name, getattr(value, each.name)] for each in fields])}
    raise cannot_store(f"{name} holds an object of type {kind}")


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, items),) = value.items()
    if kind == "float":
        return float(items)
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_decode(items))
    return _solvers()[kind](**dict(_decode(items)))


def _solvers() -> dict[str, Any]:
    solvers = import_module("gridcrf.solvers")
    return {name: getattr(solvers, name) for name in solvers.__all__}
