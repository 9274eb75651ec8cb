"""Whether a field has exactly one minimum, which every solver checks before it starts."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._models.gaussian import Floats, GaussianCRF
from gridcrf.solvers._gaussian.krylov import Krylov
from gridcrf.solvers._gaussian.matrix import NoMinimumError
from gridcrf.solvers._gaussian.multigrid import Cycle, Hierarchy, needs_multigrid
from gridcrf.solvers._gaussian.system import System

_CHANCE_OF_A_MISS = 1e-5
_MOST_STEPS = 5000


def checked_system(crf: GaussianCRF, dtype: DTypeLike | None = None) -> System:
    """The field's linear system: in its own type, unless its values are too extreme for that."""
    system = System(crf, dtype)
    if not system.is_in_range:
        system = System(crf, np.float64)
    if not system.is_in_range:
        raise ValueError("the field's values and weights are too large or too small: rescale them")
    if not crf.assume_definite:
        _refuse_loose_pixels(system)
        if not system.is_dominant:
            _refuse_negative_curvature(System(crf, np.float64))
    return system


def _refuse_loose_pixels(system: System) -> None:
    """Missing pixels that no path joins to a known one could all shift together at no cost."""
    is_loose = system.precision == 0
    if count := np.count_nonzero(is_loose):
        _flood(system.weights, system.rows.steps, is_loose, np.empty(count, np.intp))
        if is_loose.any():
            pixel = system.rows.pixel(int(is_loose.argmax()))
            raise NoMinimumError(f"no edges lead from the missing pixel {pixel} to a known one")


def _refuse_negative_curvature(system: System) -> None:
    """Solve for a random right-hand side, which has a share in every eigenvector.

    While conjugate gradients meet no negative curvature, they cannot shrink the share of an
    eigenvalue that is 0 or less. So a residual below a typical share shows that there is none.
    """
    run = Krylov(system, Cycle(Hierarchy(system)) if needs_multigrid(system) else None)
    free = np.flatnonzero(system.is_free)
    noise = np.random.default_rng(0).standard_normal(len(free))
    run.residual[free] = noise / np.sqrt(system.scale[free])
    run.restart()
    for _ in range(_MOST_STEPS):
        run.step()
        if run.size < _CHANCE_OF_A_MISS**2:
            return
    raise NoMinimumError("the energy is flat in some direction")


@lean_kernel
def _flood(weights: Floats, steps: Indices, is_loose: NDArray[np.bool_], stack: Indices) -> None:
    """Clear the flag of each pixel that a path of edges joins to a pixel without one."""
    for start in range(len(is_loose)):
        if not is_loose[start]:
            continue
        for d in range(len(steps)):
            after, before = start + steps[d], start - steps[d]
            if (weights[d, start] and not is_loose[after]) or (
                weights[d, before] and not is_loose[before]
            ):
                is_loose[start] = False
        # The scan will come to the later pixels by itself, but not back to the earlier ones.
        stack[0], height = start, int(not is_loose[start])
        while height:
            height -= 1
            at = stack[height]
            for d in range(len(steps)):
                for edge, other in ((at, at + steps[d]), (at - steps[d], at - steps[d])):
                    if other < start and is_loose[other] and weights[d, edge]:
                        is_loose[other], stack[height] = False, other
                        height += 1
