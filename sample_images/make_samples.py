"""Make the sample pictures from scikit-image's data: ``python sample_images/make_samples.py``."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

SIGMA = 25
FLIPPED_SHARE = 0.1


def with_gaussian_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(image, SIGMA).round().clip(0, 255).astype(np.uint8)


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


if __name__ == "__main__":
    main()
