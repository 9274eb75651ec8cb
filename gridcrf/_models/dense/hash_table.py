"""A hash table that numbers keys in the order of their first appearance."""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._models.dense.simplices import Keys

Numbers = NDArray[np.uint32]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class HashTable:
    """Open addressing with linear probing. Numbers start at 1, and 0 means absent."""

    def __init__(self) -> None:
        self._count = 0
        self._keys: Keys = np.zeros(1, np.uint64)  # by number
        self._slots: Numbers = np.zeros(2, np.uint32)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Keys:
        return self._keys[1 : self._count + 1]

    def add(self, keys: Keys, out: Numbers) -> None:
        """Write the number of each key, which is new if the key is."""
        needed = self._count + len(keys)
        if needed >= len(self._keys):
            known, room = self.keys, 1 << needed.bit_length()
            self._keys, self._slots = np.zeros(room, np.uint64), np.zeros(4 * room, np.uint32)
            self._count = 0
            self.add(known, np.empty(len(known), np.uint32))
        self._count = _add(self._slots, self._keys, self._count, keys, out)

    def find(self, keys: Keys, offset: int, out: Numbers) -> None:
        """Write `offset` plus the number of each key, or 0 for an absent one."""
        _find(self._slots, self._keys, offset, keys, out)


@inline
def _home(slots: Numbers, key: np.uint64) -> np.uint64:
    half = np.uint64(32)
    return ((key ^ (key >> half)) * _GOLDEN_RATIO >> half) & np.uint64(len(slots) - 1)


@inline
def _slot_of(slots: Numbers, known: Keys, key: np.uint64) -> np.uint64:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = _home(slots, key)
    while slots[slot] and known[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@lean_kernel
def _add(slots: Numbers, known: Keys, count: int, keys: Keys, numbers: Numbers) -> int:
    for i in range(len(keys)):
        slot = _slot_of(slots, known, keys[i])
        if not slots[slot]:
            count += 1
            slots[slot], known[count] = count, keys[i]
        numbers[i] = slots[slot]
    return count


@lean_kernel
def _find(slots: Numbers, known: Keys, offset: int, keys: Keys, numbers: Numbers) -> None:
    # The first try has a loop without branches, where the cache misses overlap.
    for i in range(len(keys)):
        numbers[i] = slots[_home(slots, keys[i])]
    for i in range(len(keys)):
        number = numbers[i]
        if min(np.uint64(number), known[number] ^ keys[i]):
            number = slots[_slot_of(slots, known, keys[i])]
        numbers[i] = number + offset * (number != 0)
