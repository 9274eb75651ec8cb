"""DINOv2's features for the patches of a picture (Oquab et al. 2024)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.levels import to_unit_range
from gridcrf._pretrained.loading import load_network

# Every picture is resized to about so many patches. It is part of a saved Segmenter's format.
PATCHES = 1024
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as in training


class Dino:
    def __init__(self, name: str) -> None:
        self._network = load_network(name, "DINOv2")

    @property
    def signature(self) -> NDArray[np.float32]:
        """(F,): weights that tell this network from others, whatever it is called."""
        embeddings = self._network.embeddings
        token = embeddings.cls_token
        if hasattr(embeddings, "register_tokens"):
            token = token + embeddings.register_tokens.sum(dim=1)
        return np.array(token.float().ravel().numpy())

    def patches(self, picture: NDArray[Any]) -> NDArray[np.float32]:
        """(F, h, w) features of equal patches that cover an (H, W, 1) or (H, W, 3) picture."""
        import torch

        aspect = np.clip(picture.shape[0] / picture.shape[1], 1 / PATCHES, PATCHES)
        rows, columns = (round((PATCHES * ratio) ** 0.5) for ratio in (aspect, 1 / aspect))
        size = tuple(count * self._network.config.patch_size for count in (rows, columns))
        with torch.inference_mode():
            batch = torch.from_numpy(to_unit_range(picture)).permute(2, 0, 1)[None]
            batch = torch.nn.functional.interpolate(batch, size, mode="bicubic", antialias=True)
            mean, deviation = (torch.tensor(each).view(3, 1, 1) for each in (_MEAN, _DEVIATION))
            batch = ((batch - mean) / deviation).to(self._network.dtype)
            tokens = self._network(pixel_values=batch).last_hidden_state[0, -rows * columns :]
        return np.ascontiguousarray(tokens.float().numpy().T).reshape(-1, rows, columns)
