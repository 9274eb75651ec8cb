"""Each solver follows its textbook twin, sweep for sweep, on lattices too large to enumerate."""

import numpy as np
import pytest

import oracles
from gridcrf import iterate, solve
from gridcrf.solvers import ICM, MaxProduct, SumProduct
from gridcrf.solvers._sweep import activity, lattice
from models import TERMS, random_model, random_offsets

LATTICES = {
    "wide": {"shape": (5, 67), "n_labels": 7, "connectivity": 4},
    "diagonals": {"shape": (6, 32), "n_labels": 4, "connectivity": 8},
    "narrow": {"shape": (35, 3), "n_labels": 11, "connectivity": 8, "weighted": False},
    "volume": {"shape": (3, 4, 18), "n_labels": 3, "connectivity": 6},
    "corners": {"shape": (3, 7, 3), "n_labels": 3, "connectivity": 26, "coupling": 0.5},
    "long": {
        "shape": (5, 30),
        "n_labels": 3,
        "connectivity": [(0, -1), (0, 2), (-1, 5), (2, 0), (7, 0)],
    },
}


@pytest.fixture(params=[(kind, size) for kind in TERMS for size in LATTICES], ids="-".join)
def crf(request):
    kind, size = request.param
    return random_model(kind, **LATTICES[size])


def test_icm(crf):
    np.testing.assert_array_equal(solve(crf, "icm", max_iter=5).labels, oracles.icm(crf, 5))


@pytest.mark.parametrize("seed", range(30))
def test_any_offsets_on_many_threads(seed, set_threads, monkeypatch):
    monkeypatch.setattr(lattice, "_VALUES_WORTH_A_THREAD", 1)
    set_threads(3)
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(3, 40, 2) if seed % 2 else rng.integers(3, 9, 3))
    crf = random_model("by-edge", shape, 3, random_offsets(rng, shape), seed=seed)
    np.testing.assert_array_equal(solve(crf, "icm", max_iter=4).labels, oracles.icm(crf, 4))
    twin = oracles.Propagation(crf, np.min)
    np.testing.assert_array_equal(solve(crf, "max-product", max_iter=1).labels, twin.sweep())


def test_mean_field(crf):
    found, expected = solve(crf, "mean-field", max_iter=3), oracles.mean_field(crf, 3)
    np.testing.assert_allclose(found.marginals, expected, atol=1e-4)
    assert found.log_z == pytest.approx(oracles.mean_field_bound(crf, expected), abs=2e-3)


def test_sum_product(crf):
    twin = oracles.Propagation(crf, oracles.soft_min)
    for found in iterate(crf, "sum-product", max_iter=2):
        twin.sweep()
        np.testing.assert_allclose(found.marginals, twin.marginals(), atol=1e-4)


@pytest.mark.parametrize("kind", ["potts", "capped-linear", "capped-quadratic", "by-direction"])
@pytest.mark.parametrize("coupling", [30, 300], ids=["float64", "logarithms"])
def test_sum_product_with_strong_edges(kind, coupling):
    crf = random_model(kind, (3, 33), 9, coupling=coupling)
    crf = type(crf)(crf.unary * coupling / 3, crf.pairwise, crf.weights)
    twin = oracles.Propagation(crf, oracles.soft_min)
    for found in iterate(crf, "sum-product", max_iter=3):
        twin.sweep()
        np.testing.assert_allclose(found.marginals, twin.marginals(), atol=1e-3)


@pytest.mark.parametrize(("shape", "connectivity"), [((3, 35), 4), ((3, 35), 8), ((3, 5, 4), 6)])
def test_bethe_log_z_and_damping(shape, connectivity):
    crf = random_model("by-direction", shape, 3, connectivity)
    twin = oracles.Propagation(crf, oracles.soft_min)
    for _ in range(15):
        twin.sweep()
    plain, damped = (solve(crf, SumProduct(damping=share), tol=1e-6) for share in (0, 0.5))
    assert damped.converged
    assert damped.iterations > plain.iterations
    for found in plain, damped:
        np.testing.assert_allclose(found.marginals, twin.marginals(), atol=1e-4)
        assert found.log_z == pytest.approx(twin.bethe_log_z(), abs=1e-3)


def test_max_product_keeps_the_best_labelling_seen(crf):
    twin, seen = oracles.Propagation(crf, np.min, damping=0.3), []
    for found in iterate(crf, MaxProduct(damping=0.3), max_iter=3):
        seen.append(oracles.energy(crf, twin.sweep()))
        assert found.energy == pytest.approx(min(seen))


@pytest.mark.parametrize("solver", [ICM(), MaxProduct(), MaxProduct(damping=0.3), SumProduct()])
@pytest.mark.parametrize(
    "connectivity",
    [4, 8, [(dy, dx) for dy in range(4) for dx in range(-2, 4) if (dy, dx) > (0, 0)]],
    ids=["4", "8", "42"],
)
def test_skipping_settled_sites_changes_nothing(solver, connectivity):
    crf = random_model("potts", (24, 150), 3, connectivity)
    crf = type(crf)(crf.unary, crf.pairwise, crf.weights / len(crf.offsets), offsets=crf.offsets)
    lazy, eager = (solver.start(crf, None, 0) for _ in range(2))
    for _ in range(60):
        eager.activity.news[:] = activity.FOR_ITSELF
        assert solver.step(lazy) == pytest.approx(solver.step(eager), abs=1e-5)
    assert (lazy.activity.news == activity.NO_NEWS).any()
    found, expected = solver.result(lazy), solver.result(eager)
    np.testing.assert_array_equal(found.labels, expected.labels)
    if expected.marginals is not None:
        np.testing.assert_allclose(found.marginals, expected.marginals, atol=1e-5)
