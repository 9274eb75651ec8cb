"""What every solver promises. On each model it is exact, or within its promise, or it refuses."""

import itertools

import numpy as np
import pytest

import oracles
from gridcrf import (
    GridCRF,
    Potts,
    TruncatedQuadratic,
    UnsupportedModelError,
    denoise,
    iterate,
    solve,
)
from gridcrf.solvers._registry import _BY_NAME, SOLVERS
from manual import ROOT, run_examples
from models import TERMS, cut_to_tree, random_model, random_offsets, replaced

EXAMPLE = run_examples(ROOT / "docs" / "architecture.md")["Polished"]
MAY_REFUSE = {"graph-cut"}
TINY = [
    ((1, 1), 3, 4),
    ((1, 6), 3, 4),
    ((5, 1), 4, 8),
    ((2, 3), 4, 4),
    ((3, 3), 2, 8),
    ((3, 2), 1, 8),
    ((2, 2, 2), 3, 6),
    ((2, 2, 3), 2, 18),
    ((3, 2, 2), 2, 26),
    ((1, 5, 1), 3, 26),
    ((1, 6), 3, [(1, 0), (0, -1)]),
    ((1, 7), 2, [(0, 1), (0, 2)]),
    ((3, 4), 2, [(0, 2), (-1, 0), (1, -3), (10**30, 1), (-2, 1)]),
    ((2, 2), 3, [(0, 2)]),
]
LONG = [(0, 1), (0, -2), (1, -3), (-2, 0), (19, 5)]


@pytest.fixture(params=[*SOLVERS, "example"])
def solver(request, monkeypatch):
    monkeypatch.setitem(_BY_NAME, "example", EXAMPLE)
    return request.param


def run(crf, solver, **options):
    """Solve, and check all that holds without knowing the answer. None if the solver refuses."""
    try:
        found = solve(crf, solver, **options)
    except UnsupportedModelError as refusal:
        assert solver in MAY_REFUSE
        assert any(name in str(refusal) for name in set(SOLVERS) - MAY_REFUSE)
        return None
    assert found.labels.shape == crf.shape
    assert found.energy == crf.energy(found.labels)
    assert np.isfinite(np.take_along_axis(crf.unary, found.labels[..., None], axis=-1)).all()
    assert not np.isnan([found.energy, found.log_z or 0, found.lower_bound or 0]).any()
    if found.marginals is not None:
        assert found.marginals.shape == crf.unary.shape
        assert found.marginals.min() >= 0
        np.testing.assert_allclose(found.marginals.sum(axis=-1), 1, atol=1e-5)
        assert not found.marginals[np.isinf(crf.unary)].any()
    return found


def is_chain(crf):
    steps = sorted(abs(np.subtract(q, p)).sum() for _, p, q, _ in oracles.edges(crf))
    return crf.unary[..., 0].size in crf.shape and steps == [1] * (max(crf.shape) - 1)


def check_promise(crf, solver):
    exact = oracles.enumerate_all(crf)
    found = run(crf, solver, max_iter=4000 if solver == "gibbs" else None)
    if found is None:
        return
    assert found.energy == pytest.approx(oracles.energy(crf, found.labels))
    if found.lower_bound is not None:
        assert found.lower_bound <= exact.minimum + 1e-6
    if solver == "icm":
        around = oracles.neighbours(crf)
        for p in np.ndindex(crf.shape):
            cost = oracles.conditional_costs(crf, around, found.labels, p)
            assert cost[found.labels[p]] <= cost.min() + 1e-12
    elif solver == "gibbs":
        np.testing.assert_allclose(found.marginals, exact.marginals, atol=0.07)
    elif solver == "mean-field":
        assert found.log_z <= exact.log_z + 1e-5
    elif solver == "sum-product":
        tolerance = 1e-9 if is_chain(crf) else 0.1
        np.testing.assert_allclose(found.marginals, exact.marginals, atol=tolerance)
        assert found.log_z == pytest.approx(exact.log_z, abs=2 * tolerance)
    elif crf.n_labels == 2 if solver == "graph-cut" else is_chain(crf):
        assert found.energy == pytest.approx(exact.minimum)


@pytest.mark.parametrize("kind", TERMS)
def test_against_enumeration(solver, kind):
    for seed, (shape, n_labels, connectivity) in enumerate(TINY):
        # Weaker edges where there are many, or Bethe's estimate would promise nothing.
        options = {"seed": seed, "coupling": 0.4 if connectivity in (18, 26) else 1}
        check_promise(random_model(kind, shape, n_labels, connectivity, **options), solver)


