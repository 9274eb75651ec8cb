"""A small photo to paint on."""

import numpy as np


def disc_photo():
    """A red disc on green, 60 x 80, and where the disc is."""
    rows, columns = np.indices((60, 80))
    disc = np.hypot(rows - 30, columns - 40) < 18
    colours = np.where(disc[..., None], (200, 60, 50), (60, 140, 90))
    return np.random.default_rng(0).normal(colours, 5).astype(np.uint8), disc
