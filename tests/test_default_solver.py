"""`solve(crf)` with no solver."""

import numpy as np
import pytest

import oracles
from gridcrf import iterate, solve
from gridcrf.solvers import ICM, GraphCut, MaxProduct, _default
from models import TERMS, random_model


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(_default, "_CHEAP_WORK", 0)


def test_the_documented_rule():
    def chosen(*arguments):
        return _default.default_solver(random_model(*arguments))

    assert chosen("table", (1, 9), 4) == MaxProduct()
    assert chosen("potts", (5, 5), 2) == GraphCut()
    assert chosen("capped-linear", (5, 5), 4).descent == GraphCut()
    assert chosen("quadratic", (5, 5), 4).descent == ICM()
    assert chosen("repulsive", (5, 5), 2).descent == ICM()


@pytest.mark.parametrize("kind", TERMS)
def test_the_minimum_lies_between_its_bound_and_its_energy(kind):
    for shape, count, connectivity in [
        ((1, 6), 3, 4),
        ((3, 4), 2, 8),
        ((3, 3), 3, 4),
        ((2, 2), 1, 4),
    ]:
        crf = random_model(kind, shape, count, connectivity, coupling=2)
        found, minimum = solve(crf), oracles.enumerate_all(crf).minimum
        assert found.converged
        assert found.lower_bound <= minimum + 1e-9
        assert found.energy == pytest.approx(minimum)


@pytest.mark.parametrize("kind", ["potts", "repulsive"])
@pytest.mark.usefixtures("as_if_large")
def test_the_descent_improves_on_trws_and_keeps_its_bound(kind):
    crf = random_model(kind, (30, 30), 5, 8, coupling=2)
    before = _default.default_solver(crf).trws_iterations
    found, trws = solve(crf, trace=True), solve(crf, "trws", max_iter=before)
    assert found.converged
    assert found.trace[before - 1].energy == trws.energy > found.energy
    assert found.lower_bound == trws.lower_bound
    assert (np.diff([entry.energy for entry in found.trace]) <= 0).all()


@pytest.mark.usefixtures("as_if_large")
def test_max_iter_tol_and_init_hold_throughout():
    crf = random_model("potts", (30, 30), 5, 8, coupling=2)
    steps = list(iterate(crf, max_iter=25, tol=0))
    assert len(steps) == 25
    assert all(step.energy == crf.energy(step.labels) for step in steps)
    assert solve(crf, max_iter=2).energy == solve(crf, "trws", max_iter=2).energy
    assert solve(crf, tol=0.2).iterations == solve(crf, "trws", tol=0.2).iterations < 20
    assert solve(crf, max_iter=1, init=steps[-1].labels).energy == steps[-1].energy
