"""A classifier's output on disk. What its files mean is decided once for a whole set of them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridcrf._image.levels import full_scale
from gridcrf._labels.layout import OVERSHOOT
from gridcrf.io._axes import Array, is_lazy, size_text
from gridcrf.io._image import Image
from gridcrf.io._labels import letterbox
from gridcrf.io._labels.letterbox import Fit
from gridcrf.io._labels.masks import Mask, OnDemand
from gridcrf.io._labels.numbering import ClassNumbering, number_set
from gridcrf.io._labels.prediction_file import Form, PredictionFile
from gridcrf.io._labels.softness import Verdict, may_be_mask
from gridcrf.io._messages import remark
from gridcrf.io._nodata import masked
from gridcrf.io._registry import FileName

_SCALES = (100, 255, 1000, 10_000)  # What writers multiply a probability by.
_CERTAIN = 0.95  # A classifier is at least this sure somewhere.
_ENOUGH_FILES = 12  # To settle the fit, or that a set is plain floats.


@dataclass(frozen=True)
class Prediction:
    """A classifier's output, ready for `gridcrf.refine`.

    Attributes
    ----------
    values : array
        Labels, or floats with any classes last. They have the axes of the image and cover it, but
        may be coarser. They are masked where there is no data.
    mask : Mask or None
        If the values are labels: those, with their colours.
    classes : tuple of int
        For a mask, the classes in all the masks that were read with it.
    covered : bool array or None
        Along the image's last axes, the pixels that the file reaches, if that is not all.
    description : str
        How the file was read, such as ``"probabilities of 128x96"``.
    """

    values: Array
    mask: Mask | None
    classes: tuple[int, ...]
    covered: Array | None
    description: str


def read_prediction(path: FileName, image: Image, **options: Any) -> Prediction:
    """Read probabilities, logits or a coarse mask for an image. See `read_predictions`."""
    return read_predictions([path], lambda _: image, **options)[0]


def read_predictions(
    paths: Sequence[FileName],
    image_of: Callable[[int], Image],
    *,
    form: Form | None = None,
    channels_first: bool = False,
    scale: float | None = None,
    fit: Fit | None = None,
    before_rotation: bool = False,
) -> Sequence[Prediction]:
    """Read a classifier's output for several images, so that all files are understood alike.

    Each item is read when it is asked for, and a bad file raises only then.

    Parameters
    ----------
    paths, image_of
        The files, and a function that gives the image for an index. For a lazy image the file is
        read lazily too.
    form : {"mask", "probabilities", "logits"}, optional
        By default, fractions and smooth greys are probabilities, and flat ones are classes.
    channels_first : bool
        A bare array is (K, H, W). By default its shape and its sums decide.
    scale : float, optional
        The value that stands for a probability of 1. By default it is white, or 100, 255, 1,000
        or 10,000 if the values of an array or a TIFF reach that.
    fit : {"stretch", "centre", "corner"}, optional
        How a map covers its image: stretched, or letterboxed around the centre or from the top left
        corner. By default the transforms decide, or else the fit that matches the image's edges.
    before_rotation : bool
        The maps were made from photos as they are stored, before their EXIF rotation.
    """

    @functools.lru_cache(1)
    def open_at(index: int) -> PredictionFile:
        options = form, channels_first, fit, before_rotation
        return PredictionFile.open(Path(paths[index]), image_of(index), *options)

    survey, plain_files = _Survey(form, scale, fit), 0
    for index in range(len(paths)):
        with suppress(OSError, ValueError):  # It is raised again when the item is asked for.
            plain_files += survey.add(open_at(index))
        if plain_files == _ENOUGH_FILES == index + 1:
            break
    return OnDemand(lambda index: survey.read(open_at(index)), len(paths))


@dataclass
class _Kind:
    """What the files of one kind have shown."""

    verdicts: list[tuple[Path, Verdict]] = field(default_factory=list)
    low: float = 0
    high: float = 0

    @property
    def is_soft(self) -> bool:
        """A faint or an empty map looks like a mask, so the one with the most levels decides."""
        found = [verdict for _, verdict in self.verdicts]
        return not found or max(found, key=lambda verdict: verdict.levels).is_soft


class _Numbers(NamedTuple):
    """The numbering of a set of masks, all their classes, and each file's label for no data."""

    numbering: ClassNumbering
    classes: set[int]
    nodata: dict[Path, int]


