"""`gridcrf.denoise` with `frames=True`, and `gridcrf.merge_burst`."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.io import imread

import gridcrf
from gridcrf._denoise.alignment import estimate_motion, pyramid_of
from gridcrf_apps import sample_path

CAMERA = imread(sample_path("camera.png")).astype(float)
SCENE = CAMERA[100:196, 200:296]
CAT = imread(sample_path("chelsea.png")).astype(float)


def error(result, clean):
    return np.sqrt(np.mean((result - clean) ** 2))


def noisy(clean, sigma=20):
    return np.random.default_rng(0).normal(clean, sigma)


def seen_from(scene, degrees, shift, window):
    turned = ndimage.rotate(scene, degrees, reshape=False, mode="reflect")
    return ndimage.shift(turned, (*shift, 0)[: scene.ndim], mode="reflect")[window]


def test_still_frames_get_most_of_the_gain_of_averaging():
    frames = noisy([SCENE] * 4)
    results = gridcrf.denoise(frames[0]), gridcrf.denoise(frames.mean(axis=0))
    alone, averaged = (np.log(error(result, SCENE)) for result in results)
    joined = np.log(error(gridcrf.denoise(frames, frames=True), SCENE))
    assert (alone - joined) / (alone - averaged) > 0.85


def test_a_moving_object_leaves_no_trail():
    rows, columns = np.indices(SCENE.shape)
    discs = np.array([np.hypot(rows - 60, columns - 10 - 12 * t) < 5 for t in range(7)])
    clean = SCENE / 2 + 80 * discs
    errors = gridcrf.denoise(noisy(clean), frames=True) - clean
    assert abs(errors[discs.any(axis=0) & ~discs].mean()) < 2
    assert errors[discs].mean() > -12


@pytest.mark.parametrize("rise", [5, 60])
def test_a_flash_stays_in_its_frame(rise):
    clean = np.array([SCENE + rise * (t == 2) for t in range(6)])
    errors = gridcrf.denoise(noisy(clean), frames=True) - clean
    assert np.abs(errors.mean(axis=(1, 2))).max() < 0.7


def test_unrelated_frames_do_no_worse_than_each_alone():
    clean = np.array([SCENE, SCENE.T, CAMERA[300:396, 100:196]])
    frames = noisy(clean)
    alone = [gridcrf.denoise(frame) for frame in frames]
    assert error(gridcrf.denoise(frames, frames=True), clean) < 1.06 * error(alone, clean)


def test_the_motion_is_found_to_a_fraction_of_a_pixel():
    window = np.s_[128:384, 128:384]
    pair = noisy([CAMERA[window], seen_from(CAMERA, 2, (11.3, -20.6), window)])
    motion = estimate_motion(*map(pyramid_of, np.float32(pair)))
    y, x = np.indices((256, 256)) - 127.5
    sine, cosine = np.sin(np.radians(2)), np.cos(np.radians(2))
    expected = np.array([cosine * y - sine * x + 11.3, sine * y + cosine * x - 20.6]) + 127.5
    assert np.abs(motion.positions(np.s_[0:256, 0:256]) - expected).mean() < 0.2
    assert estimate_motion(*map(pyramid_of, np.float32(noisy([CAMERA[window]] * 2, 60)))) is None


def test_a_hand_held_burst_is_as_good_as_one_aligned_by_its_true_motion():
    window, motions = np.s_[86:214, 162:290], [(0, (0, 0)), (1, (3.4, -5)), (-1, (-6, 2.5))] * 2
    clean = np.array([seen_from(CAT, *motion, window) for motion in motions])
    shots = np.clip(np.rint(noisy(clean)), 0, 255).astype(np.uint8)
    result = gridcrf.merge_burst(list(shots))
    assert (result.image.shape, result.image.dtype) == (shots[0].shape, np.uint8)
    assert result.sigma == pytest.approx(20, rel=0.1)
    aligned = [
        seen_from(seen_from(shot / 1.0, 0, np.negative(shift), ...), -degrees, (0, 0), ...)
        for shot, (degrees, shift) in zip(shots, motions, strict=True)
    ]
    peer, seen = gridcrf.denoise(np.mean(aligned, axis=0)), np.s_[8:-8, 8:-8]
    assert error(result.image[seen], clean[0][seen]) < error(peer[seen], clean[0][seen])


def test_chunks_of_a_film_give_the_whole():
    da = pytest.importorskip("dask.array")
    import gridcrf.dask

    frames = noisy([SCENE[:48, t : t + 48] for t in range(14)])
    lazy = gridcrf.dask.denoise(da.from_array(frames, (5, 20, 48)), 20, frames=True)
    np.testing.assert_allclose(lazy.compute(), gridcrf.denoise(frames, 20, frames=True), atol=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_any_film_comes_back_in_its_shape_type_and_range(seed):
    rng = np.random.default_rng(seed)
    shape = (
        rng.choice([1, 2, 6]),
        *rng.choice([1, 5, 37], 2),
        *rng.choice([1, 3], rng.integers(2)),
    )
    image = (rng.random(shape) * 30 - 10).astype(rng.choice(["f4", "i2", "f8"]))
    image = image > 0 if seed % 10 == 0 else image
    mask = rng.random(shape[:3]) < rng.choice([0, 0.3])
    mask[0, 0, 0] = False
    settings = {"mask": mask, "model": rng.choice(["learned", "classic"]), "uncertainty": True}
    result = gridcrf.restore(image, rng.choice([None, 5]), frames=True, **settings)
    assert (result.image.shape, result.image.dtype) == (image.shape, image.dtype)
    assert image[~mask].min() <= result.image.min() <= result.image.max() <= image[~mask].max()
    assert np.all(result.std >= 0)


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        ([], "got none"),
        ([SCENE, SCENE[1:]], r"got \(95, 96\) float64 and \(96, 96\) float64"),
        ([SCENE, np.uint8(SCENE)], "float64 and .* uint8"),
    ],
)
def test_a_burst_must_be_of_like_photos(photos, message):
    with pytest.raises(ValueError, match=f"photos must all have one shape and dtype.*{message}"):
        gridcrf.merge_burst(photos)
