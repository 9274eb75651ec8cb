"""The cases on which `segment` and `refine` are tuned and measured, and their score."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from joblib import Memory
from PIL import Image
from scipy import ndimage, special
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

UNSCORED = -1
OBJECT, BACKGROUND = 1, 2
BOX_MARGIN = 10

cached = Memory(Path(tempfile.gettempdir()) / "gridcrf-benchmarks", verbose=0).cache


class Case(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    given: object = None  # Strokes, a box, probabilities or a mask.
    scored_class: int | None = None  # None scores every class in the truth.


def iou(labels: np.ndarray, case: Case) -> float:
    """Intersection over union of the scored class, or its mean over the classes in the truth."""
    found, truth = labels[case.truth != UNSCORED], case.truth[case.truth != UNSCORED]
    classes = np.unique(truth) if case.scored_class is None else [case.scored_class]
    both = [
        ((found == k) & (truth == k)).sum() / ((found == k) | (truth == k)).sum() for k in classes
    ]
    return float(np.mean(both))


def read(path: Path, mode: str | None = None) -> np.ndarray:
    with Image.open(path) as picture:
        return np.array(picture.convert(mode) if mode else picture)


def grabcut_photos(data: Path, strokes: str | None = None) -> Iterator[Case]:
    """The GrabCut photos, with the strokes of one folder or, by default, with a box."""
    for path in sorted((data / "grabcut/images").iterdir()):
        grey = read(data / f"grabcut/gt/{path.stem}.bmp", "L")
        truth = np.select([grey == 255, grey == 0], [1, 0], UNSCORED)
        if strokes:
            given = read(data / f"grabcut/{strokes}/{path.stem}-anno.png")
            truth[truth == 0] = BACKGROUND
        else:
            given = _box_around(truth == 1)
        yield Case(read(path, "RGB"), truth, given, OBJECT)


def _box_around(region: np.ndarray) -> tuple[int, ...]:
    inside = np.argwhere(region)
    start = np.maximum(inside.min(0) - BOX_MARGIN, 0)
    stop = np.minimum(inside.max(0) + 1 + BOX_MARGIN, region.shape)
    return (*start.tolist(), *stop.tolist())


def msrc_photos(data: Path, split: str) -> Iterator[Case]:
    """Photos 1 to 8 of each group are "train", and the others "report"."""
    for path in sorted((data / "msrc/images").iterdir()):
        if (int(path.stem.split("_")[1]) <= 8) == (split == "train"):
            truth = read(data / "msrc/labels" / path.name).astype(int)
            if truth.any():
                yield Case(read(path, "RGB"), np.where(truth, truth, UNSCORED))


def isbi_slices(data: Path, numbers: range) -> Iterator[Case]:
    for number in numbers:
        membrane = read(data / f"isbi2012/labels/{number}.png", "L") == 0
        yield Case(read(data / f"isbi2012/images/{number}.png", "L"), membrane.astype(int), None, 1)


def with_straight_strokes(cases: Iterator[Case]) -> Iterator[Case]:
    """One straight stroke through the core of each region that fills 1% of the picture."""
    rng = np.random.default_rng(0)
    for case in cases:
        strokes = np.zeros(case.truth.shape, np.uint8)
        for value in np.unique(case.truth[case.truth > 0]):
            regions, count = ndimage.label(case.truth == value)
            for region in (regions == index + 1 for index in range(count)):
                if region.mean() >= 0.01:
                    strokes[_stroke_within(region, rng)] = value
        classes = np.unique(strokes[strokes > 0])
        if len(classes) > 1:
            truth = np.where(np.isin(case.truth, classes), case.truth, UNSCORED)
            yield Case(case.image, truth, strokes)


def _stroke_within(region: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    core = depth > 0.4 * depth.max()
    start, *ends = rng.choice(np.argwhere(core.T), 5).tolist()
    end = max(ends, key=lambda point: np.hypot(*np.subtract(point, start)))
    return core & (cv2.line(np.zeros(region.shape, np.uint8), start, end, 1, 2) > 0)


def with_boxes(cases: Iterator[Case]) -> Iterator[Case]:
    """A box around each picture's largest class that touches the frame little or not at all."""
    for case in cases:
        regions = [case.truth == value for value in np.unique(case.truth[case.truth > 0])]
        objects = [
            region
            for region in regions
            if region.mean() > 0.03 and region.sum() - region[4:-4, 4:-4].sum() < 200
        ]
        if objects:
            region = max(objects, key=np.sum)
            truth = np.where(case.truth == UNSCORED, UNSCORED, region)
            yield Case(case.image, truth, _box_around(region), OBJECT)


def segmentation_sets(data: Path, split: str) -> dict[str, list[Case]]:
    """The inputs of `segment`, from the "train" or the "report" pictures."""
    half = np.s_[split == "report" :: 2]
    sparse = list(grabcut_photos(data, "scribbles1"))[half]
    return {
        "GrabCut, sparse strokes": sparse,
        "GrabCut, denser strokes": list(grabcut_photos(data, "scribbles2"))[half],
        "GrabCut, box": list(grabcut_photos(data))[half],
        "GrabCut in grey, sparse strokes": list(in_grey(sparse)),
        "MSRC, strokes": list(with_straight_strokes(msrc_photos(data, split))),
        "MSRC, box": list(with_boxes(msrc_photos(data, split))),
    }


def in_grey(cases: Iterator[Case]) -> Iterator[Case]:
    return (case._replace(image=cv2.cvtColor(case.image, cv2.COLOR_RGB2GRAY)) for case in cases)


