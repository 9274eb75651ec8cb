"""`denoise`, `refine` and `predict` for images that do not fit in memory, on Dask arrays.

Each call reads a few crops at once, to estimate what all chunks must share, and so reports a bad
argument at once. The rest is lazy: every chunk is solved with a halo of its neighbours' pixels.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gridcrf._checks import (
    ArgumentError,
    checked_image,
    checked_spacing,
    maskable_array,
    real_array,
    size_names,
)
from gridcrf._engine.threads import on_this_thread
from gridcrf._extras import require_extra
from gridcrf._image.colour import checked_pixels
from gridcrf._image.sampling import sample_windows
from gridcrf._labels.layout import classes_last
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.prediction import ReadingOptions
from gridcrf._process import serial_blas
from gridcrf._regions import Region, Shape, Spacing
from gridcrf.solvers._protocol import Solver

try:
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize
    from dask.base import compute
    from dask.delayed import delayed
except ModuleNotFoundError:
    require_extra("dask", "gridcrf.dask")
    raise

if TYPE_CHECKING:
    from gridcrf._denoise.api import Restoration
    from gridcrf._learn import Segmenter

__all__ = ["denoise", "predict", "refine", "restore"]

_CROP_SIDE = {2: 512, 3: 192}  # by the number of axes


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    noise: str = "auto",
    mask: ArrayLike | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    colour_strength: float | None = None,
    spacing: ArrayLike | None = None,
    colour: bool | None = None,
    frames: bool = False,
) -> da.Array:
    """`gridcrf.denoise`, lazily.

    Parameters
    ----------
    image : Dask array of a picture, a volume or a film, or anything that `dask.array.asarray` takes
    sigma, noise, mask, solver, model, strength, seed, colour_strength, spacing, colour, frames
        As for `gridcrf.denoise`. `mask` may be a Dask array with any chunks.

    Returns
    -------
    dask.array.Array
        With the shape, dtype and chunks of `image`.
    """
    settings: dict[str, Any] = {"sigma": sigma, "noise": noise, "solver": solver, "model": model}
    settings |= {"strength": strength, "seed": seed, "colour_strength": colour_strength}
    settings |= {"colour": colour, "frames": frames}
    return cast(da.Array, restore(image, mask=mask, spacing=spacing, **settings).image)


def restore(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    **settings: Any,
) -> "Restoration":
    """Like `denoise`, with the same keywords, but also report the noise. `image` is lazy."""
    from gridcrf._denoise.api import Restoration
    from gridcrf._denoise.arguments import checked_axes, checked_options, warn_if_channels_first
    from gridcrf._denoise.chunks import ChunkPlan
    from gridcrf._denoise.findings import Findings

    options = checked_options(**settings)
    n_axes, axis = checked_axes(spacing, options)
    pixels = _lazy_image("image", image, n_axes)
    warn_if_channels_first(pixels.shape, n_axes)
    arrays = [pixels] if mask is None else [pixels, _lazy_companion("mask", mask, pixels, n_axes)]
    arrays = [da.moveaxis(each, axis, 0) if n_axes == 3 else each[None] for each in arrays]
    if arrays[0].ndim == 3:
        arrays[0] = arrays[0][..., None]
    has_missing = mask is not None or pixels.dtype.kind == "f"  # A NaN may lie anywhere.
    plan = ChunkPlan.of(partial(_read, arrays), arrays[0].shape, options, has_missing=has_missing)

    lazy = _map_with_halo("denoise", plan.denoise, arrays, plan.halo, pixels.dtype, ndim=4)
    lazy = da.moveaxis(lazy, 0, axis) if n_axes == 3 else lazy[0]
    result: Any = lazy if pixels.ndim > n_axes else lazy[..., 0]
    return Restoration(image=result, std=None, **Findings.of(plan.plan)._asdict())


def refine(
    probabilities: ArrayLike,
    image: ArrayLike,
    solver: str | Solver[Any] | None = None,
    *,
    spacing: ArrayLike | None = None,
    strength: float = 1.0,
    logits: bool = False,
    channels_first: bool = False,
    sigmoids: bool | None = None,
    objects: bool | None = None,
    confidence: float | None = None,
    unknown: float | None = None,
    seed: int = 0,
) -> da.Array:
    """The labels of `gridcrf.refine`, lazily.

    Parameters
    ----------
    probabilities, image : Dask arrays that cover the same pixels, with any chunks
        A mask of labels is read through once at the call, to find its classes.
    solver, spacing, strength, logits, channels_first, sigmoids, objects, confidence, unknown, seed
        As for `gridcrf.refine`.

    Returns
    -------
    dask.array.Array
        (H, W) or (Z, H, W) labels, in the chunks of `image`.
    """
    from gridcrf._refine.plan import plan_refinement

    settings, lengths = SolverSettings.checked(solver, strength, seed), checked_spacing(spacing)
    n_axes = len(lengths)
    pixels = _lazy_image("image", image, n_axes)
    values = _lazy_array("probabilities", probabilities)
    values = classes_last(values, pixels.shape, n_axes, bool(channels_first))
    values = _lazy_companion("probabilities", values, pixels, n_axes)
    maps, crops = _read([values, pixels], _refinement_windows(pixels.shape[:n_axes], lengths))
    maps = [maskable_array("probabilities", part) for part in maps]
    options = ReadingOptions(logits, confidence, unknown, sigmoids, objects)
    pairs = [(part, checked_pixels(crop, n_axes)) for part, crop in zip(maps, crops, strict=True)]
    mask_values = da.unique(values).compute() if options.reads_as_mask(maps) else None
    field = plan_refinement(pairs, lengths, options, settings, mask_values)

    def label(chunk: NDArray[Any], part: NDArray[Any], origin: Shape) -> NDArray[Any]:
        part = maskable_array("probabilities", part)
        field.reader.check(part)
        return field.solve(part, checked_pixels(chunk, n_axes), origin).labels

    dtype = field.reader.classes.dtype
    return _map_with_halo("refine", label, [pixels, values], field.halo, dtype, n_axes)


def predict(model: "Segmenter", image: Any) -> da.Array:
    """`model.predict`, lazily.

    Parameters
    ----------
    model : fitted Segmenter
        If it has a feature function of your own, that is given each chunk with its halo.
    image : (H, W) or (H, W, C) Dask array
        A volume, if the model has a `spacing`. Or a tuple `(array, image)` of them,
        if the model was fitted to such pairs.

    Returns
    -------
    dask.array.Array
        (H, W) or (Z, H, W) classes, in the chunks of `image`.
    """
    from gridcrf._learn import Segmenter
    from gridcrf._learn.exposure import exposure_windows

    if not isinstance(model, Segmenter):
        raise TypeError(f"model must be a fitted Segmenter, got {type(model).__name__}")
    first, *others = image if isinstance(image, tuple) and len(image) == 2 else [image]
    fitted = model._plan().model
    if fitted.probe:
        raise ValueError(
            'a model with features="dinov2" sees the whole picture at once, so it cannot work in '
            "chunks: pass a reduced copy to its predict"
        )
    n_axes = fitted.geometry.n_axes
    if model.channels_first and np.ndim(first) > n_axes:
        first = da.moveaxis(da.asarray(first), 0, -1)
        model = copy(model).set_params(channels_first=False)
    pixels = _lazy_image("image", first, n_axes)
    arrays = [pixels, *(_lazy_companion("the second of a pair", a, pixels, n_axes) for a in others)]
    samples = list(map(np.concatenate, _read(arrays, exposure_windows(pixels.shape[:n_axes]))))
    plan = model._plan(_alone_or_pair(samples))

    def label(*chunks: NDArray[Any], origin: Shape) -> NDArray[Any]:
        return plan.run(plan.view(_alone_or_pair(chunks)), origin=origin)

    return _map_with_halo("predict", label, arrays, plan.halo, model.classes_.dtype, n_axes)


def _alone_or_pair(arrays: Sequence[NDArray[Any]]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _lazy_array(name: str, value: ArrayLike) -> da.Array:
    array: da.Array = da.asarray(value)
    if np.isnan(array.shape).any():
        raise ArgumentError(name, "must have a known shape: call its compute_chunk_sizes() first")
    real_array(name, np.zeros((), array.dtype))
    return array


def _lazy_image(name: str, value: ArrayLike, n_axes: int = 2) -> da.Array:
    array = _lazy_array(name, value)
    checked_image(np.broadcast_to(np.zeros((), array.dtype), array.shape), name, n_axes)
    return array


def _lazy_companion(name: str, value: ArrayLike, image: da.Array, n_axes: int = 2) -> da.Array:
    array, shape = _lazy_image(name, value, n_axes), image.shape[:n_axes]
    if array.shape[:n_axes] != shape:
        raise ArgumentError(
            name, f"must have the image's {size_names(n_axes)} {shape}, got {array.shape}"
        )
    return array


def _refinement_windows(shape: Shape, spacing: Spacing) -> list[Region]:
    """Crops of a picture, or of some slices of a volume."""
    from gridcrf._refine.measures import coarsest_axis, section_slice

    if len(shape) == 2:
        return sample_windows(shape, (_CROP_SIDE[2],) * 2)
    axis = coarsest_axis(spacing)
    windows = sample_windows(shape[:axis] + shape[axis + 1 :], (_CROP_SIDE[3],) * 2)
    return [(*window[:axis], section_slice(shape[axis]), *window[axis:]) for window in windows]


def _read(arrays: list[da.Array], windows: Sequence[Region]) -> tuple[list[NDArray[Any]], ...]:
    """The crops of each array."""
    return tuple(compute(*([array[window] for window in windows] for array in arrays)))


@dataclass(frozen=True)
class _ChunkTask:
    """Tells `work` where each chunk, with its halo, begins in the image."""

    work: Callable[..., NDArray[Any]]
    starts: list[list[int]]  # along each axis
    shapes: list[tuple[int, ...]]  # of one pixel of each array

    def __call__(self, block_id: tuple[int, ...], *chunks: NDArray[Any]) -> NDArray[Any]:
        origin = tuple(starts[at] for starts, at in zip(self.starts, block_id, strict=False))
        size = chunks[0].shape[:-1]
        arrays = (c.reshape(size + shape) for c, shape in zip(chunks, self.shapes, strict=True))
        with on_this_thread(), serial_blas():
            return self.work(*arrays, origin=origin).reshape(*size, -1)


def _run(*chunks: NDArray[Any], task: _ChunkTask, block_id: tuple[int, ...]) -> NDArray[Any]:
    return task(block_id, *chunks)


def _map_with_halo(
    name: str,
    work: Callable[..., NDArray[Any]],
    arrays: list[da.Array],
    halo: Shape,
    dtype: DTypeLike,
    ndim: int,
) -> da.Array:
    """Map `work(*chunks, origin=)` over arrays that cover one image, in the first one's chunks.

    `halo` has a width for each axis of the image. The result has the first array's channels if
    `ndim` is more than the number of axes.
    """
    first, widths = arrays[0], halo
    n_axes, cuts, starts, depth = len(widths), [], [], {len(widths): 0}
    for axis, width in enumerate(widths):
        sizes = ensure_minimum_chunksize(min(width, first.shape[axis]), first.chunks[axis])
        cuts.append(sizes)
        starts.append([max(start - width, 0) for start in accumulate(sizes, initial=0)])
        depth[axis] = width * (len(sizes) > 1)
    task = _ChunkTask(work, starts, [array.shape[n_axes:] for array in arrays])
    blocks = [(a if a.ndim > n_axes else a[..., None]).rechunk((*cuts, -1)) for a in arrays]
    padded = [da.overlap.overlap(block, depth, "none") for block in blocks]
    solved = da.map_blocks(
        _run,
        *padded,
        task=delayed(task, traverse=False),  # Once in the graph, not in each task.
        chunks=(*padded[0].chunks[:-1], first.shape[n_axes:] if ndim > n_axes else (1,)),
        meta=np.empty((0,) * (n_axes + 1), dtype),
        token=name,
    )
    trimmed = da.overlap.trim_overlap(solved, depth, "none")
    result: da.Array = (trimmed if ndim > n_axes else trimmed[..., 0]).rechunk(first.chunks[:ndim])
    return result
