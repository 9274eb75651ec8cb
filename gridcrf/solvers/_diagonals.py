"""A layout in which a sweep in reading order works on 16 pixels at once, and on many threads.

The lattice is cut into strips of 16 rows, with a lane for each row. Each row runs `slope` pixels
behind the one above, so a vector holds a piece of an anti-diagonal, whose pixels never touch and
whose earlier neighbours all lie in earlier vectors. The slope is the least that achieves
this: 1 for 4 neighbours, and 2 for 8. In a volume, a whole plane is read as one long row.

    lane 0    0 1 2 3 4 5 . .
    lane 1    . 0 1 2 3 4 5 .        the column of each pixel, by place in the strip
    lane 2    . . 0 1 2 3 4 5

Threads take strips in turn, and each follows the one before at a distance.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.jit import inline
from gridcrf._engine.simd import LANES, aligned_zeros
from gridcrf._engine.stencil import Stencil
from gridcrf._engine.threads import parallel_map, row_bands

_FEW_PLANES = 4 * LANES
_YIELD = "llvm.aarch64.hint", [1]
_PAUSES = {"x86_64": ("llvm.x86.sse2.pause", []), "aarch64": _YIELD, "arm64": _YIELD}
_PATIENCE = 2000  # looks at a counter, with a pause after each: up to 0.1 ms
_NAP = 1e-4


class Diagonals:
    """Converts (*shape, ...) arrays to and from (strips, places, ..., 16) arrays.

    Attributes
    ----------
    is_reversed, drops, delays : (D,) arrays
        For each direction: whether it runs against the order of the sweep, and how many rows and
        how many places the later end of an edge lies after the earlier one.
    """

    def __init__(self, stencil: Stencil) -> None:
        self._axes = list(range(len(stencil.shape)))
        if len(self._axes) == 3 and stencil.shape[0] < _FEW_PLANES:  # They would leave lanes empty.
            self._axes.insert(0, self._axes.pop(np.argmax(stencil.shape)))
        turned = stencil.transposed(self._axes)
        self._turned_shape, steps = turned.shape, turned.numbering.steps
        self._height, self._width = turned.shape[0], math.prod(turned.shape[1:])

        self.is_reversed, self.drops = steps < 0, abs(turned.moves[:, 0])
        across, descends = abs(steps) - self.drops * self._width, self.drops > 0
        self.slope = int((-across[descends] // self.drops[descends]).max(initial=0)) + 1
        self.delays = np.maximum(across + self.slope * self.drops, 1)
        self.strips = -(-self._height // LANES)
        self.places = self._width + self.slope * (LANES - 1)
        self.size = self.strips * self.places * LANES

    def zeros(self, inner: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros((self.strips, self.places, *inner, LANES), dtype)

    def pack(self, array: NDArray[Any], dtype: DTypeLike, scale: float = 1.0) -> NDArray[Any]:
        """`scale * array`. Lanes that hold no pixel are 0."""
        array = self._as_picture(array)
        packed = self.zeros(array.shape[2:], dtype)
        exact = np.result_type(array, dtype) if 1e-30 < scale < 1e30 else np.float64
        self._each_strip(
            packed, lambda rows, out: np.multiply(array[rows], scale, out, dtype=exact)
        )
        return packed

    def pack_costs(self, costs: NDArray[Any], dtype: DTypeLike) -> tuple[NDArray[Any], float]:
        """(*shape, K) costs less each pixel's least, and the sum of what was taken away."""
        costs = self._as_picture(costs)

        def subtract_least(rows: slice, out: NDArray[Any]) -> float:
            least = np.take_along_axis(costs[rows], costs[rows].argmin(axis=2)[..., None], axis=2)
            with np.errstate(over="ignore"):
                np.subtract(costs[rows], least, out=out, dtype=np.result_type(costs, out))
                return float(least.sum(dtype=np.float64))

        packed = self.zeros(costs.shape[2:], dtype)
        return packed, sum(self._each_strip(packed, subtract_least))

    def unpack(self, packed: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """The reverse of `pack`, for one number at each pixel."""
        rows = self._as_rows(packed).astype(dtype, order="C").reshape(-1, self._width)
        turned = rows[: self._height].reshape(self._turned_shape)
        return np.ascontiguousarray(turned.transpose(np.argsort(self._axes)))

    def _as_picture(self, array: NDArray[Any]) -> NDArray[Any]:
        turned = np.moveaxis(array, self._axes[0], 0)
        return turned.reshape(self._height, self._width, *array.shape[len(self._axes) :])

    def _as_rows(self, packed: NDArray[Any]) -> NDArray[Any]:
        """A view of shape (strips, 16, W, ...)."""
        strip, place, *inner, lane = packed.strides
        return np.lib.stride_tricks.as_strided(
            packed,
            (self.strips, LANES, self._width, *packed.shape[2:-1]),
            (strip, self.slope * place + lane, place, *inner),
        )

    def _each_strip(
        self, packed: NDArray[Any], fill: Callable[[slice, NDArray[Any]], Any]
    ) -> list[Any]:
        strips, height = self._as_rows(packed), self._height
        return parallel_map(
            lambda top: fill(slice(top, top + LANES), strips[top // LANES, : height - top]),
            range(0, height, LANES),
        )

    def count_workers(self, values_per_place: int) -> int:
        """How many threads a sweep can keep busy."""
        in_flight = self.places // (2 * self.slope * LANES)
        return max(1, min(len(row_bands(self.strips, self.places * values_per_place)), in_flight))

    def sweep(self, advance: Callable[[int, int, NDArray[np.int64]], bool], workers: int) -> None:
        """Call `advance(worker, strip, progress)` on each strip in turn, until it returns True.

        `progress[strip + 1, 0]` counts the places done in a strip, each on a cache line of its
        own. `advance` goes as far as `wait_for` lets it, and reports through `announce`.
        """
        progress = aligned_zeros((self.strips + 1, 8), np.int64)
        progress[0] = self.places
        strips = iter(range(self.strips))
        failures: list[BaseException] = []

        def work(worker: int) -> None:
            try:
                for strip in strips:
                    while not failures and not advance(worker, strip, progress):
                        time.sleep(_NAP)  # The thread ahead has lost its core: offer it this one.
            except BaseException as error:
                failures.append(error)  # Nobody must wait for a strip that Ctrl-C cut short.
                raise

        parallel_map(work, range(workers))


@inline
def wait_for(progress: NDArray[np.int64], strip: int, places: int) -> bool:
    """Whether the strip before has done so many places, or does them in a moment."""
    for _ in range(_PATIENCE):
        if _load_acquire(progress[strip]) >= places:
            return True
        _pause()
    return False


@inline
def announce(progress: NDArray[np.int64], strip: int, places: int) -> None:
    """Tell the next strip that so many places are done. All that they wrote is then visible."""
    _store_release(progress[strip + 1], places)


def _first_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0]).data


@intrinsic  # type: ignore[untyped-decorator]
def _pause(_: Any) -> Any:
    """Leave the core to the thread that shares it."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        if pause := _PAUSES.get(builder.module.triple.partition("-")[0]):
            operands = [ir.IntType(32)(number) for number in pause[1]]
            kind = ir.FunctionType(ir.VoidType(), [each.type for each in operands])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, pause[0]), operands)
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic  # type: ignore[untyped-decorator]
def _load_acquire(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _first_element(context, builder, signature, arguments)
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(counter), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store_release(_: Any, counter: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _first_element(context, builder, signature, arguments)
        builder.store_atomic(arguments[1], address, "release", align=8)

    return types.none(counter, types.int64), generate
