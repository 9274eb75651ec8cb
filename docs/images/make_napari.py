"""Take the screenshot of docs/napari.md, on a screen of its own."""

import os
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw
from skimage.data import coins

from screens import virtual_screen
from viewers import settle

# Model-labelled: a class, and the (x, y) of its stroke's corners.
STROKES = [
    (1, [(32, 44), (44, 54), (58, 62)]),
    (1, [(160, 256), (172, 266), (188, 262)]),
    (2, [(4, 4), (72, 20), (72, 88), (75, 160), (75, 228), (210, 228), (210, 290)]),
]

strokes = Image.new("L", coins().shape[::-1])
for label, corners in STROKES:
    ImageDraw.Draw(strokes).line(corners, label, width=4, joint="curve")

os.environ["QT_QPA_PLATFORM"] = "xcb"
with virtual_screen():
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1280, 860)
    viewer.add_image(coins(), name="coins")
    _, dock = viewer.window.add_plugin_dock_widget("gridcrf", "Paint")
    dock.mode.value = "everywhere"
    dock.new.native.click()
    dock.strokes.value.data = np.array(strokes)
    dock.background.value = 2
    settle(dock.runner)
    dock.measure.native.click()
    settle(dock.painting.table.listed.runner)
    viewer.reset_view()
    settle()
    viewer.screenshot(Path(__file__).with_name("napari.png"), canvas_only=False, flash=False)
    viewer.close()
