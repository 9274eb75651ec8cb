"""A layout in which a sweep in reading order works on 16 pixels at once, and on many threads.

The lattice is cut into strips of 16 rows, with a lane for each row. Each row runs `slope` pixels
behind the one above, so a vector holds a piece of an anti-diagonal, whose pixels never touch and
whose earlier neighbours all lie in earlier vectors. The slope is 1, or 2 for 8 neighbours.

    lane 0    0 1 2 3 4 5 . .
    lane 1    . 0 1 2 3 4 5 .        the column of each pixel, by place in the strip
    lane 2    . . 0 1 2 3 4 5

Threads take strips in turn, and each follows the one before at a distance.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.jit import inline
from gridcrf._engine.simd import LANES, aligned_zeros
from gridcrf._engine.threads import parallel_map, row_bands

_PATIENCE = 200_000  # looks at a counter, some tens of microseconds in all
_NAP = 1e-4


class Diagonals:
    """Converts (H, W, ...) arrays to and from (strips, places, ..., 16) arrays."""

    def __init__(self, shape: tuple[int, int], connectivity: int) -> None:
        self.shape, self.slope = shape, connectivity // 4
        self.strips = -(-shape[0] // LANES)
        self.places = shape[1] + self.slope * (LANES - 1)
        self.size = self.strips * self.places * LANES

    def zeros(self, inner: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros((self.strips, self.places, *inner, LANES), dtype)

    def pack(self, array: NDArray[Any], dtype: DTypeLike, scale: float = 1.0) -> NDArray[Any]:
        """`scale * array`. Lanes that hold no pixel are 0."""
        packed = self.zeros(array.shape[2:], dtype)
        self._each_strip(packed, lambda rows, out: np.multiply(array[rows], scale, out=out))
        return packed

    def pack_costs(self, costs: NDArray[Any], dtype: DTypeLike) -> tuple[NDArray[Any], float]:
        """(H, W, K) costs less each pixel's least, and the sum of what was taken away."""

        def subtract_least(rows: slice, out: NDArray[Any]) -> float:
            least = np.take_along_axis(costs[rows], costs[rows].argmin(axis=2)[..., None], axis=2)
            with np.errstate(over="ignore"):
                np.subtract(costs[rows], least, out=out, dtype=np.result_type(costs, out))
                return float(least.sum(dtype=np.float64))

        packed = self.zeros(costs.shape[2:], dtype)
        return packed, sum(self._each_strip(packed, subtract_least))

    def unpack(self, packed: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        rows = self._as_rows(packed).astype(dtype, order="C")
        return rows.reshape(-1, *rows.shape[2:])[: self.shape[0]]

    def _as_rows(self, packed: NDArray[Any]) -> NDArray[Any]:
        """A view of shape (strips, 16, W, ...)."""
        strip, place, *inner, lane = packed.strides
        return np.lib.stride_tricks.as_strided(
            packed,
            (self.strips, LANES, self.shape[1], *packed.shape[2:-1]),
            (strip, self.slope * place + lane, place, *inner),
        )

    def _each_strip(
        self, packed: NDArray[Any], fill: Callable[[slice, NDArray[Any]], Any]
    ) -> list[Any]:
        strips, height = self._as_rows(packed), self.shape[0]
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
    for _ in range(_PATIENCE):  # noqa: SIM110 (Numba cannot compile a generator here)
        if _load_acquire(progress[strip]) >= places:
            return True
    return False


@inline
def announce(progress: NDArray[np.int64], strip: int, places: int) -> None:
    """Tell the next strip that so many places are done. All that they wrote is then visible."""
    _store_release(progress[strip + 1], places)


def _first_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0]).data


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
