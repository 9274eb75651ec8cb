"""Learn the network behind `segment`, through its field, and write the weights into the package.

    PYTHONPATH=benchmarks python training/strokes.py DATA WORK

Pictures come first, and volumes go on from their weights. WORK is a folder for the checkpoints,
from which a run that was stopped goes on. It needs the `pretrained` extra, for the objects that SAM
finds, and takes about 80 minutes on one core.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import trainer
from gridcrf._image.planes import border_of
from gridcrf._image.resampling import Grid, pooled
from gridcrf._segment.features import Features, colour_transform
from gridcrf._segment.islands import joined_to
from gridcrf._segment.stroke_field import CELLS
from gridcrf._segment.unet import weights_path
from stroke_examples import Example, Pictures, Volumes
from stroke_network import TorchLayers, initial_parameters, log_odds
from stroke_scripts import session

STEPS = {2: 31_000, 3: 1_000}  # By the number of axes
RATES = {2: 1.5e-3, 3: 8e-4}
SHAPES = [(104, 140), (88, 116), (116, 88), (88, 116), (72, 96), (96, 72), (40, 56)]  # In cells
BATCH = 4
SHELF, FRESH = 100, 0.4  # Examples that are kept for reuse, and the share of sessions on a new one

Generator = np.random.Generator


def losses(odds: Tensor, truth: Tensor) -> Tensor:
    """For each example. An error counts as it does in the IoU."""
    odds, is_known, truth = (
        odds.flatten(1),
        ~truth.flatten(1).isnan(),
        truth.flatten(1).nan_to_num(),
    )

    both = (odds.sigmoid() * truth).sum(1)
    iou = both / ((odds.sigmoid() * is_known).sum(1) + truth.sum(1) - both + 1e-3)
    entropy = functional.binary_cross_entropy_with_logits(
        odds, truth, is_known.float(), reduction="none"
    )
    area = truth.sum(1) + 0.01 * truth.shape[1]
    return 1 - iou + 0.7 * (entropy.sum(1) / area).log1p()


class Prepared(NamedTuple):
    """An example on the coarse grid."""

    features: Features
    truth: np.ndarray

    @classmethod
    def of(cls, example: Example, cells: Grid) -> "Prepared":
        colours = colour_transform(example.image).planes(example.image)
        return cls(Features(colours, *cells), pooled(example.truth[None], cells.shape)[0])


class Session:
    """One example, and the script that draws on it."""

    def __init__(self, example: Prepared, rng: Generator) -> None:
        self.features, self.truth = example
        self.is_over = not ((self.truth > 0.5).sum() > 3 and (self.truth < 0.5).sum() > 30)
        if not self.is_over:
            self._script = session(self.truth, self.features, rng)
            self.prompt = next(self._script)

    def target(self) -> np.ndarray:
        """The parts of the object that have a stroke or lie in the box."""
        marked = self.prompt.own | (self.prompt.box > 0)
        truth = np.where(self.prompt.rivals, np.float32(0), self.truth)
        return truth * joined_to(~(truth < 0.02), marked) if marked.any() else truth

    def is_background(self) -> bool:
        """The truth, so that the network learns to trust which side it is asked about."""
        holds_border = np.nan_to_num(self.truth)[border_of(self.truth.shape)].mean() > 0.5
        return bool(holds_border and self.prompt.rivals.any() and not self.prompt.box.any())

    def answer(self, odds: np.ndarray) -> None:
        try:
            self.prompt = self._script.send(np.tanh(odds / 2))
        except StopIteration:
            self.is_over = True


def loss_of(network: TorchLayers, batch: list[Session]) -> Tensor:
    """One round of each session."""
    pictures, prompts = [each.features for each in batch], [each.prompt for each in batch]
    odds = log_odds(network, pictures, prompts, [each.is_background() for each in batch], tol=0.01)
    loss = losses(odds, torch.from_numpy(np.stack([each.target() for each in batch])))
    for each, answer in zip(batch, odds.detach().numpy(), strict=True):
        each.answer(answer)
    return loss.sum()


def batches(prepare: Callable[[Generator], Prepared], rng: Generator) -> Iterator[list[Session]]:
    """The same sessions again and again, with a new one in the place of each that is over."""
    shelf, batch = [], []
    while True:
        batch = [each for each in batch if not each.is_over]
        if len(batch) == BATCH:
            yield batch
            continue
        is_fresh = len(shelf) < SHELF or rng.random() < FRESH
        shelf = [prepare(rng), *shelf[: SHELF - 1]] if is_fresh else shelf
        batch.append(Session(shelf[0 if is_fresh else rng.integers(SHELF)], rng))


def picture_losses(network: TorchLayers, pictures: Pictures, rng: Generator) -> Iterator[Tensor]:
    def prepare(shape: tuple[int, int], rng: Generator) -> Prepared:
        side = rng.choice([1, 2, 3, 3, 3, 4])  # Of a cell, in pixels.
        example = pictures.draw((side * shape[0], side * shape[1]), rng)
        return Prepared.of(example, Grid(shape, example.spacing))

    for stream in cycle([batches(partial(prepare, shape), rng) for shape in SHAPES]):
        yield loss_of(network, next(stream)) / BATCH


def volume_losses(network: TorchLayers, volumes: Volumes, rng: Generator) -> Iterator[Tensor]:
    def prepare(rng: Generator) -> Prepared:
        example = volumes.draw(rng)
        voxels = Grid(example.truth.shape, example.spacing)
        return Prepared.of(example, voxels.coarsened(CELLS * rng.uniform(0.5, 1)))

    for stream in cycle([batches(prepare, rng) for _ in range(3)]):
        yield sum(loss_of(network, [each]) for each in next(stream)) / BATCH  # Shapes differ.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    torch.manual_seed(0)
    network = TorchLayers(initial_parameters())
    for n_axes, source, make in (2, Pictures, picture_losses), (3, Volumes, volume_losses):
        each_loss = partial(make, network, source(arguments.data))
        checkpoint = arguments.work / f"strokes_{n_axes}d.pt"
        trainer.train(network.parameters, each_loss, STEPS[n_axes], checkpoint, RATES[n_axes])
        trainer.export(network.parameters, weights_path(n_axes))


if __name__ == "__main__":
    main()
