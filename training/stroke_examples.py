"""Pictures and volumes with one object each, on which the stroke model is trained."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import remove_small_holes

import sam_objects
import volume_cases
from click_cases import click_sets
from segmentation_cases import UNSCORED, isbi_slices, msrc_photos, read

Generator = np.random.Generator


class Example(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # The object's share of each pixel, or NaN where nobody knows.
    spacing: tuple[float, ...] = (1.0, 1.0)


def _truth(inside: np.ndarray, is_unscored: np.ndarray | bool = False) -> np.ndarray:
    return np.where(is_unscored, np.nan, inside).astype(np.float32)


class Pictures:
    """Draws an example of a given shape. The pictures that benchmarks score are left out."""

    def __init__(self, data: Path) -> None:
        cases = [case for cases in click_sets(data, "train").values() for case in cases]
        self._drawn = [Example(c.image, _truth(c.truth == 1, c.truth == UNSCORED)) for c in cases]
        self._scenes = list(msrc_photos(data, "train"))
        photos = {path: read(path, "RGB") for path in sam_objects.photos(data)}
        self._by_sam = [(photos[p], each) for p in photos for each in sam_objects.objects_in(p)]
        self._prominence = [_prominence(logits > 0) for _, logits in self._by_sam]
        self._cells = [
            (read(path, "RGB"), read(data / "nuclei/numbers" / path.name))
            for path in sorted(data.glob("nuclei/images/*"))
            if int(path.stem) < 500
        ]
        self._tissue = [
            (c.image, ndimage.label(c.truth == 0)[0]) for c in isbi_slices(data, range(10))
        ]

    def draw(self, shape: tuple[int, int], rng: Generator) -> Example:
        sources: dict[Callable[[Generator], Example], float] = {
            self._from_sam: 0.38,
            self._from_people: 0.16,
            self._from_scene: 0.14,
            self._pasted: 0.16,
            self._from_microscope: 0.07,
            _drawing: 0.06,
            _mosaic: 0.03,
        }
        while True:
            source = rng.choice(list(sources), p=list(sources.values()))
            image, truth, _ = _framed(source(rng), shape, rng)
            if (truth > 0.5).mean() > 0.002 and (truth < 0.5).mean() > 0.1:
                is_photo = source in (self._from_sam, self._from_people, self._pasted)
                if is_photo and rng.random() < 0.3:
                    image = _dressed(image, truth, rng)
                return Example(_altered(image, rng), truth)

    def _from_people(self, rng: Generator) -> Example:
        return _any(self._drawn, rng)

    def _from_sam(self, rng: Generator) -> Example:
        image, logits = _any(self._by_sam, rng, self._prominence)
        inside = remove_small_holes(logits > 0, max_size=int(0.03 * np.sum(logits > 0)))
        logits = np.where(inside, np.abs(logits), logits)  # A reflection is part of the object.
        return Example(image, _truth(cv2.resize(logits, image.shape[1::-1]) > 0))

    def _from_scene(self, rng: Generator) -> Example:
        """The largest region of a class, which may be sky or grass. Or all of that class."""
        image, classes, *_ = _any(self._scenes, rng)
        sizes = np.bincount(classes[classes > 0])
        chosen = rng.choice(np.flatnonzero(sizes > 0.02 * sizes.sum()))
        if rng.random() < 0.3:
            return Example(image, _truth(classes == chosen, classes == UNSCORED))
        parts, _ = ndimage.label(classes == chosen, np.ones((3, 3)))
        largest = parts == np.bincount(parts[parts > 0]).argmax()
        return Example(image, _truth(largest, (classes == UNSCORED) | ((parts > 0) & ~largest)))

    def _pasted(self, rng: Generator) -> Example:
        image, truth, _ = (self._from_people if rng.random() < 0.5 else self._from_sam)(rng)
        truth = np.nan_to_num(truth)
        backdrop = cv2.resize(_any(self._by_sam, rng)[0], image.shape[1::-1])
        alpha = cv2.GaussianBlur(truth, None, rng.uniform(0.5, 1.5))
        return Example(cv2.blendLinear(image, backdrop, alpha, 1 - alpha), truth)

    def _from_microscope(self, rng: Generator) -> Example:
        """One cell or a few, among their like."""
        image, numbers = _any(self._cells if rng.random() < 0.7 else self._tissue, rng)
        inside = numbers == rng.choice(numbers[numbers > 0])
        reach = max(16, np.sqrt(inside.sum()) * rng.uniform(1.2, 6))
        middle = np.argwhere(inside).mean(axis=0) + rng.uniform(-0.4, 0.4, 2) * reach
        window = tuple(slice(max(0, int(at - reach)), int(at + reach)) for at in middle)
        others = rng.choice(numbers[window][numbers[window] > 0], rng.choice([0, 0, 1, 2]))
        return Example(image[window], _truth(inside[window] | np.isin(numbers[window], others)))


def _prominence(inside: np.ndarray) -> float:
    """People cut out what is large and near the middle."""
    off_centre = np.argwhere(inside).mean(axis=0) / inside.shape - 0.5
    return min(inside.mean(), 0.1) ** 0.7 * np.exp(-20 * (off_centre**2).sum())


def _any(items: list, rng: Generator, weights: list | None = None):
    return items[rng.choice(len(items), p=weights and np.divide(weights, sum(weights)))]


def _drawing(rng: Generator) -> Example:
    """Flat shapes under noise. Some have the object's colour, and some are behind it."""
    shapes = np.zeros((150, 200), np.uint8)
    count = rng.choice([1, 1, 2, 3, 6])
    for number in range(1, count + 1):
        middle, sides = rng.uniform(0.15, 0.85, 2) * (200, 150), rng.uniform(8, 130, 2)
        frame, kind = (middle, sides, rng.choice([0, rng.uniform(0, 180)])), rng.integers(4)
        if kind < 2:
            cv2.ellipse(shapes, frame, number, -1 if rng.random() < 0.85 else 8)
        else:
            corners = cv2.boxPoints(frame) + (kind == 3) * rng.normal(0, 25, (4, 2))
            cv2.fillPoly(shapes, [corners.astype(np.int32)], number)
    colours = rng.uniform(40, 215, (count + 1, rng.choice([1, 3])))
    is_twin = (rng.random(count + 1) < 0.3) & (np.arange(count + 1) > 0)
    colours[is_twin] = colours[-1]
    parts, _ = ndimage.label(is_twin[shapes] | (shapes == count))
    inside = np.isin(parts, parts[shapes == count]) | (is_twin[shapes] & (rng.random() < 0.5))
    return Example(_painted(shapes, colours, rng), _truth(inside))


