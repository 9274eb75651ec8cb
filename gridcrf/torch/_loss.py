"""A CRF's pairwise energy as a loss, for pixels that have no label."""

from collections.abc import Iterable

from torch import Tensor, nn

from gridcrf._checks import checked_number
from gridcrf.torch._edges import checked_distances, ends, relative_contrast, similarity, star
from gridcrf.torch._tensors import checked_prediction


class CRFLoss(nn.Module):  # type: ignore[misc]
    """The relaxed Potts energy: `loss(logits, image)` is low if similar neighbours agree.

    Add it to a cross-entropy on the labelled pixels, to train from scribbles (Tang et al. 2018,
    "On regularized losses for weakly-supervised CNN segmentation"). An edge costs::

        exp(-sensitivity * contrast) * (1 - sum over k of p[k] * q[k])

    where `p` and `q` are the softmax of the logits at its two ends. The loss is the sum over edges
    divided by the number of pixels, which is the scale of a mean cross-entropy. The arguments,
    the edges and `contrast` are those of `CRF`. It has nothing to learn.

    Parameters
    ----------
    distances : list of int
        Each pixel is joined to 8 others at each distance, or to 6 in a volume.
    sensitivity : float
        Higher values let a fainter edge of the image separate two labels. Low values shrink
        small objects.
    """

    def __init__(self, *, distances: Iterable[int] = (1, 3, 9), sensitivity: float = 16.0) -> None:
        super().__init__()
        self.distances = checked_distances(distances)
        self.sensitivity = checked_number("sensitivity", sensitivity, 0)

    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        logits, image = checked_prediction(logits, image)
        offsets = star(self.distances, logits.ndim - 2)
        weights = similarity(self.sensitivity * relative_contrast(image, offsets))
        probabilities = logits.softmax(1)
        total = logits.new_zeros(())
        for weight, (near, far) in zip(weights.unbind(1), map(ends, offsets), strict=True):
            disagreement = 1 - (probabilities[near] * probabilities[far]).sum(1)
            total = total + (weight[near] * disagreement).sum()
        return total / max(logits[:, 0].numel(), 1)

    def extra_repr(self) -> str:
        return f"distances={self.distances}, sensitivity={self.sensitivity}"
