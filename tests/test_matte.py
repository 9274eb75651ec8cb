"""`gridcrf.matte` and `gridcrf.unmix`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.io import imread

import gridcrf
from gridcrf._matte import band
from gridcrf._matte import field as matting
from gridcrf._matte.laplacian import OFFSETS, matting_weights
from gridcrf_apps import sample_path
from pictures import DISC, PHOTO, awkward_images

RADIUS = np.hypot(*np.mgrid[-60:60, -70:70])
BALL = RADIUS < 32
BLURRED = np.clip((37 - RADIUS) / 10, 0, 1)
HAIRY = BALL.astype(float)
HAIRY[42:80:4, 70:112] = np.maximum(HAIRY[42:80:4, 70:112], 0.4)


def composite(alpha, seed=0):
    """The picture, and its foreground. Both layers are shaded and grainy."""
    rng = np.random.default_rng(seed)
    shading = ndimage.gaussian_filter(rng.normal(0, 200, (2, *alpha.shape, 3)), 8, axes=(1, 2))
    front, back = shading + np.array([(200, 120, 60), (50, 90, 170)])[:, None, None]
    image = alpha[..., None] * front + (1 - alpha[..., None]) * back
    return (image + rng.normal(0, 1, image.shape)).round().clip(0, 255).astype(np.uint8), front


@pytest.mark.parametrize("channels", [1, 3])
def test_the_mode_solves_the_system_of_the_paper(channels):
    rng, shape, ridge = np.random.default_rng(0), (9, 21), 1e-3
    colours = rng.random((channels, *shape), np.float32)
    start, precision, target = rng.random((3, *shape), np.float32)
    free, numbers = rng.random(shape) < 0.7, np.arange(start.size).reshape(shape)

    laplacian = np.zeros((start.size, start.size))
    for window in np.lib.stride_tricks.sliding_window_view(numbers, (3, 3)).reshape(-1, 9):
        centred = colours.reshape(channels, -1)[:, window].astype(float)
        centred -= centred.mean(axis=1, keepdims=True)
        inverse = np.linalg.inv(centred @ centred.T / 9 + ridge / 9 * np.eye(channels))
        laplacian[np.ix_(window, window)] += np.eye(9) - (1 + centred.T @ inverse @ centred) / 9
    system, right = laplacian + np.diag(precision.ravel()), (precision * target).ravel()
    fixed = ~free.ravel()
    system[fixed], right[fixed] = np.eye(start.size)[fixed], start.ravel()[fixed]

    terms = np.where(free, target, start), np.where(free, precision, np.inf)
    crf = gridcrf.GaussianCRF(*terms, matting_weights(colours, free, ridge), offsets=OFFSETS)
    found = gridcrf.solve(crf).labels
    assert_allclose(found.ravel(), np.linalg.solve(system, right), atol=1e-4)


def test_depth_is_close_to_the_euclidean_distance():
    exact = np.where(BALL, *map(ndimage.distance_transform_edt, (BALL, ~BALL)))
    assert_allclose(band.depth_in(BALL), exact, rtol=0.09, atol=0.6)


@pytest.mark.parametrize("width", [None, 30, 60])
@pytest.mark.parametrize("truth", [BLURRED, HAIRY])
def test_soft_edges_come_out_soft(truth, width):
    alpha = gridcrf.matte(composite(truth)[0], truth > 0.5, width=width)
    assert alpha.dtype == np.float32 and alpha.min() == 0 and alpha.max() == 1
    assert np.abs(alpha - truth).sum() < 0.3 * np.abs((truth > 0.5) - truth).sum()


@pytest.mark.parametrize("width", [None, 60])
@pytest.mark.parametrize("shift", [0, 3])
def test_a_hard_edge_stays_hard_and_is_found(shift, width):
    alpha = gridcrf.matte(composite(BALL * 1.0)[0], np.roll(BALL, shift, 1), width=width)
    assert np.abs(alpha - BALL).max() < 0.2 and np.mean(alpha == BALL) > 0.97


@pytest.mark.parametrize("width", [None, 60])
def test_a_hard_edge_on_a_busy_background_gets_no_haze(width):
    shape = (BALL.repeat(2, 0).repeat(2, 1) * 1.0)[1:-1, 1:-1]
    truth = shape.reshape(119, 2, 139, 2).mean(axis=(1, 3))
    front, back = (imread(sample_path("coffee.png"))[y : y + 119, 60:199] for y in (30, 250))
    image = truth[..., None] * front + (1 - truth[..., None]) * back
    haze = np.abs(gridcrf.matte(image.round(), truth > 0.5, width=width) - truth)[truth % 1 == 0]
    assert haze.sum() < 0.1 * np.count_nonzero(truth % 1)


@pytest.mark.parametrize("width", [None, 60])
def test_a_part_thinner_than_the_band_survives(width):
    truth = BALL.copy()
    truth[7], truth[:, 130:133] = True, True
    alpha = gridcrf.matte(composite(truth * 1.0)[0], truth, width=width)
    assert alpha[truth].min() > 0.8 and alpha[~truth].max() < 0.2


def test_nothing_changes_beyond_the_band():
    image, mask = composite(BLURRED)[0], BLURRED > 0.5
    alpha, is_far = gridcrf.matte(image, mask, width=3), np.abs(RADIUS - 32) > 3.5
    assert_array_equal(alpha[is_far], mask[is_far])
    assert_array_equal(gridcrf.matte(image, mask, width=0), mask)


def test_the_dtype_range_and_channels_do_not_matter():
    image, mask = composite(BLURRED)[0], BLURRED > 0.5
    alpha = gridcrf.matte(image, mask)
    for other in (image * np.uint16(257), image / 255, image * 1e-30 + 1e-25):
        assert_allclose(gridcrf.matte(other, mask * np.uint8(255)), alpha, atol=0.02)
    for other in (image[..., 0], np.tile(image, 3)):
        assert np.abs(gridcrf.matte(other, mask) - BLURRED).mean() < 0.01


def test_tiles_leave_no_seam_and_threads_no_trace(monkeypatch, set_threads):
    truth = np.tile(BLURRED, (2, 4))
    image, found = composite(truth)[0], []
    monkeypatch.setattr(band, "_SIDE", 256)
    for threads in (1, 3):
        set_threads(threads)
        found.append(gridcrf.matte(image, truth > 0.5))
    assert_array_equal(*found)
    colours = gridcrf.unmix(image, found[0])
    monkeypatch.setattr(band, "_SIDE", 1000)
    assert_allclose(found[0], gridcrf.matte(image, truth > 0.5), atol=0.05)
    assert_allclose(colours * 1.0, gridcrf.unmix(image, found[0]), atol=1)


def test_only_tiles_on_the_outline_are_solved(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        matting, "matting_weights", lambda *a: sizes.append(a[1].size) or matting_weights(*a)
    )
    gridcrf.matte(np.pad(PHOTO, [(0, 1500), (0, 1500), (0, 0)]), np.pad(DISC, (0, 1500)))
    assert 0 < sum(sizes) < 0.1 * 1500**2


@pytest.mark.parametrize("truth", [BLURRED, HAIRY])
def test_unmixing_finds_the_foreground_and_touches_nothing_else(truth):
    (image, front), is_mixed = composite(truth), (truth > 0) & (truth < 1)
    found = gridcrf.unmix(image, truth)
    assert found.dtype == image.dtype
    assert_array_equal(found[~is_mixed], image[~is_mixed])
    before, after = (np.abs(colours - front)[is_mixed].mean() for colours in (image, found))
    assert after < 0.1 * before
    assert gridcrf.unmix(image[..., 0], truth).shape == truth.shape


def test_unmix_takes_a_mask_that_rounding_left_outside_0_to_1():
    image, alpha = composite(BLURRED)[0], BLURRED * (1 + 2e-15) - 1e-15
    assert_allclose(1.0 * gridcrf.unmix(image, alpha), gridcrf.unmix(image, BLURRED), atol=1)


def test_awkward_inputs_give_valid_results_and_are_not_changed():
    for rng, image in awkward_images(30):
        mask = rng.random(image.shape[:2]) < rng.choice([0, 0.1, 0.5, 1])
        image.flags.writeable = mask.flags.writeable = False
        alpha = gridcrf.matte(image, mask, width=rng.choice([1, 20, 1e9]))
        assert alpha.shape == mask.shape and 0 <= alpha.min() <= alpha.max() <= 1
        found = gridcrf.unmix(image, alpha)
        assert found.dtype == image.dtype and np.isfinite(found).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gridcrf.matte(PHOTO, DISC.T), r"mask must have .* \(60, 80\)"),
        (lambda: gridcrf.matte(PHOTO, DISC + 1), "labels == k"),
        (lambda: gridcrf.matte(PHOTO, np.where(DISC, np.nan, 0)), "mask must be booleans"),
        (lambda: gridcrf.matte(PHOTO * np.nan, DISC), "image must be finite"),
        (lambda: gridcrf.matte(PHOTO, DISC, width=-1), "width must be at least 0"),
        (lambda: gridcrf.unmix(PHOTO, DISC[1:]), "alpha must have"),
        (lambda: gridcrf.unmix(PHOTO, DISC * 255), "alpha must be from 0 to 1, got 0 to 255"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
