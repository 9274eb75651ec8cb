"""`gaussian_mean` against a dense solve, the Numba solver and finite differences."""

import numpy as np
import pytest

import gridcrf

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


@pytest.mark.parametrize(("shape", "offsets"), LATTICES)
def test_it_equals_the_numba_solver(shape, offsets):
    mean, precision, weights, differences = field(shape, offsets, batch=1)
    found = gaussian_mean(mean, precision, weights, offsets, differences)
    terms = mean[0].movedim(0, -1), precision[0, 0], weights[0], differences[0].movedim(1, -1)
    expected = gridcrf.solve(gridcrf.GaussianCRF(*terms, offsets=offsets)).labels
    np.testing.assert_allclose(found[0].movedim(0, -1), expected, atol=1e-6)


def test_ignored_entries_may_be_nan():
    def result_and_gradients(tensors):
        tensors = [tensor.clone().requires_grad_() for tensor in tensors]
        x = gaussian_mean(*tensors[:3], SIDES, tensors[3])
        to_mean, to_precision, *others = torch.autograd.grad(x.square().sum(), tensors)
        assert to_precision.isfinite().all()
        return x, to_mean, *others

    mean, precision, weights, differences = tensors = field((4, 5), SIDES)
    expected = result_and_gradients(tensors)
    mean.masked_fill_(precision == 0, torch.nan)
    weights[:, 0, :, -1] = differences[:, 1, :, -1] = torch.nan
    torch.testing.assert_close(result_and_gradients(tensors), expected)


def test_a_nan_spoils_only_its_own_picture_and_channel():
    mean, precision, weights, _ = field((4, 5), SIDES)
    expected = gaussian_mean(mean, precision, weights, SIDES).flatten(0, 1)
    mean[0, 0, 0, 0] = torch.nan
    found = gaussian_mean(mean, precision, weights, SIDES).flatten(0, 1)
    assert found[0].isnan().any()
    torch.testing.assert_close(found[1:], expected[1:])


def test_a_precision_far_below_the_weights_survives_float32():
    torch.manual_seed(0)
    mean, weights = torch.rand(1, 1, 8, 8), 1 + torch.rand(1, 2, 8, 8)
    precision = 1e-4 * torch.rand(1, 1, 8, 8)
    expected = gaussian_mean(mean.double(), precision, weights, SIDES).float()
    found = gaussian_mean(mean, precision, weights, SIDES)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_gradients_of_any_size_pass_through(scale):
    mean, precision, weights, _ = (tensor.float() for tensor in field((4, 5), SIDES))
    x = gaussian_mean(mean.requires_grad_(), precision, weights, SIDES, tol=0)
    (usual,) = torch.autograd.grad(x, mean, x.detach(), retain_graph=True)
    (scaled,) = torch.autograd.grad(x, mean, scale * x.detach())
    torch.testing.assert_close(scaled, scale * usual, atol=1e-5 * scale, rtol=0)


def test_autograd_keeps_only_the_inputs_and_the_result():
    kept = []
    tensors = [tensor.requires_grad_() for tensor in field((4, 5), SIDES)]
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.data_ptr()), id):
        x = gaussian_mean(*tensors[:3], SIDES, tensors[3])
    assert sorted(kept) == sorted(tensor.data_ptr() for tensor in (x, *tensors))


def test_a_second_derivative_is_refused():
    mean, precision, weights, _ = field((4, 5), SIDES)
    x = gaussian_mean(mean, precision, weights.requires_grad_(), SIDES)
    (gradient,) = torch.autograd.grad(x.square().sum(), weights, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        gradient.sum().backward()


@pytest.mark.parametrize("weight", [-0.2, -3.0])
def test_a_field_with_no_minimum_is_refused(weight):
    mean, _, weights, _ = field((4, 5), SIDES)
    with pytest.raises(ValueError, match="single minimum"):
        gaussian_mean(mean, torch.ones(2, 1, 4, 5), torch.full_like(weights, weight), SIDES)


def test_stopping_early_warns():
    with pytest.warns(RuntimeWarning, match="did not converge in 2 iterations"):
        gaussian_mean(*field((4, 5), SIDES)[:3], SIDES, max_iter=2)
