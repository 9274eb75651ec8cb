"""A fitted model, and prediction with it: the unary, a field on cells, and a field on pixels.

A few sweeps carry a label only a few sites. The coarse field carries it across a whole object at
little cost, and its marginals are then evidence for the fine one, which places the boundaries.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridcrf._checks import Progress, require_memory
from gridcrf._engine.threads import parallel_map
from gridcrf._image.blur import Plane
from gridcrf._image.resampling import block_means, from_blocks
from gridcrf._learn.colours import Colours
from gridcrf._learn.features import reach
from gridcrf._learn.field import Field, Patch
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import (
    USUAL_FORM,
    Array,
    Features,
    MapForm,
    Source,
    checked_source,
    network_of,
)
from gridcrf._learn.maps import Refiner, with_features
from gridcrf._learn.probe import Probe
from gridcrf._learn.sampling import check_feature_count
from gridcrf._learn.unary import Unary
from gridcrf._learn.views import View, view_of
from gridcrf._models.grid import GridCRF
from gridcrf._process import serial_blas
from gridcrf._refine.field import RefineField
from gridcrf._regions import Region, Shape, grown, shape_of, squares, tiles, within
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._solve import Solution, solve

_COARSE_SWEEPS, _FINE_SWEEPS = 20, 5
_LEAST_MARGINAL = 1e-4


class Cascade(NamedTuple):
    geometry: Geometry
    classes: Array
    colours: Colours
    unary: Unary
    contrast_scales: Array
    coarse: Field
    fine: Field
    sharpness: float  # the power that calibrates the fine field's marginals
    refiner: Refiner | None = None  # if the result of `refine` is among the features
    probe: Probe | None = None


def solve_coarse(crf: GridCRF) -> Solution:
    return solve(crf, "sum-product", _COARSE_SWEEPS, tol=0)


def solve_fine(crf: GridCRF) -> Solution:
    return solve(crf, "mean-field", _FINE_SWEEPS, tol=0)


def context(coarse: Field, patch: Patch) -> Plane:
    """The (K, ...) log-marginals of the cells."""
    marginals = solve_coarse(coarse.crf(patch)).marginals
    assert marginals is not None
    return np.log(np.moveaxis(marginals, -1, 0) + _LEAST_MARGINAL, dtype=np.float32, order="C")


def tempered(marginals: Array, sharpness: float) -> Array:
    powers: Array = np.power(marginals, sharpness, dtype=np.float32)
    powers /= (powers @ np.ones(powers.shape[-1], np.float32))[..., None]
    return powers


class Predictor(NamedTuple):
    """Prediction with everything global settled, so that chunks of an image agree."""

    model: Cascade
    features: Features
    solver: str | Solver[Any] | None
    strength: float
    seed: int
    form: MapForm = USUAL_FORM
    # By default, these two are made for each image.
    colours: Colours | None = None
    refinement: RefineField | None = None

    @property
    def halo(self) -> Shape:
        """The margin that a chunk needs, to get nearly the labels of the whole image."""
        geometry = self.model.geometry
        if self.features == "multiscale":
            return tuple(map(operator.add, geometry.coarse_halo, reach(geometry)))
        if self.refinement:
            return tuple(map(operator.add, geometry.coarse_halo, self.refinement.halo))
        return geometry.coarse_halo

    def for_chunks(self, sample: Any) -> "Predictor":
        """A plan for all the chunks of a large image, from a sample of it."""
        view = self.view(sample)
        return self._replace(colours=view.colours, refinement=self._refinement(view.source))

    def view(self, image: Any, name: str = "image") -> View:
        return self.view_of(
            checked_source(image, self.features, self.model.geometry.n_axes, name, self.form), name
        )

    def view_of(self, source: Source, name: str) -> View:
        model = self.model
        view = view_of(source, model.colours, self.features, model.geometry, name, self.colours)
        if model.probe and (network := network_of(self.features)):
            found = model.probe.map_of(source.image, network)
            return view._replace(source=view.source._replace(own=found))
        if source.own is not None:
            count = max(source.own.shape[-1], 2 * view.takes_logs)
            check_feature_count(count, len(model.unary.mean) // (2 if model.refiner else 1), name)
        return view

    def run(
        self,
        view: View,
        *,
        probabilities: bool = False,
        origin: Shape | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """Class values, or (..., K) probabilities. `origin` is where a chunk's corner lies."""
        view, classes = view._replace(origin=origin), self.model.classes
        depth, dtype = ((len(classes),), np.dtype("f4")) if probabilities else ((), classes.dtype)
        shape = view.source.shape + depth
        require_memory(math.prod(shape) * dtype.itemsize, f"a result of shape {shape}")
        result = np.empty(shape, dtype)
        if view.takes_logs:
            source = with_features(view.source, self._refinement(view.source), origin)
            view = view._replace(source=source)

        def fill(block: _Block, tile: Region) -> None:
            found = block.probabilities(tile) if probabilities else classes[block.labels(tile)]
            result[within(view.extent, tile)] = found

        # A solver's order of sites depends on the tile, so tiles are aligned to the whole image.
        geometry = self.model.geometry
        room = geometry.block_values / max(len(classes), 8) / math.prod(geometry.fine_tile)
        across = max(1, int(room ** (1 / geometry.n_axes)))
        cores = squares(view.extent, tuple(across * side for side in geometry.fine_tile))
        with serial_blas():
            for done, core in enumerate(cores, start=1):
                parallel_map(
                    partial(fill, _Block(self, view, core)), squares(core, geometry.fine_tile)
                )
                if progress:
                    progress(done, len(cores))
        return result

    def _refinement(self, source: Source) -> RefineField | None:
        if self.refinement or not self.model.refiner:
            return self.refinement
        return self.model.refiner.field_for(source, self.model.geometry, self.strength)


