"""Noisy pictures with their truth, as cameras, microscopes and scanners would make them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import i0e, i1e, ndtr

import scenes
from camera import Camera
from scenes import blur, log_uniform, resized, swell


class Source(NamedTuple):
    """An instrument pointed at a scene."""

    expose: Callable[[], np.ndarray]  # A new noisy picture, not yet clipped.
    mean: np.ndarray  # Of very many of them.
    deviation: np.ndarray | float = 0.0  # Where the noise is about Gaussian, before clipping.


class Shot(NamedTuple):
    """(H, W, C) arrays from about 0 to 255."""

    noisy: np.ndarray
    clean: np.ndarray  # What the mean of many shots would be.
    noise: np.ndarray  # A draw of the part that changes from shot to shot.
    sigma: float | None  # If it is plain white noise.


def drift(rng, size, chance):
    """A factor on the noise. It rises to the corners or one side, anywhere, or in steps."""
    if rng.random() > chance:
        return np.ones((size, size, 1), np.float32)
    rows, columns = np.indices((size, size, 1), np.float32)[:2] / size - 0.5
    angle = rng.choice([0, 0.5, 1, 1.5, rng.uniform(0, 2)]) * np.pi
    shape = [
        (rows - rng.normal(0, 0.1)) ** 2 + (columns - rng.normal(0, 0.1)) ** 2,
        rows * np.cos(angle) + columns * np.sin(angle),
        swell(rng, size, rng.integers(2, 5)),
        resized(rng.random(rng.integers(2, 4, 2), np.float32), (size, size), cv2.INTER_NEAREST),
    ][rng.choice(4, p=[0.25, 0.45, 0.18, 0.12])]
    if rng.random() < 0.4:
        shape = np.float32(shape >= np.quantile(shape, rng.uniform(0.2, 0.85)))
    shape = (shape - shape.min()) / (np.ptp(shape) + 1e-9)
    factor = 1 + (log_uniform(rng, 1.4, 10) - 1) * shape
    return np.float32(factor / factor.mean())


def _sigma(rng):
    """Mostly from 8 to 60, with enough of the rest that nothing is a surprise."""
    return rng.lognormal(np.log(22), 0.6) if rng.random() < 0.75 else log_uniform(rng, 0.7, 100)


def white(scene, rng):
    deviation = _sigma(rng) * drift(rng, len(scene), 0.3)
    if rng.random() < 0.15:
        deviation = deviation * np.float32(rng.lognormal(0, 0.35, scene.shape[2]))
    return Source(
        lambda: scene + deviation * rng.standard_normal(scene.shape, np.float32), scene, deviation
    )


def photons(scene, rng):
    """A camera chip or a photomultiplier, whose pulses vary and may trail along the scan line."""
    peak = log_uniform(rng, *[(4, 400), (0.07, 4), (400, 5000)][rng.choice(3, p=[0.74, 0.2, 0.06])])
    headroom = 1 + 3 / peak**0.5 + 3 / peak if peak < 10 or rng.random() < 0.5 else 1
    scene, gain = scene / headroom, 255 / headroom / peak * drift(rng, len(scene), 0.1) ** 2
    read = log_uniform(rng, 0.05, 3) * min(peak / 10, 1) * (rng.random() < 0.55)
    pulses = log_uniform(rng, 0.6, 8) * (rng.random() < 0.45)
    trail = rng.uniform(0.05, 0.45) * (rng.random() < 0.25)
    taps = np.float32([[trail, 1, trail * rng.choice([0, 1])]])
    taps = taps / taps.sum() if rng.random() < 0.8 else taps.T / taps.sum()
    if peak < 4 and rng.random() < 0.5:  # A photon counter.
        read, pulses, taps = 0, 0, np.ones((1, 1), np.float32)
    elif rng.random() < 0.12:  # An intensifier or a scintillator spreads each photon.
        taps = cv2.getGaussianKernel(7, rng.uniform(0.45, 1.3), cv2.CV_32F)
        taps = taps @ taps.T

    # A chip's amplifier hums, which draws streaks along the rows.
    hum = rng.uniform(0.1, 0.5) * (rng.random() < 0.2 and read > 0)
    streak = log_uniform(rng, 1.5, 30)

    def scanned(image):
        return cv2.filter2D(np.float32(image), -1, taps).reshape(image.shape)

    def expose():
        counts = rng.poisson(scene / gain)
        counts = rng.gamma(counts * pulses) / pulses if pulses else counts
        counts = counts + read * rng.standard_normal(scene.shape, np.float32)
        if hum:
            streaks = blur(rng.standard_normal(scene.shape, np.float32), streak, 0.3)
            counts += hum * np.sqrt(read**2 + np.median(scene / gain)) * streaks / streaks.std()
        return scanned(gain * counts)

    return Source(expose, scanned(scene))


def speckle(scene, rng):
    """Radar, ultrasound or a path tracer: the noise is in proportion to the brightness."""
    looks = log_uniform(rng, 1.5, 100)
    scene = scene * (scene / 255).clip(0, 1) ** rng.uniform(0, 2) / 2
    shape = (*scene.shape[:2], rng.choice([1, scene.shape[2]]))
    return Source(lambda: scene * rng.standard_gamma(looks, shape, np.float32) / looks, scene)


def magnitude(scene, rng):
    """MRI: the magnitude of a complex number with Gaussian noise, of a body in air."""
    sigma = log_uniform(rng, 3, 30)
    scene = 0.8 * scene * blur(np.float32(swell(rng, len(scene)) > rng.uniform(-1, 0.3)), 0.8)

    def expose():
        real, imaginary = sigma * rng.standard_normal((2, *scene.shape), np.float32)
        return np.hypot(scene + real, imaginary)

    x = (scene / sigma) ** 2 / 4
    return Source(expose, sigma * (np.pi / 2) ** 0.5 * ((1 + 2 * x) * i0e(x) + 2 * x * i1e(x)))


def grain(scene, rng):
    """Film, a scanner or an unknown process: any spectrum, shared among the channels or not."""
    size, channels = scene.shape[1:]
    widths = log_uniform(rng, 0.35, 1.7) * rng.lognormal(0, rng.choice([0, 0, 0.3]), 2)
    colour_width, fine = log_uniform(rng, 1, 3) if rng.random() < 0.5 else 1, rng.exponential(0.15)
    sharpening, shared = (
        rng.uniform(0, 0.9) * (rng.random() < 0.3),
        rng.choice([0, rng.random(), 1]),
    )
    tones = blur(scene.mean(axis=2, keepdims=True), 1) / 255
    response = np.exp(np.interp(tones, [0, 0.33, 0.67, 1], rng.normal(0, 0.4, 4)))
    deviation = log_uniform(rng, 2, 30) * drift(rng, size, 0.15)
    deviation = np.float32(deviation * response if rng.random() < 0.6 else deviation)
    screen = _print_screen(rng, size) if rng.random() < 0.12 else lambda: 0

    def field(count, scale):
        fresh = rng.standard_normal((size, size, count), np.float32)
        smooth = blur(fresh, *widths * scale)
        smooth -= sharpening * blur(smooth, 2 * widths[0] * scale)
        return smooth / smooth.std() + fine * fresh

    def expose():
        noise = shared**0.5 * field(1, 1) + (1 - shared) ** 0.5 * field(channels, colour_width)
        return np.float32(scene + deviation * (noise + screen()))

    return Source(expose, scene, deviation)


def _print_screen(rng, size):
    """The dots or lines of a printed picture, at a new phase for each call."""
    rows, columns = np.indices((size, size, 1), np.float32)[:2]
    angle, period = rng.uniform(0, np.pi), rng.uniform(2.3, 5.5)
    depths = rng.uniform(0.7, 3) * np.array([1, rng.random()])
    waves = [
        2 * np.pi / period * (rows * np.cos(turn) + columns * np.sin(turn))
        for turn in (angle, angle + np.pi / 2)
    ]
    return lambda: sum(
        depth * np.sin(wave + 6 * swell(rng, size, 3))
        for depth, wave in zip(depths, waves, strict=True)
    )


def camera(scene, rng):
    is_grey = scene.shape[2] == 1
    device = Camera(scene.repeat(3 if is_grey else 1, 2), drift(rng, len(scene), 0.2) ** 0.4, rng)

    def developed(picture):
        return picture.mean(axis=2, keepdims=True) if is_grey else picture

    # Clipping and the tone curve bias the noise. One more shot shows by how much.
    ideal = device.shoot()
    mean = ideal + blur(device.shoot(rng) - ideal, 5)
    return Source(lambda: developed(device.shoot(rng)), developed(mean))


def phone(photos, rng, size):
    """A real photo from SIDD. Its noise may be weakened, and it may be reduced or compressed."""
    zoom = rng.uniform(0.8, 1) if rng.random() < 0.1 and size <= 204 else 1
    pair = np.split(photos.real_pair(rng, int(size / zoom)), 2, axis=2)
    noisy, clean = (resized(each, (size, size), cv2.INTER_AREA) for each in pair)
    if rng.random() < 0.3:
        noisy = clean + log_uniform(rng, 0.2, 1) * (noisy - clean)
    noisy = np.rint(noisy)
    if rng.random() < 0.2:
        noisy = _as_jpeg(noisy, int(rng.integers(75, 97)), 0x221111)
    return Shot(noisy, clean, noisy - clean, None)


def spotless(scene, _):
    return Source(lambda: scene, scene)


def shoot(instrument, scenery, rng, size, *, colour):
    """Point an instrument at `scenery(size)`, and save the picture as people do."""
    zoom = 1.0
    if rng.random() < (0.22 if instrument in (camera, grain) else 0.1):
        zoom = rng.choice([rng.uniform(0.5, 0.9), rng.uniform(1.1, 3), 2])
    scene = scenery(2 * int(np.ceil(size / zoom / 2)) if zoom != 1 else size)
    if rng.random() < {speckle: 0.5, photons: 0.04, white: 0.03, spotless: 0.02}.get(instrument, 0):
        scene = scenes.with_lamps(scene, rng)
    source = instrument(scene if colour else scene.mean(axis=2, keepdims=True), rng)
    quality = None
    if rng.random() < {camera: 0.65, grain: 0.35, spotless: 0.4}.get(instrument, 0.12):
        quality = int(rng.choice([rng.integers(50, 90), 75, rng.integers(88, 99)]))
    # A photo is often saved twice: by the camera, and after it has been cropped.
    first_quality = int(rng.integers(88, 99)) if quality and rng.random() < 0.3 else None
    shift = rng.integers(16, size=2)
    is_bytes = quality or instrument is camera or rng.random() < 0.5
    is_bytes, quality = (is_bytes, quality) if scene.max() < 500 else (False, None)
    first_quality = first_quality if quality else None
    method = rng.choice([cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4])
    method = cv2.INTER_AREA if zoom < 1 else method
    sampling = rng.choice([0x221111, 0x221111, 0x211111, 0x111111])  # 4:2:0, 4:2:2, 4:4:4

    def saved(picture):
        picture = picture.clip(0, 255) if is_bytes else picture
        picture = resized(picture, (size, size), method)
        picture = np.rint(picture.clip(0, 255)) if is_bytes else picture
        if first_quality:
            picture = np.pad(picture, [(shift[0], 0), (shift[1], 0), (0, 0)], "symmetric")
            picture = _as_jpeg(picture, first_quality, 0x211111)[shift[0] :, shift[1] :]
        return _as_jpeg(picture, quality, sampling) if quality else picture

    draws = source.expose(), source.expose()
    noisy, other = map(saved, draws)
    mean = source.mean
    if is_bytes and instrument is photons:
        # Few photons make a skewed noise, which 8 bits would cut short.
        mean = mean + blur(draws[1].clip(0, 255) - draws[1], 1.5)
    elif is_bytes and np.any(source.deviation):
        mean = _clipped_mean(mean, source.deviation)
    clean = resized(np.float32(mean), (size, size), method)
    if quality and colour and instrument is camera:
        clean = _with_coarse_colour(clean, sampling)
    is_plain = instrument is white and zoom == 1 and not quality
    noise = (draws[0] - draws[1] if is_plain else noisy - other) / 2**0.5
    is_even = is_plain and np.ptp(source.deviation) == 0
    return Shot(noisy, clean, noise, float(np.mean(source.deviation)) if is_even else None)


def _clipped_mean(mean, deviation):
    def lift(distance):
        t = -distance / deviation
        return deviation * (t * ndtr(t) + np.exp(-t * t / 2) / (2 * np.pi) ** 0.5)

    return mean + lift(mean) - lift(255 - mean)


def _with_coarse_colour(picture, sampling):
    """What is left of the colour in the mean of many JPEGs."""
    luma = cv2.transform(picture, np.float32([[0.299, 0.587, 0.114]]))[..., None]
    shape = len(picture) // (sampling >> 16 & 15), len(picture) // (sampling >> 20)
    coarse = resized(picture - luma, shape, cv2.INTER_AREA)
    return luma + resized(coarse, picture.shape[:2], cv2.INTER_LINEAR)


def _as_jpeg(picture, quality, sampling):
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, int(sampling)]
    file = cv2.imencode(".jpg", np.uint8(picture[..., ::-1]), settings)[1]
    return np.float32(np.atleast_3d(cv2.imdecode(file, cv2.IMREAD_UNCHANGED))[..., ::-1])


def random_shot(photos, rng, size, shares, *, colour):
    """`shares` gives the chance of each instrument."""
    instrument = rng.choice(list(shares), p=list(shares.values()))
    if instrument is phone:
        return phone(photos, rng, size)
    soft, grainy, calm = {
        camera: (0.85, 0, 0.75),
        white: (0.2, 0.2 if colour else 0.08, 0),
        photons: (0.4, 0.04, 0.3),
        spotless: (0.08 if colour else 0.3, 0.1, 0),
    }.get(instrument, (0.45, 0, 0.3))
    specimens = 0 if colour else {photons: 0.7, camera: 0}.get(instrument, 0.05)
    textures, drawings = (0.25, 0.25) if instrument is spotless else (0.04, 0.03)
    sceneries = {
        lambda side: photos.specimen(rng, side): specimens,
        lambda side: photos.texture(rng, side): textures,
        lambda side: scenes.drawing(rng, side): drawings,
        lambda side: scenes.plain(rng, side): 0.02,
        lambda side: photos.still_life(rng, side): 0.14 * (instrument is camera),
        lambda side: photos.at_full_size(rng, side): 0.14 * (instrument is camera),
    }
    photo = partial(photos.photo, rng, colour=colour, soft=soft, grainy=grainy, calm=calm)
    sceneries[photo] = 1 - sum(sceneries.values())
    scenery = rng.choice(list(sceneries), p=list(sceneries.values()))
    shot = shoot(instrument, scenery, rng, size, colour=colour)
    return _with_dead_margin(shot, rng) if rng.random() < 0.07 else shot


def _with_dead_margin(shot, rng):
    """Black bars, or a scan's white margin."""
    rows, columns = np.indices(shot.noisy.shape[:2])[..., None] / len(shot.noisy) - 0.5
    reach = [np.abs(rows), np.maximum(abs(rows), abs(columns)), np.hypot(rows, columns)]
    is_dead, value = reach[rng.integers(3)] > rng.uniform(0.2, 0.48), rng.choice([0, 255])
    noisy, clean = (np.where(is_dead, np.float32(value), x) for x in (shot.noisy, shot.clean))
    return Shot(noisy, clean, shot.noise * ~is_dead, shot.sigma)


def planes_of(image):
    return np.ascontiguousarray(np.moveaxis(image, 2, 0), np.float32)
