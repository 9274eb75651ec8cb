"""The Gaussian CRF: a field of real numbers with a quadratic energy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gridcrf._checks import ArgumentError, plain_array, refuse_where, require_memory
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices, PaddedRows, padded_rows
from gridcrf._engine.stencil import Offsets, Stencil, checked_neighbours
from gridcrf._engine.threads import parallel_map

Floats = NDArray[np.floating[Any]]

_BLOCK = 1 << 17  # Sums are taken over fixed blocks, so that threads do not change their rounding.


class FlatTerms(NamedTuple):
    """A field's arrays as the kernels read them. The padding counts as pixels fixed at 0."""

    mean: Floats  # (C, length)
    precision: Floats  # (length,)
    weights: Floats  # (D, length)
    differences: Floats  # (C, D, length), or (C, 0, length) if there are none


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GaussianCRF:
    """A conditional random field of real numbers, on a lattice of shape (H, W) or (Z, H, W).

    Values `x` have probability `exp(-E(x)) / Z`, where, with `j = i + offsets[d]`::

        E(x) = sum over pixels i of precision[i] / 2 * (x[i] - mean[i])**2
             + sum over directions d and pixels i of
                   weights[d, i] / 2 * (x[j] - x[i] - differences[d, i])**2

    The model keeps read-only copies of its arrays: as float32 if that loses nothing, and otherwise
    as float64.

    Parameters
    ----------
    mean : (*shape) or (*shape, C) array
        What was observed at each pixel. Channels share the precision and the weights, and their
        energies add up. The mean of a missing pixel is ignored, and may be NaN.
    precision : (H, W) or (Z, H, W) array
        One over the variance of each observation. 0 is a missing pixel, and `inf` fixes a pixel at
        its mean. This array gives the lattice its shape.
    weights : number or (D, *shape) array
        A finite factor for each edge, which may be negative. Entries whose edge would leave the
        lattice are ignored, here and in `differences`.
    differences : (D, *mean.shape) array, optional
        The step that each edge would like its pixels to take. By default 0.
    connectivity, offsets : optional
        The neighbours, as for `GridCRF`.
    assume_definite : bool
        Negative weights can leave the energy with no minimum, and checking for that may take as
        long as solving. Pass True to skip the check, if the energy is convex by construction.
    """

    mean: Floats
    precision: Floats
    weights: Floats
    differences: Floats | None
    connectivity: int | None
    offsets: Offsets
    assume_definite: bool

    def __init__(
        self,
        mean: ArrayLike,
        precision: ArrayLike,
        weights: ArrayLike,
        differences: ArrayLike | None = None,
        connectivity: int | None = None,
        *,
        offsets: Iterable[Iterable[int]] | None = None,
        assume_definite: bool = False,
    ) -> None:
        mean, precision = _checked_pixel_terms(mean, precision)
        connectivity, offsets = checked_neighbours(precision.ndim, connectivity, offsets)
        edges = (len(offsets), *precision.shape)
        weights = _checked_edge_term("weights", weights, edges, or_number=True)
        if differences is not None:
            differences = _checked_edge_term("differences", differences, (edges[0], *mean.shape))
        vars(self).update(mean=mean, precision=precision, weights=weights, differences=differences)
        vars(self).update(connectivity=connectivity, offsets=offsets)
        vars(self).update(assume_definite=bool(assume_definite))

        arrays = [a for a in (mean, precision, weights, differences) if a is not None and a.ndim]
        fits_float32 = all(np.can_cast(array.dtype, np.float32) for array in arrays)
        terms = self._blank(np.float32 if fits_float32 else np.float64)
        views = self._views(terms)
        for name, view in views.items():
            view[...] = getattr(self, name)
        _check_values(self._stencil, terms, views)
        self._keep(terms, views)

    @classmethod
    def _filled_by(cls, fill: Callable[..., None], shape: tuple[int, int]) -> "GaussianCRF":
        """A convex field of float32 on four neighbours, with no copy made and nothing checked.

        `fill(mean, precision, weights, differences)` writes into the field's own arrays.
        The edges that would leave the lattice are 0 there, and must stay so.
        """
        field, like = object.__new__(cls), np.broadcast_to(np.float32(0), shape)
        connectivity, offsets = checked_neighbours(len(shape), None, None)
        vars(field).update(mean=like, precision=like, differences=like, assume_definite=True)
        vars(field).update(connectivity=connectivity, offsets=offsets)
        terms = field._blank(np.float32)
        views = field._views(terms)
        fill(**views)
        field._keep(terms, views)
        return field

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W) or (Z, H, W)."""
        return self.precision.shape

    def energy(self, x: ArrayLike) -> float:
        """E(x) for values shaped like `mean`, in float64. It is `inf` if a fixed pixel moved."""
        mean, precision, weights, differences = self._terms
        x, rows = self._checked_values("x", x), self._rows
        flat = self._flat(x, mean.dtype if x.dtype == mean.dtype else np.float64)
        end = rows.length - rows.margin

        def of_block(block: tuple[int, int]) -> float:
            c, start = block
            terms = mean[c], precision, weights, differences[c]
            return _energy(*terms, rows.steps, flat[c], start, min(start + _BLOCK, end))

        blocks = [(c, at) for c in range(len(flat)) for at in range(rows.margin, end, _BLOCK)]
        return sum(parallel_map(of_block, blocks))

    def __reduce__(self) -> tuple[Any, ...]:
        offsets = None if self.connectivity else self.offsets
        make = partial(GaussianCRF, offsets=offsets, assume_definite=self.assume_definite)
        return make, (self.mean, self.precision, self.weights, self.differences, self.connectivity)

    def __repr__(self) -> str:
        channels = f", {self.mean.shape[-1]} channels" if self._has_channels else ""
        size = "x".join(map(str, self.shape))
        return f"<GaussianCRF {size}{channels}, {2 * len(self.offsets)} neighbours>"

    @property
    def _has_channels(self) -> bool:
        return self.mean.ndim > self.precision.ndim

    @property
    def _stencil(self) -> Stencil:
        return Stencil(self.shape, self.offsets)

    @property
    def _rows(self) -> PaddedRows:
        return padded_rows(self._stencil)

    @property
    def _terms(self) -> FlatTerms:
        terms: FlatTerms = vars(self)["_flat_terms"]
        return terms

    def _pixels(self, flat: Floats) -> Floats:
        """A (C, ..., length) array as a view with the lattice's axes, and any channels last."""
        view = self._rows.view(flat)
        return np.moveaxis(view, 0, -1) if self._has_channels else view[0]

    def _flat(self, values: NDArray[Any], dtype: DTypeLike) -> Floats:
        """A (C, length) copy of values shaped like `mean`."""
        flat = self._rows.zeros((self.mean.size // self.precision.size,), dtype)
        self._pixels(flat)[...] = values
        return flat

    def _checked_values(self, name: str, value: ArrayLike) -> NDArray[Any]:
        array = plain_array(name, value)
        if array.shape != self.mean.shape:
            problem = f"must have the shape of mean, {self.mean.shape}, got {array.shape}"
            raise ArgumentError(name, problem)
        refuse_where(name, array, ~np.isfinite(array), "finite")
        return array

    def _blank(self, dtype: DTypeLike) -> FlatTerms:
        rows, directions = self._rows, len(self.offsets)
        channels = self.mean.size // self.precision.size
        shifted = 0 if self.differences is None else directions
        planes = 1 + directions + channels * (1 + shifted)
        require_memory(planes * rows.length * np.dtype(dtype).itemsize, repr(self))
        leading = (channels,), (), (directions,), (channels, shifted)
        terms = FlatTerms._make(rows.zeros(each, dtype) for each in leading)
        terms.precision.fill(np.inf)
        return terms

    def _views(self, terms: FlatTerms) -> dict[str, Floats]:
        """The terms in the shapes of the attributes that have their names."""
        views = {
            "mean": self._pixels(terms.mean),
            "precision": self._rows.view(terms.precision),
            "weights": self._rows.view(terms.weights),
        }
        if self.differences is not None:
            views["differences"] = self._pixels(terms.differences)
        return views

    def _keep(self, terms: FlatTerms, views: dict[str, Floats]) -> None:
        for view in views.values():
            view.flags.writeable = False
        vars(self).update(views, _flat_terms=terms)


def _checked_pixel_terms(mean: ArrayLike, precision: ArrayLike) -> tuple[Floats, Floats]:
    mean, precision = plain_array("mean", mean), plain_array("precision", precision)
    if precision.ndim not in (2, 3) or precision.size == 0:
        raise ArgumentError(
            "precision",
            f"must have shape (H, W) or (Z, H, W) with no empty axis, got {precision.shape}",
        )
    if precision.shape not in (mean.shape, mean.shape[:-1]) or mean.size == 0:
        raise ArgumentError(
            "mean",
            f"must have the shape of precision, {precision.shape}, with or without a last axis of "
            f"channels, got {mean.shape}",
        )
    return mean, precision


def _checked_edge_term(
    name: str, value: ArrayLike, shape: tuple[int, ...], or_number: bool = False
) -> Floats:
    array = plain_array(name, value)
    if array.shape != shape and not (or_number and array.ndim == 0):
        expected = "be a number or have" if or_number else "have"
        problem = f"must {expected} shape {shape}, with the directions first, got {array.shape}"
        raise ArgumentError(name, problem)
    return array


def _check_values(stencil: Stencil, terms: FlatTerms, views: dict[str, Floats]) -> None:
    """Clear the entries that are ignored, and refuse the others if they are not finite."""
    mean, precision = views["mean"], views["precision"]
    if not terms.precision.min() >= 0:
        refuse_where("precision", precision, ~(precision >= 0), "0 or more")
    if not np.isfinite(terms.mean).all():
        terms.mean[~np.isfinite(terms.mean) & (terms.precision == 0)] = 0
        refuse_where("mean", mean, ~np.isfinite(mean), "finite where precision is above 0")
    for name in ("weights", "differences"):
        if name in views:
            stencil.clear_outside(views[name])
            if not np.isfinite(getattr(terms, name)).all():
                refuse_where(name, views[name], ~np.isfinite(views[name]), "finite")


@lean_kernel
def _energy(
    mean: Floats,
    precision: Floats,
    weights: Floats,
    differences: Floats,
    steps: Indices,
    x: Floats,
    start: int,
    stop: int,
) -> float:
    """Of one channel's pixels from `start` to `stop`, and the edges that leave them."""
    total, here, mean, precision = 0.0, x[start:stop], mean[start:], precision[start:]
    for i in range(len(here)):
        error = np.float64(here[i]) - mean[i]
        total += precision[i] * error * error if error != 0 and precision[i] != 0 else 0.0
    for d in range(len(steps)):
        there, weight = x[start + steps[d] :], weights[d, start:]
        if len(differences):
            wanted = differences[d, start:]
            for i in range(len(here)):
                total += weight[i] * (np.float64(there[i]) - here[i] - wanted[i]) ** 2
        else:
            for i in range(len(here)):
                total += weight[i] * (np.float64(there[i]) - here[i]) ** 2
    return total / 2
