"""`GaussianCRF` and its solvers, against a dense solve and inverse that is built edge by edge."""

import dataclasses
import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import gridcrf
from gridcrf import GaussianCRF, iterate, solve
from gridcrf.solvers import ConjugateGradients, Estimate, Gibbs, SumProduct
from gridcrf.solvers._gaussian.chebyshev import Chebyshev

MINIMISERS = [None, ConjugateGradients(multigrid=True), "icm", "mean-field"]
PROPAGATION = ["sum-product", "max-product"]
EVERY_SOLVER = [*MINIMISERS, *PROPAGATION, "gibbs"]
LATTICES = {
    "pixel": ((1, 1), {}),
    "4": ((5, 19), {}),
    "8, narrow": ((7, 3), {"connectivity": 8}),
    "long steps": ((6, 17), {"offsets": [(0, 1), (0, -2), (-1, 3), (2, 0), (0, 40)]}),
    "6": ((3, 4, 5), {}),
    "26, narrow": ((5, 2, 3), {"connectivity": 26}),
}


def random_field(shape, channels=(), dtype=float, negative=False, seed=0, **neighbours):
    """It has missing and fixed pixels, unless negative weights need a precision everywhere."""
    rng = np.random.default_rng(seed)
    count = len(GaussianCRF(np.zeros(shape), np.ones(shape), 0, **neighbours).offsets)
    precision = rng.uniform(0.5, 2, shape)
    weights = rng.uniform(-0.5 / count if negative else 0.1, 1, (count, *shape))
    kind = rng.random(shape)
    kind.flat[0] = 0.5
    precision[kind > 0.85] = np.inf
    precision[kind < (0 if negative else 0.25)] = 0
    mean = 3 * rng.standard_normal((*shape, *channels))
    arrays = mean, precision, weights, rng.standard_normal((count, *mean.shape))
    return GaussianCRF(*(array.astype(dtype) for array in arrays), **neighbours)


def edges_of(crf):
    for d, offset in enumerate(crf.offsets):
        for i in np.ndindex(crf.shape):
            j = tuple(np.add(i, offset))
            if all(0 <= index < length for index, length in zip(j, crf.shape, strict=True)):
                yield d, i, j


def textbook_energy(crf, x):
    x, total = np.asarray(x, float), 0.0
    for i in np.ndindex(crf.shape):
        if 0 < crf.precision[i] < np.inf:
            total += crf.precision[i] / 2 * np.sum((x[i] - crf.mean[i]) ** 2)
    for d, i, j in edges_of(crf):
        wanted = 0 if crf.differences is None else crf.differences[d][i]
        total += crf.weights[d][i] / 2 * np.sum((x[j] - x[i] - wanted) ** 2)
    return total


@dataclasses.dataclass
class Dense:
    mode: np.ndarray
    variance: np.ndarray
    conditional_variance: np.ndarray
    log_z: float


def dense_answer(crf):
    precision = crf.precision.ravel().astype(float)
    x = crf.mean.reshape(len(precision), -1).astype(float)
    free = np.isfinite(precision)
    matrix = np.diag(np.where(free, precision, 0))
    rhs = matrix @ x
    for d, i, j in edges_of(crf):
        ends, weight = (
            [np.ravel_multi_index(k, crf.shape) for k in (i, j)],
            float(crf.weights[d][i]),
        )
        matrix[np.ix_(ends, ends)] += weight * np.array([[1, -1], [-1, 1]])
        if crf.differences is not None:
            rhs[ends] += weight * np.outer([-1, 1], crf.differences[d][i])
    inner = matrix[np.ix_(free, free)]
    x[free] = np.linalg.solve(inner, rhs[free] - matrix[np.ix_(free, ~free)] @ x[~free])
    variances = np.zeros((2, *x.shape))
    variances[:, free] = np.array([np.diag(np.linalg.inv(inner)), 1 / np.diag(inner)])[..., None]
    mode, log_volume = x.reshape(crf.mean.shape), -np.linalg.slogdet(inner / (2 * np.pi))[1] / 2
    log_z = x.shape[1] * log_volume - textbook_energy(crf, mode)
    return Dense(mode, *variances.reshape(2, *mode.shape), log_z)


