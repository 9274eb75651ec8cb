"""An image that is segmented again and again, as strokes are added."""

import os
from dataclasses import replace
from threading import RLock
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import checked_channels, checked_spacing
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Shape
from gridcrf._segment.colours import checked_pixels
from gridcrf._segment.lattices import Lattices
from gridcrf._segment.marks import Marks, checked_marks
from gridcrf._segment.planes import Labels
from gridcrf._segment.potts import Settings, SolverChoice
from gridcrf._segment.result import Preview, Segmentation
from gridcrf._segment.tiles import require_room

if TYPE_CHECKING:
    from gridcrf._learn import Segmenter
    from gridcrf._learn.everywhere import Everywhere

Assist = str | os.PathLike[str] | None
Scope = Literal["object", "everywhere"]
_Result = TypeVar("_Result", bound=Segmentation)


class Scene:
    """Keeps what was computed from an image, so that each further stroke is answered quickly.

    Pass all the strokes so far to each call. Calls from several threads take turns.

    Parameters
    ----------
    image, spacing
        As in `gridcrf.segment`.
    assist : str or path, optional
        "sam2", or the name or folder of a SAM 2 model, whose masks then give the unary costs. It
        needs the `pretrained` extra, and is for pictures only.
    scope : "object" or "everywhere"
        Label the objects that the strokes lie on, or all that looks like them.

    Attributes
    ----------
    shape, preview_shape : tuple of int
        Of the labels that `segment` and `preview` give.
    """

    def __init__(
        self,
        image: ArrayLike,
        assist: Assist = None,
        scope: Scope = "object",
        *,
        spacing: ArrayLike | None = None,
    ) -> None:
        lengths = checked_spacing(spacing)
        _check_options(assist, scope, is_volume=spacing is not None)
        require_room(checked_channels(image, "image", len(lengths)).shape[:-1], 2)
        self._pixels, self._spacing = checked_pixels(image, len(lengths)), spacing
        self._turn = RLock()
        self._labeller: Lattices | Everywhere = (
            Lattices(self._pixels, lengths, assist) if scope == "object" else self._everywhere()
        )
        self.shape: Shape = self._labeller.shape
        self.preview_shape: Shape = self._labeller.preview_shape

    def segment(
        self,
        scribbles: ArrayLike | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        strength: float = 1.0,
        seed: int = 0,
    ) -> Segmentation:
        """The result at full size. The arguments are those of `gridcrf.segment`."""
        settings, marks = Settings.checked(solver, strength, seed), self._marks(scribbles, box)
        require_room(self.shape, len(marks.classes))
        with self._turn:
            found = self._labeller.segment(marks, settings)
        return _object_and_rest(found) if scribbles is None else found

    def preview(
        self,
        scribbles: ArrayLike | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        strength: float = 1.0,
        seed: int = 0,
    ) -> Preview:
        """The result at `preview_shape`, for full-size strokes."""
        settings, marks = Settings.checked(solver, strength, seed), self._marks(scribbles, box)
        with self._turn:
            found = self._labeller.preview(marks, settings)
        return _object_and_rest(found) if scribbles is None else found

    def model(self, scribbles: ArrayLike) -> tuple[GridCRF, Labels]:
        """The CRF that `preview` solves, and the class that each of its labels stands for."""
        if not isinstance(self._labeller, Lattices):
            raise ValueError('model is for scope="object": with "everywhere", use segmenter')
        with self._turn:
            return self._labeller.model(self._marks(scribbles, None))

    def segmenter(self, scribbles: ArrayLike) -> "Segmenter":
        """A fitted `Segmenter` that finds what looks like the strokes, in other images too."""
        marks, labeller = self._marks(scribbles, None), self._labeller
        with self._turn:
            learner = self._everywhere() if isinstance(labeller, Lattices) else labeller
            return learner.segmenter(marks)

    def _marks(self, scribbles: ArrayLike | None, box: ArrayLike | None) -> Marks:
        if box is not None and not isinstance(self._labeller, Lattices):
            raise ValueError('box is for scope="object": with "everywhere", pass scribbles alone')
        return checked_marks(scribbles, box, self.shape)

    def _everywhere(self) -> "Everywhere":
        from gridcrf._learn.everywhere import Everywhere  # It brings in scikit-learn.

        is_grey = self._pixels.shape[-1] == 1
        return Everywhere(self._pixels[..., 0] if is_grey else self._pixels, self._spacing)


def _check_options(assist: object, scope: object, is_volume: bool) -> None:
    if not isinstance(scope, str) or scope not in get_args(Scope):
        raise ValueError(f'scope must be "object" or "everywhere", got {scope!r:.60}')
    if assist is None:
        return
    if not isinstance(assist, str | os.PathLike) or assist == "":
        raise TypeError(
            f'assist must be None, "sam2", or a model\'s name or folder, got {assist!r:.60}'
        )
    if scope == "everywhere":
        raise ValueError('assist finds single objects, so it does not go with scope="everywhere"')
    if is_volume:
        raise ValueError("assist is for pictures only: leave it out for a volume, or pass a slice")


def _object_and_rest(found: _Result) -> _Result:
    """A box's classes, 1 and 2, as 1 and 0."""
    return replace(
        found,
        labels=(found.labels == 1).astype(np.uint8),
        classes=np.array([0, 1], np.uint8),
        probabilities=np.dstack([found.probabilities[..., 1], found.probabilities[..., 0]]),
    )
