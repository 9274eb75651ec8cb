"""Fit the perceptron that corrects the labels of a classifier fitted to strokes, and write it.

    PYTHONPATH=benchmarks python training/teacher.py DATA

The pictures are nuclei, also with noise and with some made far brighter, and photos, membranes,
textures, coins and noisy spots. All strokes are model-labelled.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy import ndimage

import gridcrf
from counting_cases import Nuclei, nuclei, strokes_on
from everywhere_cases import coins, membranes, painted, simulated_nuclei, textures
from gridcrf._image.blur import blur
from gridcrf._labels.probabilities import cheapest_labels
from gridcrf._segment import self_training
from gridcrf._segment.teacher import WEIGHTS, class_features, contenders
from segmentation_cases import (
    BACKGROUND,
    OBJECT,
    UNSCORED,
    Case,
    msrc_photos,
    with_straight_strokes,
)

Generator = np.random.Generator

SIDE, PIXELS = 256, 1500  # Of each picture of nuclei: the crop, and the pixels that are drawn.
SLICE = 2.5  # The thickness of a volume's slices.
HIDDEN, STEPS, BATCH, RATE = (32, 16), 6000, 1024, 1e-2


def altered(case: Nuclei, strokes: np.ndarray, rng: Generator) -> np.ndarray:
    """Some grey pictures get photon noise, and some get unmarked nuclei that are far brighter."""
    image, choice = case.image.astype(np.float32), rng.random()
    if image.ndim == 3 or choice > 0.4:
        return image
    if choice < 0.2:
        return rng.poisson(image * rng.uniform(3, 20) / image[case.numbers > 0].mean())
    is_bright = rng.random(case.numbers.max() + 1) < 0.2
    is_bright[0] = is_bright[case.numbers[strokes == OBJECT]] = False
    light = np.where(is_bright[case.numbers], image, 0)
    return image + rng.uniform(3, 30) * ndimage.gaussian_filter(light, rng.uniform(0.7, 2))


def noisy_spots(count: int) -> Iterator[Case]:
    """Small blobs of few photons. A third are volumes, and half have no background strokes."""
    rng = np.random.default_rng(1)
    for number in range(count):
        shape = (10, 56, 56) if number % 3 == 0 else (1, 112, 112)
        places = np.indices(shape).T * (SLICE, 1, 1)
        centres = rng.random((rng.integers(6, 16), 3)) * places.max(axis=(0, 1, 2))
        centres[:2, 0] = SLICE * (len(places.T[0]) // 2)  # The slice that is painted has two.
        distances = np.linalg.norm(places[..., None, :] - centres, axis=-1).T
        is_inside = distances.min(axis=0) < rng.uniform(3, 10)
        numbers, strokes = is_inside * (1 + distances.argmin(axis=0)), np.zeros(shape, np.uint8)
        light = ndimage.gaussian_filter(is_inside * 1.0, rng.choice([0, 0, 1]), axes=(1, 2))
        image = rng.poisson(rng.uniform(0.3, 2) + rng.uniform(3, 9) * light)
        strokes[len(image) // 2] = painted(None, numbers[len(image) // 2], number).given
        strokes[(strokes == BACKGROUND) & (number % 2 == 0)] = 0
        yield Case(*map(np.squeeze, (image, np.where(is_inside, OBJECT, BACKGROUND), strokes)))


def pictures(data: Path, rng: Generator) -> Iterator[tuple[Case, int]]:
    """Each case, and the number of pixels to draw from it."""
    for name, image, numbers in nuclei(data, "train"):
        crop = Nuclei(name, image[:SIDE, :SIDE], numbers[:SIDE, :SIDE])
        if len(np.unique(crop.numbers)) < 4:
            continue
        strokes = painted(crop.image, crop.numbers, int(name)).given
        strokes = strokes if rng.random() < 0.2 else strokes_on(crop)
        if rng.random() < 0.1:
            strokes[strokes == BACKGROUND] = 0
        truth = np.where(crop.numbers, OBJECT, BACKGROUND)
        yield Case(altered(crop, strokes, rng), truth, strokes), PIXELS
    for case in with_straight_strokes(msrc_photos(data, "train")):
        yield case, PIXELS
    others = simulated_nuclei(range(6)), coins(range(2)), textures(range(6))
    for cases in (*others, membranes(data, range(5))):
        yield from ((case, 3 * PIXELS) for case in cases)
    yield from ((case, PIXELS // 2) for case in noisy_spots(90))


def examples(case: Case, count: int, rng: Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features and answers for each class, at pixels that are mostly near an outline."""
    spacing = (SLICE, 1, 1) if case.truth.ndim == 3 else None
    with mock.patch.object(self_training, "corrected_labels", side_effect=InterruptedError) as seen:
        try:
            gridcrf.segment(case.image, case.given, scope="everywhere", spacing=spacing)
        except InterruptedError:
            log_probabilities, colours, spacing = seen.call_args.args
    classes = np.unique(case.given)[1:].tolist()
    classes = classes if classes[1:] else [BACKGROUND, OBJECT]
    labels = cheapest_labels(-log_probabilities)
    for label in (wanted := contenders(labels, len(classes))):
        features = class_features(log_probabilities, labels, label, colours, spacing)
        # The chances must not depend on the truth, or the perceptron's odds would be biased.
        share = blur(blur(np.float32(labels == label), (1, 1)), (2, 2))
        detail = abs(features[1] - blur(features[1], (2, 2)))
        chances = 0.03 + 2 * share * (1 - share) + 0.2 * share + np.minimum(2 * detail, 0.4)
        chances = np.float64(chances * (case.truth != UNSCORED)).ravel()
        at = rng.choice(chances.size, count // len(wanted), p=chances / chances.sum())
        yield features.reshape(len(features), -1)[:, at].T, case.truth.flat[at] == classes[label]


def fitted(rows: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
    torch.manual_seed(0)
    features, truth = torch.from_numpy(rows), torch.from_numpy(np.float32(answers))
    sizes = rows.shape[1], *HIDDEN, 1
    layers = list(map(torch.nn.Linear, sizes, sizes[1:]))
    network = torch.nn.Sequential(*[m for each in layers for m in (torch.nn.ReLU(), each)][1:])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for batch in torch.randint(len(rows), (STEPS, BATCH)):
        optimiser.zero_grad()
        log_odds = network(features[batch])[:, 0]
        torch.nn.functional.binary_cross_entropy_with_logits(log_odds, truth[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        found = network(features)[:, 0].numpy()
    before, after = (np.mean((odds > 0) != answers) for odds in (rows[:, 0], found))
    print(f"wrong: {before:.1%} of the classifier's labels, and {after:.1%} of the corrected ones")
    return [torch.vstack([each.weight.T, each.bias]).detach().numpy() for each in layers]


def main(data: Path) -> None:
    rng = np.random.default_rng(0)
    found = [part for case, count in pictures(data, rng) for part in examples(case, count, rng)]
    np.savez(WEIGHTS, *fitted(*map(np.concatenate, zip(*found, strict=True))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
