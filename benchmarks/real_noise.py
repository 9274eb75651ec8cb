"""The denoiser with no options: on real noise, on simulated noise of many kinds, and on none.

    python benchmarks/real_noise.py DATA [SECTION ...]

DATA holds real_noise/, set12/ and kodak24/. Two slow sections run only when they are named: "bm3d",
which needs that package, and "edges", which needs PyTorch and the training images.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage
from skimage import data as bundled
from skimage import restoration

import denoising_cases as cases
import gridcrf
from common import print_table, run_sections
from denoising_cases import damaged, psnr

TRAINING = str(Path(__file__).parents[1] / "training")


def real_sets(data):
    """For each set, its noisy pictures and the means of many shots."""

    def read(files):
        images = (cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in sorted(files))
        return [np.ascontiguousarray(x[..., ::-1]) if x.ndim == 3 else x for x in images]

    folder = data / "real_noise"
    patterns = {name: (f"{name}/*_real.*", f"{name}/*_mean.*") for name in ("cc", "polyu")}
    patterns |= {name: (f"{name}/noisy/*", f"{name}/mean/*") for name in ("confocal", "fmd")}
    files = {name: [folder.glob(each) for each in pair] for name, pair in patterns.items()}
    # The weights were trained on SIDD, so only the photos that training leaves out are scored.
    sys.path.append(TRAINING)
    from scenes import sidd_files

    phones = sidd_files(data, held_out=True)
    files["sidd, held out"] = [phones, [file.parents[1] / "mean" / file.name for file in phones]]
    return {
        name: (read(noisy), [x / 1.0 for x in read(means)])
        for name, (noisy, means) in files.items()
    }


def each_psnr(results, truths):
    return np.array(
        [psnr([result], [truth]) for result, truth in zip(results, truths, strict=True)]
    )


def best_of(settings, method, noisy, truths):
    """A peer's score with the setting that suits the set best, found by looking at the truth."""
    return max(psnr([method(x, setting) for x in noisy], truths) for setting in settings)


def real(data):
    def opencv(image, strength):
        if image.ndim == 2:
            return cv2.fastNlMeansDenoising(image, None, strength, 5, 15)
        bgr = np.ascontiguousarray(image[..., ::-1])
        return cv2.fastNlMeansDenoisingColored(bgr, None, strength, strength, 5, 15)[..., ::-1]

    def scikit_image(image):
        axis = -1 if image.ndim == 3 else None
        sigma = np.mean(restoration.estimate_sigma(image, channel_axis=axis))
        return cases.non_local_means(image / 1.0, sigma)

    def row(name, noisy, truths):
        before, after = each_psnr(noisy, truths), each_psnr(map(gridcrf.denoise, noisy), truths)
        blurs = [
            each_psnr((ndimage.gaussian_filter(x / 1.0, width, axes=(0, 1)) for x in noisy), truths)
            for width in (0.6, 0.8, 1, 1.25, 1.5, 2)
        ]
        scores = [
            before.mean(),
            np.max(blurs, axis=0).mean(),
            best_of([5] if noisy[0].ndim == 3 else [10, 15, 20], opencv, noisy, truths),
            psnr(map(scikit_image, noisy), truths),
            after.mean(),
        ]
        return [name, len(noisy), *(f"{x:.2f}" for x in scores), f"{min(after - before):+.2f}"]

    header = ["set", "pictures", "noisy", "best blur", "OpenCV", "scikit-image", "gridcrf"]
    print_table([*header, "its least gain"], (row(k, *v) for k, v in real_sets(data).items()))


def bm3d(data):
    """It is slow, so it gets two levels and the two smallest sets."""
    import bm3d

    def method(image, sigma):
        return (bm3d.bm3d_rgb if image.ndim == 3 else bm3d.bm3d)(image / 255, sigma / 255) * 255

    def row(name, noisy, truths):
        peer = best_of([10, 15] if noisy[0].ndim == 3 else [20, 30], method, noisy, truths)
        return [name, len(noisy), f"{peer:.2f}", f"{psnr(map(gridcrf.denoise, noisy), truths):.2f}"]

    header = ["set", "pictures", "BM3D, told the better sigma", "gridcrf"]
    sets = real_sets(data)
    print_table(header, (row(name, *sets[name]) for name in ("cc", "confocal")))


def strength(data):
    """The least change over all the real photos, as the root mean square in grey levels."""
    photos = [x for noisy, _ in real_sets(data).values() for x in noisy]
    photos += [cv2.imread(str(file)) for file in sorted(data.glob("real_noise/unpaired/*"))]
    photos = [x[:256, :256] for x in photos]
    usual = [gridcrf.denoise(x) / 1.0 for x in photos]

    def row(value):
        results = (gridcrf.denoise(x, strength=value) for x in photos)
        changes = [np.mean((a - b) ** 2) ** 0.5 for a, b in zip(results, usual, strict=True)]
        return [value, f"{min(changes):.2f}", f"{np.median(changes):.2f}"]

    print_table(["strength", "least change from strength 1", "median"], map(row, (0.5, 2)))


