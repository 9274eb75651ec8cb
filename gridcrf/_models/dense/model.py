"""The fully connected CRF: its costs, checked once, and the energy of a labelling."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_labelling, plain_array, require_memory
from gridcrf._engine.simd import HALF_LANES
from gridcrf._engine.threads import parallel_map
from gridcrf._models.dense.compatibility import label_costs
from gridcrf._models.dense.kernel import Kernel, features_of
from gridcrf._models.dense.layout import empty_rows, runs
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._models.dense.simplices import Floats
from gridcrf._regions import Shape

Result = TypeVar("Result")

_SMALL_LATTICE = 1 << 20  # values at its vertices
_VALUES_AT_ONCE = 1 << 17  # They are still in the cache when they are checked.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class DenseCRF:
    """A conditional random field in which every pixel is joined to every other, with K labels.

    A labelling `y` has probability `exp(-E(y)) / Z`, where::

        E(y) = sum over pixels p of unary[p, y_p]
             + 1/2 sum over kernels, and pixels p and q, of V(y_p, y_q) * k(p, q) / sqrt(s_p * s_q)

    A `Kernel` gives V and the Gaussian k, and s_p is the sum of k(p, q) over q. The sums include
    q = p, and are approximated on a permutohedral lattice. Solve it with "mean-field".

    Parameters
    ----------
    unary : (H, W, K) or (Z, H, W, K) array
        The cost of each label at each pixel. `+inf` forbids it. The model keeps a read-only copy.
    kernels : list of Kernel

    References
    ----------
    Kraehenbuehl and Koltun (2011), "Efficient inference in fully connected CRFs with Gaussian edge
    potentials".
    """

    unary: NDArray[np.floating[Any]]
    kernels: tuple[Kernel, ...]
    _unary_rows: Floats  # `unary`, but for a constant at each pixel. The padding is +inf.
    _filters: tuple[Permutohedral, ...]  # one for each kernel

    def __init__(self, unary: ArrayLike, kernels: Iterable[Kernel]) -> None:
        unary, rows = _checked_unary(unary)
        *shape, count = unary.shape
        kernels = _checked_kernels(kernels, count)
        filters = tuple(Permutohedral(features_of(k, tuple(shape)), count) for k in kernels)
        vars(self).update(unary=unary, kernels=kernels, _unary_rows=rows, _filters=filters)

    @property
    def shape(self) -> Shape:
        """(H, W) or (Z, H, W)."""
        return self.unary.shape[:-1]

    @property
    def n_labels(self) -> int:
        """K."""
        return int(self.unary.shape[-1])

    def energy(self, labels: ArrayLike) -> float:
        """E(labels), for integers from 0 to K - 1 in the lattice's shape."""
        labels = checked_labelling("labels", labels, self.shape, self.n_labels).ravel()
        chosen = self.unary.reshape(len(labels), -1)[np.arange(len(labels)), labels]
        with np.errstate(over="ignore"):
            energy = float(chosen.sum(dtype=np.float64))

        def pairwise(index: int) -> float:
            lattice = self._filters[index]
            amounts = lattice.spread_labels(labels, self.n_labels)
            costs = label_costs(self.kernels[index].weight, amounts)
            return float(lattice.slice_labels(costs, labels).sum(dtype=np.float64)) / 2

        return energy + sum(self._for_each_kernel(pairwise))

    def _for_each_kernel(self, work: Callable[[int], Result]) -> list[Result]:
        """Threads share the work on a large lattice. Small ones go faster side by side."""
        indices = range(len(self.kernels))
        if all(f.n_vertices * self._unary_rows[0].size < _SMALL_LATTICE for f in self._filters):
            return parallel_map(work, indices)
        return [work(index) for index in indices]

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseCRF, (self.unary, self.kernels)

    def __repr__(self) -> str:
        size = "x".join(map(str, self.shape))
        return f"<DenseCRF {size}, {self.n_labels} labels, kernels {list(self.kernels)}>"


def _checked_unary(value: ArrayLike) -> tuple[NDArray[Any], Floats]:
    """A read-only copy, in float32 if that loses nothing, and rows to compute with."""
    given = plain_array("unary", value)
    if given.ndim not in (3, 4) or given.size == 0:
        raise ValueError(
            f"unary must have shape (H, W, K) or (Z, H, W, K) with no empty axis, got {given.shape}"
        )
    fits, (*shape, count) = np.can_cast(given.dtype, np.float32), given.shape
    per_pixel = 4 * (count + HALF_LANES) + (0 if fits else 8 * count)
    require_memory(per_pixel * math.prod(shape), f"unary of shape {given.shape}")
    rows = empty_rows(math.prod(shape), count)
    padded = rows.reshape(*shape, -1)
    rounded = padded[..., :count]
    unary: NDArray[Any] = rounded if fits else np.empty(given.shape)

    def copy(part: slice) -> bool:
        padded[part] = np.inf
        unary[part] = costs = given[part]
        if not fits:
            # A difference too large for float32 may as well be +inf, and NaN is refused below.
            with np.errstate(over="ignore", invalid="ignore"):
                np.subtract(unary[part], costs.min(axis=-1, keepdims=True), out=rounded[part])
        return bool(np.isfinite(costs if fits else unary[part]).all())

    pieces = runs(len(given), max(1, _VALUES_AT_ONCE // given[0].size))
    if not all(parallel_map(copy, [slice(*piece) for piece in pieces])):
        _refuse_impossible(unary)
    unary.flags.writeable = False
    return unary, rows


def _refuse_impossible(unary: NDArray[Any]) -> None:
    if not unary.min() > -np.inf:
        raise ValueError(f"unary must be finite or +inf, got {unary.min()}")
    impossible = np.argwhere(np.isinf(unary).all(axis=-1))
    if len(impossible):
        raise ValueError(
            "unary must allow a label at each pixel, but every label is forbidden (+inf) at "
            f"pixel {tuple(impossible[0].tolist())}"
        )


def _checked_kernels(given: Iterable[Kernel], n_labels: int) -> tuple[Kernel, ...]:
    if not isinstance(given, Iterable):
        raise TypeError(f"kernels must be a list of Kernel objects, got {type(given).__name__}")
    kernels = tuple(given)
    for index, kernel in enumerate(kernels):
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernels[{index}] must be a Kernel, got {type(kernel).__name__}")
        if np.shape(kernel.weight) not in ((), (n_labels, n_labels)):
            raise ValueError(
                f"the weight of kernels[{index}] must be a number or a table of shape "
                f"{(n_labels, n_labels)}, got shape {np.shape(kernel.weight)}"
            )
    return kernels