def _mosaic(rng: Generator) -> Example:
    """One of the tiles that fill a picture, where none is the background."""
    centres = rng.uniform(0, (150, 200), (rng.choice([2, 2, 3, 8, 30]), 2))
    tiles = (
        np.square(np.indices((150, 200)).T[..., None, :] - centres).sum(axis=-1).argmin(axis=-1).T
    )
    colours = rng.uniform(40, 215, (len(centres), rng.choice([1, 3])))
    if rng.random() < 0.15:  # Only the strokes tell where the tiles are.
        return Example(np.zeros((*tiles.shape, 1), np.float32), _truth(tiles == 0))
    return Example(_painted(tiles, colours, rng), _truth(tiles == 0))


def _painted(regions: np.ndarray, colours: np.ndarray, rng: Generator) -> np.ndarray:
    """Each region in its colour, under noise. Sometimes they differ only in their noise."""
    noise = np.full(
        len(colours), rng.choice([0, 0.05, 0.2, 0.5]) * abs(colours[-1] - colours[0]).mean()
    )
    if rng.random() < 0.12:
        colours, noise = 0 * colours + 128, rng.permutation(np.geomspace(6, 30, len(colours)))
    image = (
        colours[regions] + rng.choice([0, 0, 40]) * np.linspace(-1, 1, regions.shape[1])[:, None]
    )
    return np.float32(rng.normal(image, noise[regions, None]))


def _framed(example: Example, shape: tuple[int, int], rng: Generator) -> Example:
    """Cropped, mostly beside the object, then turned, mirrored and stretched to `shape`."""
    image, truth, _ = example
    window, zoom = [], rng.choice([0.2, 0.6, 0.9])
    for axis, length in enumerate(truth.shape):
        held = np.flatnonzero((truth > 0.5).any(axis=1 - axis))
        room = np.array([held[0], length - 1 - held[-1]] if len(held) else [0, 0])
        cut = (room * rng.uniform(0, zoom, 2) + length * rng.choice([0, 0, 0, 0.08], 2)).astype(int)
        window.append(slice(cut[0], max(cut[0] + 1, length - cut[1])))
    image, truth = image[*window], truth[*window]
    if (truth.shape[0] * rng.uniform(0.7, 1.4) > truth.shape[1]) != (shape[0] > shape[1]):
        image, truth = image.swapaxes(0, 1), truth.T
    mirror = rng.choice([1, 0, -1], p=[0.7, 0.15, 0.15]), rng.random() < 0.6
    resized = (
        cv2.resize(each, shape[::-1], interpolation=_smoothest(each, shape))
        for each in (image, truth)
    )
    return Example(*(cv2.flip(each, mirror[0]) if mirror[1] else each for each in resized))


