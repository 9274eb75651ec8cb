"""UAI model files."""

import itertools

import numpy as np
import pytest

from gridcrf import DenseCRF, GridCRF, Kernel, Potts
from gridcrf.io import read_uai, write_uai
from models import TERMS, random_model, replaced

# A chain of three variables, of which the last has a third label. The last scope runs backwards.
CHAIN = """MARKOV
3
2 2 3
3
1 0
2 0 1
2 2 1

2
0.25 0.75

4
1 2
3 4

6
0.5 6
7 0
9 1e1
"""
CHAIN_VALUES = np.einsum(
    "x,xy,zy->xyz", [0.25, 0.75], [[1, 2], [3, 4]], [[0.5, 6], [7, 0], [9, 10]]
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.uai"


def graph(count, edges):
    scopes = [f"2 {a} {b}" for a, b in edges]
    tables = ["4 1 2 3 4"] * len(scopes)
    return " ".join([f"MARKOV {count} {'2 ' * count} {len(scopes)}", *scopes, *tables])


def grid_edges(height, width):
    numbers = np.arange(height * width).reshape(height, width)
    ends = [(numbers[:, :-1], numbers[:, 1:]), (numbers[:-1], numbers[1:])]
    return [pair for near, far in ends for pair in zip(near.flat, far.flat, strict=True)]


def energy_in(text, labels):
    """The format's own definition, in a reader that knows nothing of lattices."""
    words = iter(text.split()[1:])

    def counted(kind):
        return [kind(next(words)) for _ in range(int(next(words)))]

    sizes, energy = counted(int), 0.0
    for scope in [counted(int) for _ in range(int(next(words)))]:
        table = np.reshape(counted(float), [sizes[variable] for variable in scope])
        value = table[tuple(labels.flat[scope])]
        energy -= np.log(value) if value else -np.inf
    return energy


def check_round_trip(path, crf, **options):
    write_uai(path, crf)
    back = read_uai(path, **options)
    assert back.shape == crf.shape
    for labels in np.random.default_rng(0).integers(crf.n_labels, size=(6, *crf.shape)):
        assert energy_in(path.read_text(), labels) == pytest.approx(crf.energy(labels), rel=1e-12)
        assert back.energy(labels) == pytest.approx(crf.energy(labels), rel=1e-12)
    return back


@pytest.mark.parametrize(
    "text",
    [
        CHAIN,
        CHAIN.replace("\n", " "),
        "\ufeff" + CHAIN.replace("\n", " \r\n").replace(" ", "\t"),
        "c\nc made by hand\n" + CHAIN.replace("1 0\n", "1 0 # the prior\n"),
        CHAIN.replace("MARKOV", "BAYES"),
    ],
)
def test_a_file_means_the_product_of_its_tables(path, text):
    path.write_bytes(text.encode())
    crf = read_uai(path)
    assert crf.shape == (1, 3)
    for labels in itertools.product(range(3), repeat=3):
        expected = CHAIN_VALUES[labels] if max(labels[:2]) < 2 else 0
        assert np.exp(-crf.energy([labels])) == pytest.approx(expected)


def test_repeated_and_constant_factors_multiply_and_tiny_values_are_kept(path):
    path.write_text("MARKOV 2 2 2 4  2 0 1  2 1 0  0  1 1  4 1 2 3 4  4 1 5 7 1  1 3  2 1 1e-500")
    crf = read_uai(path)
    assert crf.energy([[1, 0]]) == pytest.approx(-np.log(3 * 5 * 3))
    assert crf.energy([[0, 1]]) == pytest.approx(500 * np.log(10) - np.log(2 * 7 * 3))


@pytest.mark.parametrize("kind", TERMS)
def test_every_kind_of_term_comes_back(path, kind):
    check_round_trip(path, random_model(kind, (3, 4), 3))


@pytest.mark.parametrize(
    ("shape", "connectivity"),
    [
        *itertools.product([(1, 1), (1, 4), (1, 12)], [4]),
        *itertools.product([(2, 2), (2, 6), (6, 2), (4, 4), (4, 6), (8, 3)], [4, 8]),
        *itertools.product([(2, 2, 2), (2, 2, 3), (4, 3, 2), (3, 4, 5)], [6, 18, 26]),
        ((1, 8), [(0, 1), (0, 2)]),
        ((6, 8), [(0, -1), (0, 2), (1, -3), (9, 9)]),
        ((12, 4), [(0, 1), (1, 0), (0, 3), (11, 0)]),  # A torus.
    ],
)
def test_the_shape_and_the_neighbours_are_found(path, shape, connectivity):
    crf = random_model("by-edge", shape, 2, connectivity)
    assert check_round_trip(path, crf).connectivity == crf.connectivity


def test_a_shape_that_the_edges_do_not_show_can_be_given(path):
    check_round_trip(path, random_model("table", (5, 1), 2), shape=(5, 1))
    with pytest.raises(ValueError, match=r"with 5 pixels, got \(2, 3\)"):
        read_uai(path, shape=(2, 3))


def test_edges_may_be_missing_reversed_and_in_any_order(path):
    rng = np.random.default_rng(0)
    edges = rng.permuted(rng.permutation(grid_edges(5, 6))[:30], axis=1)
    path.write_text(graph(30, edges))
    crf, labels = read_uai(path), rng.integers(2, size=(5, 6))
    assert crf.energy(labels) == pytest.approx(energy_in(path.read_text(), labels))


def test_costs_beyond_the_range_of_exp_come_back(path):
    crf = random_model("by-edge", (2, 3), 3, coupling=3000)
    unary = crf.unary * 1000 + 5000
    unary[0, 0, 1] = np.inf
    check_round_trip(path, replaced(crf, unary=unary))
    unary[0, 0, 1] = 1e20
    write_uai(path, replaced(crf, unary=unary))
    assert read_uai(path).unary[0, 0, 1] == np.inf


def test_what_cannot_be_written_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(ValueError, match="subtract a constant"):
        write_uai(path, GridCRF(np.full((2, 2, 2), 1e9), Potts()))
    with pytest.raises(TypeError, match="must be a GridCRF, got DenseCRF"):
        write_uai(path, DenseCRF(np.zeros((2, 2, 2)), [Kernel(1, 1)]))
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MARKOV 3 2 2 2 1 3 0 1 2 8 1 1 1 1 1 1 1 1", "not a lattice: factor 0 joins 3 variables"),
        (graph(5, itertools.combinations(range(5), 2)), "not a lattice: each of its 5 variables"),
        (graph(7, [(0, leaf) for leaf in range(1, 7)]), "not a lattice.*only 6 of the 21 edges"),
        (graph(20, np.random.default_rng(0).permutation(20)[grid_edges(4, 5)]), "row by row"),
        ("", "ends before the word MARKOV"),
        ("1\n2 0 1", "line 1: .* starts with MARKOV, got '1'"),
        (CHAIN[:-5], "ends before a value of factor 2"),
        (CHAIN + "5", "line 20: '5' comes after"),
        (CHAIN.replace("0.75", "0,75"), "line 10: a value of factor 0 .* got '0,75'"),
        *((CHAIN.replace("0.75", word), f"got '{word}'") for word in ("-1", "nan", "inf")),
        (CHAIN.replace("2 2 1", "2 3 1"), "line 7: .* from 0 to 2, got '3'"),
        (CHAIN.replace("2 2 1", "2 1 1"), "variable 1 twice"),
        (CHAIN.replace("\n6\n", "\n4\n"), "line 16: the size of factor 2's table must be 6"),
        (CHAIN.replace("0.25 0.75", "0 0"), "every label is forbidden"),
        ("MARKOV 1000000000000 2 2", "ends before variable 2's"),
        ("MARKOV 2 1000000000 2 0", "GiB"),
    ],
)
def test_the_message_says_why_a_file_is_refused(path, text, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=f"cannot read .*model.uai: .*{message}"):
        read_uai(path)
