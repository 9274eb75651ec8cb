"""The stroke model in PyTorch: the package's own architecture and field, with gradients."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcrf._engine.stencil import NEIGHBOURHOODS
from gridcrf._segment.features import N_FEATURES, Features, Prompt
from gridcrf._segment.stroke_field import GAIN, face_lengths, potentials
from gridcrf._segment.unet import WIDTHS, in_three_planes, run_unet
from gridcrf.torch import gaussian_mean


class TorchLayers(torch.nn.Module):
    """On (N, C, ...) tensors."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"entry": (N_FEATURES, WIDTHS[0], 3), "exit": (WIDTHS[0], 16, 1)}
        sizes["overview"] = WIDTHS[-1], WIDTHS[-1], 1
        for level, (fine, coarse) in enumerate(pairwise(WIDTHS)):
            sizes[f"down_{level + 1}"] = fine, coarse, 3
            sizes[f"features_{level + 1}"] = N_FEATURES, coarse, 1
            sizes[f"encode_{level + 1}"] = coarse, coarse, 3
            sizes[f"up_{level}"], sizes[f"decode_{level}"] = (coarse, fine, 1), (fine, fine, 3)
        self.layers = torch.nn.ModuleDict({k: torch.nn.Conv2d(*size) for k, size in sizes.items()})
        self._spread = torch.from_numpy(in_three_planes())

    def convolved(self, name: str, x: Tensor) -> Tensor:
        filters, bias = self.layers[name].weight, self.layers[name].bias
        reach = filters.shape[-1] // 2
        if x.ndim == 4:
            return functional.conv2d(x, filters, bias, padding=reach)
        filters = torch.tensordot(filters, self._spread) if reach else filters[..., None]
        return functional.conv3d(x, filters, bias, padding=reach)

    def rectified(self, x: Tensor) -> Tensor:
        return x.relu()

    def halved(self, x: Tensor) -> Tensor:
        pool = functional.avg_pool2d if x.ndim == 4 else functional.avg_pool3d
        return pool(x, [min(2, length) for length in x.shape[2:]], ceil_mode=True)

    def doubled(self, x: Tensor, like: Tensor) -> Tensor:
        larger = functional.interpolate(x, scale_factor=2)
        return larger if larger.shape == like.shape else larger[*map(slice, like.shape)]

    def averaged(self, x: Tensor) -> Tensor:
        return x.mean(tuple(range(2, x.ndim)), keepdim=True)

    def load(self, path: Path) -> None:
        with np.load(path) as stored:
            for name, array in self.arrays().items():
                array.copy_(torch.from_numpy(stored[name]))

    def arrays(self) -> dict[str, Tensor]:
        """By their names in the package's files."""
        return {
            key.removesuffix(".weight").replace(".", "_"): value
            for key, value in self.layers.state_dict().items()
        }


def log_odds(
    network: TorchLayers, grids: list[Features], prompts: list[Prompt], tol: float
) -> Tensor:
    """`gridcrf._segment.stroke_field.log_odds` for a batch, with gradients."""
    are_swapped = list(map(Features.is_background, grids, prompts))
    prompts = [
        each.swapped() if swap else each for each, swap in zip(prompts, are_swapped, strict=True)
    ]
    signs = 1 - 2 * torch.tensor(are_swapped).view(-1, *[1] * len(grids[0].shape))
    features = np.stack(
        [np.moveaxis(g.of_class(p), 0, -1) for g, p in zip(grids, prompts, strict=True)]
    )
    outputs = run_unet(network, torch.from_numpy(features).movedim(-1, 1))
    contrast = torch.from_numpy(np.stack([grid.contrast for grid in grids], axis=1))
    lengths = torch.from_numpy(face_lengths(grids[0]))
    by_channel = outputs[:, :8].transpose(0, 1).contiguous()
    mean, precision, weights = potentials(torch, by_channel, contrast, lengths)
    own, rivals = torch.from_numpy(np.stack([prompt[:2] for prompt in prompts], axis=1))
    mean = torch.where(own | rivals, own.float() - rivals.float(), mean)
    precision = precision.masked_fill(own | rivals, torch.inf)
    offsets = NEIGHBOURHOODS[2 * len(weights)]
    x = gaussian_mean(mean[:, None], precision[:, None], weights.transpose(0, 1), offsets, tol=tol)
    return signs * GAIN * x[:, 0]
