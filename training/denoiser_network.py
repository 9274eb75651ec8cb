"""The denoiser's network and energy in PyTorch: twins of network.py, potentials.py and field.py."""

import torch
from torch.nn import functional

from gridcrf._denoise.features import SATURATION, blended_channels
from gridcrf._denoise.network import EMBEDDING_SCALE
from gridcrf._denoise.potentials import CENTRE_SCALE, STRONGEST_EDGE, output_channels
from gridcrf.torch import gaussian_mean

_EMBEDDING = 32
OFFSETS = (0, 1), (1, 0)


def initial_parameters(example, widths):
    """A filter is a matrix, with a row for each tap and input."""
    fine, middle, coarse = widths
    outputs = -(-output_channels(len(example.estimate))[-1].stop // 16) * 16
    filters = {
        "entry": (9 * len(example.cells), fine),
        "fine": (9 * fine, fine),
        "middle": (9 * middle, middle),
        "coarse": (9 * coarse, coarse),
        "coarse_again": (9 * coarse, coarse),
        "middle_again": (9 * middle, middle),
        "fine_again": (9 * fine, fine),
        "exit": (9 * fine, outputs),
    }
    shapes = filters | {
        "embedding": (len(example.conditions), _EMBEDDING),
        "down_to_middle": (4 * fine, middle),
        "down_to_coarse": (4 * middle, coarse),
        "up_to_middle": (coarse, 4 * middle),
        "up_to_fine": (middle, 4 * fine),
    }
    gains = {"exit": 0.1, "up_to_middle": 0, "up_to_fine": 0}
    parameters = torch.nn.ParameterDict()
    for name, (rows, columns) in shapes.items():
        parameters[name] = torch.randn(rows, columns) * gains.get(name, 0.7) / rows**0.5
        parameters[f"{name}_bias"] = torch.zeros(columns)
        if name in filters:
            parameters[f"{name}_conditions"] = torch.zeros(_EMBEDDING, columns)
    return parameters


def narrowed(parameters, width):
    """Without the channels of the finest scale that the layers after them heed least."""
    before = len(parameters["entry_bias"])
    readers = "fine", "down_to_middle", "fine_again", "exit"
    heed = [parameters[name].unflatten(0, (-1, before)).square().sum((0, 2)) for name in readers]
    kept = sum(each / each.sum() for each in heed).topk(width).indices.sort().values

    def cut(name, array):
        if name in readers:
            array = array.unflatten(0, (-1, before))[:, kept].flatten(0, 1)
        if name.startswith(("entry", "fine", "up_to_fine")):
            array = array.unflatten(-1, (-1, before))[..., kept].flatten(-2)
        return array.detach()

    return torch.nn.ParameterDict({name: cut(name, array) for name, array in parameters.items()})


def network(parameters, cells, conditions):
    """(N, channels, H / 2, W / 2) to the like. In between, channels come last."""

    def linear(name, x):
        return functional.linear(x, parameters[name].T, parameters[f"{name}_bias"])

    def convolved(name, x):
        filters = parameters[name].unflatten(0, (3, 3, -1)).permute(3, 2, 0, 1)
        x = functional.conv2d(x.permute(0, 3, 1, 2), filters, padding=1).permute(0, 2, 3, 1)
        bias = embedded @ parameters[f"{name}_conditions"] + parameters[f"{name}_bias"]
        return x + bias.to(x.dtype)[:, None, None]

    def through(names, x):
        for name in names.split():
            x = x + convolved(name, x.relu())
        return x

    def down(name, x):
        stacked = x.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3)
        return linear(name, stacked)

    def up(name, x):
        return linear(name, x).unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)

    embedded = EMBEDDING_SCALE * linear("embedding", conditions).relu()
    fine = through("fine", convolved("entry", cells.permute(0, 2, 3, 1).contiguous()))
    middle = through("middle", down("down_to_middle", fine))
    coarse = through("coarse coarse_again", down("down_to_coarse", middle))
    middle = through("middle_again", middle + up("up_to_middle", coarse))
    fine = through("fine_again", fine + up("up_to_fine", middle))
    return convolved("exit", fine.relu()).permute(0, 3, 1, 2)


def posterior(outputs, example, offsets=OFFSETS, tol=0.02):
    """The mean and variance of the correction to the first estimate, over the local deviation.

    Other `offsets` are for experiments. An edge of two steps is gated by the two that it spans.
    """
    count = example.estimate.shape[1]
    centre, blends, gates, root, gain, spread = (
        outputs[:, part] for part in output_channels(count)
    )
    firsts = torch.tensor(blended_channels(count)).flatten()
    offered = example.cells[:, firsts[:, None] + torch.arange(4)]
    blended = (blends[:, :, None] * offered).unflatten(1, (count, 2)).sum(dim=2).flatten(1, 2)
    centre = functional.pixel_shuffle(CENTRE_SCALE * (centre + blended), 2)
    gates = functional.pixel_shuffle(gates, 2)
    gain = torch.cat([torch.ones_like(spread), 2 * gain.sigmoid()], dim=1)
    root, gain, spread = (
        functional.interpolate(each, scale_factor=2)
        for each in (torch.exp(2.4 * (root / 1.2).sigmoid() - 0.2), gain, spread.clip(-8, 8).exp())
    )
    precision = root**2 + example.certainty
    mean = (root**2 * centre + example.certainty * example.observed) / precision
    if not offsets:
        return mean, spread / precision.detach()

    gates, weights, differences, diagonal = gates.sigmoid(), [], [], precision.detach()
    for step in offsets:
        d, is_long = int(step[0] > 0), max(step) > 1
        gate = gates[:, d, None] * (_at(gates[:, d, None], OFFSETS[d]) if is_long else 1)
        learned = STRONGEST_EDGE * gate * gain * root * _at(root, step)
        noise = example.couplings[:, :, d, None, None] * _at(torch.ones_like(root), step)
        noise = noise * (not is_long)
        slope = (_at(example.estimate, step) - example.estimate) / example.deviation
        pull = noise * (_at(example.observed, step) - example.observed)
        pull = pull - learned * (slope / (1 + slope.abs() / SATURATION))
        weights.append(learned + noise)
        differences.append(pull / (weights[-1] + 1e-6))
        diagonal = diagonal + weights[-1].detach() + _at(weights[-1].detach(), [-n for n in step])
    # Each component has its own weights, so it is a field of its own in the batch.
    weights, differences = (torch.stack(each, 2).flatten(0, 1) for each in (weights, differences))
    fields = mean.flatten(0, 1)[:, None], precision.flatten(0, 1)[:, None], weights
    solved = gaussian_mean(*fields, offsets, differences[:, :, None], tol=tol)
    return solved.view_as(mean), spread / diagonal


def _at(planes, step):
    """The value one step on from each pixel, or 0 outside the image."""
    down, right = step
    return functional.pad(planes, (-right, right, -down, down))
