"""Learn the unary term of `matte` through its field, and write the weights into the package.

    PYTHONPATH=benchmarks python training/matte.py DATA mask|coarser [STEPS]

There is a perceptron for each kind of draft. That for "coarser" starts from the other's weights.

The examples are composites: GrabCut's training shapes, with hard, blurred or hairy edges, filled
with one training photo and laid over another. No real matte is used.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from gridcrf._image.perceptron import layers_of
from gridcrf._image.resampling import Resampler
from gridcrf._matte.field import MARGIN, Band, Draft, draft_from_coarser, draft_from_mask
from gridcrf._matte.picture import Picture
from gridcrf._matte.unary_network import FROM_COARSER, FROM_MASK, LOG_PRECISIONS
from gridcrf._regions import whole
from matting_cases import drawn
from segmentation_cases import grabcut_photos, read

Generator = np.random.Generator

SIDE, HIDDEN = 96, (32, 24)
EXAMPLES, STEPS = {"mask": 1100, "coarser": 500}, {"mask": 2200, "coarser": 600}
WIDTHS = 20, 20, 20, 20, 36, 10, 4
BATCH, RATE = 4, 3e-3


class Example(NamedTuple):
    band: Band
    start: np.ndarray
    features: torch.Tensor
    is_inside: torch.Tensor  # The mask, at the free pixels.
    truth: torch.Tensor  # The same.
    scale: float  # Errors count less where the first round's is large, so that easy edges matter.


def opacity(shape: np.ndarray, rng: Generator) -> np.ndarray:
    kind = rng.choice(["hard", "blurred", "hairy"], p=[0.35, 0.2, 0.45])
    if kind == "blurred":
        widths = rng.uniform(1, 6) * rng.choice([1, 1, 0.3], 2)
        return cv2.GaussianBlur(drawn(shape, rng), None, widths[0], None, widths[1])
    strands = np.exp(rng.uniform(np.log(0.04), np.log(2.5))) if kind == "hairy" else 0
    alpha = drawn(shape, rng, strands, rng.uniform(4, 36))
    if rng.random() < 0.3:  # Fainter strands.
        alpha = np.maximum(drawn(shape, rng), rng.uniform(0.4, 0.9) * alpha)
    lens = rng.choice([0, rng.uniform(0.4, 1)])
    if kind == "hard" and rng.random() < 0.1:  # A drawing, with no anti-aliasing.
        return shape
    return cv2.GaussianBlur(alpha, None, lens) if lens else alpha


def layer(photos: list[np.ndarray], is_studio: bool, rng: Generator) -> np.ndarray:
    """A crop of a photo, perhaps out of focus, perhaps faint over a plain colour."""
    photo, side = photos[rng.integers(len(photos))], int(SIDE * rng.uniform(0.7, 2.2))
    top, left = rng.integers(np.subtract(photo.shape[:2], side))
    crop = np.float32(photo[top : top + side, left : left + side])
    crop = cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    if is_studio or rng.random() < 0.3:
        crop = cv2.GaussianBlur(crop, None, rng.uniform(1, 6))
    plain = rng.uniform(0.3, 0.8) if rng.random() < 0.3 else 0
    plain = rng.uniform(0.7, 1) if is_studio else plain
    return (1 - plain) * crop + plain * rng.uniform(0, 255, 3)


def mask_of(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """The true outline, or one that is smoothed and shifted as a segmenter's would be."""
    roughness = rng.choice([0, 1, 3], p=[0.5, 0.22, 0.28])
    if roughness:
        shift = np.column_stack([np.eye(2), rng.normal(0, 0.6 * roughness, 2)])
        alpha = cv2.warpAffine(alpha, shift, alpha.shape, borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.GaussianBlur(alpha, None, roughness * rng.uniform(0.3, 1))
    return alpha > 0.5


def magnified(array: np.ndarray, zoom: float) -> np.ndarray:
    """The middle of a crop, as in a photo with more pixels than its lens resolves."""
    move = np.column_stack([zoom * np.eye(2), np.full(2, (1 - zoom) * SIDE / 2)])
    return cv2.warpAffine(array, move, (SIDE, SIDE), flags=cv2.INTER_CUBIC)


def by_halves(picture: Picture, mask: np.ndarray) -> Draft:
    colours = picture.halved().planes(whole((SIDE // 2,) * 2))
    coarse = draft_from_mask(colours, mask[::2, ::2], 30).finished(FROM_MASK)
    [enlarged] = Resampler.of_blocks(whole(mask.shape), (2, 2)).linear(coarse[None])
    return draft_from_coarser(picture.planes(whole(mask.shape)), mask, enlarged)


def examples(data: Path, kind: str, rng: Generator) -> Iterator[Example]:
    shapes = [np.float32(case.truth == 1) for case in list(grabcut_photos(data))[::2]]
    paths = [
        *sorted((data / "kodak24").iterdir())[12:] * 6,
        *sorted((data / "bsds_train").iterdir()),
    ]
    photos = [read(path, "RGB") for path in paths]
    while True:
        shape = np.pad(np.rot90(shapes[rng.integers(len(shapes))], rng.integers(4)), SIDE // 2)
        top, left = rng.choice(np.argwhere(np.diff(shape))) - SIDE // 2 + 1
        alpha = opacity(shape[top : top + SIDE, left : left + SIDE].copy(), rng).clip(0, 1)
        is_studio = rng.random() < 0.25
        front, back = (layer(photos, is_studio, rng) for _ in range(2))
        image = alpha[..., None] * front + (1 - alpha[..., None]) * back
        if kind == "coarser" and rng.random() < 0.5:
            zoom = rng.uniform(1.3, 3)
            image, alpha = magnified(image, zoom), magnified(alpha, zoom).clip(0, 1)
        image = np.uint8(rng.normal(image, rng.choice([1, 1, 3])).round().clip(0, 255))
        if rng.random() < 0.2:
            image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])[1], 1)
        image = image[..., :1] if rng.random() < 0.05 else image
        mask, picture = mask_of(alpha, rng), Picture.of(image)
        if not 0.05 < mask.mean() < 0.95:
            continue
        # A crop has less range than the whole photo by which `matte` scales its colours.
        transform = picture.transform._replace(span=np.full(image.shape[2], rng.uniform(140, 255)))
        picture = picture._replace(transform=transform)
        if kind == "mask":
            draft = draft_from_mask(picture.planes(whole(mask.shape)), mask, rng.choice(WIDTHS))
        else:
            draft = by_halves(picture, mask)
        band, start, features, is_inside = draft
        scale = 4 * (abs(start - alpha).sum() + 15) ** 0.75
        arrays = features, is_inside, alpha[band.free]
        yield Example(band, start, *map(torch.from_numpy, arrays), scale)


class Mode(torch.autograd.Function):
    """The field's mode at the free pixels. Its gradient is a second solve of the same field."""

    @staticmethod
    def forward(context, example: Example, target: torch.Tensor, precision: torch.Tensor):
        band, target, precision = example.band, target.numpy(), precision.numpy()
        found = band.mode(example.start, target, precision)[band.free]
        context.solved = example, target - found, precision
        return torch.from_numpy(found)

    @staticmethod
    def backward(context, slope: torch.Tensor):
        (band, start, *_), pull, precision = context.solved
        adjoint = band.mode(0 * start, slope.numpy() / precision, precision)[band.free]
        return None, torch.from_numpy(adjoint * precision), torch.from_numpy(adjoint * pull)


def loss_of(network: torch.nn.Module, example: Example, through_field: bool) -> torch.Tensor:
    change, log_precision = network(example.features).T
    moved = example.features[:, 0] + change
    found = torch.where(example.is_inside, 1 - moved, moved)
    if through_field:
        found = Mode.apply(example, found, log_precision.clamp(*LOG_PRECISIONS).exp())
    found = (found - MARGIN) / (1 - 2 * MARGIN)
    # Overshooting a true 0 or 1 is free, since the result is clipped.
    is_clipped = ((found < 0) & (example.truth < 1e-3)) | ((found > 1) & (example.truth > 0.999))
    errors = (found - example.truth).abs() * ~is_clipped
    return (errors.sum() + 0.01 * change.square().sum()) / example.scale


def fitted(cases: list[Example], kind: str, steps: int, rng: Generator) -> list[np.ndarray]:
    """First on the targets alone, which is quicker, and then through the field."""
    torch.manual_seed(0)
    sizes = cases[0].features.shape[1], *HIDDEN, 2
    layers = list(map(torch.nn.Linear, sizes, sizes[1:]))
    network = torch.nn.Sequential(
        *[part for each in layers for part in (torch.nn.ReLU(), each)][1:]
    )
    layers[-1].weight.data[:], layers[-1].bias.data[:] = 0, torch.tensor([0, -1])
    for each, known in zip(layers, layers_of(FROM_MASK) if kind == "coarser" else [], strict=False):
        each.weight.data[:, : len(known) - 1] = torch.from_numpy(known[:-1].T)
        each.bias.data[:] = torch.from_numpy(known[-1])
    for through_field in False, True:
        optimiser = torch.optim.AdamW(network.parameters(), RATE)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2 * RATE, total_steps=steps)
        losses = []
        for _ in range(steps):
            optimiser.zero_grad()
            for index in rng.integers(len(cases), size=BATCH):
                loss = loss_of(network, cases[index], through_field)
                loss.backward()
                losses.append(loss.item())
            torch.nn.utils.clip_grad_norm_(network.parameters(), 4)
            optimiser.step()
            schedule.step()
        print("loss by tenths:", *(f"{np.mean(part):.3f}" for part in np.array_split(losses, 10)))
    return [torch.vstack([each.weight.T, each.bias]).detach().numpy() for each in layers]


def main(data: Path, kind: str, steps: int) -> None:
    rng = np.random.default_rng(0)
    source = examples(data, kind, rng)
    found = fitted([next(source) for _ in range(EXAMPLES[kind])], kind, steps, rng)
    np.savez(FROM_MASK if kind == "mask" else FROM_COARSER, *found)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int([*sys.argv, STEPS[sys.argv[2]]][3]))
