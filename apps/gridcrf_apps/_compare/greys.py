"""Pictures as the textbook models take them: grey, and small."""

from pathlib import Path

import cv2

from gridcrf import io as _files
from gridcrf.io._depth import Pixels, to_8bit
from gridcrf.io._reading import check_same_size
from gridcrf_apps._plots.screen import for_screen


def read_grey(path: Path, like: Pixels | None = None) -> Pixels:
    """8-bit greys, which must be of the size of `like`."""
    # Not stretched, or an image and its reference would be on different scales.
    pixels = to_8bit(_files.read_image(path).pixels)
    grey = cv2.cvtColor(for_screen(pixels), cv2.COLOR_RGB2GRAY)
    if like is not None:
        check_same_size(path, grey.shape, like.shape)
    return grey


def two_valued(grey: Pixels) -> Pixels:
    return grey > cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0]


def middle(image: Pixels, size: int) -> Pixels:
    """A noisy image is cropped, because shrinking it would average the noise away."""
    top, left = (max(side - size, 0) // 2 for side in image.shape)
    return image[top : top + size, left : left + size]


def shrunk(grey: Pixels, size: int, interpolation: int = cv2.INTER_AREA) -> Pixels:
    height, width = (max(1, round(side * min(1, size / max(grey.shape)))) for side in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=interpolation)


def heading(path: Path, shape: tuple[int, ...]) -> str:
    return f"{path.name}, {shape[1]}x{shape[0]}"
