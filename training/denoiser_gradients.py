"""The denoiser's loss and its gradient, back through the field and then the network."""

import numpy as np

from gridcrf._denoise import network
from gridcrf._denoise.convolution import MIXES, Layer, convolve, mix_rows
from gridcrf._denoise.potentials import EDGES, OUTPUT_SCALE, potentials_from, slope, sum_over_edges
from gridcrf._engine.jit import inline, kernel
from gridcrf._engine.simd import LANES, load, store, where

CALIBRATION = 0.1  # The weight of the term that fits the variance to the errors.
NO_COUPLING = -100


def loss_and_gradients(parameters, batch, has_edges=True):
    """`parameters` holds each layer's filters and biases, in turn."""
    tape = []
    outputs = network.Network.of(parameters)(batch.features, tape)
    if not has_edges:
        outputs[2:4] = NO_COUPLING
    loss, gradient = field_loss(outputs, batch)
    return loss, _back_through_network(parameters[::2], tape, network.to_cells(gradient))


def field_loss(outputs, batch):
    """The weighted squared error of the posterior mean, and the gradient for `outputs`.

    The energy is quadratic, so the mean solves A z = b, and one more solve with A carries the
    error back to every potential. The gradient also has the calibration term: the negative log
    likelihood of the errors, taken as fixed, under the mean-field variance.
    """
    field = potentials_from(batch.estimate, outputs)
    weights, pull = field.weights, field.weights * field.differences
    diagonal = batch.certainty + field.precision + sum_over_edges(weights, weights)
    target = batch.certainty * batch.observed + field.precision * field.centre
    mean = _solve(diagonal, weights, target + sum_over_edges(-pull, pull))
    error = mean - batch.clean
    adjoint = _solve(diagonal, weights, 2 * batch.importance * error)
    by_diagonal = CALIBRATION * (np.minimum(error**2, 25 / diagonal) - 1 / diagonal)

    gradient = np.zeros_like(outputs)
    gradient[0] = (by_diagonal - adjoint * (mean - field.centre)) * field.precision
    gradient[1] = OUTPUT_SCALE * adjoint * field.precision
    for d, (p, q) in enumerate(EDGES):
        across, weight = adjoint[q] - adjoint[p], weights[d][p]
        misfit = mean[q] - mean[p] - field.differences[d][p]
        by_log_weight = weight * (by_diagonal[p] + by_diagonal[q] - across * misfit)
        gradient[0][p] += by_log_weight / 2
        gradient[0][q] += by_log_weight / 2
        gradient[2 + d][p] = by_log_weight * (0.5 - 0.5 * np.tanh(outputs[2 + d][p] / 2))
        gradient[6 + d][p] = OUTPUT_SCALE * across * weight
        gradient[4 + d][p] = gradient[6 + d][p] * slope(batch.estimate, d)
    # Past its limits the precision no longer moves, so only lead it back.
    gradient[0][(np.abs(outputs[0] + 1) > 7) & (gradient[0] * outputs[0] < 0)] = 0
    return float(np.mean(batch.importance * error**2)), gradient / error.size


@kernel
def _solve(diagonal, weights, target):
    """Over-relaxed red-black sweeps."""
    count, height, width = target.shape
    z = np.zeros((count, height + 2, width + 2), np.float32)
    w = np.zeros((2, count, height + 1, width + 1), np.float32)
    w[:, :, 1:, 1:] = weights
    for n in range(count):
        for sweep in range(12):
            for y in range(height):
                for x in range((y + sweep) % 2, width, 2):
                    total = target[n, y, x]
                    total += w[0, n, y + 1, x] * z[n, y + 1, x] + w[1, n, y, x + 1] * z[n, y, x + 1]
                    total += w[0, n, y + 1, x + 1] * z[n, y + 1, x + 2]
                    total += w[1, n, y + 1, x + 1] * z[n, y + 2, x + 1]
                    z[n, y + 1, x + 1] += np.float32(1.15) * (
                        total / diagonal[n, y, x] - z[n, y + 1, x + 1]
                    )
    return z[:, 1:-1, 1:-1]


def _back_through_network(filters, tape, gradient):
    gradients = []
    up = len(filters) - 4
    for index in reversed(range(len(filters))):
        layer, x = filters[index], tape[index]
        size, _, inputs, outputs = layer.shape
        mixes = MIXES[size]
        sums = np.zeros((len(mixes.filter), size * inputs, outputs), np.float32)
        _filter_gradient(x, gradient, mixes.input, mixes.output.T.copy(), sums)
        gradients += [
            np.ones(gradient.size // outputs, np.float32) @ gradient.reshape(-1, outputs),
            (mixes.filter.T @ sums.reshape(len(sums), -1)).reshape(layer.shape),
        ]
        if index == 0:
            return gradients[::-1]
        transposed = Layer.of(layer[::-1, ::-1].swapaxes(2, 3), np.zeros(inputs))
        gradient = convolve(gradient, transposed, -np.inf, np.empty(x.size, np.float32))
        if index == up + 1:  # The sum of the two paths, which has no rectifier.
            skipped, gradient = gradient, network.to_coarser(gradient)
        elif index == 2:
            gradient += network.to_coarser(skipped)
            _back_through_rectifier(gradient.ravel(), x.ravel())
            skipped.fill(0)
            network.add_to_finer(gradient, skipped)
            gradient = skipped
        else:
            _back_through_rectifier(gradient.ravel(), x.ravel())


@kernel
def _back_through_rectifier(gradient, x):
    for at in range(0, len(x), LANES):
        store(gradient, at, where(load(x, at) > 0, load(gradient, at), 0))


@kernel
def _filter_gradient(x, gradient, mix_input, mix_gradient, sums):
    """The gradient for the mixed filter rows of `convolve`."""
    count, height, width, channels = x.shape
    products, rows = mix_gradient.shape
    inset = 1 if products == 1 else 0
    mixed = np.empty((products, width * channels), np.float32)
    back = np.empty((products, width, gradient.shape[3]), np.float32)
    for n in range(count):
        for top in range(0, height - 2, rows):
            mix_rows(mix_input, x[n].reshape(height, -1), top + inset, mixed)
            by_row = gradient[n].reshape(height, -1)
            mix_rows(mix_gradient, by_row, top + 1, back.reshape(products, -1))
            for i in range(products):
                _add_products(mixed[i, inset * channels :], back[i], channels, sums[i])


@inline
def _add_products(row, back, channels, sums):
    at = np.uintp
    for lane in range(0, back.shape[1], LANES):
        for tap in range(0, len(sums), 8):
            a, b = load(sums, (tap, lane)), load(sums, (tap + 1, lane))
            c, d = load(sums, (tap + 2, lane)), load(sums, (tap + 3, lane))
            e, f = load(sums, (tap + 4, lane)), load(sums, (tap + 5, lane))
            g, h = load(sums, (tap + 6, lane)), load(sums, (tap + 7, lane))
            for column in range(len(back) - 2):
                weight, first = load(back, (column + 1, lane)), column * channels + tap
                a += weight * row[at(first)]
                b += weight * row[at(first + 1)]
                c += weight * row[at(first + 2)]
                d += weight * row[at(first + 3)]
                e += weight * row[at(first + 4)]
                f += weight * row[at(first + 5)]
                g += weight * row[at(first + 6)]
                h += weight * row[at(first + 7)]
            totals = a, b, c, d, e, f, g, h
            for j in range(8):
                store(sums, (tap + j, lane), totals[j])
