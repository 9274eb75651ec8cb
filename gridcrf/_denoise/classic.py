"""The textbook field: labels are grey levels, and neighbours pay a truncated linear cost."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.gaps import smooth_fill
from gridcrf._denoise.inference import Belief, Inference, Likelihood, Window
from gridcrf._denoise.noise.model import Noisy
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import TruncatedLinear

_MOST_LEVELS = 64
_FINEST_STEP = 0.3
_SWEEPS = 20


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
        for plane, noise, span in zip(noisy.planes, noisy.noises, noisy.spans, strict=True):
            unit = float(noise.spectrum[:4, :4].mean()) ** 0.5
            likelihood = Likelihood(plane / unit, noisy.known / noise.deviation**2)
            mean, variance = self._posterior(likelihood, likelihood.observed, span / unit)
            beliefs.append(Belief(mean * unit, variance * unit**2))
        return beliefs

    def fill(self, likelihood: Likelihood, backdrop: Plane, span: Plane) -> Belief:
        known = (likelihood.precision > 0).astype(np.float32)
        return self._posterior(likelihood, smooth_fill(likelihood.observed, known, backdrop), span)

    def _posterior(self, likelihood: Likelihood, start: Plane, span: Plane) -> Belief:
        low, high = map(float, span)
        step = max((high - low) / (_MOST_LEVELS - 1), _FINEST_STEP)
        size = round((high - low) / step) + 1
        nearest = np.clip(np.rint((start - low) / step), 0, size - 1)
        # Keep what the levels cannot hold: values past their ends, and detail that is finer than
        # they are but is not noise.
        held = low + step * nearest if step > 1 else np.clip(start, low, high)
        window = Window(start - held + low + step * (size // 2), np.full_like(start, step), size)
        slope = likelihood.precision * step
        misfit = window.middle - likelihood.observed
        unary = likelihood.costs(window, slope * step / 2, slope * misfit)
        crf = GridCRF(unary, TruncatedLinear(self.slope * step, self.cap / step))
        return self.inference.believe(crf, window, nearest.astype(np.int32), _SWEEPS)
