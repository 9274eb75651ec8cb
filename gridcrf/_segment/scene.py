"""An image that is segmented again and again, as strokes are added."""

import os
from dataclasses import replace
from threading import RLock
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError, Progress, checked_channels, checked_spacing
from gridcrf._image.colour import checked_pixels
from gridcrf._image.sampling import sample_pixels
from gridcrf._image.tones import ToneCurve, ToneSurvey
from gridcrf._labels.potts import SolverChoice, SolverSettings
from gridcrf._labels.probabilities import Labels
from gridcrf._labels.reporter import Reporter
from gridcrf._labels.result import Preview, Segmentation
from gridcrf._labels.tiled import require_room
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Shape
from gridcrf._segment.coarse_to_fine import CoarseToFine
from gridcrf._segment.scribbles import Scribbles, checked_scribbles
from gridcrf._segment.stroke_order import CallHistory

if TYPE_CHECKING:
    from gridcrf._learn import Segmenter
    from gridcrf._segment.everywhere import Everywhere

Assist = str | os.PathLike[str] | None
Scope = Literal["object", "everywhere"]
_Result = TypeVar("_Result", bound=Segmentation)

_SAMPLES = 4096  # Of the marked pixels, for their range.


class Scene:
    """Keeps what was computed from an image, so that each further stroke is answered quickly.

    Pass all the strokes so far to each call. With `order`, the result is that of `gridcrf.segment`,
    whatever calls came before. Without it, what each call adds counts as the next stroke. A scene
    has its own copy of the image, and can be pickled. Calls from several threads take turns.

    Parameters
    ----------
    image, spacing, progress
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
        progress: Progress | None = None,
    ) -> None:
        lengths, reporter = checked_spacing(spacing), Reporter(progress)
        _check_options(assist, scope, is_volume=spacing is not None)
        require_room(checked_channels(image, "image", len(lengths)).shape[:-1], 2)
        self._pixels = checked_pixels(image, len(lengths)).copy()
        self._spacing = None if spacing is None else np.array(spacing, np.float64)
        self._turn, self._history = RLock(), CallHistory()
        self._assist, self._scope, self._survey = assist, scope, ToneSurvey(self._pixels)
        self._tones = self._survey.curve()
        self._labeller = self._prepared(self._tones, reporter)
        self.shape: Shape = self._labeller.shape
        self.preview_shape: Shape = self._labeller.preview_shape
        reporter.finish()

    def segment(
        self,
        scribbles: ArrayLike | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        order: ArrayLike | None = None,
        strength: float = 1.0,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> Segmentation:
        """The result at full size. The arguments are those of `gridcrf.segment`."""
        settings = SolverSettings.checked(solver, strength, seed, progress)
        with self._turn:
            checked = self._ordered(scribbles, box, order)
            require_room(self.shape, len(checked.classes))
            found = self._labeller_for(checked, settings.reporter).segment(checked, settings)
        settings.reporter.finish()
        return _object_and_rest(found) if scribbles is None else found

    def preview(
        self,
        scribbles: ArrayLike | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        order: ArrayLike | None = None,
        strength: float = 1.0,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> Preview:
        """The result at `preview_shape`, for full-size strokes."""
        settings = SolverSettings.checked(solver, strength, seed, progress)
        with self._turn:
            checked = self._ordered(scribbles, box, order)
            found = self._labeller_for(checked, settings.reporter).preview(checked, settings)
        settings.reporter.finish()
        return _object_and_rest(found) if scribbles is None else found

    def model(
        self, scribbles: ArrayLike, *, order: ArrayLike | None = None
    ) -> tuple[GridCRF, Labels]:
        """The CRF that `preview` solves, and the class that each of its labels stands for."""
        with self._turn:
            checked = self._ordered(scribbles, None, order)
            labeller = self._labeller_for(checked, Reporter())
            if not isinstance(labeller, CoarseToFine):
                raise ValueError('model is for scope="object": with "everywhere", use segmenter')
            return labeller.model(checked)

    def segmenter(
        self,
        scribbles: ArrayLike,
        solver: SolverChoice = None,
        *,
        strength: float = 1.0,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> "Segmenter":
        """A fitted `Segmenter` that finds what looks like the strokes, in other images too.

        It keeps `solver`, `strength` and `seed`, and labels as `scope="everywhere"` does with them.
        """
        settings = SolverSettings.checked(solver, strength, seed, progress)
        checked = checked_scribbles(scribbles, None, None, self.shape)
        with self._turn:
            labeller = self._labeller_for(checked, settings.reporter)
            if isinstance(labeller, CoarseToFine):
                labeller = self._everywhere(
                    self._tones_for(checked), Reporter(settings.reporter.pulse)
                )
            model = labeller.segmenter(checked, settings)
        settings.reporter.finish()
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_turn"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=RLock())

    def _ordered(
        self, scribbles: ArrayLike | None, box: ArrayLike | None, order: ArrayLike | None
    ) -> Scribbles:
        has_order = self._scope == "object"
        if box is not None and not has_order:
            raise ArgumentError(
                "box", 'is for scope="object": with "everywhere", pass scribbles alone'
            )
        checked = checked_scribbles(scribbles, box, order, self.shape)
        return self._history.ordered(checked) if has_order and order is None else checked

    def _labeller_for(
        self, scribbles: Scribbles, reporter: Reporter
    ) -> "CoarseToFine | Everywhere":
        """The features are computed again if the strokes call for another tone curve."""
        if self._assist is None:
            tones = self._tones_for(scribbles)
            new, old = (curve and (curve.limit, *curve.centre) for curve in (tones, self._tones))
            if new != old:
                self._labeller, self._tones = self._prepared(tones, Reporter(reporter.pulse)), tones
        return self._labeller

    def _tones_for(self, scribbles: Scribbles) -> ToneCurve | None:
        step = 1 + len(scribbles.labels) // _SAMPLES
        values, labels = self._pixels[*scribbles.positions[:, ::step]], scribbles.labels[::step]
        marked = [values[labels == label] for label in np.unique(labels)]
        if scribbles.box:  # It holds all the classes, so they count as one.
            inside = sample_pixels(self._pixels[scribbles.box.inside], _SAMPLES)
            marked = [np.vstack([values, inside])]
        return self._survey.curve(marked)

    def _prepared(self, tones: ToneCurve | None, reporter: Reporter) -> "CoarseToFine | Everywhere":
        reporter.pulse()
        if self._scope == "everywhere":
            return self._everywhere(tones, reporter)
        pixels = tones.apply(self._pixels) if tones else self._pixels
        return CoarseToFine(pixels, checked_spacing(self._spacing), self._assist)

    def _everywhere(self, tones: ToneCurve | None, reporter: Reporter) -> "Everywhere":
        from gridcrf._segment.everywhere import Everywhere  # It brings in scikit-learn.

        pixels = self._pixels[..., 0] if self._pixels.shape[-1] == 1 else self._pixels
        return Everywhere(pixels, self._spacing, tones, reporter)


def _check_options(assist: object, scope: object, is_volume: bool) -> None:
    if not isinstance(scope, str) or scope not in get_args(Scope):
        raise ArgumentError("scope", f'must be "object" or "everywhere", got {scope!r:.60}')
    if assist is None:
        return
    if not isinstance(assist, str | os.PathLike) or assist == "":
        raise TypeError(
            f'assist must be None, "sam2", or a model\'s name or folder, got {assist!r:.60}'
        )
    if scope == "everywhere":
        raise ArgumentError(
            "assist", 'finds single objects, so it does not go with scope="everywhere"'
        )
    if is_volume:
        raise ArgumentError(
            "assist", "is for pictures only: leave it out for a volume, or pass a slice"
        )


def _object_and_rest(found: _Result) -> _Result:
    """A box's classes, 1 and 2, as 1 and 0."""
    return replace(
        found,
        labels=(found.labels == 1).astype(np.uint8),
        classes=np.array([0, 1], np.uint8),
        probabilities=np.dstack([found.probabilities[..., 1], found.probabilities[..., 0]]),
    )
