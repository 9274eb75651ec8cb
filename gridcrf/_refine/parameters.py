"""The regression that sets the parameters of `refine`'s field from measures of the prediction.

It is a small perceptron, which `training/refine.py` fits. A saved `Segmenter` holds its own copy
of the weights, so the shipped ones may be fitted again at any time.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._refine.measures import Measures

Doubles = NDArray[np.float64]

WEIGHTS = Path(__file__).with_name("regression.npz")
N_INPUTS = 10

_LARGEST_OUTPUT = 8  # Whatever weights a file holds, the costs stay finite.


class FieldParameters(NamedTuple):
    """The parameters of the field for one prediction. None is negative."""

    floor: float  # No class is less likely than this, whatever the classifier says.
    # The dense term.
    reach: float  # The kernel's width in pixels.
    bandwidth: float  # Its width in colour.
    dense_weight: float  # The term's weight in the unary costs.
    attraction: float  # In mean field, a factor on that weight between pixels of like colour.
    repulsion: float  # The same, between all nearby pixels.
    balance: float  # How far small classes are protected from large ones.
    # The Potts term.
    smoothness: float  # The cost of an edge where the image is flat.
    contrast: float  # A squared colour difference of this size divides that cost by e.
    edge_floor: float  # The share of it that even the strongest edge keeps.
    # The borders between numbered objects.
    slack: float  # The distance from an object that costs 1, as a share of the typical size.
    own_colour: float  # The weight of each object's mean colour.
    border: float  # The Potts cost between touching objects.


Rule = Callable[[Measures], FieldParameters]


class Regression(NamedTuple):
    """From `inputs_of` the measures to the logarithms of the parameters in `units_of`."""

    limits: Doubles  # (2, N_INPUTS). Inputs are clipped to these, and scaled to run from -1 to 1.
    layers: list[Doubles]  # Matrices whose last row is the bias, with tanh between them.

    def parameters(self, found: Measures) -> FieldParameters:
        chosen = parameters_from(self.activations(inputs_of(found)) @ self.layers[-1], found)
        # Where the classifier sees no object, the dense term must not make one of a faint hint.
        return chosen if found.is_hard or found.has_outlines else chosen._replace(dense_weight=0.0)

    def activations(self, inputs: Doubles) -> Doubles:
        """What the last layer reads, for (..., N_INPUTS) inputs. It ends in a 1, for the bias."""
        low, high = self.limits
        values = 2 * (inputs.clip(low, high) - low) / (high - low) - 1
        for layer in self.layers[:-1]:
            values = np.tanh(values @ layer[:-1] + layer[-1])
        return np.concatenate([values, np.ones_like(values[..., :1])], axis=-1)


@cache
def shipped_regression() -> Regression:
    with np.load(WEIGHTS) as stored:
        limits, *layers = (stored[name] for name in stored.files)
    return Regression(limits, layers)


def inputs_of(found: Measures) -> Doubles:
    """The measures, on scales along which a step matters about equally everywhere."""
    return np.array(
        [
            found.is_hard,
            math.log(found.breadth),
            math.sqrt(max(found.doubt, 0)),
            math.sqrt(max(found.speckle, 0) / found.zoom),  # Enlarging a map smooths its noise.
            found.fit,
            found.misses,
            found.steepness,
            found.variety,
            math.log(found.separation),
            math.log(found.contrast / found.separation**2),
        ]
    )


def units_of(found: Measures) -> Doubles:
    """Lengths count in the regions' breadth, and colours in the difference across their outlines.

    So neither the image's size matters, nor what lies far from the outlines, such as padding.
    """
    ones = FieldParameters(*[1.0] * len(FieldParameters._fields))
    colour = found.separation
    return np.array(ones._replace(reach=found.breadth, bandwidth=colour, contrast=colour**2))


def parameters_from(outputs: Doubles, found: Measures) -> FieldParameters:
    factors = np.exp(outputs.clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT))
    return FieldParameters(*(factors * units_of(found)).tolist())