def test_progress_hears_of_each_iteration_and_can_cancel(solver):
    crf, heard = random_model("potts", (6, 7), 3), []
    solve(crf, solver, max_iter=3, tol=0, progress=lambda *counts: heard.append(counts))
    assert heard == [(0, 3), (1, 3), (2, 3)]
    with pytest.raises(ZeroDivisionError):
        solve(crf, solver, max_iter=10**9, tol=0, progress=lambda done, _: 1 / (2 - done))


@pytest.mark.parametrize("huge", [np.inf, 1e20, 1e300])
@pytest.mark.parametrize("shape", [(1, 6), (2, 3)])
def test_forbidden_labels(solver, huge, shape):
    crf = random_model("potts", shape, 3)
    unary = np.array(crf.unary)
    unary[0, 0, :2] = unary[0, 1, 1:] = unary[0, 2, 1] = huge
    check_promise(replaced(crf, unary=unary), solver)
    assert run(replaced(crf, unary=unary), solver).energy < 100


@pytest.mark.parametrize("huge", [np.inf, 1e20])
@pytest.mark.parametrize("shape", [(1, 6), (2, 3)])
def test_forbidden_pairs(solver, huge, shape):
    """Label 1 goes with anything, so a solver that moves one pixel at a time is never trapped."""
    table = np.array([[0, 0.3, huge], [0.2, 0, 0.4], [huge, 0.1, 0]])
    crf = replaced(random_model("table", shape, 3, seed=3), pairwise=table)
    check_promise(crf, solver)
    found = run(crf, solver)
    assert found is None or found.marginals is not None or found.energy < 100


def test_a_weight_of_zero_lifts_a_ban_and_a_tiny_one_does_not(solver):
    unary = np.zeros((2, 2, 2))
    unary[:, 0, 1], unary[:, 1, 0] = np.inf, 30
    weights = np.zeros((2, 2, 2))
    weights[0, 1, 0] = 1e-60
    found = run(GridCRF(unary, Potts(np.inf), weights), solver)
    assert found.labels.tolist() == [[0, 1], [0, 0]]


def test_a_model_with_no_possible_labelling_gives_no_nan(solver):
    crf = GridCRF(np.zeros((3, 3, 2)), np.where(np.eye(2), np.inf, 0), connectivity=8)
    found = run(crf, solver)
    assert found is None or found.energy == np.inf


def test_an_offset_changes_nothing(solver):
    crf = random_model("potts", (9, 13), 4)
    plain, raised = run(crf, solver), run(replaced(crf, unary=crf.unary + 1e5), solver)
    np.testing.assert_array_equal(raised.labels, plain.labels)
    if plain.marginals is not None:
        np.testing.assert_allclose(raised.marginals, plain.marginals, atol=1e-5)
    if plain.log_z is not None:
        assert raised.log_z + 1e5 * 9 * 13 == pytest.approx(plain.log_z, abs=1e-3)


def test_the_example_solver_can_denoise():
    noisy = np.random.default_rng(0).normal(100, 10, (24, 24))
    assert denoise(noisy, 10, solver=EXAMPLE()).std() < 4


def test_more_than_256_labels(solver):
    truth = np.full((4, 5), 280)
    unary = 5.0 * (np.arange(300) - truth[..., None]) ** 2
    unary[2, 2] *= 0.01
    unary[2, 2, 270] = -1
    found = run(GridCRF(unary, TruncatedQuadratic(1.0, 900)), solver)
    assert abs(found.labels - truth).max() <= (2 if solver == "gibbs" else 0)


def test_the_callers_arrays_are_left_alone(solver):
    rng = np.random.default_rng(0)
    arrays = rng.random((4, 5, 2)), 1 - np.eye(2), rng.random((2, 4, 5)), np.ones((4, 5), np.int32)
    copies = [array.copy() for array in arrays]
    run(GridCRF(*arrays[:3]), solver, init=arrays[3])
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy)
        assert array.flags.writeable


