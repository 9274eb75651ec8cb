"""Square patches of an image, and their discrete cosine transforms."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridcrf._image.planes import Planes

PATCH = 16
# Patches this far apart meet JPEG's 8x8 blocks at every offset, so a shift of the image changes
# nothing on average.
STRIDE = 15


def patches_of(planes: NDArray[Any]) -> NDArray[Any]:
    """A (..., rows, columns, PATCH, PATCH) view of (..., H, W) planes, empty if they are small."""
    if min(planes.shape[-2:]) < PATCH:
        return np.empty((*planes.shape[:-2], 0, 0, PATCH, PATCH), planes.dtype)
    return sliding_window_view(planes, (PATCH, PATCH), (-2, -1))[..., ::STRIDE, ::STRIDE, :, :]


def patch_means(patches: NDArray[Any]) -> Planes:
    """The mean over the last two axes, as a product: NumPy's `mean` is slow along short axes."""
    size = patches.shape[-2] * patches.shape[-1]
    rows = patches.reshape(-1, size).astype(np.float32, copy=False)
    return np.asarray(rows @ np.full(size, 1 / size, np.float32)).reshape(patches.shape[:-2])


def is_live(patches: Planes) -> NDArray[np.bool_]:
    """Which (C, ..., PATCH, PATCH) patches are neither constant nor cut by a constant margin.

    Where all patches have runs of equal pixels, as in a drawing, a margin is nothing special.
    """
    varies = np.asarray(np.any(patches != patches[..., :1, :1], axis=(0, -2, -1)))
    if varies.all():
        return varies
    first = patches[0]
    is_margin = np.isin(first, np.unique(first[~varies][:, 0, 0]))
    is_cut = is_margin.all(axis=-1).any(axis=-1) | is_margin.all(axis=-2).any(axis=-1)
    whole = first[varies & ~is_cut]
    is_grainy = len(whole) >= 4 and np.mean(whole[..., 1:] == whole[..., :-1]) < 0.3
    return varies & ~is_cut if is_grainy else varies


def dct(patches: Planes) -> Planes:
    """The orthonormal transform along the last two axes."""
    side = patches.shape[-1]
    across = (patches.reshape(-1, side) @ dct_matrix(side).T).reshape(patches.shape)
    return np.asarray(dct_matrix(side) @ across)


@functools.cache
def dct_matrix(side: int) -> Planes:
    rows = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def frequencies(side: int) -> Planes:
    """The radial frequency of each coefficient, from 0 to about 1.4 times the Nyquist frequency."""
    return np.asarray(np.hypot(*np.indices((side, side), np.float32)) / side)
