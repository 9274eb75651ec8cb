"""The files that a painting is saved as."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf import io
from gridcrf.support import ArgumentError
from gridcrf_apps._cutouts import write_cutout
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._gui.painter.palette import Colours
from gridcrf_apps._gui.painter.settings import FileName
from gridcrf_apps._gui.painter.stroke_files import STROKE_SUFFIXES
from gridcrf_apps._outputs import check_distinct
from gridcrf_apps._terminal import collecting_notes


class Outputs(NamedTuple):
    mask: Path | None
    cutout: Path | None
    strokes: Path | None
    model: Path | None

    @classmethod
    def checked(cls, source: Path | None, **files: FileName | None) -> "Outputs":
        """Raise unless each name suits its result, and none is the `source` of the image."""
        outputs = cls(**{name: _as_path(name, file) for name, file in files.items()})
        paths = [path.resolve() for path in outputs if path]
        if not paths or len(set(paths)) < len(paths):
            raise ValueError("save needs a file for any of its results, and another for each")
        check_distinct(outputs, [source])
        return outputs

    def write_labels(
        self, labels: Array, image: io.Image, colours: Colours, keep: Collection[int], soft: bool
    ) -> list[str]:
        """Write the mask and the cut-out. Return a note on each conversion that they needed."""
        with collecting_notes() as notes:
            if self.mask:
                io.write_mask(self.mask, labels, colours, image)
            if self.cutout:
                write_cutout(self.cutout, image, labels, keep, soft)
        if self.cutout and not np.isin(labels, list(keep)).any():
            notes.append(f"{self.cutout}: it is empty, because no pixel's class is kept.")
        return notes


def suffixes_of(output: str) -> tuple[str, ...]:
    """The endings that the file of one of the `Outputs` may have."""
    images = {"mask": io.suffixes("mask"), "cutout": io.suffixes("cutout")}
    return (images | {"strokes": STROKE_SUFFIXES, "model": (".npz",)})[output]


def _as_path(name: str, file: FileName | None) -> Path | None:
    if file is not None and io.split_name(file)[1] not in suffixes_of(name):
        endings = ", ".join(suffixes_of(name))
        raise ArgumentError(name, f"must be a file name that ends in {endings}, got {file}")
    return None if file is None else Path(file)
