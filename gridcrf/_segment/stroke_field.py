"""The Gaussian field that spreads a class from its strokes over the coarse grid.

    E(x) = sum over cells i of  precision_i / 2 * (x_i - mean_i)^2
         + sum over edges ij of  strength * weight_ij / 2 * (x_i - x_j)^2

x is fixed at 1 on the class's strokes and at -1 on its rivals'. With no precision this is the
random walker (Grady 2006). A U-Net gives the means, precisions and weights, and was trained through
the field's minimum.
"""

from types import ModuleType
from typing import Any

import numpy as np

from gridcrf._image.planes import Planes
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._segment.features import ClassPrompt, Features
from gridcrf._segment.unet import outputs_of
from gridcrf.solvers import ConjugateGradients
from gridcrf.solvers._solve import solve

CELLS = 15_000  # Every image is cut into about as many, so distances mean the same at any size.
GAIN = 8.0  # From x to the log odds of the class.
_LEAST_PRECISION, _MOST_PRECISION = 0.01, 0.3
_TOLERANCE = 1e-3


def log_odds(features: Features, prompt: ClassPrompt, strength: float, prior: float = 0) -> Planes:
    """Of the class against its rivals, at each cell.

    The network is always asked about the side that is less like a background, which halves what it
    has to learn. `prior` is the log odds that the class is the background.
    """
    sign, prompt = (-1, prompt.swapped()) if features.is_background(prompt, prior) else (1, prompt)
    outputs = outputs_of(features.of_class(prompt))
    mean, precision, weights = potentials(np, outputs, features.contrast, face_lengths(features))
    is_stroked = prompt.own | prompt.rivals
    crf = GaussianCRF(
        np.where(is_stroked, np.subtract(prompt.own, prompt.rivals, dtype=np.float32), mean),
        np.where(is_stroked, np.float32(np.inf), precision),
        strength * weights,
        assume_definite=True,
    )
    # On so few cells, building a multigrid hierarchy takes longer than it saves.
    found = solve(crf, ConjugateGradients(multigrid=False), tol=_TOLERANCE)
    return np.asarray(sign * GAIN * found.labels)


def face_lengths(features: Features) -> Planes:
    """(D, 1, ...): the distance to the next cell, along the last axis first."""
    return np.array(features.spacing[::-1], np.float32).reshape(-1, *[1] * len(features.shape))


def potentials(xp: ModuleType, outputs: Any, contrast: Any, lengths: Any) -> tuple[Any, Any, Any]:
    """The field's terms from the network's (16, ...) outputs. `xp` is NumPy, or PyTorch to train.

    An edge is weak where the picture has contrast, by a gain that its two cells set, and where the
    network gives those cells different embeddings.
    """

    def sigmoid(x: Any) -> Any:
        return 0.5 + 0.5 * xp.tanh(x / 2)

    weights, of_edges = [], outputs[2:8]
    for d in range(len(contrast)):
        beyond = xp.roll(of_edges, -1, -1 - d)
        bias, gain = of_edges[:2] + beyond[:2]
        apart = ((of_edges[2:] - beyond[2:]) ** 2).sum(0)
        weights.append(sigmoid(1 + bias - (2 + gain) * contrast[d] - apart) / lengths[d] ** 2)
    precision = _LEAST_PRECISION + _MOST_PRECISION * sigmoid(outputs[1] - 2)
    return xp.tanh(outputs[0]), precision, xp.stack(weights)
