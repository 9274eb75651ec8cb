"""The stroke model in PyTorch: the package's own architecture and field, with gradients."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcrf._engine.stencil import NEIGHBOURHOODS
from gridcrf._segment.features import ClassPrompt, Features
from gridcrf._segment.stroke_field import GAIN, face_lengths, potentials
from gridcrf._segment.unet import in_three_planes, layer_sizes, run_unet
from gridcrf.torch import gaussian_mean


def initial_parameters() -> torch.nn.ParameterDict:
    parameters = torch.nn.ParameterDict()
    for name, (inputs, outputs, side) in layer_sizes().items():
        gain = 0.2 if name.startswith(("exit", "encode", "decode", "overview")) else 1
        parameters[name] = gain * torch.randn(side**2 * inputs, outputs) / (side * inputs**0.5)
        parameters[f"{name}_bias"] = torch.zeros(outputs)
    return parameters


class TorchLayers:
    """On (N, C, ...) tensors."""

    def __init__(self, parameters: torch.nn.ParameterDict) -> None:
        self.parameters, self._sizes = parameters, layer_sizes()

    def convolved(self, name: str, x: Tensor) -> Tensor:
        (inputs, outputs, side), n_axes = self._sizes[name], x.ndim - 2
        by_tap, bias = self.parameters[name].view(side**2, -1), self.parameters[f"{name}_bias"]
        if side == 1:
            return functional.linear(x.movedim(1, -1), self.parameters[name].T, bias).movedim(-1, 1)
        if n_axes == 3:
            by_tap = torch.from_numpy(in_three_planes()) @ by_tap
        filters = by_tap.view(*[side] * n_axes, inputs, outputs).movedim((-1, -2), (0, 1))
        convolve = functional.conv2d if n_axes == 2 else functional.conv3d
        return convolve(x, filters, bias, padding=1)

    def normalised(self, x: Tensor) -> Tensor:
        cells = x.movedim(1, -1)
        return functional.layer_norm(cells, cells.shape[1:]).movedim(-1, 1)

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


def log_odds(
    network: TorchLayers,
    pictures: list[Features],
    prompts: list[ClassPrompt],
    are_swapped: list[bool],
    tol: float,
) -> Tensor:
    """`gridcrf._segment.stroke_field.log_odds` for a batch, with gradients."""
    prompts = [
        each.swapped() if swap else each for each, swap in zip(prompts, are_swapped, strict=True)
    ]
    signs = 1 - 2 * torch.tensor(are_swapped).view(-1, *[1] * len(pictures[0].shape))
    inputs = np.stack(
        [np.moveaxis(g.of_class(p), 0, -1) for g, p in zip(pictures, prompts, strict=True)]
    )
    outputs = run_unet(network, torch.from_numpy(inputs).movedim(-1, 1))
    contrast = torch.from_numpy(np.stack([features.contrast for features in pictures], axis=1))
    lengths = torch.from_numpy(face_lengths(pictures[0]))
    by_channel = outputs[:, :8].transpose(0, 1).contiguous()
    mean, precision, weights = potentials(torch, by_channel, contrast, lengths)
    own, rivals = torch.from_numpy(np.stack([prompt[:2] for prompt in prompts], axis=1))
    mean = torch.where(own | rivals, own.float() - rivals.float(), mean)
    precision = precision.masked_fill(own | rivals, torch.inf)
    offsets = NEIGHBOURHOODS[2 * len(weights)]
    x = gaussian_mean(mean[:, None], precision[:, None], weights.transpose(0, 1), offsets, tol=tol)
    return signs * GAIN * x[:, 0]
