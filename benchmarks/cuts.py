"""Two-label cuts beside PyMaxflow. Both sides start from the same arrays and end with labels.

python benchmarks/cuts.py [--sides 256,1024]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.transform import resize

from common import print_table, timed
from gridcrf import GridCRF, Potts, solve

OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))
HARD = 1e9  # a stroke's cost for PyMaxflow, where gridcrf is given +inf


class Problem(NamedTuple):
    unary: np.ndarray
    cost: float
    weights: np.ndarray | None = None
    connectivity: int = 4


def problems(side: int) -> Iterator[tuple[str, Problem]]:
    rng, shape = np.random.default_rng(0), (side, side)
    horse = resize(data.horse(), shape, order=0)
    flipped = horse ^ (rng.random(shape) < 0.2)
    yield "horse, 20% flipped", Problem(np.log(4) * np.dstack([flipped, ~flipped]), 1.0)

    blobs = gaussian_filter(rng.normal(size=shape), 8) > 0
    noisy = blobs + rng.normal(0, 0.8, shape)
    squares = np.dstack([noisy, noisy - 1]) ** 2 / (2 * 0.8**2)
    yield "blobs, Gaussian noise", Problem(squares, 1.0)
    yield "the same, 8 neighbours", Problem(squares, 0.5, connectivity=8)

    photo = resize(data.camera(), shape) + rng.normal(0, 0.1, shape)
    yield "noisy photo, thresholded", Problem(np.dstack([photo, 1 - photo]), 0.5)
    yield "photo with strokes, 8 neighbours", strokes_problem(resize(data.chelsea(), shape))


def strokes_problem(image: np.ndarray) -> Problem:
    """Weak colour costs, strong contrast-sensitive edges and hard strokes: flow travels far."""
    side = len(image)
    strokes = (
        np.s_[-side // 50 :, :],
        np.s_[side // 2 : side // 2 + side // 50, side // 4 : -side // 4],
    )
    unary = np.dstack([np.square(image - image[at].mean((0, 1))).sum(2) for at in strokes]) * 10
    for label, at in enumerate(strokes):
        unary[*at, 1 - label] = np.inf
    steps = np.array(
        [np.square(image - np.roll(image, (-y, -x), (0, 1))).sum(2) for y, x in OFFSETS]
    )
    return Problem(unary, 5.0, np.exp(-steps / (2 * steps.mean())), connectivity=8)


def build(problem: Problem) -> GridCRF:
    return GridCRF(problem.unary, Potts(problem.cost), problem.weights, problem.connectivity)


def ours(problem: Problem) -> np.ndarray:
    return solve(build(problem), "graph-cut").labels


def theirs(problem: Problem, finite_unary: np.ndarray) -> np.ndarray:
    import maxflow

    shape, directions = problem.unary.shape[:2], problem.connectivity // 2
    graph = maxflow.Graph[float](shape[0] * shape[1], shape[0] * shape[1] * directions)
    nodes = graph.add_grid_nodes(shape)
    for d, (dy, dx) in enumerate(OFFSETS[:directions]):
        structure = np.zeros((3, 3))
        structure[1 + dy, 1 + dx] = problem.cost
        weights = 1.0 if problem.weights is None else problem.weights[d]
        graph.add_grid_edges(nodes, weights, structure, symmetric=True)
    graph.add_grid_tedges(nodes, finite_unary[..., 1], finite_unary[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def rows(sides: list[int]) -> Iterator[list[object]]:
    for side in sides:
        for name, problem in problems(side):
            their_run = partial(theirs, problem, np.minimum(problem.unary, HARD))
            their_time, their_labels = timed(their_run)
            our_time, our_labels = timed(partial(ours, problem))
            energy, their_energy = map(build(problem).energy, (our_labels, their_labels))
            yield [
                f"{name}, {side}x{side}",
                f"{energy:,.3f}",
                f"{energy - their_energy:.1g}",
                f"{1e3 * their_time:.1f}",
                f"{1e3 * our_time:.1f}",
                f"{their_time / our_time:.1f}x",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sides", default="256,1024", help="sizes of the square images")
    sides = [int(side) for side in parser.parse_args().sides.split(",")]
    header = ["problem", "energy", "less PyMaxflow's", "PyMaxflow, ms", "gridcrf, ms", "speed-up"]
    print_table(header, rows(sides))


if __name__ == "__main__":
    main()
