"""The denoiser's speed, and its quality on textbook damage, beside the usual tools.

    python benchmarks/denoising.py DATA [SECTION ...]

DATA holds set12/, kodak24/ and real_noise/. The slow section "bm3d", which needs that package,
runs only when it is named.
"""

import time
import timeit
from functools import partial

import cv2
import numba
import numpy as np
from skimage import restoration

import denoising_cases as cases
import gridcrf
from common import print_table, run_sections, timed
from denoising_cases import damaged, psnr
from gridcrf._denoise.convolution import convolve, packed_filters
from gridcrf._denoise.features import first_estimate
from gridcrf._denoise.filters import WHITE
from gridcrf._engine.simd import aligned_zeros, load, store
from gridcrf._engine.threads import on_this_thread
from gridcrf.solvers._registry import SOLVERS


def score(method, inputs, images):
    return f"{psnr(list(map(method, inputs)), images):.2f}"


def gaussian(data):
    def row(name, images, sigma, rounded):
        noisy = damaged(images, cases.gaussian(sigma))
        noisy = list(map(cases.as_bytes, noisy)) if rounded else noisy
        methods = [
            lambda x: cases.non_local_means(x.astype(float), sigma),
            lambda x: gridcrf.denoise(x, sigma),
            gridcrf.denoise,
        ]
        return [name, sigma, *(score(method, noisy, images) for method in methods)]

    grey, colour = cases.set12(data), cases.kodak(data)
    sets = [("Set12", grey, sigma, False) for sigma in (5, 15, 25, 50)]
    sets += [("Set12, 8-bit", grey, sigma, True) for sigma in (25, 50)]
    sets += [("Kodak 01-12", colour, 25, False)]
    header = ["images", "sigma", "non-local means", "gridcrf", "gridcrf, no options"]
    print_table(header, (row(*each) for each in sets))


def speed(data):
    def row(name, images):
        noisy = damaged(images, cases.gaussian(25))
        methods = lambda x: cases.non_local_means(x, 25), lambda x: gridcrf.denoise(x, 25)
        # Turn by turn, so that a change in the machine's load falls on all alike.
        seconds = [
            [timed(lambda m=m, x=x: m(x), 2)[0] for m in (*methods, gridcrf.denoise)] for x in noisy
        ]
        peer, *ours = np.sum(seconds, axis=0) / sum(len(x) * len(x[0]) for x in noisy) * 1e6
        return [name, f"{peer:.2f}", *(f"{own:.2f} ({peer / own:.1f}x)" for own in ours)]

    header = ["s per megapixel", "non-local means", "gridcrf", "gridcrf, no options"]
    print_table(header, [row("Set12", cases.set12(data)), row("Kodak 01-12", cases.kodak(data))])

    crop = cv2.imread(str(min(data.glob("real_noise/cc/*_real.*"))))
    photo = np.ascontiguousarray(np.tile(crop, (4, 6, 1))[:2000, :3000])
    methods = (
        lambda: cv2.fastNlMeansDenoisingColored(photo, None, 10, 10, 7, 21),
        lambda: gridcrf.denoise(photo),
    )
    peer, own = np.min([[timed(method, 1)[0] for method in methods] for _ in range(2)], axis=0)
    figures = ["6 megapixels, camera noise", f"{peer:.1f}", f"{own:.1f} ({peer / own:.1f}x)"]
    print_table(["s", "OpenCV", "gridcrf, no options"], [figures])


@numba.njit
def multiply_and_add(numbers, turns):
    """Six independent chains of 16 lanes, which stay in the registers."""
    w, a, b, c = load(numbers, 0), load(numbers, 1), load(numbers, 2), load(numbers, 3)
    d, e, f = load(numbers, 4), load(numbers, 5), load(numbers, 6)
    for _ in range(turns):
        a, b, c, d, e, f = a * w + w, b * w + w, c * w + w, d * w + w, e * w + w, f * w + w
    store(numbers, 0, a + b + c + d + e + f)


def convolution(data):
    """Winograd's products each second on one core, beside the most that the core can do."""

    def rate(products, work):
        return products / min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=9)) / 1e9

    def row(side, channels):
        x, out = aligned_zeros((2, side + 2, side + 2, channels), np.float32)
        filters = packed_filters(np.ones((9 * channels, channels)), 3)
        work = partial(convolve, x, filters, np.zeros(channels, np.float32), 0.0, True, out)
        with on_this_thread():
            found = rate(36 / 16 * (side * channels) ** 2, work)
        return [channels, f"{found:.0f}", f"{peak:.0f}", f"{found / peak:.0%}"]

    peak = rate(96e7, lambda: multiply_and_add(np.full(32, 0.5, np.float32), 10**7))
    header = ["channels", "billion products a second", "peak", "share"]
    print_table(header, map(row, (336, 168, 84), (32, 64, 96)))


