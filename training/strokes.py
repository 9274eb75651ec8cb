"""Learn the perceptrons of `segment`, and write the weights into the package.

    PYTHONPATH=benchmarks python training/strokes.py DATA {strokes,correction} {2,3}

The last argument is the number of axes. Learn "strokes" first: "correction" learns from its errors.
A script draws the strokes, as dots, lines and loops, on the training pictures and volumes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from gridcrf._image.colour import checked_pixels
from gridcrf._image.resampling import pooled
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.probabilities import one_hot
from gridcrf._labels.reporter import Reporter
from gridcrf._segment import unary_network
from gridcrf._segment.coarse_to_fine import CoarseToFine
from gridcrf._segment.scribbles import checked_scribbles
from stroke_examples import Example, correcting, examples

EXAMPLES = {"strokes": {2: 600, 3: 400}, "correction": {2: 450, 3: 150}}  # by the number of axes
SAMPLES = 120  # From each of three zones, for each class of an example.
HIDDEN = 32, 16
CORRECTIONS = 3
NOISE = 0.15
STEPS, BATCH, RATE, DECAY = 2500, 1024, 0.01, 0.05


class Rows(NamedTuple):
    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def sampled(features, target, zones, area: float, rng: np.random.Generator) -> Rows:
    """Cells from each zone, weighted so that an error counts as it would in the IoU."""
    chosen = [rng.choice(np.flatnonzero(zone), SAMPLES) for zone in zones if zone.any()]
    weights = np.repeat([zone.sum() / area for zone in zones if zone.any()], SAMPLES)
    places = np.concatenate(chosen)
    return Rows(features.reshape(len(features), -1)[:, places].T, target.ravel()[places], weights)


def on_cells(example: Example):
    labeller = CoarseToFine(
        checked_pixels(example.image, example.truth.ndim), example.spacing
    ).stroke_labeller
    scribbles = checked_scribbles(example.strokes, None, None, example.truth.shape).with_rest()
    truth = np.where(example.truth < 0, -1, np.searchsorted(scribbles.classes, example.truth))
    shares = pooled(one_hot(truth, len(scribbles.classes)), labeller.grid.shape)
    known = shares.sum(axis=0)
    return labeller, scribbles, shares / np.maximum(known, 1e-6), known > 0.5


def zones_around(region: np.ndarray, scored: np.ndarray) -> list[np.ndarray]:
    distance = ndimage.distance_transform_edt(~region)
    near = distance < 2 + region.sum() ** (1 / region.ndim) / 2
    return [scored & region, scored & near & ~region, scored & ~near]


def stroke_rows(example: Example, rng: np.random.Generator) -> Iterator[Rows]:
    labeller, scribbles, truth, known = on_cells(example)
    stroked = scribbles.counts(known.shape)
    for target, features in zip(
        truth, labeller.features.of_classes(stroked, Reporter()), strict=True
    ):
        smaller = (target > 0.5) == (target[known].mean() < 0.5)
        zones = zones_around(smaller, known & ~stroked.any(axis=0))
        if zones[0].any():
            yield sampled(features, target, zones, (smaller & known).sum() + 30, rng)


def correction_rows(example: Example, rng: np.random.Generator) -> Iterator[Rows]:
    """Between corrections, the truth mends half or more of the error that was clicked on."""
    labeller, scribbles, truth, known = on_cells(example)
    stroked, labels = (
        scribbles.counts(known.shape),
        labeller.label(scribbles, SolverSettings()).labels,
    )
    best, area = truth.argmax(axis=0), truth[:, known].sum(axis=1).min() + 30
    for _ in range(CORRECTIONS):
        stroke = correcting(labels, np.where(known, best, -1), labeller.grid.spacing, rng)
        if stroke is None:
            return
        added, label = stroke
        stroked[:, added] = np.arange(len(stroked))[:, None] == label
        features = labeller.features.of_correction(stroked, added, labels, label)
        parts, _ = ndimage.label((labels != label) & (best == label) | added)
        error = np.isin(parts, parts[added])
        zones = zones_around(error, known & (labels != label) & ~added)
        if any(zone.any() for zone in zones):
            yield sampled(features, truth[label], zones, area, rng)
        away = ndimage.distance_transform_edt(~added)
        away += 3 * ndimage.gaussian_filter(rng.normal(size=away.shape), 2) * away**0.5
        mended = error & (away <= np.quantile(away[error], rng.uniform(0.5, 1)))
        labels = np.where(mended | added, label, labels)


def fitted(rows: Rows) -> list[np.ndarray]:
    """Logistic loss. The features' standardisation is folded into the first layer."""
    torch.manual_seed(0)
    features, targets, weights = (torch.tensor(array, dtype=torch.float32) for array in rows)
    mean, deviation = features.mean(dim=0), features.std(dim=0) + 0.05
    features, weights = (features - mean) / deviation, weights.clamp(max=20) / weights.mean()
    sizes = features.shape[1], *HIDDEN, 1
    layers = list(map(torch.nn.Linear, sizes, sizes[1:]))
    network = torch.nn.Sequential(
        *[part for each in layers for part in (torch.nn.ReLU(), each)][1:]
    )
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for _ in range(STEPS):
        batch = torch.randint(len(features), (BATCH,))
        # Noise keeps the network from telling the few training pictures apart.
        odds = network(features[batch] + NOISE * torch.randn(BATCH, sizes[0]))[:, 0]
        optimiser.zero_grad()
        torch.binary_cross_entropy_with_logits(
            odds, targets[batch], weights[batch]
        ).mean().backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        layers[0].weight /= deviation
        layers[0].bias -= layers[0].weight @ mean
        return [torch.column_stack([each.weight, each.bias]).numpy() for each in layers]


def collected(data: Path, task: unary_network.Task, n_axes: int, count: int) -> Rows:
    rng = np.random.default_rng(int(task == "correction"))
    rows_of = stroke_rows if task == "strokes" else correction_rows
    rows = [row for each in examples(data, n_axes, count, rng) for row in rows_of(each, rng)]
    return Rows(*map(np.concatenate, zip(*rows, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["strokes", "correction"])
    parser.add_argument("axes", type=int, choices=[2, 3])
    parser.add_argument("--examples", type=int)
    arguments = parser.parse_args()
    count = arguments.examples or EXAMPLES[arguments.task][arguments.axes]
    rows = collected(arguments.data, arguments.task, arguments.axes, count)
    np.savez(unary_network.weights_path(arguments.task, arguments.axes), *fitted(rows))


if __name__ == "__main__":
    main()
