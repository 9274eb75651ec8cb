"""The textbook field: labels are grey levels, and neighbours pay a truncated linear cost."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gridcrf._denoise.filters import Plane, doubled
from gridcrf._denoise.inference import Belief, Inference
from gridcrf._denoise.inpainting import smooth_fill
from gridcrf._denoise.noise.model import Noisy
from gridcrf._image.planes import Mask
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import TruncatedLinear

_MOST_LEVELS = 64
_FINEST_STEP = 0.3
_SWEEPS = 20
_CERTAIN = 1e4


@dataclass(frozen=True)
class ClassicField:
    """An edge costs `slope * min(|difference|, cap)`, with the difference in units of the noise.

    The constants come from training/denoiser_constants.py.
    """

    inference: Inference
    slope: float = 1.3
    cap: float = 2.0

    tile_side: ClassVar[int] = 256

    def denoise(self, noisy: Noisy) -> list[Belief]:
        """It knows nothing of the noise's spectrum, so it takes the level at low frequencies."""
        beliefs = []
        for j, plane in enumerate(noisy.planes):
            unit = float(noisy.spectra[j, :4, :4].mean()) ** 0.5
            precision = noisy.known / doubled(noisy.deviation[j]) ** 2
            mean, variance = self._posterior(plane / unit, precision, noisy.spans[j] / unit)
            beliefs.append(Belief(mean * unit, variance * unit**2))
        return beliefs

    def inpaint(self, plane: Plane, known: Mask, backdrop: Plane, span: Plane) -> Belief:
        start = smooth_fill(plane, known, backdrop)
        return Belief(*self._posterior(start, known * np.float32(_CERTAIN), span))

    def _posterior(self, observed: Plane, precision: Plane, span: Plane) -> tuple[Plane, Plane]:
        low, high = map(float, span)
        step = max((high - low) / (_MOST_LEVELS - 1), _FINEST_STEP)
        levels = low + step * np.arange(round((high - low) / step) + 1, dtype=np.float32)
        nearest = np.clip(np.rint((observed - low) / step), 0, len(levels) - 1).astype(np.int32)
        # The field sees only what the levels can hold. The rest is kept as it is: values past
        # their ends, and detail that is finer than a level but is not noise.
        held = levels[nearest] if step > 1 else np.clip(observed, low, high)
        unary = precision[..., None] / 2 * (levels - held[..., None]) ** 2
        crf = GridCRF(unary, TruncatedLinear(self.slope * step, self.cap / step))
        found = self.inference.solve_grid(crf, nearest, _SWEEPS)
        if found.marginals is None:
            return observed - held + levels[found.labels], np.zeros_like(observed)
        mean = np.einsum("yxk,k->yx", found.marginals, levels)
        variance = np.einsum("yxk,yxk->yx", found.marginals, (levels - mean[..., None]) ** 2)
        return observed - held + mean, variance
