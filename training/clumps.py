"""Simulated objects in pictures and volumes, so that splitting learns more than nuclei."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.stats import special_ortho_group


def simulated_clumps(n_axes: int, rng: np.random.Generator) -> tuple:
    """A mask, its picture or None, the true objects, and the spacing."""
    radius = np.exp(rng.uniform(np.log(5), np.log(36 if n_axes == 2 else 11)))
    spacing = (1, 1) if n_axes == 2 else (rng.choice([1, 1, 2, radius / 3]), 1, 1)
    sides = radius * np.array([min(18, 340 / radius)] * 2 if n_axes == 2 else [5, 8, 8])
    shape = tuple(np.ceil(sides / spacing).astype(int))
    places = np.moveaxis(np.indices(shape, np.float32), 0, -1) * np.float32(spacing)
    noise = partial(_noise, shape, spacing, rng)

    is_long = rng.random() < 0.25  # Rods, fibres and long ellipses, which touch nothing.
    roughness = rng.choice([0, 0.4, 1]) * min(1, radius / 12) * noise(rng.uniform(1, 3))
    truth = _placed(places, radius, roughness, is_long, rng)
    mask = truth > 0
    if rng.random() < 0.3:  # A segmentation rounds the necks off.
        mask = ndimage.gaussian_filter(mask * 1.0, np.divide(rng.uniform(0.7, 2), spacing)) > 0.4
    if rng.random() < 0.2:  # Pinholes.
        mask &= noise(rng.uniform(0.5, 1 + radius / 8)) < rng.uniform(2, 2.8)
    if rng.random() < 0.3:
        return mask, None, truth, spacing
    return mask, _picture(truth, radius, spacing, [0, 1], rng), truth, spacing


def simulated_sheet(rng: np.random.Generator) -> tuple:
    """Cells packed so tightly that only their seams tell them apart."""
    radius = rng.uniform(6, 20)
    side = int(radius * rng.uniform(7, 12))
    centres = np.empty((0, 2))
    for centre in rng.uniform(0.15, 0.85, (rng.integers(10, 200), 2)) * side:
        if (np.linalg.norm(centres - centre, axis=1) > 1.6 * radius).all():
            centres = np.vstack([centres, centre])
    distances, nearest = KDTree(centres).query(np.indices((side, side)).T)
    truth = (nearest + 1) * (distances < radius * rng.uniform(1.1, 1.8))
    return truth > 0, _picture(truth, radius, (1, 1), [1], rng), truth, (1, 1)


def simulated_fibres(rng: np.random.Generator) -> tuple:
    """Straight bands of one width. Their stepped edges make false necks."""
    side, width = rng.integers(50, 130), np.exp(rng.uniform(np.log(1.2), np.log(14)))
    turn, pitch = rng.uniform(0, np.pi), rng.choice([width + rng.uniform(3, 30), 1000])
    y, x = np.indices((side, side)) - side // 2 + rng.uniform(-1, 1)
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    mask = ((across + width / 2) % pitch < width) & (abs(along) < side * rng.uniform(0.25, 0.7))
    truth = ndimage.label(mask, np.ones((3, 3)))[0]
    image = _picture(truth, 6, (1, 1), [0], rng) if rng.random() < 0.5 else None
    return mask, image, truth, (1, 1)


def _noise(shape: tuple, spacing: tuple, rng: np.random.Generator, sigma: float) -> np.ndarray:
    values = ndimage.gaussian_filter(rng.standard_normal(shape), np.divide(sigma, spacing))
    return values / values.std()


def _picture(
    truth: np.ndarray, radius: float, spacing: tuple, seams: list[int], rng: np.random.Generator
) -> np.ndarray:
    """Whether it has dark rims and seams is drawn from `seams`."""
    noise = partial(_noise, truth.shape, spacing, rng)
    levels = np.r_[0, 1 + rng.choice([0, 0.2, 0.5]) * rng.uniform(-1, 1, truth.max())]
    image = levels[truth] * (1 + rng.choice([0, 0.05, 0.15]) * noise(rng.uniform(1, radius / 3)))
    highest, lowest = ndimage.maximum_filter(truth, 3), ndimage.minimum_filter(truth, 3)
    image *= 1 - rng.uniform(0.1, 0.6) * rng.choice(seams) * (highest != lowest)
    image = ndimage.gaussian_filter(image, np.divide(rng.choice([0, 0.7, 1.3]), spacing))
    image += rng.choice([0, 0.03, 0.1, 0.2]) * rng.standard_normal(truth.shape)
    return image


def _placed(
    places: np.ndarray,
    radius: float,
    roughness: np.ndarray,
    is_long: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Numbered objects, most beside an earlier one. A pixel goes to the one it is deepest in."""
    n_axes, sides = places.shape[-1], places.reshape(-1, places.shape[-1])[-1]
    truth, nearest = np.zeros(roughness.shape, np.int32), np.ones(roughness.shape)
    variety, stretch = rng.choice([0, 0.15, 0.35]), rng.choice([0, 0.15, 0.3])
    closest = rng.uniform(0.68, 0.95)  # Of centres, over the sum of the two radii.
    centres, radii = np.empty((0, n_axes)), np.empty(0)
    for _ in range(int(rng.uniform(0.05, 0.35) * sides.prod() / radius**n_axes / (n_axes - 1)) + 4):
        own, centre = radius * np.exp(variety * rng.uniform(-1.5, 1)), rng.uniform(0, sides)
        turn = special_ortho_group.rvs(n_axes, random_state=rng).astype(np.float32)
        if len(radii) and not is_long and rng.random() < 0.7:
            other = rng.integers(len(radii))
            centre = centres[other] + turn[:, -1] * (own + radii[other]) * rng.uniform(closest, 1)
        if (np.linalg.norm(centres - centre, axis=1) < closest * (radii + own)).any():
            continue
        local = (places - np.float32(centre)) @ special_ortho_group.rvs(n_axes, random_state=rng)
        if is_long:
            distance = _long_shape(local, own, roughness, rng)
            if truth[ndimage.maximum_filter(distance < 1, 7)].any():
                continue
        else:
            axes = own * np.exp(stretch * rng.uniform(-1, 1, n_axes))
            distance = np.linalg.norm(local / axes, axis=-1) + roughness / own
        centres, radii = np.vstack([centres, centre]), np.r_[radii, own]
        truth[distance < nearest] = len(radii)
        nearest = np.minimum(nearest, distance)
    return truth


def _long_shape(
    local: np.ndarray, radius: float, roughness: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Below 1 inside an ellipse or a rod, which may be bent."""
    width = max(1.2, radius * rng.uniform(0.15, 1))
    length, power = (
        width * np.exp(rng.uniform(0, 1 + 2.5 * (1 - width / radius))),
        rng.choice([2, 8]),
    )
    bend = rng.choice([0, 0.15]) * length * np.sin(local[..., 0] / length * rng.uniform(1, 3))
    across = np.sqrt((local[..., 1] + bend) ** 2 + (local[..., 2:] ** 2).sum(axis=-1))
    distance = ((local[..., 0] / length) ** power + (across / width) ** power) ** (1 / power)
    return distance + roughness / max(width, 10)
