"""The figure of ``gridcrf denoise --figure``."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike, NDArray

from gridcrf.support import contrast_limits, for_screen
from gridcrf_apps._measure.quality import image_quality
from gridcrf_apps._plots.figure import Figure
from gridcrf_apps._terminal import printable

Pixels = NDArray[Any]
Limits = list[tuple[float, float]]  # Black and white, for each channel.

_PANEL_INCHES = 4.0
_PANEL_PIXELS = 1200
_DETAIL_PIXELS = 128
_MOST_APART = 6


def before_and_after(
    before: ArrayLike,
    after: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    title: str | None = None,
) -> Figure:
    """Draw an image before and after denoising, whole and in an enlarged detail.

    Parameters
    ----------
    before, after
        (H, W) or (H, W, C), of one shape. Unless C is 1 or 3, the channels are tinted and added
        up, and up to six are also drawn apart. Masked values are drawn black.
    reference
        The clean image. It gets a column of its own, and the others get their PSNR and SSIM.
    title
        Plain text for the top of the figure.

    Returns
    -------
    matplotlib.figure.Figure
        It needs no display: call its ``savefig``, or leave it as the value of a notebook cell.
    """
    given = {"before": before, "after": after, "reference": reference}
    images = {name: np.asanyarray(image) for name, image in given.items() if image is not None}
    shape = images["before"].shape
    if len(shape) not in (2, 3) or any(image.shape != shape for image in images.values()):
        shapes = ", ".join(f"{name} {image.shape}" for name, image in images.items())
        raise ValueError(f"the images must be (H, W) or (H, W, C), of one shape; got {shapes}")

    aspect = float(np.clip(shape[0] / shape[1], 0.25, 1.5))
    count = shape[2] if shape[2:] and shape[2] not in (1, 3) and shape[2] <= _MOST_APART else 0
    size = (
        _PANEL_INCHES * len(images),
        (2 + count) * _PANEL_INCHES * aspect + (0.8 if title else 0.5),
    )
    figure = Figure(figsize=size, dpi=150, layout="constrained")
    if title:
        figure.suptitle("\n".join(map(printable, title.split("\n"))), parse_math=False)
    limits = contrast_limits(images.get("reference", images["after"]))
    rows, columns = _busiest_detail(images["after"], aspect, limits)

    for (name, image), (whole, detail, *apart) in zip(
        images.items(), figure.subplots(2 + count, len(images)).T, strict=True
    ):
        scored = reference is not None and name != "reference"
        scores = f": {image_quality(image, images['reference'])}" if scored else ""
        whole.set_title(name.capitalize() + scores, fontsize="medium")
        show(whole, image, limits, "antialiased")
        show(detail, image[rows, columns], limits, "nearest")
        for c, axes in enumerate(apart):
            show(axes, image[rows, columns, c], [limits[c]], "nearest")
            axes.set_title(f"channel {c + 1}", fontsize="small")
        extent = columns.stop - columns.start, rows.stop - rows.start
        whole.add_patch(Rectangle((columns.start, rows.start), *extent, fill=False, color="orange"))
    return figure


def _thumbnail(image: Pixels, limits: Limits) -> Pixels:
    step = max(1, max(image.shape[:2]) // _PANEL_PIXELS)
    return for_screen(image[::step, ::step], limits)


def show(axes: Axes, image: Pixels, limits: Limits, interpolation: str) -> None:
    axes.imshow(
        _thumbnail(image, limits),
        interpolation=interpolation,
        extent=(0, image.shape[1], image.shape[0], 0),
    )
    axes.set_axis_off()


def _busiest_detail(image: Pixels, aspect: float, limits: Limits) -> tuple[slice, slice]:
    """Of a 5 x 5 grid of crops, return the one with the most contrast."""
    height, width = image.shape[:2]
    crop_width = max(1, min(_DETAIL_PIXELS, width // 2))
    crop_height = max(1, min(round(crop_width * aspect), height))
    crops = [
        (slice(top, top + crop_height), slice(left, left + crop_width))
        for top in np.linspace(0, height - crop_height, 7, dtype=int)[1:-1]
        for left in np.linspace(0, width - crop_width, 7, dtype=int)[1:-1]
    ]
    return max(crops, key=lambda crop: _thumbnail(image[crop], limits).std(axis=(0, 1)).sum())
