"""Setting up the field of `refine` for one image, from the whole of it or from some crops."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._image.colour import ColourTransform
from gridcrf._image.contrast import contrast_scale
from gridcrf._image.planes import channels_last
from gridcrf._labels.potts import SolverSettings, total_weight
from gridcrf._labels.prediction import PredictionReader, ReadingOptions
from gridcrf._labels.tiled import require_room
from gridcrf._refine import measures
from gridcrf._refine.dense_term import DenseSettings
from gridcrf._refine.field import RefineField
from gridcrf._refine.instances import ObjectNumbering
from gridcrf._refine.parameters import REFINE, RefineConstants
from gridcrf._regions import PICTURE, Spacing

_CONTRAST_SIDE = 256  # The contrast is measured on about as many pixels as a square of this side.
_BAND_ROWS = 32


def plan_refinement(
    crops: list[tuple[NDArray[Any], NDArray[Any]]],
    spacing: Spacing,
    options: ReadingOptions,
    settings: SolverSettings,
    mask_values: ArrayLike | None = None,
    constants: RefineConstants = REFINE,
) -> RefineField:
    """Measure a prediction on some crops, each a (..., K) map with its finite (..., C) pixels.

    `mask_values` are all the values of a mask, in case the crops miss some.
    """
    strength = settings.strength
    maps, images = map(list, zip(*crops, strict=True))
    reader = PredictionReader.of(maps, options, constants.confidence, mask_values)
    require_room(images[0].shape[:-1], len(reader.plane_classes))
    settings.reporter.pulse()

    # A slice that nobody labelled is left out, since it would count as doubt.
    maps = measures.sections(maps, spacing, reader.knows_any)
    images = measures.sections(images, spacing)
    transform, contrast = _colour_statistics(images, constants.whitening)
    zoom = math.sqrt(math.prod(images[0].shape[:2]) / math.prod(maps[0].shape[:2]))
    breadth = zoom * measures.breadth(reader, maps, settings.reporter)
    found = measures.Measures(
        reader.confidence is not None,
        breadth,
        zoom,
        *measures.doubt_and_speckle(reader, maps),
        *measures.outline_measures(reader, transform, crops, spacing, constants.stride(breadth)),
    )
    chosen = constants.parameters(found)
    settings.reporter.advance(0.1)

    weight = strength * chosen.dense_weight
    dense = DenseSettings(
        reach=tuple(chosen.reach / length for length in spacing),
        bandwidth=math.sqrt(chosen.bandwidth**2 + constants.grain * contrast),
        weight=weight,
        attraction=chosen.attraction * weight,
        repulsion=constants.repulsion * chosen.balance * weight,
        balance=chosen.balance,
        constants=constants,
    )
    # The constants are for pictures, so a voxel's edges are scaled to weigh as much as a pixel's.
    per_edge = total_weight(PICTURE) / total_weight(spacing)
    numbering = None
    if reader.is_numbered:
        size = zoom * measures.object_size(maps)
        numbering = ObjectNumbering(
            reader.classes,
            spacing,
            settings,
            reach=float(np.clip(size / 2, constants.least_growth, constants.most_growth)),
            slack=max(constants.slack * size, 2),
            colour=constants.own_colour * strength,
            smoothness=constants.border * strength * per_edge,
        )
    return RefineField(
        spacing,
        reader,
        settings,
        transform,
        dense,
        contrast,
        floor=max(chosen.floor * min(strength, 1), 1e-20),
        smoothness=strength * chosen.smoothness * per_edge,
        edge_floor=chosen.edge_floor,
        patch=constants.patch,
        numbering=numbering,
    )


def _colour_statistics(
    pictures: list[NDArray[Any]], whitening: float
) -> tuple[ColourTransform, float]:
    """The colour transform of some pictures, and their contrast under it."""
    width = min(picture.shape[1] for picture in pictures)
    pixels = np.vstack([each[:, :width] for each in pictures]) if pictures[1:] else pictures[0]
    transform = ColourTransform.whitened(pixels, whitening)
    step = _BAND_ROWS * (1 + math.isqrt(len(pixels) * width) // _CONTRAST_SIDE)
    bands = (pixels[top : top + _BAND_ROWS] for top in range(0, len(pixels), step))
    return transform, contrast_scale(*(channels_last(transform.planes(band)) for band in bands))