def with_wires(cases: Iterator[Case]) -> Iterator[Case]:
    """Lines 1 to 3 pixels wide, in the colours of the object, and a noisy prediction of both.

    Only the lines and the 3 pixels around them are scored.
    """
    rng = np.random.default_rng(0)
    for case in cases:
        image, wires = case.image.copy(), np.zeros(case.truth.shape, np.uint8)
        for width in (1, 1, 2, 2, 3):
            start, end = rng.integers(wires.shape[::-1], size=(2, 2)).tolist()
            line = cv2.line(np.zeros_like(wires), start, end, 1)
            line = cv2.dilate(line, np.ones((width, width), np.uint8)) * (case.truth == 0)
            image[line > 0] = rng.choice(case.image[case.truth == 1])
            wires |= line
        whole = (case.truth == 1) | (wires > 0)
        given = special.expit(3 * whole - 1.5 + rng.standard_normal(whole.shape, np.float32))
        scored = ndimage.binary_dilation(wires, iterations=3) & (case.truth == 0)
        given = np.dstack([1 - given, given]).astype(np.float32)
        yield Case(image, np.where(scored, wires.astype(int), UNSCORED), given, 1)


def degraded(cases: Iterator[Case], kind: str, scale: int) -> Iterator[Case]:
    """The truth, spoilt at a scale in pixels in one of four ways.

    "blurred" is smooth and doubtful, with errors in patches. "small" is like a network's output:
    the same at a lower resolution, and far too confident. "noisy" is like a pixel classifier's: a
    little blur, and independent noise. "mask" is labels in blocks.
    """
    rng = np.random.default_rng(0)
    for case in cases:
        classes = np.unique(case.truth[case.truth != UNSCORED])
        if len(classes) < 2:
            continue
        truth = np.where(case.truth == UNSCORED, UNSCORED, np.searchsorted(classes, case.truth))
        nearest = ndimage.distance_transform_edt(
            truth < 0, return_distances=False, return_indices=True
        )
        one_hot = np.eye(len(classes), dtype=np.float32)[truth[tuple(nearest)]]
        noise = rng.standard_normal(one_hot.shape, np.float32)
        if kind == "noisy":
            scores = 2 * cv2.GaussianBlur(one_hot, None, scale / 4) + noise
        else:
            patches = cv2.GaussianBlur(noise, None, scale)
            scores = 4 * cv2.GaussianBlur(one_hot, None, scale) + 0.8 * patches / patches.std()
        if kind == "small":
            scores = 3 * cv2.resize(scores, None, None, 1 / scale, 1 / scale, cv2.INTER_AREA)
        given = special.softmax(scores, axis=2)
        if kind == "mask":
            rows, columns = (
                np.minimum(np.arange(n) // scale * scale + scale // 2, n - 1) for n in truth.shape
            )
            given = given.argmax(2)[np.ix_(rows, columns)]
        yield case._replace(truth=truth, given=given)


@cached
def forest_outputs(data: Path, name: str, split: str) -> list[Case]:
    """What a random forest on scikit-image's features says about pictures that it has not seen."""
    if name == "isbi2012":
        seen = list(isbi_slices(data, range(10)))
        unseen = list(isbi_slices(data, range(15, 20) if split == "report" else range(10, 13)))
    elif split == "report":
        seen, unseen = list(msrc_photos(data, "train")), list(msrc_photos(data, "report"))
    else:
        seen = list(msrc_photos(data, "train"))
        unseen = seen[::3]
        del seen[::3]

    def features(image: np.ndarray) -> np.ndarray:
        values = multiscale_basic_features(image, channel_axis=-1 if image.ndim == 3 else None)
        return values.reshape(-1, values.shape[-1])

    rng = np.random.default_rng(0)
    samples, targets = [], []
    for case in seen:
        chosen = rng.choice(np.flatnonzero(case.truth != UNSCORED), 40_000 // len(seen))
        samples.append(features(case.image)[chosen])
        targets.append(case.truth.ravel()[chosen])
    forest = RandomForestClassifier(40, max_depth=14, random_state=0)
    forest.fit(np.concatenate(samples), np.concatenate(targets))
    outputs = []
    for case in unseen:
        given = forest.predict_proba(features(case.image)).reshape(*case.truth.shape, -1)
        known = np.isin(case.truth, forest.classes_)
        truth = np.where(known, np.searchsorted(forest.classes_, case.truth), UNSCORED)
        if known.any():
            outputs.append(case._replace(truth=truth, given=given.astype(np.float32)))
    return outputs


def refinement_sets(data: Path, split: str) -> dict[str, list[Case]]:
    """The inputs of `refine`. No picture is in both the "train" and the "report" split."""
    photos = list(grabcut_photos(data))[split == "report" :: 2]
    scenes = list(msrc_photos(data, split))[::3]
    slices = list(isbi_slices(data, range(15, 20) if split == "report" else range(10, 13)))
    return {
        "GrabCut, blurred truth": list(degraded(photos, "blurred", 8)),
        "GrabCut, small map": list(degraded(photos, "small", 8)),
        "GrabCut, noisy truth": list(degraded(photos, "noisy", 8)),
        "GrabCut, coarse mask": list(degraded(photos, "mask", 16)),
        "GrabCut, added wires": list(with_wires(photos)),
        "MSRC, blurred truth": list(degraded(scenes, "blurred", 8)),
        "MSRC, forest": forest_outputs(data, "msrc", split),
        "ISBI, blurred truth": list(degraded(slices, "blurred", 2)),
        "ISBI, noisy truth": list(degraded(slices, "noisy", 2)),
        "ISBI, forest": forest_outputs(data, "isbi2012", split),
    }
