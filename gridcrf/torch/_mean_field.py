"""Mean field, unrolled so that autograd can differentiate it.

Updating all pixels at once can oscillate for ever. So the pixels are coloured such that no two
neighbours share a colour, and one colour is updated at a time. This is coordinate descent on the
free energy, which always converges, and it is the order that the Numba solver uses.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from gridcrf._checks import checked_integer
from gridcrf._engine.stencil import Offsets, checked_neighbours
from gridcrf.torch._colouring import Colouring, Side
from gridcrf.torch._edges import without_outside
from gridcrf.torch._operators import one_node
from gridcrf.torch._tensors import check_batch, check_shape, checked_dtype

_FORBIDDEN = 1e4  # Stands for an infinite cost, which times a probability of 0 would be NaN.


def mean_field(
    unary: Tensor,
    pairwise: Tensor,
    weights: Tensor,
    offsets: Iterable[Iterable[int]],
    iterations: int = 5,
) -> Tensor:
    """Log-marginals of a batch of `gridcrf.GridCRF` models, by mean field.

    A labelling `y` has the energy::

        sum over p of unary[y_p, p]
        + sum over d and p of weights[d, p] * pairwise[y_p, y_(p + offsets[d])]

    Gradients reach all three tensors, through every iteration (Zheng et al. 2015).

    Parameters
    ----------
    unary : (N, K, *shape) tensor
        Costs, so pass a network's logits negated. `shape` is (H, W) or (Z, H, W). `+inf` forbids
        a label.
    pairwise : (K, K) or (D, K, K) tensor
        The cost of each pair of labels. `+inf` counts as 10,000.
    weights : (N, D, *shape) tensor
        A factor for each edge. Entries whose edge would leave the lattice are ignored.
    offsets : list of D steps
        Such as `[(0, 1), (1, 0)]`. Name each edge once, so never both a step and its opposite.
    iterations : int
        How often each pixel is updated.

    Returns
    -------
    (N, K, *shape) tensor
        In float64 if an argument is, and otherwise in float32, also under autocast.
    """
    dtype = checked_dtype(unary=unary, pairwise=pairwise, weights=weights)
    check_batch("unary", unary, "K")
    batch, count, *shape = unary.shape
    _, steps = checked_neighbours(len(shape), None, offsets)
    check_shape("weights", weights, "N, D", (batch, len(steps), *shape))
    if pairwise.shape != (count, count) and pairwise.shape != (len(steps), count, count):
        raise ValueError(
            f"pairwise must have shape (K, K) = {(count, count)} or (D, K, K) = "
            f"{(len(steps), count, count)}, got {tuple(pairwise.shape)}"
        )
    iterations = checked_integer("iterations", iterations)
    pairwise = pairwise.to(dtype).masked_fill(pairwise == torch.inf, _FORBIDDEN)
    weights = without_outside(weights.to(dtype), steps)
    with _without_autocast(unary.device):
        return _sweeps(-unary.to(dtype), pairwise, weights, steps, iterations)


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Costs are added up and exponentiated, for which half precision is too coarse."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


def _sweeps(
    scores: Tensor, pairwise: Tensor, weights: Tensor, offsets: Offsets, iterations: int
) -> Tensor:
    colouring = Colouring(scores.shape[2:], offsets)
    own_scores = colouring.split(scores)
    planes = [colouring.padded(part).unbind(1) for part in colouring.split(weights)]
    terms = [_terms(colouring, colour, pairwise, planes) for colour in range(len(own_scores))]

    logits = list(own_scores)
    marginals = [colouring.padded(part.softmax(1)) for part in logits]
    for _ in range(iterations):
        for colour, total in enumerate(own_scores):
            for table, sides, side_weights in terms[colour]:
                around = _NeighbourSum.apply(sides, side_weights, *marginals)
                total = torch.baddbmm(total, table.expand(len(total), -1, -1), around, alpha=-1)
            logits[colour], marginals[colour] = total, colouring.padded(total.softmax(1))
    return colouring.merged(logits).log_softmax(1)


def _terms(
    colouring: Colouring, colour: int, pairwise: Tensor, planes: list[Sequence[Tensor]]
) -> list[tuple[Tensor, list[Side], Tensor]]:
    """A colour's edges, grouped by table: the table, its S sides and their (S, N, pixels) weights.

    An edge's weight is stored at its first pixel, whose label is the table's row.
    """
    directions = list(colouring.offsets)
    groups = [directions] if pairwise.ndim == 2 and directions else [[d] for d in directions]
    here = colouring.side(colour, [0] * len(colouring.shape))
    terms = []
    for group in groups:
        table = pairwise if pairwise.ndim == 2 else pairwise[group[0]]
        ahead = [colouring.side(colour, colouring.offsets[d]) for d in group]
        behind = [colouring.side(colour, [-move for move in colouring.offsets[d]]) for d in group]
        for oriented, sides, firsts in (
            (table, ahead, [here] * len(group)),
            (table.T, behind, behind),
        ):
            weights = [
                planes[first][d][..., start:stop]
                for d, (first, start, stop) in zip(group, firsts, strict=True)
            ]
            terms.append((oriented, sides, torch.stack(weights)))
    return terms


class _NeighbourSum(torch.autograd.Function):  # type: ignore[misc]
    """The sum over sides of the edge's weight times the neighbour's marginals: (N, K, pixels).

    Left to autograd, the gradient of each slice would be a whole new tensor, mostly zeros.
    """

    @staticmethod
    def forward(ctx: Any, sides: list[Side], weights: Tensor, *marginals: Tensor) -> Tensor:
        ctx.colours, ctx.starts = [side[0] for side in sides], [side[1] for side in sides]
        ctx.save_for_backward(weights, *marginals)
        return _gather(weights, list(marginals), ctx.colours, ctx.starts)

    @staticmethod
    def backward(ctx: Any, to_sum: Tensor) -> tuple[Tensor | None, ...]:
        weights, *marginals = ctx.saved_tensors
        to_weights, *to_read = _scatter(weights, marginals, ctx.colours, ctx.starts, to_sum)
        to_marginals = dict(zip(sorted(set(ctx.colours)), to_read, strict=True))
        return None, to_weights, *[to_marginals.get(colour) for colour in range(len(marginals))]


def _zero_sum(weights: Tensor, marginals: list[Tensor], *others: object) -> Tensor:
    return weights.new_zeros(*marginals[0].shape[:2], weights.shape[-1])


def _empty_gradients(
    weights: Tensor, marginals: list[Tensor], colours: list[int], *others: object
) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in (weights, *(marginals[c] for c in set(colours)))]


# Traced, the loops over sides would give the default layer thousands of nodes to compile.
@one_node(_zero_sum)
def _gather(
    weights: Tensor, marginals: list[Tensor], colours: list[int], starts: list[int]
) -> Tensor:
    total = _zero_sum(weights, marginals)
    for weight, colour, start in zip(weights[:, :, None], colours, starts, strict=True):
        total.addcmul_(weight, marginals[colour].narrow(2, start, total.shape[2]))
    return total


@one_node(_empty_gradients)
def _scatter(
    weights: Tensor, marginals: list[Tensor], colours: list[int], starts: list[int], to_sum: Tensor
) -> list[Tensor]:
    """The gradients to the weights, and to the marginals of each colour that is read, in order."""
    to_weights, length = [], to_sum.shape[2]
    to_marginals = {colour: torch.zeros_like(marginals[colour]) for colour in sorted(set(colours))}
    for weight, colour, start in zip(weights[:, :, None], colours, starts, strict=True):
        to_marginals[colour].narrow(2, start, length).addcmul_(weight, to_sum)
        to_weights.append((to_sum * marginals[colour].narrow(2, start, length)).sum(1))
    return [torch.stack(to_weights), *to_marginals.values()]
