"""Learn the network that joins the fragments of one object, for `find_objects(split=True)`.

PYTHONPATH=benchmarks python training/splitting.py DATA

It learns from real nuclei, under their true masks and under those that `segment` gives, and from
simulated clumps of other shapes. First it follows the merges that the truth would make. Then it
follows its own, so that it also sees the regions that its mistakes lead to (Ross et al. 2011).
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.transform import resize
from sklearn.neural_network import MLPClassifier

import gridcrf
from clumps import simulated_clumps, simulated_fibres, simulated_sheet
from counting_cases import Nuclei, nuclei, strokes_on
from gridcrf_apps._measure.fragments import MAP_NAMES, Maps, RegionGraph
from gridcrf_apps._measure.merging import WEIGHTS, log_odds, merge, seam_features

N_PICTURES, N_VOLUMES, N_SHEETS, N_FIBRES = 260, 40, 40, 160  # Simulated.
SIDE = 520  # Real pictures are cropped to this.
MOST_OBJECTS = 1 << 12


class Example(NamedTuple):
    graph: RegionGraph
    maps: Maps
    weight: float


def example(
    mask: np.ndarray, image: np.ndarray | None, truth: np.ndarray, spacing: tuple
) -> Example:
    """A pixel belongs to the nearest true object, and a region to that of its largest fragment."""
    channels = None if image is None else image.reshape(*mask.shape, -1)
    maps = Maps.of(mask, channels, spacing)
    fragments = maps.fragments()
    graph = RegionGraph.of(fragments, maps)
    if not truth[mask].all():
        truth = truth[*ndimage.distance_transform_edt(truth == 0, spacing, False, True)]
    overlaps = np.zeros((len(graph), truth.max() + 1), int)
    np.add.at(overlaps, (fragments[mask] - 1, truth[mask]), 1)
    graph.regions["most overlap"] = overlaps.max(axis=1) * MOST_OBJECTS + overlaps.argmax(axis=1)
    # The score is a mean over pictures, so an object in a crowd counts for less.
    weight = (20 / (10 + overlaps.any(axis=0).sum())) ** 0.5
    unused = dict.fromkeys(MAP_NAMES)
    return Example(graph, maps._replace(**unused), weight)


def real_examples(case: Nuclei, rng: np.random.Generator) -> Iterator[Example]:
    centre = rng.choice(np.argwhere(case.numbers))
    corner = np.clip(centre - SIDE // 2, 0, np.maximum(np.array(case.numbers.shape) - SIDE, 0))
    window = tuple(slice(at, at + SIDE) for at in corner)
    image, truth = case.image[window], case.numbers[window]
    yield example(truth > 0, image, truth, (1, 1))
    zoom = rng.choice([0.6, 0.75, 1.3])
    shape = tuple(round(zoom * side) for side in truth.shape)
    zoomed = resize(truth, shape, order=0)
    yield example(zoomed > 0, resize(image, shape) if rng.random() < 0.6 else None, zoomed, (1, 1))
    strokes = strokes_on(Nuclei(case.name, image, truth))
    found = gridcrf.segment(image, strokes, scope="everywhere").labels == 1
    if (found & (truth > 0)).sum() > 0.5 * (found | (truth > 0)).sum():
        yield example(found, image, truth, (1, 1))


def examples(data: Path) -> list[Example]:
    rng = np.random.default_rng(0)
    real = [each for case in nuclei(data, "train") for each in real_examples(case, rng)]
    return real + [example(*arguments) for arguments in [*clumps(), *sheets_and_fibres()]]


def clumps() -> list[tuple]:
    rng = np.random.default_rng(1)
    return [simulated_clumps(n_axes, rng) for n_axes in [2] * N_PICTURES + [3] * N_VOLUMES]


def sheets_and_fibres() -> list[tuple]:
    rng = np.random.default_rng(2)
    return [make(rng) for make in [simulated_sheet] * N_SHEETS + [simulated_fibres] * N_FIBRES]


def seams_met(each: Example, weights: dict | None, rng: np.random.Generator) -> np.ndarray:
    """For each seam that merging meets: its features, whether to remove it, and its weight."""
    rows = []

    def score(graph: RegionGraph) -> np.ndarray:
        owners = graph.regions["most overlap"][graph.pairs] % MOST_OBJECTS
        features, is_inside = seam_features(graph, each.maps), owners[:, 0] == owners[:, 1]
        rows.append(np.c_[features, is_inside, np.full(len(features), each.weight)])
        if weights is None:
            return np.where(is_inside, rng.uniform(1, 2, len(features)), -1)
        return log_odds(features, weights)

    merge(each.graph, score)
    return np.unique(np.concatenate(rows, dtype=np.float32), axis=0) if rows else np.empty(0)


def fit(rows: np.ndarray) -> dict[str, np.ndarray]:
    features, is_inside, weight = rows[:, :-2], rows[:, -2], rows[:, -1]
    weights = {"mean": features.mean(axis=0), "scale": features.std(axis=0) + 1e-6}
    values = ((features - weights["mean"]) / weights["scale"]).clip(-5, 5)
    network = MLPClassifier((64, 32), alpha=0.03, batch_size=256, random_state=0)
    for rate in [3e-3] * 8 + [1e-3] * 4 + [2e-4] * 3:
        network.learning_rate_init = rate
        vars(network).pop("_optimizer", None)  # It would keep the first rate.
        network.partial_fit(values, is_inside, weight, classes=[0, 1])
    for layer, (matrix, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
        weights |= {f"weights{layer}": matrix, f"bias{layer}": bias}
    return weights


def learn(cases: list[Example]) -> dict[str, np.ndarray]:
    rng, rows, weights = np.random.default_rng(0), [], None
    for _ in range(2):
        rows += [met for each in cases if len(met := seams_met(each, weights, rng))]
        weights = fit(np.concatenate(rows))
        print(f"{sum(map(len, rows))} seams", flush=True)
    return weights


if __name__ == "__main__":
    np.savez(WEIGHTS, **learn(examples(Path(sys.argv[1]))))
