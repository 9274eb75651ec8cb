"""`gridcrf.denoise` on each kind of damage, and on awkward arrays."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.io import imread

import gridcrf
from gridcrf_apps import sample_path

CAMERA = imread(sample_path("camera.png"))[100:228, 180:308].astype(float)
CAT = imread(sample_path("chelsea.png"))[80:176, 120:216].astype(float)
HORSE = imread(sample_path("horse.png"))[:160, 240:] > 0


def psnr(result, clean):
    return 10 * np.log10(255**2 / np.mean((result - clean) ** 2))


def noisy(clean, sigma=25):
    return np.random.default_rng(0).normal(clean, sigma)


def chance(rate, shape=CAMERA.shape):
    return np.random.default_rng(1).random(shape) < rate


def best_blur(damaged, clean):
    blurs = (ndimage.gaussian_filter(damaged, width, axes=(0, 1)) for width in (0.7, 1, 1.5, 2))
    return max(psnr(blur, clean) for blur in blurs)


@pytest.mark.parametrize("sigma", [10, 25, 50])
@pytest.mark.parametrize("clean", [CAMERA, CAT], ids=["grey", "colour"])
def test_gaussian_noise_is_removed_with_or_without_its_level(clean, sigma):
    image = noisy(clean, sigma)
    told, estimated = gridcrf.denoise(image, sigma), gridcrf.restore(image)
    assert psnr(told, clean) > best_blur(image, clean) + 1.5
    assert psnr(estimated.image, clean) > psnr(told, clean) - 0.3
    assert estimated.sigma == pytest.approx(sigma, rel=0.15)


@pytest.mark.parametrize(
    "solver", ["icm", "gibbs", "mean-field", "sum-product", "max-product", "trws"]
)
def test_every_solver_comes_close_to_the_default(solver):
    clean = CAMERA[:64, :64]
    result, usual = (gridcrf.denoise(noisy(clean), 25, solver=name) for name in (solver, None))
    assert psnr(result, clean) > psnr(usual, clean) - 0.4
    assert not np.array_equal(result, usual)


def test_the_chosen_solver_is_what_solves_the_field():
    class Lazy:
        """It leaves every pixel at the mean of its own terms."""

        def start(self, crf, init, seed):
            fields.append(crf)
            return crf

        def step(self, crf):
            return 0.0

        def result(self, crf):
            return gridcrf.solvers.Estimate(crf.mean.copy())

    fields, image = [], noisy(CAMERA)
    unsolved = gridcrf.denoise(image, 25, solver=Lazy())
    assert [(type(crf), crf.shape) for crf in fields] == [(gridcrf.GaussianCRF, CAMERA.shape)]
    assert psnr(unsolved, CAMERA) < psnr(gridcrf.denoise(image, 25), CAMERA) - 0.2


def test_the_classic_model_lies_between_a_blur_and_the_learned_one():
    image = noisy(CAMERA)
    classic = psnr(gridcrf.denoise(image, 25, model="classic"), CAMERA)
    assert best_blur(image, CAMERA) < classic < psnr(gridcrf.denoise(image, 25), CAMERA)


def test_colour_gains_from_decorrelation():
    image = noisy(CAT)
    apart = np.dstack([gridcrf.denoise(image[..., c], 25) for c in range(3)])
    assert psnr(gridcrf.denoise(image, 25), CAT) > psnr(apart, CAT) + 1


def test_grey_saved_as_rgb_is_treated_as_grey():
    image = noisy(CAMERA)
    expected = np.dstack([gridcrf.denoise(image, 25)] * 3)
    np.testing.assert_allclose(gridcrf.denoise(np.dstack([image] * 3), 25), expected, atol=1)


def test_clipped_noise_leaves_black_black():
    clean = np.repeat([[0.0, 128, 255]], 48, axis=0).repeat(48, axis=1)
    result = gridcrf.denoise(np.clip(noisy(clean), 0, 255))
    assert result[:, :40].mean() < 4  # The noisy mean is 10.
    assert result[:, -40:].mean() > 251


@pytest.mark.parametrize("offset", [0, 400])
def test_photon_noise_and_its_gain(offset):
    image = np.random.default_rng(0).poisson(CAMERA / 10) * 10.0
    result = gridcrf.restore(image + offset, noise="poisson")
    assert result.gain == pytest.approx(10, rel=0.2)
    assert psnr(result.image - offset, CAMERA) > psnr(
        gridcrf.denoise(image, noise="gaussian"), CAMERA
    )
    assert result.image.mean() - offset == pytest.approx(CAMERA.mean(), rel=0.01)


@pytest.mark.parametrize(
    ("rate", "values"), [(0.1, [0, 255]), (0.5, [0, 255]), (0.01, [255]), (0.1, range(256))]
)
def test_impulses_are_mended_better_than_by_a_median(rate, values):
    image = np.where(chance(rate), np.random.default_rng(0).choice(values, CAMERA.shape), CAMERA)
    result = gridcrf.restore(image, noise="impulse")
    median = max(psnr(ndimage.median_filter(image, size), CAMERA) for size in (3, 5))
    assert psnr(result.image, CAMERA) > median + 2
    assert result.rate == pytest.approx(rate, abs=0.04)


@pytest.mark.parametrize("values", [[False, True], np.uint8([0, 255]), [3.5, -1.0]])
def test_a_two_valued_image_gets_the_ising_model(values):
    flipped = HORSE ^ chance(0.1, HORSE.shape)
    image, clean = (np.take(values, x.astype(int)) for x in (flipped, HORSE))
    result = gridcrf.restore(image)
    assert (result.noise, result.sigma, result.image.dtype) == ("binary", None, image.dtype)
    assert result.rate == pytest.approx(0.1, abs=0.02)
    assert np.mean(result.image != clean) < np.mean(ndimage.median_filter(flipped, 3) != HORSE)
    np.testing.assert_array_equal(gridcrf.denoise(clean), clean)


def test_a_mask_nan_and_a_masked_array_mean_the_same():
    missing = chance(0.4)
    result = gridcrf.denoise(np.where(missing, np.nan, CAMERA), 0)
    garbage = np.where(missing, 1e9, CAMERA)
    np.testing.assert_array_equal(gridcrf.denoise(garbage, 0, mask=missing), result)
    np.testing.assert_array_equal(gridcrf.denoise(np.ma.array(garbage, mask=missing), 0), result)
    np.testing.assert_array_equal(result[~missing], CAMERA[~missing])
    sums, counts = (ndimage.gaussian_filter(x * ~missing, 0.7) for x in (CAMERA, 1.0))
    assert psnr(result, CAMERA) > psnr(np.where(missing, sums / counts, CAMERA), CAMERA) + 1


def test_a_wide_hole_takes_after_its_surroundings():
    ramp = np.add.outer(np.arange(200.0), np.zeros(200))
    holed = ramp.copy()
    holed[50:150, 50:150] = np.nan
    assert np.abs(gridcrf.denoise(holed) - ramp).mean() < 3


def test_strength_trades_detail_for_smoothness():
    image = noisy(CAMERA)
    results = [gridcrf.denoise(image, strength=strength) for strength in (0, 0.5, 1, 2)]
    np.testing.assert_array_equal(results[0], image)
    assert np.all(np.diff([np.abs(np.diff(result)).mean() for result in results]) < 0)


def test_colour_strength_acts_on_the_colours_alone():
    def roughness(**strengths):
        result = gridcrf.denoise(noisy(CAT), **strengths)
        grey = result.mean(axis=2, keepdims=True)
        return np.array([np.diff(part, axis=0).std() for part in (grey, result - grey)])

    grey, colour = roughness(colour_strength=0) / roughness()
    assert (grey, colour > 10) == (pytest.approx(1, abs=0.1), True)
    grey, colour = roughness(strength=0, colour_strength=1) / roughness(strength=0)
    assert (grey, colour < 0.25) == (pytest.approx(1, abs=0.1), True)
    np.testing.assert_array_equal(roughness(strength=2), roughness(strength=2, colour_strength=2))


def test_more_colour_strength_gives_no_colour_cast():
    grain = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(0, 70, (2, *CAT.shape)), (0, 0.7, 0.7, 0)
    )
    photo = np.clip(0.4 * CAT + 0.6 * grain[0] + 0.4 * grain[1, ..., :1], 0, 255)
    usual, strong = (gridcrf.denoise(photo, colour_strength=each) for each in (1, 2))
    assert np.abs((strong - usual).mean(axis=(0, 1))).max() < 1


def test_strength_acts_where_no_noise_was_found():
    assert (
        psnr(gridcrf.denoise(CAMERA), CAMERA)
        > 50
        > psnr(gridcrf.denoise(CAMERA, strength=3), CAMERA)
    )


@pytest.mark.parametrize("channels", [2, 4, 7])
@pytest.mark.parametrize("are_related", [False, True])
def test_any_number_of_channels_does_as_well_as_each_by_itself(channels, are_related):
    part = CAMERA[:64, :64]
    others = [CAMERA[64:, 64:].T, CAMERA[64:, :64], CAMERA[:64, 64:]]
    planes = [
        part * (1 - c / 10) if are_related else np.rot90([part, *others][c % 4], c // 4)
        for c in range(channels)
    ]
    clean = np.dstack(planes)
    image = noisy(clean)
    apart = np.dstack([gridcrf.denoise(image[..., c]) for c in range(channels)])
    assert psnr(gridcrf.denoise(image), clean) > psnr(apart, clean) + (0.8 if are_related else -0.3)


def test_channels_that_seem_to_come_first_get_a_warning():
    with pytest.warns(UserWarning, match=r"3 row\(s\) with 12 channels.*moveaxis"):
        gridcrf.denoise(np.moveaxis(noisy(CAT)[:12, :12], 2, 0))


@pytest.mark.parametrize("rate", [0, 0.002, 0.02])
def test_a_page_keeps_its_thin_strokes_and_full_stops(rate):
    page = Image.new("L", (400, 300), 255)
    for top in range(0, 300, 18):
        line = "Minimum, fixing it: 3.14 . . . . . page 12; quick little jigs in Lisbon."
        ImageDraw.Draw(page).text((5, top), line, font=ImageFont.load_default(12), fill=0)
    clean = np.asarray(page) > 140
    specks = chance(rate, clean.shape)
    assert np.count_nonzero(gridcrf.denoise(clean ^ specks) != clean) <= 0.55 * specks.sum()


def test_the_uncertainty_is_about_the_size_of_the_errors():
    result = gridcrf.restore(noisy(CAMERA), 25, uncertainty=True)
    errors = np.abs(result.image - CAMERA)
    assert 0.85 < np.mean(errors < 2 * result.std) < 0.99
    is_doubtful = result.std > np.median(result.std)
    assert errors[is_doubtful].mean() > 1.5 * errors[~is_doubtful].mean()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, -1e9), (257, 0)])
def test_units_do_not_matter(scale, offset):
    image = noisy(CAMERA[:48, :48])
    result = (gridcrf.denoise(image * scale + offset) - offset) / scale
    np.testing.assert_allclose(result, gridcrf.denoise(image), atol=0.05)


@pytest.mark.parametrize("value", [np.uint8(255), np.float32(-0.1), np.True_, np.int64(2**62 + 1)])
@pytest.mark.parametrize("sigma", [None, 5])
@pytest.mark.parametrize("noise", ["auto", "gaussian", "poisson", "impulse"])
def test_a_constant_image_stays_the_same(value, sigma, noise):
    image = np.full((9, 20), value)
    np.testing.assert_array_equal(gridcrf.denoise(image, sigma, noise), image, strict=True)


@pytest.mark.parametrize("seed", range(150))
def test_any_array_comes_back_in_its_shape_type_and_range(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 3, 8, 13, 37], 2), *rng.choice([1, 2, 3, 5], rng.integers(2)))
    dtype = np.dtype(rng.choice(["u1", "i1", ">u2", "i4", "u8", "i8", "f2", "f4", "f8", "?"]))
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        scale = rng.choice([1, float(limits.max), float(limits.smallest_subnormal) * 100])
        image = (rng.uniform(-1, 1, shape) ** rng.choice([1, 31]) * scale).astype(dtype)
    else:
        image = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
        image = image.view(dtype)[..., 0]
    image = image[::-1, :: rng.choice([1, 2])]
    image.flags.writeable = False
    mask = rng.random(image.shape[:2]) < rng.choice([0, 0, 0.3, 0.95])
    mask[0, 0] = False
    result = gridcrf.restore(
        image,
        rng.choice([None, None, 0, 1e-30, 3, 1e30]),
        rng.choice(["auto", "auto", "gaussian", "poisson", "correlated", "impulse", "rician"]),
        mask,
        model=rng.choice(["learned", "learned", "classic"]),
        strength=rng.choice([0, 0.3, 1, 1, 100]),
        uncertainty=True,
    )
    assert (result.image.shape, result.image.dtype) == (image.shape, image.dtype)
    assert float(image[~mask].min()) <= float(result.image.min())
    assert float(result.image.max()) <= float(image[~mask].max())
    assert np.all(result.std >= 0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"image": np.zeros(5)}, ValueError, r"image must have shape .* got \(5,\)"),
        ({"image": "photo.png"}, TypeError, "image must be an array of real numbers"),
        ({"image": np.zeros((2, 2, 600))}, ValueError, "channels come last"),
        ({"image": np.broadcast_to(0, (30_000, 30_000))}, ValueError, "at most 500,000,000"),
        ({"image": np.full((4, 4), np.nan)}, ValueError, "every pixel is missing"),
        ({"sigma": -1}, ValueError, "sigma must be at least 0"),
        ({"noise": "speckle"}, ValueError, "noise must be one of auto, .* got 'speckle'"),
        ({"noise": "binary"}, ValueError, "needs an image with two values"),
        ({"mask": np.zeros((3, 3))}, ValueError, r"mask must have .* \(128, 128\), got \(3, 3\)"),
        ({"mask": np.full(CAMERA.shape, 0.5)}, ValueError, "mask must be True or False"),
        ({"solver": "newton"}, ValueError, "solver must be one of"),
        ({"model": "deep"}, ValueError, "model must be one of"),
        ({"strength": np.nan}, ValueError, "strength must be a finite number"),
        ({"colour_strength": -1}, ValueError, "colour_strength must be from 0 to 100"),
        ({"colour": "rgb"}, TypeError, "colour must be True or False"),
        ({"frames": True}, ValueError, "image must have shape"),
        ({"frames": True, "spacing": (1, 1, 1)}, ValueError, "frames must be pictures"),
        ({"progress": True}, TypeError, "progress must be a callable"),
        (
            {"solver": "icm", "sigma": 9, "uncertainty": True},
            ValueError,
            "solver with marginals .* got icm",
        ),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        gridcrf.restore(**{"image": CAMERA, **arguments})
