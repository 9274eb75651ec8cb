"""Textbook models of denoising and inpainting."""

import cv2
import numpy as np

import gridcrf
from gridcrf import GaussianCRF, io
from gridcrf_apps._compare.pictures import (
    Pixels,
    check_size,
    heading,
    middle,
    read_grey,
    shrunk,
    two_valued,
)
from gridcrf_apps._compare.request import Prior, Request, Task
from gridcrf_apps._samples import sample_path

_N_LEVELS = 32
_GREY_SIZE, _GAUSSIAN_SIZE, _BINARY_SIZE = 192, 96, 512
_ADDED_SIGMA, _NOISY_SIGMA = 25, 8
_ADDED_FLIPS, _NOISY_FLIPS = 0.1, 0.01
_N_SCRATCHES = 14
_RED = np.array([255, 0, 0], np.uint8)


def denoising(kind: str | None, request: Request) -> Task:
    """Without a `kind`, a two-valued image is "binary", unless grey levels were asked about."""
    path = request.image or sample_path("horse.png" if kind == "binary" else "camera.png")
    seen, clean = read_grey(path), None
    if request.reference:
        clean, request = read_grey(request.reference, seen), request._replace(add_noise=False)
    if not request.image and request.add_noise is None:  # The samples are clean.
        request = request._replace(add_noise=True)
    if not (kind or request.labels or request.pairwise) and len(np.unique(seen)) == 2:
        kind = "binary"
    task = {"binary": _binary, "gaussian": _gaussian}.get(kind or "", _grey_levels)(
        seen, clean, request
    )
    return task._replace(title=f"{heading(path, task.crf.shape)}: {task.title}")


def inpainting(request: Request) -> Task:
    """A missing pixel costs the same at every level, so only its neighbours can decide it."""
    path, size = request.image or sample_path("camera.png"), request.size or _GREY_SIZE
    whole = read_grey(path)
    seen = shrunk(whole, size)
    if request.mask:
        marked = io.read_missing(request.mask)
        check_size(request.mask, marked.shape, whole.shape)
        if not marked.any():
            raise ValueError(f"{request.mask} marks no pixel to inpaint")
        missing = shrunk(marked.astype(np.float32), size) > 0
        clean = shrunk(read_grey(request.reference, whole), size) if request.reference else None
    else:
        missing, clean = _scratches(seen.shape, np.random.default_rng(request.seed)), seen
    levels = _levels(request)
    unary = _gaussian_costs(seen, levels, levels[1] / 4) * ~missing[..., None]
    crf = request.model(unary, Prior("truncated-linear", 2, unit=len(levels) / 16, cap=8))
    title = f"inpainting, {len(levels)} levels, {missing.mean():.0%} of pixels missing"
    shown = np.where(missing[..., None], _RED, seen[..., None])
    return Task(f"{heading(path, crf.shape)}: {title}", crf, shown, clean, levels)


def _noisy_greys(
    seen: Pixels, clean: Pixels | None, request: Request, size: int
) -> tuple[Pixels, Pixels | None, float, str]:
    """The noisy picture, the clean one if it is known, the noise's sigma, and words for it."""
    noisy: Pixels = middle(seen, size).astype(np.float32)
    sigma = (
        0.0
        if request.add_noise
        else gridcrf.restore(noisy, noise="gaussian", strength=0).sigma or 0.0
    )
    if request.add_noise or (request.add_noise is None and sigma < _NOISY_SIGMA):
        clean, sigma, origin = shrunk(seen, size), _ADDED_SIGMA, "added"
        noisy = np.random.default_rng(request.seed).normal(clean, sigma)
    else:
        clean, origin = None if clean is None else middle(clean, size), "its own"
    return noisy, clean, sigma, f"{origin} noise of sigma {sigma:.0f}"


def _gaussian(seen: Pixels, clean: Pixels | None, request: Request) -> Task:
    """An edge is weak where a blurred copy of the picture has an outline."""
    noisy, clean, sigma, noise = _noisy_greys(seen, clean, request, request.size or _GAUSSIAN_SIZE)
    sigma = max(sigma, 1)
    blurred = cv2.GaussianBlur(noisy, (0, 0), 1) / sigma
    offsets = [(0, 1), (1, 0), (1, 1), (1, -1)][: request.n_directions]
    steps = np.array([np.roll(blurred, np.negative(step), (0, 1)) - blurred for step in offsets])
    weights = request.factor * 4 / sigma**2 / (1 + (4 * steps) ** 2) ** 2
    precision = np.full(noisy.shape, sigma**-2.0)
    crf = GaussianCRF(noisy, precision, weights, connectivity=request.connectivity)
    return Task(f"Gaussian denoising, {noise}", crf, noisy.clip(0, 255).astype(np.uint8), clean)


def _grey_levels(seen: Pixels, clean: Pixels | None, request: Request) -> Task:
    noisy, clean, sigma, noise = _noisy_greys(seen, clean, request, request.size or _GREY_SIZE)
    levels = _levels(request)
    spread = max(sigma, levels[1] / 2)
    prior = Prior("truncated-linear", 0.7, unit=spread / levels[1], cap=4)
    crf = request.model(_gaussian_costs(noisy, levels, spread), prior)
    title = f"grey denoising, {len(levels)} levels, {noise}"
    return Task(title, crf, noisy.clip(0, 255).astype(np.uint8), clean, levels)


def _binary(seen: Pixels, clean: Pixels | None, request: Request) -> Task:
    size = request.size or _BINARY_SIZE
    noisy = middle(two_valued(seen), size)
    rate = (
        0.0 if request.add_noise else gridcrf.restore(noisy, noise="binary", strength=0).rate or 0.0
    )
    if request.add_noise or (request.add_noise is None and rate < _NOISY_FLIPS):
        clean, rate, origin = two_valued(shrunk(seen, size)), _ADDED_FLIPS, "flipped at random"
        noisy = clean ^ (np.random.default_rng(request.seed).random(clean.shape) < rate)
    else:
        clean = None if clean is None else middle(two_valued(clean), size)
        origin = "found to be flipped"
    odds = 1 / np.clip(rate, 1e-3, 0.4) - 1
    unary = (noisy[..., None] != np.arange(2)) * np.float32(np.log(odds))
    title = f"binary denoising, {rate:.0%} of pixels {origin}"
    return Task(title, request.model(unary, Prior("potts", 1.5)), noisy, clean)


def _levels(request: Request) -> Pixels:
    return np.linspace(0, 255, request.labels or _N_LEVELS)


def _gaussian_costs(seen: Pixels, levels: Pixels, sigma: float) -> Pixels:
    costs: Pixels = np.square((seen[..., None] - levels) / sigma, dtype=np.float32) / 2
    return costs


def _scratches(shape: tuple[int, ...], rng: np.random.Generator) -> Pixels:
    sheet = np.zeros(shape, np.uint8)
    ends = rng.integers(shape[::-1], size=(_N_SCRATCHES, 2, 2), dtype=np.int32)
    cv2.polylines(sheet, list(ends), False, (1,), max(1, min(shape) // 48))
    return sheet > 0
