"""Examples and the loss for the network that estimates the noise. denoiser.py runs the training."""

from typing import NamedTuple

import numpy as np
import torch

import shots
from gridcrf._denoise.filters import BLOCK, halved
from gridcrf._denoise.noise import estimator
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.patches import FEATURES, Patches, Reference, patch_features
from gridcrf._denoise.noise.spectra import PATCH, STRIDE, dct, frequencies, patch_means, patches_of
from gridcrf._denoise.noise.tones import KNOTS, brightness_of, hat_weights
from gridcrf.torch import gaussian_mean
from scenes import blur, log_uniform

GRID = 13  # Patches along each side of an example.
WIDTH, HEADS, BATCH = 80, 4, 24
FAINTEST = 0.25**2  # The variance, in grey levels, that counts as no noise.
CAUTION = 0.7
GREY = {
    shots.white: 0.24,
    shots.photons: 0.27,
    shots.speckle: 0.03,
    shots.magnitude: 0.03,
    shots.grain: 0.07,
    shots.camera: 0.06,
    shots.spotless: 0.3,
}
COLOUR = {
    shots.white: 0.16,
    shots.photons: 0.05,
    shots.speckle: 0.03,
    shots.grain: 0.06,
    shots.camera: 0.44,
    shots.phone: 0.07,
    shots.spotless: 0.19,
}


class Example(NamedTuple):
    """One component of a shot. Levels are logs of variances, relative to the reference patch."""

    features: np.ndarray
    powers: np.ndarray
    tones: np.ndarray
    usable: np.ndarray
    tone_shares: np.ndarray  # How much of each patch lies at each knot of the curve.
    levels: np.ndarray  # The true noise in each patch.
    knot_levels: np.ndarray  # The true noise at each knot, over the whole picture.
    log_spectrum: np.ndarray
    floor: np.ndarray


def examples(photos, rng):
    """One for each component of a new shot."""
    colour = rng.random() < 0.4
    side = PATCH + STRIDE * (GRID - 1 if rng.random() < 0.78 else 2 * int(rng.integers(5)))
    shot = shots.random_shot(photos, rng, side, COLOUR if colour else GREY, colour=colour)
    noisy, known = _with_defects(shot.noisy.copy(), rng)
    planes = shots.planes_of(noisy)
    ends = np.stack([planes.min(axis=(1, 2)), planes.max(axis=(1, 2))], axis=1)
    components = Components.of(planes, np.ones(len(planes)))
    patches = Patches.of(planes, np.broadcast_to(known, planes.shape), ends, components)
    if not patches[0].usable.any():
        return
    brightness = brightness_of(components, planes[:, None])[:, 0]
    references = list(map(Reference.of, patches, brightness))
    for j, noise in enumerate(mix(components.forward, shots.planes_of(shot.noise))):
        own, (tones, unit, _) = patches[j], references[j]
        draws = np.ascontiguousarray(patches_of(noise))
        variances = patch_means(draws**2) + FAINTEST / 30
        blocks = draws.reshape(*variances.shape, 2, BLOCK, 2, BLOCK).swapaxes(-2, -3)
        spectra = np.mean(dct(np.ascontiguousarray(blocks)) ** 2, axis=(2, 3))
        spectrum = np.sum(spectra / variances[..., None, None] ** 0.5, axis=(0, 1)) + 1e-8
        hats = hat_weights(tones(brightness[j]), KNOTS)
        at_knots = np.tensordot(halved(noise**2), hats, 2) / (hats.sum(axis=(0, 1)) + 1e-6)
        cells = (STRIDE * np.arange(len(variances))[:, None] + np.arange(1, PATCH, 2)) // 2
        grids = [
            patch_features(patches, references, j, is_colour=components.is_colour),
            own.log_power - unit,
            tones(own.brightness),
            own.usable,
            hats[cells].mean(axis=1)[:, cells].mean(axis=2),
            np.log(variances) - unit,
        ]
        short = [(0, GRID - len(variances))] * 2
        yield Example(
            *(np.pad(grid, short + [(0, 0)] * (grid.ndim - 2)) for grid in grids),
            np.log(at_knots + FAINTEST / 30) - unit,
            np.log(spectrum / spectrum.mean() + 1e-4).ravel(),
            np.array([np.log(FAINTEST) - unit]),
        )


def _with_defects(noisy, rng):
    """Now and then, hot pixels, or missing ones that have been filled in smoothly."""
    known = np.ones(noisy.shape[:2], bool)
    if rng.random() < 0.04:
        noisy[rng.random(noisy.shape) < log_uniform(rng, 1e-4, 3e-3)] = 255
    elif rng.random() < 0.07:
        known = rng.random(known.shape) > rng.uniform(0, 0.75)
        weights, width = np.float32(known[..., None]), rng.uniform(0.8, 1.3)
        filled = blur(noisy * weights, width) / (blur(weights, width) + 1e-9)
        noisy = np.where(weights > 0, noisy, filled)
    return noisy, known


