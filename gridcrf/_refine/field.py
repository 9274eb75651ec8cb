"""The field of `refine`, built and solved on any part of an image. `api.py` states its energy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._image.colour import ColourTransform
from gridcrf._image.planes import Planes
from gridcrf._image.resampling import Grid
from gridcrf._labels.potts import SolverSettings, margins, potts_model, potts_weights
from gridcrf._labels.prediction import PredictionReader
from gridcrf._labels.probabilities import Labels, cheapest_labels, labels_in_use, softmin
from gridcrf._labels.result import Segmentation
from gridcrf._labels.tiled import label_in_tiles, potts_halo, require_room
from gridcrf._refine.dense_term import DenseSettings, DenseTerm, cropped
from gridcrf._refine.instances import ObjectNumbering
from gridcrf._refine.many_classes import coarse_to_fine_labels
from gridcrf._regions import Region, Shape, Spacing, shape_of, whole

_TILE_VALUES = 1 << 22  # Pixels times classes.
_TILE_SIDE = 700
_PATCH = 0.25  # The share of a pixel's edges that counts in its probabilities.


@dataclass(frozen=True, eq=False)
class RefineField:
    """All the parameters of the field. They are the same in every part of an image."""

    spacing: Spacing
    reader: PredictionReader
    settings: SolverSettings
    transform: ColourTransform
    dense: DenseSettings
    contrast: float  # The scale of the squared colour differences between neighbours.
    floor: float
    smoothness: float
    edge_floor: float
    numbering: ObjectNumbering | None  # For a mask of numbered objects.

    @property
    def halo(self) -> Shape:
        """How far a part must reach beyond the pixels that are kept from it."""
        growth = self.numbering.halo if self.numbering else (0,) * len(self.spacing)
        return tuple(map(sum, zip(self.dense.halo, potts_halo(self.spacing), growth, strict=True)))

    def solve(self, values: NDArray[Any], pixels: NDArray[Any], origin: Shape) -> Segmentation:
        """Refine a (..., K) map of the (..., C) pixels that start at `origin` in the image."""
        result = self._classes(values, pixels, origin)
        if self.numbering is None:
            return result
        return self.numbering.apply(
            result, values[..., 0], lambda window: self._appearance(pixels[window])
        )

    def _classes(self, values: NDArray[Any], pixels: NDArray[Any], origin: Shape) -> Segmentation:
        shape, classes = pixels.shape[:-1], self.reader.plane_classes
        require_room(shape, len(classes))
        where = [np.arange(at, at + length) for at, length in zip(origin, shape, strict=True)]
        sample = self.dense.sampled(origin, shape)
        dense_term = DenseTerm(
            self.dense,
            cropped(where, sample),
            self.transform.planes(pixels[sample]),
            self._classifier_costs(values, shape, sample),
        )

        def work(window: Region) -> tuple[Labels, Planes]:
            colours, weights = self._appearance(pixels[window])
            costs = np.empty((len(classes), *colours.shape[1:]), np.float32)
            _fill_by_bands(
                costs, window, lambda band, _: self._classifier_costs(values, shape, band)
            )
            if self.dense.weight > 0:
                costs += dense_term.costs_at(cropped(where, window), colours)
            weights *= self.smoothness
            corner = tuple(at + span.start for at, span in zip(origin, window, strict=True))
            labels = self._minimise(costs, weights, whole(shape_of(window), corner))
            planes = margins(costs, weights, labels, _PATCH)
            _fill_by_bands(planes, window, lambda _, own: softmin(own))
            return labels, planes

        side = min(_TILE_SIDE, math.isqrt(_TILE_VALUES // len(classes)))
        grid = Grid(shape, self.spacing)
        return label_in_tiles(work, grid, classes, side, self.settings.reporter)

    def _appearance(self, pixels: NDArray[Any]) -> tuple[Planes, Planes]:
        """The colour planes, and the contrast of each edge."""
        colours = self.transform.planes(pixels)
        return colours, potts_weights(colours, self.contrast, self.edge_floor, self.spacing)

    def _classifier_costs(self, values: NDArray[Any], shape: Shape, window: Region) -> Planes:
        planes = self.reader.read(values, shape, window)
        planes += self.floor
        return np.negative(np.log(planes, out=planes), out=planes)

    def _minimise(self, costs: Planes, weights: Planes, region: Region) -> Labels:
        """Solve for only the classes that are the cheapest somewhere, which are usually few."""
        cheapest = cheapest_labels(costs)
        present, labels = labels_in_use(cheapest)
        if len(present) == 1 or self.smoothness == 0:
            return cheapest
        if len(present) > 2 and self.settings.solver is None:
            self.settings.reporter.pulse()
            return coarse_to_fine_labels(costs, weights, cheapest, region, self.spacing)
        crf = potts_model(costs[present], weights)
        return present.take(self.settings.minimise(crf, labels).labels)


def _fill_by_bands(
    planes: Planes, window: Region, work: Callable[[Region, Planes], Planes]
) -> None:
    """Replace each band of a window's planes, in parallel. `work` gets its place and its values."""

    def fill(band: tuple[int, int]) -> None:
        top, own = window[0].start, planes[:, slice(*band)]
        own[...] = work((slice(top + band[0], top + band[1]), *window[1:]), own)

    parallel_map(fill, row_bands(planes.shape[1], planes[:, 0].size))
