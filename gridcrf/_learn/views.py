"""What the model sees of an image: features for the unary, and affinities for the edges."""

from typing import NamedTuple

import numpy as np

from gridcrf._image.blur import Plane, blur
from gridcrf._image.contrast import contrast_weights
from gridcrf._image.resampling import block_means
from gridcrf._learn.colours import Colours
from gridcrf._learn.features import multiscale_features, reach
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Array, Source, network_of
from gridcrf._regions import Region, Shape, grown, steps_for, whole, within

_LEAST_PROBABILITY = 1e-6
_EDGE_COMPONENTS = 3
_GRAIN = (0.5, 1.5)  # in median differences between neighbours
_WIDTHS = (0.25, 2.0)  # of the affinities, in units of the usual contrast
FINE_AFFINITIES, COARSE_AFFINITIES = 1 + 2 * len(_WIDTHS), 1 + len(_WIDTHS)


class Guides(NamedTuple):
    """Three (..., N) versions of a piece of an image, whose edges the boundaries should follow."""

    sharp: Plane
    smooth: Plane
    cells: Plane

    def fine_affinities(self, scales: Array, part: Region, n_directions: int) -> Plane:
        return _affinities([self.sharp[part], self.smooth[part]], scales[:2], n_directions)

    def coarse_affinities(self, scales: Array) -> Plane:
        return _affinities([self.cells], scales[2:], self.cells.ndim - 1)


class View(NamedTuple):
    """An image, or a chunk of one, in the terms of a model. Regions refer to the whole image."""

    source: Source
    colours: Colours  # adapted to the image
    takes_logs: bool
    geometry: Geometry
    origin: Shape | None = None

    @property
    def extent(self) -> Region:
        return whole(self.source.shape, self.origin)

    def features(self, tile: Region, grain: np.random.Generator | None = None) -> list[Plane]:
        """With `grain`, the multi-scale features are those of a noisier copy of the image."""
        if self.source.own is None:
            outer = grown(tile, reach(self.geometry), self.extent)
            components = self._components(outer, self.colours)
            if grain:
                _add_grain(components, grain)
            return multiscale_features(components, within(outer, tile), self.geometry)
        own = self.source.own[within(self.extent, tile)]
        planes = np.moveaxis(own, -1, 0).astype(np.float32, order="C")
        return list(np.log(np.maximum(planes, _LEAST_PROBABILITY)) if self.takes_logs else planes)

    def guides(self, region: Region) -> Guides:
        leading = self.colours._replace(axes=self.colours.axes[:_EDGE_COMPONENTS])
        sharp = self._components(region, leading)
        smooth = blur(sharp, steps_for(1, self.geometry.spacing, least=0))
        versions = sharp, smooth, block_means(sharp, region, self.geometry.cell)
        return Guides(*(np.moveaxis(planes, 0, -1) for planes in versions))

    def _components(self, region: Region, colours: Colours) -> Plane:
        return colours.components(self.source.image[within(self.extent, region)])


def view_of(
    source: Source,
    colours: Colours,
    features: object,
    geometry: Geometry,
    name: str,
    adapted: Colours | None = None,
) -> View:
    """A chunk comes with the colours that were `adapted` to its whole image."""
    image = colours.matched(source.image, name)
    takes_logs = features == "probabilities" or network_of(features) is not None
    return View(Source(image, source.own), adapted or colours.adapted(image), takes_logs, geometry)


def _add_grain(components: Plane, rng: np.random.Generator) -> None:
    """Noise of about the level that each plane has already."""
    factor = rng.uniform(*_GRAIN)
    for plane in components:
        level = np.median(abs(np.diff(plane))) if plane.shape[-1] > 1 else 0
        plane += np.float32(factor * level) * rng.standard_normal(plane.shape, np.float32)


def _affinities(guides: list[Plane], scales: Array, n_directions: int) -> Plane:
    """(B, D, ...): a constant, then each guide's likeness across the edges at each width."""
    likenesses = [
        contrast_weights(guide, float(scale) * width, 2 * n_directions)
        for guide, scale in zip(guides, scales, strict=True)
        for width in _WIDTHS
    ]
    return np.stack([np.ones_like(likenesses[0]), *likenesses])
