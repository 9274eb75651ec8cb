"""Draw the picture of docs/denoising.md: the figure that `gridcrf denoise --figure` writes."""

import contextlib
import tempfile
from pathlib import Path

from PIL import Image

from gridcrf_apps import sample_path
from gridcrf_apps.cli import main

HERE = Path(__file__).resolve().parent
noisy, clean = (str(sample_path(name)) for name in ("chelsea_high_iso.jpg", "chelsea.png"))

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    assert main(["denoise", noisy, "-o", "a.png", "--reference", clean, "--figure", "b.png"]) == 0
    Image.open("b.png").convert("RGB").save(HERE / "denoising.jpg", quality=90)
