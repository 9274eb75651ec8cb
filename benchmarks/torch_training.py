"""What `gridcrf.torch` adds to a small U-Net that finds nuclei. It needs the `torch` extra.

    python benchmarks/torch_training.py DATA masks scribbles cost

DATA holds nuclei/, from the 2018 Data Science Bowl (Caicedo et al., BBBC038). Pictures numbered
below 500 are for training, and the rest are scored. Settings were chosen on a fifth of the former.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from skimage.morphology import skeletonize
from skimage.segmentation import find_boundaries
from torch import Tensor, nn
from torch.nn import functional

import gridcrf
from common import print_table, run_sections, timed
from gridcrf.torch import CRF, CRFLoss

SEEDS = range(3)
WIDTHS = 8, 16, 32
STEPS, BATCH, CROP = 1000, 8, 48
NETWORK_RATE, LAYER_RATE = 5e-3, 3e-2
LOSS_WEIGHT = 4.0  # It rises to this over the first half of training.
UNLABELLED = -100  # What cross_entropy ignores.
SCRIBBLED = 0.3  # The share of the nuclei, and of the background's skeleton, that is drawn.


class Picture(NamedTuple):
    pixels: Tensor  # (3, H, W), as in the file
    image: Tensor  # the same, standardised for the network
    mask: Tensor
    scribbles: Tensor


def scribbles_of(numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Model-labelled strokes one pixel wide: skeletons of some nuclei and of some background."""
    chosen = rng.random(numbers.max() + 1) < SCRIBBLED
    inside = (numbers > 0) & ~find_boundaries(numbers, mode="inner")
    rows, columns = np.indices(numbers.shape) // 32
    squares = rng.random((rows.max() + 1, columns.max() + 1)) < SCRIBBLED
    strokes = np.full(numbers.shape, UNLABELLED)
    strokes[skeletonize(numbers == 0) & squares[rows, columns]] = 0
    strokes[skeletonize(inside & chosen[numbers])] = 1
    return strokes


@cache
def nuclei(data: Path) -> tuple[list[Picture], list[Picture]]:
    """To train on, and to score."""
    splits = [], []
    for path in sorted((data / "nuclei/images").iterdir()):
        pixels = np.array(Image.open(path).convert("RGB")).transpose(2, 0, 1).copy()
        image = (pixels - np.median(pixels, axis=(1, 2), keepdims=True)) / pixels.std((1, 2)).mean()
        numbers = np.int64(Image.open(data / "nuclei/numbers" / path.name))
        strokes = scribbles_of(numbers, np.random.default_rng(int(path.stem)))
        arrays = pixels, np.float32(image), np.int8(numbers > 0), np.int8(strokes)
        splits[int(path.stem) >= 500].append(Picture(*map(torch.from_numpy, arrays)))
    return splits


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = WIDTHS, n_labels: int = 2) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            layers = []
            for count in inputs, outputs:
                convolution = nn.Conv2d(count, outputs, 3, padding=1)
                nn.init.kaiming_normal_(convolution.weight)
                layers += [convolution, nn.ReLU()]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        pairs = zip(widths[:0:-1], widths[-2::-1], strict=True)
        self.up = nn.ModuleList(block(coarse + fine, fine) for coarse, fine in pairs)
        self.head = nn.Conv2d(widths[0], n_labels, 1)

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.down[0](image.contiguous(memory_format=torch.channels_last))]
        for block in self.down[1:]:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for block, skip in zip(self.up, reversed(levels), strict=True):
            x = block(torch.cat([functional.interpolate(x, skip.shape[2:]), skip], dim=1))
        return self.head(x).contiguous()


def random_crops(pictures: list[Picture], rng: np.random.Generator) -> Picture:
    crops = []
    for index in rng.integers(len(pictures), size=BATCH):
        top, left = (rng.integers(length - CROP + 1) for length in pictures[index].mask.shape)
        flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
        window = np.s_[..., top : top + CROP, left : left + CROP]
        crops.append([part[window].flip(flips) for part in pictures[index]])
    return Picture(*map(torch.stack, zip(*crops, strict=True)))


# The loss of a batch, from its logits and the share of training that is done.
Objective = Callable[[Tensor, Picture, float], Tensor]


def on_masks(layer: CRF | None = None) -> Objective:
    def objective(logits: Tensor, batch: Picture, progress: float) -> Tensor:
        logits = logits if layer is None else layer(logits, batch.image)
        return functional.cross_entropy(logits, batch.mask.long())

    return objective


def on_scribbles(loss: CRFLoss | None = None) -> Objective:
    def objective(logits: Tensor, batch: Picture, progress: float) -> Tensor:
        total = functional.cross_entropy(logits, batch.scribbles.long(), reduction="sum")
        total = total / (batch.scribbles != UNLABELLED).sum().clamp(min=1)
        if loss is None:
            return total
        return total + LOSS_WEIGHT * min(2 * progress, 1) * loss(logits, batch.image)

    return objective


