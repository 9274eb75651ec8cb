"""Painting in a notebook. `widget.py` runs in the kernel, and the scripts in the browser."""
