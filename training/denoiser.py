"""Learn the denoiser's networks: the noise estimator, then the potentials through the field's mean.

    python training/denoiser.py DATA WORK [NAME ...] [--further STEPS [--average]]

DATA holds bsds_train/, train400/, kodak24/ and real_noise/sidd/. WORK is a folder for the examples
and the checkpoints, from which a run that was stopped goes on. The results replace those in
gridcrf/_denoise/weights/, and the examples in tests/trained/ that Numba's network is checked by.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

import denoiser_examples as examples
import noise_estimator
import shots
import trainer
from denoiser_network import OFFSETS, initial_parameters, narrowed, network, posterior
from gridcrf._denoise.network import WEIGHTS
from scenes import Scenes

STORED_EXAMPLES = Path(__file__).parents[1] / "tests" / "trained"
LEARNING_RATE = 3e-3
GOING_ON = 1e-7  # The rate for each step of a run from trained weights: a short one stays near.
CALIBRATION = 0.01  # The weight of the term that fits the variance to the errors.
ESTIMATOR_SHOTS, ESTIMATOR_STEPS, ESTIMATOR_RATE = 17_000, 35_000, 1.2e-3
STEPS_PER_SHOT = 3.5  # Each pixel of the examples is seen about four times.


class Recipe(NamedTuple):
    example: Callable
    widths: tuple[int, int, int]
    steps: int
    parent: str | None = None


def _noisy(*shares, **kind):
    instruments = shots.white, shots.photons, shots.speckle, shots.grain, shots.camera, shots.phone
    return partial(examples.noisy, dict(zip(instruments, shares, strict=True)), **kind)


# Networks this small do better apart, so two go on from each parent, which is not shipped.
_GREY, _COLOUR = (32, 64, 64), (48, 64, 96)
PARENTS = {
    "any_grey": Recipe(_noisy(0.58, 0.22, 0, 0.1, 0.1, 0), _GREY, 13_000),
    "any_colour": Recipe(_noisy(0.32, 0.06, 0, 0.14, 0.48, 0, colour=True), _COLOUR, 28_000),
}
RECIPES = {
    "plain": Recipe(_noisy(1, 0, 0, 0, 0, 0, is_plain=True), _GREY, 18_000, "any_grey"),
    "plain_colour": Recipe(
        _noisy(1, 0, 0, 0, 0, 0, colour=True, is_plain=True), _COLOUR, 9_000, "any_colour"
    ),
    "grey": Recipe(
        _noisy(0.1, 0.62, 0.04, 0.12, 0.12, 0, is_plain=False), _GREY, 24_000, "any_grey"
    ),
    "colour": Recipe(
        _noisy(0.05, 0.08, 0.02, 0.12, 0.5, 0.23, colour=True, is_plain=False),
        (32, 64, 96),  # Camera noise is coarse, so the finest scale can be narrow, which is faster.
        54_000,
        "any_colour",
    ),
    "inpainting": Recipe(examples.holes, (32, 48, 48), 4_000),
}
NAMES = "estimator", *RECIPES  # The others' examples need the estimator.


def loss(parameters, batch, offsets):
    outputs = network(parameters, batch.cells, batch.conditions)
    mean, variance = posterior(outputs.contiguous(), batch, offsets)
    squares = (mean - batch.clean) ** 2
    weighted = (squares * batch.deviation**2).mean(dim=(2, 3)) * batch.importance
    # The root keeps one crop with much error from drowning the others.
    error = 2 * torch.sqrt(weighted.sum(dim=1) + 0.1).mean()
    surprise = torch.minimum(squares, 25 * variance).detach() / variance + variance.log()
    return error + CALIBRATION * surprise.mean()


def shipped(name):
    with np.load(WEIGHTS / f"{name}.npz") as saved:
        return {key: torch.from_numpy(saved[key]).float() for key in saved}


def pool_for(name, photos, work, steps):
    make = partial((PARENTS | RECIPES)[name].example, photos)
    return trainer.stored_pool(make, int(steps / STEPS_PER_SHOT), work / name, precise={"estimate"})


def train(parameters, pool, steps, checkpoint, rate, offsets=OFFSETS):
    def losses(rng):
        return (loss(parameters, batch, offsets) for batch in examples.batches(pool, rng))

    trainer.train(parameters, losses, steps, checkpoint, rate)
    return parameters


def learn(name, photos, work, further=None):
    """By its recipe, or for `further` steps from the shipped weights."""
    torch.manual_seed(0)
    recipe = (PARENTS | RECIPES)[name]
    steps = further or recipe.steps
    pool, rate = pool_for(name, photos, work, steps), min(LEARNING_RATE, GOING_ON * steps)
    if further:
        parameters = torch.nn.ParameterDict(shipped(name))
    elif recipe.parent:
        parameters = learn(recipe.parent, photos, work)
    else:
        first = examples.Example(*(each[0] for each in pool))
        parameters, rate = initial_parameters(first, recipe.widths), LEARNING_RATE
    parameters = narrowed(parameters, recipe.widths[0])
    return train(parameters, pool, steps, work / f"{name}.pt", rate)


def learn_estimator(photos, work, further=None):
    torch.manual_seed(0)
    parameters = noise_estimator.initial_parameters()
    if further:
        parameters.load_state_dict(shipped("estimator"))
    make = partial(noise_estimator.examples, photos)
    pool = trainer.stored_pool(make, ESTIMATOR_SHOTS, work / "estimator")

    def losses(rng):
        return map(partial(noise_estimator.loss, parameters), noise_estimator.batches(pool, rng))

    steps = further or ESTIMATOR_STEPS
    trainer.train(parameters, losses, steps, work / "estimator.pt", ESTIMATOR_RATE)
    return parameters


def store_example(name, photos):
    """What PyTorch makes of a small crop that has some detail, with the shipped weights."""
    rng = np.random.default_rng(0)
    made = (next(RECIPES[name].example(photos, rng)) for _ in range(6))
    pool = [np.float32(each) for each in zip(*made, strict=True)]
    crops = examples.batches(pool, rng, count=1, side=48)
    batch = max(islice(crops, 6), key=lambda crop: crop.clean.abs().mean())
    batch = examples.Example(*(each.half().float() for each in batch))
    outputs = network(shipped(name), batch.cells, batch.conditions)
    mean, variance = posterior(outputs, batch, tol=1e-5)
    arrays = {key: value[0].half().numpy() for key, value in batch._asdict().items()}
    del arrays["clean"], arrays["importance"]
    results = {"mean": mean[0].numpy(), "variance": variance[0].half().numpy()}
    np.savez_compressed(STORED_EXAMPLES / f"{name}.npz", **arrays, **results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(NAMES)}")
    parser.add_argument("--further", type=int, metavar="STEPS", help="go on from today's weights")
    parser.add_argument(
        "--average", action="store_true", help="keep the mean of today's and the new"
    )
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    scenes = Scenes(arguments.data)
    for name in arguments.names or NAMES:
        if name == "estimator":
            learned = learn_estimator(scenes, arguments.work, arguments.further)
        else:
            learned = learn(name, scenes, arguments.work, arguments.further)
        if arguments.average:  # It often generalises better than either (Wortsman et al. 2022).
            learned = {key: (learned[key] + old) / 2 for key, old in shipped(name).items()}
        trainer.export(learned, WEIGHTS / f"{name}.npz")
        if name in RECIPES:
            store_example(name, scenes)
