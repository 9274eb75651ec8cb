"""One file of a classifier's output, lined up with its image, before its meaning is decided."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gridcrf._image.levels import full_scale
from gridcrf._labels.layout import has_constant_sum
from gridcrf.io._axes import Array, is_lazy
from gridcrf.io._image import Image, calibrated_values
from gridcrf.io._labels import alignment, letterbox, softness
from gridcrf.io._labels.letterbox import Fit
from gridcrf.io._labels.numbering import ClassNumbering
from gridcrf.io._labels.regions import find_regions
from gridcrf.io._reading import read_overlay
from gridcrf.io._samples import samples, with_samples

Form = Literal["mask", "probabilities", "logits"]

_GLANCE = 1024  # The longest side at which a map and its image are looked at.
_MOST_CLASSES = 32  # A plane with more values is cut in two at its middle value.


@dataclass(frozen=True)
class PredictionFile:
    """The `overlay` has its classes last. It may be lazy, and then each chunk is read as a file is.

    It comes onto the image's grid by the `placer`, or else by a `rotation` and a `Fit`.
    """

    path: Path
    overlay: Image
    image: Image
    placer: alignment.Placer | None
    rotation: int

    @classmethod
    def open(
        cls,
        path: Path,
        image: Image,
        form: Form | None,
        channels_first: bool,
        fit: Fit | None,
        before_rotation: bool,
    ) -> "PredictionFile":
        """A `fit` that the user gives overrules the transforms."""
        overlay = _with_all_classes(read_overlay(path, lazy=is_lazy(image.array)), form)
        placer = None if fit else alignment.placer_for(path, overlay, image)
        if placer is not None:
            overlay = alignment.with_classes_last(path, overlay, image, placer.placement.n_axes)
            return cls(
                path, overlay, image, replace(placer, overlay_axes=overlay.leading + "YX"), 1
            )
        overlay = alignment.with_image_axes(path, overlay, image, channels_first)
        return cls(
            path, overlay, image, None, alignment.rotation_of(path, overlay, image, before_rotation)
        )

    @property
    def kind(self) -> tuple[str, bool, bool]:
        """Files of one kind, in one job, mean the same."""
        overlay = self.overlay
        is_plane = overlay.storage.palette is None and not overlay.has_channels
        return overlay.array.dtype.name, is_plane, softness.may_be_mask(overlay)

    def verdicts(self, must_be_mask: bool) -> list[softness.Verdict]:
        """Whether it is a mask: one verdict, or one for each chunk."""
        classify = functools.partial(softness.classify, self.path, must_be_mask=must_be_mask)
        if not is_lazy(self.overlay.array):
            return [classify(replace(self.overlay, hidden=None))]
        from dask.base import compute
        from dask.delayed import delayed

        task = delayed(self._on_chunk(classify))
        return list(compute(*map(task, self._chunks().to_delayed().ravel())))

    def labels(self, numbering: ClassNumbering) -> Array:
        """The class of each pixel."""
        path, dtype = self.path, self.overlay.array.dtype
        if numbering.classes is not None:
            dtype = np.min_scalar_type(max(numbering.classes.values()))
        dtype = np.dtype({"f": np.int64, "b": np.uint8}.get(dtype.kind, dtype))

        def number(part: Image) -> Array:
            return numbering.labels(find_regions(path, part)).astype(dtype, copy=False)

        if not is_lazy(self.overlay.array):
            return number(replace(self.overlay, hidden=None))
        chunks, n_axes = self._chunks(), len(self.overlay.grid)
        options = {
            "drop_axis": list(range(n_axes, chunks.ndim)),
            "meta": np.empty((0,) * n_axes, dtype),
        }
        return chunks.map_blocks(self._on_chunk(number), **options)  # type: ignore[no-any-return]

    def _chunks(self) -> Any:
        """The lazy samples, with all the channels of a pixel in one chunk."""
        array: Any = samples(self.overlay)
        n_axes = len(self.overlay.grid)
        return array.rechunk(dict.fromkeys(range(n_axes, array.ndim), -1))

    def _on_chunk(self, function: Callable[[Image], Any]) -> Callable[[Array], Any]:
        """Make a function of an image take a chunk of samples, with no reference to the rest."""
        empty = np.empty((0,) * len(self.overlay.grid))
        bare = replace(self.overlay, array=empty, alpha=None, hidden=None)
        has_alpha = self.overlay.alpha is not None
        return lambda chunk: function(with_samples(bare, chunk, has_alpha))

    @functools.cached_property
    def scores(self) -> Array:
        """The values as numbers, with 0 where there is no data."""
        shown = self.overlay.displayed()
        scores, absent = calibrated_values(shown), shown.nodata_values()
        scores = scores if absent is None else np.where(absent, 0, scores)
        is_rgb = shown.channels == 3 and not shown.storage.is_array
        return scores[..., 0] if is_rgb and (scores == scores[..., :1]).all() else scores

    @functools.cached_property
    def extremes(self) -> tuple[float, float]:
        """The least score, and the greatest. For a softmax that is its sum."""
        scores = self.scores
        ends = np.stack([np.min(scores), np.max(scores)])
        low, high = np.asarray(ends, np.float64).tolist()
        is_counted = scores.ndim > len(self.overlay.grid) and scores.dtype.kind != "f"
        if is_counted and has_constant_sum(scores):
            total = float(scores[(0,) * (scores.ndim - 1)].sum(dtype=np.float64))
            high = max(high, total - 1)  # Rounding may have added 1 to the sum.
        return low, high

    def padding(self) -> float:
        """The share of it that is padding, if it is letterboxed."""
        size = self.overlay.plane_shape[:: -1 if self.rotation > 4 else 1]
        return 0.0 if self.placer else letterbox.padding(size, self.image.plane_shape)

    def agreements(self) -> dict[Fit, float]:
        """How well it suits the image under each fit, on the page where it varies most."""
        labels, n_leading = self._rough_labels(), len(self.image.leading)
        pages = labels.shape[:n_leading]
        index = max(np.ndindex(pages), key=lambda at: np.count_nonzero(np.diff(labels[at])))
        scaled = zip(index, pages, self.image.grid, strict=False)
        page = self.image.part(tuple(int((at + 0.5) / n * length) for at, n, length in scaled))
        step = max(page.plane_shape) // _GLANCE + 1
        pixels = np.atleast_3d(np.asarray(page.filled()[::step, ::step]))
        return letterbox.agreements(labels[index], pixels)

    def _rough_labels(self) -> Array:
        """The likeliest class at some of the pixels, whatever the values turn out to mean."""
        values, n_leading = alignment.upright(self.scores, self.rotation), len(self.image.leading)
        step = slice(None, None, max(self.overlay.plane_shape) // _GLANCE + 1)
        values = np.nan_to_num(np.asarray(values[(slice(None),) * n_leading + (step, step)]))
        if values.ndim > n_leading + 2 and softness.may_be_mask(self.overlay):
            values = np.asarray(values // 64 @ (16, 4, 1))  # Each paint is a class.
        elif values.ndim > n_leading + 2:
            is_unclaimed = (values.min() >= 0) & (values.sum(axis=-1) < values.max() / 2)
            values = np.where(is_unclaimed, -1, values.argmax(axis=-1))  # Sigmoids' background.
        elif len(np.unique(values)) > _MOST_CLASSES:
            values = values > (float(values.min()) + float(values.max())) / 2
        return np.asarray(values)

    def on_image(self, values: Any, is_exact: bool, fit: Fit) -> Any:
        """Move values from the overlay's grid to one that covers the image. It may be coarser."""
        if self.placer is not None:
            return self.placer.apply(values, is_exact, may_stay_coarse=not is_lazy(values))
        values, n_leading = alignment.upright(values, self.rotation), len(self.image.leading)
        size = values.shape[n_leading : n_leading + 2]
        window = letterbox.content_window(size, self.image.plane_shape, fit)
        return values[(slice(None),) * n_leading + window] if self.padding() else values


def _with_all_classes(overlay: Image, form: Form | None) -> Image:
    """A probability map has no alpha, whatever its writer says. A painted layer may."""
    if overlay.alpha is None or overlay.storage.palette is not None or form == "mask":
        return overlay
    array = samples(overlay)
    is_opaque = (overlay.alpha == full_scale(array.dtype)).all()
    if has_constant_sum(array) or (not is_opaque and (array.dtype.kind == "f" or form == "logits")):
        storage = replace(overlay.storage, coding="plain")
        return replace(overlay, array=array, alpha=None, hidden=None, storage=storage)
    return overlay
