"""The front ends for painting: a window, a notebook widget and a napari plugin."""
