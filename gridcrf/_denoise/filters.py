"""Small filters on planes of float32."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._image.blur import inside

Plane: TypeAlias = NDArray[Any]  # float32, which the stubs of NumPy lose track of in arithmetic.

BLOCK = 8
WHITE = np.ones((BLOCK, BLOCK), np.float32)


def box_mean(image: Plane, radius: int, out: Plane | None = None) -> Plane:
    """The mean of the square around each pixel. The image is mirrored at its borders."""
    (height, width), image = image.shape, np.ascontiguousarray(image, np.float32)
    result = np.empty((height, width), np.float32) if out is None else out

    def work(rows: tuple[int, int]) -> None:
        _average_box(image, radius, rows, np.empty(width + 2 * radius, np.float32), result)

    parallel_map(work, row_bands(height, width))
    return result


@lean_kernel
def _average_box(
    image: Plane, radius: int, rows: tuple[int, int], columns: Plane, result: Plane
) -> None:
    height, width = image.shape
    middle, share = columns[radius:], np.float32(1 / (2 * radius + 1) ** 2)
    for y in range(*rows):
        row, given = result[y], image[inside(y - radius, height, True)]
        for x in range(width):
            middle[x] = given[x]
        for i in range(1 - radius, radius + 1):
            given = image[inside(y + i, height, True)]
            for x in range(width):
                middle[x] += given[x]
        for x in range(radius):
            columns[x] = middle[inside(x - radius, width, True)]
            middle[width + x] = middle[inside(width + x, width, True)]
        for x in range(width):
            row[x] = share * columns[x]
        for j in range(1, 2 * radius + 1):
            shifted = columns[j:]
            for x in range(width):
                row[x] += share * shifted[x]


def halved(image: Plane) -> Plane:
    """The mean of each 2x2 cell of (..., H, W) planes with even sides."""
    *others, height, width = image.shape
    cells = np.empty((*others, height // 2, width // 2), np.float32)
    _halve(_as_rows(image), _as_rows(cells))
    return cells


def doubled(cells: Plane) -> Plane:
    *others, height, width = cells.shape
    image = np.empty((*others, 2 * height, 2 * width), np.float32)
    _double(_as_rows(cells), _as_rows(image))
    return image


def _as_rows(planes: Plane) -> Plane:
    rows = math.prod(planes.shape[:-1])
    return np.ascontiguousarray(planes, np.float32).reshape(rows, planes.shape[-1])


@lean_kernel
def _halve(image: Plane, cells: Plane) -> None:
    for y in range(len(cells)):
        upper, lower, row = image[2 * y], image[2 * y + 1], cells[y]
        for x in range(len(row)):
            left, right = upper[2 * x] + lower[2 * x], upper[2 * x + 1] + lower[2 * x + 1]
            row[x] = (left + right) * np.float32(0.25)


@lean_kernel
def _double(cells: Plane, image: Plane) -> None:
    for y in range(len(image)):
        given, row = cells[y // 2], image[y]
        for x in range(len(given)):
            row[2 * x] = row[2 * x + 1] = given[x]
