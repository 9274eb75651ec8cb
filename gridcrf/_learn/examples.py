"""The pieces of the training set on which the two fields are fitted.

Their unary comes from a model that did not see them. One that did would seem never to be wrong,
and the fields would learn to leave it alone.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gridcrf._checks import Progress
from gridcrf._image.blur import Plane
from gridcrf._image.resampling import block_means, from_blocks
from gridcrf._learn.cascade import context
from gridcrf._learn.field import Example, Field, Patch
from gridcrf._learn.inputs import Array, Labelled, class_indices
from gridcrf._learn.sampling import Sample, Site, Survey, fold_of, open_image
from gridcrf._learn.unary import Unary
from gridcrf._learn.views import View
from gridcrf._regions import Region, Shape, shape_of, within

_MOST_TILES, _MOST_PIXELS = 256, 4_000_000
_MOST_CROPS, _FEWEST_CROPS = 256, 32
_VALUES_IN_CROPS = 4_000_000  # pixels times classes


class _Crop(NamedTuple):
    region: Region  # in the image
    unary: Plane
    affinities: Plane
    labels: Array


class Piece(NamedTuple):
    """A tile as cells, and a few crops of it as pixels."""

    tile: Region
    cells: Example
    crops: list[_Crop]

    def pixel_examples(self, coarse: Field, cell: Shape) -> list[Example]:
        cells = context(coarse, self.cells[0])
        return [
            (
                Patch(np.stack([unary, from_blocks(cells, self.tile, region, cell)]), affinities),
                labels,
            )
            for region, unary, affinities, labels in self.crops
        ]


def gather(
    data: Labelled,
    found: Survey,
    sample: Sample,
    folds: list[Unary],
    rng: np.random.Generator,
    progress: Progress,
) -> Iterator[Piece]:
    """Pieces of a bounded total size. Like the sample, they favour rare classes."""
    sites, n_classes = _some_sites(sample.sites, rng), len(found.classes)
    cell, crop = data.geometry.cell, data.geometry.crop
    n_crops = np.clip(_VALUES_IN_CROPS // (n_classes * math.prod(crop)), _FEWEST_CROPS, _MOST_CROPS)
    chance = n_crops / sum(len(site.pixels[0]) for site in sites)
    for index, in_image in groupby(enumerate(sites), lambda numbered: numbered[1].image):
        view, mask = open_image(data, index, found)
        for done, site in in_image:
            tile = site.tile
            labels = class_indices(mask[tile], found.classes)
            unary = _held_out_unary(view, site, folds, len(data))
            guides, scales = view.guides(tile), sample.contrast_scales
            cells = Patch(block_means(unary, tile, cell)[None], guides.coarse_affinities(scales))
            crops = []
            for region in _crops(site, crop, chance, rng):
                part = within(tile, region)
                affinities = guides.fine_affinities(scales, part, len(cell))
                crops.append(_Crop(region, unary[:, *part].copy(), affinities, labels[part].copy()))
            yield Piece(tile, (cells, _majority(labels, n_classes, tile, cell)), crops)
            progress(done + 1, len(sites))


def _some_sites(sites: list[Site], rng: np.random.Generator) -> list[Site]:
    draws = np.array([len(site.pixels[0]) for site in sites])
    order = rng.choice(len(sites), min(len(sites), _MOST_TILES), False, draws / draws.sum())
    areas = np.cumsum([math.prod(shape_of(sites[index].tile)) for index in order])
    return [sites[index] for index in sorted(order[areas <= _MOST_PIXELS])]


def _held_out_unary(view: View, site: Site, folds: list[Unary], n_images: int) -> Plane:
    features = view.features(site.tile)
    fold = fold_of(tuple(np.ogrid[site.tile]), view.source.shape, site.image, n_images, len(folds))
    first, *others = np.unique(fold)
    unary = folds[first].log_probabilities(features)
    for other in others:
        np.copyto(unary, folds[other].log_probabilities(features), where=fold == other)
    return unary


def _crops(site: Site, crop: Shape, chance: float, rng: np.random.Generator) -> Iterator[Region]:
    """Boxes around some of the site's sampled pixels: no more than would cover it twice."""

    def around(place: int, side: int, span: slice) -> slice:
        start = max(min(span.start + place - side // 2, span.stop - side), span.start)
        return slice(start, min(start + side, span.stop))

    drawn, area = len(site.pixels[0]), math.prod(shape_of(site.tile))
    count = min(int(chance * drawn + rng.random()), 1 + 2 * area // math.prod(crop))
    for centre in rng.integers(drawn, size=count):
        yield tuple(map(around, (at[centre] for at in site.pixels), crop, site.tile))


def _majority(labels: Array, n_classes: int, tile: Region, cell: Shape) -> Array:
    """Each cell's commonest known label, or -1 if it has none."""
    shares = block_means(np.equal.outer(np.arange(n_classes), labels), tile, cell)
    return np.where(shares.any(axis=0), shares.argmax(axis=0), -1)