@pytest.mark.parametrize("solver", [*MINIMISERS, *PROPAGATION], ids=str)
@pytest.mark.parametrize("lattice", LATTICES)
@pytest.mark.parametrize(
    ("channels", "dtype", "negative"), [((), "f8", False), ((2,), "f4", False), ((3,), "f8", True)]
)
def test_the_mode_is_that_of_a_dense_solve(solver, lattice, channels, dtype, negative):
    shape, neighbours = LATTICES[lattice]
    crf = random_field(shape, channels, dtype, negative, **neighbours)
    solution, fixed = solve(crf, solver), np.isinf(crf.precision)
    assert solution.converged and solution.labels.dtype == dtype
    tolerance = 2e-6 if dtype == "f8" else 2e-4
    np.testing.assert_allclose(solution.labels, dense_answer(crf).mode, atol=tolerance)
    assert (solution.labels[fixed] == crf.mean[fixed]).all()
    assert solution.energy == pytest.approx(textbook_energy(crf, solution.labels), rel=1e-6)
    assert (solution.variance is None) == (solver in MINIMISERS[:3])


@pytest.mark.parametrize("solver", PROPAGATION)
@pytest.mark.parametrize("shape", [(1, 300), (300, 1), (1, 40, 1)])
def test_belief_propagation_is_exact_on_a_chain_after_one_iteration(solver, shape):
    crf = random_field(shape, (2,))
    solution, dense = solve(crf, solver), dense_answer(crf)
    assert solution.iterations == 1
    np.testing.assert_allclose(solution.labels, dense.mode, atol=1e-10)
    np.testing.assert_allclose(solution.variance, dense.variance, atol=1e-10)
    assert solution.log_z == (pytest.approx(dense.log_z) if solver == "sum-product" else None)


@pytest.mark.parametrize("damping", [0, 0.5])
def test_belief_propagation_is_exact_on_a_tree(damping):
    crf = random_field((6, 7))
    comb = crf.weights.copy()
    comb[0, 1:] = 0
    crf = dataclasses.replace(crf, weights=comb)
    solution, dense = solve(crf, SumProduct(damping=damping)), dense_answer(crf)
    np.testing.assert_allclose(solution.variance, dense.variance, atol=1e-6)
    assert solution.log_z == pytest.approx(dense.log_z)


def test_on_loops_mean_field_is_surer_than_belief_propagation_which_is_surer_than_the_truth():
    crf = random_field((6, 7), (2,), connectivity=8)
    naive, bethe, dense = solve(crf, "mean-field"), solve(crf, "sum-product"), dense_answer(crf)
    np.testing.assert_allclose(naive.variance, dense.conditional_variance)
    assert (naive.variance <= bethe.variance).all() and (bethe.variance <= dense.variance).all()
    assert naive.log_z < bethe.log_z < dense.log_z


def test_mean_field_is_exact_without_edges():
    crf = random_field((4, 5), (2,), negative=True)
    crf = dataclasses.replace(crf, weights=0)
    assert solve(crf, "mean-field").log_z == pytest.approx(dense_answer(crf).log_z)


@pytest.mark.parametrize("lattice", ["8, narrow", "long steps", "6"])
def test_gibbs_samples_have_the_true_moments(lattice):
    crf = random_field(LATTICES[lattice][0], (2,), **LATTICES[lattice][1])
    solution, dense = solve(crf, "gibbs", max_iter=2500), dense_answer(crf)
    assert (abs(solution.mean - dense.mode) <= 0.15 * np.sqrt(dense.variance) + 1e-12).all()
    np.testing.assert_allclose(solution.variance, dense.variance, rtol=0.16)
    last = [step.labels for step in iterate(crf, Gibbs(burn_in=2), max_iter=9)][2:]
    np.testing.assert_allclose(np.mean(last, axis=0), solve(crf, Gibbs(burn_in=2), 9).mean)


