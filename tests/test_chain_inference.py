"""Exact chain inference, against enumeration and a textbook loop."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import gridcrf
from gridcrf import chain
from gridcrf._engine import chain as engine
from gridcrf._engine import chain_paths, chain_viterbi

KINDS = ["plain", "thousands", "hundreds", "inf", "1e20", "ties"]


def random_costs(rng, shape, kind):
    costs = rng.normal(size=shape) * {"thousands": 3000, "hundreds": 200}.get(kind, 2)
    if kind in ("inf", "1e20"):
        costs[rng.random(shape) < 0.3] = float(kind)
    return np.round(costs / 4) if kind == "ties" else costs


def small_chains(kind):
    """Chains with every form of table and weight, and the energy of each labelling."""
    rng = np.random.default_rng(KINDS.index(kind))
    for length, n_labels, by_edge, weighted in itertools.product(
        [1, 2, 3, 5], [1, 2, 3, 5], [False, True], [False, True]
    ):
        unary = random_costs(rng, (length, n_labels), kind)
        tables = random_costs(rng, (length - 1 if by_edge else 1, n_labels, n_labels), kind)
        choices = [0, 0.5, 2] if kind in ("inf", "1e20") else [0, -1, 0.5, 2]
        weights = rng.choice(choices, length - 1) if weighted else None
        paths = np.array(list(itertools.product(range(n_labels), repeat=length)))
        energies = unary[np.arange(length), paths].sum(axis=1)
        for t in range(length - 1):
            if weight := 1 if weights is None else weights[t]:
                energies += weight * tables[t if by_edge else 0][paths[:, t], paths[:, t + 1]]
        yield (unary, tables, weights), paths, energies


def textbook(unary, table):
    alpha, beta, best = -unary.copy(), np.zeros_like(unary), unary[0]
    for t in range(1, len(unary)):
        alpha[t] += np.logaddexp.reduce(alpha[t - 1][:, None] - table, axis=0)
        beta[-t - 1] = np.logaddexp.reduce(beta[-t] - unary[-t] - table, axis=1)
        best = unary[t] + (best[:, None] + table).min(axis=0)
    log_z = logsumexp(alpha[-1])
    edges = np.exp(alpha[:-1, :, None] - table + (beta - unary)[1:, None] - log_z)
    return np.exp(alpha + beta - log_z), edges, log_z, best.min()


@pytest.mark.parametrize("kind", KINDS)
def test_forward_backward_matches_enumeration(kind):
    for costs, paths, energies in small_chains(kind):
        if energies.min() == np.inf:
            with pytest.raises(ValueError, match="every labelling is forbidden"):
                engine.forward_backward(*costs, True)
            continue
        posterior = engine.forward_backward(*costs, True)
        assert_allclose(posterior.log_z, logsumexp(-energies), rtol=1e-12, atol=1e-12)
        assert_allclose(posterior.marginals.sum(axis=1), 1)
        if energies.min() < 1e19:  # Beyond this, float64 cannot tell the labellings apart.
            chances = np.exp(-energies - logsumexp(-energies))
            hot = np.eye(costs[0].shape[1])[paths]
            edges = np.einsum("n,nti,ntj->tij", chances, hot[:, :-1], hot[:, 1:])
            marginals = np.tensordot(chances, hot, 1)
            assert_allclose(posterior.marginals, marginals, rtol=1e-9, atol=1e-90)
            assert_allclose(posterior.edge_marginals, edges, rtol=1e-9, atol=1e-90)
            assert not posterior.marginals[marginals == 0].any()


@pytest.mark.parametrize("kind", KINDS)
def test_viterbi_and_k_best_match_enumeration(kind):
    for costs, paths, energies in small_chains(kind):
        energy_of = dict(zip(map(tuple, paths), energies, strict=True))
        labels, energy = chain_viterbi.best_path(engine.as_chain(*costs))
        assert_allclose([energy_of[tuple(labels)], energy], energies.min(), atol=1e-12)
        best = list(map(tuple, chain_paths.k_best(engine.as_chain(*costs), 7)))
        assert len(set(best)) == len(best)
        expected = np.sort(energies[energies < np.inf])[:7]
        assert_allclose([energy_of[path] for path in best], expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["plain", "inf", "thousands"])
def test_samples_follow_the_distribution(kind):
    rng = np.random.default_rng(0)
    for costs, paths, energies in small_chains(kind):
        if energies.min() < np.inf:
            draws = chain_paths.sample(engine.as_chain(*costs), 20_000, rng)
            cells = np.ravel_multi_index(draws.T, paths[-1] + 1)
            shares = np.bincount(cells, minlength=len(paths)) / len(draws)
            assert_allclose(shares, np.exp(-energies - logsumexp(-energies)), atol=0.015)
            assert not shares[energies == np.inf].any()


@pytest.mark.parametrize(
    ("length", "n_labels", "kind"),
    [
        (5000, 2, "hundreds"),
        (500, 4, "plain"),
        (4200, 17, "plain"),
        (60, 33, "inf"),
        (100, 300, "thousands"),
    ],
)
def test_long_and_wide_chains_match_the_textbook(length, n_labels, kind):
    rng = np.random.default_rng(1)
    unary = random_costs(rng, (length, n_labels), kind)
    table = random_costs(rng, (n_labels, n_labels), kind)
    marginals, edges, log_z, least = textbook(unary, table)
    posterior = chain.forward_backward(unary, table)
    assert abs(posterior.marginals - marginals).max() < 1e-7
    assert abs(posterior.edge_marginals - edges).max() < 1e-7
    assert_allclose(posterior.log_z, log_z, rtol=1e-12)
    labels, energy = chain.viterbi(unary, table)
    summed = unary[np.arange(length), labels].sum() + table[labels[:-1], labels[1:]].sum()
    assert_allclose([energy, summed], least, rtol=1e-12)


def test_a_label_that_falls_far_behind_can_still_win():
    unary = np.array([[0, 50]] * 100 + [[50, 0]] * 100 + [[1, 0]])
    posterior = chain.forward_backward(unary, gridcrf.Potts(np.inf))
    assert_allclose(posterior.marginals[:, 1], 1 / (1 + np.exp(-1)))
    assert_allclose(posterior.log_z, -5000 + np.log1p(np.exp(-1)))


def test_a_million_steps_stay_exact():
    stay = np.array([[0.9, 0.1], [0.3, 0.7]])
    unary = np.full((1_000_000, 2), 1e5)
    unary[0] -= np.log([0.75, 0.25])
    posterior = chain.forward_backward(unary, -np.log(stay), edge_marginals=False)
    assert posterior.edge_marginals is None
    assert abs(posterior.marginals - [0.75, 0.25]).max() < 1e-9
    assert_allclose(posterior.log_z, -1e11, rtol=1e-14)
    assert not chain.viterbi(unary, -np.log(stay)).labels.any()


@pytest.mark.parametrize("shape", [(1, -1, 6), (-1, 1, 6)])
def test_a_long_one_row_lattice_is_the_same_chain(shape):
    rng = np.random.default_rng(0)
    unary, table = rng.normal(size=(50_000, 6)), rng.normal(size=(6, 6))
    crf = gridcrf.GridCRF(unary.reshape(shape), table)
    summed, best = gridcrf.solve(crf, "sum-product"), gridcrf.solve(crf, "max-product")
    posterior = chain.forward_backward(unary, table, edge_marginals=False)
    path = chain.viterbi(unary, table)
    assert_array_equal(summed.marginals.reshape(-1, 6), posterior.marginals)
    assert_array_equal(best.labels.ravel(), path.labels)
    assert_allclose([summed.log_z, best.energy], [posterior.log_z, path.energy], rtol=1e-12)


@pytest.mark.parametrize("n_labels", [2, 3, 17])
def test_ties_give_one_consistent_labelling(n_labels):
    assert_array_equal(
        chain.viterbi(np.zeros((5, n_labels)), np.eye(n_labels)).labels, [0, 1, 0, 1, 0]
    )


def test_an_empty_chain_has_one_labelling():
    posterior = chain.forward_backward(np.zeros((0, 3)), np.ones((3, 3)))
    assert (posterior.marginals.shape, posterior.edge_marginals.shape) == ((0, 3), (0, 3, 3))
    assert posterior.log_z == 0
    assert chain.viterbi(np.zeros((0, 3)), np.ones((3, 3))).labels.shape == (0,)


def test_any_dtype_and_layout_gives_the_same_answer():
    unary, table = np.arange(12).reshape(3, 4).T % 5, np.arange(9).reshape(3, 3)
    frozen = unary.astype(np.float32)
    frozen.flags.writeable = False
    expected = chain.forward_backward(unary.astype(float).copy(), table.astype(float)).marginals
    for form in unary, frozen, unary.tolist():
        assert_array_equal(chain.forward_backward(form, table).marginals, expected)


@pytest.mark.parametrize("function", [chain.forward_backward, chain.viterbi])
@pytest.mark.parametrize(
    ("unary", "pairwise", "message"),
    [
        (np.zeros(3), np.zeros((3, 3)), r"unary must have shape \(T, K\)"),
        (np.zeros((4, 2)), np.zeros((4, 2, 2)), r"pairwise must have shape .*\(3, 2, 2\)"),
        ([[0, np.nan]], np.zeros((2, 2)), "unary .* NaN"),
        (np.zeros((2, 2)), [[0, -np.inf], [0, 0]], "pairwise .* -inf"),
        ([[0, 0], [np.inf, np.inf]], np.zeros((2, 2)), "forbidden.* position 1"),
        ([[0, np.inf], [0, 0], [np.inf, 0]], gridcrf.Potts(np.inf), "forbidden.* position 2"),
    ],
)
def test_bad_costs_are_named(function, unary, pairwise, message):
    with pytest.raises(ValueError, match=message):
        function(unary, pairwise)


def test_inference_does_not_import_scikit_learn():
    script = "import sys, gridcrf.chain; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
