"""Open the window on the user's screen, and keep it up until it is closed."""

import gc
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from matplotlib import pyplot
from matplotlib.figure import Figure

from gridcrf.io._names import CUTOUT_SUFFIXES, IMAGE_SUFFIXES, MASK_SUFFIXES, stem_of, suffix_of
from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.window.album import Album, Page
from gridcrf_apps._gui.window.controls import DPI
from gridcrf_apps._gui.window.files import Files
from gridcrf_apps._gui.window.window import Window
from gridcrf_apps._outputs import check_distinct, check_folder, check_output
from gridcrf_apps._terminal import describe, note

INCHES = 11.6, 6.7
TICK_MILLISECONDS = 8
# By default the worker's thread would keep the interpreter for 5 ms each time that the window lets
# go of it, which happens dozens of times in a frame.
_SWITCH_SECONDS = 1e-4
_STOP_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


def photo_page(
    image: Path,
    scribbles: Path | None,
    box: Sequence[int] | None,
    mask: Path | None,
    cutout: Path | None,
    model: Path | None,
    settings: Mapping[str, Any],
) -> Page:
    """Files may exist already: the window asks before it replaces one."""
    mask = mask or Path(f"{stem_of(image)}_mask.png")
    for path, suffixes in (mask, MASK_SUFFIXES), (cutout, CUTOUT_SUFFIXES), (model, [".npz"]):
        if path:
            check_output(path, suffixes, overwrite=True)
    painter = Painter(image, scribbles, box=box, **settings)
    usual = Files.named(mask.parent, stem_of(mask).removesuffix("_mask"), painter._picture)
    files = Files(mask, cutout or usual.cutout, usual.strokes, model or usual.model)
    check_distinct(files, [image])
    check_distinct(files[:2], [scribbles])
    return Page(image, painter, files, Album((image,), mask.parent))


def folder_page(folder: Path, output: Path | None, settings: Mapping[str, Any]) -> Page:
    """The first photo that can be read."""
    if output and not output.is_dir() and (output.exists() or suffix_of(output) in IMAGE_SUFFIXES):
        raise click.UsageError(f"for a folder of photos, -o is a folder, but {output} names a file")
    album = Album.of(folder, output or folder)
    album.results.mkdir(parents=True, exist_ok=True)
    try:
        check_folder(album.results)
    except OSError as error:
        raise OSError(f"{describe(error)}; name another for the results with -o") from error
    for photo in album.photos[:-1]:
        try:
            return album.open(photo, settings)
        except (OSError, ValueError) as error:
            note(f"Skipped: {describe(error)}")
    return album.open(album.photos[-1], settings)


def open_window(page: Page, overwrite: bool, soft: bool = True) -> None:
    """If a signal or a failure closes it, raise once the strokes are safe."""
    with pyplot.style.context("default"), pyplot.rc_context({"toolbar": "None"}):
        figure = _new_figure("gridcrf")
        window = Window(figure, page, overwrite, soft)
        # GUI toolkits swallow what a callback raises, so it is noted and raised afterwards.
        stops: list[BaseException] = []

        def tick() -> None:
            try:
                window.tick()
            except Exception as error:
                stops.append(error)
            if window.filing.closing or stops:
                timer.stop()
                pyplot.close(figure)

        timer = figure.canvas.new_timer(TICK_MILLISECONDS, [(tick, (), {})])
        figure.canvas.mpl_connect("close_event", lambda _event: timer.stop())
        timer.start()
        try:
            with responsive(lambda: stops.append(KeyboardInterrupt())):
                pyplot.show(block=True)
        finally:
            window.finish_gesture()
            window.filing.finish()
    if stops:
        raise stops[0]


def _new_figure(title: str) -> Figure:
    try:
        figure = pyplot.figure(title, INCHES, DPI)
    except ImportError:  # The backend that the user's settings name cannot start.
        figure = Figure()
    manager = figure.canvas.manager
    if manager is None or figure.canvas.required_interactive_framework is None:
        pyplot.close(figure)
        raise OSError(
            "cannot open the window: there is no display, or Python has no GUI toolkit such as "
            "tkinter. To segment without one, pass --scribbles FILE or --box T,L,B,R"
        )
    if manager.key_press_handler_id is not None:
        figure.canvas.mpl_disconnect(manager.key_press_handler_id)
    return figure


@contextmanager
def responsive(on_signal: Callable[[], None]) -> Iterator[None]:
    """Switch threads often, and hand the signals that would stop the process to `on_signal`."""
    interval = sys.getswitchinterval()
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # Searching all the imported modules for garbage takes several frames.
    for number, handler in handlers.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, lambda _number, _frame: on_signal())
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)
        for number, handler in handlers.items():
            signal.signal(number, handler)
