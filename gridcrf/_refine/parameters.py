"""The rule that sets the parameters of `refine`'s field from measures of the prediction.

A saved `Segmenter` holds its own copy of these constants, so `REFINE` may be tuned freely.
`training/refine.py` searches for it.
"""

import math
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from gridcrf._checks import checked_number
from gridcrf._refine.measures import Measures


class FieldParameters(NamedTuple):
    """The parameters of the field for one prediction."""

    bandwidth: float  # The dense kernel's width in colour.
    floor: float  # No class is less likely than this, whatever the classifier says.
    reach: float  # The dense kernel's width in pixels.
    dense_weight: float  # The weight of the dense term in the unary costs.
    attraction: float  # In mean field, a factor on it between pixels of like colour.
    balance: float  # From 0 to 1: how far small classes are protected from large ones.
    smoothness: float  # The Potts cost.
    edge_floor: float  # The share of the Potts cost that even the strongest edge keeps.

    def towards(self, other: "FieldParameters", share: float) -> "FieldParameters":
        """Interpolate geometrically."""
        pairs = zip(self, other, strict=True)
        return FieldParameters(*(a ** (1 - share) * b**share for a, b in pairs))


class Blend(NamedTuple):
    """A parameter's usual value, and its factors for three kinds of prediction."""

    usual: float  # For broad, smooth, confident regions.
    thin: float  # For thin regions.
    speckled: float  # For errors that vary from pixel to pixel.
    doubtful: float  # For doubt all over the image.


class Ramp(NamedTuple):
    """A linear function that is clipped to 0 and 1, given by where it reaches each."""

    zero: float
    one: float

    def at(self, value: float) -> float:
        return min(max((value - self.zero) / (self.one - self.zero), 0), 1)


