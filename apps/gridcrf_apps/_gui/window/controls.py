"""Buttons, sliders and labels that redraw one at a time.

matplotlib's own widgets redraw the whole figure, which takes far longer than a frame may. Each of
these reads what it shows from a function, and `refresh` says whether that has changed.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from matplotlib.artist import Artist
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation

DPI = 100
PANEL, BUTTON, HOVER, ACCENT = "#26282d", "#383b42", "#4a4e57", "#2f6fd0"
BACKDROP, TEXT, FAINT, DISABLED, WARNING = "#17181b", "#eceef1", "#a3a9b3", "#6c717a", "#ffb454"

_KEY_NAMES = {"escape": "Esc", "-": "\N{MINUS SIGN}", "pageup": "PgUp", "pagedown": "PgDn"}

Shown = TypeVar("Shown", bound=Artist)


class Place(NamedTuple):
    """In units of 1 / DPI inch, right and down from an `anchor` given as shares of the figure."""

    left: float
    top: float
    width: float
    height: float
    anchor: tuple[float, float] = (0, 1)

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def middle(self) -> float:
        return self.top + self.height / 2

    def split(self, shares: Sequence[float], gap: float = 4) -> list["Place"]:
        places, left = [], self.left
        for share in shares:
            width = (self.width + gap) * share / sum(shares) - gap
            places.append(self._replace(left=left, width=width))
            left += width + gap
        return places


class Control:
    """A plain background, on which subclasses draw."""

    def __init__(self, figure: Figure, place: Place, background: str = PANEL) -> None:
        self._figure, self.place = figure, place
        self._transform = (
            Affine2D().scale(1 / DPI, -1 / DPI)
            + figure.dpi_scale_trans
            + ScaledTranslation(*place.anchor, figure.transFigure)  # type: ignore[arg-type]
        )
        self._artists: list[Artist] = []
        self._shown: Hashable = object()
        self.hovered = False
        # It is a little larger than the place, to wipe the soft edges of what was drawn before.
        corner, size = (place.left - 1, place.top - 1), (place.width + 2, place.height + 2)
        self._back = self._add(Rectangle(corner, *size, color=background, lw=0, aa=False))

    @property
    def bounds(self) -> Bbox:
        """In the figure's pixels."""
        return self._back.get_window_extent().padded(1)

    def contains(self, x: float, y: float) -> bool:
        scale, (across, up) = DPI / self._figure.dpi, self.place.anchor
        width, height = self._figure.bbox.size
        left, top = (x - across * width) * scale, (up * height - y) * scale
        return bool(
            self.place.left <= left < self.place.right
            and 0 <= top - self.place.top < self.place.height
        )

    def refresh(self) -> bool:
        state = self._state()
        if state == self._shown:
            return False
        self._shown = state
        self._show(state)
        return True

    def draw(self) -> None:
        for artist in self._artists:
            self._figure.draw_artist(artist)

    def remove(self) -> None:
        for artist in self._artists:
            artist.remove()

    def press(self, x: float) -> None:
        """The mouse went down at the figure's pixel column `x`."""

    def drag(self, x: float) -> None:
        """The mouse has moved since it went down here."""

    def _state(self) -> Hashable:
        return None

    def _show(self, state: Any) -> None:
        """Make the artists show what `_state` returned."""

    def _add(self, artist: Shown) -> Shown:
        artist.set(transform=self._transform, zorder=2)
        self._artists.append(self._figure.add_artist(artist))
        return artist

    def _text(self, x: float, y: float, text: str = "", size: float = 9, **style: Any) -> Text:
        style = {"color": TEXT, "parse_math": False, "usetex": False, **style}
        # On a common baseline, which centring each text's own box would not give.
        return self._add(Text(x, y + size / 2, text, size=size, va="baseline", **style))

    def _rounded(self, place: Place, radius: float = 4, **style: Any) -> FancyBboxPatch:
        box = f"round,pad=0,rounding_size={radius}"
        return self._add(FancyBboxPatch(place[:2], *place[2:4], box, linewidth=0, **style))


class Heading(Control):
    def __init__(self, figure: Figure, place: Place, title: str, hint: str) -> None:
        super().__init__(figure, place)
        self._text(place.left + 1, place.middle, title, size=8, weight="bold", color=FAINT)
        self._text(place.right - 1, place.middle, hint, size=8, ha="right", color=FAINT)


class Label(Control):
    """`read` gives the text and its colour."""

    def __init__(
        self, figure: Figure, place: Place, read: Callable[[], tuple[str, str]], size: float = 9
    ) -> None:
        super().__init__(figure, place)
        self._read, self._label = read, self._text(place.left + 1, place.middle, size=size)

    def _state(self) -> Hashable:
        return self._read()

    def _show(self, state: tuple[str, str]) -> None:
        self._label.set(text=state[0], color=state[1])


