"""Open the window on the user's screen, and keep it up until it is closed."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcrf import io
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.saving import suffixes_of
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.window.files import Files, mask_suffix
from gridcrf_apps._gui.window.photo_folder import OpenPhoto, PhotoFolder
from gridcrf_apps._outputs import check_distinct, check_folder, check_output
from gridcrf_apps._terminal import describe, note

if TYPE_CHECKING:
    import tkinter

# By default the worker's thread would keep the interpreter for 5 ms each time that the window lets
# go of it, which happens dozens of times in a frame.
_SWITCH_SECONDS = 1e-4
_STOP_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


def open_window(
    image: Path,
    *,
    scribbles: Path | None = None,
    box: Sequence[int] | None = None,
    output: Path | None = None,
    cutout: Path | None = None,
    model: Path | None = None,
    keep: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    soft: bool = True,
) -> None:
    """Paint on a photo, or on those of a folder. The arguments are the command's flags.

    `settings` that are not None replace those of the saved strokes. If a signal or a failure closes
    the window, it is raised once the strokes are safe.
    """
    if io.is_folder(image):
        current = open_folder(image, output)
    else:
        current = open_photo(image, scribbles, box, output, cutout, model)
    root = _connect()
    from gridcrf_apps._gui.window.window import Window

    window = Window(root, current, overwrite, soft)
    current.document.settings = current.document.settings.overridden(**settings or {})
    if keep:
        current.document.keep = keep
    try:
        with responsive(lambda: window.stop(KeyboardInterrupt())):
            window.run()
    finally:
        window.canvas.finish()
        window.workspace.finish()
    if window.failure:
        raise window.failure


def open_photo(
    image: Path,
    scribbles: Path | None = None,
    box: Sequence[int] | None = None,
    mask: Path | None = None,
    cutout: Path | None = None,
    model: Path | None = None,
) -> OpenPhoto:
    """Files may exist already: the window asks before it replaces one."""
    suffix = mask_suffix(image)
    mask = mask or Path(f"{io.split_name(image)[0]}_mask{suffix}")
    for name, path in ("mask", mask), ("cutout", cutout), ("model", model):
        if path:
            check_output(path, suffixes_of(name), overwrite=True)
    document = Document(image, scribbles, box=box)
    stem = io.split_name(mask)[0].removesuffix("_mask")
    usual = Files.named(mask.parent, stem, document.image, suffix)
    files = Files(mask, cutout or usual.cutout, usual.strokes, model or usual.model)
    check_distinct(files, [image])
    check_distinct(files[:2], [scribbles])
    return OpenPhoto(image, document, files, PhotoFolder((image,), mask.parent))


def open_folder(folder: Path, output: Path | None = None) -> OpenPhoto:
    """The first photo that can be read."""
    is_image_name = output and io.split_name(output)[1] in io.suffixes("image")
    if output and not output.is_dir() and (output.exists() or is_image_name):
        raise click.UsageError(f"for a folder of photos, -o is a folder, but {output} names a file")
    photo_folder = PhotoFolder.of(folder, output or folder)
    photo_folder.results.mkdir(parents=True, exist_ok=True)
    try:
        check_folder(photo_folder.results)
    except OSError as error:
        raise OSError(f"{describe(error)}; name another for the results with -o") from error
    for photo in photo_folder.photos[:-1]:
        try:
            return photo_folder.open(photo, Settings())
        except (OSError, ValueError) as error:
            note(f"Skipped: {describe(error)}")
    return photo_folder.open(photo_folder.photos[-1], Settings())


def _connect() -> "tkinter.Tk":
    without = "To segment without it, pass --scribbles FILE or --box T,L,B,R"
    try:
        import tkinter
    except ImportError as error:
        raise OSError(
            "cannot open the window: this Python lacks tkinter, which Debian packages as "
            f"python3-tk and Homebrew as python-tk. {without}"
        ) from error
    try:
        return tkinter.Tk(className="gridcrf")
    except tkinter.TclError as error:
        raise OSError(f"cannot open the window: there is no display. {without}") from error


@contextmanager
def responsive(on_signal: Callable[[], None]) -> Iterator[None]:
    """Switch threads often, and hand the signals that would stop the process to `on_signal`."""
    interval = sys.getswitchinterval()
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    sys.setswitchinterval(_SWITCH_SECONDS)
    for number, handler in handlers.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, lambda _number, _frame: on_signal())
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        for number, handler in handlers.items():
            signal.signal(number, handler)
