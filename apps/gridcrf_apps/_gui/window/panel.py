"""The menus, and the panel of controls beside the picture."""

import tkinter as tk
from collections.abc import Callable
from functools import partial
from tkinter import ttk
from typing import Any

from PIL import Image, ImageTk

from gridcrf_apps._gui.painter.palette import hex_colour
from gridcrf_apps._gui.window.commands import Command, Commands, Slider

_GAP = 2


class Panel(ttk.Frame):
    """No control has a state of its own: `refresh` has each show what its command says."""

    def __init__(self, root: tk.Tk, commands: Commands) -> None:
        super().__init__(root, padding=6)
        self._commands = commands
        self._links: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []
        self._shown: dict[int, object] = {}
        self._swatches: dict[str, ImageTk.PhotoImage] = {}  # Tk does not keep its images alive.
        root.configure(menu=self._menu_bar(root))

        paint = self._section("Paint")
        self._classes(paint)
        self._row(paint, commands.tools)
        self._slider(paint, commands.brush_size)
        self._row(paint, commands.history)
        solve = self._section("Solve")
        self._row(solve, commands.modes)
        self._slider(solve, commands.strength)
        view = self._section("View")
        self._row(view, commands.views)
        self._row(view, commands.zooms)
        self._slider(view, commands.opacity)
        self._slider(view, commands.contrast)
        files = self._section("Files")
        self._row(files, commands.pages)
        self._row(files, commands.files)

    def refresh(self) -> None:
        for number, (read, show) in enumerate(self._links):
            if self._shown.get(number) != (value := read()):
                self._shown[number] = value
                show(value)

    def link(self, read: Callable[[], Any], show: Callable[[Any], object]) -> None:
        """Have `refresh` call `show` with what `read` returns, whenever that changes."""
        self._links.append((read, show))

    def button(self, parent: tk.Misc, command: Command, style: str = "Toolbutton") -> ttk.Widget:
        """A push button, or for a choice one that stays down. Neither takes the keys' focus."""
        options: dict[str, Any] = {"text": command.name, "takefocus": False, "width": 0}
        button: ttk.Widget
        if command.is_chosen:
            button = ttk.Checkbutton(parent, style=style, **options, **self._choice(command))
        else:
            button = ttk.Button(parent, command=command.run, **options)
        self.link(partial(_state_of, command), lambda state: button.configure({"state": state}))
        return button

    def _choice(self, command: Command) -> dict[str, Any]:
        """The options of a check button, or of such an entry in a menu."""
        chosen, is_chosen = tk.BooleanVar(self), command.is_chosen
        assert is_chosen

        def choose() -> None:
            command.run()
            chosen.set(is_chosen())  # Tk has toggled it, even if the choice stays.

        self.link(is_chosen, chosen.set)
        return {"variable": chosen, "command": choose}

    def _menu_bar(self, root: tk.Tk) -> tk.Menu:
        bar = tk.Menu(root)
        for title, groups in self._commands.menus().items():
            menu = tk.Menu(bar, tearoff=False)
            bar.add_cascade(label=title, menu=menu)
            for group in groups:
                if group is not groups[0]:
                    menu.add_separator()
                for command in group:
                    self._menu_entry(menu, command)
        return bar

    def _menu_entry(self, menu: tk.Menu, command: Command) -> None:
        options: dict[str, Any] = {"label": command.name, "accelerator": "".join(command.keys[:1])}
        if command.is_chosen:
            menu.add_checkbutton(**options, **self._choice(command))
        else:
            menu.add_command(**options, command=command.run)
        index = menu.index("end") or 0
        self.link(partial(_state_of, command), lambda s: menu.entryconfigure(index, state=s))

    def _section(self, title: str) -> ttk.Labelframe:
        section = ttk.Labelframe(self, text=title, padding=_GAP)
        section.pack(fill="x", pady=(0, 2 * _GAP))
        return section

    def _row(self, parent: tk.Misc, commands: list[Command]) -> None:
        row = ttk.Frame(parent)
        row.pack(fill="x")
        for command in commands:
            button = self.button(row, command)
            button.pack(side="left", fill="both", expand=True, padx=_GAP, pady=_GAP)

    def _classes(self, parent: tk.Misc) -> None:
        """A button for each class, and under it a tick if the cut-out keeps that class."""
        commands, grid = self._commands, ttk.Frame(parent)
        grid.pack(fill="x", padx=_GAP, pady=_GAP)
        ttk.Label(grid, text="Class").grid(row=0, column=0, sticky="w")
        ttk.Label(grid, text="Keep").grid(row=1, column=0, sticky="w", padx=(0, 2 * _GAP))

        def look(slot: int) -> tuple[int, str]:
            return commands.slots[slot], hex_colour(commands.document.colours, commands.slots[slot])

        for slot, (choose, keep) in enumerate(zip(commands.classes, commands.kept, strict=True)):
            button = self.button(grid, choose)
            button.grid(row=0, column=slot + 1, sticky="ew")
            self.link(partial(look, slot), partial(self._show_class, button))
            self.button(grid, keep, "TCheckbutton").grid(row=1, column=slot + 1)
            grid.columnconfigure(slot + 1, weight=1)

    def _show_class(self, button: ttk.Widget, look: tuple[int, str]) -> None:
        label, colour = look
        if colour not in self._swatches:
            side = self.winfo_pixels("12p")
            swatch = Image.new("RGB", (side, side), colour)
            self._swatches[colour] = ImageTk.PhotoImage(swatch, master=self)
        button.configure({"text": label, "image": self._swatches[colour], "compound": "top"})

    def _slider(self, parent: tk.Misc, slider: Slider) -> None:
        row, position = ttk.Frame(parent), tk.DoubleVar(self)
        row.pack(fill="x", padx=_GAP, pady=2 * _GAP)
        label = ttk.Label(row, width=15)
        label.pack(side="left")

        def slide(_text: str) -> None:
            value = slider.steps[round(position.get())]
            if value != slider.get():
                slider.set(value)

        def show(value: float) -> None:
            label.configure(text=f"{slider.name} {slider.form.format(value)}")
            position.set(slider.nearest())

        last = len(slider.steps) - 1
        scale = ttk.Scale(row, to=last, variable=position, command=slide, takefocus=False)
        scale.pack(side="left", fill="x", expand=True)
        self.link(slider.get, show)


def _state_of(command: Command) -> str:
    return "normal" if command.is_enabled() else "disabled"