def test_annealing_ends_at_the_mode():
    crf = random_field((6, 7))
    annealed = solve(crf, Gibbs(anneal=50), max_iter=150)
    np.testing.assert_allclose(annealed.labels, dense_answer(crf).mode, atol=1e-4)


@pytest.mark.parametrize("lattice", LATTICES)
@pytest.mark.parametrize("degree", [3, 10])
def test_chebyshevs_iteration_reaches_the_mode(lattice, degree):
    shape, neighbours = LATTICES[lattice]
    crf = random_field(shape, (2,), **neighbours)
    found = solve(crf, Chebyshev(degree=degree))
    np.testing.assert_allclose(found.labels, dense_answer(crf).mode, atol=1e-5)


def test_a_step_of_chebyshevs_iteration_reaches_no_further_than_its_degree():
    mean = np.random.default_rng(0).standard_normal((20, 40))
    fields = (GaussianCRF(each, np.ones(each.shape), 1.0) for each in (mean, mean[:, :25]))
    whole, part = (solve(crf, Chebyshev(degree=4), max_iter=1).labels for crf in fields)
    np.testing.assert_allclose(part[:, :21], whole[:, :21], atol=1e-12)
    assert np.abs(part[:, 21] - whole[:, 21]).max() > 1e-4


def test_icm_is_gauss_seidel_colour_by_colour():
    crf = random_field((5, 19))
    x = np.where(np.isinf(crf.precision), crf.mean, 1.0)
    swept = solve(crf, "icm", max_iter=1, init=x).labels
    for i in sorted(np.ndindex(crf.shape), key=lambda i: (i[0] % 2, i[1] % 2)):
        if crf.precision[i] < np.inf:
            nudge = np.zeros(crf.shape)
            nudge[i] = 1
            low, middle, high = (crf.energy(x + k * nudge) for k in (-1, 0, 1))
            x[i] -= (high - low) / 2 / (high + low - 2 * middle)
    np.testing.assert_allclose(swept, x, atol=1e-9)


@pytest.mark.parametrize("solver", MINIMISERS, ids=str)
def test_the_energy_never_rises_and_a_run_can_go_on_from_init(solver):
    crf = random_field((9, 20), (2,))
    energies = [step.energy for step in solve(crf, solver, trace=True).trace]
    assert all(later <= earlier + 1e-9 for earlier, later in pairwise(energies))
    assert solve(crf, solver, init=dense_answer(crf).mode).iterations == 1


def random_walker(shape, dtype=float, seed=0):
    """Two fixed dots, and weights over ten orders of magnitude."""
    rng = np.random.default_rng(seed)
    image = (np.indices(shape) // 25).sum(axis=0) % 3 + 0.25 * rng.standard_normal(shape)
    steps = [np.diff(image, axis=axis, append=0) for axis in reversed(range(len(shape)))]
    mean, precision = np.zeros(shape, dtype), np.zeros(shape, dtype)
    precision.flat[[0, -1]], mean.flat[0] = np.inf, 1
    return GaussianCRF(mean, precision, (np.exp(-8 * np.square(steps)) + 1e-10).astype(dtype))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((150, 170), "f8"), ((150, 170), "f4"), ((14, 30, 28), "f8")]
)
def test_multigrid_solves_a_random_walk_in_few_iterations(shape, dtype):
    crf = random_walker(shape, dtype)
    steps = np.cumprod((1, *shape[:0:-1]))
    bands = [w.ravel()[:-step].astype(float) for w, step in zip(crf.weights, steps, strict=True)]
    upper = sparse.diags_array(bands, offsets=steps)
    laplacian = sparse.csr_array(sparse.diags_array((upper + upper.T).sum(0)) - upper - upper.T)
    expected = spsolve(laplacian[1:-1, 1:-1], -laplacian[1:-1, [0]].toarray().ravel())
    solution = solve(crf)
    assert solution.converged and solution.iterations < 50
    np.testing.assert_allclose(solution.labels.ravel()[1:-1], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 4), (60, 70)])
