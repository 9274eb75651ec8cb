"""The models on which ``gridcrf compare`` runs the solvers."""

import cv2
import numpy as np

import gridcrf
from gridcrf import GridCRF, io
from gridcrf.support import class_colours, for_screen
from gridcrf_apps._compare import random_models, restoration
from gridcrf_apps._compare.pictures import Pixels, heading, read_picture
from gridcrf_apps._compare.request import Prior, Request, Task
from gridcrf_apps._compare.stereo import stereo
from gridcrf_apps._samples import sample_path


def make_task(kind: str | None, request: Request) -> Task:
    """Without a `kind`, it is denoising, of the kind that suits the image."""
    builders = {
        "inpainting": restoration.inpainting,
        "stereo": stereo,
        "segmentation": _segmentation,
        "uai": _from_uai,
        "ising": random_models.ising,
        "lattice": random_models.spin_glass,
        "chain": random_models.chain,
    }
    task = builders[kind](request) if kind in builders else restoration.denoising(kind, request)
    return task._replace(title=task.title + request.changes())


def _from_uai(request: Request) -> Task:
    assert request.image
    crf = io.read_uai(request.image)
    title = f"{heading(request.image, crf.shape)}: {crf.n_labels} labels"
    if request.coupling is not None:
        assert crf.weights is not None
        crf = GridCRF(crf.unary, crf.pairwise, request.coupling * crf.weights, offsets=crf.offsets)
    return Task(title, crf)


def _segmentation(request: Request) -> Task:
    path = request.image or sample_path("coffee.png")
    picture = read_picture(path)
    pixels = picture.array
    strokes = io.read_strokes(request.scribbles or sample_path("coffee_strokes.png"), picture)
    if not (request.scribbles or request.reference):
        request = request._replace(reference=sample_path("coffee_truth.png"))
    truth = io.read_mask(request.reference, picture) if request.reference else None
    usual, classes = gridcrf.Scene(pixels).model(strokes.labels)
    request = request._replace(connectivity=request.connectivity or usual.connectivity)
    assert usual.weights is not None
    crf = request.model(usual.unary, Prior("potts", 1), usual.weights[: request.n_directions])
    height, width = crf.shape
    title = f"{heading(path, crf.shape)}: segmentation from strokes, {len(classes)} classes"
    is_stroke = strokes.labels[..., None] > 0
    task = Task(title, crf, np.where(is_stroke, class_colours(strokes.labels), for_screen(pixels)))
    if truth is None:
        return task
    labels = _as_labels(truth.labels, strokes.labels, classes)
    return task._replace(
        truth=cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    )


def _as_labels(truth: Pixels, strokes: Pixels, classes: Pixels) -> Pixels:
    """A region of the truth is the class whose strokes lie mostly on it; any other is unscored."""
    labels = np.full(truth.shape, -1, np.int32)
    if classes[0] == 0:  # One class was marked, and 0 stands for all the rest.
        return (_as_labels(truth, strokes, classes[1:]) >= 0).astype(np.int32)
    for label, stroked in enumerate(classes):
        values, counts = np.unique(truth[strokes == stroked], return_counts=True)
        region = truth == values[counts.argmax()]
        if labels[region][0] >= 0:
            raise ValueError(
                f"the reference does not tell the strokes of classes {classes[labels[region][0]]} "
                f"and {stroked} apart: it must be a mask with a value for each class"
            )
        labels[region] = label
    return labels