class Action(NamedTuple):
    """Something that the user can do, by its button or by any of its keys; the first is shown."""

    name: str
    keys: tuple[str, ...]
    run: Callable[[], object]
    active: Callable[[], bool] = lambda: False
    enabled: Callable[[], bool] = lambda: True

    def attempt(self) -> None:
        if self.enabled():
            self.run()


class Button(Control):
    def __init__(self, figure: Figure, place: Place, action: Action) -> None:
        super().__init__(figure, place)
        self.action, self._face = action, self._rounded(place)
        self._name = self._text(place.left + 8, place.middle, action.name)
        key = action.keys[0] if action.keys else ""
        key = _KEY_NAMES.get(key, key.capitalize())
        self._key = self._text(place.right - 7, place.middle, key, size=8, ha="right")

    def press(self, x: float) -> None:
        self.action.attempt()

    def _state(self) -> Hashable:
        return self.action.active(), self.action.enabled(), self.hovered

    def _show(self, state: tuple[bool, bool, bool]) -> None:
        active, enabled, hovered = state
        self._face.set_facecolor(ACCENT if active else HOVER if hovered and enabled else BUTTON)
        self._name.set_color(TEXT if enabled else DISABLED)
        self._key.set_color(TEXT if active else FAINT if enabled else DISABLED)


class Swatch(Control):
    """A button in a colour that `look` gives, along with its text. A ring shows it is active."""

    def __init__(
        self, figure: Figure, place: Place, action: Action, look: Callable[[], tuple[str, str]]
    ) -> None:
        super().__init__(figure, place)
        self.action, self._look, self._ring = action, look, self._rounded(place, radius=6)
        left, top, width, height, _ = place
        self._face = self._rounded(Place(left + 2, top + 2, width - 4, height - 4))
        self._name = self._text(left + width / 2, place.middle, ha="center", weight="bold")

    def press(self, x: float) -> None:
        self.action.run()

    def _state(self) -> Hashable:
        return *self._look(), self.action.active(), self.hovered

    def _show(self, state: tuple[str, str, bool, bool]) -> None:
        text, colour, active, hovered = state
        red, green, blue = to_rgb(colour)
        ink = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.55 else "white"
        self._ring.set_facecolor("white" if active else DISABLED if hovered else PANEL)
        self._face.set_facecolor(colour)
        self._name.set(text=text, color=ink, size=min(9, 21 / max(len(text), 1)))


class Setting(NamedTuple):
    """A number with a few `stops`, which a slider or its two keys move between."""

    name: str
    unit: str
    keys: tuple[str, str]
    stops: tuple[float, ...]
    read: Callable[[], float]
    write: Callable[[float], object]

    def nearest(self) -> int:
        return min(range(len(self.stops)), key=lambda i: abs(self.stops[i] - self.read()))

    def move_to(self, index: int) -> None:
        value = self.stops[min(max(index, 0), len(self.stops) - 1)]
        if value != self.read():
            self.write(value)


class Slider(Control):
    def __init__(self, figure: Figure, place: Place, setting: Setting) -> None:
        super().__init__(figure, place)
        self.setting = setting
        self._track = track = Place(place.left + 8, place.top + 27, place.width - 16, 4)
        self._name = self._text(place.left + 1, place.top + 10)
        keys = "keys  " + "  ".join(setting.keys)
        self._text(place.right - 1, place.top + 10, keys, size=8, ha="right", color=FAINT)
        self._rounded(track, radius=2, color=HOVER)
        self._filled = self._add(Rectangle(track[:2], 0, track.height, color=ACCENT, linewidth=0))
        self._knob = self._add(Circle((0, 0), 6.5, color=TEXT, linewidth=0))

    def press(self, x: float) -> None:
        self.drag(x)

    def drag(self, x: float) -> None:
        share = (
            self._transform.inverted().transform((x, 0))[0] - self._track.left
        ) / self._track.width
        self.setting.move_to(round(share * (len(self.setting.stops) - 1)))

    def _state(self) -> Hashable:
        return self.setting.read()

    def _show(self, state: float) -> None:
        setting, track = self.setting, self._track
        filled = track.width * setting.nearest() / (len(setting.stops) - 1)
        self._name.set_text(f"{setting.name}  {state:g}{setting.unit}")
        self._filled.set_width(filled)
        self._knob.set_center((track.left + filled, track.middle))


class Card(Control):
    """The face of a dialog, in the middle of the figure."""

    def __init__(self, figure: Figure, place: Place, title: str, lines: list[str]) -> None:
        super().__init__(figure, place, background=DISABLED)
        left, top, width, height, _ = place
        self._add(Rectangle((left + 1, top + 1), width - 2, height - 2, color=PANEL, linewidth=0))
        self._text(left + 20, top + 28, title, size=11, weight="bold")
        for row, line in enumerate(lines):
            self._text(left + 20, top + 58 + 19 * row, line, color=FAINT)