def initial_parameters():
    shapes = {"entry": (FEATURES, WIDTH), "hidden": (WIDTH, WIDTH), "patch": (WIDTH, 5)}
    shapes |= {"summary": (WIDTH, BLOCK**2 + KNOTS + 4), "spectrum_attention": (WIDTH, 1)}
    for n in range(estimator.ROUNDS + 1):
        shapes |= {f"pool{n}": (HEADS * WIDTH, WIDTH), f"pool{n}_attention": (WIDTH, HEADS)}
    shapes |= {f"context{n}": (WIDTH, WIDTH) for n in range(estimator.ROUNDS)}
    biases = {f"{name}_bias": torch.zeros(outputs) for name, (_, outputs) in shapes.items()}
    shapes |= {f"read{n}": (WIDTH, WIDTH) for n in range(estimator.ROUNDS)}
    gains = {"patch": 0.05, "summary": 0.05}
    matrices = {
        name: torch.randn(shape) / shape[0] ** 0.5 * gains.get(name, 0.7)
        for name, shape in shapes.items()
    }
    return torch.nn.ParameterDict(matrices | biases)


def batches(pool, rng):
    """Leaving some patches out makes each shot go further."""
    while True:
        chosen = rng.integers(len(pool[0]), size=BATCH)
        batch = Example(*(torch.from_numpy(each[chosen]).float() for each in pool))
        kept = batch.usable * (torch.rand(batch.usable.shape) < rng.uniform(0.7, 1.5))
        yield batch._replace(usable=torch.where(kept.sum((1, 2), True) > 0, kept, batch.usable))


def loss(parameters, batch):
    """The errors in the logs of the variance: of each patch, each tone and each frequency."""
    features, powers, tones, usable, shares, levels = (x.flatten(1, 2) for x in batch[:6])
    summary, readings = estimator.summarise(parameters, features, usable, torch)
    grid = torch.cartesian_prod(*[(torch.arange(GRID) + 0.5) / GRID] * 2)
    places = torch.cat([tones[..., None], grid.expand(len(tones), -1, -1)], dim=2)
    curve = estimator.fit_curve(summary, readings, powers, places, usable, torch)
    excess = powers - (hat_weights(tones, KNOTS, torch) @ curve[..., None])[..., 0]
    evidence = estimator.map_evidence(readings, excess, usable, torch).unflatten(1, (GRID, GRID))
    mean, precision, weights = estimator.map_terms(summary, evidence, torch)
    noise_map = gaussian_mean(
        mean[:, None], precision[:, None], weights, estimator.MAP_OFFSETS, tol=0.01
    ).flatten(1)
    found = noise_map + ((shares @ curve[..., None].exp())[..., 0] + 1e-20).log()

    def average(values, weights):
        return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)

    # Cameras and JPEG hide a part of their noise, and to leave noise in costs more than a little
    # too much smoothing. So in colour a level that is too low counts for more.
    caution = 1 + CAUTION * features[:, :1, -1].abs()

    def error(found, wanted, floor):
        return _error(found, wanted, floor) * torch.where(found < wanted, caution, 1)

    # The loud parts of a picture hold most of its error.
    loudness = usable * (1 + (levels.exp() / average(levels.exp(), usable)).clip(max=9).sqrt())
    by_patch = average(error(found, levels, batch.floor), loudness)
    at_knots = (shares * usable[..., None]).sum(1)
    by_tone = average(error(curve, batch.knot_levels, batch.floor), at_knots.sqrt())
    found, wanted = (average(x.exp(), usable).log() for x in (found, levels))
    spectra = found + estimator.log_spectrum(summary, torch), wanted + batch.log_spectrum
    # Detail is at low frequencies, so that is where a wrong level costs.
    importance = torch.from_numpy(1 / (0.15 + frequencies(BLOCK).reshape(1, -1)) ** 2)
    by_frequency = average(error(*spectra, batch.floor.logaddexp(wanted - 3)), importance)
    return (by_patch + 0.3 * by_tone + by_frequency).mean()


def _error(found, wanted, floor):
    """Ignores what lies below the floor, except that a level that is too low is led back."""
    too_low = (found - wanted) * torch.sigmoid(wanted - floor).clip(0.02)
    too_high = found.logaddexp(floor) - wanted.logaddexp(floor)
    return torch.sqrt(torch.where(found < wanted, too_low, too_high) ** 2 + 0.003)
