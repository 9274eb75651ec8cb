"""All that the window can be told to do. Its menus, buttons and keys are made from these tables."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.rendering import CONTRASTS, VIEW_NAMES, View
from gridcrf_apps._gui.painter.settings import DEFAULT_NETWORK, FileName, Mode
from gridcrf_apps._gui.window.canvas import ZOOM_STEP, PictureCanvas, Tool
from gridcrf_apps._gui.window.workspace import Workspace
from gridcrf_apps._solvers import SOLVER_NAMES

N_CLASS_KEYS = 9
_BRUSH_SIZES = 1, 2, 3, 4, 6, 8, 10, 14, 18, 24, 32, 44, 60, 80
_STRENGTHS = 0, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10
_OPACITIES = tuple(tenths / 10 for tenths in range(11))
_TOOL_KEYS: dict[Tool, str] = {"brush": "B", "erase": "E", "box": "X", "pan": "H"}
_VIEW_KEYS: dict[View, str] = {"overlay": "O", "uncertainty": "U", "cutout": "T", "photo": "P"}
_MODES: tuple[Mode, ...] = "object", "everywhere", "assisted"
_SOLVERS = None, *reversed(SOLVER_NAMES)
_ARROWS = {"Left": (0, -0.2), "Right": (0, 0.2), "Up": (-0.2, 0), "Down": (0.2, 0)}


class Command(NamedTuple):
    """The first of the `keys` is the one that a menu shows. A choice has `is_chosen`."""

    name: str
    keys: tuple[str, ...]
    run: Callable[[], object]
    is_enabled: Callable[[], object] = lambda: True
    is_chosen: Callable[[], bool] | None = None


class Slider(NamedTuple):
    """A number with a slider, and two keys that step it down and up."""

    name: str
    form: str
    keys: tuple[tuple[str, ...], tuple[str, ...]]
    steps: Sequence[float]
    get: Callable[[], float]
    set: Callable[[float], None]

    def nearest(self) -> int:
        """The index of the step that is nearest to the value."""
        return min(range(len(self.steps)), key=lambda at: abs(self.steps[at] - self.get()))

    def commands(self) -> list[Command]:
        def move(by: int) -> None:
            self.set(self.steps[min(max(self.nearest() + by, 0), len(self.steps) - 1)])

        return [
            Command(f"{self.name} down", self.keys[0], partial(move, -1)),
            Command(f"{self.name} up", self.keys[1], partial(move, 1)),
        ]


class Commands:
    """The commands in groups. They act on whichever photo is open when they run."""

    def __init__(self, workspace: Workspace, canvas: PictureCanvas, open_photo: Callable[[], None]):
        self._workspace, self._canvas = workspace, canvas
        self._network: FileName = DEFAULT_NETWORK  # The last one that was used.
        self.slots: list[int] = []
        self.assign_slots()
        self.tools = [self._tool(tool, key) for tool, key in _TOOL_KEYS.items()]
        self.classes = [self._class(slot) for slot in range(N_CLASS_KEYS)]
        self.kept = [self._kept(slot) for slot in range(N_CLASS_KEYS)]
        self.modes = [self._mode(mode) for mode in _MODES]
        self.views = [self._view(view, key) for view, key in _VIEW_KEYS.items()]
        self.history = self._history()
        self.zooms = [
            Command("Zoom in", ("+", "="), partial(canvas.zoom, ZOOM_STEP**2)),
            Command("Zoom out", ("-",), partial(canvas.zoom, ZOOM_STEP**-2)),
            Command("Fit", ("F", "0"), partial(canvas.zoom, 0)),
        ]
        self.pages = [
            self._turn("Previous", ("PgUp",), -1),
            self._turn("Next", ("PgDn", "Space"), 1),
        ]
        self.files = [
            Command("Open…", ("L", "Ctrl+O"), open_photo),
            Command("Save", ("S", "Ctrl+S"), workspace.save, lambda: self.document.classes),
            Command("Quit", ("Q", "Ctrl+Q", "Ctrl+W"), workspace.quit),
        ]
        self.cancel = Command(
            "Cancel",
            ("Esc",),
            lambda: workspace.editor.cancel(),
            lambda: workspace.editor.activity(),
        )
        self.brush_size, self.strength, self.opacity, self.contrast = self._sliders()

    @property
    def document(self) -> Document:
        return self._workspace.current.document

    def assign_slots(self) -> None:
        """Give the keys 1 to 9 their classes. Loaded classes above 9 take the first keys."""
        classes, usual = self.document.classes, range(1, N_CLASS_KEYS + 1)
        if set(classes) <= set(usual):
            self.slots = list(usual)
        else:
            self.slots = [*classes, *(k for k in usual if k not in classes)][:N_CLASS_KEYS]
        self._canvas.label = self.slots[0]

    def menus(self) -> dict[str, list[list[Command]]]:
        """Each menu's commands, in the groups that separators part."""
        canvas = self._canvas
        reload = Command("Reload the saved strokes", ("R",), self._reload)
        keep = Command("Keep or drop the class", ("K",), lambda: self._toggle_kept(canvas.label))
        pans = [
            Command(f"Pan {key.lower()}", (key,), partial(canvas.shift, *step))
            for key, step in _ARROWS.items()
        ]
        return {
            "File": [self.files[:2], [reload], self.pages, self.files[2:]],
            "Edit": [self.history, [self.cancel]],
            "Paint": [self.tools, self.brush_size.commands(), self.classes, [keep]],
            "Solve": [
                [*self.modes, Command("Next mode", ("M",), partial(_choose_next, self.modes))],
                self.strength.commands(),
                self._solvers(),
            ],
            "View": [
                self.views,
                self.zooms,
                pans,
                self.opacity.commands(),
                self.contrast.commands(),
            ],
        }

    def _tool(self, tool: Tool, key: str) -> Command:
        choose = partial(setattr, self._canvas, "tool", tool)
        return Command(tool.title(), (key,), choose, is_chosen=lambda: self._canvas.tool == tool)

    def _class(self, slot: int) -> Command:
        def choose() -> None:
            self._canvas.label, self._canvas.tool = self.slots[slot], "brush"

        def is_chosen() -> bool:
            return self._canvas.label == self.slots[slot]

        return Command(f"Class {slot + 1}", (str(slot + 1),), choose, is_chosen=is_chosen)

    def _kept(self, slot: int) -> Command:
        def is_kept() -> bool:
            return self.slots[slot] in self.document.keep

        return Command("", (), lambda: self._toggle_kept(self.slots[slot]), is_chosen=is_kept)

    def _toggle_kept(self, label: int) -> None:
        self.document.keep = self.document.keep ^ {label}

    def _mode(self, mode: Mode) -> Command:
        def choose() -> None:
            self._network = self.document.assist or self._network
            self.document.settings = self.document.settings.in_mode(mode, self._network)

        def is_chosen() -> bool:
            return self.document.settings.mode == mode

        return Command(mode.title(), (), choose, is_chosen=is_chosen)

    def _solvers(self) -> list[Command]:
        def solver(name: str | None) -> Command:
            return Command(
                name or "The default solver",
                (),
                lambda: setattr(self.document, "solver", name),
                is_chosen=lambda: self.document.solver == name,
            )

        solvers = list(map(solver, _SOLVERS))
        return [*solvers, Command("Next solver", ("N",), partial(_choose_next, solvers))]

    def _view(self, view: View, key: str) -> Command:
        def is_chosen() -> bool:
            return self._canvas.view == view

        def toggle() -> None:
            self._canvas.view = "overlay" if is_chosen() else view

        return Command(VIEW_NAMES[view], (key,), toggle, is_chosen=is_chosen)

    def _history(self) -> list[Command]:
        undo_keys, redo_keys = ("Z", "Ctrl+Z"), ("Y", "Ctrl+Y", "Ctrl+Shift+Z")
        return [
            Command(
                "Undo", undo_keys, lambda: self.document.undo(), lambda: self.document.history.past
            ),
            Command(
                "Redo",
                redo_keys,
                lambda: self.document.redo(),
                lambda: self.document.history.future,
            ),
            Command("Clear", ("C",), lambda: self.document.clear(), lambda: self.document.classes),
        ]

    def _turn(self, name: str, keys: tuple[str, ...], step: int) -> Command:
        workspace = self._workspace
        return Command(name, keys, partial(workspace.turn, step), partial(workspace.can_turn, step))

    def _reload(self) -> None:
        self._workspace.reopen()
        self.assign_slots()

    def _sliders(self) -> list[Slider]:
        def attribute(owner: Callable[[], object], name: str) -> tuple[Any, Any]:
            def change(value: float) -> None:
                setattr(owner(), name, value)
                self._workspace.editor.update()
                self._canvas.show_ring()

            return lambda: getattr(owner(), name), change

        size = attribute(lambda: self._canvas, "brush_size")
        strength = attribute(lambda: self.document, "strength")
        opacity = attribute(lambda: self._workspace.editor.renderer, "opacity")
        contrast = attribute(lambda: self._workspace.editor.renderer, "contrast")
        return [
            Slider("Brush size", "{:g} px", (("[",), ("]",)), _BRUSH_SIZES, *size),
            Slider("Smoothness", "{:g}", (("<", ","), (">", ".")), _STRENGTHS, *strength),
            Slider("Opacity", "{:.0%}", (("(",), (")",)), _OPACITIES, *opacity),
            Slider("Contrast", "{:g}", (("{",), ("}",)), CONTRASTS, *contrast),
        ]


def _choose_next(choices: list[Command]) -> None:
    chosen = [at for at, choice in enumerate(choices) if choice.is_chosen and choice.is_chosen()]
    choices[(chosen[0] + 1) % len(choices) if chosen else 0].run()
