"""Score denoised images against the clean ones of ``--reference``."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf import io
from gridcrf.support import unit_ratio
from gridcrf_apps._measure.quality import Quality, image_quality
from gridcrf_apps._terminal import note
from gridcrf_apps.cli._labelling import Array
from gridcrf_apps.cli._options import Reading


class QualityScores(NamedTuple):
    """Of the result and of the input, against a reference."""

    after: Quality
    before: Quality

    @classmethod
    def mean(cls, scores: list["QualityScores"]) -> "QualityScores":
        return cls(*(Quality(*each) for each in np.mean(scores, axis=0).tolist()))

    def __str__(self) -> str:
        return f"{self.after} (input: {self.before.psnr:.2f} dB, {self.before.ssim:.4f})"


class CleanImage(NamedTuple):
    """A clean image, and the factor that brings the input to its units."""

    image: io.Image
    ratio: float

    def scores(self, before: io.Image, after: io.Image) -> Iterator[QualityScores]:
        """For each frame that has any data. A volume is scored as one tall picture."""
        for *parts, clean in zip(after.frames(), before.frames(), self.image.frames(), strict=True):
            tall = -1, clean.plane_shape[1], clean.channels
            truth = shown_values(clean).reshape(tall)
            images = [shown_values(part, self.ratio).reshape(tall) for part in parts]
            if not (np.ma.getmaskarray(truth) | np.ma.getmaskarray(images[0])).all():
                yield QualityScores(*(image_quality(image, truth) for image in images))


def shown_values(image: io.Image, ratio: float = 1) -> Array:
    """The values as a viewer shows them, times `ratio`. Those without data are masked."""
    image = image.displayed()
    values, absent = image.filled(), image.nodata_values()
    values = values if ratio == 1 else values * np.float32(ratio)
    return values if absent is None else np.ma.array(values, mask=absent)


def read_references(path: Path, images: list[io.Image], reading: Reading) -> list[CleanImage]:
    found = io.read_all(path, **reading._asdict())
    counts = [sum(math.prod(run.grid[:-2]) for run in runs) for runs in (found, images)]
    if counts[0] != counts[1] or len(found) != len(images):
        raise ValueError(f"{path} has {counts[0]} page(s), but the image has {counts[1]}")
    references = []
    for stored, image in zip(found, images, strict=True):
        clean, noisy = stored.displayed(), image.displayed()
        if clean.plane_shape != noisy.plane_shape:
            sizes = ["{1}x{0}".format(*each.plane_shape) for each in (clean, noisy)]
            raise ValueError(
                f"{path} is {sizes[0]} pixels, but the image is {sizes[1]} (width x height)"
            )
        if clean.channels != noisy.channels:
            raise ValueError(
                f"{path} has {clean.channels} channel(s), but the image has {noisy.channels}"
            )
        array = clean.array.reshape(noisy.array.shape)
        clean = replace(noisy, array=array, alpha=None, nodata=clean.nodata, hidden=clean.hidden)
        references.append(CleanImage(clean, unit_ratio(*_level(noisy), *_level(clean))))
    if references[0].ratio != 1:
        note(f"{path} has another depth: scores are for the image times {references[0].ratio:g}.")
    return references


def _level(image: io.Image) -> tuple[str, float]:
    return image.array.dtype.name, float(np.nanmean(image.filled(), dtype=np.float64))
