"""Learn the network behind `segment`, through its field, and write the weights into the package.

    PYTHONPATH=benchmarks python training/strokes.py DATA

Pictures come first, and volumes go on from their weights. It needs the `pretrained` extra, for the
objects that SAM finds, and takes about an hour on one core.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gridcrf._image.resampling import Grid, pooled
from gridcrf._segment.features import Features, colour_transform
from gridcrf._segment.islands import joined_to
from gridcrf._segment.stroke_field import CELLS
from gridcrf._segment.unet import weights_path
from stroke_examples import Example, Pictures, Volumes
from stroke_network import TorchLayers, log_odds
from stroke_scripts import session

STEPS = {2: 10_000, 3: 700}  # By the number of axes
RATES = {2: 0.004, 3: 0.003}
SHAPES = [(104, 140), (88, 116), (88, 116), (72, 96), (72, 96), (56, 72), (40, 48)]  # In cells
BATCH, WAITING = 4, 7  # Sessions in a batch, and batches that take turns
_AVERAGE = 0.997  # The weights that are kept are a moving average.


def losses(odds: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """For each example the loss, in which an error counts as it does in the IoU, and the IoU."""
    odds, is_known, truth = (
        odds.flatten(1),
        ~truth.flatten(1).isnan(),
        truth.flatten(1).nan_to_num(),
    )

    def iou(found: Tensor) -> Tensor:
        both = (found * truth).sum(1)
        return both / ((found * is_known).sum(1) + truth.sum(1) - both)

    entropy = functional.binary_cross_entropy_with_logits(
        odds, truth, is_known.float(), reduction="none"
    )
    area = truth.sum(1) + 0.01 * truth.shape[1]
    loss = 1 - iou(odds.sigmoid()) + 0.7 * (entropy.sum(1) / area).log1p()
    return loss, iou((odds > 0).float())


class Session:
    """One example, and the script that draws on it."""

    def __init__(self, example: Example, cells: Grid, rng: np.random.Generator) -> None:
        colours = colour_transform(example.image).planes(example.image)
        self.grid = Features(colours, *cells)
        self.truth = pooled(example.truth[None], cells.shape)[0]
        self.is_over = not ((self.truth > 0.5).sum() > 3 and (self.truth < 0.5).sum() > 30)
        if not self.is_over:
            self._script = session(self.truth, cells.spacing, rng)
            self.prompt, self.is_scored = next(self._script)

    def target(self) -> np.ndarray:
        """The parts of the object that have a stroke or lie in the box."""
        marked = self.prompt.own | (self.prompt.box > 0)
        return self.truth * joined_to(~(self.truth < 0.02), marked) if marked.any() else self.truth

    def answer(self, odds: np.ndarray) -> None:
        try:
            self.prompt, self.is_scored = self._script.send(np.tanh(odds / 2))
        except StopIteration:
            self.is_over = True


def scores_of(network: TorchLayers, batch: list[Session]) -> Tensor:
    """One round of each session."""
    grids, prompts = [each.grid for each in batch], [each.prompt for each in batch]
    odds = log_odds(network, grids, prompts, tol=0.006)
    loss, iou = losses(odds, torch.from_numpy(np.stack([each.target() for each in batch])))
    is_scored = torch.tensor([each.is_scored for each in batch])
    for each, answer in zip(batch, odds.detach().numpy(), strict=True):
        each.answer(answer)
    return torch.stack([loss, iou], dim=1)[is_scored]


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values near 1, by the Newton-Schulz steps of Muon (Jordan et al. 2024)."""
    x = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def train(network: TorchLayers, n_axes: int, begin: Callable[[int], Session], steps: int) -> None:
    """Filters of 3x3 take Muon's steps, which learn more from few examples, and the rest Adam's."""
    began, recent = time.process_time(), []
    momenta = {p: torch.zeros_like(p) for p in network.parameters() if p.shape[2:] == (3, 3)}
    adam = torch.optim.Adam(
        [p for p in network.parameters() if p not in momenta], betas=(0.9, 0.98)
    )
    average = {name: array.clone() for name, array in network.arrays().items()}

    def renewed(old: Session | None, kind: int) -> Session:
        while old is None or old.is_over:
            old = begin(kind)
        return old

    waiting: list[list] = [[None] * BATCH for _ in range(WAITING)]
    for step in range(steps):
        kind = step % WAITING
        batch = waiting[kind] = [renewed(each, kind) for each in waiting[kind]]
        parts = [batch] if n_axes == 2 else [[each] for each in batch]  # Volumes differ in shape.
        scores = torch.cat([scores_of(network, part) for part in parts])
        network.zero_grad()
        (scores[:, 0].sum() / BATCH).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        rate = RATES[n_axes] * min((step + 1) / 50, 1 - step / steps)
        adam.param_groups[0]["lr"] = rate / 4
        adam.step()
        with torch.no_grad():
            for filters, momentum in momenta.items():
                ahead = filters.grad.lerp(momentum.lerp_(filters.grad, 0.05), 0.95)
                filters *= 1 - 0.03 * rate
                filters -= rate * orthogonalised(ahead.flatten(1)).view(filters.shape)
            for name, array in network.arrays().items():
                average[name].lerp_(array, max(1 - _AVERAGE, 8 / (step + 8)))
        recent.append(scores.detach())
        if (step + 1) % 100 == 0 or step + 1 == steps:
            (loss, iou), seconds, recent = (
                torch.cat(recent).mean(0),
                time.process_time() - began,
                [],
            )
            print(
                f"{n_axes}-D, step {step + 1}: loss {loss:.3f}, IoU {iou:.3f}, {seconds:.0f} s",
                flush=True,
            )
            np.savez(weights_path(n_axes), **{k: v.half().contiguous() for k, v in average.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--axes", type=int, nargs="+", choices=[2, 3], default=[2, 3])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--further", action="store_true", help="go on from the shipped weights")
    arguments, rng = parser.parse_args(), np.random.default_rng(2)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = TorchLayers()

    if 2 in arguments.axes:
        pictures = Pictures(arguments.data)
        if arguments.further:
            network.load(weights_path(2))

        def on_picture(kind: int) -> Session:
            shape = SHAPES[kind]
            side = rng.choice([1, 2, 3, 3, 3, 4])  # Of a cell, in pixels.
            example = pictures.draw((side * shape[0], side * shape[1]), rng)
            return Session(example, Grid(shape, example.spacing), rng)

        train(network, 2, on_picture, arguments.steps or STEPS[2])
    if 3 in arguments.axes:
        volumes = Volumes(arguments.data)
        network.load(weights_path(2))

        def on_volume(_: int) -> Session:
            example = volumes.draw(rng)
            cells = Grid(example.truth.shape, example.spacing).coarsened(
                CELLS * rng.uniform(0.5, 1)
            )
            return Session(example, cells, rng)

        train(network, 3, on_volume, arguments.steps or STEPS[3])


if __name__ == "__main__":
    main()