def parts(data):
    def features_alone(image):
        variance = np.ones_like(image[::2, ::2], np.float32)
        return 25 * first_estimate(np.float32(image / 25), variance, WHITE)

    images = cases.set12(data)[:7]
    noisy = damaged(images, cases.gaussian(25))
    methods = {
        "total variation (scikit-image)": lambda x: restoration.denoise_tv_chambolle(
            x, 0.075 * 255
        ),
        "classic model, mean-field": lambda x: gridcrf.denoise(x, 25, model="classic"),
        "features alone (DCT shrinkage)": features_alone,
    }
    for name in ("conjugate-gradients", *SOLVERS):
        methods[f"CRF, {name}"] = lambda x, name=name: gridcrf.denoise(x, 25, solver=name)
    rows = ([name, score(method, noisy, images)] for name, method in methods.items())
    print_table(["Set12's seven small images, sigma 25", "dB"], rows)


def uncertainty(data):
    def row(solver):
        results = [gridcrf.restore(x, 25, solver=solver, uncertainty=True) for x in noisy]
        pairs = zip(results, images, strict=True)
        scores = np.concatenate([(abs(r.image - image) / r.std).ravel() for r, image in pairs])
        return [solver, *(f"{np.mean(scores < n):.0%}" for n in (1, 2))]

    images = cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    header = ["solver", "errors within 1 std (ideal 68%)", "within 2 (ideal 95%)"]
    print_table(header, map(row, ["conjugate-gradients", "sum-product"]))


def kinds(data):
    def row(name, damage, noise, peer_name, peer):
        """`peer` gives its results for each of its settings, and the best on average counts."""
        inputs = damaged(images, damage)
        best = max(psnr(results, images) for results in zip(*map(peer, inputs), strict=True))
        ours = score(lambda x: gridcrf.denoise(x, noise=noise), inputs, images)
        return [name, peer_name, f"{best:.2f}", ours]

    def rows():
        for peak in (4, 30):
            peer = (
                "Anscombe and non-local means",
                lambda x, gain=255 / peak: [cases.anscombe_non_local_means(x, gain)],
            )
            yield row(f"photons, {peak} at white", cases.photons(peak), "poisson", *peer)
        median = "median filter", cases.medians
        for rate in (0.1, 0.5):
            yield row(
                f"salt and pepper, {rate:.0%}", cases.impulses(rate, [0, 255]), "impulse", *median
            )
        for rate in (0.01, 0.2):
            yield row(
                f"random values, {rate:.0%}", cases.impulses(rate, range(256)), "impulse", *median
            )
        peer = "biharmonic inpainting", lambda x: [cases.biharmonic(x)]
        yield row("half the pixels missing", cases.impulses(0.5, [np.nan]), "gaussian", *peer)
        yield row("scratches", cases.scratches, "gaussian", *peer)

    images = cases.set12(data)
    print_table(["Set12", "usual tool", "its dB", "gridcrf"], rows())


def binary(data):
    def row(name, images, rate):
        def wrong(results):
            return np.mean([np.mean((r > 0) != x) for r, x in zip(results, images, strict=True)])

        noisy = damaged(images, cases.flips(rate))
        best = min(map(wrong, zip(*map(cases.medians, noisy), strict=True)))
        return [name, f"{rate:.0%}", f"{best:.2%}", f"{wrong(map(gridcrf.denoise, noisy)):.2%}"]

    rng = np.random.default_rng(1)
    sets = {
        "Set12, thresholded": list(map(cases.shapes, cases.set12(data))),
        "printed text": [cases.printed_page(rng) for _ in range(4)],
    }
    rows = (row(name, images, rate) for name, images in sets.items() for rate in (0.02, 0.1, 0.25))
    print_table(["wrong pixels", "flipped", "median filter", "gridcrf"], rows)


def bm3d(data):
    import bm3d

    images = cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    print(f"BM3D on Set12, sigma 25: {score(lambda x: bm3d.bm3d(x, 25), noisy, images)} dB\n")


if __name__ == "__main__":
    run_sections(__doc__, [speed, convolution, gaussian, parts, uncertainty, kinds, binary], [bm3d])
