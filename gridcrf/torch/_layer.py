"""A CRF as the last layer of a segmentation network."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gridcrf._checks import checked_integer
from gridcrf._engine.stencil import Offsets
from gridcrf._models.grid import GridCRF
from gridcrf.torch._edges import checked_distances, relative_contrast, similarity, star
from gridcrf.torch._mean_field import mean_field
from gridcrf.torch._tensors import checked_dtype, checked_prediction

_FIRST_STRENGTH = 2.0
_FIRST_FLOOR = 0.1


class CRF(nn.Module):  # type: ignore[misc]
    """A learnable CRF: `layer(logits, image)` gives better logits, of the same shape.

    `logits` is (N, K, H, W) or (N, K, Z, H, W). `image` has the same size, with any number of
    channels and any range, and may be a network's features. The result is the log-marginals of
    `mean_field`, in float32 or float64.

    Each pixel is joined to 8 others at each distance, or to 6 in a volume. An edge costs
    `table[a, b] * (strength * exp(-sensitivity * contrast) + floor)`, divided by the number of a
    pixel's edges. `contrast` is the squared colour difference over twice its mean in that picture
    and direction. The layer starts as a gentle Potts model.

    Parameters
    ----------
    n_labels : int
        K, at least 2.
    distances : list of int
        In pixels. Odd distances are the fastest, since they need the fewest steps in a sweep.
    iterations : int
        Of mean field.

    Attributes
    ----------
    table : (K, K) parameter
        The cost of each pair of labels. Its symmetric part is used.
    log_strength, log_sensitivity, log_floor : parameters with a value for each distance
        The logarithms of those terms, relative to their first values.
    """

    def __init__(
        self, n_labels: int, *, distances: Iterable[int] = (1, 3, 9), iterations: int = 5
    ) -> None:
        super().__init__()
        self.n_labels = checked_integer("n_labels", n_labels, 2)
        self.distances = checked_distances(distances)
        self.iterations = checked_integer("iterations", iterations)
        self.table = nn.Parameter(1 - torch.eye(self.n_labels))
        self.log_strength = nn.Parameter(torch.zeros(len(self.distances)))
        self.log_sensitivity = nn.Parameter(torch.zeros(len(self.distances)))
        self.log_floor = nn.Parameter(torch.zeros(len(self.distances)))

    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        return mean_field(*self._potentials(logits, image), self.iterations)

    def to_grid(self, logits: Tensor, image: Tensor) -> GridCRF:
        """The model that the layer solves for one picture, as a `GridCRF` for any solver.

        Pass a batch of one, or (K, *shape) logits and a (C, *shape) image.
        """
        checked_dtype(logits=logits)
        # With no batch axis, the first axis holds two or more labels. But then a batch of K
        # pictures with K channels cannot be told from a volume of K planes.
        count = self.n_labels
        could_be_batch = logits.ndim == 4 and logits.shape[:2] == image.shape[:2] == (count, count)
        if logits.ndim in (3, 4) and len(logits) == count and not could_be_batch:
            logits, image = logits[None], image[None]
        if logits.ndim in (4, 5) and len(logits) != 1:
            raise ValueError(
                f"to_grid takes one picture, as logits of shape (1, {count}, H, W) or "
                f"(1, {count}, Z, H, W), got {tuple(logits.shape)}"
            )
        with torch.no_grad():
            unary, table, weights, offsets = self._potentials(logits, image)
        tensors = unary[0].movedim(0, -1), table, weights[0]
        return GridCRF(*(tensor.cpu().numpy() for tensor in tensors), offsets=offsets)

    def extra_repr(self) -> str:
        return f"{self.n_labels}, distances={self.distances}, iterations={self.iterations}"

    def _potentials(self, logits: Tensor, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Offsets]:
        logits, image = checked_prediction(logits, image)
        dtype = checked_dtype(logits=logits, layer=self.table)
        if logits.shape[1] != self.n_labels:
            raise ValueError(
                f"logits must have the layer's {self.n_labels} labels on their second axis, got "
                f"shape {tuple(logits.shape)}"
            )
        n_axes = logits.ndim - 2
        offsets = star(self.distances, n_axes)

        def by_offset(logarithms: Tensor) -> Tensor:
            values = logarithms.to(dtype).exp().repeat_interleave(len(offsets) // len(logarithms))
            return values.view(-1, *[1] * n_axes)

        share = 1 / (2 * len(offsets))
        strength = share * _FIRST_STRENGTH * by_offset(self.log_strength)
        floor = share * _FIRST_FLOOR * by_offset(self.log_floor)
        contrast = by_offset(self.log_sensitivity) * relative_contrast(image, offsets)
        weights = torch.addcmul(floor, strength, similarity(contrast))
        table = self.table.to(dtype)
        return -logits, (table + table.T) / 2, weights, offsets
