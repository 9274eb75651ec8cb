"""Soft edges: the opacity of an object near its outline, and its own colour there."""

from gridcrf._matte.api import matte
from gridcrf._matte.foreground import unmix

__all__ = ["matte", "unmix"]
