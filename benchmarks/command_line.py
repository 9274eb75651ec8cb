"""The wait at the shell: time and peak memory of whole processes, on small and large files.

python benchmarks/command_line.py [waiting] [large]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import print_table
from gridcrf_apps import sample_path

# Made in a process of its own: on Linux, a child's peak memory starts from its parent's.
MAKE_PHOTO = """
import sys, cv2, numpy as np
source, target, width, height, dtype = sys.argv[1:]
white = np.iinfo(dtype).max
photo = cv2.resize(cv2.imread(source), (int(width), int(height))) * np.float32(white / 255)
photo += np.random.default_rng(0).standard_normal(photo.shape, np.float32) * (white / 17)
cv2.imwrite(target, photo.clip(0, white).astype(dtype))
"""
PEER = """
import sys, numpy as np
from PIL import Image
from skimage.restoration import denoise_nl_means, estimate_sigma
noisy = np.asarray(Image.open(sys.argv[1])) / 255
sigma = estimate_sigma(noisy)
clean = denoise_nl_means(noisy, 5, 6, 0.6 * sigma, sigma=sigma)
Image.fromarray(np.uint8(clean.clip(0, 1) * 255 + 0.5)).save(sys.argv[2])
"""
PHOTOS = [(3000, 2000, "uint8", "jpg"), (6000, 4000, "uint8", "jpg"), (6000, 4000, "uint16", "tif")]


def measure(*arguments: object, cache: str | None = None) -> tuple[float, float]:
    """The seconds and the peak MiB of one run of Python."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def gridcrf(*arguments: object, cache: str | None = None) -> tuple[float, float]:
    return measure("-m", "gridcrf_apps", *arguments, "--overwrite", cache=cache)


def waiting(folder: Path) -> None:
    """The least of 5 turns. A first run, which starts with an empty cache, is timed once."""
    noisy, out = sample_path("camera_noisy.png"), folder / "out.png"

    def first(*arguments: object) -> float:
        return gridcrf(*arguments, cache=tempfile.mkdtemp(dir=folder))[0]

    turns = [
        (measure("-c", PEER, noisy, out), gridcrf("denoise", noisy, "-o", out)) for _ in range(5)
    ]
    peer, later = (min(each)[0] for each in zip(*turns, strict=True))
    seconds = {
        "scikit-image's non-local means": peer,
        "`gridcrf denoise`, first run": first("denoise", noisy, "-o", out),
        "every later run": later,
        "`gridcrf compare`, first run": first("compare", "-o", out),
    }
    rows = ([name, f"{each:.2f}", f"{each / peer:.2f}x"] for name, each in seconds.items())
    print_table(["512x512", "s", "of the first row's time"], rows)


def large(folder: Path) -> None:
    def rows() -> Iterator[tuple[str, float, float]]:
        gridcrf("denoise", sample_path("chelsea_noisy.png"), "-o", folder / "warm.png")
        for width, height, dtype, suffix in PHOTOS:
            photo = folder / f"photo.{suffix}"
            measure("-c", MAKE_PHOTO, sample_path("coffee.png"), photo, width, height, dtype)
            figures = gridcrf("denoise", photo, "-o", folder / f"out.{suffix}")
            yield f"{width}x{height} colour, {dtype[4:]}-bit .{suffix}", *figures
        sheet = gridcrf("denoise", folder / "photo.jpg", "--preview", folder / "sheet.png")
        yield "`--preview` of the larger .jpg", *sheet

    print_table(
        ["input", "s", "peak MiB"], ([name, f"{s:.1f}", f"{peak:.0f}"] for name, s, peak in rows())
    )


if __name__ == "__main__":
    sections = {"waiting": waiting, "large": large}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or sections:
            sections[name](Path(scratch))
