"""The mean of a Gaussian field by conjugate gradients, with implicit differentiation.

The mean solves `A x = b`, where `A` is the diagonal matrix of precisions plus the Laplacian of the
weighted lattice. Fixed pixels are left out of the system.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from gridcrf._checks import checked_integer, checked_number
from gridcrf._engine.stencil import Offsets, checked_neighbours
from gridcrf.torch._edges import ends
from gridcrf.torch._operators import one_node
from gridcrf.torch._tensors import check_batch, check_shape, checked_dtype


def gaussian_mean(
    mean: Tensor,
    precision: Tensor,
    weights: Tensor,
    offsets: Iterable[Iterable[int]],
    differences: Tensor | None = None,
    *,
    tol: float | None = None,
    max_iter: int = 10_000,
) -> Tensor:
    """The mean, which is also the mode, of a batch of `gridcrf.GaussianCRF` fields.

    With `j = i + offsets[d]`, the result is the `x` that minimises::

        sum over i of precision[i] / 2 * (x[i] - mean[i])^2
        + sum over d and i of weights[d, i] / 2 * (x[j] - x[i] - differences[d, i])^2

    The gradient to all four tensors takes one more linear solve, so memory does not grow with the
    number of iterations. There is no second derivative.

    Parameters
    ----------
    mean : (N, C, *shape) tensor
        `shape` is (H, W) or (Z, H, W). The channels share `precision` and `weights`.
    precision : (N, 1, *shape) tensor
        0 marks a missing pixel, whose `mean` may be NaN, and `inf` marks a fixed pixel.
    weights : (N, D, *shape) tensor
        Entries whose edge would leave the lattice are ignored, here and in `differences`. Weights
        may be negative, as long as the energy still has a single minimum.
    offsets : list of D steps
        Such as `[(0, 1), (1, 0)]`.
    differences : (N, D, C, *shape) tensor, optional
        The difference that each edge prefers, by default 0.
    tol : float, optional
        Stop when the residual has shrunk by this factor: by default about 1e-6 in float32, and
        2e-15 in float64. For training, 0.01 is often enough, and takes less than half the time.
    max_iter : int
        Stop with a warning after this many iterations.

    Returns
    -------
    (N, C, *shape) tensor
        In float64 if an argument is, and otherwise in float32.
    """
    optional = {} if differences is None else {"differences": differences}
    dtype = checked_dtype(mean=mean, precision=precision, weights=weights, **optional)
    check_batch("mean", mean, "C")
    batch, channels, *shape = mean.shape
    _, steps = checked_neighbours(len(shape), None, offsets)
    check_shape("precision", precision, "N, 1", (batch, 1, *shape))
    check_shape("weights", weights, "N, D", (batch, len(steps), *shape))
    if differences is not None:
        check_shape("differences", differences, "N, D, C", (batch, len(steps), channels, *shape))
        differences = differences.to(dtype).contiguous()
    tol = 8 * torch.finfo(dtype).eps if tol is None else checked_number("tol", tol, 0, 1)
    max_iter = checked_integer("max_iter", max_iter, 1)
    tensors = [tensor.to(dtype).contiguous() for tensor in (mean, precision, weights)]
    return _GaussianMean.apply(*tensors, differences, steps, tol, max_iter)


class _GaussianMean(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any,
        mean: Tensor,
        precision: Tensor,
        weights: Tensor,
        differences: Tensor | None,
        offsets: Offsets,
        tol: float,
        max_iter: int,
    ) -> Tensor:
        # The data term has no gradient at this start, so only the edges give a residual.
        start = mean.masked_fill(precision == 0, 0)
        slope = _add_edge_gradient(torch.zeros_like(start), start, weights, offsets, differences)
        ctx.offsets = offsets
        ctx.settings = [move for offset in offsets for move in offset], tol, max_iter
        x = start - _conjugate_gradients(slope, precision, weights, *ctx.settings)
        ctx.save_for_backward(x, mean, precision, weights, differences)
        return x

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, to_x: Tensor) -> tuple[Tensor | None, ...]:
        """At the minimum dE/dx = 0, so an input's gradient is -adjoint . d(dE/dx)/d(input)."""
        x, mean, precision, weights, differences = ctx.saved_tensors
        adjoint = _conjugate_gradients(to_x.contiguous(), precision, weights, *ctx.settings)
        # The mean of a fixed pixel reaches the loss directly, and through the pixel's edges.
        if_fixed = _add_edge_gradient(to_x.clone(), -adjoint, weights, ctx.offsets)
        to_mean = torch.where(precision.isinf(), if_fixed, precision * adjoint)
        to_precision = (adjoint * (mean - x).nan_to_num(0, 0, 0)).sum(1, keepdim=True)
        to_weights = torch.zeros_like(weights)
        to_differences = None if differences is None else torch.zeros_like(differences)
        for d, (near, far) in enumerate(map(ends, ctx.offsets)):
            across, error = adjoint[far] - adjoint[near], x[far] - x[near]
            if to_differences is not None:
                error = error - differences[:, d][near]
                to_differences[:, d][near] = weights[:, d, None][near] * across
            to_weights[:, d][near] = -(across * error).sum(1)
        return to_mean, to_precision, to_weights, to_differences, None, None, None


