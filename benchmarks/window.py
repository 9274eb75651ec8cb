"""Time the window: from a stroke to its overlay beside grabCut, and the frames of the brush.

    python benchmarks/window.py DATA strokes     the 640x480 photos in DATA/grabcut
    python benchmarks/window.py DATA large       one of them, enlarged to 12 megapixels
    python benchmarks/window.py DATA compiling   run it with NUMBA_CACHE_DIR set to an empty folder

It sends mouse events to the real window, so it needs a display or xvfb-run.
"""

import os
import sys
import tempfile
import time
import tkinter as tk
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from common import print_table, run_sections, timed
from gridcrf_apps import Painter
from gridcrf_apps._gui.window import launch
from gridcrf_apps._gui.window.files import Files
from gridcrf_apps._gui.window.photo_folder import OpenPhoto, PhotoFolder
from gridcrf_apps._gui.window.window import TICK_MILLISECONDS, Window
from segmentation_cases import BACKGROUND, OBJECT, Case, grabcut_photos

STROKES = 6
WINDOWS: list[Window] = []  # Kept alive, since Tk aborts if another thread collects it as garbage.
HEADER = ["", "median, ms", "95th percentile, ms"]


class User:
    def __init__(self, window: Window) -> None:
        self.window, self.canvas, self.editor = window, window.canvas, window.workspace.editor

    def frame(self, event: str | None = None, point=(0, 0), **details) -> float:
        """Seconds from an event until the screen shows it."""
        began = time.perf_counter()
        if event:
            self.canvas.event_generate(event, x=round(point[0]), y=round(point[1]), **details)
        self.window.tick()
        self.window.root.update()
        return time.perf_counter() - began

    def wait(self) -> None:
        while self.editor.worker.tasks:
            time.sleep(TICK_MILLISECONDS / 1000)
        self.frame()

    def stroke(self, label: int, row: int, column: int) -> tuple[list[float], float]:
        """Draw a short line. Return its frames' times, and the time from its end to the overlay."""
        y, x = self.canvas.viewport.to_screen((row, column))
        points = [(x + step, y) for step in range(12)]
        self.canvas.label = label
        frames = [self.frame("<ButtonPress-1>", points[0])]
        frames += [self.frame("<Motion>", point) for point in points[1:]]
        began = time.perf_counter()
        self.frame("<ButtonRelease-1>", points[-1])
        self.wait()
        return frames, time.perf_counter() - began

    def correct(self, case: Case) -> tuple[list[float], list[float]]:
        """Strokes on the object and on the background in turn."""
        rng, frames, delays = np.random.default_rng(0), [], []
        for label in [OBJECT, BACKGROUND] * (STROKES // 2):
            core = cv2.erode((case.truth == label).astype(np.uint8), np.ones((15, 15), np.uint8))
            scale = self.editor.document.shape[0] / len(core)
            times, delay = self.stroke(label, *rng.choice(np.argwhere(core)) * scale)
            frames += times
            delays.append(delay)
        return frames, delays


@contextmanager
def opened(painter: Painter) -> Iterator[User]:
    with tempfile.TemporaryDirectory() as folder, launch.responsive(sys.exit):
        photo, files = Path("photo"), Files.named(Path(folder), "photo", painter.image)
        current = OpenPhoto(photo, painter, files, PhotoFolder((photo,), Path(folder)))
        user = User(Window(tk.Tk(), current, overwrite=True))
        WINDOWS.append(user.window)
        user.frame()  # The window settles its size, and is drawn again.
        user.frame()
        yield user
        user.editor.close()
        user.editor.worker.wait()
        user.window.root.destroy()


def grab_cut(image: np.ndarray, strokes: np.ndarray) -> None:
    known = [strokes == OBJECT, strokes == BACKGROUND]
    mask = np.select(known, [cv2.GC_FGD, cv2.GC_BGD], cv2.GC_PR_BGD).astype(np.uint8)
    cv2.grabCut(image, mask, None, None, None, 5, cv2.GC_INIT_WITH_MASK)


def row(name: str, seconds: list[float]) -> list[str]:
    return [name, *(f"{1000 * value:,.0f}" for value in np.percentile(seconds, [50, 95]))]


def photos(data: Path) -> list[Case]:
    cases = grabcut_photos(data, "scribbles1")
    return [case for case in cases if sorted(case.truth.shape) == [480, 640]]


def strokes(data: Path) -> None:
    cases, frames, delays, peer = photos(data), [], [], []
    for case in cases:
        painter = Painter(case.image, case.given)
        with opened(painter) as user:
            user.wait()
            times, waits = user.correct(case)
        frames += times
        delays += waits
        peer.append(timed(partial(grab_cut, case.image, painter.scribbles), 1)[0])
    times = {"a frame of the brush": frames, "stroke to overlay": delays, "grabCut": peer}
    print_table(HEADER, (row(*pair) for pair in times.items()))
    ratios = np.array(peer) / np.median(np.reshape(delays, (-1, STROKES)), axis=1)
    print(f"{len(cases)} photos. grabCut takes {np.mean(peer) / np.mean(delays):.1f} times as long")
    print(f"in all, and from {ratios.min():.1f} to {ratios.max():.1f} times on one photo.")


def large(data: Path) -> None:
    case = photos(data)[0]
    enlarged = partial(cv2.resize, dsize=None, fx=6.25, fy=6.25)
    image = enlarged(case.image, interpolation=cv2.INTER_CUBIC)
    with opened(Painter(image, enlarged(case.given, interpolation=cv2.INTER_NEAREST))) as user:
        user.wait()
        frames, delays = user.correct(case)
        zooms = [user.frame("<MouseWheel>", (450, 320), delta=step) for step in [1] * 8 + [-1] * 8]
        saving, _ = timed(lambda: (user.window.workspace.save(), user.wait()), 1)
    times = {"a frame of the brush": frames, "stroke to overlay": delays, "a step of zoom": zooms}
    print_table(HEADER, [*(row(*pair) for pair in times.items()), row("saving", [saving])])


def compiling(data: Path) -> None:
    case, began = photos(data)[0], time.perf_counter()
    with opened(Painter(case.image, case.given)) as user:
        frames = [user.frame("<ButtonPress-1>", (450, 320))]
        while user.editor.worker.tasks:
            due = time.perf_counter() + 1 / 60  # A stall counts even if it falls between frames.
            time.sleep(1 / 60)
            angle = len(frames) / 30
            user.frame("<Motion>", (450 + 200 * np.cos(angle), 320 + 200 * np.sin(angle)))
            frames.append(time.perf_counter() - due)
    print_table(HEADER, [row("a frame of the brush, while compiling", frames)])
    print(f"The longest took {1000 * max(frames):.0f} ms.")
    print(f"The first overlay came after {time.perf_counter() - began:.1f} s.")


if __name__ == "__main__":
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.execvp("xvfb-run", ["xvfb-run", "--auto-servernum", sys.executable, *sys.argv])
    run_sections(__doc__, [strokes, large], [compiling])
