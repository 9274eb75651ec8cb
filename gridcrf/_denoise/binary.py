"""Two-valued images with flipped pixels: the Ising model, corrected by patterns that recur.

The Ising prior dislikes thin strokes and full stops. But a page repeats its letters, so counting
what each pattern of neighbours surrounds shows what belongs there (Weissman et al., 2005).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.inference import Inference
from gridcrf._denoise.inpainting import smooth_fill
from gridcrf._denoise.outliers import neighbours
from gridcrf._image.planes import Mask
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import Potts

_SWEEPS = 12
_FEWEST_PIXELS = 8  # In an icon, a lone pixel is the picture.
_RING, _CONTEXTS = 1 << 8, 1 << 15
_RAREST = 1e-6
_PSEUDOCOUNT = 2.0  # The weight, in pixels, of what a coarser context predicts.


class Flips(NamedTuple):
    """The chance that a true 0 was flipped, and a true 1.

    The less noise there is, the more an edge must cost to remove it: `coupling` has a constant and
    a share of the cost of a flip. At the rate `blurring`, the counts are half trusted. These come
    from training/denoiser_constants.py.
    """

    rates: tuple[float, float]
    rate: float
    counts: NDArray[np.intp]  # (contexts, 2): how often each surrounds a 0 and a 1.
    coupling: tuple[float, float] = (0.4, 0.04)
    blurring: float = 0.1

    @classmethod
    def of(cls, sample: Mask, known: Mask) -> "Flips":
        """Where the known neighbours all agree, a pixel that differs was flipped.

        The rate is estimated away from the text, where a lone pixel may be a full stop.
        """
        keys = 2 * _contexts(sample & known) + sample
        counts = np.bincount(keys[known], minlength=2 * _CONTEXTS).reshape(-1, 2)
        around = neighbours(known).sum(axis=-1)
        usable = known & (around >= np.median(around[known])) & (around >= 3)
        wrong = []
        for ink in sample & known, ~sample & known:
            is_alone = usable & ~neighbours(ink).any(axis=-1)
            crowd = (
                np.minimum(_box_sums(ink, 2, 24), _box_sums(ink, 24, 2))[is_alone] - ink[is_alone]
            )
            wrong.append(ink[is_alone][crowd <= np.quantile(crowd, 0.25)] if crowd.size else crowd)
        examined = sum(map(len, wrong))
        if examined < _FEWEST_PIXELS:
            return cls((0.0, 0.0), 0.0, counts)
        pooled = sum(map(np.count_nonzero, wrong)) / (examined + 20)
        # Thin strokes have few such pixels, so each colour leans on what both say.
        zero, one = (
            min((np.count_nonzero(w) + 500 * pooled) / (len(w) + 500), 0.45) for w in wrong
        )
        return cls((float(zero), float(one)), float(pooled), counts)

    def posterior(
        self, plane: Mask, known: Mask, backdrop: Plane, strength: float, inference: Inference
    ) -> tuple[Plane, Plane]:
        """Each pixel's more probable value, so that the image stays two-valued, and variance."""
        zero, one = np.maximum(self.rates, _RAREST)
        table = -np.log([[1 - zero, one], [zero, 1 - one]], dtype=np.float32)
        flip = float(np.log((1 - self.rate) / self.rate)) if 0 < self.rate < 0.5 else 0.0
        cost = self.coupling[0] + self.coupling[1] * flip
        unary = table[plane.astype(np.intp)]
        if self.rate:
            surprises = self._surprises(cost)[_contexts(plane & known), plane.astype(np.intp)]
            is_whole = neighbours(known).all(axis=-1)
            unary[..., 0] += min(strength, 1) * is_whole * surprises
        if not known.all():  # A hint, for holes too wide for a few sweeps to cross.
            nearby = smooth_fill(plane.astype(np.float32), known, backdrop)
            unary[~known] = np.stack([nearby[~known], 1 - nearby[~known]], axis=-1)
        crf = GridCRF(unary, Potts(cost * strength), connectivity=8)
        solution = inference.solve_grid(crf, None, _SWEEPS)
        chance = solution.labels if solution.marginals is None else solution.marginals[..., 1]
        chance = chance.astype(np.float32)
        return (chance > 0.5).astype(np.float32), chance * (1 - chance)

    def _surprises(self, cost: float) -> Plane:
        """For each context and value seen, the log odds of a true 1 beyond what Ising expects."""
        rings, (zero, one) = np.arange(_CONTEXTS) % _RING, np.maximum(self.rates, _RAREST)
        ising = cost * (2.0 * np.bitwise_count(rings)[:, None] - 8)
        seen = zero + (1 - zero - one) / (1 + np.exp(-ising))
        for counts in self.counts.reshape(-1, _RING, 2).sum(axis=0)[rings], self.counts:
            others = np.maximum(counts[:, None] - np.eye(2), 0)  # Leave the pixel itself out.
            seen = (others[..., 1] + _PSEUDOCOUNT * seen) / (others.sum(axis=-1) + _PSEUDOCOUNT)
        true = np.clip((seen - zero) / (1 - zero - one), zero / 8, 1 - one / 8)
        trust = 1 / (1 + (self.rate / self.blurring) ** 2)
        return np.asarray(trust * (np.log(true / (1 - true)) - ising), np.float32)


def _contexts(ink: Mask) -> NDArray[np.intp]:
    """A bit for each of the 12 nearest pixels, and three for ink further along the nearby rows."""
    (height, width), padded = ink.shape, np.pad(ink, 2, "symmetric")
    steps = [(i, j) for i in (1, 2, 3) for j in (1, 2, 3) if (i, j) != (2, 2)]
    steps += [(0, 2), (4, 2), (2, 0), (2, 4)]
    bits = [padded[i : i + height, j : j + width] for i, j in steps]
    along = _box_sums(padded[:, 2:-2], 0, 16)
    bits += [along[:-4] > 1, along[2:-2] - ink > 1, along[4:] > 1]
    keys = np.zeros(ink.shape, np.uint16)
    for bit in reversed(bits):
        keys = 2 * keys + bit
    return keys.astype(np.intp)


def _box_sums(flags: Mask, *radii: int) -> NDArray[np.int32]:
    sums = flags.astype(np.int32)
    for radius in radii:
        running = np.pad(sums, ((radius + 1, radius), (0, 0))).cumsum(axis=0, dtype=np.int32)
        sums = (running[2 * radius + 1 :] - running[: -2 * radius - 1]).T
    return sums