def _smoothest(array: np.ndarray, shape: tuple[int, int]) -> int:
    return cv2.INTER_AREA if len(array) > 1.5 * shape[0] else cv2.INTER_LINEAR


def _dressed(image: np.ndarray, truth: np.ndarray, rng: Generator) -> np.ndarray:
    """With one or both ends of the object in other colours, as trousers and hair are.

    Many of SAM's objects have one colour, but what people cut out seldom does.
    """
    places, image = np.indices(truth.shape, np.float32), image.astype(np.float32)
    inside = np.argwhere(truth > 0.5)
    longest = np.linalg.eigh(np.cov(inside[:: len(inside) // 200 + 1].T))[1][:, 1]
    for side in rng.permutation([-1, 1])[: rng.integers(1, 3)]:
        waves = cv2.resize(
            rng.standard_normal((6, 6)), truth.shape[::-1], None, 0, 0, cv2.INTER_CUBIC
        )
        along = (
            np.tensordot(side * longest + rng.normal(0, 0.3, 2), places, 1)
            + len(truth) / 40 * waves
        )
        cut = np.quantile(along[truth > 0.5], rng.uniform(0.55, 0.9))
        share = np.float32(np.nan_to_num(truth) * (along - cut).clip(0, 1))[..., None]
        mean = (image * share).sum(axis=(0, 1)) / (share.sum() + 1e-6)
        cloth = 255 * rng.random() ** 1.5 * rng.lognormal(0, 0.25, 3)
        image += share * np.float32(image * (cloth + 10) / (mean + 10) - image)
    return image.clip(0, 255)


def _altered(image: np.ndarray, rng: Generator) -> np.ndarray:
    image = np.atleast_3d(image).astype(np.float32).clip(0) / 255
    image **= np.float32(np.exp(rng.normal(0, 0.25)))
    if rng.random() < 0.12:
        image = image.mean(axis=2, keepdims=True)
    if rng.random() < 0.1:
        image += rng.uniform(0, 0.08) * rng.standard_normal(image.shape, np.float32)
    return image


def _blank_volume(rng: Generator) -> Example:
    """Two halves, of which only the strokes tell."""
    shape, spacing = rng.integers(10, 26, 3), rng.permutation([rng.choice([1, 3, 10]), 1, 1])
    along = (np.indices(shape).T * spacing @ rng.standard_normal(3)).T
    inside = along > np.quantile(along, rng.uniform(0.4, 0.6))
    return Example(np.zeros((*shape, 1), np.float32), _truth(inside), tuple(map(float, spacing)))


class Volumes:
    """Cropped and padded, so that the object is not always in the middle and of one size."""

    def __init__(self, data: Path) -> None:
        self._scans = volume_cases.hippocampus(data, volume_cases.TUNING)
        self._blobs = volume_cases.blobs(60)

    def draw(self, rng: Generator) -> Example:
        if rng.random() < 0.12:
            return _blank_volume(rng)
        is_scan = rng.random() < 0.55
        case = _any(self._scans if is_scan else self._blobs, rng)
        if is_scan and rng.random() < 0.25:
            case = case.thickened(rng.choice([2, 3]))
        volume, inside = case.volume, case.truth > 0
        if rng.random() < 0.5:
            cuts = (rng.uniform(-0.3, 0.3, (2, 3)).clip(0) * inside.shape).astype(int)
            window = tuple(map(slice, cuts[0], inside.shape - cuts[1]))
            volume, inside = volume[window], inside[window]
        elif rng.random() < 0.5:
            pads = (rng.uniform(0, 0.5, (2, 3)) * inside.shape).T.astype(int)
            mirrored = np.pad(inside, pads, "reflect")
            volume, inside = np.pad(volume, pads, "reflect"), np.pad(inside, pads)
            if is_scan or rng.random() < 0.5:  # Otherwise the object has twins.
                twins = mirrored & ~inside
                volume[twins] = rng.choice(case.volume[case.truth == 0], twins.sum())
        axes = rng.permutation(3)
        volume, inside = volume.transpose(axes), inside.transpose(axes)
        mirror = tuple(np.flatnonzero(rng.random(3) < 0.5))
        spacing = tuple(float(case.spacing[axis]) for axis in axes)
        return Example(np.flip(volume, mirror)[..., None], _truth(np.flip(inside, mirror)), spacing)
