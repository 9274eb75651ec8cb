"""The scikit-learn estimator."""

import operator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted

from gridcrf._checks import (
    ArgumentError,
    Progress,
    checked_flag,
    checked_integer,
    checked_number,
    checked_spacing,
)
from gridcrf._labels.metrics import Overlaps
from gridcrf._labels.reporter import stage
from gridcrf._learn.cascade import Cascade, Predictor
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import (
    USUAL_FORM,
    Array,
    Features,
    Labelled,
    MapForm,
    check_features,
    is_many,
    network_of,
)
from gridcrf._learn.objectives import OBJECTIVES
from gridcrf._learn.probe_training import train_probe
from gridcrf._learn.refiner_training import train_refiner
from gridcrf._learn.sampling import Survey, survey
from gridcrf._learn.storage import from_state, to_state
from gridcrf._learn.training import Settings, train
from gridcrf._optimise import reporting
from gridcrf._process import serial_blas
from gridcrf._saved import Saveable, Stored, cannot_store
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver

_GREATEST_STRENGTH = 1e6


class Segmenter(Saveable, BaseEstimator):  # type: ignore[misc]
    """A lattice CRF that learns to label pixels from images and their masks.

    The unary is a multinomial logistic regression on pixel features and a learned non-linear
    expansion of them. An edge costs a learned compatibility of its two labels, times a learned
    function of the contrast across it. One such field on coarse cells informs another on pixels.

    Parameters
    ----------
    features : "multiscale", "dinov2", "channels", "probabilities" or callable
        "multiscale" computes colour, edge and texture features of each image. "dinov2" takes them
        from that network, with the `pretrained` extra, and "dinov2:NAME" from another of its kind,
        by name or folder. With "channels" an image is your own (H, W, F) features, and with
        "probabilities" another model's (h, w, K) output; either may be a tuple `(array, image)`,
        so that boundaries follow the image's edges. A callable takes an image and returns its
        (H, W, F) features.
    logits, channels_first : bool
        With "probabilities", as in `gridcrf.refine`. By default the class axis is told from the
        shapes of a pair.
    spacing : (z, y, x), optional
        A voxel's size, in any unit. It says that the images are volumes, so that (H, W) stands for
        (Z, H, W) throughout. The model keeps the spacing that it was fitted with.
    match_exposure : bool, optional
        Bring each image to the training images' brightness and contrast before its multi-scale
        features are computed. By default it is done unless it makes the training images' classes
        less alike, as it does in varied photos. Pass False where absolute values carry the meaning,
        as in CT.
    classifier : scikit-learn classifier, optional
        Takes the place of the logistic regression. It is cloned, and gets standardised features.
    objective : "pseudo-likelihood" or "likelihood"
        What the compatibilities and contrast weights maximise. "likelihood" takes its marginals
        from sum-product.
    balance : float
        From 0, where a class counts as much as its area, to 1, where all classes count equally.
    l2 : float
        The penalty on the regression's squared weights, against the mean log loss.
    max_samples : int
        How many pixels the unary is fitted to. It bounds the time and memory of `fit`.
    solver : str or solver object, optional
        The solver of the field on pixels, when predicting. By default, five sweeps of mean field.
    strength : float
        Scales the edge costs when predicting. 0 gives the unary alone.
    seed : int
    verbose : bool
        Show a progress bar during `fit`, if stderr is a terminal.

    Attributes
    ----------
    classes_ : (K,) array
        The masks' values, sorted. Assign others to rename the classes.
    compatibility_ : (2, K, K) array
        The relative cost of each label (row) with each label (column) to its right, and below it.
        For volumes a third table is for the next slice. A picture's `Scene.segmenter` has two more,
        for the diagonals.
    contrast_weights_ : (2, 5) array
        For each of those directions, the weight of any edge, and what likeness across it adds.
    class_colours_ : dict
        The (R, G, B) in which `gridcrf predict` shows each class. `gridcrf train` fills it in.
    background : tuple of int or None
        The classes that are not counted as objects, if that is known. It is saved with the model.
    """

    background: tuple[int, ...] | None = None

    _model: Cascade

    def __init__(
        self,
        *,
        features: Features = "multiscale",
        logits: bool = False,
        channels_first: bool | None = None,
        spacing: ArrayLike | None = None,
        match_exposure: bool | None = None,
        classifier: Any = None,
        objective: str = "pseudo-likelihood",
        balance: float = 0.5,
        l2: float = 1e-3,
        max_samples: int = 100_000,
        solver: str | Solver[Any] | None = None,
        strength: float = 1.0,
        seed: int = 0,
        verbose: bool = True,
    ) -> None:
        self.features = features
        self.logits = logits
        self.channels_first = channels_first
        self.spacing = spacing
        self.match_exposure = match_exposure
        self.classifier = classifier
        self.objective = objective
        self.balance = balance
        self.l2 = l2
        self.max_samples = max_samples
        self.solver = solver
        self.strength = strength
        self.seed = seed
        self.verbose = verbose

    def fit(
        self, images: Any, masks: Any, ignore: Any = None, *, progress: Progress | None = None
    ) -> Self:
        """Learn from labelled images.

        Parameters
        ----------
        images : sequence of (H, W) or (H, W, C) arrays
            Their sizes may differ. Each is fetched by index several times and never kept, so
            a sequence that reads files on demand can be larger than memory.
        masks : sequence of (H, W) arrays
            A whole number for each pixel's class. What a masked array hides is unlabelled.
        ignore : number or list of numbers, optional
            The value of unlabelled pixels. `score` leaves them out too.
        progress : callable, optional
            Called with `(done, total)`.
        """
        check_features(self.features)
        settings = self._settings()
        self._check_prediction()
        geometry = Geometry.of(checked_spacing(self.spacing))
        if network_of(self.features) and self.spacing is not None:
            raise ArgumentError(
                "features", f"{self.features!r} is for pictures, so it takes no spacing"
            )
        match_exposure = _optional_flag("match_exposure", self.match_exposure)
        if self.features != "multiscale":
            match_exposure = False
        data = Labelled.checked(
            images, masks, self.features, self._form(self.features), geometry, ignore
        )
        with reporting("Fitting", self.verbose, progress) as report, serial_blas():
            found = survey(data, match_exposure, stage(report, 0, 0.02))
            return self._holding(_trained(data, found, settings, stage(report, 0.02, 1)), ignore)

    def predict(self, image: Any, *, progress: Progress | None = None) -> Any:
        """The (H, W) class of each pixel, or a list of such arrays for a list of images."""
        return self._apply(image, False, progress)

    def predict_proba(self, image: Any, *, progress: Progress | None = None) -> Any:
        """(H, W, K) probabilities in the order of `classes_`, or a list of them for a list.

        If `solver` has no marginals, they come from mean field.
        """
        return self._apply(image, True, progress)

    def score(self, images: Any, masks: Any, ignore: Any = None) -> float:
        """The mean over classes of intersection over union, with the pixels of all images pooled.

        A class counts if it is present or predicted. By default `ignore` is what `fit` had.
        """
        plan, overlaps = self._plan(), Overlaps()
        ignore = self._ignore if ignore is None else ignore
        data = Labelled.checked(
            images, masks, plan.features, plan.form, plan.model.geometry, ignore
        )
        for index, (source, mask) in enumerate(data):
            known = data.is_known(mask)
            predicted = plan.run(plan.view_of(source, f"images[{index}]"))
            overlaps.add(predicted[known], np.asarray(mask)[known])
        if not overlaps.union:
            raise ArgumentError("masks", "must have a pixel that is not ignored, got none")
        return overlaps.mean_iou()

    @property
    def compatibility_(self) -> Array:
        return self._model.fine.compatibility

    @property
    def classes_(self) -> Array:
        return self._model.classes

    @classes_.setter
    def classes_(self, classes: Array) -> None:
        renamed = np.unique(classes)
        if len(renamed) != len(self.classes_) or not np.array_equal(renamed, classes):
            raise ArgumentError("classes_", f"must be {len(self.classes_)} distinct values, sorted")
        self._model = self._model._replace(classes=renamed)

    @property
    def contrast_weights_(self) -> Array:
        return self._model.fine.contrast

    def _holding(self, model: Cascade, ignore: Any = None) -> Self:
        self._model, self._features = model, self.features
        self._ignore = np.asarray(ignore).tolist()
        self.class_colours_: dict[int, tuple[int, int, int]] = {}
        return self

    def _plan(self, sample: Any = None) -> Predictor:
        """With a `sample` of a large image, a plan for all of that image's chunks."""
        check_is_fitted(self)
        self._check_prediction()
        # The setting may say where the network is now. The probe checks that it is the same one.
        has_moved = self._model.probe and network_of(self.features)
        features = self.features if has_moved else self._features
        form = self._form(features)
        plan = Predictor(self._model, features, self.solver, float(self.strength), self.seed, form)
        return plan if sample is None else plan.for_chunks(sample)

    def _form(self, features: Features) -> MapForm:
        form = MapForm(
            checked_flag("logits", self.logits),
            _optional_flag("channels_first", self.channels_first),
        )
        if features == "probabilities":
            return form
        if any(form):
            raise ValueError('logits and channels_first go with features="probabilities" only')
        return USUAL_FORM

    def _apply(self, images: Any, probabilities: bool, progress: Progress | None) -> Any:
        plan = self._plan()
        with reporting("Predicting", False, progress) as report:
            if not is_many(images, plan.features, plan.model.geometry.n_axes):
                return plan.run(plan.view(images), probabilities=probabilities, progress=report)
            results = []
            for index, image in enumerate(images):
                results.append(
                    plan.run(plan.view(image, f"images[{index}]"), probabilities=probabilities)
                )
                report(len(results), len(images))
            return results

    def _settings(self) -> Settings:
        if not isinstance(self.objective, str) or self.objective not in OBJECTIVES:
            raise ArgumentError(
                "objective", f"must be one of {', '.join(OBJECTIVES)}, got {self.objective!r}"
            )
        given = self.classifier
        if given is not None and (
            isinstance(given, type)
            or not (hasattr(given, "fit") and hasattr(given, "predict"))
            or is_regressor(given)
        ):
            raise TypeError(f"classifier must be a scikit-learn classifier object, got {given!r}")
        return Settings(
            given,
            OBJECTIVES[self.objective],
            checked_number("balance", self.balance, 0, 1),
            checked_number("l2", self.l2, 0),
            checked_integer("max_samples", self.max_samples, 1),
            checked_integer("seed", self.seed),
        )

    def _check_prediction(self) -> None:
        checked_number("strength", self.strength, 0, _GREATEST_STRENGTH)
        if self.solver is not None:
            checked_solver(self.solver)

    def _state(self) -> dict[str, Any]:
        if callable(self._features):
            raise cannot_store("it was fitted with your own feature function")
        extras = {
            "features": self._features,
            "ignore": self._ignore,
            "class_colours": self.class_colours_,
            "background": self.background,
        }
        return to_state(self._model) | extras

    def _restore(self, state: Stored) -> None:
        self._model = from_state(state)
        self._features, self._ignore = state["features"], state["ignore"]
        self.class_colours_ = dict(state["class_colours"])
        if state.get("background") is not None:
            self.background = tuple(map(operator.index, state["background"]))
        if state.version == 1:  # Version 1 took all values as they came.
            self.match_exposure = False
        check_features(self._features)
        self._check_prediction()


def _trained(data: Labelled, found: Survey, settings: Settings, progress: Progress) -> Cascade:
    if network := network_of(data.features):
        return train_probe(data, found, network, settings, progress)
    if data.features == "probabilities":
        return train_refiner(data, found, settings, progress)
    return train(data, found, settings, progress)[0]


def _optional_flag(name: str, value: object) -> bool | None:
    return None if value is None else checked_flag(name, value)
