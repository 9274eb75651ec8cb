"""The controls down the side of the window and along its foot, with their keys."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from matplotlib.figure import Figure

from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.painter.rendering import View
from gridcrf_apps._gui.window.choosing import choose_photo
from gridcrf_apps._gui.window.controls import (
    BUTTON,
    FAINT,
    Action,
    Button,
    Control,
    Heading,
    Label,
    Place,
    Setting,
    Slider,
    Swatch,
)
from gridcrf_apps._gui.window.editor import SLOTS, Editor, Mode
from gridcrf_apps._gui.window.filing import Filing
from gridcrf_apps._gui.window.stage import Tool
from gridcrf_apps._terminal import printable
from gridcrf_apps.cli._options import SOLVER_NAMES

SIDE_WIDTH, FOOT_HEIGHT = 264, 52
ZOOM_STEP = 1.25

_PADDING = 12
_BEYOND = 10_000  # Wider and higher than any screen.
_BRUSH_SIZES = (1, 2, 3, 4, 6, 8, 10, 14, 18, 24, 32, 44, 60, 80)
_STRENGTHS = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10)
_OPACITIES = tuple(range(0, 101, 10))
_CONTRASTS = (0, 1, 1.5, 2, 3, 5, 8, 12, 20, 40)
_MODES: tuple[Mode, ...] = ("object", "everywhere", "assisted")
_SOLVERS = (None, *reversed(SOLVER_NAMES))
_ARROWS = {"left": (-0.2, 0), "right": (0.2, 0), "up": (0, 0.2), "down": (0, -0.2)}

Choice = TypeVar("Choice")


class Panel:
    """`controls` lists backgrounds before what lies on them. `keys` maps a key to what it does."""

    def __init__(self, figure: Figure, editor: Editor, filing: Filing) -> None:
        self._figure, self._editor, self._filing, self._top = figure, editor, filing, 0.0
        self.keys: dict[str, Callable[[], object]] = {}
        self.controls = [
            *self._foot(),
            Control(figure, Place(0, 0, SIDE_WIDTH - 1, _BEYOND)),
            *self._painting(),
            *self._solving(),
            *self._viewing(),
            *self._saving(),
        ]

    def _painting(self) -> Iterator[Control]:
        editor, stage = self._editor, self._editor.stage

        def tool(name: Tool, key: str) -> Action:
            choose = partial(editor.choose_tool, name)
            return Action(name.capitalize(), (key,), choose, lambda: stage.tool == name)

        yield from self._heading("PAINT", "classes: keys 1\N{EN DASH}9")
        for slot, place in enumerate(self._row(27).split([1] * SLOTS, gap=2)):
            yield self._class_swatch(slot, place)
        yield from self._buttons(tool("brush", "b"), tool("erase", "e"))
        yield from self._buttons(tool("box", "x"), tool("pan", "h"))
        yield self._slider(
            Setting(
                "Brush size",
                " px",
                ("[", "]"),
                _BRUSH_SIZES,
                lambda: stage.brush_size,
                editor.choose_size,
            )
        )
        undo, redo, clear = map(editor.changing, (Painter.undo, Painter.redo, Painter.clear))
        undo_keys, redo_keys = ("z", "ctrl+z", "cmd+z"), ("y", "ctrl+y", "ctrl+Z", "cmd+Z")
        yield from self._buttons(
            Action("Undo", undo_keys, undo, enabled=lambda: bool(editor.painter._history.past)),
            Action("Redo", redo_keys, redo, enabled=lambda: bool(editor.painter._history.future)),
            Action("Clear", ("c",), clear, enabled=lambda: bool(editor.painter.classes)),
        )

    def _solving(self) -> Iterator[Control]:
        editor = self._editor

        def mode(name: Mode) -> Action:
            choose = partial(editor.choose_mode, name)
            return Action(name.capitalize(), (), choose, lambda: editor.mode == name)

        self.keys["m"] = lambda: editor.choose_mode(_following(_MODES, editor.mode))
        self.keys["n"] = lambda: editor.choose_solver(_following(_SOLVERS, editor.painter.solver))
        yield from self._heading("MODE", "next: key M")
        yield from self._buttons(*map(mode, _MODES), shares=(6.5, 10, 8))
        yield self._slider(
            Setting(
                "Smoothness",
                "",
                ("<", ">"),
                _STRENGTHS,
                lambda: editor.painter.strength,
                editor.choose_strength,
            )
        )
        self.keys |= {",": self.keys["<"], ".": self.keys[">"]}

    def _viewing(self) -> Iterator[Control]:
        editor, stage = self._editor, self._editor.stage

        def view(name: str, kind: View, key: str) -> Action:
            return Action(
                name, (key,), partial(editor.toggle_view, kind), lambda: stage.view == kind
            )

        self.keys |= {key: partial(stage.shift, *step) for key, step in _ARROWS.items()}
        yield from self._heading("VIEW", "wheel zooms, right button pans")
        yield from self._buttons(
            view("Overlay", "overlay", "o"), view("Uncertainty", "uncertainty", "u")
        )
        yield from self._buttons(view("Cut-out", "cutout", "t"), view("Photo", "photo", "p"))
        yield from self._buttons(
            Action("Larger", ("+", "="), partial(stage.magnify, ZOOM_STEP**2)),
            Action("Smaller", ("-",), partial(stage.magnify, ZOOM_STEP**-2)),
            Action("Fit", ("f", "0"), partial(stage.magnify, 0)),
        )
        yield self._slider(
            Setting(
                "Overlay opacity",
                "%",
                ("(", ")"),
                _OPACITIES,
                lambda: round(100 * stage.opacity),
                lambda percent: stage.show_opacity(percent / 100),
            )
        )
        yield self._slider(
            Setting(
                "Contrast", "", ("{", "}"), _CONTRASTS, lambda: stage.contrast, stage.show_contrast
            )
        )

    def _saving(self) -> Iterator[Control]:
        editor, filing = self._editor, self._filing

        def turn(name: str, keys: tuple[str, ...], step: int) -> Action:
            can = partial(filing.can_turn, step)
            return Action(name, keys, partial(filing.turn, step), enabled=can)

        self.keys["r"] = filing.reopen
        self.keys["k"] = lambda: editor.toggle_kept(editor.stage.label)
        yield from self._heading("CLASSES IN THE CUT-OUT", "key K")
        for slot, place in enumerate(self._row(24).split([1] * SLOTS, gap=2)):
            yield self._kept_swatch(slot, place)
        yield from self._heading("FILES", "mask, cut-out and strokes")
        yield from self._buttons(
            turn("Previous", ("pageup",), -1), turn("Next", ("pagedown", " "), 1)
        )
        save_keys = "s", "ctrl+s", "cmd+s"
        yield from self._buttons(
            Action("Open", ("l", "ctrl+o", "cmd+o"), self._open),
            Action("Save", save_keys, filing.save, enabled=lambda: bool(editor.painter.classes)),
            Action("Quit", ("q", "ctrl+q", "ctrl+w", "cmd+w"), filing.quit),
        )

    def _open(self) -> None:
        try:
            photo = choose_photo(self._figure.canvas, self._filing.page.photo.parent)
        except OSError as error:
            self._editor.fail(error)
            return
        if photo:
            self._filing.open(photo)

    def status(self) -> tuple[str, str]:
        return self._editor.status(self._filing.saving)

    def measures(self) -> str:
        parts = [printable(self._filing.title), *self._editor.measures()]
        return "  \N{MIDDLE DOT}  ".join([*parts, "not saved"] if self._filing.unsaved else parts)

    def _foot(self) -> Iterator[Control]:
        def line(top: float) -> Place:
            return Place(SIDE_WIDTH + _PADDING, top, _BEYOND, 20, anchor=(0, 0))

        yield Control(self._figure, Place(0, 1 - FOOT_HEIGHT, _BEYOND, FOOT_HEIGHT, anchor=(0, 0)))
        yield Label(self._figure, line(5 - FOOT_HEIGHT), self.status, size=9.5)
        yield Label(self._figure, line(27 - FOOT_HEIGHT), lambda: (self.measures(), FAINT))

    def _class_swatch(self, slot: int, place: Place) -> Swatch:
        editor = self._editor
        action = Action(
            "",
            (str(slot + 1),),
            partial(editor.choose_class, slot),
            lambda: editor.stage.label == editor.slots[slot],
        )
        return Swatch(
            self._figure,
            place,
            self._bound(action),
            lambda: (str(editor.slots[slot]), self._colour(slot)),
        )

    def _kept_swatch(self, slot: int, place: Place) -> Swatch:
        editor = self._editor

        def look() -> tuple[str, str]:
            kept = editor.slots[slot] in editor.painter.keep
            return ("\N{CHECK MARK}", self._colour(slot)) if kept else ("", BUTTON)

        action = Action("", (), lambda: editor.toggle_kept(editor.slots[slot]))
        return Swatch(self._figure, place, action, look)

    def _colour(self, slot: int) -> str:
        return "#" + bytes(self._editor.stage.colours[self._editor.slots[slot], :3]).hex()

    def _row(self, height: float) -> Place:
        self._top += height + 4
        return Place(_PADDING, self._top - height - 4, SIDE_WIDTH - 2 * _PADDING, height)

    def _heading(self, title: str, hint: str) -> Iterator[Control]:
        self._top += 8
        yield Heading(self._figure, self._row(17), title, hint)

    def _buttons(self, *actions: Action, shares: Sequence[float] = ()) -> Iterator[Control]:
        places = self._row(26).split(shares or [1] * len(actions))
        for action, place in zip(actions, places, strict=True):
            yield Button(self._figure, place, self._bound(action))

    def _slider(self, setting: Setting) -> Slider:
        self.keys[setting.keys[0]] = lambda: setting.move_to(setting.nearest() - 1)
        self.keys[setting.keys[1]] = lambda: setting.move_to(setting.nearest() + 1)
        return Slider(self._figure, self._row(39), setting)

    def _bound(self, action: Action) -> Action:
        self.keys |= dict.fromkeys(action.keys, action.attempt)
        return action


def _following(choices: Sequence[Choice], present: object) -> Choice:
    return (
        choices[(choices.index(present) + 1) % len(choices)] if present in choices else choices[0]
    )