def test_a_very_weak_precision_still_sets_the_level(shape):
    rng = np.random.default_rng(0)
    mean, precision = rng.random(shape), 1e-11 * rng.random(shape)
    labels = solve(GaussianCRF(mean, precision, 1.0)).labels
    np.testing.assert_allclose(labels, np.average(mean, weights=precision), atol=1e-4)


def test_multigrid_takes_a_field_whose_precision_is_strong_everywhere():
    crf = GaussianCRF(np.random.default_rng(0).random((50, 60)), np.full((50, 60), 9.0), 1.0)
    forced = solve(crf, ConjugateGradients(multigrid=True))
    np.testing.assert_allclose(forced.labels, solve(crf).labels, atol=1e-7)


@pytest.mark.parametrize(("offset", "unit"), [(1e4, 1), (0, 1e-25), (0, 1e25)])
def test_float32_takes_any_offset_and_unit(offset, unit):
    crf = random_field((6, 20), dtype="f4")
    moved = dataclasses.replace(
        crf, mean=offset + unit * crf.mean, differences=unit * crf.differences
    )
    found = (solve(moved).labels - offset) / unit
    np.testing.assert_allclose(found, dense_answer(crf).mode, atol=2e-3)


@pytest.mark.parametrize("solver", EVERY_SOLVER, ids=str)
def test_threads_do_not_change_the_result(solver, set_threads):
    crf, results = random_field((400, 700), dtype="f4"), []
    for count in (1, 3):
        set_threads(count)
        results.append(solve(crf, solver, max_iter=2))
    assert (results[0].labels == results[1].labels).all() and results[0].energy == results[1].energy


@pytest.mark.parametrize("solver", EVERY_SOLVER, ids=str)
def test_a_field_that_is_all_fixed_or_already_solved_stays(solver):
    mean = np.arange(12.0).reshape(3, 4)
    assert (solve(GaussianCRF(mean, np.full((3, 4), np.inf), 1), solver).labels == mean).all()
    if solver != "gibbs":
        flat = GaussianCRF(np.ones((3, 4)), np.ones((3, 4)), 1)
        np.testing.assert_allclose(solve(flat, solver, init=mean).labels, 1, atol=1e-6)


def test_running_past_convergence_does_no_harm():
    crf = random_field((4, 5), dtype="f4")
    np.testing.assert_allclose(solve(crf, None, 300, 0).labels, dense_answer(crf).mode, atol=1e-4)


def test_a_missing_pixels_mean_is_ignored():
    crf = random_field((6, 7))
    for filler in (np.nan, -1e30):
        other = dataclasses.replace(crf, mean=np.where(crf.precision == 0, filler, crf.mean))
        assert (solve(other).labels == solve(crf).labels).all()


@pytest.mark.parametrize("solver", EVERY_SOLVER, ids=str)
@pytest.mark.parametrize("side", [6, 50])
def test_a_saddle_is_refused_even_where_the_gradient_is_zero(solver, side):
    weights = np.zeros((2, side, side))
    weights[0, 2, 2] = -0.7
    with pytest.raises(ValueError, match="no single minimum"):
        solve(GaussianCRF(np.zeros((side, side)), np.ones((side, side)), weights), solver)


