"""Work in chunks: its speed and memory, a worker's death, and how near it is to the whole image.

    python benchmarks/large_images.py DATA [agreement] [speed] [kill]

DATA holds isbi2012/.
"""

import os
import resource
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from distributed import LocalCluster, as_completed, futures_of
from skimage.io import imread

import gridcrf
import gridcrf.dask
from common import print_table, run_sections, timed
from gridcrf_apps import sample_path
from gridcrf_apps.cli import main

CHUNK, SIDE = 2048, 8192


def noisy_mosaic(path, side):
    """An 8-bit Zarr image: a photo over and over, with noise of sigma 25."""
    photo = np.tile(imread(sample_path("camera.png")), (4, 4))
    image = zarr.create_array(path, shape=(side, side), chunks=photo.shape, dtype=np.uint8)
    rng = np.random.default_rng(0)
    for block in np.ndindex(image.cdata_shape):
        noisy = photo + 25 * rng.standard_normal(photo.shape, np.float32)
        rows, columns = (min(CHUNK, side - CHUNK * at) for at in block)
        image.blocks[block] = noisy[:rows, :columns].round().clip(0, 255)
    return image


@contextmanager
def two_workers():
    """Yields a client of theirs, and a folder to work in."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(2**28), MALLOC_MMAP_THRESHOLD_=str(2**25))
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        cluster.get_client() as client,
    ):
        yield client, Path(folder)


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def speed(_):
    with two_workers() as (client, folder):
        image = noisy_mosaic(folder / "noisy.zarr", SIDE)
        corner = image[: 2 * CHUNK, : 2 * CHUNK]
        gridcrf.denoise(corner[:300, :300])
        client.run(gridcrf.denoise, corner[:300, :300])
        command = ["denoise", f"{folder}/noisy.zarr", "-o", f"{folder}/clean.zarr"]
        # Before and after, so that a change in the machine's load shows.
        before, _ = timed(lambda: gridcrf.denoise(corner), 1)
        seconds, code = timed(lambda: main([*command, "--scheduler", client.scheduler.address]), 1)
        after, _ = timed(lambda: gridcrf.denoise(corner), 1)
        peaks = ", ".join(f"{peak:.2f}" for peak in client.run(peak_gib).values())
    assert code == 0
    chunked, whole = image.size / seconds / 1e6, 2 * corner.size / (before + after) / 1e6
    speeds = (
        f"{chunked:.2f}",
        f"{whole:.2f} ({before:.1f} s, {after:.1f} s)",
        f"{chunked / whole:.0%}",
    )
    print_table(
        ["side", "seconds", "megapixels/s", "in memory", "share", "workers' peaks, GiB"],
        [(SIDE, f"{seconds:.0f}", *speeds, peaks)],
    )


def kill(_):
    with two_workers() as (client, folder):
        image = noisy_mosaic(folder / "noisy.zarr", SIDE // 2)
        lazy = gridcrf.dask.denoise(da.from_array(image, 512))
        calm, before = lazy.compute(), set(client.run(os.getpid).values())
        running = client.persist(lazy)
        for done, _ in enumerate(as_completed(futures_of(running))):
            if done == running.npartitions // 3:
                os.kill(min(before), signal.SIGKILL)
                break
        shaken = running.compute()
        survivors = before & set(client.run(os.getpid).values())
    print_table(
        ["workers killed", "pixels that differ"], [(2 - len(survivors), (calm != shaken).sum())]
    )


def agreement(data):
    """Nine slices of isbi2012 as one image, in chunks that line up with nothing."""
    slices, masks = (
        [imread(path) for path in sorted((data / "isbi2012" / part).iterdir())]
        for part in ("images", "labels")
    )
    image = np.block([slices[2 + 3 * row : 5 + 3 * row] for row in range(3)])
    model = gridcrf.Segmenter(max_samples=20_000).fit(slices[:2], masks[:2])
    scores = model.set_params(strength=0).predict_proba(image)
    model.set_params(strength=1)
    noisy = (image + np.random.default_rng(0).normal(0, 25, image.shape)).clip(0, 255).astype("u1")

    def lazily(array):
        return da.from_array(array, ((700, 335, 501), (423, 1000, 113)))

    pairs = {
        "denoise": (gridcrf.denoise(noisy), gridcrf.dask.denoise(lazily(noisy))),
        "refine": (
            gridcrf.refine(scores, image).labels,
            gridcrf.dask.refine(scores, lazily(image)),
        ),
        "predict": (model.predict(image), gridcrf.dask.predict(model, lazily(image))),
    }
    errors = {
        name: abs(whole.astype(int) - lazy.compute()) for name, (whole, lazy) in pairs.items()
    }
    print_table(
        ["job", "pixels that differ"], ((n, f"{(e > 0).mean():.4%}") for n, e in errors.items())
    )
    print(f"Denoising differs by at most {errors['denoise'].max()}.")


if __name__ == "__main__":
    run_sections(__doc__, [agreement, speed], [kill])
