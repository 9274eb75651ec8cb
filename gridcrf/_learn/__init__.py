"""Learning a lattice CRF from labelled images. `training` fits it and `cascade` applies it."""

from gridcrf._learn.segmenter import Segmenter

__all__ = ["Segmenter"]
