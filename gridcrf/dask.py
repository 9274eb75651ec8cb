"""`denoise`, `refine` and `predict` for images that do not fit in memory, on Dask arrays.

Each call reads a few crops at once, to estimate what all chunks must share, and so reports a bad
argument at once. The rest is lazy: every chunk is solved with a halo of its neighbours' pixels.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gridcrf._checks import checked_image, checked_spacing, missing_extra, size_names
from gridcrf._engine.threads import on_this_thread
from gridcrf._process import serial_blas
from gridcrf._regions import Region, Shape, Spacing
from gridcrf.solvers._protocol import Solver

try:
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize
    from dask.base import compute
    from dask.delayed import delayed
except ModuleNotFoundError as error:
    raise missing_extra("dask", "gridcrf.dask") from error

if TYPE_CHECKING:
    from gridcrf._denoise.api import Restoration
    from gridcrf._learn import Segmenter

__all__ = ["denoise", "predict", "refine", "restore"]

_CROP_SIDE = {2: 512, 3: 192}  # by the number of axes
_CROPS_ACROSS = 3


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
) -> da.Array:
    """`gridcrf.denoise`, lazily.

    Parameters
    ----------
    image : Dask array of a picture or a volume, or anything that `dask.array.asarray` takes
    sigma, noise, mask, solver, model, strength, seed, colour_strength, spacing
        As for `gridcrf.denoise`. `mask` may be a Dask array with any chunks.

    Returns
    -------
    dask.array.Array
        With the shape, dtype and chunks of `image`.
    """
    settings: dict[str, Any] = {"sigma": sigma, "noise": noise, "solver": solver, "model": model}
    settings |= {"strength": strength, "seed": seed, "colour_strength": colour_strength}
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
    from gridcrf._denoise.arguments import checked_options, slice_axis, warn_if_channels_first
    from gridcrf._denoise.chunks import ChunkPlan
    from gridcrf._denoise.findings import Findings, warn_of_rounding
    from gridcrf._denoise.sample import is_blank, sample_regions

    options, lengths = checked_options(**settings), checked_spacing(spacing)
    n_axes, axis = len(lengths), slice_axis(lengths)
    pixels = _lazy_image("image", image, n_axes)
    warn_if_channels_first(pixels.shape, n_axes)
    arrays = [pixels] if mask is None else [pixels, _lazy_partner("mask", mask, pixels, n_axes)]
    arrays = [da.moveaxis(each, axis, 0) if n_axes == 3 else each[None] for each in arrays]
    if arrays[0].ndim == 3:
        arrays[0] = arrays[0][..., None]
    shape, hidden = arrays[0].shape, arrays[1] if arrays[1:] else None

    regions = sample_regions(arrays[0], hidden, is_thorough=False)
    crops, *masks = _read(arrays, regions)
    if 2 * sum(is_blank(np.asarray(crop)) for crop in crops) >= len(crops):
        regions = sample_regions(arrays[0], hidden, is_thorough=True)  # It reads the whole image.
        crops, *masks = _read(arrays, regions)
    has_gaps = mask is not None or pixels.dtype.kind == "f"  # A NaN may lie anywhere.
    plan = ChunkPlan.of(
        crops, masks[0] if masks else None, regions, shape, options, has_gaps=has_gaps
    )
    warn_of_rounding(plan.plan, pixels.dtype)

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
    confidence: float | None = None,
    unknown: float | None = None,
    seed: int = 0,
) -> da.Array:
    """The labels of `gridcrf.refine`, lazily.

    Parameters
    ----------
    probabilities, image : Dask arrays that cover the same pixels, with any chunks
        A mask of labels is read through once at the call, to find its classes.
    solver, spacing, strength, logits, channels_first, confidence, unknown, seed
        As for `gridcrf.refine`.

    Returns
    -------
    dask.array.Array
        (H, W) or (Z, H, W) labels, in the chunks of `image`.
    """
    from gridcrf._refine import plan_refinement

    lengths = checked_spacing(spacing)
    n_axes = len(lengths)
    pixels = _lazy_image("image", image, n_axes)
    values = _lazy_image("probabilities", probabilities, n_axes)
    if channels_first and values.ndim > n_axes:
        values = da.moveaxis(values, 0, -1)
    elif values.shape[1:] == pixels.shape[:n_axes] != values.shape[:n_axes]:
        raise ValueError(
            f"probabilities of shape {values.shape}, for an image of shape {pixels.shape}, seem to "
            "have their channels first: pass channels_first=True"
        )
    values = _lazy_partner("probabilities", values, pixels, n_axes)
    maps, crops = _read([values, pixels], _spread_windows(pixels.shape, lengths))
    may_be_mask = values.shape[n_axes:] in ((), (1,)) and not logits
    is_whole = values.dtype.kind != "f" or unknown is not None or max(map(np.max, maps)) >= 2
    classes = da.unique(values).compute() if may_be_mask and is_whole else None
    pairs = list(zip(maps, crops, strict=True))
    plan = plan_refinement(
        pairs,
        solver,
        spacing=spacing,
        strength=strength,
        logits=logits,
        confidence=confidence,
        unknown=unknown,
        classes=classes,
        seed=seed,
    )

    def label(chunk: NDArray[Any], scores: NDArray[Any], origin: Shape) -> NDArray[Any]:
        return plan.refine(scores, chunk, origin).labels

    return _map_with_halo("refine", label, [pixels, values], plan.halo, plan.classes.dtype, n_axes)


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
    from gridcrf._learn.exposure import sample_windows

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
    arrays = [pixels, *(_lazy_partner("the second of a pair", a, pixels, n_axes) for a in others)]
    samples = list(map(np.concatenate, _read(arrays, sample_windows(pixels.shape[:n_axes]))))
    plan = model._plan(_alone_or_pair(samples))

    def label(*chunks: NDArray[Any], origin: Shape) -> NDArray[Any]:
        return plan.run(plan.view(_alone_or_pair(chunks)), origin=origin)

    return _map_with_halo("predict", label, arrays, plan.halo, model.classes_.dtype, n_axes)


def _alone_or_pair(arrays: Sequence[NDArray[Any]]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _lazy_image(name: str, value: ArrayLike, n_axes: int = 2) -> da.Array:
    array: da.Array = da.asarray(value)
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} must have a known shape: call its compute_chunk_sizes() first")
    checked_image(np.broadcast_to(np.zeros((), array.dtype), array.shape), name, n_axes)
    return array


def _lazy_partner(name: str, value: ArrayLike, image: da.Array, n_axes: int = 2) -> da.Array:
    array, shape = _lazy_image(name, value, n_axes), image.shape[:n_axes]
    if array.shape[:n_axes] != shape:
        raise ValueError(
            f"{name} must have the image's {size_names(n_axes)} {shape}, got {array.shape}"
        )
    return array


def _spread_windows(shape: Shape, spacing: Spacing) -> list[Region]:
    """All of a small image, or crops at the centres of a grid's cells; of a volume, some slices."""
    from gridcrf._refine.measures import coarsest_axis, spread_over

    side = _CROP_SIDE[len(spacing)]

    def spread(length: int) -> list[slice]:
        if length <= _CROPS_ACROSS * side:
            return [slice(0, length)]
        centres = (length * (2 * i + 1) // (2 * _CROPS_ACROSS) for i in range(_CROPS_ACROSS))
        return [slice(at - side // 2, at + side // 2) for at in centres]

    spans = list(map(spread, shape[: len(spacing)]))
    if len(spacing) > 2:
        axis = coarsest_axis(spacing)
        spans[axis] = [spread_over(shape[axis])]
    return list(product(*spans))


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
    halo: int | Shape,
    dtype: DTypeLike,
    ndim: int,
) -> da.Array:
    """Map `work(*chunks, origin=)` over arrays that cover one image, in the first one's chunks.

    `halo` has a width for each axis of the image, or is one number for a picture's two. The result
    has the first array's channels if `ndim` is more than the number of axes.
    """
    first, widths = arrays[0], halo if isinstance(halo, tuple) else (halo, halo)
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
