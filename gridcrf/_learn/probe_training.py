"""Fitting a probe to a pretrained network's features, and then a refiner to the probe's maps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from gridcrf._checks import Progress, require_memory
from gridcrf._image.blur import Plane
from gridcrf._labels.reporter import stage
from gridcrf._learn.cascade import Cascade
from gridcrf._learn.inputs import Array, Labelled, MapForm, class_indices
from gridcrf._learn.logistic import Matrix
from gridcrf._learn.probe import Probe, probabilities_of
from gridcrf._learn.refiner_training import train_refiner
from gridcrf._learn.sampling import Survey, chosen_ranks, fold_of, take
from gridcrf._learn.training import Settings, fit_unaries
from gridcrf._learn.unary import Rows, Unary
from gridcrf._pretrained.dino import PATCHES, Dino

_MOST_SAMPLES = 12_000  # The pixels of a patch are nearly copies of each other.
_STRICTNESS = 10  # A factor on `l2`, for features that could tell every image from the others.


@dataclass(frozen=True)
class _Pairs:
    maps: list[Array]
    images: Any

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, index: int) -> tuple[Array, Any]:
        return self.maps[index], self.images[index]


def train_probe(
    data: Labelled, found: Survey, network: str, settings: Settings, progress: Progress
) -> Cascade:
    dino, rng, n_folds = Dino(network), np.random.default_rng(settings.seed), settings.n_folds
    require_memory(2 * PATCHES * len(dino.signature) * len(data), "the features of images")
    limit = min(settings.max_samples, _MOST_SAMPLES)
    ranks = chosen_ranks(found.counts, settings.balance, limit, rng)
    passed, kept, drawn = np.zeros(len(ranks), int), [], []
    for index, (source, mask) in enumerate(data):
        patches, truth = dino.patches(source.image), class_indices(mask, found.classes)
        pixels = take(truth, ranks, passed)
        fold = fold_of(pixels, mask.shape, index, len(data), n_folds)
        rows = _interpolated(patches, pixels, mask.shape)
        drawn.append((rows, truth[pixels], np.full(len(rows), index), fold))
        kept.append(patches.astype(np.float16))
        stage(progress, 0, 0.5)(index + 1, len(data))
    rows, labels, images, folds = map(np.concatenate, zip(*drawn, strict=True))
    sample = Rows(rows, labels, images)
    strict = settings._replace(l2=_STRICTNESS * settings.l2)
    unary, *by_fold = fit_unaries(sample, folds, strict, rng, stage(progress, 0.5, 0.7))

    maps = [_held_out_map(patches, by_fold, index, len(data)) for index, patches in enumerate(kept)]
    form = MapForm(channels_first=False)
    pairs = replace(data, images=_Pairs(maps, data.images), features="probabilities", form=form)
    settings = settings._replace(classifier=None, max_samples=limit)
    refiner = train_refiner(pairs, found, settings, stage(progress, 0.7, 1))
    return refiner._replace(probe=Probe(unary, dino.signature))


def _interpolated(patches: Plane, pixels: tuple[Array, ...], shape: tuple[int, ...]) -> Matrix:
    """The (N, F) features at some pixels of a picture that the patches cover."""
    scales = np.divide(patches.shape[1:], shape)[:, None]
    places = (np.array(pixels) + 0.5) * scales - 0.5
    columns = [ndimage.map_coordinates(plane, places, order=1, mode="nearest") for plane in patches]
    return np.stack(columns, axis=1)


def _held_out_map(patches: Array, by_fold: list[Unary], index: int, n_images: int) -> Array:
    """Each patch's probabilities, by the probe that has not seen it."""
    shape = patches.shape[1:]
    fold = fold_of(tuple(np.indices(shape)), shape, index, n_images, len(by_fold))
    return np.choose(fold[..., None], [probabilities_of(unary, patches) for unary in by_fold])
