"""Interactive segmentation without a GUI: strokes, their history, the result and its picture."""
