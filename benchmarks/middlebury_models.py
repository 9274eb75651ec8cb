"""The energies of the Middlebury MRF benchmark (Szeliski et al. 2008), built from its images."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage.data import stereo_motorcycle

from gridcrf import GridCRF, Potts, TruncatedLinear, TruncatedQuadratic

HOUSE_INPUT_ENERGY = 686_805_375


def read(folder: Path, name: str) -> np.ndarray:
    return np.asarray(Image.open(folder / "middlebury" / f"{name}.png"), np.int32)


def house(folder: Path) -> tuple[GridCRF, np.ndarray]:
    """The restoration problem, and the noisy image. Its energy must be the published one."""
    image, known = read(folder, "house-input"), read(folder, "house-mask") > 0
    unary = known[..., None] * (image[..., None] - np.arange(256)) ** 2
    crf = GridCRF(unary.astype(np.float32), TruncatedQuadratic(5, np.inf))
    if crf.energy(image) != HOUSE_INPUT_ENERGY:
        raise SystemExit(f"house has energy {crf.energy(image)}, not {HOUSE_INPUT_ENERGY}")
    return crf, image


def tsukuba(folder: Path) -> GridCRF:
    left, right = read(folder, "tsukuba-imL"), read(folder, "tsukuba-imR")
    unary = matching_costs(left, right, 16, power=1, cap=765)
    return GridCRF(unary, TruncatedLinear(20, 2), edge_weights(left, below=192, factor=2))


def venus(folder: Path) -> GridCRF:
    left, right = read(folder, "venus-imL"), read(folder, "venus-imR")
    return GridCRF(matching_costs(left, right, 20, power=2, cap=256), TruncatedQuadratic(50, 7))


def motorcycle() -> GridCRF:
    """Weighted Potts stereo with 60 labels, on the Middlebury 2014 pair in scikit-image.

    The model is cropped to 450 x 375, the size of the benchmark's own Potts problem.
    """
    left, right = (image.astype(np.int32) for image in stereo_motorcycle()[:2])
    unary = matching_costs(left, right, 60, power=1, cap=48)
    weights, window = edge_weights(left, below=300, factor=3), np.s_[60:435, 150:600]
    return GridCRF(unary[window], Potts(10), weights[:, *window])


def matching_costs(
    left: np.ndarray, right: np.ndarray, n_labels: int, power: int, cap: int
) -> np.ndarray:
    """Birchfield and Tomasi's difference, which allows for half a pixel of shift."""
    height, width, _ = left.shape
    (left_low, left_high), (right_low, right_high) = half_pixel_range(left), half_pixel_range(right)
    costs = np.full((height, width, n_labels), cap, np.float32)
    for shift in range(n_labels):
        here, there = np.s_[:, shift:], np.s_[:, : width - shift]
        forward = np.maximum(left[here] - right_high[there], right_low[there] - left[here])
        backward = np.maximum(right[there] - left_high[here], left_low[here] - right[there])
        difference = np.maximum(np.minimum(forward, backward), 0)
        costs[:, shift:, shift] = np.minimum((difference**power).sum(axis=2), cap)
    return costs


def half_pixel_range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(image, ((0, 0), (1, 1), (0, 0)), mode="edge")
    samples = [image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2]
    return np.min(samples, axis=0), np.max(samples, axis=0)


def edge_weights(image: np.ndarray, below: int, factor: int) -> np.ndarray:
    """`factor` where the squared colour difference across an edge is small, and 1 elsewhere."""
    differences = [np.roll(image, -1, axis) - image for axis in (1, 0)]
    is_flat = np.square(differences).sum(axis=-1) < below
    return np.where(is_flat, factor, 1).astype(np.float32)
