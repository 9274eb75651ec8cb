"""Drawing a fixed number of pixels from a training set of any size, in two passes over it."""

from typing import NamedTuple

import numpy as np

from gridcrf._checks import ArgumentError, Progress, require_memory
from gridcrf._image.contrast import mean_contrast
from gridcrf._learn.colours import Colours, ColourSurvey
from gridcrf._learn.exposure import ClassLevels
from gridcrf._learn.inputs import Array, Labelled, class_indices
from gridcrf._learn.logistic import Matrix
from gridcrf._learn.unary import Rows
from gridcrf._learn.views import View, view_of
from gridcrf._regions import Region, Shape, tiles, whole

MOST_LEARNED_CLASSES = 256

_FEWEST_DRAWS = 16  # of any class
_LEAST_CONTRAST = 1e-6
_GRAINY = np.s_[7::8]  # More are no more robust, and blur classes that differ only in grain.


class Survey(NamedTuple):
    classes: Array  # (K,), sorted
    counts: Array  # (K,) pixels
    colours: Colours


class Site(NamedTuple):
    """A tile from which pixels were drawn."""

    image: int
    tile: Region
    pixels: tuple[Array, ...]  # their places in the tile


class Sample(NamedTuple):
    rows: Rows
    folds: Array  # (N,)
    sites: list[Site]
    contrast_scales: Array  # for each of the guides


def survey(data: Labelled, match_exposure: bool | None, progress: Progress) -> Survey:
    colours, counts, dtypes = ColourSurvey(match_exposure), dict[float, int](), set()
    for index, (source, mask) in enumerate(data):
        levels = ClassLevels.of(source.image, mask, data.is_known(mask))
        colours.add(source.image, f"images[{index}]", levels)
        dtypes.add(mask.dtype)
        values, areas = np.unique(np.ma.compressed(mask), return_counts=True)
        known = data.is_known(values)
        for value, area in zip(values[known].tolist(), areas[known].tolist(), strict=True):
            if not float(value).is_integer():
                raise ArgumentError(f"masks[{index}]", f"must hold whole numbers, got {value}")
            counts[value] = counts.get(value, 0) + area
            if len(counts) > MOST_LEARNED_CLASSES:
                raise ArgumentError(
                    "masks",
                    f"must have at most {MOST_LEARNED_CLASSES} classes, but masks[{index}] brings "
                    "more: is it an image, or does it number objects instead of classes?",
                )
        progress(index + 1, len(data))
    if len(counts) < 2:
        raise ArgumentError(
            "masks", f"must have at least two classes that are not ignored, got {sorted(counts)}"
        )
    classes, totals = zip(*sorted(counts.items()), strict=True)
    return Survey(np.array(classes, np.result_type(*dtypes)), np.array(totals), colours.colours())


def fold_of(
    pixels: tuple[Array, ...], shape: Shape, image: int, n_images: int, n_folds: int
) -> Array:
    """Folds are whole images if there are enough, and else squares of a 4 x 4 board on each.

    A volume's slices share the board, since each is nearly a copy of the next.
    """
    down, across = (4 * at // length for at, length in zip(pixels[-2:], shape[-2:], strict=True))
    square = across + (n_folds // 2) * down
    return (image + square * (n_images < n_folds)) % n_folds  # type: ignore[no-any-return]


def open_image(data: Labelled, index: int, found: Survey) -> tuple[View, Array]:
    source, mask = data[index]
    return view_of(source, found.colours, data.features, data.geometry, f"images[{index}]"), mask


def chosen_ranks(
    counts: Array, balance: float, limit: int, rng: np.random.Generator
) -> list[Array]:
    """Which of each class's pixels to draw, spread evenly. A rare class's may be drawn again."""
    shares = counts ** (1.0 - balance)
    quotas = shares * min(limit / shares.sum(), counts.max() / shares.max())
    return [
        np.minimum(((np.arange(quota) + rng.random(quota)) * count / quota).astype(int), count - 1)
        for count, quota in zip(
            counts, np.maximum(quotas.round(), _FEWEST_DRAWS).astype(int), strict=True
        )
    ]


def draw(
    data: Labelled,
    found: Survey,
    ranks: list[Array],
    n_folds: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Sample:
    """The features of the pixels that `chosen_ranks` names, counting through the set in order."""
    passed = np.zeros(len(ranks), int)
    rows: list[Matrix] = []
    labels, folds, sites, contrasts = [], [], [], []
    for index in range(len(data)):
        view, mask = open_image(data, index, found)
        for tile in tiles(whole(mask.shape), data.geometry.tile):
            truth = class_indices(mask[tile], found.classes)
            pixels = take(truth, ranks, passed)
            if not len(pixels[0]):
                continue
            rows.append(_features_at(pixels, view, tile, rng))
            if len(rows) == 1:
                require_memory(8 * rows[0].shape[1] * sum(map(len, ranks)), "max_samples pixels")
            check_feature_count(rows[-1].shape[1], rows[0].shape[1], f"images[{index}]")
            in_image = tuple(at + span.start for at, span in zip(pixels, tile, strict=True))
            labels.append(truth[pixels])
            folds.append(fold_of(in_image, mask.shape, index, len(data), n_folds))
            sites.append(Site(index, tile, pixels))
            contrasts.append(list(map(mean_contrast, view.guides(tile))))
        progress(index + 1, len(data))
    scales = np.maximum(2 * np.mean(contrasts, axis=0, dtype=np.float64), _LEAST_CONTRAST)
    images = np.repeat([site.image for site in sites], list(map(len, labels)))
    drawn = Rows(np.concatenate(rows), np.concatenate(labels), images)
    return Sample(drawn, np.concatenate(folds), sites, scales)


def check_feature_count(count: int, expected: int, name: str) -> None:
    if count != expected:
        raise ArgumentError(
            name, f"must have {expected} features, as the first training image has, got {count}"
        )


def _features_at(
    pixels: tuple[Array, ...], view: View, tile: Region, rng: np.random.Generator
) -> Matrix:
    """Some come from a grainier copy, or the unary would take a noisier image for a new texture."""
    rows = np.stack([plane[pixels] for plane in view.features(tile)], axis=1)
    if view.source.own is None:
        some = tuple(at[_GRAINY] for at in pixels)
        rows[_GRAINY] = np.stack([plane[some] for plane in view.features(tile, rng)], axis=1)
    return rows


def take(truth: Array, ranks: list[Array], passed: Array) -> tuple[Array, ...]:
    """The chosen pixels of one tile. `passed` counts each class's pixels so far, and is updated."""
    taken = []
    for label, chosen in enumerate(ranks):
        members = np.flatnonzero(truth == label)
        first, last = np.searchsorted(chosen, [passed[label], passed[label] + len(members)])
        taken.append(members[chosen[first:last] - passed[label]])
        passed[label] += len(members)
    return np.unravel_index(np.concatenate(taken), truth.shape)
