"""Two-valued images with flipped pixels: the Ising model."""

from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.gaps import smooth_fill
from gridcrf._denoise.impulses import Flags, neighbours
from gridcrf._denoise.inference import Belief, Inference
from gridcrf._model import GridCRF
from gridcrf._pairwise import Potts

_SWEEPS = 12
_FEWEST_WITNESSES = 8  # In an icon, a lone pixel is the picture.


class Flips(NamedTuple):
    """The chance that a true 0 was flipped, and a true 1.

    The less noise there is, the more an edge must cost to remove it: `coupling` has a constant and
    a share of the cost of a flip. It comes from training/denoiser_constants.py.
    """

    rates: tuple[float, float]
    rate: float
    coupling: tuple[float, float] = (0.3, 0.12)

    @classmethod
    def of(cls, sample: Flags, known: Flags) -> "Flips":
        """Where the known neighbours all agree, a pixel that differs was flipped."""
        ones, voters = (neighbours(plane).sum(axis=-1) for plane in (sample & known, known))
        heard = known & (voters >= np.median(voters[known])) & (voters >= 3)
        wrong = [sample[heard & (ones == 0)], ~sample[heard & (ones == voters)]]
        if sum(map(len, wrong)) < _FEWEST_WITNESSES:
            return cls((0.0, 0.0), 0.0)
        pooled = sum(map(np.count_nonzero, wrong)) / (sum(map(len, wrong)) + 20)
        # Thin strokes have few such pixels, so each colour leans on what both say.
        zero, one = (
            min((np.count_nonzero(w) + 200 * pooled) / (len(w) + 200), 0.45) for w in wrong
        )
        return cls((float(zero), float(one)), float(pooled))

    def posterior(
        self, plane: Flags, known: Flags, backdrop: Plane, strength: float, inference: Inference
    ) -> Belief:
        """The mean is the more probable value, so that the image stays two-valued."""
        zero, one = np.maximum(self.rates, 1e-6)
        table = -np.log([[1 - zero, one], [zero, 1 - one]], dtype=np.float32)
        unary = table[plane.astype(np.intp)]
        if not known.all():  # A hint, for holes too wide for a few sweeps to cross.
            nearby = smooth_fill(plane.astype(np.float32), known.astype(np.float32), backdrop)
            unary[~known] = np.stack([nearby[~known], 1 - nearby[~known]], axis=-1)
        flip = float(np.log((1 - self.rate) / self.rate)) if 0 < self.rate < 0.5 else 0.0
        cost = (self.coupling[0] + self.coupling[1] * flip) * strength
        crf = GridCRF(unary, Potts(cost), connectivity=8)
        solution = inference.solve(crf, None, _SWEEPS)
        chance = solution.labels if solution.marginals is None else solution.marginals[..., 1]
        chance = chance.astype(np.float32)
        return Belief((chance > 0.5).astype(np.float32), chance * (1 - chance))
