"""What the network sees of one class on the coarse grid: contrasts, colour models and distances.

It never sees a colour itself, so one network serves any number of channels in any units. No one
feature is reliable: a shortest path escapes through a gap in an outline, and colours recur.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from gridcrf._image.blur import blur, smoothed
from gridcrf._image.colour import ColourTransform
from gridcrf._image.contrast import edge_lengths, squared_differences
from gridcrf._image.planes import Mask, Planes, border_of, channels_last
from gridcrf._image.resampling import pooled
from gridcrf._regions import Shape, Spacing, steps_for
from gridcrf._segment.codebook import Codebook
from gridcrf._segment.geodesic import geodesic_distance

N_FEATURES = 28
_WHITENING = 0.7
_CODEBOOK_SIZE = 96
_HISTOGRAM_MODES = 10  # The principal components that stand for a histogram of the codebook.
_TEXTURE = 0.8  # The scale of the texture feature, beside colour.
_FLAT_STEP = 0.1  # What a path pays for a cell where it crosses no edge.
_OPENNESS = 4  # From a closeness to the border to log odds of being the background.
_FARTHEST = 200  # In cells.


class ClassPrompt(NamedTuple):
    """What the user has said about one class. Its rivals are all the other classes."""

    own: Mask  # The strokes so far.
    rivals: Mask
    previous: Planes  # The last answer, from -1 for a rival to 1 for the class. 0 if there is none.
    newest: Planes  # 1 on a stroke of the class that came after that answer, and -1 on a rival's.
    box: Planes  # Inside a box, 1 if it is around the class and -1 if around a rival. Elsewhere 0.

    def swapped(self) -> "ClassPrompt":
        """The same, as the rivals see it."""
        return ClassPrompt(self.rivals, self.own, -self.previous, -self.newest, -self.box)


def colour_transform(pixels: NDArray[Any]) -> ColourTransform:
    """To the colours that the network was trained on."""
    return ColourTransform.whitened(pixels, _WHITENING)


class Features:
    """Holds the features that no stroke changes.

    Attributes
    ----------
    contrast : (D, *shape)
        Across each edge between cells that share a face.
    """

    def __init__(self, colours: Planes, shape: Shape, spacing: Spacing) -> None:
        """`colours` are whitened (C, ...) planes, the largest last, to be pooled to `shape`."""
        self.shape, self.spacing = shape, spacing
        faces, self._neighbours = 2 * len(shape), 3 ** len(shape) - 1
        self._lengths = edge_lengths(self._neighbours, spacing)

        means = pooled(colours, shape)
        smooth = smoothed(means, spacing)
        roughness = squared_differences(channels_last(colours), faces).sum(axis=0, keepdims=True)
        roughness = np.sqrt(pooled(roughness, shape))
        texture = np.log(smoothed(roughness, spacing) + 0.2 * roughness.mean() + 1e-6)
        appearance = np.concatenate([(means + smooth) / 2, _TEXTURE * texture])
        self._codebook = Codebook.fit(appearance, _CODEBOOK_SIZE)
        self._index = self._codebook.nearest(appearance)

        squares = squared_differences(channels_last(smooth), self._neighbours)
        self._edge_steps = _FLAT_STEP * self._lengths + squares / np.float32(squares.mean() or 1)
        self.contrast = _relative(squared_differences(channels_last(means), faces))
        self._border = border = border_of(shape)
        near_border, self._compact = _closeness(border, self._edge_steps), self._compactness()
        self._openness = near_border - _closeness(border, self._lengths, round_trips=1)
        self._of_image = [
            _around(self.contrast),
            _around(_relative(squared_differences(channels_last(means[-1:]), faces))),
            _around(_relative(squares[: len(shape)])),
            _around(_relative(squared_differences(channels_last(texture), faces))),
            _relative(roughness)[0] - 0.6,
            near_border,
            self.likeness(border),
            self._compact,
            self._texture_gradient(),
        ]

    def is_background(self, prompt: ClassPrompt, prior: float = 0) -> bool:
        """Whether the class holds more of the image's border than its rivals do.

        Before there is an answer this is guessed from the strokes, with `prior` log odds.
        """
        if prompt.box.any():
            return bool(prompt.box.min() < 0)
        if not (prompt.own.any() and prompt.rivals.any()):
            return bool(prompt.rivals.any())
        if prompt.previous.any():
            return bool(prompt.previous[self._border].mean() > 0)
        return self._backgroundness(prompt.own) + prior > self._backgroundness(prompt.rivals)

    def _backgroundness(self, strokes: Mask) -> float:
        """Few edges lie between a background and the border, and its colours are spread out."""
        reach = _closeness(strokes, self._edge_steps)[self._border].mean()
        return float(
            _OPENNESS * (reach + self._openness[strokes].mean()) - self._compact[strokes].mean()
        )

    def of_class(self, prompt: ClassPrompt) -> Planes:
        """(N_FEATURES, *shape), each from about -1 to 1."""
        planes = [*self._of_image, prompt.previous, prompt.box, *self._of_correction(prompt)]

        # With no strokes, the class's colours are those in its box, and the rivals' the border's.
        by_strokes = (
            self.likeness(prompt.own if prompt.own.any() else prompt.box > 0),
            self.likeness(prompt.rivals if prompt.rivals.any() else self._border),
        )
        by_region = self.likeness(prompt.previous > 0), self.likeness(prompt.previous < 0)
        chance = expit(by_strokes[0] - by_strokes[1] + by_region[0] - by_region[1])
        change = np.sqrt(squared_differences(chance[..., None], self._neighbours))
        for strokes, mismatch in (prompt.own, 1 - chance), (prompt.rivals, chance):
            # Such a path pays for a low or changing chance of its class (Bai and Sapiro 2007).
            steps = _FLAT_STEP * self._edge_steps + mismatch**2 * self._lengths + 5 * change
            planes += [strokes, _closeness(strokes, self._lengths, round_trips=1)]
            planes += [_closeness(strokes, self._edge_steps), _closeness(strokes, steps)]
        return np.array([*planes, *by_strokes, *by_region], np.float32)

    def _of_correction(self, prompt: ClassPrompt) -> list[Planes]:
        """Where the last answer's outline is, and what the newest stroke says against it."""
        is_new, sign = prompt.newest != 0, np.sign(prompt.newest.sum())
        side = np.sign(prompt.previous)
        outline = squared_differences(side[..., None], 2 * side.ndim).sum(axis=0) > 0
        depth, away = (_distance(each, self._lengths, round_trips=1) for each in (outline, is_new))
        # People click in the middle of an error, so the distance to the outline tells its size.
        size = depth[is_new].max(initial=0) + 1
        return [
            side * np.log1p(depth) / 3,
            sign * np.clip(2 - 1.5 * away / size, 0, 1) * (size < _FARTHEST),
            sign * _compressed(away),
            sign * _closeness(is_new, self._edge_steps),
            sign * self.likeness(is_new),
        ]

    def _compactness(self) -> Planes:
        """An object's colours keep together, and a background's are spread (Liu et al. 2007)."""
        index, similarity = self._index.ravel(), self._codebook.similarity

        def mean_of_like_cells(values: NDArray[Any]) -> NDArray[Any]:
            totals, counts = (np.bincount(index, each, len(similarity)) for each in (values, None))
            return np.asarray((totals @ similarity) / (counts @ similarity))

        places = np.indices(self.shape).reshape(len(self.shape), -1).T / self.shape
        spread = sum(mean_of_like_cells(x**2) - mean_of_like_cells(x) ** 2 for x in places.T)
        by_entry = np.log((places.var(axis=0).sum() + 0.01) / (spread + 0.01))
        return np.asarray(by_entry[self._index], np.float32)

    def _texture_gradient(self) -> Planes:
        """How fast the local histogram of appearances changes (Martin, Fowlkes and Malik 2004)."""
        strengths, modes = np.linalg.eigh(self._codebook.similarity)
        modes = (modes * np.sqrt(strengths.clip(0)))[:, -_HISTOGRAM_MODES:]
        histograms = smoothed(modes.T.take(self._index, axis=1), self.spacing)
        histograms = blur(histograms, steps_for(2, self.spacing, least=0), "edge")
        return _around(
            _relative(squared_differences(channels_last(histograms), 2 * len(self.shape)))
        )

    def likeness(self, examples: Mask) -> Planes:
        """Half the log of how much commoner a cell's appearance is there than in the image."""
        if not examples.any():
            return np.zeros(self.shape, np.float32)
        [costs] = self._codebook.costs(self._index, examples[None].astype(np.float32))
        return np.asarray((costs / -2).take(self._index))


def _distance(seeds: Mask, steps: Planes, round_trips: int) -> Planes:
    if not seeds.any():
        return np.full(seeds.shape, _FARTHEST, np.float32)
    return np.minimum(geodesic_distance(seeds, steps, round_trips), np.float32(_FARTHEST))


def _compressed(distance: Planes) -> Planes:
    """Falls with the logarithm of the distance, to 0 far away or with no seeds."""
    return np.asarray(np.log((_FARTHEST + 1) / (distance + 1)) / 3, np.float32)


def _closeness(seeds: Mask, steps: Planes, round_trips: int = 2) -> Planes:
    return _compressed(_distance(seeds, steps, round_trips))


def _relative(amounts: Planes) -> Planes:
    return np.asarray(np.log1p(amounts / np.float32(amounts.mean() or 1)))


def _around(contrast: Planes) -> Planes:
    """From (D, ...) values on the edges to their mean around each cell, less a typical value."""
    behind = sum(np.roll(plane, 1, axis=-1 - d) for d, plane in enumerate(contrast))
    return np.asarray((contrast.sum(axis=0) + behind) / (2 * len(contrast)) - 0.4)
