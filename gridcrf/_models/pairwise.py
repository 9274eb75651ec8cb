"""Pairwise terms that depend only on the distance between two labels."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_number


class DistanceTerm(ABC):
    """A term of the form `scale * min(|a - b| ** power, cap)`."""

    @abstractmethod
    def _form(self) -> tuple[float, int, float]:
        """The scale, the power and the cap."""

    def _profile(self, n_labels: int) -> NDArray[np.float64]:
        """The cost at each distance from 0 to `n_labels` - 1."""
        scale, power, cap = self._form()
        shape = np.minimum(np.arange(n_labels, dtype=np.float64) ** power, cap)
        # An infinite scale forbids a change of label, and leaves equal labels free.
        with np.errstate(over="ignore"):
            return np.multiply(scale, shape, out=shape, where=shape > 0)

    def table(self, n_labels: int) -> NDArray[np.float64]:
        """The same term as a (K, K) table of costs."""
        labels = np.arange(n_labels)
        return np.asarray(self._profile(n_labels)[abs(labels[:, None] - labels)])


@dataclass(frozen=True)
class Potts(DistanceTerm):
    """`cost * [a != b]`: any change of label costs the same."""

    cost: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "cost", checked_number("cost", self.cost, finite=False))

    def _form(self) -> tuple[float, int, float]:
        return self.cost, 1, 1.0


@dataclass(frozen=True)
class _Truncated(DistanceTerm):
    scale: float = 1.0
    cap: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_number("scale", self.scale, finite=False))
        object.__setattr__(self, "cap", checked_number("cap", self.cap, low=0, finite=False))


@dataclass(frozen=True)
class TruncatedLinear(_Truncated):
    """`scale * min(|a - b|, cap)`, for ordered labels. `cap` may be infinite."""

    def _form(self) -> tuple[float, int, float]:
        return self.scale, 1, self.cap


@dataclass(frozen=True)
class TruncatedQuadratic(_Truncated):
    """`scale * min((a - b) ** 2, cap)`, for ordered labels. `cap` may be infinite."""

    def _form(self) -> tuple[float, int, float]:
        return self.scale, 2, self.cap
