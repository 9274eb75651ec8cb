"""Composites of real photos, whose opacity and foreground colours are therefore known."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from segmentation_cases import grabcut_photos, read

FINER = 3  # Outlines and strands are drawn at this many times the size.
EDGES = ("hard", "out of focus", "hair", "hard, rough mask")
EDGES += ("fur", "motion blur", "half hard, half hair", "hair, rough mask")


class Composite(NamedTuple):
    image: np.ndarray
    mask: np.ndarray
    alpha: np.ndarray
    foreground: np.ndarray


def drawn(shape: np.ndarray, rng: np.random.Generator, strands: float = 0, length: float = 0):
    """The opacity of a shape with so many curved strands for each pixel of its outline."""
    large = cv2.resize(cv2.GaussianBlur(shape, None, 1), None, None, FINER, FINER) > 0.5
    clear = 1 - np.float32(large)
    outline = np.argwhere((shape > 0) & ~ndimage.binary_erosion(shape, border_value=1))
    down, across = np.gradient(cv2.GaussianBlur(shape, None, 4))
    for opacity in (0.5, 0.75, 1):
        layer = np.zeros(large.shape, np.uint8)
        for y, x in rng.choice(outline, int(strands * len(outline) / 3)):
            steps = np.arange(int(length * rng.uniform(0.3, 1)) + 3)
            angles = np.arctan2(-down[y, x], -across[y, x]) + rng.normal(0, 0.5)
            angles = angles + rng.normal(0, 0.03) * steps
            path = np.array([x, y]) + np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T
            cv2.polylines(layer, [np.int32(FINER * path)], False, 1, int(rng.integers(1, 3)))
        clear *= 1 - opacity * layer
    return 1 - cv2.resize(clear, shape.shape[::-1], interpolation=cv2.INTER_AREA)


def opacity_of(edge: str, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if edge.startswith("hair"):
        return drawn(shape, rng, 0.5, rng.uniform(12, 30))
    if edge == "fur":
        return cv2.GaussianBlur(drawn(shape, rng, 2, rng.uniform(5, 12)), None, 0.6)
    if edge == "out of focus":
        return cv2.GaussianBlur(drawn(shape, rng), None, rng.uniform(1.5, 6))
    if edge == "motion blur":
        return cv2.blur(drawn(shape, rng), (int(rng.integers(9, 21)), 1))
    if edge == "half hard, half hair":
        is_upper = np.arange(len(shape))[:, None] < ndimage.center_of_mass(shape)[0]
        return np.where(is_upper, drawn(shape, rng, 0.8, 20), drawn(shape, rng))
    return drawn(shape, rng)


def composites(data: Path, split: str, edge: str) -> Iterator[Composite]:
    """GrabCut's shapes over Kodak photos. No photo is in both the "train" and "report" splits.

    In turn, a shape is filled with another photo, with its own object mirrored at the outline, and
    with a plain colour that stands out from a background that is out of focus.
    """
    rng = np.random.default_rng(0)
    scenes = sorted((data / "kodak24").iterdir())[12:] if split == "train" else None
    scenes = scenes or sorted((data / "kodak24").iterdir())[:12]
    for index, case in enumerate(list(grabcut_photos(data))[split == "report" :: 2][:12]):
        shape = np.float32(case.truth == 1)
        behind, front = (
            cv2.resize(read(scenes[i % 12], "RGB"), shape.shape[::-1]) for i in (index, index + 5)
        )
        if index % 3 == 2:
            behind, front = (cv2.GaussianBlur(photo, None, 8) for photo in (behind, front))
            front = np.uint8(0.3 * front + 0.7 * rng.permutation([20, 128, 235]))
        elif index % 3 == 1:
            inner = ndimage.binary_erosion(shape, iterations=2)
            nearest = ndimage.distance_transform_edt(~inner, return_indices=True)[1]
            mirrored = (
                (2 * nearest - np.indices(shape.shape)).T.clip(0, np.array(shape.shape) - 1).T
            )
            front = case.image[*np.where(inner[*mirrored], mirrored, nearest)]
        alpha = opacity_of(edge, shape, rng).clip(0, 1)
        image = alpha[..., None] * front + (1 - alpha[..., None]) * behind
        image = np.uint8((image + rng.normal(0, 1, image.shape)).round().clip(0, 255))
        seen = alpha
        if edge.endswith("rough mask"):
            seen = ndimage.shift(cv2.GaussianBlur(alpha, None, 3), (1, 2), order=0, mode="nearest")
        yield Composite(image, seen > 0.5, alpha, front)
