"""Refinement of a classifier's output: a plan for the whole image, and the work on any part."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_spacing, maskable_array
from gridcrf._image.contrast import contrast_scale
from gridcrf._refine.constants import REFINE, Measures, RefineConstants
from gridcrf._refine.instances import Instances
from gridcrf._refine.measures import (
    breadth,
    doubt_and_speckle,
    object_size,
    outlines,
    sections,
)
from gridcrf._refine.voters import Voters, Voting, cropped
from gridcrf._regions import PICTURE, Region, Shape, Spacing
from gridcrf._segment.colours import ColourSpace, checked_pixels
from gridcrf._segment.planes import Grid, Labels, Planes, channels_last, pixel_axes, softmin
from gridcrf._segment.potts import (
    Settings,
    SolverChoice,
    edge_weights,
    margins,
    minimise,
    potts_model,
    total_weight,
)
from gridcrf._segment.prediction import Form, checked_layout
from gridcrf._segment.result import Segmentation
from gridcrf._segment.tiles import in_tiles, overlap, require_room

_STRIDES_ACROSS = 100  # Outlines are judged in steps of no less than this part of a breadth.
_TILE_VALUES = 1 << 22
_TILE_SIDE = 700
_SAMPLE_SIDE = 256


def refine(
    probabilities: ArrayLike,
    image: ArrayLike,
    solver: SolverChoice = None,
    *,
    spacing: ArrayLike | None = None,
    strength: float = 1.0,
    logits: bool = False,
    channels_first: bool = False,
    confidence: float | None = None,
    unknown: float | None = None,
    seed: int = 0,
) -> Segmentation:
    """Clean up a classifier's output, and snap it to the edges of the image.

    A sample of the pixels first settles its classes in a `DenseCRF`, and votes for them among
    pixels of like colour nearby. The labels then minimise a Potts model whose edges are cheap to
    cut where the image has contrast. Both are gentler when the predicted regions are thin, and
    far gentler when their outlines lie on the image's edges already.

    Parameters
    ----------
    probabilities : (h, w, K) or (h, w) array
        A channel for each class; or floats, the probability of class 1 of two; or integers, a
        mask of classes or of numbered objects. It is resized to cover the image. What a masked
        array hides is filled in.
    image : (H, W) or (H, W, C) array
        Any real dtype and range, and any number of channels.
    solver : str or solver object, optional
        As in `gridcrf.solve`. By default, graph cuts.
    spacing : (z, y, x), optional
        The size of the image's voxels, in any unit. It says that both arrays are volumes, so that
        (H, W) stands for (Z, H, W) throughout.
    strength : float
        How far the image may overrule the classifier. 0 leaves the prediction as it is.
    logits : bool
        The values are scores before the softmax or sigmoid.
    channels_first : bool
        `probabilities` has shape (K, h, w). The image always has its channels last.
    confidence : float, optional
        Between 0 and 1: the chance that a label is informed, and not a guess. By default 0.4 for
        a mask, and probabilities are taken as they are.
    unknown : int, optional
        The value in a mask that stands for no class. Those pixels are filled in.
    seed : int
        For a solver that draws random numbers.

    Returns
    -------
    Segmentation
        At the image's size. Its `labels` are 0 to K - 1, or a mask's own values.
    """
    n_axes = len(checked_spacing(spacing))
    pixels = checked_pixels(image, n_axes)
    given = maskable_array("probabilities", probabilities)
    values = checked_layout(given, np.shape(image), n_axes, channels_first)
    plan = plan_refinement(
        [(given, pixels)],
        solver,
        spacing=spacing,
        channels_first=channels_first,
        strength=strength,
        logits=logits,
        confidence=confidence,
        unknown=unknown,
        seed=seed,
    )
    return plan.refine_checked(values, pixels, (0,) * n_axes)


@dataclass(frozen=True, eq=False)
class Refinement:
    """Everything that must be the same in all parts of an image."""

    spacing: Spacing
    form: Form
    settings: Settings
    space: ColourSpace
    voting: Voting
    contrast: float
    floor: float
    smoothness: float
    edge_floor: float
    instances: Instances | None

    @property
    def classes(self) -> Labels:
        return self.form.classes

    @property
    def halo(self) -> Shape:
        """How far a part must reach beyond the pixels that are kept from it."""
        growth = self.instances.halo if self.instances else (0,) * len(self.spacing)
        return tuple(map(sum, zip(self.voting.halo, overlap(self.spacing), growth, strict=True)))

    def refine(self, probabilities: ArrayLike, image: ArrayLike, origin: Shape) -> Segmentation:
        """Refine the part of the image whose first pixel lies at `origin`."""
        pixels = checked_pixels(image, len(self.spacing))
        values = checked_layout(probabilities, pixels.shape, len(self.spacing))
        self.form.check(values)
        return self.refine_checked(values, pixels, origin)

    def refine_checked(
        self, values: NDArray[Any], pixels: NDArray[Any], origin: Shape
    ) -> Segmentation:
        result = self._in_classes(values, pixels, origin)
        if self.instances is None:
            return result
        return self.instances.numbered(
            result, values[..., 0], lambda window: self._looks(pixels[window])
        )

    def _looks(self, pixels: NDArray[Any]) -> tuple[Planes, Planes]:
        colours = self.space.planes(pixels)
        return colours, edge_weights(colours, self.contrast, self.edge_floor, self.spacing)

    def _in_classes(
        self, values: NDArray[Any], pixels: NDArray[Any], origin: Shape
    ) -> Segmentation:
        shape, classes = pixels.shape[:-1], self.form.plane_classes
        require_room(shape, len(classes))
        where = [np.arange(at, at + length) for at, length in zip(origin, shape, strict=True)]
        sample = self.voting.sample(origin, shape)
        voters = Voters(
            self.voting,
            cropped(where, sample),
            self.space.planes(pixels[sample]),
            self._costs(values, shape, sample),
        )

        def work(window: Region) -> tuple[Labels, Planes]:
            colours, weights = self._looks(pixels[window])
            costs = self._costs(values, shape, window)
            if self.voting.weight > 0:
                costs += voters.costs_at(cropped(where, window), colours)
            weights *= self.smoothness
            labels = self._label(costs, weights)
            return labels, softmin(margins(costs, weights, labels, 0.25))

        side = min(_TILE_SIDE, math.isqrt(_TILE_VALUES // len(classes)))
        labels, probabilities = in_tiles(work, Grid(shape, self.spacing), classes, side)
        return Segmentation(labels, classes, probabilities)

    def _costs(self, values: NDArray[Any], shape: Shape, window: Region) -> Planes:
        planes = self.form.read(values, shape, window)
        planes += self.floor
        return np.negative(np.log(planes, out=planes), out=planes)

    def _label(self, costs: Planes, weights: Planes) -> Labels:
        """Solve for the classes that are the cheapest somewhere, which are usually few."""
        is_cheapest = costs == costs.min(axis=0)
        present = np.flatnonzero(is_cheapest.any(axis=pixel_axes(costs)))
        start: Labels = np.zeros(costs.shape[1:], np.int32)
        for label in reversed(range(len(present))):
            np.copyto(start, label, where=is_cheapest[present[label]])
        if len(present) > 1 and self.smoothness > 0:
            crf = potts_model(costs[present], weights)
            start = minimise(crf, self.settings.solver, start, self.settings.seed).labels
        return present.take(start)


def plan_refinement(
    crops: list[tuple[NDArray[Any], NDArray[Any]]],
    solver: SolverChoice = None,
    *,
    spacing: ArrayLike | None = None,
    strength: float = 1.0,
    logits: bool = False,
    channels_first: bool = False,
    confidence: float | None = None,
    unknown: float | None = None,
    classes: ArrayLike | None = None,
    seed: int = 0,
    constants: RefineConstants = REFINE,
) -> Refinement:
    """Measure an image from some (probabilities, image) crops.

    `classes` are the values of a mask, in case the crops miss one.
    """
    settings = Settings.checked(solver, strength, seed)
    lengths = checked_spacing(spacing)
    images = [checked_pixels(image, len(lengths)) for _, image in crops]
    maps = [checked_layout(p, image.shape, len(lengths), channels_first) for p, image in crops]
    form = Form.of(maps, logits, confidence, unknown, classes, constants.confidence)
    require_room(images[0].shape[:-1], len(form.plane_classes))

    parts = list(zip(maps, images, strict=True))
    # A slice that nobody labelled would count as doubt about those that are.
    images, maps = sections(images, lengths), sections(maps, lengths, form.knows_any)
    width = min(image.shape[1] for image in images)
    pixels = np.vstack([image[:, :width] for image in images]) if images[1:] else images[0]
    space = ColourSpace.fit(pixels, constants.whitening)
    step = 1 + math.isqrt(len(pixels) * width) // _SAMPLE_SIDE
    bands = (pixels[top : top + 32] for top in range(0, len(pixels), 32 * step))
    contrast = contrast_scale(*(channels_last(space.planes(band)) for band in bands))

    zoom = math.sqrt(math.prod(images[0].shape[:2]) / math.prod(maps[0].shape[:2]))
    across = zoom * breadth(form, maps)

    stride = max(2, round(across / _STRIDES_ACROSS))
    measures = Measures(
        form.confidence is not None,
        across,
        zoom,
        *doubt_and_speckle(form, maps),
        *outlines(form, space, parts, lengths, stride),
    )
    force = constants.force_for(measures, stride)

    votes, balance = settings.strength * force.votes, force.balance
    voting = Voting(
        reach=tuple(force.reach / length for length in lengths),
        bandwidth=math.sqrt(force.bandwidth**2 + constants.grain * contrast),
        weight=votes,
        attraction=force.attraction * votes,
        repulsion=constants.repulsion * balance * votes,
        balance=balance,
    )
    # The constants are for pictures, so a voxel is held as firmly as a pixel is.
    firmness = total_weight(PICTURE) / total_weight(lengths)
    instances = None
    if form.is_numbered:
        size = zoom * object_size(maps)
        instances = Instances(
            form.classes,
            lengths,
            settings,
            reach=float(np.clip(size / 2, *constants.growth)),
            slack=max(constants.slack * size, 2),
            colour=constants.own_colour * settings.strength,
            smoothness=constants.border * settings.strength * firmness,
        )
    return Refinement(
        lengths,
        form,
        settings,
        space,
        voting,
        contrast,
        floor=max(force.floor * min(settings.strength, 1), 1e-20),
        smoothness=settings.strength * force.smoothness * firmness,
        edge_floor=force.edge_floor,
        instances=instances,
    )
