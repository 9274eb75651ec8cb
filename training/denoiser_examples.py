"""Damaged pictures for the denoiser's networks."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

import shots
from gridcrf._denoise.features import noise_features
from gridcrf._denoise.field import CERTAIN
from gridcrf._denoise.inpainting import BACKDROP_BLOCK, Backdrop, inpainting_features
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.estimate import NoiseSample, estimate_noises
from gridcrf._denoise.noise.model import Noise, NoiseModel, Noisy, precision_of
from gridcrf._image.resampling import block_sums

SIDE = 192


class Example(NamedTuple):
    """The planes are (J, H, W). `observed` and `clean` are less the estimate, in deviations."""

    cells: np.ndarray
    estimate: np.ndarray
    deviation: np.ndarray
    observed: np.ndarray
    clean: np.ndarray
    certainty: np.ndarray  # The likelihood's precision: at each pixel, or (J, 1, 1).
    couplings: np.ndarray  # (J, 2): its weight on the edges to the right and down.
    conditions: np.ndarray
    importance: np.ndarray  # (J,): of a squared error in units of sigma.


def _example(features, observed, clean, certainty, couplings, scales):
    estimate, deviation = features.estimate, features.deviation
    # The mean of PSNR counts a picture's squared error in proportion to that error.
    errors = np.mean((clean - estimate) ** 2, axis=(1, 2)) + 0.02
    return Example(
        np.moveaxis(features.cells[1:-1, 1:-1], 2, 0),
        estimate,
        deviation,
        (observed - estimate) / deviation,
        (clean - estimate) / deviation,
        certainty,
        couplings,
        features.conditions,
        scales / (scales @ errors),
    )


def estimated_model(image):
    """The noise in an (H, W, C) image, as the shipped estimator finds it."""
    planes = shots.planes_of(image)[:, None]
    ones, known, corners = np.ones(len(planes)), np.ones(planes.shape, bool), np.zeros((1, 2), int)
    ends = np.stack([planes.min(axis=(1, 2, 3)), planes.max(axis=(1, 2, 3))], axis=1)
    components = Components.of(planes, ones)
    sample = NoiseSample(planes, known, corners, ends, 0 * ones, ones, components)
    return NoiseModel(components, estimate_noises(sample), ())


def example_of(image, truth, model, *, has_two_channels=False):
    planes, sigmas = shots.planes_of(image), model.sigmas
    forward = model.components.forward / sigmas[:, None]
    observed, clean = mix(forward, planes), mix(forward, shots.planes_of(truth))
    if has_two_channels:
        observed[2] = clean[2] = 0
    deviation, skew = model.local(planes[:, None], (0, 0))
    spectra = np.float32([noise.spectrum for noise in model.noises])
    given = Noisy(observed, None, deviation[:, 0], skew[0, 0], spectra, sigmas, None, None)
    precisions = np.float32([precision_of(spectrum) for spectrum in spectra])
    scales = np.sum((model.components.backward * sigmas) ** 2, axis=0)
    likelihood = precisions[:, :1, None], precisions[:, 1:]
    return _example(noise_features(given), observed, clean, *likelihood, scales)


def noisy(shares, photos, rng, *, colour=False, is_plain=None):
    """`shares` gives the chance of each instrument. `is_plain` admits one sort of noise only."""
    while True:
        shot = shots.random_shot(photos, rng, SIDE, shares, colour=colour)
        has_lamps = shot.clean.max() > 500  # The denoiser compresses these before the network.
        if shot.noise.std() < 1.2 or has_lamps or (shot.sigma and is_plain is False):
            continue
        model = estimated_model(shot.noisy)
        forward = model.components.forward
        if shot.sigma and rng.random() < 0.6:  # As when the user gives it.
            model = model._replace(noises=[Noise(shot.sigma * np.linalg.norm(x)) for x in forward])
        elif (
            not (colour or is_plain) and rng.random() < 0.5
        ):  # Real noise is more often missed than simulated.
            [noise] = model.noises
            model = model._replace(
                noises=[noise._replace(sigma=rng.uniform(0.78, 1) * noise.sigma)]
            )
        # The network must not learn to ignore the noise model, so a very wrong one is left out.
        actual = mix(forward, shots.planes_of(shot.noise)).std(axis=(1, 2))
        ratios = (model.sigmas + 0.2) / (actual + 0.2)
        is_near = (
            ratios[0] > 0.45 and ratios.min() > 0.25 and ratios.max() < 2
        )  # JPEG hides colours.
        is_usable = len(forward) == shot.noisy.shape[2] and is_near
        is_wanted = is_plain in (None, all(noise.is_plain for noise in model.noises))
        if is_usable and is_wanted and model.components.is_colour == colour:
            break
    yield example_of(shot.noisy, shot.clean, model, has_two_channels=colour and rng.random() < 0.03)


def holes(photos, rng):
    photo = photos.photo(rng, SIDE, colour=False).mean(axis=2)
    clean = photo / np.float32(12 * rng.lognormal(0, 0.4))
    level = rng.uniform(0, 1.5) if rng.random() < 0.15 else 0
    observed = clean + level * rng.standard_normal(clean.shape, np.float32)
    known = (rng.random(clean.shape) > rng.uniform(0, 0.9) * (rng.random() < 0.7)).astype(np.uint8)
    for _ in range(rng.integers(1, 20) if known.all() else rng.integers(2)):
        start, end = rng.integers(SIDE, size=(2, 2)).tolist()
        cv2.line(known, start, end, 0, int(rng.choice([1, 2, 3, 4, 6, 10, 18])))
    known = known > 0
    backdrop = Backdrop.of(*(block_sums(x, BACKDROP_BLOCK) for x in (observed * known, known)))
    features = inpainting_features(observed, known, backdrop.behind((0, 0), clean.shape))
    wanted = np.where(known, observed, clean)[None]
    yield _example(features, observed, wanted, CERTAIN * known[None], np.zeros((1, 2)), np.ones(1))


def batches(pool, rng, count=6, side=80):
    """Random crops from arrays of examples."""
    pool = Example(*pool)
    while True:
        crops = []
        for n in rng.integers(len(pool.cells), size=count):
            y, x = rng.integers((SIDE - side) // 2 + 1, size=2)
            cells = pool.cells[n, :, y : y + side // 2, x : x + side // 2]
            planes = [each[n, :, 2 * y : 2 * y + side, 2 * x : 2 * x + side] for each in pool[1:5]]
            certainty = pool.certainty[n]
            if certainty.shape[1:] == (SIDE, SIDE):
                certainty = certainty[:, 2 * y : 2 * y + side, 2 * x : 2 * x + side]
            crops.append([cells, *planes, certainty, *(each[n] for each in pool[6:])])
        yield Example(*(torch.from_numpy(np.stack(x)).float() for x in zip(*crops, strict=True)))
