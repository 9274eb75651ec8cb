"""Coarse labels from the stroke model, which is asked about one class at a time."""

from collections.abc import Iterable

import numpy as np

from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Mask, Planes, border_of
from gridcrf._image.resampling import Grid
from gridcrf._labels.potts import SolverSettings
from gridcrf._segment.coarse_labels import CoarseLabels, PixelWeights, against_rivals
from gridcrf._segment.features import ClassPrompt, Features
from gridcrf._segment.scribbles import Scribbles
from gridcrf._segment.stroke_field import CELLS, log_odds

# By the number of axes. They are set by hand: the IoU that `training/segmentation.py` searches is
# flat around them, and heavier colours would let glints leave holes.
PIXEL_WEIGHTS = {2: PixelWeights(0.5, 0.3, 2.0, 8.0), 3: PixelWeights(1.0, 0.1, 0.6, 2.0)}
_ROUNDS = 2
_OBJECT_FIRST, _IF_CLICKED = 1.0, 1.5  # Log odds
_CLICK = 40  # Cells
_IN_THE_BOX = {0: 1, 1: -1}  # By label: the object is inside a box, and the background outside.


class StrokeLabeller:
    """A `Labeller` for strokes, clicks and boxes."""

    least_island, nudge = 1.0, 0

    def __init__(self, colours: Planes, pixels: Grid) -> None:
        self._features = Features(colours, *pixels.coarsened(CELLS))
        self.pixel_weights = PIXEL_WEIGHTS[len(pixels.shape)]

    def label(self, scribbles: Scribbles, settings: SolverSettings) -> CoarseLabels:
        """It takes two rounds, since the first one's regions teach the colours."""
        every = range(len(scribbles.classes))
        scores = np.zeros((len(every), *self._features.shape), np.float32)
        for _ in range(_ROUNDS):
            scores = self._round(scribbles, None, scores, every, settings)
        on_border = scores.argmax(axis=0)[border_of(self._features.shape)]
        background = scribbles.background()
        if background is None:
            background = int(np.bincount(on_border).argmax())
        return CoarseLabels(scores, background)

    def relabel(
        self,
        scribbles: Scribbles,
        earlier: CoarseLabels,
        labels: Iterable[int],
        settings: SolverSettings,
    ) -> CoarseLabels:
        scores = self._round(scribbles, scribbles.newest(), earlier.scores, labels, settings)
        return earlier._replace(scores=scores)

    def _round(
        self,
        scribbles: Scribbles,
        newest: Scribbles | None,
        earlier: Planes,
        labels: Iterable[int],
        settings: SolverSettings,
    ) -> Planes:
        """`earlier`'s scores, with those of `labels` found anew."""
        # The log odds that `earlier`'s margins stand for, so that the other classes keep theirs.
        shape, scores = self._features.shape, np.minimum(earlier, 2 * earlier + earlier.max(axis=0))
        stroked = scribbles.counts(shape) > 0
        added = np.zeros_like(stroked) if newest is None else newest.counts(shape) > 0
        box = np.zeros(shape, np.float32)
        if scribbles.box:
            box[scribbles.box_on(shape).inside] = 1
            # The object's strokes outside its box hold their own pixels, and say nothing more.
            stroked[1] |= stroked[0] & (box == 0)
            stroked[0] &= box > 0
        n_stroked, n_added = stroked.sum(axis=0), added.sum(axis=0)
        prior = _second_is_background(scribbles, stroked) if len(scores) == 2 else 0

        def ask(k: int) -> None:
            settings.reporter.pulse()
            prompt = ClassPrompt(
                own=stroked[k],
                rivals=n_stroked > stroked[k],
                previous=np.tanh(earlier[k] / 2),
                newest=np.subtract(added[k], n_added > added[k], dtype=np.float32),
                box=box * _IN_THE_BOX.get(k, 0),
            )
            scores[k] = log_odds(self._features, prompt, settings.strength, prior)

        if len(scores) == 2:  # Each is the other's only rival.
            ask(1)
            scores[0] = -scores[1]
        else:
            parallel_map(ask, labels)
        return against_rivals(scores / 2)


def _second_is_background(scribbles: Scribbles, stroked: Mask) -> float:
    """The prior log odds. The object is usually drawn first, or else has the lower number.

    That is surer still if it was only clicked on.
    """
    first = int(np.all(scribbles.labels[scribbles.order == scribbles.order.min(initial=1 << 62)]))
    odds = _OBJECT_FIRST + _IF_CLICKED * np.exp(-stroked[first].sum() / _CLICK)
    return float(-odds if first else odds)
