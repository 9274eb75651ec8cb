"""The denoiser on time-lapses and hand-held bursts.

    python benchmarks/denoising_frames.py DATA [SECTION ...]

DATA holds real_noise/fmd/ and kodak24/.
"""

import cv2
import numpy as np
from scipy import ndimage

import denoising_cases as cases
import gridcrf
from common import print_table, run_sections
from denoising_cases import psnr


def one_by_one(frames):
    return [gridcrf.denoise(frame) for frame in frames]


def still(data):
    """Four real frames of a specimen that does not move, so averaging them first is the ideal."""

    def row(first):
        frames = np.array([cv2.imread(str(first).replace("_1.", f"_{n}."), 0) for n in "1234"])
        truths = [cv2.imread(str(first.parents[1] / "mean" / first.name), 0) / 1.0] * 4
        alone = psnr(one_by_one(frames), truths)
        joined = psnr(gridcrf.denoise(frames, frames=True), truths)
        ideal = psnr([gridcrf.denoise(frames.mean(axis=0))], truths[:1])
        share = (joined - alone) / (ideal - alone)
        return [first.stem[:-2], *(f"{x:.2f}" for x in (alone, joined, ideal)), f"{share:.0%}"]

    header = ["specimen", "frame by frame", "frames=True", "averaged first", "share of that gain"]
    print_table(header, map(row, sorted(data.glob("real_noise/fmd/noisy/*_1.png"))))


def moving(data):
    """Twelve frames in which a bright disc crosses a picture, which may itself drift."""
    scene = cases.kodak(data)[3][100:356, 100:356].mean(axis=2)
    rows, columns = np.indices(scene.shape)

    def row(photons, drift):
        clean = np.array(
            [
                ndimage.shift(scene, (0.6 * drift * t, drift * t), mode="reflect").clip(0, 255)
                for t in range(12)
            ]
        )
        for t, frame in enumerate(clean):
            frame[np.hypot(rows - 128, columns - 60 - 10 * t) < 8] = 255
        gain = scene.mean() / photons
        noisy = np.random.default_rng(0).poisson(clean / gain) * gain
        blurs = (
            ndimage.gaussian_filter(noisy, (deep, wide, wide))
            for deep in (0, 1, 2, 4)
            for wide in (0.7, 1, 1.5, 2.2)
        )
        scores = [
            max(psnr(blur, clean) for blur in blurs),
            psnr(one_by_one(noisy), clean),
            psnr(gridcrf.denoise(noisy, frames=True), clean),
        ]
        return [photons, drift, *(f"{x:.2f}" for x in scores)]

    header = [
        "photons",
        "drift in pixels a frame",
        "best 3-D blur",
        "frame by frame",
        "frames=True",
    ]
    print_table(header, (row(photons, drift) for photons in (2, 20) for drift in (0, 1.5)))


def burst(data):
    """Six shots, turned by up to 1 degree and shifted by up to 8 pixels. The peer is told how."""
    rng, scores = np.random.default_rng(0), []
    for scene in cases.kodak(data)[::4]:
        size, shots, aligned = scene.shape[1::-1], [], []
        settings = {"dsize": size, "borderMode": cv2.BORDER_REFLECT}
        for n in range(6):
            motion = cv2.getRotationMatrix2D((250, 250), rng.uniform(-1, 1) * (n > 0), 1)
            motion[:, 2] += rng.uniform(-8, 8, 2) * (n > 0)
            moved = cv2.warpAffine(scene, motion, flags=cv2.INTER_LANCZOS4, **settings)
            shots.append(cases.as_bytes(rng.normal(moved, 20)))
            back = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            aligned.append(cv2.warpAffine(shots[-1] / 1.0, motion, flags=back, **settings))
        results = [
            gridcrf.denoise(shots[0]),
            gridcrf.denoise(np.mean(aligned, axis=0)),
            gridcrf.merge_burst(shots).image,
        ]
        inner = np.s_[16:-16, 16:-16]
        scores.append([psnr([result[inner]], [scene[inner]]) for result in results])
    header = ["first shot, denoised", "aligned, averaged and denoised", "merge_burst"]
    print_table(header, [[f"{x:.2f}" for x in np.mean(scores, axis=0)]])


if __name__ == "__main__":
    run_sections(__doc__, [still, moving, burst])
