"""`solve(crf, "exact")`, against enumeration and against other exact methods."""

import numpy as np
import pytest

import oracles
from gridcrf import GaussianCRF, GridCRF, Potts, UnsupportedModelError, solve
from gridcrf.solvers import Exact
from models import TERMS, cut_to_tree, random_model, random_offsets, replaced
from test_gaussian import LATTICES, dense_answer, random_field


def check_against_enumeration(crf):
    found, expected = solve(crf, Exact()), oracles.enumerate_all(crf)
    assert (found.iterations, found.converged) == (1, True)
    assert found.lower_bound == found.energy == pytest.approx(expected.minimum)
    assert found.log_z == pytest.approx(expected.log_z)
    np.testing.assert_allclose(found.marginals, expected.marginals, atol=1e-9)


@pytest.mark.parametrize("kind", TERMS)
@pytest.mark.parametrize(
    ("shape", "n_labels", "connectivity"),
    [((1, 1), 3, 4), ((5, 1), 3, 4), ((2, 4), 3, 4), ((4, 3), 2, 8), ((2, 3, 2), 2, 26)],
)
def test_every_kind_of_term(kind, shape, n_labels, connectivity):
    check_against_enumeration(random_model(kind, shape, n_labels, connectivity))


@pytest.mark.parametrize("seed", range(24))
def test_any_offsets_with_forbidden_labels_and_pairs(seed):
    rng = np.random.default_rng(seed)
    shape = [(2, 4), (4, 2), (1, 8), (2, 2, 2)][seed % 4]
    crf = random_model("by-edge", shape, 3, random_offsets(rng, shape), seed=seed, coupling=3)
    unary, tables = np.array(crf.unary), np.array(crf.pairwise)
    huge = [np.inf, 1e20, 1e300][seed % 3]
    for costs in unary[..., 1:], tables[..., 1:, :]:  # Label 0 everywhere stays possible.
        costs[rng.random(costs.shape) < 0.3] = huge
    check_against_enumeration(replaced(crf, unary=unary, pairwise=tables))


@pytest.mark.parametrize("shape", [(10, 60), (60, 10), (3, 40, 3)])
def test_a_strip_agrees_with_a_cut_and_its_marginals_are_the_slope_of_log_z(shape):
    crf = random_model("potts", shape, 2, coupling=2)
    found = solve(crf, Exact())
    assert found.energy == pytest.approx(solve(crf, "graph-cut").energy)
    nudge = 1e-5 * np.random.default_rng(1).normal(size=crf.unary.shape)
    up, down = (solve(replaced(crf, unary=crf.unary + s * nudge), Exact()).log_z for s in (1, -1))
    assert (down - up) / 2 == pytest.approx((found.marginals * nudge).sum(), rel=1e-5)


def test_removed_edges_make_a_wide_lattice_narrow():
    crf = random_model("potts", (40, 40), 2)
    weights = np.array(crf.weights)
    weights[1, :, 1:] = 0  # A comb.
    comb = cut_to_tree(replaced(crf, weights=weights))
    found, propagated = solve(comb, Exact()), solve(comb, "sum-product", tol=1e-7)
    np.testing.assert_allclose(found.marginals, propagated.marginals, atol=1e-4)


def test_costs_far_beyond_the_range_of_exp():
    crf = random_model("by-edge", (3, 3), 2, coupling=1e4)
    check_against_enumeration(replaced(crf, unary=1e4 * crf.unary + 1e9))


def test_a_chain_may_be_of_any_length():
    found = solve(GridCRF(np.zeros((1, 100_000, 2)), Potts(1.0)), Exact())
    assert found.log_z == pytest.approx(np.log(2) + 99_999 * np.log1p(np.exp(-1)))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((20, 20, 2), r"too wide.*limit is 2\*\*28"),
        ((256, 256, 5), "too wide"),
        ((6, 6, 6, 2), "too wide"),
        ((4, 4, 300), "too wide"),
        ((2, 40_000, 2), "65,536 pixels"),
    ],
)
def test_too_large_a_model_is_refused_before_any_work(shape, message):
    with pytest.raises(UnsupportedModelError, match=message):
        Exact().start(GridCRF(np.zeros(shape, np.float32), Potts(1.0)), None, 0)


@pytest.mark.parametrize("shape", [(18, 28, 2), (10, 6000, 2), (9, 28, 4)])
def test_the_sizes_that_the_docs_name_are_accepted(shape):
    assert callable(Exact().start(GridCRF(np.zeros(shape), Potts(1.0)), None, 0))


@pytest.mark.parametrize("shape", [(1, 3), (3, 3)])
def test_a_model_with_no_possible_labelling_is_refused(shape):
    with pytest.raises(UnsupportedModelError, match=r"every labelling .* is forbidden"):
        solve(GridCRF(np.zeros((*shape, 2)), np.full((2, 2), np.inf)), Exact())


@pytest.mark.parametrize(
    ("shape", "neighbours"), [*LATTICES.values(), ((1, 100), {}), ((35, 36), {"connectivity": 8})]
)
@pytest.mark.parametrize(
    ("channels", "dtype", "negative"), [((), "f8", False), ((2,), "f4", False), ((3,), "f8", True)]
)
def test_a_gaussian_field_matches_a_dense_inverse(shape, neighbours, channels, dtype, negative):
    crf = random_field(shape, channels, dtype, negative, **neighbours)
    found, dense = solve(crf, "exact"), dense_answer(crf)
    tolerance = 1e-10 if dtype == "f8" else 1e-5
    np.testing.assert_allclose(found.mean, dense.mode, atol=tolerance)
    np.testing.assert_allclose(found.variance, dense.variance, atol=tolerance)
    assert found.log_z == pytest.approx(dense.log_z)
    assert found.lower_bound == found.energy


def test_a_gaussian_field_that_is_too_large_or_has_no_minimum_is_refused():
    def field(shape, weight=1.0):
        return GaussianCRF(np.zeros(shape), np.ones(shape), weight, assume_definite=True)

    for shape in (256, 256), (23, 23, 23):
        assert callable(Exact().start(field(shape), None, 0))
    with pytest.raises(UnsupportedModelError, match=r"too large.*limit is 2\*\*32"):
        Exact().start(field((257, 257)), None, 0)
    with pytest.raises(ValueError, match="no single minimum"):
        solve(field((8, 8), weight=-0.2), "exact")