@pytest.mark.parametrize("seed", range(6))
def test_a_field_is_refused_just_when_its_least_eigenvalue_is_negative(seed):
    shape, weights = (7, 8), np.random.default_rng(seed).uniform(-0.6, 1, (2, 7, 8))
    laplacian = np.zeros((56, 56))
    for d, i, j in edges_of(GaussianCRF(np.zeros(shape), np.ones(shape), weights)):
        ends = [np.ravel_multi_index(k, shape) for k in (i, j)]
        laplacian[np.ix_(ends, ends)] += weights[d][i] * np.array([[1, -1], [-1, 1]])
    least = -np.linalg.eigvalsh(laplacian)[0]
    assert solve(GaussianCRF(np.ones(shape), np.full(shape, 1.001 * least), weights)).converged
    with pytest.raises(ValueError, match="no single minimum"):
        solve(GaussianCRF(np.ones(shape), np.full(shape, 0.999 * least), weights))


def test_missing_pixels_that_are_cut_off_are_named():
    precision, weights = np.zeros((20, 5)), np.ones((2, 20, 5))
    precision[8, 4] = 1
    np.testing.assert_allclose(solve(GaussianCRF(precision, precision, weights)).labels, 1)
    weights[1, 11] = 0
    with pytest.raises(ValueError, match=r"missing pixel \(12, 0\)"):
        solve(GaussianCRF(precision, precision, weights))
    with pytest.raises(ValueError, match=r"pixel \(0, 0\) add up to 0"):
        solve(GaussianCRF(precision, precision, 0))


def test_belief_propagation_says_when_it_diverges():
    """A thin plate has a minimum, but is far from diagonally dominant."""
    weights = np.ones((6, 12, 12)) * np.reshape([8, 8, -2, -2, -1, -1], (6, 1, 1))
    offsets = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)]
    mean = np.random.default_rng(0).random((12, 12))
    crf = GaussianCRF(mean, np.full((12, 12), 0.1), weights, offsets=offsets)
    np.testing.assert_allclose(solve(crf).labels, dense_answer(crf).mode, atol=1e-5)
    with pytest.raises(gridcrf.UnsupportedModelError, match="diverges"):
        solve(crf, "sum-product")


def test_a_solver_of_the_other_kind_of_model_is_refused():
    for name in ("trws", "graph-cut"):
        with pytest.raises(gridcrf.UnsupportedModelError, match="needs a GridCRF"):
            solve(random_field((3, 3)), name)
    with pytest.raises(gridcrf.UnsupportedModelError, match="needs a GaussianCRF"):
        solve(gridcrf.GridCRF(np.zeros((2, 2, 2)), gridcrf.Potts()), "conjugate-gradients")


def test_a_users_solver_gets_the_field():
    class Observed:
        def start(self, crf, init, seed):
            return crf

        def step(self, crf):
            return 0.0

        def result(self, crf):
            return Estimate(crf.mean)

    crf = random_field((3, 4))
    assert solve(crf, Observed()).energy == pytest.approx(textbook_energy(crf, crf.mean))


def test_the_model_keeps_its_own_copies():
    mean, precision = np.ones((3, 4)), np.array([[np.inf, 1, 1, 1]] * 3)
    crf = GaussianCRF(mean, precision, 2.0, offsets=[(1, 2)])
    mean[:] = 5
    for same in (crf, pickle.loads(pickle.dumps(crf))):
        assert same.offsets == ((1, 2),) and not same.mean.flags.writeable
        assert same.energy(np.ones((3, 4))) == 0 and same.energy(mean) == np.inf


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mean", np.zeros((4, 3))),
        ("mean", np.full((3, 4), np.nan)),
        ("precision", 1.0),
        ("precision", -np.ones((3, 4))),
        ("precision", np.full((3, 4), np.nan)),
        ("weights", np.ones((3, 4))),
        ("weights", np.inf),
        ("differences", np.zeros((2, 3, 4, 1))),
        ("differences", np.full((2, 3, 4), np.nan)),
        ("connectivity", 6),
    ],
)
def test_a_bad_argument_is_named(name, value):
    arguments = {"mean": np.zeros((3, 4)), "precision": np.ones((3, 4)), "weights": 1, name: value}
    with pytest.raises(ValueError, match=f"^{name} must"):
        GaussianCRF(**arguments)
