"""Damaged training images for the denoiser's three networks, made afresh as training goes."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gridcrf._denoise import gaps, potentials


class Example(NamedTuple):
    features: np.ndarray
    estimate: np.ndarray
    observed: np.ndarray  # Like `clean`, less the estimate.
    certainty: np.ndarray  # The precision of the likelihood.
    clean: np.ndarray
    importance: np.ndarray


class Photos:
    """The training images: train400 and Kodak 13-24."""

    def __init__(self, data: Path):
        self.grey = [cv2.imread(str(file), 0) for file in sorted(data.glob("train400/*.png"))]
        self.colour = [cv2.imread(str(data / f"kodak24/kodim{i}.png")) for i in range(13, 25)]

    def grey_crop(self, rng):
        if rng.random() < 0.15:
            return self.colour_crop(rng).mean(axis=2)
        # These crops were reduced from larger photos, and most pictures are softer than that.
        zoom = rng.uniform(1.1, 1.8) if rng.random() < 0.3 else 1
        crop = _crop(self.grey[rng.integers(len(self.grey))], zoom, rng)
        return _with_stripes(crop, rng) if rng.random() < 0.12 else crop

    def colour_crop(self, rng):
        zoom = rng.choice([0.5, 0.75, 1, 1, 1.3])
        return _crop(self.colour[rng.integers(len(self.colour))], zoom, rng)


def _crop(image, zoom, rng, size=180):
    method = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method)
    top, left = rng.integers(np.array(image.shape[:2]) - size + 1)
    image = np.rot90(image[top : top + size, left : left + size], rng.integers(4))
    return image[:: rng.choice([-1, 1])].astype(np.float32)


def _with_stripes(image, rng):
    """Cloth, fences and fingerprints, which the photos lack: wavy stripes on part of the image."""

    def smooth_noise():
        return cv2.resize(rng.normal(size=(4, 4)), image.shape, interpolation=cv2.INTER_CUBIC)

    rows, columns = np.indices(image.shape)
    angle, period = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(2.5), np.log(12)))
    across = rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(1, 10) * smooth_noise()
    wave = np.tanh(rng.uniform(0.5, 2) * np.sin(2 * np.pi * across / period))
    plain = cv2.GaussianBlur(image, (0, 0), 2)
    striped = (image + 2 * plain) / 3 + rng.uniform(5, 40) * wave * (1 + 0.3 * smooth_noise())
    region = plain + 20 * smooth_noise()
    share = np.clip((region - np.median(region)) * rng.choice([-0.3, 0.3]) + 0.5, 0, 1)
    return (image + share * (striped - image)).astype(np.float32)


def _sigma(rng):
    """Mostly from 10 to 60, with enough of the rest that nothing is a surprise."""
    usual = rng.random() < 0.88
    return float(np.exp(rng.normal(np.log(25), 0.45) if usual else rng.uniform(0, np.log(100))))


def _noisy(clean, rng, level=1.0):
    return clean + np.float32(level) * rng.standard_normal(clean.shape, np.float32)


def _blotchy(clean, rng, widest):
    """With noise that a camera has smoothed, and whose level is about 1 at low frequencies."""
    noise = _noisy(np.zeros_like(clean), rng, rng.uniform(0.9, 1.3))
    return clean + cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, widest))


def _compressed(clean, rng):
    """The clean image and a noisy JPEG of it, in units of the noise that went in."""
    clean, sigma = 0.7 * clean + 38, rng.uniform(5, 25)
    pixels = np.clip(np.rint(_noisy(clean, rng, sigma)), 0, 255).astype(np.uint8)
    file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 90))])[1]
    return clean / sigma, cv2.imdecode(file, 0).astype(np.float32) / sigma


def _example(features, observed, certainty, clean):
    estimate = features.estimate
    # The mean of PSNR counts an image's squared error in proportion to that error.
    importance = 1 / (np.mean((clean - estimate) ** 2) + 0.02)
    certainty, importance = (np.full_like(clean, plane) for plane in (certainty, importance))
    return Example(
        features.planes, estimate, observed - estimate, certainty, clean - estimate, importance
    )


def grey(photos, rng):
    crop, kind = photos.grey_crop(rng), rng.random()
    if kind < 0.04:
        clean, noisy = _compressed(crop, rng)
    else:
        clean = crop / _sigma(rng)
        noisy = _blotchy(clean, rng, 1.0) if kind < 0.1 else _noisy(clean, rng)
    return _example(potentials.grey_features(noisy), noisy, 1, clean)


def colour(photos, rng):
    if rng.random() < 0.15:  # The channels of a microscope may have nothing in common.
        first, clean = photos.grey_crop(rng), photos.grey_crop(rng) * rng.uniform(0.1, 0.8)
    else:
        image, angle = photos.colour_crop(rng), rng.uniform(0, 2 * np.pi)
        hue = np.cos(angle + 2 * np.pi / 3 * np.arange(3)) * np.sqrt(2 / 3)
        first = image.sum(axis=2) / 3**0.5
        clean = image @ hue * rng.uniform(0.7, 1.6) + first * rng.normal(0, 0.04)
    sigma = _sigma(rng)
    first, clean = first / sigma, (clean / sigma).astype(np.float32)
    guide = potentials.dct_shrinkage(_noisy(first, rng, 0.9))  # As good as the field, and quicker.
    noisy = _blotchy(clean, rng, 1.6) if rng.random() < 0.2 else _noisy(clean, rng)
    return _example(potentials.colour_features(noisy, guide), noisy, 1, clean)


def gap(photos, rng):
    clean = photos.grey_crop(rng) / float(12 * np.exp(rng.normal(0, 0.4)))
    observed = _noisy(clean, rng, rng.uniform(0, 1.5) if rng.random() < 0.15 else 0)
    known = (rng.random(clean.shape) > rng.uniform(0, 0.9) * (rng.random() < 0.7)).astype(np.uint8)
    for _ in range(rng.integers(20) if known.all() else rng.integers(2)):
        start, end = rng.integers(len(clean), size=(2, 2)).tolist()
        cv2.line(known, start, end, 0, int(rng.choice([1, 2, 3, 4, 6, 10, 18])))
    known = known.astype(np.float32)
    backdrop = gaps.Backdrop.of(gaps.cell_sums(observed * known), gaps.cell_sums(known))
    features = gaps.fill(observed, known, backdrop.behind((0, 0), clean.shape))
    return _example(features, observed, gaps.CERTAIN * known, np.where(known, observed, clean))


def batches(make, photos, rng, count=4, height=80, width=72):
    """Crops from a pool of examples, of which one is replaced for every third batch."""
    pool = [make(photos, rng) for _ in range(200)]
    while True:
        pool[rng.integers(len(pool))] = make(photos, rng)
        for _ in range(3):
            crops = []
            for index in rng.integers(len(pool), size=count):
                top, left = rng.integers(np.subtract(pool[index].clean.shape, (height, width)) + 1)
                crops.append([x[..., top : top + height, left : left + width] for x in pool[index]])
            yield Example(*(np.stack(planes, axis=-3) for planes in zip(*crops, strict=True)))
