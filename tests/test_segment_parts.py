"""The kernels under `segment` and `refine`, each against a plain computation."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from gridcrf._engine.stencil import NEIGHBOURHOODS
from gridcrf._image.contrast import contrast_weights
from gridcrf._image.resampling import Grid, Resampler
from gridcrf._labels.potts import margins, potts_model
from gridcrf._segment.bilateral_grid import local_class_shares
from gridcrf._segment.codebook import Codebook
from gridcrf._segment.geodesic import geodesic_distance
from gridcrf._segment.islands import without_islands

OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1)]
SHAPES = [(1, 1), (1, 6), (5, 1), (6, 7)]
VOLUMES = [(1, 3, 4), (4, 1, 1), (3, 4, 5)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def edges(shape, offsets=OFFSETS):
    pixels = set(np.ndindex(shape))
    for (d, offset), p in itertools.product(enumerate(offsets), pixels):
        if (q := tuple(np.add(p, offset))) in pixels:
            yield d, p, q


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_contrast_weights_follow_their_formula(rng, shape):
    image = rng.random((*shape, 3), np.float32)
    weights = contrast_weights(image, 0.7, 8, floor=0.1)
    for d, p, q in edges(shape):
        expected = 0.1 + np.exp(-np.sum((image[p] - image[q]) ** 2) / 0.7)
        assert weights[d][p] == pytest.approx(expected / np.hypot(*OFFSETS[d]), rel=1e-5)


@pytest.mark.parametrize(("shape", "count"), [((12, 15), 8), ((5, 6, 7), 26), ((40, 1, 2), 26)])
def test_geodesic_distance_matches_dijkstra(rng, shape, count):
    steps, seeds = np.float32(rng.uniform(0.2, 1, (count // 2, *shape))), rng.random(shape) < 0.02
    seeds.flat[7] = True
    graph, node = sparse.dok_matrix((seeds.size, seeds.size)), np.arange(seeds.size).reshape(shape)
    for d, p, q in edges(shape, NEIGHBOURHOODS[count]):
        graph[node[p], node[q]] = steps[d][p]
    expected = dijkstra(graph.tocsr(), directed=False, indices=node[seeds], min_only=True)
    np.testing.assert_allclose(geodesic_distance(seeds, steps, 3).ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES + VOLUMES)
def test_a_margin_is_the_energy_of_changing_one_pixel(rng, shape):
    costs, weights = 5 * rng.random((3, *shape), np.float32), rng.random((4, *shape), np.float32)
    weights = weights if len(shape) == 2 else weights[:3]
    crf, labels = potts_model(costs, weights), rng.integers(3, size=shape)
    found = margins(costs, weights, labels, 1.0)
    for k, *pixel in np.ndindex(found.shape):
        changed = labels.copy()
        changed[*pixel] = k
        rise = crf.energy(changed) - crf.energy(labels)
        expected = 0 if k == labels[*pixel] else max(rise, 0)
        assert found[k, *pixel] == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize("cells", SHAPES + VOLUMES)
def test_interpolation_matches_scipy(rng, cells):
    shape, window = (7, 11, 17)[-len(cells) :], np.s_[4:6, 2:9, 11:][-len(cells) :]
    tables, index = rng.random((2, *cells, 3), np.float32), rng.integers(3, size=shape, dtype="u1")
    factors = (1, *np.divide(shape, cells), 1)
    zoomed = ndimage.zoom(tables, factors, order=1, mode="nearest", grid_mode=True)
    expected = np.take_along_axis(zoomed, index[None, ..., None], axis=-1)[..., 0]
    resampler = Resampler.spanning(shape, cells)
    np.testing.assert_allclose(resampler.look_up(tables, index), expected, atol=1e-6)
    part = resampler.within(window).look_up(tables, index[window].copy())
    np.testing.assert_allclose(part, expected[:, *window], atol=1e-6)


def test_thick_slices_are_the_last_to_be_merged():
    grid = Grid((20, 400, 400), (8, 1, 1))
    assert grid.coarsened(1e9) == grid
    assert grid.coarsened(200_000) == ((20, 100, 100), (2, 1, 1))
    assert grid.coarsened(6250) == ((10, 25, 25), (1, 1, 1))


def test_the_codebook_index_is_the_nearest_entry(rng):
    planes = rng.random((3, 9, 13), np.float32)
    codebook = Codebook.fit(planes, 20)
    distances = np.square(planes[..., None] - codebook.entries[:, None, None]).sum(axis=0)
    np.testing.assert_array_equal(codebook.nearest(planes), distances.argmin(axis=2))


def test_local_shares_are_a_weighted_count(rng):
    labels, index = rng.integers(2, size=(18, 18)), rng.integers(3, size=(18, 18), dtype="u1")
    similarity = np.float32([[1, 0.3, 0], [0.3, 1, 0.1], [0, 0.1, 1]])
    nodes = Resampler.spanning((18, 18), (9, 9))
    shares = local_class_shares(labels, 2, index, nodes, (1, 1), similarity, balance=0)
    nearness = np.repeat([0, 0, 1, 4, 6, 4, 1, 0, 0], 2)
    counts = np.einsum("yxk,y,x,yxm->km", np.eye(2)[labels], nearness, nearness, similarity[index])
    np.testing.assert_allclose(shares[:, 4, 4], counts / counts.sum(axis=0), atol=1e-4)


def test_islands_go_unless_they_are_stroked_or_show_the_background():
    labels, anchors = np.zeros((100, 100), int), np.zeros((100, 100), bool)
    labels[10:60, 10:60], labels[20:30, 20:30], labels[90, 90] = 1, 0, 1
    anchors[50, 50] = anchors[90, 90] = anchors[0, 0] = True
    cluttered = labels.copy()
    cluttered[40, 40], cluttered[70:90, 10:30], cluttered[45:48, 20:30] = 0, 1, 2
    np.testing.assert_array_equal(without_islands(cluttered, anchors, 0, share=1), labels)
    assert without_islands(cluttered, anchors, 0, share=0.1)[70:90, 10:30].all()
