"""The GUI toolkit's own dialog for choosing a file."""

from importlib import import_module
from pathlib import Path
from typing import Any

from gridcrf.io._names import IMAGE_SUFFIXES

_TITLE = "Open a photo"
_PATTERNS = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in IMAGE_SUFFIXES)


def choose_photo(canvas: Any, folder: Path) -> Path | None:
    """None if the user cancels."""
    toolkit = canvas.required_interactive_framework
    if toolkit == "tk":
        name = _ask_tk(canvas, folder)
    elif toolkit == "qt":
        dialog = import_module("matplotlib.backends.qt_compat").QtWidgets.QFileDialog
        name, _ = dialog.getOpenFileName(canvas, _TITLE, str(folder), f"Pictures ({_PATTERNS})")
    else:
        raise OSError("opening needs Tk or Qt: instead, run gridcrf segment FOLDER")
    return Path(name) if name else None


def _ask_tk(canvas: Any, folder: Path) -> str:
    from tkinter import TclError, filedialog

    widget = canvas.get_tk_widget()
    # On X11 the dialog waits for this variable, and would wait for ever if the window closed.
    release = canvas.mpl_connect(
        "close_event", lambda _event: widget.setvar("::tk::Priv(selectFilePath)", "")
    )
    try:
        kinds = [("Pictures", _PATTERNS), ("All files", "*")]
        name = filedialog.askopenfilename(
            parent=widget, title=_TITLE, initialdir=folder, filetypes=kinds
        )
        widget.focus_force()
    except TclError:
        return ""
    finally:
        canvas.mpl_disconnect(release)
    return name or ""
