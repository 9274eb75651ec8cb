"""Join the fragments that belong to one object.

A small neural network scores each seam, from the shapes on its two sides and the picture along it.
The surest seams are removed, the rest are scored again, and so on. `training/splitting.py` learns
the network's weights.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from gridcrf_apps._measure import geometry
from gridcrf_apps._measure.fragments import Maps, RegionGraph
from gridcrf_apps._measure.geometry import Doubles, Numbers

WEIGHTS = Path(__file__).with_name("merging.npz")

_SCRAP_SHARE, _SCRAP_ELLIPTICITY = 0.05, 0.95


def merge(graph: RegionGraph, score: Callable[[RegionGraph], Doubles]) -> Numbers:
    """Each region's group, from 0. `score` gives each seam's log odds of lying inside an object.

    In one round, a seam is removed if its odds are above even, and the best of both its regions.
    """
    groups = np.arange(len(graph))
    while len(graph.pairs) and (odds := score(graph)).max() > 0:
        rank, best = np.argsort(np.argsort(odds)), np.zeros(len(graph), np.intp)
        np.maximum.at(best, graph.pairs, rank[:, None])
        kept, gone = graph.pairs[(odds > 0) & (best[graph.pairs] == rank[:, None]).all(axis=1)].T
        group = np.arange(len(graph))
        group[gone] = kept
        group = np.unique(group, return_inverse=True)[1]
        graph, groups = graph.merged(group), group[groups]
    return groups


def seam_scores(graph: RegionGraph, maps: Maps) -> Doubles:
    """The network's log odds. But a ragged scrap on a far larger region is never an object."""
    sums = graph.regions["moments"]
    sizes, is_ragged = sums[graph.pairs, 0, 0], geometry.ellipticity(sums) < _SCRAP_ELLIPTICITY
    has_scrap = (is_ragged[graph.pairs] & (sizes < _SCRAP_SHARE * sizes[:, ::-1])).any(axis=1)
    return np.maximum(log_odds(seam_features(graph, maps)), np.where(has_scrap, 1e-3, -np.inf))


def log_odds(features: Doubles, weights: dict[str, Doubles] | None = None) -> Doubles:
    """A perceptron with two hidden layers."""
    weights = weights or _learned_weights()
    values = ((features - weights["mean"]) / weights["scale"]).clip(-5, 5)
    for layer in "01":
        values = np.maximum(values @ weights[f"weights{layer}"] + weights[f"bias{layer}"], 0)
    return np.asarray(values @ weights["weights2"] + weights["bias2"])[:, 0]


def seam_features(graph: RegionGraph, maps: Maps) -> Doubles:
    """(seams, features). They mean the same in a picture and in a volume, in any units."""
    sizes = graph.regions["moments"][:, 0, 0]
    is_turned = sizes[graph.pairs[:, 0]] > sizes[graph.pairs[:, 1]]
    ends = np.where(is_turned[:, None], graph.pairs[:, ::-1], graph.pairs).T
    sides = {name: values[ends] for name, values in graph.regions.items()}  # The smaller first.
    columns = [*_shape_features(sides, graph.seams, maps), *_picture_features(sides, graph)]
    columns += _context_features(sides, graph, maps.mask.ndim)
    return np.column_stack([np.broadcast_to(column, len(graph.pairs)) for column in columns])


