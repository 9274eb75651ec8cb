"""The max-flow against SciPy's, and cuts and moves against enumeration."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

import oracles
from gridcrf import (
    GridCRF,
    Potts,
    TruncatedLinear,
    TruncatedQuadratic,
    UnsupportedModelError,
    solve,
)
from gridcrf.solvers import GraphCut, _max_flow
from gridcrf.solvers._submodularity import CostKind, kind_of_costs
from models import random_model, replaced

SMALL = [(1, 1), (1, 7), (7, 1), (2, 2), (5, 2), (3, 4)]
SMALL_VOLUMES = [(2, 2, 3), (5, 1, 2)]
CROOKED = [(0, -1), (-2, 1), (1, 3)]


@pytest.fixture
def small_blocks(monkeypatch):
    """Many seams on a small lattice."""
    monkeypatch.setattr(_max_flow, "_NODES_PER_BLOCK", 1)
    monkeypatch.setattr(_max_flow, "_LEAST_ROWS_PER_BLOCK", 2)
    monkeypatch.setattr(_max_flow, "_LEAST_ARCS_PER_BLOCK", 0)


def integer_model(shape, connectivity, strength, seed):
    """Two labels, with a different capacity each way on each edge, and many ties."""
    rng = np.random.default_rng(seed)
    like = random_model("potts", shape, 2, connectivity)
    tables = rng.integers(0, strength, (*like.weights.shape, 2, 2)) * (1.0 - np.eye(2))
    return replaced(like, unary=rng.integers(0, 10, (*shape, 2)), pairwise=tables, weights=None)


def scipy_cut(crf):
    """The maximum flow, and the pixels that the source still reaches. They take label 1."""
    node = np.arange(crf.unary.size // 2).reshape(crf.shape)
    source, sink, arcs = node.size, node.size + 1, []
    for p in np.ndindex(crf.shape):
        arcs += [(crf.unary[p][0], source, node[p]), (crf.unary[p][1], node[p], sink)]
    for _, p, q, table in oracles.edges(crf):
        arcs += [(table[1, 0], node[p], node[q]), (table[0, 1], node[q], node[p])]
    capacity, tails, heads = np.array(arcs, np.int32).T
    graph = csr_array((capacity, (tails, heads)), shape=(sink + 1, sink + 1))
    found = maximum_flow(graph, source, sink)
    reached = breadth_first_order(graph - found.flow > 0, source, return_predecessors=False)
    return found.flow_value, np.isin(node, reached)


@pytest.mark.parametrize(
    ("shape", "connectivity"),
    [
        *itertools.product([(1, 40), (40, 1), (33, 2), (4, 3), (37, 29)], [4, 8, CROOKED]),
        *itertools.product([(17, 4, 5), (1, 9, 8), (9, 1, 1)], [6, 26, [(-1, 0, 2), (0, -1, 0)]]),
        ((9, 12), [(y, x) for y in range(1, 8) for x in range(-10, 11)]),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_the_cut_is_scipys(shape, connectivity):
    for strength in (2, 5, 12, 60):
        crf = integer_model(shape, connectivity, strength, seed=strength)
        (flow, source_side), found = scipy_cut(crf), solve(crf, "graph-cut")
        assert found.energy == found.lower_bound == flow
        np.testing.assert_array_equal(found.labels, source_side)


@pytest.mark.parametrize("shape", [(260, 130), (16, 16, 130)])
def test_a_large_cut_is_scipys_on_any_number_of_threads(set_threads, shape):
    crf = integer_model(shape, None, 9, seed=0)
    _, source_side = scipy_cut(crf)
    for count in (1, 3):
        set_threads(count)
        np.testing.assert_array_equal(solve(crf, "graph-cut").labels, source_side)


@pytest.mark.parametrize("connectivity", [4, 8, 18])
@pytest.mark.parametrize("forbidden", [None, np.inf, 1e30])
def test_two_labels_reach_the_minimum_from_any_start(connectivity, forbidden):
    for seed, shape in enumerate(SMALL_VOLUMES * 9 if connectivity == 18 else SMALL * 3):
        rng = np.random.default_rng(seed)
        crf = random_model("by-edge", shape, 2, connectivity, seed=seed)
        unary, tables = np.array(crf.unary), np.array(crf.pairwise)
        excess = np.einsum("...ab,ab", tables, [[1, -1], [-1, 1]])
        tables[..., 0, 1] += np.maximum(excess, 0) + 0.01
        if forbidden:
            allowed = rng.integers(0, 2, shape)
            unary[(rng.random(unary.shape) < 0.3) & (allowed[..., None] != [0, 1])] = forbidden
            tables[(rng.random(crf.weights.shape) < 0.3) & (allowed == 1), 0, 1] = forbidden
        for pairwise in (tables, Potts(0.9)):
            crf = replaced(crf, unary=unary, pairwise=pairwise)
            found = solve(crf, "graph-cut", init=rng.integers(0, 2, shape))
            assert found.energy == pytest.approx(oracles.enumerate_all(crf).minimum)
            assert (found.lower_bound, found.iterations) == (found.energy, 1)
            assert found.converged


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e200])
def test_costs_of_any_size_give_the_same_labels(scale):
    for count in (2, 4):
        crf = random_model("potts", (9, 11), count, coupling=2)
        scaled = replaced(crf, unary=crf.unary * scale, pairwise=Potts(0.7 * scale))
        np.testing.assert_array_equal(*(solve(m, "graph-cut").labels for m in (crf, scaled)))


def least_energy_among(crf, first, second):
    choices = itertools.product([False, True], repeat=first.size)
    takes_second = np.array(list(choices)).T.reshape(*crf.shape, -1)
    return oracles.energy(crf, np.where(takes_second, second[..., None], first[..., None])).min()


def with_uneven_tables(crf, seed):
    """Terms in one label change no move's submodularity, but make the tables asymmetric."""
    count, rng = crf.n_labels, np.random.default_rng(seed)
    rows, columns = rng.normal(0, 0.3, (2, *crf.weights.shape, count))
    exact = np.round(64 * (rows[..., None] + columns[..., None, :])) / 64
    return replaced(crf, pairwise=crf.pairwise.table(count) + exact)