def trained(
    pictures: list[Picture], seed: int, objective: Objective, layer: CRF | None = None
) -> UNet:
    """A seed gives every objective the same first weights and the same crops."""
    torch.manual_seed(seed)
    network, rng = UNet().to(memory_format=torch.channels_last), np.random.default_rng(seed)
    groups = [{"params": network.parameters(), "lr": NETWORK_RATE}]
    if layer is not None:
        groups.append({"params": layer.parameters(), "lr": LAYER_RATE})
    optimiser = torch.optim.Adam(groups, fused=True)
    rates = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, STEPS, pct_start=0.1)
    for step in range(STEPS):
        batch = random_crops(pictures, rng)
        optimiser.zero_grad()
        objective(network(batch.image), batch, step / STEPS).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    return network.eval()


def refined(logits: Tensor, image: Tensor) -> Tensor:
    arrays = logits[0].numpy(), image[0].permute(1, 2, 0).numpy()
    labels = gridcrf.refine(*arrays, logits=True, channels_first=True).labels
    return torch.from_numpy(np.stack([labels == 0, labels == 1])[None]).float()


def unchanged(logits: Tensor, image: Tensor) -> Tensor:
    return logits


@torch.no_grad()
def mean_ious(network: UNet, pictures: list[Picture], *afterwards: Callable) -> list[float]:
    """The nuclei's IoU, averaged over whole pictures, after each way to treat the logits."""
    ious = []
    for pixels, image, mask, _ in pictures:
        logits = network(image[None])
        found = torch.cat([treat(logits, pixels[None]) for treat in afterwards])
        found, truth = found[:, 1] > found[:, 0], mask.bool()
        ious.append((found & truth).sum((1, 2)) / (found | truth).sum((1, 2)))
    return torch.stack(ious).mean(0).tolist()


def print_seeds(names: list[str], by_seed: list[list[float]]) -> None:
    rows = (
        [name, *(f"{iou:.3f}" for iou in (ious.mean(), *ious))]
        for name, ious in zip(names, np.transpose(by_seed), strict=True)
    )
    print_table(["IoU", "mean", *(f"seed {seed}" for seed in SEEDS)], rows)


def masks(data: Path) -> None:
    train, test = nuclei(data)
    by_seed = []
    for seed in SEEDS:
        layer = CRF(2)
        alone = mean_ious(trained(train, seed, on_masks()), test, unchanged, refined, layer)
        by_seed.append(alone + mean_ious(trained(train, seed, on_masks(layer), layer), test, layer))
    names = ["network alone", "then refine", "then an untrained layer", "trained with the layer"]
    print_seeds(names, by_seed)


def scribbles(data: Path) -> None:
    train, test = nuclei(data)
    share = np.mean([(each.scribbles != UNLABELLED).float().mean() for each in train])
    print(f"Scribbles cover {share:.2%} of a training picture.\n")
    objectives = {"partial cross-entropy": on_scribbles(), "with CRFLoss": on_scribbles(CRFLoss())}
    by_seed = [
        [mean_ious(trained(train, seed, each), test, unchanged)[0] for each in objectives.values()]
        for seed in SEEDS
    ]
    print_seeds(list(objectives), by_seed)


def kept_for_backward(forward: Callable[[], Tensor]) -> int:
    """The bytes that autograd keeps, which are most of a training step's memory."""
    storages = {}

    def keep(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        forward()
    return sum(storage.nbytes() for storage in storages.values())


def step_cost(module: nn.Module, *inputs: Tensor) -> np.ndarray:
    """The milliseconds and MiB of one forward and backward pass."""
    seconds, _ = timed(lambda: module(*inputs).sum().backward())
    return np.array([1e3 * seconds, kept_for_backward(lambda: module(*inputs)) / 2**20])


def cost(data: Path) -> None:
    """Beside the U-Net above, and beside one of a usual size. Neither depends on the pictures."""
    rows = []
    usual = 32, 64, 128, 256
    cases = (WIDTHS, BATCH, CROP, 2), (usual, 1, 256, 2), (usual, 1, 256, 21)
    for widths, batch, side, n_labels in cases:
        image = torch.randn(batch, 3, side, side)
        logits = torch.randn(batch, n_labels, side, side, requires_grad=True)
        network = step_cost(UNet(widths, n_labels).to(memory_format=torch.channels_last), image)
        row = [widths, f"{batch}x{side}x{side}", n_labels, "{:.0f} ms, {:.0f} MiB".format(*network)]
        for module in CRF(n_labels), CRFLoss():
            own = step_cost(module, logits, image)
            shares = own / (own + network)
            row.append(f"{own[0]:.0f} ms ({shares[0]:.0%}), {own[1]:.0f} MiB ({shares[1]:.0%})")
        rows.append(row)
    print_table(["U-Net's widths", "batch", "labels", "network", "CRF", "CRFLoss"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_sections(__doc__, [cost], [masks, scribbles])
