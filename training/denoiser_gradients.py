"""The denoiser's loss and its gradient, back through the field and then the network."""

import numpy as np

from gridcrf._denoise import network
from gridcrf._denoise.potentials import EDGES, OUTPUT_SCALE, potentials_from, slope, sum_over_edges
from gridcrf._engine.jit import kernel
from gridcrf._engine.simd import LANES, load, store

CALIBRATION = 0.03  # The weight of the term that fits the variance to the errors.


def loss_and_gradients(parameters, batch):
    """`parameters` holds a matrix for each layer: its flattened filters, then a row of biases."""
    sizes = [1 if index in (2, len(parameters) - 4) else 3 for index in range(len(parameters))]
    filters = [p[:-1].reshape(k, k, -1, p.shape[1]) for p, k in zip(parameters, sizes, strict=True)]
    layers = [network.Layer.of(f, p[-1]) for f, p in zip(filters, parameters, strict=True)]
    tape = []
    outputs = network.Network.of(layers)(batch.features, tape)
    loss, gradient = field_loss(outputs, batch)
    return loss, _back_through_network(filters, tape, network.to_cells(gradient))


def field_loss(outputs, batch, calibration=CALIBRATION):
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
    by_diagonal = calibration * (np.minimum(error**2, 25 / diagonal) - 1 / diagonal)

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
        for sweep in range(16):
            for y in range(height):
                for x in range((y + sweep) % 2, width, 2):
                    total = target[n, y, x]
                    total += w[0, n, y + 1, x] * z[n, y + 1, x] + w[1, n, y, x + 1] * z[n, y, x + 1]
                    total += w[0, n, y + 1, x + 1] * z[n, y + 1, x + 2]
                    total += w[1, n, y + 1, x + 1] * z[n, y + 2, x + 1]
                    z[n, y + 1, x + 1] += 1.2 * (total / diagonal[n, y, x] - z[n, y + 1, x + 1])
    return z[:, 1:-1, 1:-1]


def _back_through_network(filters, tape, gradient):
    gradients = []
    up = len(filters) - 4
    for index in reversed(range(len(filters))):
        layer, x = filters[index], tape[index]
        size, _, inputs, outputs = layer.shape
        sums = np.zeros((size * size * inputs + 1, outputs), np.float32)
        _filter_gradient(x, gradient, size, sums)
        sums[-1] = np.ones(gradient.size // outputs, np.float32) @ gradient.reshape(-1, outputs)
        gradients.append(sums)
        if index == 0:
            return gradients[::-1]
        transposed = network.Layer.of(layer[::-1, ::-1].swapaxes(2, 3), np.zeros(inputs))
        gradient = network.convolve(gradient, transposed, -np.inf)
        if index == up + 1:  # The sum of the two paths, which has no rectifier.
            skipped, gradient = gradient, network.to_coarser(gradient)
        elif index == 2:
            gradient = network.to_finer((gradient + network.to_coarser(skipped)) * (x > 0))
        else:
            gradient *= x > 0


@kernel
def _filter_gradient(x, gradient, size, sums):
    count, height, width, channels = x.shape
    flat, inset, at = x.reshape(-1), 1 - size // 2, np.uintp
    for n in range(count):
        for y in range(height - 2):
            for lane in range(0, gradient.shape[3], LANES):
                for i in range(size):
                    for tap in range(0, size * channels, 8):
                        row = i * size * channels + tap
                        a, b = load(sums, (row, lane)), load(sums, (row + 1, lane))
                        c, d = load(sums, (row + 2, lane)), load(sums, (row + 3, lane))
                        e, f = load(sums, (row + 4, lane)), load(sums, (row + 5, lane))
                        g, h = load(sums, (row + 6, lane)), load(sums, (row + 7, lane))
                        first = ((n * height + y + i + inset) * width + inset) * channels + tap
                        for column in range(1, width - 1):
                            back = load(gradient, (n, y + 1, column, lane))
                            a += back * flat[at(first)]
                            b += back * flat[at(first + 1)]
                            c += back * flat[at(first + 2)]
                            d += back * flat[at(first + 3)]
                            e += back * flat[at(first + 4)]
                            f += back * flat[at(first + 5)]
                            g += back * flat[at(first + 6)]
                            h += back * flat[at(first + 7)]
                            first += channels
                        totals = a, b, c, d, e, f, g, h
                        for j in range(8):
                            store(sums, (row + j, lane), totals[j])
