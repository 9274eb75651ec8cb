"""A colour camera: sensor, demosaicing, colour, tone curve, noise reduction and sharpening."""

import cv2
import numpy as np

from scenes import blur, log_uniform

_TENT = np.float32([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 4
_TO_LUMA_AND_CHROMA = np.float32(
    [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
)


class Camera:
    """Settings drawn at random. `shoot` gives a new picture of the scene at each call."""

    def __init__(self, scene, gain, rng, exposure=None, electron=None):
        """`gain` is the (H, W, 1) factor by which the corners, say, are brightened afterwards.

        `electron` is what one electron is worth, as a share of white.
        """
        crosstalk = np.float32(rng.uniform(0.3, 1, (3, 3)) * rng.uniform(0, 0.55))
        crosstalk *= np.float32([[0, 1, 0.25], [0.5, 0, 0.8], [0.15, 1, 0]])
        self.colours = np.diag(1 + crosstalk.sum(axis=1)) - crosstalk
        self.gamma, self.toe = rng.uniform(1.8, 2.6), log_uniform(rng, 0.002, 0.03)
        self.contrast = rng.uniform(0, 0.8)
        exposure = exposure or (log_uniform(rng, 0.1, 1.5) if rng.random() < 0.6 else 1)
        light = cv2.transform(self._to_linear(scene / 255) * exposure, np.linalg.inv(self.colours))

        rows, columns = np.indices(scene.shape[:2])
        self.filters = np.eye(3, dtype=np.float32)[rows % 2 + columns % 2]
        self.mosaic = cv2.transform(light * self.filters, np.ones((1, 3)))
        balance = self.filters @ np.float32([rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.6)])
        # At a high ISO a camera reduces the noise hard, which leaves blotches, and grain at edges.
        is_high_iso = rng.random() < 0.55
        usual = log_uniform(rng, 7e-4, 1e-2) if is_high_iso else log_uniform(rng, 1e-4, 8e-3)
        electron = (electron or usual) * balance * gain[..., 0] ** 2
        self.read_noise = electron * log_uniform(rng, 1, 7)
        self.deviation = np.sqrt(electron * self.mosaic.clip(0) + self.read_noise**2)
        self.banding = rng.uniform(0, 0.15) * (rng.random() < 0.15)

        self.demosaicing = rng.choice(["bilinear", "linear", "directional"], p=[0.2, 0.3, 0.5])
        self.chroma_blur = log_uniform(rng, 0.6, 5) * (rng.random() < 0.7)
        self.chroma_left = rng.uniform(0, 0.3) * (rng.random() < 0.4)
        self.coring = log_uniform(rng, 0.3, 2.5) * (rng.random() < 0.5)
        self.coring_width, self.coring_share = rng.uniform(0.7, 1.8), rng.uniform(0.4, 0.95)
        if is_high_iso:
            self.chroma_blur, self.chroma_left = log_uniform(rng, 1.5, 7), self.chroma_left / 3
            self.coring, self.coring_share = log_uniform(rng, 0.8, 3), rng.uniform(0.55, 0.95)
        self.coring *= 200 * float(np.sqrt(electron.mean()))
        self.softness = rng.uniform(0.3, 0.9) * (rng.random() < 0.5)
        self.sharpening = rng.uniform(0.2, 1.5) * (rng.random() < 0.65)
        self.sharpening_width = rng.uniform(0.7, 2)

    def shoot(self, rng=None):
        """Without `rng`, the sensor has no noise."""
        mosaic = self.mosaic
        if rng is not None:
            mosaic = mosaic + self.deviation * rng.standard_normal(mosaic.shape, np.float32)
            rows = rng.standard_normal((len(mosaic), 1), np.float32)
            mosaic += self.banding * self.read_noise * rows
        light = cv2.transform(self._demosaic(mosaic), self.colours).clip(0, 1)
        planes = cv2.transform(255 * self._to_tones(light), _TO_LUMA_AND_CHROMA)
        luma, chroma = planes[..., 0].copy(), planes[..., 1:].copy()
        if self.chroma_blur:
            smooth = blur(chroma, self.chroma_blur)
            # Strong colour edges are spared.
            detail = chroma - smooth
            chroma = smooth + detail * np.maximum(self.chroma_left, detail**2 / (detail**2 + 900))
        if self.coring:
            detail = luma - blur(luma, self.coring_width)
            luma -= self.coring_share * detail / (1 + blur(detail**2, 0.8) / self.coring**2)
        if self.softness:
            luma = blur(luma, self.softness)
        luma += self.sharpening * (luma - blur(luma, self.sharpening_width))
        picture = cv2.transform(np.dstack([luma, chroma]), np.linalg.inv(_TO_LUMA_AND_CHROMA))
        return picture.clip(0, 255)

    def _demosaic(self, mosaic):
        def filtered(plane, taps):
            return cv2.filter2D(plane, -1, np.float32(taps))

        red, green, blue = np.moveaxis(self.filters, 2, 0)
        curvature = 0 if self.demosaicing == "bilinear" else 0.25
        taps = np.array([[-curvature, 0.5, 2 * curvature, 0.5, -curvature]])
        across, down, share = filtered(mosaic, taps), filtered(mosaic, taps.T), 0.5
        if self.demosaicing == "directional":
            slope = np.array([[1, 0, -1]])
            rough = [blur(np.abs(filtered(mosaic, each)), 0.8) ** 2 for each in (slope, slope.T)]
            share = rough[1] / (rough[0] + rough[1] + 1e-12)
        full = green * mosaic + (1 - green) * (down + share * (across - down))
        base = full if curvature else 0
        others = [base + filtered((mosaic - base) * sites, _TENT) for sites in (red, blue)]
        return np.dstack([others[0], full, others[1]])

    def _to_tones(self, light):
        black, white = self.toe ** (1 / self.gamma), (1 + self.toe) ** (1 / self.gamma)
        tones = ((light + self.toe) ** (1 / self.gamma) - black) / (white - black)
        return tones + self.contrast * tones * (1 - tones) * (2 * tones - 1)

    def _to_linear(self, tones):
        light = np.linspace(0, 1, 1000) ** 2
        table = np.float32(np.interp(np.linspace(0, 1, 4096), self._to_tones(light), light))
        return table[np.int32(tones * 4095)]