def test_iterate_is_the_same_loop_as_solve(solver):
    crf = random_model("potts", (6, 7), 3)
    steps = list(iterate(crf, solver, max_iter=4, tol=0, seed=5))
    assert [step.iterations for step in steps] == [1, 2, 3, 4]
    for step in steps:
        alone = run(crf, solver, max_iter=step.iterations, tol=0, seed=5, trace=True)
        np.testing.assert_array_equal(step.labels, alone.labels)
        np.testing.assert_array_equal(step.marginals, alone.marginals)
    assert [entry.energy for entry in alone.trace] == [step.energy for step in steps]


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((12, 41), 4), ((12, 41), 8), ((21, 20), LONG), ((4, 5, 19), 6)]
)
def test_energies_never_rise_and_bounds_never_fall(solver, shape, connectivity):
    crf = random_model("capped-linear", shape, 5, connectivity, coupling=3)
    init = np.zeros(crf.shape, int)
    trace = run(crf, solver, max_iter=12, tol=0, init=init, trace=True).trace
    if solver not in ("gibbs", "mean-field", "sum-product"):
        assert (np.diff([crf.energy(init)] + [entry.energy for entry in trace]) <= 1e-9).all()
    if trace[0].lower_bound is not None:
        assert (np.diff([entry.lower_bound for entry in trace]) >= 0).all()
    if solver == "mean-field":
        steps = iterate(crf, solver, max_iter=8)
        bounds = [oracles.mean_field_bound(crf, step.marginals) for step in steps]
        assert (np.diff(bounds) > 0).all()


@pytest.mark.parametrize(
    ("shape", "connectivity"),
    [((151, 301), 8), ((151, 301), LONG), ((35, 33, 37), 6), ((3, 90, 130), 26)],
)
def test_any_number_of_threads_gives_the_same_result(solver, set_threads, shape, connectivity):
    crf = random_model("potts", shape, 4, connectivity)
    results = []
    for count in (1, 2, 5):
        set_threads(count)
        results.append(run(crf, solver, max_iter=3, seed=7))
    for a, b in itertools.pairwise(results):
        np.testing.assert_array_equal(a.labels, b.labels)
        np.testing.assert_array_equal(a.marginals, b.marginals)
        assert (a.energy, a.log_z, a.lower_bound) == (b.energy, b.log_z, b.lower_bound)


@pytest.mark.parametrize("seed", range(40))
def test_messy_models(solver, seed):
    """Any shape, stencil, dtype and strides, and costs from tiny to huge. `run` checks the rest."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 16, 31, 33], 2))
    stencil = rng.choice([4, 8])
    if seed % 3 == 0:
        shape, stencil = (*shape, rng.integers(1, 4)), rng.choice([6, 18, 26])
    if seed % 4 == 0:
        stencil = random_offsets(rng, shape)
    kind, count = rng.choice(list(TERMS)), rng.choice([1, 2, 3, 17])
    coupling, scale = rng.choice([0, 1e-30, 1, 1, 50, 1e6, 1e25], 2)
    crf = random_model(kind, shape, count, stencil, seed=seed, coupling=coupling)
    if seed % 5:
        unary = crf.unary * scale
        unary[..., 1:][rng.random(unary[..., 1:].shape) < 0.2] = rng.choice([np.inf, 1e20, 3e38])
        unary = unary.astype(rng.choice(["f4", ">f8"]))
    else:
        unary = abs(20 * crf.unary).astype(rng.choice(["?", "u1", "i8", "f2"]))
    crf = replaced(crf, unary=np.asfortranarray(unary)[::-1])
    found = run(crf, solver, max_iter=3)
    if found is not None:
        assert np.isfinite(found.energy)
        assert found.lower_bound is None or found.lower_bound <= found.energy


@pytest.mark.parametrize("kind", ["potts", "by-edge"])
@pytest.mark.parametrize(
    ("shape", "connectivity"), [((3, 3), 8), ((2, 2, 2), 18), ((3, 3), [(0, -2), (-1, 1), (1, 0)])]
)
def test_propagation_is_exact_on_a_tree(kind, shape, connectivity):
    crf = cut_to_tree(random_model(kind, shape, 3, connectivity, coupling=3))
    exact = oracles.enumerate_all(crf)
    assert solve(crf, "max-product").energy == pytest.approx(exact.minimum)
    found = solve(crf, SOLVERS["sum-product"](edge_marginals=True), tol=1e-6)
    assert found.log_z == pytest.approx(exact.log_z, abs=1e-4)
    np.testing.assert_allclose(found.marginals, exact.marginals, atol=1e-5)
    kept = crf.weights != 0
    np.testing.assert_allclose(found.edge_marginals[kept], exact.edge_marginals[kept], atol=1e-5)
