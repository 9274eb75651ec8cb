"""The estimated noise: none in a clean image, and what there is in any other."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage, special
from skimage import data
from skimage.io import imread

import gridcrf
from gridcrf_apps import sample_path

CAMERA = imread(sample_path("camera.png"))[:352, 100:452]
COFFEE = imread(sample_path("coffee.png"))[:352, 100:452]


def error(result, clean):
    return np.sqrt(np.mean((result - clean.astype(float)) ** 2))


def as_bytes(image):
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(as_bytes(image)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def drawing(side, seed):
    """Shapes and writing with soft edges, on a plain ground."""
    rng, picture = np.random.default_rng(seed), Image.new("RGB", (4 * side, 4 * side), "white")
    pen = ImageDraw.Draw(picture)
    for shape in (pen.ellipse, pen.rectangle, pen.line) * 2:
        corners = np.sort(rng.integers(4 * side, size=(2, 2)), axis=0)
        shape(corners.ravel().tolist(), fill=tuple(rng.integers(256, size=3)), width=4)
    pen.text((0, side), "lattice", fill="black", font_size=side)
    return np.array(picture.reduce(4))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("side", [16, 32, 100])
def test_a_clean_drawing_stays_clean(side, seed):
    image = drawing(side, seed)
    assert error(gridcrf.denoise(image), image) < 0.5
    compressed = as_jpeg(image, 90)
    assert error(gridcrf.denoise(compressed), compressed) < error(compressed, image) / 2


@pytest.mark.parametrize(
    "image", [CAMERA, COFFEE[:160], as_jpeg(COFFEE[:160], 75), data.grass()[:256]]
)
def test_a_clean_photo_stays_clean(image):
    assert error(gridcrf.denoise(image), image) < 1.5


@pytest.mark.parametrize("channels", [1, 3])
def test_a_tiny_picture_with_an_edge_in_every_patch_shows_its_noise(channels):
    disc = 60 + 130 * (np.hypot(*np.mgrid[-20:20, -24:24]) < 13)
    image = np.random.default_rng(0).normal(disc[..., None], 10, (*disc.shape, channels))
    assert gridcrf.restore(image).sigma == pytest.approx(10, rel=0.25)


def test_a_plain_border_does_not_hide_the_noise():
    image = np.pad(np.random.default_rng(0).normal(CAMERA[:96, :96], 10), 40)
    assert gridcrf.restore(image).sigma == pytest.approx(10, rel=0.1)


def test_missing_pixels_do_not_hide_the_noise():
    rng = np.random.default_rng(0)
    image, missing = rng.normal(CAMERA[:128, :128], 15), rng.random((128, 128)) < 0.5
    assert gridcrf.restore(image, mask=missing).sigma == pytest.approx(15, rel=0.1)


def test_clipping_does_not_hide_the_noise():
    image = as_bytes(np.random.default_rng(0).normal(CAMERA[100:228, :128], 50))
    assert gridcrf.restore(image).sigma == pytest.approx(50, rel=0.1)


@pytest.mark.parametrize("width", [0.6, 1.0])
def test_smoothed_noise_is_found(width):
    noise = np.random.default_rng(0).normal(0, 25, CAMERA.shape)
    image = as_bytes(CAMERA + ndimage.gaussian_filter(noise, width))
    assert error(gridcrf.denoise(image), CAMERA) < 0.8 * error(image, CAMERA)


@pytest.mark.parametrize("sigma", [None, 20])
def test_the_colour_blotches_of_a_noisy_jpeg_are_removed(sigma):
    clean = np.full((256, 256, 3), (150, 120, 90))
    image = as_jpeg(np.random.default_rng(0).normal(clean, 20), 75)
    before, after = (np.diff(x.astype(float)) for x in (image, gridcrf.denoise(image, sigma)))
    assert error(after, np.diff(clean)) < 0.45 * error(before, np.diff(clean))


def test_a_pattern_and_a_screenshot_stay_as_they_are():
    screen = Image.new("RGB", (300, 200), (30, 30, 36))
    for top in range(0, 200, 14):
        ImageDraw.Draw(screen).text((4, top), "x.y = i.e. 3.14; ... " * 3, fill="white")
    for image in data.checkerboard(), np.array(screen):
        assert np.abs(gridcrf.denoise(image) - image.astype(float)).max() <= 2


def test_the_kinds_are_told_apart():
    rng, scene = np.random.default_rng(0), CAMERA[:192, :192] / 1.0
    white = gridcrf.restore(rng.normal(scene, 12), strength=0)
    assert white.description == f"gaussian noise, sigma {white.sigma:.4g}"
    assert (white.sigma, white.gain, white.rate) == (pytest.approx(12, rel=0.1), None, None)
    photons = gridcrf.restore(rng.poisson(scene / 4) * 4.0, strength=0)
    assert (photons.noise, photons.gain) == ("poisson", pytest.approx(4, rel=0.2))
    blurred = ndimage.gaussian_filter(rng.normal(0, 30, scene.shape), 0.8)
    grain = gridcrf.restore(scene + blurred, strength=0)
    assert (grain.noise, grain.sigma) == ("correlated", pytest.approx(blurred.std(), rel=0.15))
    assert "coarse grain" in grain.description
    salted = np.where(rng.random(scene.shape) < 0.05, rng.choice([0, 255], scene.shape), scene)
    assert gridcrf.restore(salted, strength=0).noise == "impulse"


def test_noise_that_rises_across_the_frame():
    clean = CAMERA[:256, :256]
    image = np.random.default_rng(0).normal(clean, np.linspace(4, 40, 256))
    result = gridcrf.restore(image)
    assert "across the frame" in result.description
    assert error(result.image, clean) < 0.97 * min(
        error(gridcrf.denoise(image, s), clean) for s in (20, 30, 40)
    )


def test_noise_that_is_both_correlated_and_follows_the_light():
    clean = COFFEE[:256, :256]
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=clean.shape), (1, 1, 0))
    image = clean + 4 * np.sqrt(clean + 2.0) * grain
    by_hand = min(error(gridcrf.denoise(image, sigma), clean) for sigma in (15, 25))
    assert error(gridcrf.denoise(image), clean) < min(by_hand, 0.65 * error(image, clean))


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("sigma", [5, 25])
def test_bars_beside_a_colour_picture_change_nothing(sigma, value):
    clean = COFFEE[:128, :160]
    image = as_bytes(np.random.default_rng(0).normal(clean, sigma))
    framed = np.pad(image, ((43, 43), (0, 0), (0, 0)), constant_values=value)
    result = gridcrf.denoise(framed)
    assert error(result[43:-43], clean) < 1.07 * error(gridcrf.denoise(image), clean)
    assert error(result[:35], framed[:35]) < 0.2


@pytest.mark.parametrize(("fill", "dtype"), [(-9999, "i2"), (1e20, "f4"), (-3.4028235e38, "f4")])
def test_a_fill_value_is_kept_and_counts_for_nothing(fill, dtype):
    clean = CAMERA[:96, :96]
    image = np.random.default_rng(0).normal(clean, 20).astype(dtype)
    is_fill = np.zeros(image.shape, bool)
    is_fill[0, 0] = is_fill[40:50, 70:] = True
    image[is_fill] = fill
    result = gridcrf.denoise(image)
    np.testing.assert_array_equal(result[is_fill], image[is_fill])
    np.testing.assert_array_equal(result[~is_fill], gridcrf.denoise(image, mask=is_fill)[~is_fill])
    assert error(result[~is_fill], clean[~is_fill]) < 9


@pytest.mark.parametrize("noise", ["auto", "poisson"])
@pytest.mark.parametrize("peak", [0.1, 0.5])
def test_under_one_photon_a_pixel_the_light_is_kept(peak, noise):
    scene = CAMERA[:256, :256] / 255 * peak
    counts = np.random.default_rng(0).poisson(scene)
    result = gridcrf.denoise(counts.astype(np.float32), noise=noise)
    assert result.sum() == pytest.approx(counts.sum(), rel=0.04)
    assert error(result, scene) < 0.2 * error(counts, scene)
    whole = gridcrf.denoise(counts.astype(np.uint16), noise=noise)
    assert whole.sum() == pytest.approx(counts.sum(), rel=0.05)


@pytest.mark.parametrize("noise", ["auto", "impulse"])
def test_hot_pixels_go_with_the_noise_under_them(noise):
    rng, clean = np.random.default_rng(0), CAMERA[:192, :192] * 8.0 + 200
    image = rng.normal(clean, 30).astype(np.uint16)
    result = gridcrf.restore(np.where(rng.random(image.shape) < 0.002, 4095, image), noise=noise)
    assert result.sigma == pytest.approx(30, rel=0.15)
    assert result.rate == pytest.approx(0.002, rel=0.5)
    assert error(result.image, clean) < 1.2 * error(gridcrf.denoise(image), clean)


@pytest.mark.parametrize("noise", ["auto", "impulse"])
def test_demosaiced_hot_pixels_go_and_stars_stay(noise):
    rng, clean = np.random.default_rng(0), COFFEE[:160, :160] * 0.3
    points = np.zeros((2, *clean.shape))
    rows, columns = np.mgrid[8:160:16, 8:160:32].reshape(2, -1)
    hot, stars = (rows, columns, rng.integers(3, size=len(rows))), (rows, columns + 16)
    points[0][hot], points[1][stars] = 150, 500
    clean = clean + ndimage.gaussian_filter(points[1], (0.8, 0.8, 0))
    spots = ndimage.correlate(points[0], np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])[..., None])
    errors = gridcrf.denoise(as_bytes(rng.normal(clean + spots, 4)), noise=noise) - clean
    assert np.mean(errors[hot] > 30) <= 0.1
    if noise == "auto":
        assert errors[stars].min() > -30


def test_sharp_stars_stay_and_hot_pixels_among_them_are_counted():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:160, :160]
    places = np.mgrid[16:160:32, 16:160:32].reshape(2, -1).T

    def share(distance):
        return special.ndtr((distance + 0.5) / 0.35) - special.ndtr((distance - 0.5) / 0.35)

    centres = places + rng.uniform(-0.5, 0.5, places.shape)
    clean = 200 + sum(1000 * share(y - row) * share(x - column) for row, column in centres)
    image, hot = rng.poisson(clean).astype(np.uint16), tuple((places[::5] + 9).T)
    image[hot] += 700
    result = gridcrf.restore(image)
    light = ndimage.uniform_filter(result.image - 200.0, 3)[*places.T] * 9
    assert light.min() > 750 and result.image[hot].max() < 240
    assert result.removed == 5 and result.description.endswith("removed 5 hot pixels")


@pytest.mark.parametrize(("dim", "bright", "offset"), [(0.3, 20, 0), (3.4, 3.4, 0), (1.4, 60, 100)])
def test_each_region_of_an_integer_image_keeps_its_mean(dim, bright, offset):
    clean = np.where(np.arange(160) < 110, dim, bright) * np.ones((160, 1))
    counts = np.random.default_rng(0).poisson(clean)
    result = gridcrf.denoise((counts + offset).astype(np.uint16))
    assert result[:, :96].mean() - offset == pytest.approx(counts[:, :96].mean(), rel=0.05)


def test_noise_that_changes_in_a_step():
    clean, sigma = CAMERA[:256, :256], np.where(np.arange(256) < 150, 4, 24)
    image = np.random.default_rng(0).normal(clean, sigma)
    result = gridcrf.denoise(image)
    for part, level in (np.s_[:, :130], 4), (np.s_[:, 170:], 24):
        told = gridcrf.denoise(image, level)
        assert error(result[part], clean[part]) < 1.12 * error(told[part], clean[part])


def test_blurred_photon_noise_is_found():
    clean = CAMERA[:256, :256] / 4
    image, mean = (
        ndimage.gaussian_filter(x / 1.0, 0.9)
        for x in (np.random.default_rng(0).poisson(clean), clean)
    )
    assert error(gridcrf.denoise(image), mean) < 0.7 * error(image, mean)


def test_a_small_crop_hardly_changes_the_estimate():
    image = imread(sample_path("chelsea_high_iso.jpg"))
    sigmas = [gridcrf.restore(image[n:, n:], strength=0).sigma for n in (0, 1, 3, 8)]
    assert 1 < max(sigmas) < 1.1 * min(sigmas)


@pytest.mark.parametrize("noise", ["auto", "rician"])
def test_the_floor_of_mri_magnitudes_is_removed(noise):
    rng, radius = np.random.default_rng(0), np.hypot(*np.mgrid[-80:80, -80:80])
    clean = np.select([radius < 22, radius < 56], [50.0, 350.0])
    result = gridcrf.restore(
        np.hypot(rng.normal(clean, 50), rng.normal(0, 50, clean.shape)), noise=noise
    )
    assert (result.noise, result.sigma) == ("rician", pytest.approx(50, rel=0.03))
    assert result.image[radius < 17].mean() == pytest.approx(50, abs=10)
    assert result.image[radius > 60].mean() < 15
    assert result.image[(radius > 26) & (radius < 52)].mean() == pytest.approx(350, abs=2)


@pytest.mark.parametrize("bright", [3, 6, 20])
def test_photons_on_a_dim_ground_are_not_taken_for_mri(bright):
    """Their ground has the same mean and variance as air has."""
    rng, radius = np.random.default_rng(0), np.hypot(*np.mgrid[-80:80, -80:80])
    pulses = rng.gamma(5 * rng.poisson(4.4 * np.where(radius < 50, bright, 1)))
    assert gridcrf.restore(pulses, strength=0).noise == "poisson"


@pytest.mark.parametrize("colour", [None, False])
def test_one_stain_does_not_appear_in_another(colour):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:192, :192]
    nuclei = sum(np.hypot(y - a, x - b) < 12 for a, b in rng.integers(192, size=(7, 2))).clip(0, 1)
    glow = 60 * ndimage.gaussian_filter(nuclei / 1.0, 14) + 2
    spots = ndimage.gaussian_filter(400.0 * (rng.random(y.shape) < 0.002), 2)
    counts = rng.poisson(np.dstack([40 * nuclei + glow, spots + glow, glow])).astype(np.float32)
    apart = np.dstack([gridcrf.denoise(counts[..., c]) for c in range(3)])
    np.testing.assert_allclose(gridcrf.denoise(counts, colour=colour), apart, atol=0.05)


def test_a_lamp_neither_blurs_the_scene_nor_gets_a_dark_rim():
    scene = (COFFEE[:192, :192] / 255) ** 2.2 + 0.01
    distance = np.hypot(*np.mgrid[-40:152, -140:52])
    lit = np.where(distance[..., None] < 12, 500, scene)
    speckle = np.random.default_rng(0).gamma(16, 1 / 16, (192, 192, 1))
    without, result = (gridcrf.denoise(clean * speckle) for clean in (scene, lit))
    far, rim, lamp = distance > 40, (distance >= 12) & (distance < 18), distance < 10
    assert error(result[far] ** 0.45, scene[far] ** 0.45) < 1.15 * error(
        without[far] ** 0.45, scene[far] ** 0.45
    )
    assert np.mean(np.abs(result[rim] ** 0.45 - scene[rim] ** 0.45) > 0.24) < 0.03
    assert result[lamp].mean() == pytest.approx((lit * speckle)[lamp].mean(), rel=0.03)


@pytest.mark.parametrize("start", [0, 1])
def test_a_colour_mosaic_keeps_its_colours(start):
    y, x = np.mgrid[start:161, :161]
    sites = y % 2 + x % 2
    clean = ((COFFEE / 255) ** 2.2 * [50, 100, 60] + 2)[y, x, sites]
    image = np.random.default_rng(0).poisson(clean).astype(np.uint16)
    result = gridcrf.restore(image)
    assert "colour mosaic" in result.description
    assert error(result.image, clean) < 0.6 * error(image, clean)
    for c in range(3):
        assert result.image[sites == c].mean() == pytest.approx(clean[sites == c].mean(), rel=0.03)


def test_a_mosaic_with_little_noise_keeps_its_texture_and_loses_its_hot_pixels():
    y, x = np.mgrid[:320, :320]
    light = ndimage.gaussian_filter(COFFEE[:320, :320] / 255, (0.5, 0.5, 0)) ** 2.2
    clean, rng = (light * [300, 600, 360] + 2)[y, x, y % 2 + x % 2], np.random.default_rng(0)
    image = rng.poisson(clean).astype(np.uint16)
    assert error(gridcrf.denoise(image), clean) < 0.9 * error(image, clean)
    hole = (y < 60) & (x < 100)
    assert gridcrf.restore(image, mask=hole).sigma == pytest.approx(
        gridcrf.restore(image).sigma, 0.3
    )
    hot = (y % 61 == 30) & (x % 61 == 30) & (ndimage.maximum_filter(clean, 7) < 200)
    image[hot] = 1023
    assert hot.sum() > 5 and np.median(gridcrf.denoise(image)[hot] - clean[hot]) < 30


@pytest.mark.parametrize(("zoom", "cut"), [(2, 0), (2, 1), (3, 2), (4, 1)])
def test_a_picture_with_repeated_pixels_is_denoised_at_its_true_size(zoom, cut):
    def enlarged(image):
        return image.repeat(zoom, 0).repeat(zoom, 1)[cut:, cut // 2 :]

    small = as_bytes(np.random.default_rng(0).normal(COFFEE[:64, :72], 20))
    np.testing.assert_array_equal(
        gridcrf.denoise(enlarged(small)), enlarged(gridcrf.denoise(small))
    )
