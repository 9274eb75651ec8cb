"""The window: its layout, its keys, its status bar and its dialogs."""

import tkinter as tk
from collections.abc import Callable
from pathlib import Path
from tkinter import filedialog, messagebox, ttk
from typing import Any, TypeVar

from gridcrf import io
from gridcrf_apps._gui.painter.editor import Status
from gridcrf_apps._gui.window.canvas import PictureCanvas
from gridcrf_apps._gui.window.commands import Commands
from gridcrf_apps._gui.window.panel import Panel
from gridcrf_apps._gui.window.photo_folder import OpenPhoto
from gridcrf_apps._gui.window.workspace import Workspace

Answer = TypeVar("Answer")

TICK_MILLISECONDS = 10
_PATIENCE_SECONDS = 0.3  # Shorter waits go unmentioned, or the status line would flicker.
_ERROR_COLOUR = "#c62828"
_KEY_NAMES = {"Prior": "PgUp", "Next": "PgDn", "Escape": "Esc", "space": "Space"}
_SHIFT, _CONTROL, _MOD1 = 1, 4, 8  # Bits of an event's state. Mod1 is Command on macOS.


class Window:
    """Events only change state, and `tick` shows it.

    Attributes
    ----------
    failure
        An exception that ends the window: set it, and the next tick closes it.
    """

    def __init__(
        self, root: tk.Tk, current: OpenPhoto, overwrite: bool = False, soft: bool = True
    ) -> None:
        self.root = root
        self.failure: BaseException | None = None
        self._in_dialog = False
        self._is_mac = root.tk.call("tk", "windowingsystem") == "aqua"
        _choose_theme(root)
        self.workspace = Workspace(current, self._ask, overwrite, soft)
        self.canvas = PictureCanvas(root, self.workspace.editor)
        self.commands = Commands(self.workspace, self.canvas, self._open_photo)
        self.panel = Panel(root, self.commands)
        self._status_bar().pack(side="bottom", fill="x")
        self.panel.pack(side="left", fill="y")
        self.canvas.pack(fill="both", expand=True)
        self.panel.link(lambda: f"{self.workspace.title} - gridcrf", root.title)
        self.panel.refresh()  # Before the window is laid out, or its width would jump.

        groups = (group for menu in self.commands.menus().values() for group in menu)
        self._keys = {key: one for group in groups for one in group for key in one.keys}
        root.bind("<Key>", self._typed)
        root.protocol("WM_DELETE_WINDOW", self._close)
        if self._is_mac:
            root.createcommand("::tk::mac::Quit", self._close)
        root.report_callback_exception = lambda _type, error, _trace: self.stop(error)

    def run(self) -> None:
        """Return once the window is closed."""

        def repeat() -> None:
            if self.workspace.closing or self.failure:
                # On X11 a file dialog waits for this variable, and would outlive the window.
                self.root.tk.eval("namespace eval ::tk {set Priv(selectFilePath) {}}")
                self.root.destroy()
            else:
                self.root.after(TICK_MILLISECONDS, repeat)
                self.tick()

        self.root.after_idle(repeat)
        self.root.mainloop()

    def stop(self, failure: BaseException) -> None:
        self.failure = self.failure or failure

    def tick(self) -> None:
        # A save that ends may go on to the next photo, which must wait for a stroke or an answer.
        if not (self.canvas.dragging or self._in_dialog):
            self.workspace.poll()
        if self.canvas.editor is not self.workspace.editor:
            self.workspace.editor.renderer.opacity = self.canvas.editor.renderer.opacity
            self.canvas.open(self.workspace.editor)
            self.commands.assign_slots()
        self.canvas.refresh()
        self.panel.refresh()

    def status(self) -> Status:
        editor = self.workspace.editor
        activity = editor.activity(_PATIENCE_SECONDS)
        return Status(activity) if activity else editor.status(self.canvas.view)

    def measures(self) -> str:
        document, preview = self.workspace.current.document, self.workspace.editor.preview
        height, width = document.shape
        parts = [self.workspace.title, f"{width}\N{MULTIPLICATION SIGN}{height}"]
        parts.append(f"zoom {self.canvas.viewport.zoom:.0%}")
        if document.solver:
            parts.append(f"solver {document.solver}")
        if document.solver and preview:
            solved: Any = preview
            parts += [f"{1000 * solved.seconds:,.0f} ms", f"energy {solved.energy:,.1f}"]
        return "  \N{MIDDLE DOT}  ".join([*parts, "not saved"] if self.workspace.unsaved else parts)

    def _status_bar(self) -> ttk.Frame:
        bar = ttk.Frame(self.root, padding=(8, 4))
        self.panel.button(bar, self.commands.cancel).pack(side="right")
        # With a width of 1, a long message does not widen the window.
        message, measures = ttk.Label(bar, width=1), ttk.Label(bar, width=1)
        message.pack(fill="x")
        measures.pack(fill="x")

        def show(status: Status) -> None:
            message.configure(text=status.text, foreground=_ERROR_COLOUR * status.is_error)

        self.panel.link(self.status, show)
        self.panel.link(self.measures, lambda text: measures.configure(text=text))
        return bar

    def _close(self) -> None:
        if not self._in_dialog:
            self.workspace.quit()

    def _typed(self, event: "tk.Event[tk.Misc]") -> None:
        if self._in_dialog or isinstance(event.widget, tk.Menu):
            return
        key, state = _KEY_NAMES.get(event.keysym, event.keysym), int(event.state)
        if state & (_CONTROL | _MOD1 * self._is_mac) and len(key) == 1:
            key = "Ctrl+" + "Shift+" * bool(state & _SHIFT) + key.upper()
        elif key not in self._keys:
            key = event.char.upper()  # Caps Lock changes nothing.
        if self.canvas.dragging:
            if key == "Esc":
                self.canvas.abandon()
        elif (command := self._keys.get(key)) and command.is_enabled():
            command.run()

    def _ask(self, question: str, details: str, default: bool) -> bool | None:
        return self._dialog(
            messagebox.askyesnocancel,
            title="gridcrf",
            message=question,
            detail=details,
            default="yes" if default else "no",
        )

    def _open_photo(self) -> None:
        patterns = " ".join(f"*{end} *{end.upper()}" for end in io.suffixes("readable"))
        name = self._dialog(
            filedialog.askopenfilename,
            title="Open a photo",
            initialdir=self.workspace.current.photo.parent,
            filetypes=[("Pictures", patterns), ("All files", "*")],
        )
        if name:
            self.workspace.open(Path(name))

    def _dialog(self, show: Callable[..., Answer], **options: Any) -> Answer | None:
        self._in_dialog = True
        try:
            answer = show(parent=self.root, **options)
            self.root.focus_force()
        except tk.TclError:  # The window was closed meanwhile.
            return None
        finally:
            self._in_dialog = False
        return answer


def _choose_theme(root: tk.Tk) -> None:
    """Windows and macOS have native themes. Elsewhere "clam" is the plainest of Tk's own."""
    style = ttk.Style(root)
    if style.theme_use() == "default":
        style.theme_use("clam")
        style.configure("TButton", padding=3)
        style.configure("Toolbutton", relief="raised", padding=3)
        style.map("Toolbutton", background=[("selected", "#a9c7ef"), ("active", "#eeebe7")])
    style.configure("Toolbutton", anchor="center")
