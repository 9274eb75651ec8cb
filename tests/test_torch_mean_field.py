"""`mean_field` against the Numba solver, its own fixed-point equation and finite differences."""

import numpy as np
import pytest

import gridcrf

torch = pytest.importorskip("torch")

from gridcrf.torch import mean_field  # noqa: E402

SIDES = [(0, 1), (1, 0)]
LATTICES = [
    ((5, 7), SIDES),
    ((7, 9), [(0, 1), (0, 2), (1, -3), (-2, 1), (4, 0), (0, 40)]),
    ((1, 6), SIDES),
    ((3, 4, 5), [(0, 0, 1), (0, 1, 0), (1, 0, 0), (2, -1, 1)]),
]


def model(shape, offsets, table_for_each=False, strength=0.3):
    """Two pictures of three labels, with tables that are not symmetric."""
    torch.manual_seed(0)
    unary = torch.randn(2, 3, *shape).double()
    pairwise = torch.randn(*[len(offsets)] * table_for_each, 3, 3).double()
    weights = strength * (torch.rand(2, len(offsets), *shape).double() - 0.2)
    return unary, pairwise, weights


def numba_marginals(unary, pairwise, weights, offsets, iterations):
    crf = gridcrf.GridCRF(unary.movedim(0, -1), pairwise, weights, offsets=offsets)
    return np.moveaxis(
        gridcrf.solve(crf, "mean-field", max_iter=iterations, tol=0).marginals, -1, 0
    )


@pytest.mark.parametrize(("shape", "offsets"), LATTICES)
@pytest.mark.parametrize("table_for_each", [False, True])
@pytest.mark.parametrize("strength", [0.3, 3])  # The strong models have several fixed points.
def test_it_converges_to_the_numba_solvers_marginals(shape, offsets, table_for_each, strength):
    unary, pairwise, weights = model(shape, offsets, table_for_each, strength)
    unary[:, 1].flatten(1)[:, 3] = torch.inf
    found = mean_field(unary, pairwise, weights, offsets, 60).exp()
    for n in range(2):
        expected = numba_marginals(unary[n], pairwise, weights[n], offsets, 60)
        np.testing.assert_allclose(found[n], expected, atol=1e-4)


def test_it_converges_where_a_parallel_update_oscillates():
    board = (-1.0) ** (torch.arange(6)[:, None] + torch.arange(6))
    unary, potts = 0.2 * torch.stack([board, -board])[None], 2 * (1 - torch.eye(2))
    cross = torch.tensor([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]]).expand(2, 1, 3, 3)

    def parallel_update(q):
        around = torch.nn.functional.conv2d(q, cross, padding=1, groups=2)
        return (-unary - torch.einsum("ab,nbhw->nahw", potts, around)).softmax(1)

    q = (-unary).softmax(1)
    for _ in range(50):
        q = parallel_update(q)
    assert (parallel_update(q) - q).abs().min() > 0.9
    q = mean_field(unary, potts, torch.ones(1, 2, 6, 6), SIDES, 50).exp()
    torch.testing.assert_close(parallel_update(q), q)


@pytest.mark.parametrize(("shape", "offsets"), LATTICES)
@pytest.mark.parametrize("table_for_each", [False, True])
def test_gradients_equal_finite_differences(shape, offsets, table_for_each):
    tensors = [tensor.requires_grad_() for tensor in model(shape, offsets, table_for_each, 1)]
    assert torch.autograd.gradcheck(lambda *t: mean_field(*t, offsets, 2), tensors, fast_mode=True)


def test_second_derivatives_equal_finite_differences():
    tensors = [tensor.requires_grad_() for tensor in model((3, 4), SIDES, strength=1)]
    assert torch.autograd.gradgradcheck(
        lambda *t: mean_field(*t, SIDES, 2), tensors, fast_mode=True
    )


@pytest.mark.parametrize(("shape", "iterations"), [((4, 5), 0), ((1, 1), 5)])
def test_with_no_iterations_or_no_edges_it_is_a_softmax(shape, iterations):
    unary, pairwise, weights = model(shape, SIDES)
    found = mean_field(unary, pairwise, weights, SIDES, iterations)
    torch.testing.assert_close(found, (-unary).log_softmax(1))


def test_edges_that_leave_the_lattice_are_ignored():
    unary, pairwise, weights = model((4, 5), SIDES)
    expected = mean_field(unary, pairwise, weights, SIDES)
    weights[:, 0, :, -1] = weights[:, 1, -1] = torch.nan
    assert torch.equal(mean_field(unary, pairwise, weights, SIDES), expected)


def test_forbidden_labels_and_pairs_leave_finite_gradients():
    unary = torch.tensor([[0, torch.inf, 1], [torch.inf, 0, 0], [torch.inf, -1, -1]])[None, :, None]
    pairwise = torch.zeros(3, 3)
    pairwise[0, 2] = torch.inf
    tensors = [tensor.requires_grad_() for tensor in (unary, pairwise, torch.ones(1, 1, 1, 3))]
    found = mean_field(*tensors, [(0, 1)])
    assert found.argmax(1).flatten().tolist() == [0, 1, 2]
    gradients = torch.autograd.grad(found[:, 0].sum(), tensors)
    assert all(gradient.isfinite().all() for gradient in gradients)
