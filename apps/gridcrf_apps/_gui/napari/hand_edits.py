"""Keep what the user has changed by hand in a layer, when a new result replaces the rest."""

import numpy as np

from gridcrf_apps._gui.painter.annotation import Array


class ClassEdits:
    """For one frame of a layer of classes. A pixel that was changed by hand keeps its class."""

    def __init__(self, current: Array) -> None:
        self._written = current.copy()  # The last result of `merge`.
        self._pinned = np.zeros(current.shape, bool)

    def merge(self, found: Array, current: Array) -> Array:
        """What the layer should hold, given a result that was `found` and what it holds now."""
        self._pinned |= current != self._written
        self._written = np.where(self._pinned, current, found)
        return self._written


class ObjectEdits:
    """For one frame of a layer of numbered objects.

    An object that was changed by hand is pinned whole, both where it was and where it is. The other
    objects follow the new result, and keep their numbers if they overlap their earlier selves.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._written: Array = np.zeros(shape, np.uint8)
        self._pinned = np.zeros(shape, bool)
        self._highest = 0  # No number is used twice, so that napari's undo cannot join objects.

    def merge(self, found: Array, current: Array) -> Array:
        """What the layer should hold, given the objects that were `found` and what it holds now."""
        changed = current != self._written
        touched = np.setdiff1d(np.union1d(current[changed], self._written[changed]), [0])
        self._pinned |= np.isin(current, touched) | np.isin(self._written, touched)
        # An object that is mostly pinned goes whole, or a deleted one could leave a rim.
        areas = np.bincount(found.ravel())
        is_replaced = 2 * np.bincount(found[self._pinned], minlength=len(areas)) > areas
        free = np.where(is_replaced[found] | self._pinned, 0, found)
        self._written = np.where(self._pinned, current, self._renumbered(free, current))
        return self._written

    def unused_number(self, current: Array) -> int:
        self._highest = max(self._highest, int(current.max())) + 1
        return self._highest

    def _renumbered(self, found: Array, current: Array) -> Array:
        """Match objects one to one, the largest overlaps first."""
        both = (found > 0) & (current > 0)
        codes, overlaps = np.unique(
            np.int64(2**32) * found[both] + current[both], return_counts=True
        )
        numbers, taken = np.zeros(found.max() + 1, np.int32), set()
        for code in codes[np.argsort(-overlaps, kind="stable")].tolist():
            new, old = divmod(code, 2**32)
            if not numbers[new] and old not in taken:
                numbers[new] = old
                taken.add(old)
        present = np.flatnonzero(np.bincount(found.ravel())[1:]) + 1
        unmatched = present[numbers[present] == 0]
        first = max(self._highest, int(current.max())) + 1
        numbers[unmatched] = first + np.arange(len(unmatched))
        self._highest = first + len(unmatched) - 1
        return np.asarray(numbers[found])
