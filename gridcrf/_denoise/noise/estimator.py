"""The network that tells noise from detail.

It reads each patch of a sample of the image, pools what it found by attention, and reads the
patches again in that context (a set network: Zaheer et al., 2017). The pooled features give the
noise's spectrum. Each patch gives a noise level, and a precision that is low where detail hides the
noise. Weighted least squares fits a curve of level against brightness to these. What the curve
leaves unexplained is smoothed by a Gaussian field over the patches, whose edges are weak across a
step in the level. That field's mean is the noise map.

Training runs these same functions on PyTorch's tensors, so they take the array module as `xp`.
Arrays are (..., patches, features), and levels are logs of variances.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gridcrf._denoise.filters import BLOCK
from gridcrf._denoise.noise.tones import KNOTS, hat_weights

Weights: TypeAlias = Mapping[str, Any]

ROUNDS = 2
MAP_OFFSETS = (0, 1), (1, 0)
_DRIFT_KNOTS = 4  # Along each side.
_MOST_PATCHES = 169  # The errors of more patches than this no longer average out.


class Summary(NamedTuple):
    """What the network makes of the sample as a whole."""

    outputs: Any  # A correction of `spectrum`, the expected curve, and four stiffnesses.
    spectrum: Any  # The mean spectrum of the patches that look most like noise.


def summarise(weights: Weights, features: Any, usable: Any, xp: Any = np) -> tuple[Summary, Any]:
    """Pool the patches at which `usable` is 1, and also return each patch's five readings.

    These are a correction of its power, its precisions for the curve and for the map, and two keys.
    """

    def attention(name: str, hidden: Any) -> Any:
        scores = _linear(weights, name, hidden).swapaxes(-1, -2) + 1e4 * (usable[..., None, :] - 1)
        scores = xp.exp((scores - xp.amax(scores, axis=-1, keepdims=True)).clip(-30))
        return scores / scores.sum(axis=-1, keepdims=True)

    def pooled(name: str, hidden: Any) -> Any:
        heads = attention(f"{name}_attention", hidden) @ hidden
        return _linear(weights, name, heads.reshape((*heads.shape[:-2], 1, -1))).clip(0)

    hidden = _linear(weights, "hidden", _linear(weights, "entry", features).clip(0)).clip(0)
    for n in range(ROUNDS):
        context = _linear(weights, f"context{n}", pooled(f"pool{n}", hidden))
        hidden = hidden + (hidden @ weights[f"read{n}"] + context).clip(0)
    outputs = _linear(weights, "summary", pooled(f"pool{ROUNDS}", hidden))[..., 0, :]
    spectrum = attention("spectrum_attention", hidden) @ xp.exp(2 * features[..., : BLOCK**2])
    return Summary(outputs, spectrum[..., 0, :]), _linear(weights, "patch", hidden)


def log_spectrum(summary: Summary, xp: Any = np) -> Any:
    """The log variance of each coefficient of an 8x8 DCT. The variances have a mean of 1."""
    logs = xp.log(summary.spectrum) + 8 * xp.tanh(summary.outputs[..., : BLOCK**2] / 8)
    return logs - xp.log(xp.exp(logs).mean(axis=-1, keepdims=True))


def fit_curve(
    summary: Summary, readings: Any, powers: Any, places: Any, usable: Any, xp: Any = np
) -> Any:
    """The level at each knot. It keeps the expected curve's shape where patches say little.

    `places` has each patch's tone, row and column, from 0 to 1. A smooth drift over the picture is
    fitted along with the curve and then dropped, so that the curve does not take it for its own.
    """
    expected = summary.outputs[..., BLOCK**2 : BLOCK**2 + KNOTS]
    by_tone = hat_weights(places[..., 0], KNOTS, xp)
    down, across = (hat_weights(places[..., axis], _DRIFT_KNOTS, xp) for axis in (1, 2))
    by_place = (down[..., :, None] * across[..., None, :]).reshape((*powers.shape, -1))
    design = xp.concatenate([by_tone, by_place], axis=-1)
    crowding = (usable.sum(axis=-1, keepdims=True) / _MOST_PATCHES).clip(1)
    weighted = (design * (usable * _positive(readings[..., 1], xp) / crowding)[..., None]).mT
    residuals = (powers + 2 * readings[..., 0])[..., None] - by_tone @ expected[..., None]

    # Penalise the size of the drift, and the slope and the bend of the curve's correction.
    knots = xp.eye(design.shape[-1])
    drift, curve = knots[:, KNOTS:], knots[:, :KNOTS]
    matrix = weighted @ design + 1e-3 * knots
    for k, terms in enumerate([xp.diff(curve, 1), xp.diff(curve, 2), drift], start=1):
        stiffness = 3 * _positive(summary.outputs[..., -k, None, None], xp)
        matrix = matrix + stiffness * (terms @ terms.T)
    return expected + xp.linalg.solve(matrix, weighted @ residuals)[..., :KNOTS, 0]


def map_evidence(readings: Any, excess: Any, usable: Any, xp: Any = np) -> Any:
    """For each patch: a precision, that precision times a level, and two keys for the edges.

    `excess` is the patch's log power, less the curve's level at its brightness. The mean of these
    four numbers over several patches is the evidence of a larger cell.
    """
    precision = usable * _positive(readings[..., 2], xp)
    level = excess + 2 * readings[..., 0]
    return xp.stack([precision, precision * level, readings[..., 3], readings[..., 4]], -1)


def map_terms(summary: Summary, evidence: Any, xp: Any = np) -> tuple[Any, Any, Any]:
    """The mean, precision and weights of the field over a (..., rows, columns) grid of evidence."""
    prior, stiffness = (_positive(summary.outputs[..., k, None, None], xp) for k in (-3, -4))
    precision = evidence[..., 0] + prior + 0.02 * stiffness  # The last term limits the reach.
    keys = evidence[..., 2:]
    distances = [((xp.roll(keys, -1, axis) - keys) ** 2).sum(axis=-1) for axis in (-2, -3)]
    weights = xp.stack([stiffness * xp.exp(-distance) for distance in distances], -3)
    return evidence[..., 1] / precision, precision, weights


def _linear(weights: Weights, name: str, x: Any) -> Any:
    return x @ weights[name] + weights[f"{name}_bias"]


def _positive(x: Any, xp: Any) -> Any:
    """About exp(2 x), but bounded."""
    return xp.exp(6 * xp.tanh(x / 3))
