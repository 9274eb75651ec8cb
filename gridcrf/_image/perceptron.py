"""Small ReLU perceptrons that read a row of features for each pixel."""

from functools import cache
from pathlib import Path

import numpy as np

from gridcrf._image.planes import Planes

_ROWS_AT_ONCE = 2048  # Their hidden values stay in the cache.


@cache
def layers_of(weights: Path) -> list[Planes]:
    """The matrices in a file. The last row of each is its bias."""
    with np.load(weights) as stored:
        return [stored[name] for name in stored.files]


def outputs_of(weights: Path, features: Planes) -> Planes:
    """From (N, F) features to (N, outputs)."""
    layers = layers_of(weights)
    outputs = np.empty((len(features), layers[-1].shape[1]), np.float32)
    for start in range(0, len(features), _ROWS_AT_ONCE):
        values = features[start : start + _ROWS_AT_ONCE]
        for index, layer in enumerate(layers):
            values = (np.maximum(values, 0) if index else values) @ layer[:-1]
            values += layer[-1]
        outputs[start : start + _ROWS_AT_ONCE] = values
    return outputs
