"""`refine`: a Potts field whose unary costs are a classifier's, plus a dense term.

    E(x) = sum over pixels i of  -log(p_i(x_i) + floor) - weight * s_i(x_i)
         + sum over edges ij of  smoothness * contrast_ij * [x_i != x_j]

p_i is the classifier's probability. s_i(k) is the share of class k among nearby pixels of like
colour, after mean field in a `DenseCRF` (`dense_term.py`). contrast_ij is small across the image's
edges. `field.py` builds and solves this energy, `measures.py` describes the prediction, and
`parameters.py` sets the energy's parameters from that.
"""

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import Progress, checked_spacing, maskable_array
from gridcrf._image.colour import checked_pixels
from gridcrf._labels.layout import classes_last
from gridcrf._labels.potts import SolverChoice, SolverSettings
from gridcrf._labels.prediction import ReadingOptions
from gridcrf._labels.result import Segmentation
from gridcrf._refine.plan import plan_refinement


def refine(
    probabilities: ArrayLike,
    image: ArrayLike,
    solver: SolverChoice = None,
    *,
    spacing: ArrayLike | None = None,
    strength: float = 1.0,
    logits: bool = False,
    channels_first: bool = False,
    sigmoids: bool | None = None,
    objects: bool | None = None,
    confidence: float | None = None,
    unknown: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Segmentation:
    """Clean up a classifier's output, and snap it to the edges of the image.

    Mean field in a `DenseCRF`, on a sample of the pixels, first finds which classes go with which
    colours nearby. The labels then minimise a Potts model whose edges are cheap to cut where the
    image has contrast. Both are gentler when the predicted regions are thin, and far gentler when
    their outlines lie on the image's edges already.

    Parameters
    ----------
    probabilities : (h, w, K) or (h, w) array
        A channel for each class; or floats, the probability of class 1 of two; or integers, a
        mask of classes or of numbered objects. It is resized to cover the image. What a masked
        array hides is filled in.
    image : (H, W) or (H, W, C) array
        Any real dtype and range, and any number of channels.
    solver : str or solver object, optional
        The solver of the Potts model, as in `gridcrf.solve`. By default one graph cut for two
        classes, and for more, expansion moves from coarse to fine.
    spacing : (z, y, x), optional
        The size of the image's voxels, in any unit. It says that both arrays are volumes, so that
        (H, W) stands for (Z, H, W) throughout.
    strength : float
        How far the image may overrule the classifier. 0 leaves the prediction as it is.
    logits : bool
        The values are scores before the softmax or sigmoid.
    channels_first : bool
        `probabilities` has shape (K, h, w). The image always has its channels last.
    sigmoids : bool, optional
        Each channel is one class's own sigmoid, and none is the background. The background then
        gets label 0, and the channels 1 to K. By default it is true of probabilities whose sum
        varies and is often under a half. For logits it must be given.
    objects : bool, optional
        A mask's values number objects of one kind, and are not classes. By default it is true of
        12 or more values that have about one piece each and similar sizes.
    confidence : float, optional
        Between 0 and 1: the chance that a label is informed, and not a guess. By default 0.4 for
        a mask, and probabilities are taken as they are.
    unknown : int, optional
        The value in a mask that stands for no class. Those pixels are filled in.
    seed : int
        For a solver that draws random numbers.
    progress : callable, optional
        Called with `(done, total)`, perhaps on another thread. An exception from it ends the work.

    Returns
    -------
    Segmentation
        At the image's size. Its `labels` count from 0, or are a mask's own values.
    """
    settings, lengths = (
        SolverSettings.checked(solver, strength, seed, progress),
        checked_spacing(spacing),
    )
    pixels = checked_pixels(image, len(lengths))
    given = maskable_array("probabilities", probabilities)
    values = classes_last(given, np.shape(image), len(lengths), bool(channels_first))
    options = ReadingOptions(logits, confidence, unknown, sigmoids, objects)
    field = plan_refinement([(values, pixels)], lengths, options, settings)
    result = field.solve(values, pixels, origin=(0,) * len(lengths))
    settings.reporter.finish()
    return result
