"""Any image as a screen can show it."""

import numpy as np

from gridcrf_apps._files.depth import Pixels, to_8bit


def for_screen(image: Pixels) -> Pixels:
    """Return 8-bit RGB: the first three channels, or the first as grey if there are fewer."""
    pixels = np.atleast_3d(image)
    shown = to_8bit(pixels[..., : 3 if pixels.shape[2] >= 3 else 1])
    return np.ascontiguousarray(np.broadcast_to(shown, (*shown.shape[:2], 3)))