def _add_edge_gradient(
    total: Tensor, x: Tensor, weights: Tensor, offsets: Offsets, differences: Tensor | None = None
) -> Tensor:
    """Add the gradient of the edges' energy at `x` to `total`, in place.

    Neighbours are subtracted first. Summing weights into a diagonal would save a pass, but its
    rounding would swamp a precision that is small beside them.
    """
    for d, (near, far) in enumerate(map(ends, offsets)):
        error, weight = x[far] - x[near], weights[:, d, None][near]
        if differences is not None:
            error -= differences[:, d][near]
        total[far].addcmul_(weight, error)
        total[near].addcmul_(weight, error, value=-1)
    return total


# The number of iterations depends on the data, which torch.compile cannot trace.
@one_node(lambda target, *others: torch.empty_like(target))
def _conjugate_gradients(
    target: Tensor, precision: Tensor, weights: Tensor, moves: list[int], tol: float, max_iter: int
) -> Tensor:
    """Solve `A x = target` with Jacobi's preconditioner, for each picture and channel.

    `x` is 0 at fixed pixels. `moves` is the offsets in one flat list.
    """
    axes = tuple(range(2, target.ndim))
    offsets = tuple(tuple(moves[i : i + len(axes)]) for i in range(0, len(moves), len(axes)))

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(axes, keepdim=True)

    diagonal = precision.clone()
    for d, (near, far) in enumerate(map(ends, offsets)):
        diagonal[near] += weights[:, d, None][near]
        diagonal[far] += weights[:, d, None][near]
    # The inverse is 0 at a fixed pixel and at one with no terms at all, so neither ever moves.
    inverse = diagonal.reciprocal().nan_to_num_(torch.nan, posinf=0)
    precision = precision.nan_to_num(torch.nan, posinf=0)

    # Scaled, since the squares of a small gradient would underflow.
    scale = target.abs().amax(axes, keepdim=True).clamp_min(torch.finfo(target.dtype).tiny)
    x, residual = torch.zeros_like(target), target / scale
    direction = inverse * residual
    norm = dot(residual, direction)
    goal = max(tol, torch.finfo(target.dtype).eps) ** 2 * norm
    done, is_indefinite = norm == 0, (diagonal < 0).any()
    for _ in range(max_iter):
        product = _add_edge_gradient(precision * direction, direction, weights, offsets)
        curvature = dot(direction, product)
        is_indefinite |= (~done & (curvature <= 0)).any()
        step = (norm / curvature).masked_fill_(done, 0)
        x.addcmul_(step, direction)
        residual.addcmul_(step, product, value=-1)
        preconditioned = inverse * residual
        previous, norm = norm, dot(residual, preconditioned)
        done |= ~(norm > goal)  # A NaN in the input ends the solve, and shows in the result.
        if done.all() | is_indefinite:
            break
        direction = preconditioned.addcmul_((norm / previous).masked_fill_(done, 0), direction)
    else:
        warnings.warn(
            f"gaussian_mean did not converge in {max_iter} iterations: raise max_iter or tol",
            RuntimeWarning,
            stacklevel=1,
        )
    if is_indefinite:
        raise ValueError(
            "the energy must have a single minimum, but negative weights or precisions outweigh "
            "the rest, or a region is joined to no pixel of positive precision"
        )
    return x.mul_(scale)
