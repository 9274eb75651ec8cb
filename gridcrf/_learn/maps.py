"""Another model's output as features: at the image's size, and beside what `refine` makes of it."""

import numpy as np

from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Source
from gridcrf._refine.refinement import Refinement, plan_refinement
from gridcrf._regions import Shape
from gridcrf._segment.places import Places


def refinement_of(source: Source, geometry: Geometry, strength: float) -> Refinement:
    assert source.own is not None
    spacing = geometry.spacing if geometry.n_axes > 2 else None
    return plan_refinement([(source.own, source.image)], spacing=spacing, strength=strength)


def with_features(
    source: Source, refinement: Refinement | None, origin: Shape | None = None
) -> Source:
    """`source` with the map's K probabilities for each pixel, and then K refined ones."""
    assert source.own is not None
    planes = np.moveaxis(source.own, -1, 0)
    if len(planes) == 1:
        planes = np.concatenate([1 - planes, planes])
    if planes.shape[1:] != source.shape:
        planes = Places.spanning(source.shape, planes.shape[1:]).interpolate(planes)
    if refinement:
        found = refinement.refine(source.own, source.image, origin or (0,) * len(source.shape))
        planes = np.concatenate([planes, np.moveaxis(found.probabilities, -1, 0)])
    return source._replace(own=np.moveaxis(planes, 0, -1))