class _Block:
    """As much of an image as has its unary in memory at once, and shares a coarse field."""

    def __init__(self, plan: Predictor, view: View, core: Region) -> None:
        model, geometry = plan.model, plan.model.geometry
        region = grown(core, geometry.coarse_halo, view.extent)
        self._plan, self._region = plan, region
        self._unary = np.empty((len(model.classes), *shape_of(region)), np.float32)
        for tile in tiles(region, geometry.tile):
            self._unary_of(tile)[:] = model.unary.log_probabilities(view.features(tile))
        self._has_field = plan.strength > 0 and model.fine.contrast.any()
        if self._has_field:
            self._guides = view.guides(region)
            affinities = self._guides.coarse_affinities(model.contrast_scales)
            patch = Patch(block_means(self._unary, region, geometry.cell)[None], affinities)
            self._context = context(model.coarse.stronger(plan.strength), patch)

    def labels(self, tile: Region) -> Array:
        if not self._has_field:
            return np.asarray(self._unary_of(tile).argmax(axis=0))
        crf, kept = self._fine_crf(tile)
        return self._solve(crf).labels[kept]

    def probabilities(self, tile: Region) -> Array:
        if not self._has_field:
            return np.moveaxis(np.exp(self._unary_of(tile)), 0, -1)
        crf, kept = self._fine_crf(tile)
        marginals = self._solve(crf).marginals
        if marginals is None:
            marginals = solve_fine(crf).marginals
        assert marginals is not None
        return tempered(marginals[kept], self._plan.model.sharpness)

    def _unary_of(self, region: Region) -> Plane:
        return self._unary[:, *within(self._region, region)]

    def _solve(self, crf: GridCRF) -> Solution:
        solver = self._plan.solver
        return solve_fine(crf) if solver is None else solve(crf, solver, seed=self._plan.seed)

    def _fine_crf(self, tile: Region) -> tuple[GridCRF, Region]:
        """The model of a tile with its halo, and where the tile lies in it."""
        model = self._plan.model
        outer = grown(tile, model.geometry.fine_halo, self._region)
        cells = from_blocks(self._context, self._region, outer, model.geometry.cell)
        evidence = np.stack([self._unary_of(outer), cells])
        affinities = self._guides.fine_affinities(
            model.contrast_scales, within(self._region, outer), len(model.fine.contrast)
        )
        crf = model.fine.stronger(self._plan.strength).crf(Patch(evidence, affinities))
        return crf, within(outer, tile)
