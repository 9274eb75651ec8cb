"""Clean pictures to train on: photos, and made-up kinds that the photos lack.

A scene is (size, size, 3) float32, from 0 to 255.
"""

import functools
import string
from pathlib import Path

import cv2
import numpy as np

_KINDS = "noisy", "mean"


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blur(image, width, height=None):
    """Keeps a channel axis of length 1, which OpenCV drops."""
    return cv2.GaussianBlur(image, (0, 0), width, sigmaY=height or width).reshape(image.shape)


def resized(image, shape, method):
    return cv2.resize(image, shape[::-1], interpolation=method).reshape(*shape, -1)


def swell(rng, size, waves=4):
    """A smooth random surface, of deviation about 1."""
    return resized(rng.standard_normal((waves, waves), np.float32), (size, size), cv2.INTER_CUBIC)


def sidd_files(data, *, held_out):
    """The noisy crops of SIDD, named photo_crop. Every fifth photo is held out of training."""
    files = sorted(data.glob("real_noise/sidd/noisy/*.png"))
    photos = [int(file.stem.split("_")[0]) for file in files]
    left_out = sorted(set(photos))[2::5]
    return [f for f, photo in zip(files, photos, strict=True) if (photo in left_out) == held_out]


class Scenes:
    """From bsds_train, train400 and Kodak 13-24, reduced to hide their own grain and blocks."""

    def __init__(self, data: Path):
        def read(files, zoom):
            images = (cv2.imread(str(file)).astype(np.float32) for file in sorted(files))
            return [cv2.resize(x, None, None, zoom, zoom, cv2.INTER_AREA) for x in images]

        kodak = [data / f"kodak24/kodim{number}.png" for number in range(13, 25)]
        self.colour = read(data.glob("bsds_train/*.jpg"), 0.5) + 2 * read(kodak, 0.7)
        self.grey = read(data.glob("train400/*.png"), 1)
        self.grainy = read(kodak, 1)
        self.real_pairs = [
            np.dstack(
                [cv2.imread(str(file.parents[1] / kind / file.name))[..., ::-1] for kind in _KINDS]
            )
            for file in sidd_files(data, held_out=False)
        ]

    def real_pair(self, rng, size):
        """A crop of a noisy phone photo, with its truth as three more channels."""
        return np.float32(_crop(_any(self.real_pairs, rng), size, rng))

    def photo(self, rng, size, *, colour, soft=0.3, grainy=0.0, calm=0.0):
        """A share `soft` of them is enlarged, as a camera's own pixels are softer than these.

        A share `calm` loses its faint texture, which would look like blotches once it is enlarged.
        """
        sources = self.colour if colour or rng.random() < 0.3 else self.grey
        sources = self.grainy if rng.random() < grainy else sources
        image = _any(sources, rng)
        zoom = log_uniform(rng, 1.1, 6) if rng.random() < soft else 1
        image = _crop(image, int(np.ceil(size / zoom)), rng)
        if rng.random() < calm:
            image = _calmed(image, rng)
        if zoom > 1:
            image = resized(image, (size, size), cv2.INTER_LANCZOS4)
        for chance, addition in (0.1, _with_stripes), (0.15, _with_signs), (0.04, _with_stars):
            if rng.random() < chance:
                image = addition(image, rng)
        if rng.random() < 0.12:  # Blown highlights.
            image = image * (255 / (np.quantile(image, rng.uniform(0.55, 0.97)) + 20) + 0.15)
        image = np.float32(image)
        return _recoloured(image, rng) if rng.random() < 0.5 else image.clip(0, 255)

    def at_full_size(self, rng, size):
        """The truth of a phone photo: a real scene, with a real camera's share of plain areas."""
        return _recoloured(self.real_pair(rng, size)[..., 3:], rng)

    def still_life(self, rng, size):
        """Smooth, overlapping things, some out of focus: dead leaves (Lee et al. 2001)."""
        image = self.photo(rng, size, colour=True, soft=1, calm=1)
        for _ in range(int(log_uniform(rng, 2, 25))):
            outline, style = np.zeros((size, size), np.uint8), cv2.LINE_AA
            sides = log_uniform(rng, 10, 2 * size), log_uniform(rng, 3, size)
            frame = rng.uniform(0, size, 2), sides, rng.uniform(0, 180)
            if rng.random() < 0.5:
                cv2.ellipse(outline, frame, 255, -1, style)
            else:
                cv2.fillConvexPoly(outline, np.int32(cv2.boxPoints(frame)), 255, style)
            alpha = blur(np.float32(outline[..., None]) / 255, log_uniform(rng, 0.6, 4))
            paint = _any(self.colour, rng).reshape(-1, 3)
            shading = np.exp(rng.uniform(0, 0.2) * swell(rng, size, rng.integers(2, 6)))
            image += alpha * (np.float32(_any(paint, rng) * shading) - image)
        return image.clip(0, 255)

    def texture(self, rng, size):
        """Grass, gravel or bark with no plain area, which is easily taken for noise."""
        return _recoloured(_crop(_any(self._busiest_patches, rng), size, rng), rng)

    @functools.cached_property
    def _busiest_patches(self):
        def calmest_part(patch):
            detail = (patch - blur(patch, 1.5))[..., 1] ** 2
            return np.quantile(resized(detail, (6, 6), cv2.INTER_AREA), 0.1)

        patches = [
            image[top : top + 72, left : left + 72]
            for image in self.colour + self.grey
            for top in range(0, image.shape[0] - 71, 44)
            for left in range(0, image.shape[1] - 71, 54)
        ]
        return sorted(patches, key=calmest_part)[-len(patches) // 5 :]

    def specimen(self, rng, size):
        """A fluorescent one: fibres, blobs or membranes on a dark ground, seen through a lens."""
        photo = self.photo(rng, size, colour=False, soft=0.6, calm=0.8)
        photo = photo.mean(axis=2, keepdims=True) / 255
        parts = [
            lambda: photo ** rng.uniform(1.5, 4),
            lambda: np.maximum(photo - blur(photo, rng.uniform(2, 8)), 0) + 0.1 * photo**3,
            lambda: _cells(rng, size) * (0.2 + photo),
            lambda: _membranes(rng, size) * (0.2 + photo),
            lambda: _bundles(rng, size) * (0.2 + photo),
        ]
        layers = (
            parts[n]() for n in rng.choice(5, rng.integers(1, 3), p=[0.2, 0.2, 0.3, 0.15, 0.15])
        )
        light = sum(rng.lognormal(0, 0.6) * x / (x.mean() + 1e-6) for x in layers)
        # Light from other depths, and the specimen's own fine unevenness.
        light = light + rng.uniform(0, 1.2) * blur(light, rng.uniform(3, 10))
        unevenness = max(rng.uniform(-0.25, 0.4), 0)
        light = light * np.exp(unevenness * swell(rng, size, size // rng.integers(2, 7)))
        if rng.random() < 0.5:
            light = light * np.clip(swell(rng, size, 6) * 3 + rng.normal(1), 0.02, 1)
        light = blur(light, log_uniform(rng, 0.6, 2.6))
        light = light / (light.max() + 1e-6) + log_uniform(rng, 1e-3, 0.1)
        return np.repeat(light * (255 / light.max()), 3, axis=2)


def drawing(rng, size):
    """A diagram, a page or a screenshot."""
    ground = rng.uniform(0, 255, 3) if rng.random() < 0.5 else np.full(3, rng.choice([30, 255]))
    image = np.full((size, size, 3), ground, np.float32)
    if rng.random() < 0.25:
        image += rng.uniform(5, 40) * swell(rng, size, 2)
    is_patterned = rng.random() < 0.5
    if is_patterned:
        image += _pattern(rng, size) * (np.float32(rng.uniform(0, 255, rng.choice([1, 3]))) - image)
    for _ in range(rng.integers(2) if is_patterned else rng.integers(1, 5)):
        image = _with_signs(image, rng, sharp=True)
    return image.clip(0, 255)


def plain(rng, size):
    """A wall or a sky."""
    shading = rng.choice([0, 10, 40]) * swell(rng, size, rng.integers(2, 5))
    return np.float32(rng.uniform(30, 220, 3) + shading).clip(0, 255)


def _pattern(rng, size):
    """Squares, a grid, stripes, dots or a mosaic of random tiles, from 0 to 1."""
    rows, columns = np.indices((size, size, 1), np.float32)[:2] + rng.integers(50)
    angle = rng.choice([0, 0, rng.uniform(0, np.pi)])
    period, width = int(log_uniform(rng, 4, 70)), rng.uniform(0.05, 0.5)
    u = (rows * np.cos(angle) + columns * np.sin(angle)) / period
    v = (columns * np.cos(angle) - rows * np.sin(angle)) / period
    tiles = rng.random((64, 64)) if rng.random() < 0.5 else rng.integers(2, size=(64, 64))
    pattern = [
        (u % 1 < 0.5) ^ (v % 1 < 0.5),
        (u % 1 < width) | (v % 1 < width),
        u % 1 < width,
        np.hypot(u % 1 - 0.5, v % 1 - 0.5) < width,
        tiles[np.int32(np.floor(u)) % 64, np.int32(np.floor(v)) % 64],
    ][rng.integers(5)]
    return blur(np.float32(pattern), rng.choice([0.1, rng.uniform(0.4, 1.2)]))


def _crop(image, size, rng):
    short = [(0, max(size - length, 0)) for length in image.shape[:2]]
    image = np.pad(image, [*short, (0, 0)], "symmetric")
    top, left = rng.integers(np.array(image.shape[:2]) - size + 1)
    image = np.rot90(image[top : top + size, left : left + size], rng.integers(4))
    return np.ascontiguousarray(image[:: rng.choice([-1, 1])])


def _any(items, rng):
    return items[rng.integers(len(items))]


def _calmed(image, rng):
    """Without the detail that is fainter than some threshold, by a local Wiener filter."""
    width, threshold = log_uniform(rng, 1.5, 5), log_uniform(rng, 2, 12)
    detail = image - blur(image, width)
    grey = detail.mean(axis=2, keepdims=True)
    for part in grey, detail - grey:
        power = blur(np.mean(part**2, axis=2, keepdims=True), width / 2)
        image = image - part * (threshold**2 / (power + threshold**2))
    return image


def _recoloured(image, rng):
    grey = image.mean(axis=2, keepdims=True)
    image = grey + log_uniform(rng, 0.6, 2) * (image[..., rng.permutation(3)] - grey)
    gains = np.float32(np.exp(rng.normal(0, 0.1, 3)) * rng.uniform(0.7, 1.15))
    return 255 * (image * gains / 255).clip(0, 1) ** log_uniform(rng, 0.7, 1.6)


def _with_stripes(image, rng):
    """Cloth, fences and fingerprints: wavy stripes on part of the image."""
    size = len(image)
    rows, columns = np.indices((size, size, 1), np.float32)[:2]
    angle, period = rng.uniform(0, np.pi), log_uniform(rng, 2.5, 12)
    across = rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(1, 10) * swell(rng, size)
    wave = np.tanh(rng.uniform(0.5, 2) * np.sin(2 * np.pi * across / period))
    smooth = blur(image, 2)
    striped = (image + 2 * smooth) / 3 + rng.uniform(5, 40) * wave * (1 + 0.3 * swell(rng, size))
    region = smooth.mean(axis=2, keepdims=True) + 20 * swell(rng, size)
    share = np.clip((region - np.median(region)) * rng.choice([-0.3, 0.3]) + 0.5, 0, 1)
    return np.float32(image + share * (striped - image))


def _with_signs(image, rng, sharp=False):
    """Plain shapes, lines and writing."""
    size = len(image)
    paint = np.zeros((size, size, 4), np.uint8)
    style = cv2.LINE_8 if sharp and rng.random() < 0.3 else cv2.LINE_AA

    def ink():
        return [*np.resize(rng.integers(256, size=rng.choice([1, 3])), 3).tolist(), 255]

    for _ in range(rng.integers(6)):
        a, b = rng.integers(-20, size + 20, size=(2, 2)).tolist()
        cv2.circle(paint, a, int(rng.integers(3, size // 4 + 4)), ink(), -1, style)
        cv2.rectangle(paint, a, b, ink(), int(rng.choice([-1, 1, 2])))
        cv2.line(paint, rng.integers(size, size=2).tolist(), b, ink(), 1, style)
    if rng.random() < 0.7:
        scale, colour, letters = (
            log_uniform(rng, 0.3, 1.2),
            ink(),
            list(string.printable[:80] + " "),
        )
        left, top, bottom = rng.integers(-size, size // 2), *np.sort(rng.integers(size, size=2))
        for line in range(top, bottom + size // 4, int(32 * scale) + 2):
            text = "".join(rng.choice(letters, 70))
            cv2.putText(paint, text, (left, line), 0, scale, colour, 1, style)
    paint = paint.astype(np.float32)
    if not sharp:
        paint = blur(paint, log_uniform(rng, 0.4, 2.5)) * rng.uniform(0.5, 1)
    return image * (1 - paint[..., 3:] / 255) + paint[..., :3]


def _with_stars(image, rng):
    points = np.zeros((*image.shape[:2], 1), np.float32)
    count, width = rng.integers(10, 150), rng.uniform(0.6, 1.5)
    points[*rng.integers(len(image), size=(2, count)), 0] = rng.exponential(400 * width**2, count)
    return image * rng.uniform(0.1, 0.7) + blur(points, width)


def with_lamps(image, rng):
    """A few lamps, stars or radar targets, which are far brighter than white."""
    lamps, size = np.zeros((*image.shape[:2], 1), np.float32), len(image)
    brightness, radius = 255 * log_uniform(rng, 4, 1000), log_uniform(rng, 1, 25)
    for centre in rng.integers(size, size=(rng.integers(1, 6), 2)).tolist():
        cv2.circle(lamps, centre, int(radius * rng.uniform(0.6, 1.4)), rng.uniform(0.5, 1), -1)
    return image + brightness * blur(lamps, log_uniform(rng, 0.2, 2))


def _cells(rng, size):
    light = np.zeros((size, size, 1), np.float32)
    fibres, radius = rng.random() < 0.6, log_uniform(rng, 1, 25)
    for _ in range(int(log_uniform(rng, 5, 150) * (size / 160) ** 2) + 1):
        layer, start = np.zeros((size, size), np.uint8), rng.integers(size, size=2)
        if fibres:
            angles = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.15, rng.integers(3, 30)))
            path = start + 6 * np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T
            cv2.polylines(layer, [np.int32(path * 16)], False, 255, 1, cv2.LINE_AA, 4)
        else:
            axes = np.int32(radius * rng.uniform(0.6, 1.4, 2)).tolist()
            outline = int(rng.choice([-1, -1, 2]))
            cv2.ellipse(layer, start.tolist(), axes, rng.uniform(0, 180), 0, 360, 255, outline)
        light[..., 0] += layer * np.float32(rng.lognormal(0, 0.6))
    return light


def _warped(image, rng, depth):
    size = len(image)
    rows, columns = np.indices((size, size), np.float32)
    across, down = (
        x + depth * swell(rng, size, rng.integers(3, 9))[..., 0] for x in (columns, rows)
    )
    return cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)[
        ..., None
    ]


def _membranes(rng, size):
    """The walls of a tissue's cells, of which some are stained more than others."""
    width = log_uniform(rng, 9, 50)
    seeds = np.uint8(rng.random((size, size)) > 1 / width**2)
    cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)[1]
    stains = np.float32(rng.lognormal(0, 0.5, cells.max() + 1))[cells]
    walls = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    return _warped(stains * (walls + np.float32(rng.uniform(0, 0.15))), rng, 3)


def _bundles(rng, size):
    """Fibres that lie side by side."""
    streaks = blur(rng.standard_normal((size, size), np.float32), 0.7, rng.uniform(3, 15))
    turn = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(0, 180), 1)
    streaks = cv2.warpAffine(
        streaks / streaks.std(), turn, (size, size), borderMode=cv2.BORDER_REFLECT
    )
    return _warped(np.exp(rng.uniform(0.2, 0.9) * streaks), rng, rng.uniform(2, 10))
