"""The denoiser's quality, speed and memory, beside the usual tools.

    python benchmarks/denoising.py DATA [SECTION ...]

DATA holds set12/ and kodak24/. Two slow sections run only when they are named: "bm3d", which needs
that package, and "edges", which needs train400/ too.
"""

import argparse
import resource
import sys
from pathlib import Path

import numpy as np
from skimage import restoration

import denoising_cases as cases
import gridcrf
from common import print_table, timed
from denoising_cases import damaged, psnr
from gridcrf._denoise import potentials
from gridcrf._denoise.inference import Inference, Likelihood
from gridcrf._denoise.learned import posterior
from gridcrf._denoise.network import Network
from gridcrf.solvers import MeanField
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
    header = ["images", "sigma", "non-local means", "gridcrf", "gridcrf, sigma estimated"]
    print_table(header, (row(*each) for each in sets))
    changes = [psnr([gridcrf.denoise(cases.as_bytes(image))], [image]) for image in grey]
    print(f"Clean Set12 against its result: {np.mean(changes):.1f} dB, least {min(changes):.1f}\n")


def real(data):
    def row(name, damage):
        inputs = damaged(images, damage)
        sigmas = [np.std(x - image) for x, image in zip(inputs, images, strict=True)]

        def peer(factor):
            pairs = zip(inputs, sigmas, strict=True)
            return psnr([cases.non_local_means(x / 1.0, factor * s) for x, s in pairs], images)

        best = max(map(peer, (1, 1.4)))
        ours = score(gridcrf.denoise, inputs, images)
        return [name, f"{psnr(inputs, images):.2f}", f"{best:.2f}", ours]

    images = cases.kodak(data)[::4]
    damages = {
        "sigma 50, clipped to 8 bits": lambda x, rng: cases.as_bytes(cases.gaussian(50)(x, rng)),
        "sigma 15, then JPEG at quality 75": cases.jpeg(15, 75),
        "sigma 25, then JPEG at quality 90": cases.jpeg(25, 90),
        "sigma 15 on a Bayer sensor, demosaiced": cases.demosaiced(15),
        "sigma 25, blurred by 0.8 pixels": cases.blurred(25, 0.8),
    }
    header = ["Kodak 01, 05, 09", "input", "non-local means, told the level", "gridcrf, untold"]
    print_table(header, (row(*each) for each in damages.items()))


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

    header = ["s per megapixel", "non-local means", "gridcrf", "gridcrf, sigma estimated"]
    print_table(header, [row("Set12", cases.set12(data)), row("Kodak 01-12", cases.kodak(data))])


def parts(data):
    def features(image):
        return potentials.grey_features((image / 25).astype(np.float32))

    def unary_alone(image):
        field = potentials.learned_potentials("grey", features(image))
        prior = 25 * (field.estimate + field.centre)
        return (image + field.precision * prior) / (1 + field.precision)

    images = cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    methods = {
        "total variation (scikit-image)": lambda x: restoration.denoise_tv_chambolle(
            x, 0.075 * 255
        ),
        "classic model, mean-field": lambda x: gridcrf.denoise(x, 25, model="classic"),
        "features alone (DCT shrinkage)": lambda x: 25 * features(x).estimate,
        "learned unary costs, edges removed": unary_alone,
    }
    for name in SOLVERS:
        methods[f"CRF, {name}"] = lambda x, name=name: gridcrf.denoise(x, 25, solver=name)
    rows = ([name, score(method, noisy, images)] for name, method in methods.items())
    print_table(["Set12, sigma 25", "dB"], rows)


def edges(data):
    """Two short trainings, alike but for the edges: what does the field add to its network?"""
    sys.path.append(str(Path(__file__).parents[1] / "training"))
    import denoiser
    import denoiser_gradients

    def row(has_edges):
        def method(image):
            observed = (image / 25).astype(np.float32)
            features = potentials.grey_features(observed)
            outputs = network(features.planes[:, None])[:, 0]
            if not has_edges:
                outputs[2:4] = denoiser_gradients.NO_COUPLING
            field = potentials.potentials_from(features.estimate, outputs)
            likelihood = Likelihood(observed, np.ones_like(observed))
            return 25 * posterior(field, likelihood, Inference(MeanField(), seed=0)).mean

        network = Network.of(denoiser.train(recipe, denoiser.examples.Photos(data), has_edges))
        return ["with edges" if has_edges else "without edges", score(method, noisy, images)]

    recipe, images = denoiser.RECIPES["grey"]._replace(steps=800), cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    print_table([f"trained for {recipe.steps} steps", "dB"], [row(False), row(True)])


def uncertainty(data):
    def row(solver):
        results = [gridcrf.restore(x, 25, solver=solver, uncertainty=True) for x in noisy]
        pairs = zip(results, images, strict=True)
        scores = np.concatenate([(abs(r.image - image) / r.std).ravel() for r, image in pairs])
        return [solver, *(f"{np.mean(scores < n):.0%}" for n in (1, 2))]

    images = cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    header = ["solver", "errors within 1 std (ideal 68%)", "within 2 (ideal 95%)"]
    print_table(header, map(row, ["mean-field", "sum-product"]))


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


def size(data):
    def row(rows, columns):
        image = np.tile(noisy, (rows, columns, 1))
        seconds, _ = timed(lambda: gridcrf.denoise(image), repeats=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 2**30 if sys.platform == "darwin" else 2**20
        return [rows * columns / 4, f"{seconds:.1f}", f"{peak:.2f}"]

    noisy = cases.as_bytes(damaged(cases.kodak(data)[:1], cases.gaussian(25))[0])
    gridcrf.denoise(noisy)
    print_table(["colour megapixels", "s", "peak GiB"], [row(4, 6), row(8, 12)])


def bm3d(data):
    import bm3d

    images = cases.set12(data)
    noisy = damaged(images, cases.gaussian(25))
    print(f"BM3D on Set12, sigma 25: {score(lambda x: bm3d.bm3d(x, 25), noisy, images)} dB\n")


if __name__ == "__main__":
    # The peak of memory is the process's, so `size` goes first.
    usual = [size, speed, gaussian, real, parts, uncertainty, kinds, binary]
    sections = {section.__name__: section for section in [*usual, edges, bm3d]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", type=sections.__getitem__, help=", ".join(sections))
    arguments = parser.parse_args()
    for section in arguments.sections or usual:
        section(arguments.data)
