"""`DenseCRF`, against the sum over all pairs of pixels."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special
from scipy.spatial.distance import cdist

import gridcrf
from gridcrf import DenseCRF, Kernel, iterate, solve
from gridcrf._models.dense.chains import blur_along, find_chains
from gridcrf._models.dense.hash_table import HashTable
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._models.dense.simplices import enclosing_simplices, key_steps
from gridcrf.solvers import Estimate
from gridcrf.solvers._registry import SOLVERS


def picture(shape, channels, seed=0):
    """Smooth patches, from about 0 to 255."""
    noise = np.random.default_rng(seed).normal(size=(*shape, channels))
    smooth = ndimage.gaussian_filter(noise, [5] * len(shape) + [0])
    return 128 + 50 * np.tanh(smooth / smooth.std())


def random_unary(shape, count):
    return np.random.default_rng(1).normal(size=(*shape, count))


def exact_matrix(kernel, shape):
    features = np.argwhere(np.ones(shape)) / kernel.distance
    if kernel.image is not None:
        features = np.c_[features, kernel.image.reshape(len(features), -1) / kernel.contrast]
    strengths = np.exp(-cdist(features, features, "sqeuclidean") / 2)
    sums = strengths.sum(axis=1)
    return strengths / np.sqrt(np.outer(sums, sums))


def lattice_matrix(kernel, shape):
    """The approximation, read off one step of mean field in which pixel q alone has label q."""
    count = np.prod(shape)
    probe = Kernel(1, kernel.distance, kernel.image, kernel.contrast)
    # One more label, which no pixel has, shows what the softmax took off.
    crf = DenseCRF(np.zeros((*shape, count + 1)), [probe])
    found = solve(crf, max_iter=1, init=np.arange(count).reshape(shape)).marginals
    logs = np.log(found.reshape(count, -1), dtype=np.float64)
    return logs[:, :-1] - logs[:, -1:]


def table_of(kernel, count):
    table = kernel.weight if np.ndim(kernel.weight) else kernel.weight * (1 - np.eye(count))
    return (table + table.T) / 2


def textbook_mean_field(crf, matrix_of, iterations):
    unary = crf.unary.reshape(-1, crf.n_labels)
    terms = [(matrix_of(k, crf.shape), table_of(k, crf.n_labels)) for k in crf.kernels]
    marginals = special.softmax(-unary, axis=1)
    for _ in range(iterations):
        costs = unary + sum(matrix @ marginals @ table for matrix, table in terms)
        marginals = special.softmax(-costs, axis=1)
    return marginals.reshape(crf.unary.shape)


def textbook_energy(crf, matrix_of, labels):
    flat = labels.ravel()
    energy = crf.unary.reshape(len(flat), -1)[np.arange(len(flat)), flat].sum()
    for kernel in crf.kernels:
        pairs = table_of(kernel, crf.n_labels)[np.ix_(flat, flat)]
        energy += (matrix_of(kernel, crf.shape) * pairs).sum() / 2
    return energy


PLANE, VOLUME = (30, 40), (8, 12, 14)
KERNELS = {
    "place": (PLANE, Kernel(2, 3)),
    "unequal axes": (PLANE, Kernel(2, (2, 9))),
    "grey": (PLANE, Kernel(2, 8, picture(PLANE, 1)[..., 0], 20)),
    "colour": (PLANE, Kernel(2, 20, picture(PLANE, 3).astype(np.uint8), 30)),
    "colour alone": (PLANE, Kernel(2, np.inf, picture(PLANE, 2), (15, 40))),
    "7 channels": (PLANE, Kernel(2, 20, picture(PLANE, 7), 80)),
    "all pixels alike": (PLANE, Kernel(2, np.inf)),
    "thick slices": (VOLUME, Kernel(2, (1.5, 4, 4))),
    "grey volume": (VOLUME, Kernel(2, (3, 6, 6), picture(VOLUME, 1)[..., 0], 30)),
    "table": (PLANE, Kernel([[0, 1, 3], [2, 0, 1], [3, 0, 0.5]], 4)),
}


@pytest.mark.parametrize("name", KERNELS)
def test_mean_field_and_energy_are_near_the_exact_sums(name):
    shape, kernel = KERNELS[name]
    regions = picture(shape, 3, seed=2) / 40
    crf = DenseCRF(regions + random_unary(shape, 3), [kernel])
    found, expected = solve(crf, "mean-field", 5), textbook_mean_field(crf, exact_matrix, 5)
    error, effect = (
        np.abs(other - expected).mean()
        for other in (found.marginals, special.softmax(-crf.unary, axis=-1))
    )
    assert error < 0.1 * effect
    assert np.mean(found.labels == expected.argmax(axis=-1)) > 0.98
    unary = DenseCRF(crf.unary, []).energy(found.labels)
    edges = textbook_energy(crf, exact_matrix, found.labels) - unary
    assert found.energy - unary == pytest.approx(edges, rel=0.08)


@pytest.mark.parametrize("distance", [(2, 3), (4, 2)])
def test_a_distance_is_the_gaussians_width_along_its_axis(distance):
    shape = (29, 23)
    spread = lattice_matrix(Kernel(1, distance), shape).reshape(*shape, *shape)[13:16, 10:13]
    steps = np.indices(shape)[:, None, None] - np.mgrid[13:16, 10:13][..., None, None]
    widths = np.sqrt((spread * steps**2).sum(axis=(1, 2, 3, 4)) / spread.sum())
    assert_allclose(widths, distance, rtol=0.07)


@pytest.mark.parametrize("count", [1, 2, 5, 16, 17, 21, 33])
def test_given_the_filter_the_rest_is_exact(count):
    rng, shape = np.random.default_rng(count), (9, 13)
    unary = random_unary(shape, count).astype(np.float32 if count % 2 else np.float64)
    unary[..., 1:][rng.random((*shape, count - 1)) < 0.2] = np.inf
    table = rng.normal(size=(count, count))
    crf = DenseCRF(unary, [Kernel(-1, 2), Kernel(3, 1), Kernel(table, 6, picture(shape, 3), 30)])
    found = solve(crf, max_iter=3, tol=0)
    assert_allclose(found.marginals, textbook_mean_field(crf, lattice_matrix, 3), atol=1e-4)
    assert not found.marginals[np.isinf(unary)].any()
    assert_array_equal(found.labels, found.marginals.argmax(axis=-1))
    assert found.energy == pytest.approx(textbook_energy(crf, lattice_matrix, found.labels), 1e-4)


@pytest.mark.parametrize("dimensions", [1, 2, 5, 12])
def test_barycentric_weights_are_a_continuous_partition_of_1(dimensions):
    rng = np.random.default_rng(0)
    features = np.c_[rng.normal(0, 9, (dimensions, 300)), rng.integers(-2, 3, (dimensions, 50))]
    keys, weights = enclosing_simplices(features)
    assert weights.min() > -1e-6
    assert_allclose(weights.sum(axis=0), 1, atol=1e-6)
    assert (
        np.sort(np.roll(keys, -1, 0) - keys, 0) == np.sort(key_steps(dimensions))[:, None]
    ).all()
    moved_keys, moved = enclosing_simplices(features + rng.normal(0, 0.02, features.shape))
    assert (keys != moved_keys).any()
    assert np.where(keys == moved_keys, abs(weights - moved), weights + moved).max() < 0.15


def test_reading_the_filter_at_other_points_gives_a_weighted_mean():
    rng = np.random.default_rng(0)
    own, others = rng.uniform(0, 5, (3, 4000)), rng.uniform(0, 5, (3, 7, 9))
    others[:, 0, 0] = 50
    values = np.c_[np.sin(own.T), np.ones(4000)].astype(np.float32)
    lattice, found = Permutohedral(own, 4), np.empty((4, 7, 9), np.float32)
    lattice.slice_at(lattice.spread(values), others, found)
    assert not found[:, 0, 0].any()

    def strengths(points):
        return np.exp(-cdist(points.reshape(3, -1).T, own.T, "sqeuclidean") / 2)

    expected = (strengths(others) / np.sqrt(strengths(own).sum(axis=0)) @ values)[1:].T
    found = found.reshape(4, -1)[:, 1:]
    assert_allclose(found / found[-1], expected / expected[-1], atol=0.1)


@pytest.mark.parametrize("mean_length", [1.2, 4, 10**6])
def test_a_blur_along_chains_adds_half_of_each_neighbour(mean_length, set_threads):
    set_threads(3)
    rng, count = np.random.default_rng(0), 30_000
    order, is_link = 1 + rng.permutation(count), rng.random(count - 1) > 1 / mean_length
    following, before = np.zeros((2, count + 1), np.uint32)
    following[order[:-1][is_link]] = order[1:][is_link]
    before[order[1:][is_link]] = order[:-1][is_link]
    rows = rng.random((count + 1, 3, 8), np.float32)
    rows[0] = 0
    expected = rows + (rows[following] + rows[before]) / 2
    blur_along(find_chains(following, stride=count // 3), rows)
    assert_allclose(rows, expected, rtol=1e-6)


def test_numbering_is_a_dict():
    rng, numbering, twin = np.random.default_rng(0), HashTable(), {}
    pool = rng.integers(2**64, size=3000, dtype=np.uint64)
    pool[0] = 0
    for size in 1, 50, 700, 0, 2000:
        keys, numbers = rng.choice(pool, size), np.empty(size, np.uint32)
        numbering.add(keys, numbers)
        assert numbers.tolist() == [twin.setdefault(key, len(twin) + 1) for key in keys.tolist()]
        numbers = np.empty(len(pool), np.uint32)
        numbering.find(pool, 7, numbers)
        assert numbers.tolist() == [twin.get(key, -7) + 7 for key in pool.tolist()]


def test_threads_change_nothing(set_threads):
    shape, found = (230, 301), []
    unary, image = random_unary(shape, 19), picture(shape, 3)
    for threads in 1, 3:
        set_threads(threads)
        crf = DenseCRF(unary, [Kernel(3, 2), Kernel(1 - np.eye(19), 60, image, 40)])
        found.append(solve(crf, max_iter=2))
    assert_array_equal(found[0].marginals, found[1].marginals)
    assert found[0].energy == found[1].energy


def test_sums_over_millions_of_pixels_do_not_drift():
    labels = np.zeros((1000, 2000), np.uint8)
    labels[:100] = 1
    crf = DenseCRF(np.zeros((*labels.shape, 2), np.float32), [Kernel(1, np.inf)])
    assert crf.energy(labels) == pytest.approx(labels.size * 0.1 * 0.9, rel=1e-3)


def test_the_images_dtype_layout_and_units_do_not_matter():
    image, unary = picture(PLANE, 3).astype(np.uint8), random_unary(PLANE, 3)

    def marginals(image, contrast, unary=unary):
        return solve(DenseCRF(unary, [Kernel(4, 10, image, contrast)]), max_iter=3).marginals

    expected = marginals(image, 16)
    for found in (
        marginals(np.asfortranarray(image, ">i8"), [16, 16, 16], np.asfortranarray(unary)),
        marginals(image.astype(np.float16) / 256, 1 / 16),
        marginals(image * 1e-200, 16e-200, unary + 1e9),
        marginals(np.dstack([image, image]), [16] * 3 + [np.inf] * 3),
    ):
        assert_allclose(found, expected, atol=1e-4)
    assert_array_equal(marginals(image > 128, 1), marginals((image > 128) * 1.0, 1))


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (1, 1, 1), (3, 1, 2)])
@pytest.mark.parametrize("scale", [0, 1e30, 1e300])
def test_thin_lattices_and_huge_costs(shape, scale):
    unary = random_unary(shape, 3) * scale
    found = solve(DenseCRF(unary, [Kernel(1e20, 1e-3), Kernel(1, 1e300, picture(shape, 2), 1e-6)]))
    assert_allclose(found.marginals.sum(axis=-1), 1, atol=1e-6)
    assert_array_equal(found.labels, unary.argmin(axis=-1))


def test_the_loop_and_the_model_behave_as_for_a_grid():
    unary, image = random_unary(PLANE, 3).astype(np.float32), picture(PLANE, 3)
    crf = DenseCRF(unary, [Kernel(2, 10, image, 20)])
    steps = list(iterate(crf, trace=True))
    assert steps[-1].converged
    changes = [abs(a.marginals - b.marginals).max() for a, b in pairwise(steps)]
    assert_allclose([entry.change for entry in steps[-1].trace[1:]], changes, rtol=1e-6)
    assert steps[-1].energy == crf.energy(steps[-1].labels) < crf.energy(unary.argmin(axis=2))

    unary[:], image[:] = 0, 0
    assert not (crf.unary.flags.writeable or crf.kernels[0].image.flags.writeable)
    again = solve(pickle.loads(pickle.dumps(crf)), gridcrf.solvers.MeanField())
    assert_array_equal(again.marginals, steps[-1].marginals)


@pytest.mark.parametrize("name", [name for name in SOLVERS if name != "mean-field"])
def test_other_solvers_refuse(name):
    for solver in name, SOLVERS[name]():
        with pytest.raises(gridcrf.UnsupportedModelError, match="mean-field"):
            solve(DenseCRF(np.zeros((2, 2, 2)), []), solver)


def test_a_solver_of_your_own_gets_the_model():
    class Cheapest:
        def start(self, crf, init, seed):
            return crf.unary

        def step(self, state):
            return 0

        def result(self, state):
            return Estimate(state.argmin(axis=-1))

    crf = DenseCRF(random_unary(VOLUME, 2), [Kernel(1, 2)])
    assert solve(crf, Cheapest()).energy == crf.energy(crf.unary.argmin(axis=-1))


UNARY, IMAGE = np.zeros((4, 5, 2)), np.ones((4, 5, 3))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Kernel(1, 0), "distance must be a number above 0"),
        (lambda: Kernel(1, [1, np.nan]), "distance must be a number above 0"),
        (lambda: Kernel(1, 1, IMAGE, -1), "contrast must be a number above 0"),
        (lambda: Kernel(1, 1, IMAGE), "got only image"),
        (lambda: Kernel(1, 1, contrast=1), "got only contrast"),
        (lambda: Kernel(np.inf, 1), "weight must be finite"),
        (lambda: Kernel([1, 2], 1), r"\(K, K\) table"),
        (lambda: Kernel("strong", 1), "weight must be an array of real numbers"),
        (lambda: Kernel(1, 1, IMAGE * np.nan, 1), "image must be finite"),
        (lambda: DenseCRF(UNARY[0], []), "unary must have shape"),
        (lambda: DenseCRF(UNARY * np.nan, []), "finite or"),
        (lambda: DenseCRF(UNARY - np.inf, []), "finite or"),
        (lambda: DenseCRF(UNARY + np.inf, []), r"forbidden \(\+inf\) at pixel \(0, 0\)"),
        (lambda: DenseCRF(np.broadcast_to(0.0, (9**5, 9**5, 2)), []), "GRIDCRF_MAX_GIB"),
        (lambda: DenseCRF(UNARY, Kernel(1, 1)), "kernels must be a list"),
        (lambda: DenseCRF(UNARY, [gridcrf.Potts()]), r"kernels\[0\] must be a Kernel"),
        (lambda: DenseCRF(UNARY, [Kernel(np.eye(3), 1)]), r"table of shape \(2, 2\)"),
        (lambda: DenseCRF(UNARY, [Kernel(1, (1, 1, 1))]), "each of the 2 axes"),
        (lambda: DenseCRF(UNARY, [Kernel(1, 1, IMAGE, (1, 1))]), "each of the 3 channels"),
        (lambda: DenseCRF(UNARY, [Kernel(1, 1, IMAGE.T, 1)]), "channels last"),
        (lambda: DenseCRF(UNARY, [Kernel(1, 1, IMAGE, 1e-20)]), "contrast must be at least"),
        (lambda: DenseCRF(UNARY, []).energy(np.full((4, 5), 2)), "from 0 to 1"),
        (lambda: solve(DenseCRF(UNARY, []), init=np.zeros((5, 4), int)), "init must have"),
    ],
)
def test_errors_name_the_cause(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_lattice_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "0.01")
    noise = np.random.default_rng(0).random((100, 100, 8))
    with pytest.raises(ValueError, match="this narrow, in 10 dimensions"):
        DenseCRF(np.zeros((100, 100, 2)), [Kernel(1, 1, noise, 0.01)])
