"""Segmentation from strokes or a box. `api.py` states the energy and lists the steps.

Channels and classes come first here: arrays are (C, ...) and (K, ...) stacks of planes. A class is
the user's number for it, and a label is its place among the sorted classes.
"""

from gridcrf._segment.api import segment
from gridcrf._segment.scene import Scene

__all__ = ["Scene", "segment"]
