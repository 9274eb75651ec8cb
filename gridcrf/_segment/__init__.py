"""Segmentation from strokes or a box.

Inside this package, channels and classes come first: (C, ...) and (K, ...) stacks of planes, where
a "plane" has the two axes of a picture or the three of a volume.
"""

from gridcrf._segment.result import Segmentation
from gridcrf._segment.scene import Scene
from gridcrf._segment.segmentation import segment

__all__ = ["Scene", "Segmentation", "segment"]
