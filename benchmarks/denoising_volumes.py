"""The denoiser on volumes.

    python benchmarks/denoising_volumes.py DATA [SECTION ...]

DATA holds hippocampus/, which needs nibabel. Slow sections run only when they are named: "bm4d",
which needs that package, "size", and "runs", which tries each length of run on training volumes.
"""

import resource
import sys
from unittest import mock

import nibabel
import numpy as np
from scipy import ndimage
from skimage import restoration

import denoising_cases as cases
import gridcrf
from common import print_table, run_sections, timed
from denoising_cases import damaged, psnr
from gridcrf._denoise import volume as along_slices

CUBIC = 1, 1, 1


def hippocampus(data, part):
    volumes = (nibabel.load(f).get_fdata() for f in sorted(data.glob("hippocampus/images/*"))[part])
    return [np.ascontiguousarray((x - x.min()) / np.ptp(x) * 255) for x in volumes]


def table(clean, methods):
    def row(name, method):
        seconds, results = timed(lambda: list(map(method, noisy)), repeats=1)
        megavoxels = sum(x.size for x in noisy) / 1e6
        return [name, f"{psnr(results, clean):.2f}", f"{seconds / megavoxels:.2f}"]

    noisy = damaged(clean, cases.gaussian(25))
    gridcrf.denoise(noisy[0], spacing=CUBIC)
    print_table(
        [f"{len(clean)} volumes, sigma 25", "dB", "s per megavoxel"],
        map(row, methods, methods.values()),
    )


def quality(data):
    methods = {
        "non-local means in 3-D (scikit-image)": lambda x: restoration.denoise_nl_means(
            x, 3, 4, 15, sigma=25
        ),
        "gridcrf, slice by slice": lambda x: np.array([gridcrf.denoise(s, 25) for s in x]),
        "gridcrf": lambda x: gridcrf.denoise(x, 25, spacing=CUBIC),
        "gridcrf, sigma estimated": lambda x: gridcrf.denoise(x, spacing=CUBIC),
    }
    table(hippocampus(data, np.s_[25:]), methods)


def bm4d(data):
    import bm4d

    methods = {
        "BM4D": lambda x: bm4d.bm4d(x, 25),
        "gridcrf": lambda x: gridcrf.denoise(x, 25, spacing=CUBIC),
    }
    table(hippocampus(data, np.s_[25:28]), methods)


def photons(data):
    def row(mean):
        gains = [x.mean() / mean for x in clean]
        rng = np.random.default_rng(0)
        noisy = [rng.poisson(x / gain) * gain for x, gain in zip(clean, gains, strict=True)]
        widths = 0.5, 0.7, 1, 1.3, 1.6, 2, 2.5, 3
        scores = [
            max(
                psnr([ndimage.gaussian_filter(x, width) for x in noisy], clean) for width in widths
            ),
            psnr([gridcrf.denoise(x, spacing=CUBIC) for x in noisy], clean),
        ]
        return [mean, *(f"{x:.2f}" for x in scores)]

    clean = hippocampus(data, np.s_[25:28])
    print_table(["photons a voxel", "best 3-D blur", "gridcrf"], map(row, (0.5, 2, 8, 32)))


def runs(data):
    def row(step):
        clean = [x[::step] for x in volumes]
        noisy, scores = damaged(clean, cases.gaussian(25)), []
        for lengths in {1: -9}, {2: -9}, {4: -9}, {8: -9}, along_slices._RUNS:
            with mock.patch.object(along_slices, "_RUNS", lengths):
                results = [gridcrf.denoise(x, 25, spacing=(step, 1, 1)) for x in noisy]
            scores.append(f"{psnr(results, clean):.2f}")
        return [step, *scores]

    volumes = [x.swapaxes(0, 1) for x in hippocampus(data, np.s_[:4])]
    print_table(
        ["every nth slice", "runs of 1", "2", "4", "8", "as chosen"], map(row, (1, 2, 3, 6))
    )


def size(data):
    def row(slices):
        volume = np.pad(
            noisy,
            [(0, n - m) for n, m in zip((slices, 512, 512), noisy.shape, strict=True)],
            "symmetric",
        )
        seconds, _ = timed(lambda: gridcrf.denoise(volume, spacing=CUBIC), repeats=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [
            slices,
            f"{seconds:.0f}",
            f"{peak / (2**30 if sys.platform == 'darwin' else 2**20):.2f}",
        ]

    noisy = np.int16(damaged(hippocampus(data, np.s_[25:26]), cases.gaussian(25))[0])
    print_table(["slices of 512x512", "s", "peak GiB"], map(row, (60, 300)))


if __name__ == "__main__":
    run_sections(__doc__, [quality, photons], [bm4d, size, runs])
