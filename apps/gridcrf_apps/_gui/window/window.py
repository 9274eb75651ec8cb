"""Route the mouse and the keys, and redraw only what has changed."""

import textwrap
from functools import partial
from typing import Any

from matplotlib.backend_bases import KeyEvent, MouseButton, MouseEvent
from matplotlib.backend_tools import Cursors
from matplotlib.figure import Figure

from gridcrf_apps._gui.window.album import Page
from gridcrf_apps._gui.window.controls import BACKDROP, Action, Button, Card, Control, Place, Slider
from gridcrf_apps._gui.window.editor import Editor
from gridcrf_apps._gui.window.filing import Filing, Question
from gridcrf_apps._gui.window.panel import FOOT_HEIGHT, SIDE_WIDTH, ZOOM_STEP, Panel
from gridcrf_apps._gui.window.stage import Stage
from gridcrf_apps._terminal import printable

_DIALOG_WIDTH = 440


class Window:
    """Events only change state. `tick`, on a timer, draws it, so they never pile up."""

    def __init__(self, figure: Figure, page: Page, overwrite: bool, soft: bool = True) -> None:
        self.figure = figure
        figure.set_facecolor(BACKDROP)
        self.stage = Stage(figure, page.painter, SIDE_WIDTH, FOOT_HEIGHT)
        self.editor = Editor(page.painter, self.stage, soft)
        self.filing = Filing(self.editor, page, overwrite)
        self.panel = Panel(figure, self.editor, self.filing)
        self._dialog: list[Control] = []
        self._answers: dict[str, Any] = {}
        self._held: Control | None = None
        self._button: object = None
        self._drawn = False
        handlers: dict[Any, Any] = {
            "button_press_event": self._pressed,
            "motion_notify_event": self._moved,
            "button_release_event": self._released,
            "scroll_event": self._scrolled,
            "key_press_event": self._typed,
            "figure_leave_event": self._left,
            "draw_event": partial(self._set_drawn, True),
            "resize_event": partial(self._set_drawn, False),
        }
        for name, handler in handlers.items():
            figure.canvas.mpl_connect(name, handler)
        for control in self.panel.controls:
            control.refresh()

    def tick(self) -> None:
        # A save that ends may turn the page, which must wait for a stroke or an answer.
        if not (self.filing.saving and (self.stage.dragging or self._dialog)):
            self.editor.worker.deliver()
        if self.filing.question and not self._dialog:
            self._open_dialog(self.filing.question)
        changed = [control for control in self._dialog or self.panel.controls if control.refresh()]
        canvas = self.figure.canvas
        if not (self._drawn and canvas.supports_blit):
            if changed or self.stage.outdated or not self._drawn:
                canvas.draw_idle()
            return
        if not self._dialog and (area := self.stage.redraw()):
            canvas.blit(area)
        for control in changed:
            control.draw()
            canvas.blit(control.bounds)

    def _set_drawn(self, drawn: bool, _event: object = None) -> None:
        self._drawn = drawn

    def _control_at(self, event: MouseEvent) -> Control | None:
        controls = reversed(self._dialog or self.panel.controls)
        return next((one for one in controls if one.contains(event.x, event.y)), None)

    def _pressed(self, event: MouseEvent) -> None:
        if self.stage.dragging:
            return
        self._button, control = event.button, self._control_at(event)
        if control and event.button == MouseButton.LEFT:
            # A file dialog would swallow the release of its button.
            self._held = control if isinstance(control, Slider) else None
            control.press(event.x)
        elif not control and not self._dialog:
            tool = self.stage.tool if event.button == MouseButton.LEFT else "pan"
            self.stage.press((event.x, event.y), tool)

    def _moved(self, event: MouseEvent) -> None:
        if self._held:
            self._held.drag(event.x)
            return
        under = None if self.stage.dragging else self._control_at(event)
        for control in self._dialog or self.panel.controls:
            control.hovered = control is under
        on_stage = not under and not self._dialog
        self.stage.move((event.x, event.y) if on_stage else None)
        cursor = Cursors.MOVE if self.stage.tool == "pan" else Cursors.SELECT_REGION
        self.figure.canvas.set_cursor(cursor if on_stage else Cursors.POINTER)

    def _released(self, event: MouseEvent) -> None:
        if event.button == self._button:
            self._held = None
            if self.stage.dragging:
                self.stage.move((event.x, event.y))
            self.finish_gesture()

    def finish_gesture(self) -> None:
        if self.stage.release():
            self.editor.changed()

    def _scrolled(self, event: MouseEvent) -> None:
        if not self._dialog and not self.stage.dragging and not self._control_at(event):
            self.stage.magnify(ZOOM_STEP ** min(max(event.step, -4), 4), (event.x, event.y))

    def _left(self, _event: object) -> None:
        for control in self.panel.controls:
            control.hovered = False
        self.stage.move(None)

    def _typed(self, event: KeyEvent) -> None:
        key = event.key or ""
        if self.stage.dragging:
            if key == "escape":
                self.stage.cancel()
            return
        keys = self._answers if self._dialog else self.panel.keys
        if run := keys.get(key) or keys.get(key.lower()):  # Caps Lock changes nothing.
            run()
        if self.filing.question and not self._dialog:  # At once: the next key may be its answer.
            self._open_dialog(self.filing.question)

    def _open_dialog(self, question: Question) -> None:
        lines = [part for line in question.lines for part in textwrap.wrap(printable(line), 52)]
        height = 112 + 19 * len(lines)
        card = Place(
            (SIDE_WIDTH - _DIALOG_WIDTH) / 2, -height // 2, _DIALOG_WIDTH, height, (0.5, 0.5)
        )
        row = Place(card.left + 20, card.top + height - 48, card.width - 40, 28, card.anchor)
        self._dialog, self._answers = [Card(self.figure, card, question.title, lines)], {}
        for place, answer in zip(
            row.split([1] * len(question.answers), 8), question.answers, strict=True
        ):
            first = answer is question.answers[0]
            action = Action(
                answer.name, answer.keys, partial(self._answer, answer), partial(bool, first)
            )
            self._dialog.append(Button(self.figure, place, action))
            self._answers |= dict.fromkeys(action.keys, action.run)
        self.stage.move(None)
        self._drawn = False

    def _answer(self, answer: Action) -> None:
        for control in self._dialog:
            control.remove()
        self._dialog, self.filing.question, self._drawn = [], None, False
        answer.run()
