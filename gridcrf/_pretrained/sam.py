"""Segment Anything 2 (Ravi et al. 2024): one costly embedding, then a mask for each prompt."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._pretrained.loading import load_network

Floats = NDArray[np.float32]

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as in training
_LARGEST_LOGIT = 32


class Prompt(NamedTuple):
    """Places are (row, column), from 0 to 1 across the picture."""

    points: NDArray[np.float64]  # (N, 2)
    is_inside: NDArray[np.bool_]  # (N,)
    corners: NDArray[np.float64] | None = None  # (2, 2), of a box
    earlier: Floats | None = None  # The logits that fewer points gave.


class Sam:
    """One picture, given as (3, H, W) red, green and blue from 0 to 1."""

    def __init__(self, name: str | os.PathLike[str], rgb: Floats) -> None:
        self._name = name
        self._side = self._network.config.prompt_encoder_config.image_size
        self._embeddings = self._embedded(rgb)

    @property
    def _network(self) -> Any:
        """Looked up in the process's cache each time, so that a pickle holds no weights."""
        return load_network(self._name, "SAM 2")

    def _embedded(self, rgb: Floats) -> Any:
        import torch

        mean, deviation = torch.tensor([_MEAN, _DEVIATION])[..., None, None]
        square = torch.nn.functional.interpolate(
            torch.from_numpy(rgb)[None], (self._side, self._side), mode="bilinear", antialias=True
        )
        return self._network.get_image_embeddings((square - mean) / deviation)

    def masks(self, prompt: Prompt, several: bool) -> tuple[Floats, Floats]:
        """(M, h, w) logits that cover the picture, and the IoU that the network expects of each.

        `several` asks for three readings of the prompt, such as a whole and its parts.
        """
        import torch

        def in_pixels(places: NDArray[np.float64]) -> Any:
            return torch.tensor(places[:, ::-1] * self._side - 0.5, dtype=torch.float32)

        inputs = {}
        if len(prompt.points):
            inputs["input_points"] = in_pixels(prompt.points)[None, None]
            inputs["input_labels"] = torch.tensor(prompt.is_inside, dtype=torch.int32)[None, None]
        if prompt.corners is not None:
            inputs["input_boxes"] = in_pixels(prompt.corners).reshape(1, 1, 4)
        if prompt.earlier is not None:
            earlier = prompt.earlier.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
            inputs["input_masks"] = torch.from_numpy(earlier)[None, None]
        found = self._network(image_embeddings=self._embeddings, multimask_output=several, **inputs)
        return found.pred_masks[0, 0].numpy(), found.iou_scores[0, 0].numpy()
