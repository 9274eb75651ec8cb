"""Each solver follows its textbook twin, sweep for sweep, on lattices too large to enumerate."""

import numpy as np
import pytest

import oracles
from gridcrf import iterate, solve
from gridcrf.solvers import MaxProduct, SumProduct
from models import TERMS, random_model

LATTICES = {
    "wide": {"shape": (5, 67), "n_labels": 7, "connectivity": 4},
    "diagonals": {"shape": (6, 32), "n_labels": 4, "connectivity": 8},
    "narrow": {"shape": (35, 3), "n_labels": 11, "connectivity": 8, "weighted": False},
}


@pytest.fixture(params=[(kind, size) for kind in TERMS for size in LATTICES], ids="-".join)
def crf(request):
    kind, size = request.param
    return random_model(kind, **LATTICES[size])


def test_icm(crf):
    np.testing.assert_array_equal(solve(crf, "icm", max_iter=5).labels, oracles.icm(crf, 5))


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


@pytest.mark.parametrize("connectivity", [4, 8])
def test_bethe_log_z_and_damping(connectivity):
    crf = random_model("by-direction", (3, 35), 3, connectivity)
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
