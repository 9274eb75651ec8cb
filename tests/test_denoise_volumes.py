"""`gridcrf.denoise` with `spacing`."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import gridcrf
import gridcrf.dask
from gridcrf._denoise.inference import Belief
from gridcrf._denoise.noise.model import Noisy
from gridcrf._denoise.volume import Volume

RNG = np.random.default_rng(0)
BLOBS = 100 + 60 * np.tanh(40 * ndimage.gaussian_filter(RNG.normal(size=(24, 48, 56)), 2.5))
NOISY = RNG.normal(BLOBS, 25)
CUBIC = 1, 1, 1


def error(result, clean=BLOBS):
    return np.sqrt(np.mean((result - clean) ** 2))


def by_slices(volume, sigma=25):
    return np.array([gridcrf.denoise(each, sigma) for each in volume])


@pytest.mark.parametrize("run", [1, 2, 4, 8])
@pytest.mark.parametrize("slices", [8, 9, 13])
def test_the_transform_gives_back_what_it_took(run, slices):
    planes, cells = (
        RNG.standard_normal((2, slices, 8, 48), np.float32),
        np.full((2, slices, 4, 24), 1e-4, np.float32),
    )
    noisy = Noisy(planes, np.ones_like(planes[0]), cells, cells[0], None, None, None, True)

    def keep(sheet):
        return [Belief(plane, np.ones_like(plane)) for plane in sheet.planes]

    means, variances = Volume(slices, run).denoise(keep, noisy, 0)
    np.testing.assert_allclose(means, planes, atol=1e-5)
    np.testing.assert_allclose(variances, 1, atol=1e-5)


@pytest.mark.parametrize("sigma", [25, None])
def test_a_volume_does_better_than_its_slices(sigma):
    result = gridcrf.restore(NOISY, sigma, spacing=CUBIC, uncertainty=True)
    assert error(result.image) < 0.9 * error(by_slices(NOISY))
    assert result.sigma == pytest.approx(25, rel=0.1)
    assert 0.85 < np.mean(np.abs(result.image - BLOBS) < 2 * result.std) < 0.995


def test_thick_slices_do_no_worse_along_any_axis():
    result = gridcrf.denoise(NOISY[::6], 25, spacing=(6, 1, 1))
    assert error(result, BLOBS[::6]) < 1.02 * error(by_slices(NOISY[::6]), BLOBS[::6])
    turned = gridcrf.denoise(np.moveaxis(NOISY[::6], 0, 2), 25, spacing=(0.5, 0.5, 3))
    np.testing.assert_allclose(np.moveaxis(turned, 2, 0), result)


def test_noise_that_slices_share_is_removed():
    image = BLOBS + ndimage.gaussian_filter1d(NOISY - BLOBS, 0.8, axis=0)
    assert error(gridcrf.denoise(image, spacing=CUBIC)) < 1.02 * error(by_slices(image, None))


def test_photons_in_two_channels():
    clean = np.stack([BLOBS, BLOBS[::-1, ::-1]], axis=-1)
    image = np.random.default_rng(1).poisson(clean / 8) * 8.0
    assert error(gridcrf.denoise(image, spacing=CUBIC), clean) < 0.35 * error(image, clean)


@pytest.mark.parametrize("photons", [1, 2, 16])
def test_dim_counts_gain_from_their_neighbours_and_beat_any_blur(photons):
    clean = BLOBS / 100 * photons
    counts = np.random.default_rng(1).poisson(clean).astype(np.float32)
    found = error(gridcrf.denoise(counts, spacing=CUBIC), clean)
    assert found < 0.85 * error(by_slices(counts, None), clean)
    assert found < min(error(ndimage.gaussian_filter(counts, w), clean) for w in (0.7, 1, 1.4, 2))


def test_a_lost_slice_is_filled_from_its_neighbours():
    missing = np.zeros(BLOBS.shape, bool)
    missing[10] = True
    result = gridcrf.denoise(np.where(missing, 1e6, BLOBS), 0, mask=missing, spacing=CUBIC)
    np.testing.assert_array_equal(result[~missing], BLOBS[~missing])
    assert error(result[10], BLOBS[10]) < error(BLOBS[9], BLOBS[10])


@pytest.mark.parametrize("spacing", [CUBIC, (1, 1, 2)])
def test_chunks_give_nearly_the_whole(spacing):
    lazy = gridcrf.dask.denoise(da.from_array(NOISY, (11, 48, 21)), spacing=spacing)
    assert lazy.chunks == ((11, 11, 2), (48,), (21, 21, 14))
    assert np.abs(lazy.compute() - gridcrf.denoise(NOISY, spacing=spacing)).mean() < 0.3


@pytest.mark.parametrize("seed", range(30))
def test_any_volume_comes_back_in_its_shape_type_and_range(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 5, 19], 3), *rng.choice([1, 3], rng.integers(2)))
    image = (rng.random(shape) * 3 - 1).astype(rng.choice(["f4", "i2", "f8"]))
    image = image > 0 if seed % 10 == 0 else image
    mask = rng.random(shape[:3]) < rng.choice([0, 0.3])
    mask[0, 0, 0] = False
    model, spacing = rng.choice(["learned", "classic"]), rng.uniform(0.5, 2, 3)
    result = gridcrf.denoise(
        image, rng.choice([None, 0.5]), mask=mask, model=model, spacing=spacing
    )
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert image[~mask].min() <= result.min() <= result.max() <= image[~mask].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spacing": (1, 1)}, "three finite numbers"),
        ({"image": NOISY[0]}, r"shape \(Z, H, W\) or \(Z, H, W, C\)"),
        ({"mask": np.zeros((48, 56))}, r"mask must have the image's shape \(24, 48, 56\)"),
        ({"image": np.broadcast_to(0, (900, 900, 900))}, "got 900 x 900 x 900"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gridcrf.denoise(**{"image": NOISY, "spacing": CUBIC, **arguments})
