"""`gaussian_mean` against a dense solve and finite differences."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from gridcrf.torch import gaussian_mean  # noqa: E402

SIDES = [(0, 1), (1, 0)]
LATTICES = [
    ((4, 5), SIDES),
    ((4, 5), [(0, 1), (1, -2), (-2, -1), (0, 7)]),
    ((2, 3, 3), [(0, 0, 1), (0, 1, 0), (1, 0, 0), (1, -1, 1)]),
]


def field(shape, offsets, batch=2, channels=2):
    """A missing pixel, a fixed pixel and some negative weights."""
    torch.manual_seed(0)
    mean = torch.randn(batch, channels, *shape).double()
    precision = 1 + torch.rand(batch, 1, *shape).double()
    weights = 2 * torch.rand(batch, len(offsets), *shape).double() - 0.15
    differences = torch.randn(batch, len(offsets), channels, *shape).double()
    precision.flatten(2)[..., 7], precision.flatten(2)[..., 11] = 0, torch.inf
    return mean, precision, weights, differences


def dense_solve(mean, precision, weights, differences, offsets):
    """One picture, with the matrix written out."""
    shape = mean.shape[1:]
    number = np.arange(precision.size).reshape(shape)
    mean, precision = mean.reshape(len(mean), -1).T, precision.ravel()
    fixed = np.isinf(precision)
    matrix = np.diag(np.where(fixed, 0, precision))
    target = matrix @ mean
    for d, offset in enumerate(offsets):
        for pixel in np.ndindex(shape):
            other = np.add(pixel, offset)
            if (other >= 0).all() and (other < shape).all():
                row = np.zeros(len(matrix))
                row[number[pixel]], row[number[*other]] = -1, 1
                matrix += weights[d, *pixel] * np.outer(row, row)
                target += weights[d, *pixel] * np.outer(row, differences[d, :, *pixel])
    matrix[fixed], target[fixed] = np.eye(len(matrix))[fixed], mean[fixed]
    return np.linalg.solve(matrix, target).T.reshape(-1, *shape)


@pytest.mark.parametrize(("shape", "offsets"), LATTICES)
@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_it_equals_a_dense_solve(shape, offsets, dtype, error):
    tensors = field(shape, offsets)
    *first, differences = (tensor.to(dtype) for tensor in tensors)
    result = gaussian_mean(*first, offsets, differences)
    assert result.dtype == dtype
    for n, picture in enumerate(result):
        expected = dense_solve(*(tensor[n].numpy() for tensor in tensors), offsets)
        np.testing.assert_allclose(picture, expected, atol=error, rtol=0)


@pytest.mark.parametrize(("shape", "offsets"), LATTICES)
def test_gradients_equal_finite_differences(shape, offsets):
    def function(mean, precision, weights, differences=None):
        return gaussian_mean(mean, precision, weights, offsets, differences)

    tensors = [tensor.requires_grad_() for tensor in field(shape, offsets)]
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True)
    assert torch.autograd.gradcheck(function, tensors[:3], fast_mode=True)
