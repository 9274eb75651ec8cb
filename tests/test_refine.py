"""`gridcrf.refine`."""

import numpy as np
import pytest
from scipy import ndimage, special

import gridcrf
import gridcrf.support
from gridcrf._labels.potts import potts_model
from gridcrf._refine import field
from gridcrf._refine.many_classes import coarse_to_fine_labels
from gridcrf._regions import whole
from pictures import DISC, PHOTO, assert_consistent, awkward_images, overlap

ROUGH = np.roll(DISC, 3, axis=1)
OBJECT = ndimage.gaussian_filter(ROUGH.astype(np.float32), 4)
SOFTMAX = np.dstack([1 - OBJECT, OBJECT])
LOGIT = special.logit(OBJECT)  # It has infinities.
LOGITS = np.dstack([np.full_like(LOGIT, 500), LOGIT + 500])


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (SOFTMAX, {}),
        (SOFTMAX[None], {}),
        (SOFTMAX.tolist(), {}),
        (SOFTMAX.astype(np.float16), {}),
        (np.uint8(SOFTMAX * 255), {}),
        (OBJECT, {}),
        (OBJECT[..., None], {}),
        (LOGIT, {"logits": True}),
        (LOGITS, {"logits": True}),
        (SOFTMAX.transpose(2, 0, 1), {"channels_first": True}),
        (LOGIT[None, None], {"channels_first": True, "logits": True}),
        (SOFTMAX[2::4, 2::4], {}),
        (SOFTMAX[1::3, 2::4], {}),
        (SOFTMAX.repeat(2, 0).repeat(2, 1), {}),
        (ROUGH, {}),
        (ROUGH.astype(float), {}),
        (np.eye(2)[ROUGH * 1], {}),
        (ROUGH[2::4, 2::4] * 1, {"confidence": 0.6}),
        (SOFTMAX, {"solver": "mean-field"}),
    ],
)
def test_every_form_of_prediction_snaps_to_the_edge(values, keywords):
    result = gridcrf.refine(values, PHOTO, **keywords)
    assert overlap(ROUGH, DISC) < 0.82
    assert overlap(result.labels, DISC) > 0.96
    assert result.classes.tolist() == [0, 1]
    assert_consistent(result)


@pytest.mark.parametrize(("offset", "dtype"), [(-1e4, "f4"), (1e12, "f8"), (10**15, "i8")])
def test_logits_may_have_any_offset(offset, dtype):
    logits = np.dstack([0 * DISC, LOGIT.clip(-9, 9).round()]).astype(dtype)
    offsets = (offset * np.random.default_rng(0).integers(1, 4, (*DISC.shape, 1))).astype(dtype)
    plain, moved = (
        gridcrf.refine(given, PHOTO, logits=True) for given in (logits, logits + offsets)
    )
    np.testing.assert_array_equal(moved.probabilities, plain.probabilities)


@pytest.mark.parametrize("is_hard", [False, True])
def test_a_sharp_prediction_keeps_a_part_that_looks_like_the_background(is_hard):
    truth = DISC.copy()
    truth[27:33, 50:72] = True
    given = ndimage.gaussian_filter(truth * 1.0, 0.7)
    given = given > 0.5 if is_hard else 0.25 + 0.5 * given
    assert gridcrf.refine(given, PHOTO).labels[28:32, 58:70].all()
    # Where the rest of the outline is off, so is the trust.
    assert not gridcrf.refine(np.roll(given, 3, axis=0), PHOTO).labels[:, 62:].any()


@pytest.mark.parametrize("peak", [0.1, 0.35, 0.49])
def test_probabilities_that_stay_under_a_half_give_no_object(peak):
    faint = peak * ndimage.gaussian_filter(DISC * 1.0, 4)
    assert not gridcrf.refine(faint, PHOTO[..., 0]).labels.any()


def test_no_strength_leaves_the_prediction_alone():
    given = np.random.default_rng(0).dirichlet(np.ones(4), DISC.shape)
    result = gridcrf.refine(given, PHOTO, strength=0)
    np.testing.assert_array_equal(result.labels, given.argmax(axis=2))
    np.testing.assert_allclose(result.probabilities, given, atol=0.005)


def test_a_mask_keeps_its_values_and_0_is_a_class():
    mask = np.where(ROUGH, 1000, 0).astype(np.uint16)
    mask[25:35] = 255
    assert gridcrf.refine(mask, PHOTO).classes.tolist() == [0, 255, 1000]
    result = gridcrf.refine(mask, PHOTO, unknown=255)
    assert result.classes.tolist() == [0, 1000]
    assert result.labels.dtype == np.uint16
    assert overlap(result.labels, DISC) > 0.96


