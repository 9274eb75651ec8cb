"""Setting up the field of `refine` for one image, from the whole of it or from some crops."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._image.colour import ColourTransform
from gridcrf._labels.potts import SolverSettings, total_weight
from gridcrf._labels.prediction import PredictionReader, ReadingOptions
from gridcrf._labels.reporter import Reporter
from gridcrf._labels.tiled import require_room
from gridcrf._refine import measures
from gridcrf._refine.dense_term import DenseSettings
from gridcrf._refine.field import RefineField
from gridcrf._refine.instances import ObjectNumbering
from gridcrf._refine.parameters import FieldParameters, Rule, shipped_regression
from gridcrf._regions import PICTURE, Spacing

Crop = tuple[NDArray[Any], NDArray[Any]]  # A (..., K) map with its finite (..., C) pixels.

MASK_CONFIDENCE = 0.4  # The documented default.
_GROWTH = (8, 32)  # A numbered object may grow by half the typical size, within these limits.


def plan_refinement(
    crops: list[Crop],
    spacing: Spacing,
    options: ReadingOptions,
    settings: SolverSettings,
    mask_values: ArrayLike | None = None,
    rule: Rule | None = None,
) -> RefineField:
    """Measure a prediction on some crops, and set the field's parameters from that.

    `mask_values` are all the values of a mask, in case the crops miss some.
    """
    reader = PredictionReader.of([crop[0] for crop in crops], options, MASK_CONFIDENCE, mask_values)
    require_room(crops[0][1].shape[:-1], len(reader.plane_classes))
    survey = PredictionSurvey.of(crops, spacing, reader, settings.reporter)
    settings.reporter.advance(0.1)
    return survey.field((rule or shipped_regression().parameters)(survey.measures), settings)


class PredictionSurvey(NamedTuple):
    """What is known of a prediction and its image, before any parameter is chosen."""

    spacing: Spacing
    reader: PredictionReader
    transform: ColourTransform
    measures: measures.Measures
    object_size: float | None  # In pixels, for a mask of numbered objects.

    @classmethod
    def of(
        cls, crops: list[Crop], spacing: Spacing, reader: PredictionReader, reporter: Reporter
    ) -> "PredictionSurvey":
        reporter.pulse()
        maps, images = map(list, zip(*crops, strict=True))
        # A slice that nobody labelled is left out, since it would count as doubt.
        maps = measures.sections(maps, spacing, reader.knows_any)
        images = measures.sections(images, spacing)
        transform, contrast = measures.colour_statistics(images)
        zoom = math.sqrt(math.prod(images[0].shape[:2]) / math.prod(maps[0].shape[:2]))
        breadth = zoom * measures.breadth(reader, maps, reporter)
        stride = measures.stride_for(breadth)
        found = measures.Measures(
            reader.confidence is not None,
            breadth,
            zoom,
            contrast,
            *measures.doubt_and_speckle(reader, maps),
            *measures.outline_measures(reader, transform, crops, spacing, stride),
        )
        size = zoom * measures.object_size(maps) if reader.is_numbered else None
        return cls(spacing, reader, transform, found, size)

    def field(self, chosen: FieldParameters, settings: SolverSettings) -> RefineField:
        spacing, strength = self.spacing, settings.strength
        weight = strength * chosen.dense_weight
        dense = DenseSettings(
            reach=tuple(chosen.reach / length for length in spacing),
            bandwidth=chosen.bandwidth,
            weight=weight,
            attraction=chosen.attraction * weight,
            repulsion=chosen.repulsion * weight,
            balance=chosen.balance,
        )
        # The parameters are for pictures, so a voxel's edges are scaled to weigh as a pixel's do.
        per_edge = strength * total_weight(PICTURE) / total_weight(spacing)
        numbering = None
        if self.object_size is not None:
            numbering = ObjectNumbering(
                self.reader.classes,
                spacing,
                settings,
                reach=float(np.clip(self.object_size / 2, *_GROWTH)),
                slack=max(chosen.slack * self.object_size, 2),
                colour=chosen.own_colour * strength,
                smoothness=chosen.border * per_edge,
            )
        return RefineField(
            spacing,
            self.reader,
            settings,
            self.transform,
            dense,
            contrast=chosen.contrast,
            floor=max(chosen.floor * min(strength, 1), 1e-20),
            smoothness=chosen.smoothness * per_edge,
            edge_floor=chosen.edge_floor,
            numbering=numbering,
        )
