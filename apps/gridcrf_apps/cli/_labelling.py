"""The labels that `segment`, `refine` and `predict` find, and the files that they write of them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf import io
from gridcrf_apps.cli._batch import Job

Array = NDArray[Any]
Colours = Mapping[int, tuple[int, int, int]]


class Labelling(NamedTuple):
    """A class for each place in the grid of an image. The labels may be lazy."""

    image: io.Image
    labels: Array
    classes: Array
    colours: Colours

    @classmethod
    def of_frames(cls, image: io.Image, frames: Sequence[Any], colours: Colours) -> "Labelling":
        """From a `Segmentation` of each frame."""
        classes = np.unique(np.concatenate([each.classes for each in frames]))
        return cls(image, image.joined([each.labels for each in frames]), classes, colours)

    def summary(self) -> str:
        return self.image.derived(self.labels).summary()

    def write(self, job: Job, compute: Callable[[Any], None] | None = None) -> None:
        labels = self.labels if self.labels.dtype.kind in "iu" else self.labels.astype(np.int64)
        classes = None if isinstance(labels, np.ndarray) else self.classes.tolist()
        options: dict[str, Any] = {
            "overwrite": job.overwrite,
            "classes": classes,
            "compute": compute,
        }
        io.write_mask(job.target, labels, self.colours, self.image, **options)


def check_outputs_fit(job: Job, image: io.Image) -> None:
    """Refuse, before the work, a format that cannot hold the mask or the cut-out of `image`."""
    io.check_writable(job.target, image.derived(np.broadcast_to(np.uint8(0), image.grid)))
    if "cut-outs" in job.extras:
        io.check_writable(job.extras["cut-outs"], image)


def probabilities_of(frames: Sequence[Any], classes: Array) -> list[Array]:
    """Those of each `Segmentation`, with 0 for any of the `classes` that it lacks."""
    shares = [each.probabilities for each in frames]
    for at, each in enumerate(frames):
        if len(each.classes) < len(classes):
            shares[at] = np.zeros((*each.labels.shape, len(classes)), np.float32)
            shares[at][..., np.isin(classes, each.classes)] = each.probabilities
    return shares


def write_probabilities(
    path: Path, image: io.Image, frames: Sequence[Array], overwrite: bool
) -> None:
    """NaN marks the pixels with no data."""
    probabilities, void = image.joined(frames), image.nodata_pixels()
    if void is not None:
        probabilities = np.where(void[..., None], np.nan, probabilities)
    io.write(
        path, image.derived(probabilities, None if void is None else np.nan), overwrite=overwrite
    )
