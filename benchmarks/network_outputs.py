"""What real networks say about the benchmarks' photos. It needs the `pretrained` extra."""

import hashlib
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from click_cases import click_sets, keep_embeddings, sam_logits
from gridcrf._pretrained.loading import load_network
from segmentation_cases import UNSCORED, Case, cached, msrc_photos

PATCH = 14
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
FOLDS = 3
MARGIN = 60
SAM_TRAINING_STEP = 3  # SAM is slow, so it sees only every third training photo.
FORMS = [(kind, size) for size in ("low", "full") for kind in ("logits", "probabilities", "mask")]


def dinov2_patches(photo: np.ndarray) -> np.ndarray:
    """(h, w, 384) features of DINOv2-small, for patches of about 14 pixels that cover the photo."""
    name = hashlib.sha1(photo.tobytes()).hexdigest()
    path = Path(tempfile.gettempdir()) / "gridcrf-benchmarks" / "dinov2" / f"{name}.npy"
    if not path.exists():
        import torch

        rows, columns = (round(length / PATCH) for length in photo.shape[:2])
        resized = cv2.resize(photo, (PATCH * columns, PATCH * rows), interpolation=cv2.INTER_CUBIC)
        batch = ((np.float32(resized) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]
        tokens = load_network("dinov2", "DINOv2")(torch.from_numpy(batch)).last_hidden_state
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, tokens[0, 1:].reshape(rows, columns, -1).numpy())
    return np.load(path)


def fitted_probe(cases: list[Case]) -> LogisticRegression:
    """A linear probe, taught the class at the centre of each patch."""
    samples, targets = [], []
    for case in cases:
        patches = dinov2_patches(case.image)
        truth = cv2.resize(case.truth, patches.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        samples.append(patches[truth != UNSCORED])
        targets.append(truth[truth != UNSCORED])
    return LogisticRegression(C=0.01, max_iter=300).fit(np.vstack(samples), np.hstack(targets))


@cached
def probe_outputs(data: Path, split: str) -> list[Case]:
    """MSRC photos, each with the (h, w, K) logits of a probe on DINOv2 that has not seen it.

    The truth numbers the classes of the training photos from 0 to K - 1.
    """
    train = list(msrc_photos(data, "train"))
    classes = np.setdiff1d(np.hstack([np.unique(case.truth) for case in train]), UNSCORED)
    folds = [(train, list(msrc_photos(data, "report")))]
    if split == "train":
        folds = [
            ([case for i, case in enumerate(train) if i % FOLDS != fold], train[fold::FOLDS])
            for fold in range(FOLDS)
        ]
    outputs = []
    for seen, unseen in folds:
        probe = fitted_probe(seen)
        for case in unseen:
            scores = dinov2_patches(case.image) @ probe.coef_.T + probe.intercept_
            logits = np.full((*scores.shape[:2], len(classes)), scores.min(), np.float32)
            logits[..., np.searchsorted(classes, probe.classes_)] = scores
            known = np.isin(case.truth, probe.classes_)
            truth = np.where(known, np.searchsorted(classes, case.truth), UNSCORED)
            if known.any():
                outputs.append(Case(case.image, truth, logits))
    return outputs


@cached
def sam_outputs(data: Path, split: str) -> dict[str, list[Case]]:
    """For each set, SAM 2.1's (256, 256) logits after 1, 3 and 5 clicks on each photo."""
    keep_embeddings()
    step = SAM_TRAINING_STEP if split == "train" else 1
    return {
        name: [
            case._replace(given=logits)
            for case in cases[::step]
            for _, logits in list(sam_logits(case))[::2]
        ]
        for name, cases in click_sets(data, split).items()
    }


def network_sets(data: Path, split: str) -> dict[str, list[Case]]:
    sam = sam_outputs(data, split)
    return {
        "DINOv2 probe, MSRC": probe_outputs(data, split),
        "SAM 2, COCO": sam["coco_objects"],
        "SAM 2, GrabCut": sam["grabcut"],
    }


def in_form(case: Case, kind: str, size: str) -> Case:
    """A network's logits in one of `FORMS`, which are the ways in which people save them."""
    given = cv2.resize(case.given, case.truth.shape[::-1]) if size == "full" else case.given
    if kind == "probabilities":
        given = special.expit(given) if given.ndim == 2 else special.softmax(given, axis=2)
    elif kind == "mask":
        given = given > 0 if given.ndim == 2 else given.argmax(axis=2)
    return case._replace(given=given)


def around_the_object(case: Case) -> Case:
    """Most of a photo is plain background, which only costs time."""
    inside = np.argwhere(case.truth == 1)
    window = tuple(map(slice, np.maximum(inside.min(0) - MARGIN, 0), inside.max(0) + MARGIN))
    return case._replace(
        image=case.image[window], truth=case.truth[window], given=case.given[window]
    )