class RefineConstants(NamedTuple):
    """Every tuned number that the result of `refine` depends on."""

    whitening: float  # Of the colour transform, from 0 to 1.
    bandwidth: float
    grain: float  # The squared bandwidth grows by this share of the contrast between neighbours.
    floor: float
    confidence: float  # In a hard mask. It is a documented default, and so is not tuned.
    least_reach: float
    reach: Blend  # As a share of the regions' breadth.
    dense_weight: Blend
    attraction: float
    repulsion: float  # Times the balance and the dense weight, it acts between all nearby pixels.
    balance: Blend
    smoothness: Blend
    edge_floor: Blend
    # For a prediction whose outlines lie on the image's edges already. The reach is in strides.
    sharp_scores: FieldParameters
    sharp_mask: FieldParameters
    # For numbered objects.
    least_growth: float  # An object may grow by half the typical size, within these limits.
    most_growth: float
    slack: float  # The distance from an object that costs 1, as a share of the typical size.
    own_colour: float  # The weight of each object's mean colour.
    border: float  # The Potts cost between touching objects.
    # How far a prediction counts as thin, speckled or doubtful, by its measures.
    thin_breadth: Ramp  # On a logarithmic scale.
    noisy_speckle: Ramp
    vague_doubt: Ramp
    # How far it counts as sharp. It must pass all of the next four.
    sharp_fit: Ramp
    sharp_misses: Ramp
    sharp_speckle: Ramp
    sharp_variety: Ramp
    steepness: Ramp  # A steep outline needs a lower fit.
    steepness_credit: float  # It is lower by up to this much.
    frail_doubt: Ramp  # Thin, doubtful regions follow the edges too, but are not sharp.
    # The dense term, and the probabilities.
    mean_field_iterations: float
    samples_per_reach: float
    unseen: float  # Added to each class's support, so that an unseen colour favours none.
    smallest_class: float  # Smaller shares of the surroundings get no further protection.
    strides_per_breadth: float  # Outlines are measured in strides of this part of the breadth.
    patch: float  # The share of the Potts terms in the probabilities.

    def stride(self, breadth: float) -> int:
        return max(2, round(breadth / self.strides_per_breadth))

    def parameters(self, found: Measures) -> FieldParameters:
        thinness = Ramp(*map(math.log, self.thin_breadth)).at(math.log(found.breadth))
        noisiness = self.noisy_speckle.at(found.speckle / found.zoom)
        vagueness = self.vague_doubt.at(found.doubt) * (1 - noisiness)

        def blend(setting: Blend) -> float:
            return float(np.prod(np.power(setting, (1, thinness, noisiness, vagueness))))

        usual = FieldParameters(
            self.bandwidth,
            self.floor,
            max(self.least_reach, blend(self.reach) * found.breadth),
            blend(self.dense_weight),
            self.attraction,
            min(blend(self.balance), 1),
            blend(self.smoothness),
            blend(self.edge_floor),
        )
        gentle = self.sharp_mask if found.is_hard else self.sharp_scores
        gentle = gentle._replace(reach=gentle.reach * self.stride(found.breadth))
        return usual.towards(gentle, self._sharpness(found, thinness))

    def _sharpness(self, found: Measures, thinness: float) -> float:
        """From 0 to 1: how surely the predicted outlines lie on the image's edges already."""
        fit = found.fit + self.steepness_credit * self.steepness.at(found.steepness)
        is_placed = self.sharp_fit.at(fit) * self.sharp_misses.at(found.misses)
        is_smooth = self.sharp_speckle.at(found.speckle / found.zoom)
        is_smooth *= self.sharp_variety.at(found.variety)
        is_frail = 0 if found.is_hard else thinness * self.frail_doubt.at(found.doubt)
        return is_placed * is_smooth * (1 - is_frail)

    def as_numbers(self) -> dict[str, float | list[float]]:
        """For a model file."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in self._asdict().items()}

    @classmethod
    def from_numbers(cls, numbers: dict[str, Any]) -> "RefineConstants":
        """The reverse of `as_numbers`. Numbers that could not have been tuned are refused."""

        def field(name: str, kind: Any) -> Any:
            parts = [numbers[name]] if kind is float else numbers[name]
            parts = [checked_number(name, part, 0 if kind is Ramp else 1e-4, 1e3) for part in parts]
            if kind is Ramp and parts[0] == parts[1]:
                raise ValueError(f"{name} must have two different numbers, got {parts}")
            return kind(*parts)

        return cls(*(field(name, kind) for name, kind in get_type_hints(cls).items()))


REFINE = RefineConstants(
    whitening=0.9,
    bandwidth=0.38,
    grain=0.11,
    floor=0.011,
    confidence=0.4,
    least_reach=21.0,
    reach=Blend(0.13, 1.9, 0.42, 2.5),
    dense_weight=Blend(3.3, 0.24, 0.28, 0.8),
    attraction=2.5,
    repulsion=1.4,
    balance=Blend(1.5, 11.0, 4.4, 0.4),
    smoothness=Blend(1.6, 0.31, 1.1, 5.0),
    edge_floor=Blend(0.03, 4.7, 0.71, 5.3),
    sharp_scores=FieldParameters(0.25, 0.0035, 7.0, 0.5, 0.93, 0.5, 0.11, 0.17),
    sharp_mask=FieldParameters(0.38, 0.011, 9.0, 0.8, 2.0, 0.8, 0.35, 0.03),
    least_growth=8,
    most_growth=32,
    slack=0.27,
    own_colour=1.0,
    border=12.0,
    thin_breadth=Ramp(50, 10),
    noisy_speckle=Ramp(0, 0.1),
    vague_doubt=Ramp(0.2, 0.5),
    sharp_fit=Ramp(1.15, 1.27),
    sharp_misses=Ramp(0.28, 0.2),
    sharp_speckle=Ramp(0.15, 0.08),
    sharp_variety=Ramp(0.15, 0.3),
    steepness=Ramp(0.15, 0.3),
    steepness_credit=0.11,
    frail_doubt=Ramp(0.05, 0.12),
    mean_field_iterations=3,
    samples_per_reach=5,
    unseen=0.05,
    smallest_class=0.05,
    strides_per_breadth=100,
    patch=0.25,
)
