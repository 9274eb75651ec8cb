"""Make the sample pictures from scikit-image's data.

PYTHONPATH=training python sample_images/make_samples.py
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline
from scipy.ndimage import distance_transform_edt
from skimage import data

from camera import Camera
from gridcrf.io import write_mask

SIGMA = 25
FLIPPED_SHARE = 0.1

# Model-labelled: (class, radius, (x, y) points on a curve). 1 is the cup and saucer, 2 the table.
COFFEE_STROKES = [
    (1, 3, [(235, 50), (205, 85), (250, 140), (320, 150), (370, 100), (345, 52)]),
    (1, 3, [(150, 115), (105, 170), (96, 235), (145, 318), (235, 364), (330, 365)]),
    (1, 3, [(400, 330), (455, 260), (452, 190), (417, 130), (410, 82)]),
    (1, 3, [(225, 265), (300, 240), (365, 280)]),
    (2, 3, [(30, 30), (70, 95), (40, 190), (45, 290), (100, 345), (165, 385)]),
    (2, 3, [(130, 60), (175, 30), (215, 10)]),
    (2, 3, [(400, 25), (480, 70), (530, 170), (520, 290), (440, 372)]),
]
# Model-labelled: curves through (x, y) points, around the saucer, the rim and the spoon's handle.
COFFEE_OUTLINES = [
    [(183, 69), (140, 94), (103, 131), (81, 178), (77, 225), (93, 278), (135, 332), (200, 372),
     (280, 389), (355, 378), (420, 343), (464, 290), (480, 228), (469, 174), (444, 133), (415, 106),
     (300, 60), (183, 69)],
    [(288, 18), (235, 27), (193, 57), (173, 105), (200, 170), (300, 200), (385, 175), (408, 115),
     (391, 66), (345, 30), (288, 18)],
    [(398, 71), (412, 67), (424, 76), (419, 97), (409, 130), (395, 110), (398, 71)],
]  # fmt: skip
UNSURE_PIXELS = 2


def with_gaussian_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(image, SIGMA).round().clip(0, 255).astype(np.uint8)


def at_high_iso(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Through a simulated camera that smooths the colours a little and sharpens the rest."""
    camera = Camera(
        np.float32(image), np.ones((1, 1, 1), np.float32), rng, exposure=1, electron=3e-3
    )
    camera.demosaicing, camera.chroma_blur, camera.chroma_left = "directional", 1.0, 0
    camera.coring = camera.softness = camera.banding = 0
    camera.sharpening = 0.3
    return camera.shoot(rng).round().astype(np.uint8)


def strokes(shape: tuple[int, ...], lines: list) -> np.ndarray:
    sheet = Image.new("L", (shape[1], shape[0]))
    for label, radius, points in lines:
        curve = CubicSpline(np.linspace(0, 1, len(points)), points)
        for centre in curve(np.linspace(0, 1, 1000)).round().tolist():
            ImageDraw.Draw(sheet).circle(centre, radius, label)
    return np.asarray(sheet)


def truth(shape: tuple[int, ...], outlines: list) -> np.ndarray:
    """1 inside the outlines, 2 outside, and 0 where they are too near to be trusted."""
    sheet = Image.new("1", (shape[1], shape[0]))
    for points in outlines:
        along = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
        curve = CubicSpline(along / along[-1], points, bc_type="periodic")
        ImageDraw.Draw(sheet).polygon(curve(np.linspace(0, 1, 1000)).ravel().tolist(), 1)
    inside, outside = (
        distance_transform_edt(region) > UNSURE_PIXELS
        for region in (np.asarray(sheet), ~np.asarray(sheet))
    )
    return np.uint8(inside + 2 * outside)


def main() -> None:
    rng = np.random.default_rng(0)
    horse = data.horse()
    flipped = horse ^ (rng.random(horse.shape) < FLIPPED_SHARE)
    samples = {
        "camera": data.camera(),
        "camera_noisy": with_gaussian_noise(data.camera(), rng),
        "chelsea": data.chelsea(),
        "chelsea_noisy": with_gaussian_noise(data.chelsea(), rng),
        "horse": horse * np.uint8(255),
        "horse_noisy": flipped * np.uint8(255),
        "coffee": data.coffee(),
    }
    for name, pixels in samples.items():
        Image.fromarray(pixels).save(Path(__file__).with_name(f"{name}.png"), optimize=True)
    photo = Image.fromarray(at_high_iso(data.chelsea(), np.random.default_rng(0)))
    photo.save(Path(__file__).with_name("chelsea_high_iso.jpg"), quality=92)
    coffee_strokes = strokes(data.coffee().shape, COFFEE_STROKES)
    write_mask(Path(__file__).with_name("coffee_strokes.png"), coffee_strokes)
    coffee_truth = truth(data.coffee().shape, COFFEE_OUTLINES)
    write_mask(Path(__file__).with_name("coffee_truth.png"), coffee_truth)


if __name__ == "__main__":
    main()
