"""Masks and strokes, in the forms that people save them."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from gridcrf import io
from gridcrf.io import read_mask, read_masks, read_missing, read_strokes, write_mask
from gridcrf.support import PALETTE
from gridcrf_apps import sample_path

SIZE = (160, 120)
CLEAR = (0, 0, 0, 0)


def painting(colours, background, width, mode="RGB", oversampling=1):
    """Wavy strokes, one of each colour; anti-aliased if drawn large and shrunk."""
    image = Image.new(mode, tuple(side * oversampling for side in SIZE), background)
    for number, colour in enumerate(colours):
        x = np.arange(10, 150, 3)
        y = (number + 0.5) * SIZE[1] / len(colours) + 8 * np.sin(x / 20)
        points = list(zip(x * oversampling, y * oversampling, strict=True))
        ImageDraw.Draw(image).line(points, colour, width * oversampling, joint="curve")
    return image.resize(SIZE, Image.Resampling.LANCZOS)


def numbers(values, width=12):
    return np.asarray(painting(values, 0, width, "L"))


def indexed(labels, palette):
    image = Image.fromarray(np.uint8(labels))
    image.putpalette(np.uint8(palette).tobytes())
    return image


def saved(tmp_path, image, name="mask.png", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(tmp_path / name, **options)
    return tmp_path / name


def assert_same_classes(labels, truth):
    """The same set of classes, and the same class everywhere but on the edges."""
    assert np.unique(labels).tolist() == np.unique(truth).tolist()
    inside = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
    np.testing.assert_array_equal(labels[inside], truth[inside])
    for label in np.unique(truth):
        assert (labels[truth == label] == label).mean() > 0.4


@pytest.mark.parametrize("suffix", io.suffixes("mask"))
@pytest.mark.parametrize("classes", [[0], [3], [0, 1], [0, 255], [2, 7, 9], range(256)])
def test_a_saved_mask_reads_back_and_is_visible(tmp_path, caplog, suffix, classes):
    if suffix == ".zarr":
        pytest.importorskip("zarr")
    labels = np.random.default_rng(0).choice(classes, (40, 50))
    path = tmp_path / f"mask{suffix}"
    write_mask(path, labels)
    assert not caplog.text
    assert io.is_mask(path) == (suffix != ".npy")
    np.testing.assert_array_equal(read_mask(path).labels, labels)
    np.testing.assert_array_equal(read_strokes(path).labels, labels)
    if suffix in (".png", ".bmp", ".tif", ".tiff"):
        with Image.open(path) as image:
            np.testing.assert_array_equal(image, labels)
            np.testing.assert_array_equal(image.convert("RGB"), PALETTE[labels])


def test_every_class_has_its_own_bright_colour():
    assert len(np.unique(PALETTE, axis=0)) == 256
    assert PALETTE[1:].max(axis=1).min() >= 128


@pytest.mark.parametrize(
    ("classes", "suffix"),
    [([7, 1000], ".png"), (range(600), ".png"), ([-1, 3], ".tif"), ([0, 70000], ".tif")],
)
def test_classes_beyond_a_palette_are_stored_as_numbers(tmp_path, caplog, classes, suffix):
    labels = np.resize(classes, (30, 40))
    write_mask(tmp_path / f"mask{suffix}", labels)
    assert "no palette" in caplog.text
    np.testing.assert_array_equal(read_mask(tmp_path / f"mask{suffix}").labels, labels)


@pytest.mark.parametrize(
    ("label", "name"), [(-1, "a.png"), (70000, "a.png"), (300, "a.bmp"), (1, "a.jpg")]
)
def test_a_format_that_would_change_the_classes_is_refused(tmp_path, label, name):
    with pytest.raises(ValueError, match=r"\.tif"):
        write_mask(tmp_path / name, np.array([[0, label]]))
    assert list(tmp_path.iterdir()) == []


def test_the_users_colours_survive_a_round_trip(tmp_path):
    original = painting(["#123456", "#fedcba"], "black", 12)
    mask = read_mask(saved(tmp_path, original))
    write_mask(tmp_path / "out.png", mask.labels, mask.colours)
    with Image.open(tmp_path / "out.png") as image:
        np.testing.assert_array_equal(image.convert("RGB"), original)
    np.testing.assert_array_equal(read_mask(tmp_path / "out.png").labels, mask.labels)


@pytest.mark.parametrize("values", [[1, 2, 3], [255], [128, 255], [50, 100, 150, 200, 250]])
@pytest.mark.parametrize("width", [1, 12])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_greys_are_their_own_classes(tmp_path, values, width, mode):
    truth = numbers(values, width)
    path = saved(tmp_path, Image.fromarray(truth).convert(mode))
    np.testing.assert_array_equal(read_mask(path).labels, truth)
    np.testing.assert_array_equal(read_strokes(path).labels, truth)


def test_a_trimaps_thin_band_is_a_class(tmp_path):
    truth = numbers([255]).copy()
    truth[ndimage.binary_dilation(truth) & (truth == 0)] = 128
    np.testing.assert_array_equal(read_mask(saved(tmp_path, truth)).labels, truth)


def test_many_instances_are_not_taken_for_shading(tmp_path):
    truth = np.arange(240, dtype=np.uint8).reshape(12, 20).repeat(4, 0).repeat(4, 1)
    np.testing.assert_array_equal(read_mask(saved(tmp_path, truth)).labels, truth)


@pytest.mark.parametrize("background", ["black", "white", CLEAR, (255, 255, 255, 0)])
@pytest.mark.parametrize("width", [1, 3, 12])
@pytest.mark.parametrize("oversampling", [1, 4])
def test_coloured_strokes_on_any_background(tmp_path, background, width, oversampling):
    image = painting(["red", "lime", "blue"], background, width, "RGBA", oversampling)
    assert_same_classes(read_strokes(saved(tmp_path, image)).labels, numbers([1, 2, 3], width))


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.gif"])
@pytest.mark.parametrize("background", ["black", "white"])
@pytest.mark.parametrize("width", [3, 12])
def test_compression_adds_no_classes(tmp_path, name, background, width):
    image = painting(["red", "lime", "blue"], background, width, oversampling=2)
    assert_same_classes(
        read_strokes(saved(tmp_path, image, name)).labels, numbers([1, 2, 3], width)
    )


@pytest.mark.parametrize("quality", [95, 75, 30])
@pytest.mark.parametrize("values", [[255], [128, 255]])
def test_a_grey_jpeg_keeps_its_levels(tmp_path, quality, values):
    truth = numbers(values, 30)
    labels = read_mask(saved(tmp_path, truth, "mask.jpg", quality=quality)).labels
    assert_same_classes(np.where(abs(labels - 128.0) < 5, 128, labels), truth)


def test_an_edge_from_black_to_white_is_not_the_grey_class(tmp_path):
    image = painting([255, 128], 0, 20, "L").filter(ImageFilter.GaussianBlur(1))
    labels = read_mask(saved(tmp_path, image)).labels
    assert_same_classes(labels, numbers([255, 128], 20))
    assert 128 not in labels[:60]


def test_a_wide_soft_brush_is_one_class(tmp_path):
    image = painting(["red", "blue"], "white", 20).filter(ImageFilter.GaussianBlur(4))
    assert_same_classes(read_strokes(saved(tmp_path, image)).labels, numbers([1, 2], 20))


@pytest.mark.parametrize("colours", [["white", "black"], [(255, 0, 0, 128), (0, 0, 255, 90)]])
def test_any_paint_shows_on_a_transparent_layer(tmp_path, colours):
    image = painting(colours, CLEAR, 8, "RGBA", oversampling=4)
    assert_same_classes(read_strokes(saved(tmp_path, image)).labels, numbers([1, 2], 8))


def test_black_is_a_stroke_on_white_paper(tmp_path):
    strokes = read_strokes(saved(tmp_path, painting(["red", "black"], "white", 5)))
    np.testing.assert_array_equal(strokes.labels, numbers([1, 2], 5))


def test_black_is_unmarked_wherever_the_palette_has_it(tmp_path):
    labels = np.array([2, 0, 1])[numbers([1, 2])]
    path = saved(tmp_path, indexed(labels, [(200, 0, 0), (0, 128, 0), (0, 0, 0)]))
    np.testing.assert_array_equal(read_strokes(path).labels, numbers([1, 2]))
    mask = read_mask(path)
    np.testing.assert_array_equal(mask.labels, labels)
    assert [mask.class_named(name) for name in ("black", "green", "#c80000", "7")] == [2, 1, 0, 7]
    for name, message in ("blue", "1 is #008000"), ("nonsense", "a number, or a colour"):
        with pytest.raises(ValueError, match=message):
            mask.class_named(name)


def test_a_colour_has_one_number_over_a_set(tmp_path):
    paths = [
        saved(tmp_path, painting(["blue"], "black", 20), "a.png"),
        saved(tmp_path, painting(["red", "blue"], "black", 20), "b.jpg"),
        saved(tmp_path, indexed(numbers([1], 20), [(255, 0, 0), (0, 255, 0)]), "c.png"),
        saved(tmp_path, np.zeros(SIZE[::-1], np.uint8), "d.png"),
    ]
    a, b, c, d = read_masks(paths)
    assert a.colours == d.colours == {0: (0, 0, 0), 1: (255, 0, 0), 2: (0, 255, 0), 3: (0, 0, 255)}
    np.testing.assert_array_equal(a.labels, numbers([3], 20))
    assert_same_classes(b.labels, numbers([1, 3], 20))
    np.testing.assert_array_equal(c.labels, numbers([1], 20) + 1)
    assert not d.labels.any()


def test_indices_count_only_while_palettes_agree(tmp_path):
    palette = [(0, 0, 0), (0, 0, 200), (200, 0, 0)]
    first = saved(tmp_path, indexed(numbers([1]), palette), "a.png")
    second = saved(tmp_path, indexed(numbers([2]), palette), "b.png")
    plain = saved(tmp_path, numbers([2]), "c.png")
    assert [mask.labels.max() for mask in read_masks([first, second, plain])] == [1, 2, 2]
    optimised = saved(tmp_path, indexed(numbers([1]), palette[::2]), "d.png")
    assert [mask.labels.max() for mask in read_masks([first, second, optimised])] == [2, 1, 1]
    with pytest.raises(ValueError, match=r"c\.png holds class numbers"):
        read_masks([first, optimised, plain])


def test_black_and_white_is_one_form_however_it_is_stored(tmp_path):
    truth = numbers([255], 30)
    paths = [
        saved(tmp_path, truth, "a.png"),
        saved(tmp_path, truth > 0, "b.png"),
        saved(tmp_path, indexed(truth == 0, [(255, 255, 255), (0, 0, 0)]), "c.png"),
        saved(tmp_path, truth, "d.jpg"),
    ]
    for subset in paths[:2], paths[::2], paths:
        for mask in read_masks(subset):
            np.testing.assert_array_equal(mask.labels, truth)


def test_what_is_not_a_mask_is_refused_with_the_cause(tmp_path):
    for name in "coffee.png", "camera.png":
        with pytest.raises(ValueError, match="like a photograph"):
            read_mask(sample_path(name))
    with pytest.raises(ValueError, match="JPEG has blurred"):
        read_mask(saved(tmp_path, numbers([1, 2]), "mask.jpg"))
    with pytest.raises(ValueError, match="fractions"):
        read_mask(saved(tmp_path, np.full((4, 4), 0.5, np.float32), "mask.tif"))
    with pytest.raises(ValueError, match="is 160x120 pixels, but the image is 40x30"):
        read_strokes(saved(tmp_path, numbers([1])), io.Image(np.zeros((30, 40))))


@pytest.mark.parametrize(
    "image",
    [
        numbers([1]),
        numbers([1]) > 0,
        numbers([255]),
        indexed(numbers([1]) == 0, [(255, 255, 255), (0, 0, 0)]),
        painting(["red"], "white", 12),
        painting(["black"], CLEAR, 12, "RGBA"),
    ],
)
def test_missing_pixels_are_the_marked_ones(tmp_path, image):
    np.testing.assert_array_equal(read_missing(saved(tmp_path, image)), numbers([1]) > 0)


def read_prediction(path):
    found = io.read_prediction(path, io.Image(np.zeros((120, 160))), fit="stretch")
    return found.mask or found.values


@pytest.mark.parametrize("name", ["map.png", "map.jpg"])
def test_wide_edges_are_probabilities_and_narrow_ones_a_mask(tmp_path, name):
    truth = numbers([255], 40)
    assert isinstance(
        read_prediction(saved(tmp_path, ndimage.gaussian_filter(truth, 0.6), name)), io.Mask
    )
    soft = ndimage.gaussian_filter(truth, 4)
    np.testing.assert_allclose(read_prediction(saved(tmp_path, soft, name)), soft / 255, atol=0.04)


def test_a_faint_map_is_not_fifty_classes(tmp_path):
    faint = ndimage.gaussian_filter(numbers([50], 40), 4)
    np.testing.assert_allclose(read_prediction(saved(tmp_path, faint)), faint / 255, atol=1e-6)


def test_scores_come_from_arrays_pages_and_colours(tmp_path):
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], (20, 30)).astype(np.float32)
    np.save(tmp_path / "batch.npy", scores[None])
    tifffile.imwrite(tmp_path / "pages.tif", scores.transpose(2, 0, 1), photometric="minisblack")
    saved(tmp_path, np.uint8((scores * 255).round()), "rgb.png")
    for name in "batch.npy", "pages.tif", "rgb.png":
        np.testing.assert_allclose(read_prediction(tmp_path / name), scores, atol=0.002)
    np.save(tmp_path / "labels.npy", scores.argmax(axis=2).astype(float))
    np.testing.assert_array_equal(
        read_prediction(tmp_path / "labels.npy").labels, scores.argmax(axis=2)
    )
