"""`gridcrf.matte` and `gridcrf.unmix` beside PyMatting.

python benchmarks/matting.py DATA [quality] [real] [wide] [fringe] [large]

PyMatting's closed form gets a trimap whose unknown band reaches a set width to either side of the
mask's outline. Making it is not timed.
"""

import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pymatting
from scipy import ndimage

import gridcrf
from common import print_table, run_sections
from matting_cases import EDGES, Composite, composites
from segmentation_cases import cached, read

USUAL_WIDTH, OTHER_WIDTHS = 10, (3, 6)


def trimap(mask: np.ndarray, width: int) -> np.ndarray:
    depth = np.where(mask, *map(ndimage.distance_transform_edt, (mask, ~mask)))
    return np.where(depth > min(width, 0.8 * depth[mask].max()), mask, 0.5)


@cached
def closed_form_error(case: Composite, width: int) -> float:
    alpha = pymatting.estimate_alpha_cf(case.image / 255, trimap(case.mask, width))
    return np.abs(alpha - case.alpha).sum()


def clocked(function, *arguments):
    start, result = time.perf_counter(), function(*arguments)
    return time.perf_counter() - start, result


def quality(data: Path) -> None:
    def row(edge: str) -> list[str]:
        cases = list(composites(data, "report", edge))[::2]
        own_times, alphas = zip(*(clocked(gridcrf.matte, *c[:2]) for c in cases), strict=True)
        given = [(c.image / 255, trimap(c.mask, USUAL_WIDTH)) for c in cases]
        peer_times, peers = zip(
            *(clocked(pymatting.estimate_alpha_cf, *g) for g in given), strict=True
        )
        hard, peer, own = (
            np.mean([np.abs(alpha - c.alpha).sum() for alpha, c in zip(found, cases, strict=True)])
            for found in ([c.mask for c in cases], peers, alphas)
        )
        best = min(peer, *(np.mean([closed_form_error(c, w) for c in cases]) for w in OTHER_WIDTHS))
        return [
            edge,
            *(f"{error:,.0f}" for error in (hard, peer, best, own)),
            f"{np.mean(peer_times):.2f}",
            f"{np.mean(own_times):.3f}",
            f"{sum(peer_times) / sum(own_times):.1f}x",
        ]

    first = next(composites(data, "train", "hair"))
    gridcrf.matte(first.image, first.mask)  # Both sides compile.
    pymatting.estimate_alpha_cf(first.image / 255, trimap(first.mask, 3))
    print_table(
        [
            "summed alpha error",
            "mask",
            "PyMatting",
            "its best width",
            "gridcrf",
            "PyMatting, s",
            "gridcrf, s",
            "speed",
        ],
        map(row, EDGES),
    )


def real(data: Path) -> None:
    """The photos of Rhemann et al., with their true opacities. The mask is where those pass 0.5."""

    def errors(path: Path) -> list[float]:
        alpha = read(data / "matting/alpha" / path.name, "L") / 255
        case = Composite(read(path, "RGB"), alpha > 0.5, alpha, None)
        found = case.mask, gridcrf.matte(case.image, case.mask)
        hard, own = (np.abs(each - alpha).sum() for each in found)
        return [hard, *(closed_form_error(case, w) for w in (*OTHER_WIDTHS, USUAL_WIDTH)), own]

    found = np.mean([errors(path) for path in sorted((data / "matting/images").iterdir())], axis=0)
    peers = (f"PyMatting, width {width}" for width in (*OTHER_WIDTHS, USUAL_WIDTH))
    print_table(["mask", *peers, "gridcrf"], [[f"{error:,.0f}" for error in found]])


def wide(data: Path) -> None:
    """A band of over 40 pixels, as large photos have, is solved at half the size first."""

    def row(edge: str) -> list[str]:
        cases = list(composites(data, "report", edge))[::2]
        errors = (
            np.mean([np.abs(gridcrf.matte(*c[:2], width=width) - c.alpha).sum() for c in cases])
            for width in (0, 20, 60)
        )
        return [edge, *(f"{error:,.0f}" for error in errors)]

    print_table(["summed alpha error", "mask", "width 20", "width 60"], map(row, EDGES[:4]))


def fringe(data: Path) -> None:
    def errors(case: Composite) -> list[float]:
        peer = 255 * pymatting.estimate_foreground_ml(case.image / 255, case.alpha)
        weights = case.alpha * (case.alpha < 0.99)
        return [
            np.average(np.abs(1.0 * found - case.foreground).mean(axis=2), weights=weights)
            for found in (case.image, peer, gridcrf.unmix(case.image, case.alpha))
        ]

    def row(edge: str) -> list[str]:
        found = np.mean([errors(case) for case in list(composites(data, "report", edge))[::2]], 0)
        return [edge, *(f"{error:.1f}" for error in found)]

    print_table(
        ["colour error in the fringe, of 255", "image", "PyMatting, multi-level", "gridcrf"],
        map(row, ["out of focus", "hair", "fur"]),
    )


def large(data: Path) -> None:
    """A composite that is enlarged to 24 megapixels."""
    case = next(composites(data, "report", "half hard, half hair"))
    image, truth = (cv2.resize(array, (6000, 4000)) for array in (case.image, case.alpha))
    mask = truth > 0.5
    gridcrf.matte(case.image, case.mask, width=50)
    matting, alpha = clocked(gridcrf.matte, image, mask)
    unmixing, _ = clocked(gridcrf.unmix, image, alpha)
    tracemalloc.start()
    gridcrf.matte(image, mask)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    share = np.abs(alpha - truth).sum() / np.abs(mask - truth).sum()
    print_table(
        ["matte, s", "its peak MiB", "its error over the mask's", "unmix, s"],
        [[f"{matting:.1f}", f"{peak:.0f}", f"{share:.2f}", f"{unmixing:.1f}"]],
    )


if __name__ == "__main__":
    run_sections(__doc__, [quality, real, wide, fringe, large])
