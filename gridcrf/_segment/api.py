"""`segment`: a Potts field whose unary costs come from strokes, solved from coarse to fine.

    E(x) = sum over pixels i of  cost_i(x_i)
         + sum over edges ij of  strength * contrast_ij * [x_i != x_j]

contrast_ij is small across the image's edges, and a stroked pixel has an infinite cost for all
other classes. `coarse_to_fine.py` works on up to three grids:

1. On 15,000 cells, each class is scored by the Gaussian field of `stroke_field.py`, whose terms a
   U-Net gives, or by Segment Anything in `sam_labeller.py`.
2. On up to 310,000 pixels, the costs are those scores plus global and local colour models.
3. A larger image is solved once more at full size, in tiles along the outlines.

`everywhere.py` solves the same energy, with costs from a pixel classifier fitted to the strokes.
"""

from numpy.typing import ArrayLike

from gridcrf._checks import Progress, checked_progress
from gridcrf._labels.potts import SolverChoice
from gridcrf._labels.reporter import stage
from gridcrf._labels.result import Segmentation
from gridcrf._segment.scene import Assist, Scene, Scope


def segment(
    image: ArrayLike,
    scribbles: ArrayLike | None = None,
    solver: SolverChoice = None,
    *,
    box: ArrayLike | None = None,
    order: ArrayLike | None = None,
    assist: Assist = None,
    scope: Scope = "object",
    spacing: ArrayLike | None = None,
    strength: float = 1.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> Segmentation:
    """Give every pixel a class, from a few strokes or from a box around one object.

    A small trained U-Net reads the strokes, with colour models and distances from them. On a coarse
    grid it gives the unary terms and the edge weights of a Gaussian field that is fixed at the
    strokes, as in the random walker (Grady 2006). That field's mean scores each class. The labels
    then minimise a Potts model on the pixels, whose edges are cheap to cut where the image has
    contrast (Boykov and Jolly 2001), and in which local colour models place the outlines.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Any real dtype and range, and any number of channels.
    scribbles : (H, W) integers, optional
        0 or masked where unmarked, and elsewhere the pixel's class, which it keeps. If only one
        class is marked, the rest of the image is labelled 0.
    solver : str or solver object, optional
        As in `gridcrf.solve`. By default, graph cuts.
    box : (top, left, bottom, right), optional
        The object lies within `image[top:bottom, left:right]`. A box alone gives labels 1 for the
        object and 0 for the background. With `scribbles`, the object is class 1 and the background
        class 2, and strokes count for more than the box.
    order : (H, W) integers, optional
        For each marked pixel, the number of the stroke that drew it. Strokes of one number are
        taken together, and each higher number corrects the result so far. A box goes with number 0.
        By default all strokes are taken together.
    assist, scope
        As in `Scene`.
    spacing : (z, y, x), optional
        A voxel's size, in any unit. It says that the image is a volume, so that (H, W) stands for
        (Z, H, W) throughout. Strokes on a few slices label all of them. A volume takes no `box`.
    strength : float
        A factor on the cost of boundaries. More gives smoother outlines and fewer islands.
    seed : int
        For a solver that draws random numbers.
    progress : callable, optional
        Called with `(done, total)`, perhaps on another thread. An exception from it ends the work.

    Returns
    -------
    Segmentation
        Its `labels` have the values and the dtype of the scribbles.
    """
    report = checked_progress(progress)
    scene = Scene(image, assist, scope, spacing=spacing, progress=stage(report, 0, 0.3))
    return scene.segment(
        scribbles,
        solver,
        box=box,
        order=order,
        strength=strength,
        seed=seed,
        progress=stage(report, 0.3, 1),
    )
