"""Where pixels lie on a coarser lattice, and that lattice's values there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._regions import Region, Shape
from gridcrf._segment.planes import Labels, Planes


class Places(NamedTuple):
    """The centres of rows and columns of pixels, where cell i reaches from i to i + 1."""

    rows: NDArray[np.float64]
    columns: NDArray[np.float64]

    @classmethod
    def spanning(cls, shape: Shape, cells: Shape) -> "Places":
        """Pixels and cells that cover the same picture."""
        return cls(*((np.arange(n) + 0.5) * m / n for n, m in zip(shape, cells, strict=True)))

    def within(self, window: Region) -> "Places":
        return Places(self.rows[window[0]], self.columns[window[1]])

    def cropped(self) -> tuple["Places", Region]:
        """The window of cells that interpolation reads, and the places on that window."""
        window = tuple(slice(max(int(side[0]) - 1, 0), int(side[-1]) + 2) for side in self)
        return Places(self.rows - window[0].start, self.columns - window[1].start), window

    def nearest(self, labels: Labels) -> Labels:
        """The label of each pixel's cell."""
        return labels[self.rows.astype(np.intp)].take(self.columns.astype(np.intp), axis=1)

    def interpolate(self, planes: Planes) -> Planes:
        """Each plane, bilinearly between the centres of its cells."""
        one_entry = np.zeros((len(self.rows), len(self.columns)), np.uint8)
        return self.look_up(planes[..., None], one_entry)

    def look_up(self, tables: Planes, index: NDArray[np.uint8]) -> Planes:
        """The same, where a cell has a table and each pixel reads the entry that `index` names."""
        tables, result = np.ascontiguousarray(tables), np.empty((len(tables), *index.shape), "f4")
        rows = _between(self.rows, tables.shape[1])
        columns = _between(self.columns, tables.shape[2])
        parallel_map(
            lambda band: _interpolate(tables, index, rows, columns, band, result),
            row_bands(len(index), result[:, 0].size),
        )
        return result


class _Between(NamedTuple):
    before: NDArray[np.uint32]
    after: NDArray[np.uint32]
    progress: Planes


def _between(places: NDArray[np.float64], cells: int) -> _Between:
    position = np.clip(places - 0.5, 0, cells - 1)
    before = position.astype(np.uint32)
    return _Between(before, np.minimum(before + 1, cells - 1), (position - before).astype("f4"))


@lean_kernel
def _interpolate(
    tables: Planes,
    index: NDArray[np.uint8],
    rows: _Between,
    columns: _Between,
    band: tuple[int, int],
    result: Planes,
) -> None:
    for k in range(len(tables)):
        for y in range(*band):
            upper, lower = tables[k, rows.before[y]], tables[k, rows.after[y]]
            entries, row, down = index[y], result[k, y], rows.progress[y]
            for x in range(len(row)):
                entry, left, right = entries[x], columns.before[x], columns.after[x]
                a = upper[left, entry] + down * (lower[left, entry] - upper[left, entry])
                b = upper[right, entry] + down * (lower[right, entry] - upper[right, entry])
                row[x] = a + columns.progress[x] * (b - a)