def simulated(data):
    """These kinds of damage share no code with those that the networks were trained on."""

    def row(name, images, damage):
        inputs = damaged(images, damage)
        truths = [
            cases.enlarged(x) if x.shape != y.shape else x
            for x, y in zip(images, inputs, strict=True)
        ]
        level = np.mean([np.std(x - truth) for x, truth in zip(inputs, truths, strict=True)])
        by_hand = {f"sigma {level * k:.0f}": {"sigma": level * k} for k in (0.7, 1, 1.4, 2)}
        by_hand |= {kind: {"noise": kind} for kind in ("gaussian", "poisson", "impulse")}
        by_hand["strength 1.3"] = {"strength": 1.3}
        scores = {
            label: psnr([gridcrf.denoise(x, **settings) for x in inputs], truths)
            for label, settings in [("auto", {}), *by_hand.items()]
        }
        best = max(by_hand, key=scores.get)
        figures = psnr(inputs, truths), scores["auto"], scores[best]
        return [name, *(f"{x:.2f}" for x in figures), best]

    grey = [x[:256, :256] for x in cases.set12(data)[1::4]]
    colour = [x[100:356, 100:356] for x in cases.kodak(data)[2::4]]
    white, photons, then = cases.gaussian(15), cases.photons(30), cases.in_turn
    kinds = [
        ("sigma 50, 8-bit", grey, then(cases.gaussian(50), cases.bytes_of)),
        ("photons, 4 at white", grey, cases.photons(4)),
        ("photons, 30 at white", grey, photons),
        ("photons and read noise, colour", colour, then(photons, cases.gaussian(8))),
        ("sigma from 5 to 50 across the frame", grey, cases.rising(5, 50)),
        ("sigma 25, blurred by 0.8 pixels", grey, cases.blurred(25, 0.8)),
        ("sigma 15 on a Bayer sensor", colour, cases.demosaiced(15)),
        ("sigma 15, JPEG at quality 75", colour, then(white, cases.jpeg(75))),
        ("sigma 15, enlarged twice", grey, then(white, lambda x, _: cases.enlarged(x))),
        ("photons, then JPEG at quality 90", colour, then(photons, cases.jpeg(90))),
        (
            "photons and 0.1% hot pixels",
            grey,
            then(cases.photons(100), cases.impulses(1e-3, [400])),
        ),
        (
            "sigma 15 and 1% hot pixels",
            grey,
            then(white, cases.bytes_of, cases.impulses(0.01, [255])),
        ),
    ]
    header = ["damage", "noisy", "no options", "best by hand", "its setting"]
    print_table(header, (row(*each) for each in kinds))


def clean(data):
    def row(name, images):
        changes = each_psnr((gridcrf.denoise(cases.as_bytes(x)) for x in images), images)
        return [name, f"{np.median(changes):.1f}", f"{changes.min():.1f}"]

    textures = [bundled.grass(), bundled.gravel(), bundled.brick()]
    drawings = [bundled.logo()[..., :3], bundled.colorwheel(), bundled.checkerboard()]
    screenshot = cv2.imread(str(Path(__file__).parents[1] / "docs/images/compare.png"))
    sets = {
        "Set12": cases.set12(data),
        "Kodak 01-12": cases.kodak(data),
        "grass, gravel and brick": [x / 1.0 for x in textures],
        "drawings and a plot": [x / 1.0 for x in [*drawings, screenshot]],
    }
    print_table(
        ["clean pictures, dB from themselves", "median", "least"], map(row, sets, sets.values())
    )


def edges(data):
    """Short trainings, alike but for the edges: what does the field add to its network?"""
    sys.path.append(TRAINING)
    import torch

    import denoiser
    import denoiser_examples as examples
    from denoiser_network import OFFSETS, initial_parameters, network, posterior

    def score(parameters, offsets, image, truth):
        model = examples.estimated_model(image)
        example = examples.example_of(image, truth, model)
        batch = examples.Example(*(torch.tensor(each[None]).float() for each in example))
        with torch.no_grad():
            mean, _ = posterior(network(parameters, batch.cells, batch.conditions), batch, offsets)
        errors = ((mean - batch.clean) * batch.deviation)[0].numpy()
        backward = model.components.backward * model.sigmas
        return psnr([truth + np.einsum("cj,jyx->yxc", backward, errors)], [truth])

    def row(name, offsets):
        torch.manual_seed(0)
        parameters = initial_parameters(examples.Example(*(x[0] for x in pool)), (32, 64, 96))
        denoiser.train(parameters, pool, steps, work / name, denoiser.LEARNING_RATE, offsets)
        scores = ([score(parameters, offsets, *pair) for pair in pairs] for pairs in sets.values())
        return [name, *(f"{np.mean(each):.2f}" for each in scores)]

    found, steps = real_sets(data), 600
    strides = {"cc": 1, "polyu": 4, "sidd, held out": 2}
    sets = {name: list(zip(*found[name], strict=True))[::n] for name, n in strides.items()}
    fields = {"no edges": (), "4 neighbours": OFFSETS, "and 4 more": (*OFFSETS, (0, 2), (2, 0))}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pool = denoiser.pool_for("colour", denoiser.Scenes(data), work, 2 * steps)
        print_table([f"trained for {steps} steps", *sets], map(row, fields, fields.values()))


if __name__ == "__main__":
    run_sections(__doc__, [real, simulated, clean, strength], [bm3d, edges])