@dataclass
class _Survey:
    """Evidence from the files of a set, and the decisions that follow from all of it."""

    form: Form | None
    scale: float | None
    fit: Fit | None
    kinds: dict[object, _Kind] = field(default_factory=lambda: defaultdict(_Kind))
    seen: set[Path] = field(default_factory=set)
    agreements: list[Any] = field(default_factory=list)
    padding: float = 0

    def add(self, file: PredictionFile) -> bool:
        """Returns whether it is plain floats, whose meaning other files cannot change."""
        kind, is_mask = self.kinds[file.kind], self.form == "mask"
        if is_mask or (self.form is None and may_be_mask(file.overlay)):
            kind.verdicts += [(file.path, verdict) for verdict in file.verdicts(is_mask)]
            vars(self).pop("_numbers", None)  # They are worked out again when needed.
        if self.form in (None, "probabilities"):
            kind.low, kind.high = min(kind.low, file.extremes[0]), max(kind.high, file.extremes[1])
        if self.fit is None and file.padding() and len(self.agreements) < _ENOUGH_FILES:
            self.agreements.append(file.agreements())
            self.padding = max(self.padding, file.padding())
        self.seen.add(file.path)
        return file.overlay.array.dtype.kind == "f" and not self._is_mask(kind) and kind.high < 2

    def _is_mask(self, kind: _Kind) -> bool:
        return self.form == "mask" or (self.form is None and not kind.is_soft)

    def read(self, file: PredictionFile) -> Prediction:
        if file.path not in self.seen:
            self.add(file)
        fit, hidden = self._fit_for(file), file.overlay.nodata_pixels()
        mask = self._mask_in(file) if self._is_mask(self.kinds[file.kind]) else None
        if mask is None:
            values, description = self._scores_in(file), str(self.form or "probabilities")
        else:
            values, description = mask.labels, "a mask"
            hidden = None if mask.nodata is None and file.overlay.hidden is None else hidden
        values = file.on_image(values, mask is not None, fit)
        values = masked(values, None if hidden is None else file.on_image(hidden, True, fit))
        covered = file.placer.covered(is_lazy(values)) if file.placer else None
        grid = values.shape[: len(file.image.grid)]
        if grid[: len(file.image.series_shape)] != file.image.series_shape:
            summary = file.image.summary()
            raise ValueError(f"{file.path} has shape {values.shape}, but the image has {summary}")
        if covered is not None:
            values = masked(values, np.broadcast_to(~covered, grid))
        if file.overlay.grid != file.image.grid:
            description += f" of {size_text(file.overlay.grid)}"
        if mask is None:
            return Prediction(values, None, (), covered, description)
        classes = tuple(sorted(self._numbers.classes - {mask.nodata}))
        return Prediction(values, replace(mask, labels=values), classes, covered, description)

    def _fit_for(self, file: PredictionFile) -> Fit:
        if self.fit or not file.padding():
            return self.fit or "stretch"
        fit = letterbox.best_fit(self.agreements, self.padding)
        sizes = size_text(file.overlay.plane_shape), size_text(file.image.plane_shape)
        if fit is None:
            raise ValueError(
                f"{file.path} is {sizes[0]} pixels and its image is {sizes[1]}, which are other "
                "proportions; pass --fit stretch, or for a letterboxed map --fit centre or corner"
            )
        how = "stretched" if fit == "stretch" else f"read as letterboxed ({fit})"
        remark(file.path, f"it has other proportions than the image, and is {how}; see --fit")
        return fit

    @functools.cached_property
    def _numbers(self) -> _Numbers:
        kinds = filter(self._is_mask, self.kinds.values())
        legends = [(path, v.legend) for kind in kinds for path, v in kind.verdicts if v.legend]
        numbering = number_set(legends)
        own = {label for _, legend in legends for label in legend.colours}
        classes = own if numbering.classes is None else set(numbering.classes.values())
        nodata = {path: legend.nodata for path, legend in legends if legend.nodata is not None}
        if len(classes - {0}) <= 1:  # A raster of one class is often tagged with no data at 0.
            nodata = {path: label for path, label in nodata.items() if label}
        return _Numbers(numbering, classes, nodata)

    def _mask_in(self, file: PredictionFile) -> Mask:
        numbering, _, nodata = self._numbers
        return Mask(file.labels(numbering), numbering.colours, nodata.get(file.path))

    def _scores_in(self, file: PredictionFile) -> Array:
        scores = file.scores
        if self.form == "logits":
            return scores if scores.dtype.kind == "f" else scores.astype(np.float32)
        scale, (low, high) = self.scale or self._scale_for(file), file.extremes
        if np.isnan(low):
            raise ValueError(f"{file.path} holds NaN, and does not mark that as no data")
        if low < -OVERSHOOT * scale or high > (1 + OVERSHOOT) * scale:
            raise ValueError(
                f"{file.path} runs from {low:g} to {high:g}, but probabilities lie from 0 to "
                f"{scale:g}: for scores before the softmax pass --logits, or else give --scale"
            )
        return scores if scale == 1 and scores.dtype.kind == "f" else scores / np.float32(scale)

    def _scale_for(self, file: PredictionFile) -> float:
        """The value that stands for a probability of 1."""
        kind, storage, dtype = self.kinds[file.kind], file.overlay.storage, file.scores.dtype
        has_white = dtype.kind in "ub" and dtype.itemsize <= 2
        white = (storage.white or full_scale(dtype)) if has_white else 1
        is_picture = storage.format not in ("TIFF", "NumPy", "NIfTI", "Zarr", "DICOM")
        other = next((scale for scale in _SCALES if kind.high <= scale), white)
        if (
            is_picture
            or other >= white > 1
            or kind.low < 0
            or kind.high <= max(other / 2, 1 + OVERSHOOT)
        ):
            return white
        scale = white if has_white and kind.high < _CERTAIN * other else other
        remark(
            file.path,
            f"values reach {kind.high:g}, and {scale} is read as certainty; see --scale",
        )
        return scale
