"""One image and its prediction, as `gridcrf refine` solves them."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gridcrf
from gridcrf import io
from gridcrf_apps._terminal import by_frame, naming
from gridcrf_apps.cli._labelling import Array, Labelling


class Problem(NamedTuple):
    """`source` and `path` are the files of the two. `settings` are keywords of `gridcrf.refine`."""

    source: Path
    path: Path
    image: io.Image
    prediction: io.Prediction
    settings: Mapping[str, Any]

    def naming_files(self) -> AbstractContextManager[None]:
        return naming(image=self.source, probabilities=self.path)

    def solve(self, **changes: Any) -> list["gridcrf.Segmentation"]:
        def refine(frame: tuple[Array, Array], progress: Any) -> "gridcrf.Segmentation":
            return gridcrf.refine(*frame, progress=progress, **{**self.settings, **changes})

        with self.naming_files():
            return by_frame(self.source.name, refine, list(self._frames()))

    def labelling(self, frames: list["gridcrf.Segmentation"]) -> Labelling:
        mask = self.prediction.mask
        found = Labelling.of_frames(self.image, frames, mask.colours if mask else {})
        return self._within_reach(found._replace(classes=self.classes(frames)))

    def classes(self, frames: list["gridcrf.Segmentation"]) -> Array:
        """Those of the results, and those that only other masks of the job have."""
        others = [] if self.settings["objects"] else self.prediction.classes
        own = {label for each in frames for label in each.classes.tolist()}
        return np.array(sorted(own | set(others) - {self.settings.get("unknown")}))

    def lazy_labelling(self) -> Labelling:
        from gridcrf.dask import refine

        values, mask = self.prediction.values, self.prediction.mask
        frames: Any = [refine(*frame, **self.settings) for frame in self._frames()]
        labels = self.image.joined(frames)
        # Sigmoids add a class for the background.
        channels = max(values.shape[len(self.image.grid) :], default=1)
        ends = np.union1d(self.prediction.classes or [channels], [0])
        return self._within_reach(Labelling(self.image, labels, ends, mask.colours if mask else {}))

    def without_reach(self) -> io.Image:
        """The image, with no data wherever the prediction does not reach."""
        covered, hidden = self.prediction.covered, self.image.hidden
        if covered is None:
            return self.image
        outside = np.broadcast_to(~covered, self.image.grid)
        return replace(self.image, hidden=outside if hidden is None else hidden | outside)

    def _within_reach(self, found: Labelling) -> Labelling:
        """Beyond the prediction a map has no data, and any other image has class 0."""
        covered = self.prediction.covered
        if covered is None or self.image.is_map:
            return found._replace(image=self.without_reach())
        return found._replace(labels=found.labels * covered, classes=np.union1d(found.classes, [0]))

    def _frames(self) -> Iterator[tuple[Array, Array]]:
        """The prediction and the pixels of each."""
        values = self.prediction.values
        if values.shape[: len(self.image.grid)] == self.image.grid:
            values = self.image.masked(values)
        for index in np.ndindex(self.image.series_shape):
            yield values[index], self.image.part(index).filled()
