"""Pictures as the textbook models take them: grey, and small."""

from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from gridcrf import io
from gridcrf.support import contrast_limits, for_screen, to_8bit

Pixels = NDArray[Any]


def read_picture(path: Path) -> io.Image:
    """A file that holds one picture, and not a stack."""
    image = io.read(path)
    if image.leading:
        raise ValueError(f"{path} holds {image.summary()}, but compare takes one picture")
    return image.displayed()


def read_grey(path: Path, like: Pixels | None = None) -> Pixels:
    """8-bit greys, which must be of the size of `like`."""
    # Not stretched, or an image and its reference would be on different scales.
    pixels = to_8bit(read_picture(path).array)
    shown = for_screen(pixels, contrast_limits(pixels, stretch=False))
    grey = cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY)
    if like is not None:
        check_size(path, grey.shape, like.shape)
    return grey


def check_size(path: Path, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if found != expected:
        raise ValueError(f"{path} is {_size(found)} pixels, but the image is {_size(expected)}")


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
    return f"{path.name}, {_size(shape)}"


def _size(shape: tuple[int, ...]) -> str:
    """The width comes first."""
    return "x".join(map(str, shape[::-1]))