def _shape_features(
    sides: dict[str, Doubles], seam: dict[str, Doubles], maps: Maps
) -> list[Doubles]:
    """Whether the two sides look more like objects than their union does, and their neck."""
    n_axes, spacing, length = maps.mask.ndim, np.array(maps.spacing), seam["length"]
    parts = [*sides["moments"], sides["moments"].sum(axis=0)]
    outlines = [*sides["outline"], sides["outline"].sum(axis=0) - 2 * length]
    borders = [*sides["border"], sides["border"].sum(axis=0)]
    features, radii, centres, spreads = [], [], [], []
    for sums, outline, border in zip(parts, outlines, borders, strict=True):
        size, centre, covariance = geometry.ellipses(sums)
        spread = (covariance + np.eye(n_axes) / 12) * np.outer(spacing, spacing)
        variances = np.linalg.eigvalsh(spread)
        radius = (size * spacing.prod() / geometry.ball_volume(n_axes)) ** (1 / n_axes)
        sphere = n_axes * geometry.ball_volume(n_axes) * radius ** (n_axes - 1)
        features += [
            np.log(radius / maps.radius),
            np.log(np.maximum(1 - geometry.ellipticity(sums) ** (2 / n_axes), 0) + 0.003),
            np.log(variances[:, -1] / variances[:, 0]),
            np.log(np.maximum(outline / sphere, 0.5)),
            np.sqrt(border / sphere),
        ]
        radii.append(radius)
        centres.append(centre * spacing)
        spreads.append(spread)

    apart = centres[1] - centres[0]
    for spread in spreads[:2]:  # The other's centre, in standard deviations of this side.
        distance = (apart * np.linalg.solve(spread, apart[..., None])[..., 0]).sum(axis=1)
        features.append(np.log(distance + 0.1))
    depths, neck = sides["most depth"], seam["most depth"]
    width = (length / geometry.ball_volume(n_axes - 1)) ** (1 / (n_axes - 1))  # Half of it.
    return [
        *features,
        *(neck / depths).clip(0, 1.5),
        *np.log(depths / radii[:2]),
        np.arcsinh(4 * (depths.min(axis=0) - neck)),
        np.log(width / radii[0] + 0.05),
        np.log(width / depths.min(axis=0) + 0.05),
        seam["depth"] / length / neck,
        seam["raw_depth"] / length / neck,
        seam["most raw_depth"] / neck,
        seam["most notch"].clip(0.4),
        seam["most bay"].clip(0.3),
        (seam["notch"] / np.maximum(seam["edge"], 1e-6)).clip(0.4, 1),
        seam["edge"] / length,
        *sides["most notch"].clip(0.4),
        length / np.maximum(outlines[0], length),
        np.array(np.log(np.clip(maps.radius, 3, 40))),
        np.array(float(n_axes)),
    ]


def _picture_features(sides: dict[str, Doubles], graph: RegionGraph) -> list[Doubles]:
    """How the seam stands out from its two sides. With no picture, they are all 0."""
    seam, sizes = graph.seams, sides["moments"][..., 0, 0]
    brightness, detail, slope = (
        seam[k] / seam["length"] for k in ("brightness", "detail", "slope")
    )
    means, peaks = sides["brightness"] / sizes, sides["most brightness"]
    scale = np.maximum(means.min(axis=0), 0) + 0.3
    texture = np.sqrt(sides["squared detail"].sum(axis=0) / sizes.sum(axis=0))
    usual = np.sqrt(graph.regions["squared detail"].sum() / graph.regions["moments"][:, 0, 0].sum())
    features = [
        *means,
        *((means - brightness) / scale),
        *((peaks - brightness) / scale),
        (peaks.min(axis=0) - seam["most brightness"]) / scale,
        *(sides["detail"] / sizes),
        *(5 * sides["slope"] / sizes),
        detail,
        seam["most detail"],
        detail / (texture + 0.01),
        5 * slope,
        5 * seam["most slope"],
        texture,
        usual,
    ]
    return [np.arcsinh(4 * feature) for feature in features]


def _context_features(sides: dict[str, Doubles], graph: RegionGraph, n_axes: int) -> list[Doubles]:
    """How the sizes of the two sides and their union compare with those of the other regions."""
    sums, own = graph.regions["moments"], sides["moments"][..., 0, 0]
    sizes, is_round = sums[:, 0, 0], geometry.ellipticity(sums) ** 10
    shares = is_round * sizes**0.5  # Specks and clumps say little about the objects' size.
    quartiles = np.quantile(sizes, [0.25, 0.5, 0.75], weights=shares, method="inverted_cdf")
    low, usual, high = np.log(quartiles) / n_axes
    radii = np.log([*own, own.sum(axis=0)]) / n_axes
    n_neighbours = np.bincount(graph.pairs.ravel())[graph.pairs]
    return [
        *(radii - usual),
        *np.arcsinh((radii - usual) / (high - low + 0.05)),
        np.array(min(high - low, 0.7)),
        np.array(np.average(is_round, weights=sizes)),
        *np.log(np.sort(n_neighbours).T),
    ]


@cache
def _learned_weights() -> dict[str, Doubles]:
    with np.load(WEIGHTS) as stored:
        return dict(stored)