def test_a_mostly_unknown_mask_is_filled_in():
    mask = np.zeros(DISC.shape, int)
    mask[26:34, 36:44], mask[:6, :20] = 2, 1
    assert overlap(gridcrf.refine(mask, PHOTO, unknown=0).labels == 2, DISC) > 0.96


def test_a_trusted_mask_changes_less():
    doubted, trusted = (gridcrf.refine(ROUGH, PHOTO, confidence=c).labels for c in (0.3, 0.999))
    assert (trusted != ROUGH).sum() < (doubted != ROUGH).sum()


def test_classes_that_are_never_predicted_stay_in_the_result():
    given = np.zeros((*DISC.shape, 21), np.float32)
    given[..., [3, 15]] = SOFTMAX
    result = gridcrf.refine(given, PHOTO)
    assert overlap(result.labels == 15, DISC) > 0.96
    assert set(result.labels.flat) == {3, 15}
    assert_consistent(result)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("with_blob", [False, True])
def test_lines_one_pixel_wide_survive(with_blob, noise):
    rng, lines = np.random.default_rng(0), np.eye(200, dtype=bool)
    lines[30], lines[:, 171] = True, True
    truth = lines | (with_blob & (np.hypot(*np.mgrid[-130:70, -60:140]) < 45))
    image = 100 + 50 * truth + rng.normal(0, 6, truth.shape)
    given = special.expit(3 * truth - 1.5 + rng.normal(0, noise, truth.shape))
    labels = gridcrf.refine(given, image).labels
    assert labels[lines].mean() > 0.9
    assert labels[~truth].mean() < 0.002


def test_tiles_agree_with_the_whole(monkeypatch):
    image, given = np.tile(PHOTO, (2, 8, 1)), np.tile(SOFTMAX, (2, 8, 1))
    given = 0.8 * given + 0.2 * np.random.default_rng(0).dirichlet([1, 1], given.shape[:2])
    whole = gridcrf.refine(given, image)
    monkeypatch.setattr(field, "_TILE_SIDE", 50)
    tiled = gridcrf.refine(given, image)
    np.testing.assert_allclose(tiled.probabilities, whole.probabilities, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "n_directions"), [((37, 50), 4), ((13, 14, 15), 3), ((1, 90), 4)]
)
def test_many_classes_get_nearly_the_energy_of_expansion_moves(shape, n_directions):
    rng = np.random.default_rng(0)
    broad = np.array([ndimage.gaussian_filter(rng.normal(size=shape), 3) for _ in range(5)])
    costs = np.float32(broad / broad.std() + rng.normal(0, 0.5, broad.shape))
    weights = np.float32(rng.uniform(0.1, 0.6, (n_directions, *shape)))
    cheapest, spacing = costs.argmin(axis=0).astype(np.int32), (1.0,) * len(shape)
    found = coarse_to_fine_labels(costs, weights, cheapest, whole(shape), spacing)
    crf = potts_model(costs, weights)
    best = gridcrf.solve(crf, "graph-cut").energy
    assert crf.energy(found) - best < 0.15 * (crf.energy(cheapest) - best)


def test_thin_lines_of_several_classes_survive():
    rng, truth = np.random.default_rng(0), np.zeros((120, 120), int)
    truth[50:110, 20:80], truth[30], truth[:, 101] = 1, 2, 3
    given = special.softmax(rng.normal(3 * np.eye(4)[truth], 0.7), axis=2)
    labels = gridcrf.refine(given, rng.normal(50 * truth, 6)).labels
    assert (labels == truth)[truth > 1].mean() > 0.9 and np.mean(labels == truth) > 0.997


@pytest.mark.parametrize(("window", "value"), [(np.s_[:, :8], -5000), (np.s_[2:12, 66:76], 9000)])
def test_padding_and_bright_objects_do_not_spoil_an_outline(window, value):
    image = np.random.default_rng(0).normal(40 + 80 * DISC, 10)
    image[window] = value
    assert overlap(gridcrf.refine(OBJECT, image).labels, DISC) > 0.96


def organs():
    """A picture of three discs, their classes, and one sigmoid for each."""
    y, x = np.mgrid[:90, :120]
    discs = [np.hypot(y - a, x - b) < 16 for a, b in [(25, 25), (60, 55), (40, 95)]]
    truth = sum(k * disc for k, disc in enumerate(discs, 1))
    maps = np.dstack([0.01 + 0.95 * ndimage.gaussian_filter(disc * 1.0, 2) for disc in discs])
    return np.random.default_rng(0).normal(40 + 60 * truth, 8), truth, maps