@pytest.mark.parametrize("connectivity", [4, 8, CROOKED, 18])
@pytest.mark.parametrize("term", [Potts(0.75), TruncatedLinear(0.5, 2.5)])
@pytest.mark.usefixtures("small_blocks")
def test_no_expansion_improves_the_result(term, connectivity):
    for seed, shape in enumerate(SMALL_VOLUMES if connectivity == 18 else SMALL):
        plain = replaced(random_model("potts", shape, 5, connectivity, seed=seed), pairwise=term)
        for crf in (plain, with_uneven_tables(plain, seed)):
            found = solve(crf, "graph-cut")
            assert found.converged
            assert found.lower_bound is None
            for alpha in range(5):
                best = least_energy_among(crf, found.labels, np.full(shape, alpha))
                assert found.energy <= best + 1e-9


@pytest.mark.parametrize("connectivity", [4, 8, CROOKED, 18])
@pytest.mark.parametrize("is_warm", [False, True])
def test_no_swap_improves_the_result(connectivity, is_warm):
    for seed, shape in enumerate(SMALL_VOLUMES if connectivity == 18 else SMALL):
        plain = random_model("potts", shape, 5, connectivity, seed=seed)
        plain = replaced(plain, pairwise=TruncatedQuadratic(0.25, 6))
        init = np.random.default_rng(seed).integers(0, 5, shape) if is_warm else None
        for crf in (plain, with_uneven_tables(plain, seed)):
            found = solve(crf, "graph-cut", init=init)
            for pair in itertools.combinations(range(5), 2):
                options = (np.where(np.isin(found.labels, pair), k, found.labels) for k in pair)
                assert found.energy <= least_energy_among(crf, *options) + 1e-9


