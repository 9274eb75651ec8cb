"""Two choices that `gridcrf.io` makes: at which stage a raw file is denoised, and how a map fits.

    python benchmarks/files.py DATA [raw] [letterbox]

DATA holds `kodak24`, and `grabcut`, `coco_objects` and `msrc`, as docs/benchmarks.md describes.
"""

import tempfile
from collections import Counter
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import rawpy
import tifffile
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import gridcrf
from common import print_table, run_sections
from gridcrf import io

BLACK, WHITE = 512, 16383
GAINS = np.array([2.0, 1.0, 1.6])  # The white balance.
# A typical camera's response to sRGB's primaries. Its rows sum to 1.
CAMERA = np.array([[0.70, 0.25, 0.05], [0.10, 0.75, 0.15], [0.03, 0.27, 0.70]])
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
)


def to_linear(values):
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def to_srgb(values):
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * abs(values) ** (1 / 2.4) - 0.055)


def mosaic_of(photo):
    """What an RGGB sensor would see, from 0 to 1, at half the photo's exposure."""
    colours = 0.5 * to_linear(photo / 255) @ CAMERA.T / GAINS
    filters = np.tile([[0, 1], [1, 2]], np.array(photo.shape[:2]) // 2)
    return np.take_along_axis(colours, filters[..., None], axis=2)[..., 0]


def develop(counts, gamma=(2.4, 12.92)):
    """Through a DNG and LibRaw, with the settings of `gridcrf.io`. From 0 to 1."""

    def fractions(numbers):
        return [part for number in np.ravel(numbers) for part in (round(number * 1e4), 10_000)]

    tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50706, "B", 4, (1, 4, 0, 0))]
    tags += [(50714, "H", 1, BLACK), (50717, "H", 1, WHITE), (50728, 5, 3, fractions(1 / GAINS))]
    tags += [(50721, 10, 9, fractions(CAMERA @ XYZ_TO_SRGB / GAINS[:, None])), (50778, "H", 1, 21)]
    stream, stored = BytesIO(), np.uint16(np.round(counts).clip(0, WHITE))
    tifffile.imwrite(stream, stored, photometric="cfa", extratags=tags, metadata=None)
    with rawpy.imread(BytesIO(stream.getvalue())) as file:
        settings = {"use_camera_wb": True, "no_auto_bright": True, "output_bps": 16}
        return file.postprocess(gamma=gamma, **settings) / np.float32(65535)


def raw(data: Path) -> None:
    """PSNR against the developed clean mosaic, on 256x256 crops of Kodak 1 to 4."""
    stages = {
        "not denoised": develop,
        "the mosaic": lambda counts: develop(gridcrf.denoise(counts)),
        "linear RGB": lambda counts: to_srgb(gridcrf.denoise(develop(counts, (1, 1)))),
        "sRGB": lambda counts: gridcrf.denoise(develop(counts)),
    }
    photos = [
        np.asarray(Image.open(path))[120:376, 120:376]
        for path in sorted(data.glob("kodak24/*"))[:4]
    ]

    def row(electrons):
        rng, scores = np.random.default_rng(0), []
        for light in map(mosaic_of, photos):
            seen = (rng.poisson(light * electrons) + rng.normal(0, 2, light.shape)) / electrons
            clean, noisy = (np.float32(BLACK + (WHITE - BLACK) * x) for x in (light, seen))
            results = (stage(noisy).clip(0, 1) for stage in stages.values())
            scores.append(
                [peak_signal_noise_ratio(develop(clean), x, data_range=1) for x in results]
            )
        return [electrons, *(f"{score:.2f}" for score in np.mean(scores, axis=0))]

    print_table(["Electrons at white", *stages], map(row, (4000, 500)))


def letterbox(data: Path) -> None:
    """How often one rough 64x64 map, stretched or letterboxed, is read rightly with no flag."""

    def row(name):
        masks = next(data.glob(f"{name}/[gml]*"))
        pairs = zip(sorted(data.glob(f"{name}/images/*")), sorted(masks.iterdir()), strict=True)
        outcomes, rng = Counter(), np.random.default_rng(0)
        for photo, truth in list(pairs)[:40]:
            image, labels = io.read(photo), np.atleast_3d(Image.open(truth))[..., 0]
            labels = labels if name == "msrc" else np.uint8(labels > labels.max() // 2)
            size = np.round(np.multiply(labels.shape, 64 / max(labels.shape))).astype(int)
            for (height, width), before in [((64, 64), 0), (size, 0.5), (size, 0)]:
                small = cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
                rough = np.roll(cv2.medianBlur(small, 5), rng.integers(-1, 2, 2), (0, 1))
                if size.min() < 58 and rough.any():
                    outcomes[outcome(image, rough, before)] += 1
        return name, outcomes["right"], outcomes["asks"], outcomes["wrong"]

    print_table(
        ["Photos", "Right", "Asks for --fit", "Wrong"],
        map(row, ("grabcut", "coco_objects", "msrc")),
    )


def outcome(image, content, share_before):
    bars = [
        (int(n * share_before), n - int(n * share_before)) for n in 64 - np.array(content.shape)
    ]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "map.npy"), np.pad(content, bars))
        try:
            found = io.read_prediction(path, image, form="mask").values
        except ValueError:
            return "asks"
    return "right" if np.array_equal(found, content) else "wrong"


if __name__ == "__main__":
    run_sections(__doc__, [raw, letterbox])
