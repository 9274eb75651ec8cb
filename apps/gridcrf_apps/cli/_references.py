"""Score denoised pictures against the clean ones of ``--reference``."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf.io import Picture, read_pictures
from gridcrf.io._depth import Pixels
from gridcrf.io._nodata import hiding, measured
from gridcrf.io._options import Reading
from gridcrf.io._reading import check_same_size
from gridcrf_apps._measure.quality import Quality, image_quality
from gridcrf_apps._terminal import note

# Between 0-1, 0-255 and 0-65535.
_UNIT_RATIOS = (1, 255, 257, 65535, 1 / 255, 1 / 257, 1 / 65535)


class Scores(NamedTuple):
    """Of the result and of the input, against a reference."""

    after: Quality
    before: Quality

    @classmethod
    def mean(cls, scores: list["Scores"]) -> "Scores":
        return cls(*(Quality(*each) for each in np.mean(scores, axis=0).tolist()))

    def __str__(self) -> str:
        return f"{self.after} (input: {self.before.psnr:.2f} dB, {self.before.ssim:.4f})"


class Reference(NamedTuple):
    """A clean picture, and the factor that brings the input to its units."""

    picture: Picture
    ratio: float

    def scores(self, before: Picture, after: Picture) -> Iterator[Scores]:
        """For each frame that has any data."""
        for *parts, clean in zip(
            after.frames(), before.frames(), self.picture.frames(), strict=True
        ):
            truth = values_of(clean.flat())
            images = [values_of(part.flat(), self.ratio) for part in parts]
            if not (np.ma.getmaskarray(truth) | np.ma.getmaskarray(images[0])).all():
                yield Scores(*(image_quality(image, truth) for image in images))


def values_of(picture: Picture, ratio: float = 1) -> Pixels:
    """As a viewer shows them, times `ratio`. Those without data are masked."""
    picture = picture.displayed()
    pixels = measured(picture)
    return hiding(pixels if ratio == 1 else pixels * np.float32(ratio), picture.absent())


def read_references(path: Path, pictures: list[Picture], reading: Reading) -> list[Reference]:
    found = read_pictures(path, reading)
    counts = [sum(math.prod(p.grid[:-2]) for p in each) for each in (found, pictures)]
    if counts[0] != counts[1] or len(found) != len(pictures):
        raise ValueError(f"{path} has {counts[0]} page(s), but the image has {counts[1]}")
    references = []
    for stored, picture in zip(found, pictures, strict=True):
        clean, noisy = stored.displayed(), picture.displayed()
        check_same_size(path, clean.shape, noisy.shape)
        if clean.channels != noisy.channels:
            raise ValueError(
                f"{path} has {clean.channels} channel(s), but the image has {noisy.channels}"
            )
        pixels = clean.pixels.reshape(noisy.pixels.shape)
        clean = replace(noisy, pixels=pixels, alpha=None, nodata=clean.nodata, hidden=clean.hidden)
        references.append(Reference(clean, _unit_ratio(noisy, clean)))
    if references[0].ratio != 1:
        note(f"{path} has another depth: scores are for the image times {references[0].ratio:g}.")
    return references


def _unit_ratio(noisy: Picture, clean: Picture) -> float:
    """Return the customary factor between two depths that best matches the mean levels."""
    if noisy.pixels.dtype == clean.pixels.dtype:
        return 1
    level, clean_level = (np.nanmean(measured(each), dtype=np.float64) for each in (noisy, clean))
    return min(_UNIT_RATIOS, key=lambda ratio: abs(np.log(abs(level * ratio / clean_level))))
