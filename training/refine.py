"""Fit the regression that sets `refine`'s parameters, and write its weights into the package.

    PYTHONPATH=benchmarks python training/refine.py DATA [ROUNDS]

It needs the `pretrained` extra. IoU has no gradient, and each value of it costs a solve. So the
perceptron first learns to imitate a formula, on many made-up measures. Its last layer then climbs
the IoU of real and simulated predictions, by an evolution strategy with mirrored samples.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPRegressor

from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.prediction import PredictionReader, ReadingOptions
from gridcrf._labels.reporter import Reporter
from gridcrf._learn.format_2 import format_2_rule
from gridcrf._refine.measures import Measures
from gridcrf._refine.parameters import (
    WEIGHTS,
    FieldParameters,
    Regression,
    inputs_of,
    parameters_from,
    units_of,
)
from gridcrf._refine.plan import MASK_CONFIDENCE, Crop, PredictionSurvey
from instance_cases import KINDS, cells, mean_object_iou
from network_outputs import around_the_object, in_form, network_sets
from refinement_cases import scientific_sets
from segmentation_cases import Case, in_grey, iou, refinement_sets, with_wires

Generator = np.random.Generator

HIDDEN, MADE_UP, EPOCHS = (32, 20), 20_000, 120
ROUNDS, PAIRS = 4, 2  # In each round, each prediction is solved for so many mirrored pairs.
SPREAD = 0.35  # Of those samples, in the logarithm of each parameter.
RATE, RIDGE = 0.6, 6.0
ANCHOR = 0.15  # The weight of all the made-up measures, beside that of the real ones.
LEAST_GAIN = 3e-3  # A set whose IoU changes by less than this has less of a say.
OF_OBJECTS = np.isin(FieldParameters._fields, ["slack", "own_colour", "border"])


class Example(NamedTuple):
    case: Case
    crop: Crop
    survey: PredictionSurvey

    @classmethod
    def of(cls, case: Case) -> "Example":
        n_axes = case.truth.ndim
        crop = tuple(a.reshape(*a.shape[:n_axes], -1) for a in (case.given, case.image))
        reader = PredictionReader.of([crop[0]], ReadingOptions(), MASK_CONFIDENCE)
        return cls(case, crop, PredictionSurvey.of([crop], (1.0,) * n_axes, reader, Reporter()))

    def score(self, outputs: np.ndarray) -> float:
        field = self.survey.field(parameters_from(outputs, self.survey.measures), SolverSettings())
        labels = field.solve(*self.crop, (0,) * self.case.truth.ndim).labels
        if self.survey.reader.is_numbered:
            return mean_object_iou(labels, self.case.truth)
        return iou(labels, self.case)


def training_sets(data: Path) -> dict[str, list[Example]]:
    """Photos are cut down to their objects where they can be, to save time."""
    sets = refinement_sets(data, "train") | scientific_sets(data, "train")
    for kind in "blurred truth", "noisy truth", "coarse mask":
        sets[f"GrabCut, {kind}"] = list(map(around_the_object, sets[f"GrabCut, {kind}"]))
    sets["fainter wires"] = list(with_wires(in_grey(sets["GrabCut, noisy truth"])))
    probe, *sams = network_sets(data, "train").values()
    sets["DINOv2, scores"] = [in_form(case, "probabilities", "low") for case in probe[::2]]
    sets["DINOv2, mask"] = [in_form(case, "mask", "full") for case in probe[1::2]]
    sam = [case for cases in sams for case in cases]
    sets["SAM 2, scores"] = [in_form(case, "probabilities", "low") for case in sam[::2]]
    sets["SAM 2, mask"] = [around_the_object(in_form(case, "mask", "full")) for case in sam[1::2]]
    sets["numbered cells"] = [cells(kind, 4, size, size) for kind in KINDS for size in (7, 11, 17)]
    return {name: list(map(Example.of, cases)) for name, cases in sets.items()}


def made_up(real: list[Measures], rng: Generator) -> Measures:
    """A real prediction's measures, nudged, and with some drawn afresh from their whole range."""
    low = Measures(0, np.log(2), 0, -7, 0, 0, 0.7, 0, 0, 0, -6)
    high = Measures(1, np.log(3000), 2.5, 1.5, 0.8, 0.9, 2, 1, 1.1, 1, 2)
    is_logarithmic = np.isin(Measures._fields, ["breadth", "zoom", "contrast", "separation"])
    values = np.array(real[rng.integers(len(real))], float)
    values[is_logarithmic] = np.log(values[is_logarithmic])
    values += rng.normal(0, 0.02, len(values)) * np.subtract(high, low)
    values = np.where(rng.random(len(values)) < 0.15, rng.uniform(low, high), values)
    values = np.where(is_logarithmic, np.exp(values.clip(low, high)), values.clip(low, high))
    return Measures(values[0] > 0.5, *values[1:])


