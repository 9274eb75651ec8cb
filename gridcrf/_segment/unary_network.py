"""The perceptrons that turn a cell's features into the log odds of a class.

`training/strokes.py` learns the weights, for pictures and for volumes.
"""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from gridcrf._image.planes import Planes

Task = Literal["strokes", "correction"]


def weights_path(task: Task, n_axes: int) -> Path:
    return Path(__file__).with_name("weights") / f"{task}_{n_axes}d.npz"


@cache
def layers(task: Task, n_axes: int) -> list[Planes]:
    """Matrices whose last column is the bias."""
    with np.load(weights_path(task, n_axes)) as stored:
        return [stored[name] for name in stored.files]


def log_odds(task: Task, features: Planes) -> Planes:
    """From (F, ...) features to one plane."""
    values = features.reshape(len(features), -1)
    for depth, layer in enumerate(layers(task, features.ndim - 1)):
        values = layer[:, :-1] @ (np.maximum(values, 0) if depth else values) + layer[:, -1:]
    return values.reshape(features.shape[1:])
