"""The front ends: a Tk window, a notebook widget and a napari plugin.

`painter/` holds all that they share, and imports no GUI toolkit. `api.py` has the public `Painter`.
"""
