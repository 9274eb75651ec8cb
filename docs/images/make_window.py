"""Take the screenshot of docs/window.md, on a screen of its own."""

import tkinter as tk
from pathlib import Path

from PIL import ImageGrab

from gridcrf_apps import sample_path
from gridcrf_apps._gui.window.launch import open_photo
from gridcrf_apps._gui.window.window import Window
from screens import virtual_screen

with virtual_screen():
    root = tk.Tk()
    window = Window(root, open_photo(sample_path("coffee.png"), sample_path("coffee_strokes.png")))
    for _ in range(3):  # The layout settles, and a frame may ask for a finer result.
        window.workspace.editor.worker.wait()
        window.tick()
        root.update()
    right = root.winfo_rootx() + root.winfo_width()
    bottom = root.winfo_rooty() + root.winfo_height()
    ImageGrab.grab((0, 0, right, bottom)).save(Path(__file__).with_name("window.png"))
    root.destroy()
