"""Interactive segmentation without a GUI. Each module imports only from those above it.

annotation     the strokes, their order and the box, with undo
palette        the colour of each class
settings       what else decides a mask
solving        from an annotation and settings to a segmentation
arguments      checks of what users pass to `Painter`
images         the image to paint on, from a file or an array
stroke_files   an annotation and settings, saved in a label image's metadata
saving         the mask, the cut-out, the strokes and the model as files
document       an image with its annotation, settings and results
viewport       which part of the image is on the screen
rendering      a frame for a viewport
worker         tasks on a background thread, which can be cancelled
editor         a document on a screen: solving in the background, and the status line
"""