@pytest.mark.parametrize("moves", ["expansion", "swap"])
@pytest.mark.parametrize("kind", ["potts", "capped-quadratic"])
def test_a_warm_start_only_improves_and_leaves_forbidden_labels(kind, moves):
    crf, rng = random_model(kind, (14, 15), 6, 8), np.random.default_rng(0)
    init = rng.integers(0, 6, crf.shape)
    found = solve(crf, GraphCut(moves=moves), init=init, trace=True)
    assert (np.diff([crf.energy(init), *(entry.energy for entry in found.trace)]) <= 0).all()
    assert found.energy < crf.energy(init)
    again = solve(crf, GraphCut(moves=moves), init=found.labels)
    assert again.iterations == 1
    np.testing.assert_array_equal(again.labels, found.labels)

    banned = replaced(crf, unary=np.where(init[..., None] == np.arange(6), np.inf, crf.unary))
    assert solve(banned, GraphCut(moves=moves), init=init).energy < np.inf


@pytest.mark.parametrize("count", [2, 4])
def test_a_distance_term_and_its_table_give_the_same_labels(count):
    crf = random_model("capped-linear", (23, 31), count, 8)
    table = replaced(crf, pairwise=crf.pairwise.table(count))
    np.testing.assert_array_equal(solve(crf, "graph-cut").labels, solve(table, "graph-cut").labels)


@pytest.mark.parametrize(
    ("term", "weight", "expected"),
    [
        (Potts(1), 1, CostKind.METRIC),
        (Potts(np.inf), 1, CostKind.METRIC),
        (Potts(-1), -1, CostKind.METRIC),
        (Potts(-1), 0, CostKind.METRIC),
        (TruncatedLinear(0.1, np.inf), 1, CostKind.METRIC),
        (TruncatedQuadratic(1, 2), 1, CostKind.METRIC),
        (TruncatedQuadratic(1, 2.5), 1, CostKind.SEMI_METRIC),
        (Potts(-1), 1, CostKind.OTHER),
        (TruncatedLinear(1, 3), -1, CostKind.OTHER),
    ],
)
def test_terms_are_told_apart(term, weight, expected):
    for pairwise in (term, term.table(6)):
        crf = GridCRF(np.zeros((3, 3, 6)), pairwise, np.full((2, 3, 3), weight))
        assert kind_of_costs(crf) == expected


def test_one_repulsive_edge_is_refused():
    weights = np.ones((2, 4, 4))
    weights[1, 2, 3] = -0.01
    with pytest.raises(UnsupportedModelError, match="trws"):
        solve(GridCRF(np.zeros((4, 4, 2)), Potts(1), weights), "graph-cut")


def test_unknown_moves_are_refused():
    with pytest.raises(ValueError, match=r"moves must be one of .* got 'fusion'"):
        GraphCut(moves="fusion")


def test_a_long_search_returns_to_python_so_that_ctrl_c_is_seen(monkeypatch):
    """A supply at one end must feed each pixel of a corridor by a path of its own."""
    unary = np.zeros((1, 6000, 2))
    unary[..., 1], unary[0, 0, 0] = 1, np.inf
    search, unfinished = _max_flow._search, []

    def watched(graph, block):
        block = _max_flow.Block(*search(graph, block))
        unfinished.append(block.waiting > 0)
        return block

    monkeypatch.setattr(_max_flow, "_search", watched)
    assert solve(GridCRF(unary, Potts(1e4)), "graph-cut").labels.all()
    assert sum(unfinished) >= 3


def test_expansion_on_a_quadratic_term_ends_near_the_lower_bound():
    # Which cost is raised to make a move submodular matters: the other choice ends 5% above.
    ramp = np.random.default_rng(0).normal(np.linspace(8, 56, 24), 6, (24, 24))
    crf = GridCRF((ramp[..., None] - np.arange(64)) ** 2, TruncatedQuadratic(5, np.inf))
    assert solve(crf, GraphCut(moves="expansion")).energy < 1.025 * solve(crf, "trws").lower_bound
