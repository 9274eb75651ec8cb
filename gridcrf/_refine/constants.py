"""The tuned constants of `refine`. `training/refine.py` searches for them."""

import math
from typing import NamedTuple

import numpy as np


class Measures(NamedTuple):
    """Of a prediction; `measures.py` takes them. Each property runs from 0 to 1."""

    is_hard: bool  # It is read with a confidence, as a mask is.
    breadth: float  # in the image's pixels
    zoom: float
    doubt: float
    speckle: float
    fit: float
    misses: float
    steepness: float
    variety: float

    @property
    def thinness(self) -> float:
        return _ramp(math.log(self.breadth), math.log(50), math.log(10))

    @property
    def noisiness(self) -> float:
        return _ramp(self.speckle / self.zoom, 0, 0.1)

    @property
    def vagueness(self) -> float:
        return _ramp(self.doubt, 0.2, 0.5) * (1 - self.noisiness)

    @property
    def sharpness(self) -> float:
        """Outlines that lie on the image's edges already. A crisp one needs less proof of it."""
        fit = self.fit + 0.11 * _ramp(self.steepness, 0.15, 0.3)
        is_placed = _ramp(fit, 1.15, 1.27) * _ramp(self.misses, 0.28, 0.2)
        is_smooth = _ramp(self.speckle / self.zoom, 0.15, 0.08) * _ramp(self.variety, 0.15, 0.3)
        # A pixel classifier's doubtful membranes follow the edges too, and still need the votes.
        is_frail = 0 if self.is_hard else self.thinness * _ramp(self.doubt, 0.05, 0.12)
        return is_placed * is_smooth * (1 - is_frail)


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0), 1)


class Force(NamedTuple):
    """The settings for one prediction. `RefineConstants` says what each is."""

    bandwidth: float
    floor: float
    reach: float
    votes: float
    attraction: float
    balance: float
    smoothness: float
    edge_floor: float

    def towards(self, other: "Force", share: float) -> "Force":
        return Force(*(a ** (1 - share) * b**share for a, b in zip(self, other, strict=True)))


class Blend(NamedTuple):
    """A setting of `refine` that follows the prediction."""

    usual: float  # For broad, smooth, confident regions.
    thin: float  # A factor on it for thin regions, ...
    speckled: float  # ... one for errors that vary from pixel to pixel, ...
    doubtful: float  # ... and one for doubt all over the image.


class RefineConstants(NamedTuple):
    whitening: float = 0.9
    bandwidth: float = 0.38  # Of the votes in colour, ...
    grain: float = 0.11  # ... whose square grows by this share of the contrast between neighbours.
    floor: float = 0.011  # No class is less likely than this, whatever the classifier says.
    confidence: float = 0.4  # In a hard mask. It is a documented default, and so is not tuned.
    least_reach: float = 21.0  # Of the votes, in pixels.
    reach: Blend = Blend(0.13, 1.9, 0.42, 2.5)  # Of the votes, over the regions' breadth.
    votes: Blend = Blend(3.3, 0.24, 0.28, 0.8)  # Their weight, ...
    attraction: float = 2.5  # ... a factor on it between voters who look alike, ...
    repulsion: float = 1.4  # ... and one, times the balance, between any who are near.
    balance: Blend = Blend(1.5, 11.0, 4.4, 0.4)  # Between large and small classes; 1 at most.
    smoothness: Blend = Blend(1.6, 0.31, 1.1, 5.0)  # The Potts cost, ...
    edge_floor: Blend = Blend(0.03, 4.7, 0.71, 5.3)  # ... and the share of it that any edge keeps.
    # For a sharp prediction, which is likelier right than the votes. The reach is in strides.
    sharp_scores: Force = Force(0.25, 0.0035, 7.0, 0.5, 0.93, 0.5, 0.11, 0.17)
    sharp_mask: Force = Force(0.38, 0.011, 9.0, 0.8, 2.0, 0.8, 0.35, 0.03)
    growth: tuple[float, float] = (8, 32)  # The limits on how far a numbered object may grow.
    slack: float = 0.27  # Between touching objects: the distance that costs 1, over their size, ...
    own_colour: float = 1.0  # ... the weight of their colours, ...
    border: float = 12.0  # ... and the Potts cost.

    def force_for(self, found: Measures, stride: int) -> Force:
        shares = 1, found.thinness, found.noisiness, found.vagueness

        def blend(setting: Blend) -> float:
            return float(np.prod(np.power(setting, shares)))

        usual = Force(
            self.bandwidth,
            self.floor,
            max(self.least_reach, blend(self.reach) * found.breadth),
            blend(self.votes),
            self.attraction,
            min(blend(self.balance), 1),
            blend(self.smoothness),
            blend(self.edge_floor),
        )
        gentle = self.sharp_mask if found.is_hard else self.sharp_scores
        gentle = gentle._replace(reach=gentle.reach * stride)
        return usual.towards(gentle, found.sharpness)


REFINE = RefineConstants()
