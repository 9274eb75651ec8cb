"""A fitted model as the named arrays of a model file, and back."""

from typing import Any

import numpy as np

from gridcrf._checks import checked_number, checked_spacing
from gridcrf._image.tones import ToneCurve
from gridcrf._learn.cascade import Cascade
from gridcrf._learn.colours import Colours
from gridcrf._learn.exposure import Exposure
from gridcrf._learn.features import multiscale_features
from gridcrf._learn.field import Field
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Array, network_of
from gridcrf._learn.logistic import Logistic
from gridcrf._learn.maps import Refiner
from gridcrf._learn.probe import Probe
from gridcrf._learn.unary import Unary
from gridcrf._learn.views import COARSE_AFFINITIES, FINE_AFFINITIES
from gridcrf._refine.parameters import N_INPUTS, FieldParameters, Regression
from gridcrf._regions import whole
from gridcrf._saved import Stored, cannot_store

_TINY = float(np.finfo(np.float32).smallest_subnormal)


def to_state(model: Cascade) -> dict[str, Any]:
    probe = {}
    if model.probe:
        probe = {
            "probe_signature": model.probe.signature,
            **_unary_state(model.probe.unary, "probe_"),
        }
    colours = model.colours._asdict()
    tones = colours.pop("tones")
    exposure = colours.pop("exposure")._asdict() if model.colours.exposure else {}
    return {
        "levels": model.geometry.levels,
        "spacing": model.geometry.spacing if model.geometry.n_axes > 2 else None,
        "classes": model.classes,
        **{f"colour_{name}": value for name, value in colours.items() if value is not None},
        **{f"exposure_{name}": np.asarray(value) for name, value in exposure.items()},
        "tones": tones and list(tones),
        "refining": model.refiner and model.refiner.strength,
        **_regression_state(model.refiner.regression if model.refiner else None),
        **probe,
        **_unary_state(model.unary, ""),
        "contrast_scales": model.contrast_scales,
        **{f"coarse_{name}": value for name, value in model.coarse._asdict().items()},
        **{f"fine_{name}": value for name, value in model.fine._asdict().items()},
        "sharpness": np.array(model.sharpness, np.float64),
    }


def _regression_state(regression: Regression | None) -> dict[str, Any]:
    if regression is None:
        return {}
    layers = {f"refine_layer_{index}": layer for index, layer in enumerate(regression.layers)}
    return {"refine_limits": regression.limits, **layers}


def _unary_state(unary: Unary, prefix: str) -> dict[str, Any]:
    if not isinstance(unary.scorer, Logistic):
        raise cannot_store("it was fitted with your own classifier")
    arrays = {"feature_mean": unary.mean, "feature_spread": unary.spread, **unary.scorer._asdict()}
    return {prefix + name: array for name, array in arrays.items()}


def from_state(state: Stored) -> Cascade:
    def floats(name: str, *shape: int | None, low: float = -np.inf) -> Array:
        return state.array(name, "f", shape, low).astype(np.float32)

    def field(name: str, n_evidence: int, n_affinities: int) -> Field:
        # A model that was fitted to the strokes on a picture has the two diagonals too.
        has_diagonals = name == "fine" and geometry.n_axes == 2 and len(state["fine_contrast"]) == 4
        directions = 4 if has_diagonals else geometry.n_axes
        return Field(
            floats(f"{name}_bias", len(classes)),
            floats(f"{name}_trust", n_evidence, low=0),
            floats(f"{name}_contrast", directions, n_affinities, low=0),
            floats(f"{name}_compatibility", directions, len(classes), len(classes), low=0),
        )

    def unary(prefix: str) -> Unary:
        mean = floats(f"{prefix}feature_mean", None)
        hinges = floats(f"{prefix}hinges", None, len(mean) + 1)
        linear = floats(f"{prefix}linear", len(classes), len(mean) + 1)
        logistic = Logistic(hinges, linear, floats(f"{prefix}expanded", len(classes), len(hinges)))
        return Unary(mean, floats(f"{prefix}feature_spread", len(mean), low=_TINY), logistic)

    geometry = Geometry.of(checked_spacing(state.get("spacing")))  # Version 1 has none.
    if (levels := state.get("levels", geometry.levels)) not in range(2, geometry.levels + 1):
        raise ValueError(f"levels must be from 2 to {geometry.levels}, got {levels}")
    geometry = geometry._replace(levels=int(levels))
    classes = state.array("classes", "biuf", (None,))
    if len(classes) < 2 or not np.array_equal(classes, np.unique(classes)):
        raise ValueError("classes must be at least two, distinct and sorted")
    channel_mean = state.array("colour_mean", "f", (None,))
    axes = state.array("colour_axes", "f", (None, len(channel_mean)))
    dtype, magnitude = str(state["colour_dtype"]), float(state["colour_magnitude"])
    colours = Colours(
        channel_mean, axes, dtype, magnitude, _exposure(state), _tones(state, len(channel_mean))
    )
    mean = floats("feature_mean", None)
    if state["features"] == "multiscale":
        one_pixel = np.zeros((len(axes), *[1] * geometry.n_axes), np.float32)
        if len(multiscale_features(one_pixel, whole(one_pixel.shape[1:]), geometry)) != len(mean):
            raise ValueError("colour_axes and feature_mean disagree on the number of features")
    refiner, probe = _refiner(state), None
    if network_of(state["features"]):
        on_patches = unary("probe_")
        probe = Probe(on_patches, floats("probe_signature", len(on_patches.mean)))
        if not refiner or len(mean) != 2 * len(classes):
            raise ValueError("feature_mean does not suit the probe's classes")
    return Cascade(
        geometry,
        classes,
        colours,
        unary(""),
        state.array("contrast_scales", "f", (3,), _TINY),
        field("coarse", 1, COARSE_AFFINITIES),
        field("fine", 2, FINE_AFFINITIES),
        float(state.array("sharpness", "f", (), _TINY)),
        refiner,
        probe,
    )


def _refiner(state: Stored) -> Refiner | None:
    if state.get("refining") is None:
        return None
    strength = checked_number("refining", state["refining"], _TINY)
    return Refiner(strength, _regression(state) if "refine_layer_0" in state else None)


def _regression(state: Stored) -> Regression:
    limits = state.array("refine_limits", "f", (2, N_INPUTS))
    layers, width = list[Array](), N_INPUTS
    while (name := f"refine_layer_{len(layers)}") in state:
        layers.append(state.array(name, "f", (width + 1, None)))
        width = layers[-1].shape[1]
    if width != len(FieldParameters._fields) or not (limits[0] < limits[1]).all():
        raise ValueError("refine_limits and the refine layers are not a regression for refine")
    return Regression(limits, layers)


def _tones(state: Stored, n_channels: int) -> ToneCurve | None:
    if state.get("tones") is None:
        return None
    *levels, limit = state["tones"]
    floor, ceiling, centre = np.array(levels, np.float64).reshape(3, n_channels)
    if not (np.isfinite(centre).all() and (floor <= ceiling).all() and limit > 0):
        raise ValueError("tones is not a rising curve")
    return ToneCurve(floor, ceiling, centre, float(limit))


def _exposure(state: Stored) -> Exposure | None:
    if "exposure_levels" not in state:
        return None
    return Exposure(
        state.array("exposure_levels", "f", (2,)),
        state.array("exposure_grains", "f", (2,), 0),
        float(state.array("exposure_span", "f", (), 0)),
        float(state.array("exposure_median", "f", ())),
    )
