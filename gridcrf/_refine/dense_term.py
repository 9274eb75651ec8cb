"""The dense term of `refine`: the classes of nearby pixels of like colour.

Mean field runs in a `DenseCRF` on a regular sample of the pixels (Krähenbühl and Koltun 2011).
Every pixel then reads the sample's marginals through that model's permutohedral filter.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Planes, channels_last
from gridcrf._models.dense import DenseCRF, Kernel
from gridcrf._models.dense.layout import Span, runs
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._regions import Region, Shape
from gridcrf.solvers._solve import solve

Coordinates = list[NDArray[np.int64]]  # Along each axis, in the whole image.

# The results of saved models depend on these.
_ITERATIONS, _SAMPLES_PER_REACH, _REACHES_IN_A_HALO = 3, 5, 3
_UNSEEN = 0.05  # Added to each class's support, so that an unseen colour favours none.
_SMALLEST_CLASS = 0.05  # Smaller shares of the surroundings get no further protection.

_PIXELS_AT_ONCE = 8000


class DenseSettings(NamedTuple):
    reach: tuple[float, ...]  # The Gaussian kernel's width in pixels, along each axis.
    bandwidth: float  # Its width in colour.
    weight: float  # The cost of a class that no similar pixel has.
    attraction: float  # The weight between nearby pixels of like colour.
    repulsion: float  # The weight between all nearby pixels, which protects thin classes.
    balance: float  # With 0 a class counts by its area nearby, and with 1 all count about equally.

    @property
    def halo(self) -> Shape:
        """The distance beyond which the kernel is negligible."""
        return tuple(math.ceil(_REACHES_IN_A_HALO * reach) for reach in self.reach)

    def sampled(self, origin: Shape, shape: Shape) -> Region:
        """The sampled pixels of a part of the image. They do not depend on how it is cut up."""
        strides = (max(1, round(reach / _SAMPLES_PER_REACH)) for reach in self.reach)
        return tuple(
            slice(min((stride // 2 - at) % stride, length - 1), None, stride)
            for stride, at, length in zip(strides, origin, shape, strict=True)
        )

    def features(self, where: Coordinates, colours: Planes) -> NDArray[np.float64]:
        """Planes of position and colour, in widths of the kernel.

        Positions count from the corner of the whole image, so that all parts share one lattice.
        """
        features = np.empty((len(where) + len(colours), *colours.shape[1:]))
        for plane, positions, reach in zip(features, np.ix_(*where), self.reach, strict=False):
            plane[...] = positions / reach
        np.divide(colours, self.bandwidth, out=features[len(where) :])
        return features


class DenseTerm(NamedTuple):
    """The sampled pixels, with their colours and unary costs."""

    settings: DenseSettings
    where: Coordinates
    colours: Planes
    costs: Planes

    def costs_at(self, where: Coordinates, colours: Planes) -> Planes:
        """For each class at some pixels: minus the weight times its share of the similar pixels."""
        settings = self.settings
        bilateral, marginals = self._near(where)._mean_field()
        splatted = bilateral.spread(marginals)
        costs = np.empty((len(self.costs), *colours.shape[1:]), np.float32)

        def fill(run: Span) -> None:
            band = (slice(*run), *[slice(None)] * (len(where) - 1))
            support = costs[:, *band]
            features = settings.features(cropped(where, band), colours[:, *band])
            bilateral.slice_at(splatted, features, support)
            support += _UNSEEN
            support *= -settings.weight / support.sum(axis=0)

        parallel_map(fill, runs(len(where[0]), max(1, _PIXELS_AT_ONCE // colours[0, 0].size)))
        return costs

    def _mean_field(self) -> tuple[Permutohedral, Planes]:
        """The bilateral filter, and (..., K) marginals that are weighted to balance the classes."""
        settings = self.settings
        features = settings.features(self.where, self.colours)
        positions = features[: len(self.where)]
        crf = DenseCRF(
            channels_last(self.costs),
            [
                Kernel(settings.attraction, math.inf, np.moveaxis(features, 0, -1), contrast=1),
                Kernel(-settings.repulsion, math.inf, np.moveaxis(positions, 0, -1), contrast=1),
            ],
        )
        found = solve(crf, "mean-field", _ITERATIONS, tol=0)
        marginals = np.asarray(found.marginals, np.float32)
        (bilateral, spatial), areas = crf._filters, np.empty_like(self.costs)
        spatial.slice_at(spatial.spread(marginals), positions, areas)
        areas /= areas.sum(axis=0)
        marginals *= channels_last((areas + _SMALLEST_CLASS) ** -settings.balance)
        return bilateral, marginals

    def _near(self, where: Coordinates) -> "DenseTerm":
        """The part of the sample that lies within a halo of some pixels."""
        window = tuple(
            slice(*own.searchsorted([theirs[0] - halo, theirs[-1] + halo + 1]))
            for own, theirs, halo in zip(self.where, where, self.settings.halo, strict=True)
        )
        colours, costs = self.colours[:, *window], self.costs[:, *window]
        return DenseTerm(self.settings, cropped(self.where, window), colours, costs)


def cropped(where: Coordinates, window: Region) -> Coordinates:
    return [positions[span] for positions, span in zip(where, window, strict=True)]
