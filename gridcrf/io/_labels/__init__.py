"""Masks, strokes and predictions: from the files that people make, to classes on an image."""
