"""`Painter`, the public face of all the front ends."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import imagecodecs

from gridcrf.support import require_extra
from gridcrf_apps._cutouts import may_be_soft
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.rendering import Renderer, View, soft_edge
from gridcrf_apps._gui.painter.viewport import Viewport


class Painter(Document):
    """Paint strokes on an image and follow its segmentation, in a notebook or behind any GUI.

    Each stroke corrects the mask before it. The mask depends only on the image, the settings and
    the strokes in their order, so undo gives back the earlier mask, and saved strokes reopen to the
    same one.

    The image's features are computed once, so each stroke is answered quickly. One thread may call
    `preview`, `segment` and `save` while another goes on painting: each works on the strokes as
    they were when it began.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, a Pillow image, or the name of an image file
    scribbles : (H, W) integers, or the name of a file of strokes, optional
        Strokes to start from. 0 is unmarked.
    box, solver, strength, seed, assist, scope
        As for `gridcrf.segment`, but inside a box is always class 1, and outside it class 2. Those
        left out come from the file of strokes, or else have `gridcrf.segment`'s defaults.

    Attributes
    ----------
    solver, strength, seed, assist, scope
        They may be changed at any time, and are checked when they are used.
    """

    def picture(self, view: View = "overlay") -> Array:
        """Return 8-bit RGB at the preview's size: "overlay", "uncertainty", "cutout" or "photo"."""
        if not self.classes:
            return self._renderer.frame(Viewport.filled(self.shape), view, None)
        result = self.preview()
        edge = soft_edge(self, result) if view == "cutout" and may_be_soft(self.image) else None
        height, width = result.labels.shape
        viewport = Viewport.filled(self.shape, (height, width))
        return self._renderer.frame(viewport, view, result, edge)

    def widget(self, class_names: Iterable[str] | None = None) -> Any:
        """Return an anywidget on which to paint in a notebook. It needs the "notebook" extra.

        `class_names` are those of classes 1, 2 and so on: by default "object" and "background".
        The widget's `mask` is the labels at full size, and its `painter` is this one. It follows
        changes that are made from Python, or in another widget.
        """
        require_extra("notebook", "the widget")
        from gridcrf_apps._gui.notebook.widget import PainterWidget

        return PainterWidget(self, class_names)

    @cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self)

    def _repr_png_(self) -> bytes:
        return bytes(imagecodecs.png_encode(self.picture()))
