"""Where the window saves, and how it keeps from losing either strokes or other people's files."""

import itertools
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from gridcrf import io
from gridcrf_apps._gui.painter.document import Document


class Files(NamedTuple):
    mask: Path
    cutout: Path
    strokes: Path
    model: Path

    @classmethod
    def named(cls, folder: Path, stem: str, image: io.Image, suffix: str = ".png") -> "Files":
        """`suffix` is the mask's, and the cut-out's unless that needs a TIFF for its channels."""
        endings = suffix, suffix if image.channels in (1, 3) else ".tif", ".png", ".npz"
        kinds = zip(cls._fields, endings, strict=True)
        return cls(*(folder / f"{stem}_{kind}{ending}" for kind, ending in kinds))

    def numbered(self) -> "Files":
        """The same names with the first number that no file has."""
        sets = ([_numbered(path, number) for path in self] for number in itertools.count(2))
        return Files(*next(paths for paths in sets if not any(map(os.path.lexists, paths))))


def mask_suffix(photo: Path) -> str:
    """PNG, or TIFF for a picture whose pixel size or place a PNG would lose."""
    return ".png" if io.default_suffix(photo, mask=True) == ".png" else ".tif"


def rescue(document: Document, strokes: Path) -> Path:
    """Write the strokes under a new name near `strokes`, or else in the temporary folder."""
    name = f"{strokes.stem}_unsaved.png"
    try:
        return _save_as_new(document, strokes.with_name(name))
    except OSError:
        return _save_as_new(document, Path(tempfile.mkdtemp(prefix="gridcrf-"), name))


def _save_as_new(document: Document, path: Path) -> Path:
    names = itertools.chain([path], (_numbered(path, number) for number in itertools.count(2)))
    free = next(name for name in names if not os.path.lexists(name))
    document.save(strokes=free)
    return free


def _numbered(path: Path, number: int) -> Path:
    stem, suffix = io.split_name(path)
    return path.with_name(f"{stem}_{number}{suffix}")