def first_guess(found: Measures) -> np.ndarray:
    """The outputs that give the formula of format 2.

    That counts colours in the whole image's variance, which outliers inflate. So here the unit
    shrinks where the outlines are faint beside it.
    """
    unit, contrast = min(1, 1.5 * found.separation), min(found.contrast, found.separation**2)
    chosen = format_2_rule(found._replace(contrast=contrast / unit**2))
    chosen = chosen._replace(bandwidth=unit * chosen.bandwidth, contrast=contrast)
    return np.log(chosen / units_of(found))


def imitation(real: list[Measures], rng: Generator) -> Regression:
    pool = [made_up(real, rng) for _ in range(MADE_UP)]
    inputs, targets = (np.array(list(map(f, pool))) for f in (inputs_of, first_guess))
    limits = np.quantile(inputs, [0.001, 0.999], axis=0)
    # Without layers, the activations are the scaled inputs.
    scaled = Regression(limits, []).activations(inputs)[:, :-1]
    network = MLPRegressor(
        hidden_layer_sizes=HIDDEN,
        activation="tanh",
        learning_rate_init=5e-3,
        max_iter=EPOCHS,
        tol=0,
        random_state=0,
    ).fit(scaled, targets)
    print("imitated within", np.std(network.predict(scaled) - targets, axis=0).round(2))
    pairs = zip(network.coefs_, network.intercepts_, strict=True)
    return Regression(limits, [np.vstack(pair) for pair in pairs])


def slopes(examples: list[Example], outputs: np.ndarray, rng: Generator) -> np.ndarray:
    """For each example, a noisy direction in which its outputs raise the IoU.

    Gains count in the set's usual gain, so that no set is given up for another.
    """
    is_numbered = np.array([[[each.survey.reader.is_numbered]] for each in examples])
    moves = rng.standard_normal((len(examples), PAIRS, outputs.shape[1]))
    moves *= is_numbered | ~OF_OBJECTS
    scores = np.array(
        [
            [[each.score(own + way * SPREAD * move) for way in (1, -1)] for move in its_moves]
            for each, own, its_moves in zip(examples, outputs, moves, strict=True)
        ]
    )
    print(f"{scores.mean():.3f}", end=" ", flush=True)
    gains = scores[..., 0] - scores[..., 1]
    gains = np.clip(gains / np.hypot(gains.std(), LEAST_GAIN), -3, 3)
    return np.mean(gains[..., None] * moves, axis=1)


def improved(model: Regression, sets: dict[str, list[Example]], rng: Generator) -> Regression:
    """One step: a ridge regression of the slopes on what the last layer reads."""
    rows, targets = [], []
    for examples in sets.values():
        read = model.activations(np.array([inputs_of(each.survey.measures) for each in examples]))
        weight = np.sqrt(min(15 / len(examples), 2))  # Sets count about alike.
        rows.append(weight * read)
        targets.append(weight * slopes(examples, read @ model.layers[-1], rng))
    print()
    rows, targets = np.vstack(rows), np.vstack(targets)
    step = np.linalg.solve(rows.T @ rows + RIDGE * np.eye(rows.shape[1]), rows.T @ targets)
    return model._replace(layers=[*model.layers[:-1], model.layers[-1] + RATE * step])


def anchored(model: Regression, real: list[Measures], rng: Generator) -> Regression:
    """Fit the last layer again, so that it goes back to the formula where no example speaks."""
    pool = [made_up(real, rng) for _ in range(MADE_UP // 5)]
    seen, unseen = (model.activations(np.array(list(map(inputs_of, m)))) for m in (real, pool))
    weight = np.sqrt(ANCHOR * len(real) / len(pool))
    targets = np.vstack([seen @ model.layers[-1], weight * np.array(list(map(first_guess, pool)))])
    last = np.linalg.lstsq(np.vstack([seen, weight * unseen]), targets)[0]
    return model._replace(layers=[*model.layers[:-1], last])


def main(data: Path, rounds: int) -> None:
    sets, rng = training_sets(data), np.random.default_rng(0)
    real = [each.survey.measures for part in sets.values() for each in part]
    model = imitation(real, rng)
    print("mean IoU of the samples in:", *sets, sep="\n  ")
    for _ in range(rounds):
        model = improved(model, sets, rng)
    model = anchored(model, real, rng)
    np.savez(WEIGHTS, model.limits, *model.layers)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int([*sys.argv, ROUNDS][2]))