def test_one_sigmoid_for_each_class_leaves_a_background():
    image, truth, maps = organs()
    assert np.mean(gridcrf.refine(maps, image).labels == truth) > 0.995
    found = gridcrf.refine(special.logit(maps), image, logits=True, sigmoids=True)
    assert np.mean(found.labels == truth) > 0.995
    assert_consistent(found)
    assert gridcrf.refine(maps, image, sigmoids=False).classes.tolist() == [0, 1, 2]
    da, lazily = (pytest.importorskip(name) for name in ("dask.array", "gridcrf.dask"))
    assert np.mean(lazily.refine(maps, da.from_array(image, 60)).compute() == truth) > 0.995


def test_the_meaning_of_a_job_is_decided_once():
    image, _, maps = organs()
    meaning = gridcrf.support.prediction_meaning([maps])
    assert meaning == {"sigmoids": True, "objects": False}
    assert not gridcrf.refine(np.full_like(maps, 0.01), image, **meaning).labels.any()
    padded = np.pad(SOFTMAX, [(0, 30), (0, 0), (0, 0)])
    assert not gridcrf.support.prediction_meaning([padded])["sigmoids"]


def test_classes_of_one_piece_each_are_not_numbered_objects():
    image, truth, _ = organs()
    rough = np.roll(truth, 2, axis=0)
    found = gridcrf.refine(rough, image)
    expected = gridcrf.refine(np.eye(4)[rough], image)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-6)


def test_an_exception_from_progress_ends_the_work():
    def cancel(done, total):
        if done > 0:
            raise InterruptedError

    seen = []
    gridcrf.refine(OBJECT, PHOTO, progress=lambda done, total: seen.append(done / total))
    assert seen == sorted(seen) and seen[0] == 0 and seen[-1] == 1
    with pytest.raises(InterruptedError):
        gridcrf.refine(OBJECT, PHOTO, progress=cancel)


def test_awkward_inputs_give_valid_results_and_are_not_changed():
    for rng, image in awkward_images(40):
        shape = image.shape[:2] if rng.random() < 0.7 else (int(rng.integers(1, 9)),) * 2
        values, keywords = [
            (rng.dirichlet(np.full(3, 0.05), shape).astype(np.float32), {}),
            (np.zeros((*image.shape[:2], 2), np.float32), {}),
            (rng.normal(0, 1e300, shape), {"logits": True}),
            (np.full(shape, -np.inf, np.float16), {"logits": True}),
            (rng.integers(-2, 3, shape), {"unknown": 9}),
            (np.full(shape, 4), {}),
        ][rng.integers(6)]
        values.flags.writeable = image.flags.writeable = False
        result = gridcrf.refine(values, image, strength=rng.choice([0, 1, 1e6]), **keywords)
        assert result.labels.shape == image.shape[:2]
        assert_consistent(result)


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (SOFTMAX.transpose(2, 0, 1), {}, "pass channels_first=True"),
        (SOFTMAX[::4, ::4].transpose(2, 0, 1), {}, "pass channels_first=True"),
        (np.zeros((21, 33, 33)), {"logits": True}, "pass channels_first=True"),
        (SOFTMAX, {"channels_first": True}, "leave out channels_first=True"),
        (SOFTMAX, {"image": PHOTO.transpose(2, 0, 1)}, "image must have its channels last"),
        (OBJECT.T, {}, "rows and columns swapped"),
        (np.stack([SOFTMAX] * 2), {}, r"got \(2, 60, 80, 2\)"),
        (LOGIT, {}, "pass logits=True"),
        (OBJECT * np.nan, {}, "NaN"),
        (np.uint8(OBJECT * 255), {}, "divide it by 255"),
        (np.uint16(OBJECT * 65535), {}, "divide it by 65535"),
        (np.arange(4800).reshape(60, 80), {}, "up to 1024 classes"),
        (np.uint8([(0, 0, 0), (128, 0, 0)])[ROUGH * 1], {}, "not colours"),
        (SOFTMAX, {"unknown": 0}, r"\(H, W\) mask"),
        (OBJECT, {"unknown": 0}, "whole numbers"),
        (ROUGH * 0, {"unknown": 0}, "only the unknown value"),
        (ROUGH, {"confidence": 1.5}, "confidence must be"),
        (ROUGH, {"strength": np.nan}, "strength must be"),
        (ROUGH * 0, {"solver": "magic"}, "solver must be one of"),
    ],
)
def test_errors_name_the_cause(values, keywords, message):
    with pytest.raises(ValueError, match=message):
        gridcrf.refine(values, **{"image": PHOTO, **keywords})
