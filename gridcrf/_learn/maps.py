"""Another model's output as features: at the image's size, and beside what `refine` makes of it."""

from typing import NamedTuple

import numpy as np

from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.prediction import ReadingOptions
from gridcrf._learn.format_2 import OneRoundOfCuts, format_2_rule
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Source
from gridcrf._refine.field import RefineField
from gridcrf._refine.parameters import Regression
from gridcrf._refine.plan import plan_refinement
from gridcrf._regions import Shape


class Refiner(NamedTuple):
    """`refine` as a model was fitted with it. Later tuning of `refine` does not reach the model."""

    strength: float
    regression: Regression | None  # None for a model that was first saved in format 2.

    def field_for(self, source: Source, geometry: Geometry, factor: float = 1) -> RefineField:
        assert source.own is not None
        solver = None if self.regression else OneRoundOfCuts()
        return plan_refinement(
            [(source.own, source.image)],
            geometry.spacing,
            ReadingOptions(sigmoids=False),  # The model learns what each channel means.
            SolverSettings.checked(solver, factor * self.strength, seed=0),
            rule=self.regression.parameters if self.regression else format_2_rule,
        )


def with_features(source: Source, field: RefineField | None, origin: Shape | None = None) -> Source:
    """`source` with the map's K probabilities for each pixel, and then K refined ones."""
    assert source.own is not None
    planes = np.moveaxis(source.own, -1, 0)
    if len(planes) == 1:
        planes = np.concatenate([1 - planes, planes])
    if planes.shape[1:] != source.shape:
        planes = Resampler.spanning(source.shape, planes.shape[1:]).linear(planes)
    if field:
        found = field.solve(source.own, source.image, origin or (0,) * len(source.shape))
        planes = np.concatenate([planes, np.moveaxis(found.probabilities, -1, 0)])
    return source._replace(own=np.moveaxis(planes, 0, -1))
