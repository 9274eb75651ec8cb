"""What goes into an image file comes out, or the user is told why not."""

import struct
import zlib
from dataclasses import replace
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from commands import PLAIN_SUFFIXES
from gridcrf import io
from gridcrf.io import _stored
from gridcrf_apps._cutouts import write_cutout
from gridcrf_apps._terminal import collecting_notes

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def random_pixels(shape, dtype="uint8"):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.normal(0, 1000, shape)
    return values > 0 if dtype == "bool" else values.astype(dtype)


def write(path, image):
    """Returns what was logged."""
    with collecting_notes() as notes:
        io.write(path, image)
    return notes


def copy(source, name=None):
    """Read and write as `gridcrf denoise` does. Returns the new path and the notes."""
    target = source.with_name(name or f"copy{source.suffix}")
    return target, write(target, io.read_all(source))


def read_image(path):
    return io.read(path).displayed()


def with_alpha(image):
    return image.array if image.alpha is None else np.dstack([image.array, image.alpha])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_agrees_with_opencv_both_ways(tmp_path, dtype, channels):
    samples = random_pixels((9, 14, channels), dtype).squeeze()
    bgr = samples if channels == 1 else samples[..., [2, 1, 0, 3][:channels]]
    cv2.imwrite(tmp_path / "in.png", bgr)
    page = read_image(tmp_path / "in.png")
    np.testing.assert_array_equal(with_alpha(page), samples, strict=True)
    assert (page.alpha is not None) == (channels == 4)
    target, notes = copy(tmp_path / "in.png")
    np.testing.assert_array_equal(cv2.imread(target, cv2.IMREAD_UNCHANGED), bgr, strict=True)
    assert notes == []


def test_deep_grey_with_alpha_stays_two_channels(tmp_path):
    samples = random_pixels((9, 14, 2), "uint16")
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(samples))
    np.testing.assert_array_equal(read_image(tmp_path / "in.png").array, samples[..., 0])
    target, _ = copy(tmp_path / "in.png")
    np.testing.assert_array_equal(imagecodecs.png_decode(target.read_bytes()), samples, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".pbm"])
def test_one_bit_stays_one_bit(tmp_path, suffix):
    bits = random_pixels((9, 14), "bool")
    Image.fromarray(bits).save(tmp_path / f"in{suffix}")
    pixels = read_image(tmp_path / f"in{suffix}").array
    assert pixels.dtype == bool
    assert pixels.tobytes() == bits.tobytes()
    with Image.open(copy(tmp_path / f"in{suffix}")[0]) as image:
        assert image.mode == "1"
        np.testing.assert_array_equal(image, bits)


@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp", ".tif"])
def test_a_palette_gives_colours_not_indices(tmp_path, suffix):
    image = Image.fromarray(random_pixels((9, 14, 3))).quantize(20)
    image.save(tmp_path / f"in{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"in{suffix}").array, image.convert("RGB"))


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_transparent_colour_becomes_alpha(tmp_path, mode):
    image = Image.fromarray(random_pixels((9, 14, 3))).convert(mode)
    image.save(tmp_path / "in.png", transparency=image.getpixel((3, 2)))
    with (
        Image.open(tmp_path / "in.png") as before,
        Image.open(copy(tmp_path / "in.png")[0]) as after,
    ):
        assert after.convert("RGBA").getpixel((3, 2))[3] == 0
        np.testing.assert_array_equal(after.convert("RGBA"), before.convert("RGBA"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation_is_applied_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "Maker"})
    Image.fromarray(random_pixels((8, 16, 3))).save(tmp_path / f"in{suffix}", exif=exif)
    with Image.open(BytesIO((tmp_path / f"in{suffix}").read_bytes())) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_image(tmp_path / f"in{suffix}").array, upright)
    with Image.open(copy(tmp_path / f"in{suffix}")[0]) as image:
        assert image.size == upright.shape[1::-1]
        assert image.getexif().get(0x0112, 1) == 1
        assert image.getexif()[0x010F] == "Maker"


@pytest.mark.parametrize("source", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("target", [".png", ".jpg", ".tif"])
def test_profile_and_resolution_are_kept(tmp_path, source, target):
    path = tmp_path / f"in{source}"
    Image.fromarray(random_pixels((8, 8, 3))).save(path, icc_profile=SRGB, dpi=(300, 150))
    with Image.open(copy(path, f"out{target}")[0]) as image:
        assert image.info["icc_profile"] == SRGB
        assert [float(v) for v in image.info["dpi"]] == pytest.approx([300, 150], abs=0.02)


def test_deep_png_keeps_its_metadata(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 70000))
    Image.new("RGB", (4, 4)).save(
        tmp_path / "in.png", icc_profile=SRGB, dpi=(254, 254), pnginfo=chunks
    )
    pixels = random_pixels((4, 4, 3), "uint16")
    write(tmp_path / "out.png", replace(read_image(tmp_path / "in.png"), array=pixels))
    with Image.open(tmp_path / "out.png") as image:
        assert (image.info["icc_profile"], image.info["gamma"]) == (SRGB, 0.7)
        assert image.info["dpi"] == pytest.approx((254, 254))
    np.testing.assert_array_equal(read_image(tmp_path / "out.png").array, pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_stays_cmyk_where_it_can(tmp_path, suffix):
    Image.new("CMYK", (16, 8), (255, 0, 255, 0)).save(tmp_path / f"in{suffix}")
    target, notes = copy(tmp_path / f"in{suffix}")
    with Image.open(target) as image:
        assert (image.mode, notes) == ("CMYK", [])
        assert image.getpixel((0, 0)) == pytest.approx((255, 0, 255, 0), abs=2)
    target, notes = copy(tmp_path / f"in{suffix}", "out.png")
    assert "CMYK" in notes[0]
    assert read_image(target).array[0, 0] == pytest.approx([0, 255, 0], abs=2)


@pytest.mark.parametrize(("magic", "shape"), [("P5", (3, 4)), ("P6", (3, 4, 3))])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_netpbm_keeps_its_values_and_its_white(tmp_path, magic, shape, white):
    pixels = random_pixels(shape, "uint16") & white
    data = f"{magic}\n4 3\n{white}\n".encode() + pixels.astype(">u2").tobytes()
    (tmp_path / "in.pnm").write_bytes(data)
    np.testing.assert_array_equal(read_image(tmp_path / "in.pnm").array, pixels, strict=True)
    assert copy(tmp_path / "in.pnm")[0].read_bytes() == data


TIFFS = {
    "signed": ((9, 14), "int16", {}),
    "half floats": ((9, 14), "float16", {}),
    "doubles, big-endian": ((9, 14, 3), "float64", {"byteorder": ">", "photometric": "rgb"}),
    "alpha": ((9, 14, 4), "uint16", {"photometric": "rgb"}),
    "planar": ((3, 9, 14), "uint8", {"photometric": "rgb", "planarconfig": "separate"}),
    "seven samples": ((9, 14, 7), "float32", {"planarconfig": "contig", "photometric": 1}),
    "seven channels, saved without options": ((9, 14, 7), "float32", {}),
    "one channel axis": ((9, 14, 1), "uint8", {}),
    "tiled": ((40, 50), "uint8", {"tile": (16, 16), "compression": "lzw"}),
    "white is zero": ((9, 14), "uint16", {"photometric": "miniswhite"}),
    "stack": ((5, 9, 14), "uint16", {}),
    "stack of stacks": ((2, 5, 9, 14), "uint8", {}),
    "one header": ((5, 9, 14), "uint8", {"truncate": True}),
    "ImageJ": ((2, 5, 9, 14), "uint16", {"imagej": True, "metadata": {"axes": "TZYX"}}),
    "ImageJ, one header": ((5, 9, 14), "uint8", {"imagej": True, "truncate": True}),
    "OME": ((2, 5, 9, 14), "uint16", {"ome": True, "metadata": {"axes": "CZYX"}}),
    "big": ((5, 9, 14), "uint8", {"bigtiff": True}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_tiff_reopens_as_it_was(tmp_path, kind):
    shape, dtype, options = TIFFS[kind]
    tifffile.imwrite(tmp_path / "in.tif", random_pixels(shape, dtype), **options)
    assert {page.plane_shape for page in io.read_all(tmp_path / "in.tif")} <= {(9, 14), (40, 50)}
    target, notes = copy(tmp_path / "in.tif")
    with tifffile.TiffFile(tmp_path / "in.tif") as before, tifffile.TiffFile(target) as after:
        np.testing.assert_array_equal(after.asarray(), before.asarray(), strict=True)
        assert after.pages[0].photometric == before.pages[0].photometric
        if before.is_imagej or before.is_ome:
            assert after.series[0].axes == before.series[0].axes
    assert notes == []


def test_tiff_pages_keep_their_order_and_thumbnails_go(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as tiff:
        for side, reduced in (8, False), (2, True), (12, False), (8, False):
            tiff.write(random_pixels((side, side)), subfiletype=reduced, metadata=None)
    with tifffile.TiffFile(copy(tmp_path / "in.tif")[0]) as tiff:
        assert [page.shape[0] for page in tiff.pages] == [8, 12, 8]


def test_tiff_keeps_its_place_on_the_map(tmp_path):
    tags = [(33550, "d", 3, (0.5, 0.25, 0.0)), (315, "s", 0, "Zoë".encode())]
    tifffile.imwrite(tmp_path / "in.tif", random_pixels((8, 8)), extratags=tags, byteorder=">")
    with tifffile.TiffFile(copy(tmp_path / "in.tif")[0]) as tiff:
        assert [tiff.pages[0].tags[code].value for code in (33550, 315)] == [(0.5, 0.25, 0), "Zoë"]


def test_imagej_tint_is_not_a_palette(tmp_path):
    pixels, green = random_pixels((9, 14)), np.outer([0, 257, 0], range(256)).astype("u2")
    tifffile.imwrite(tmp_path / "in.tif", pixels, imagej=True, colormap=green)
    np.testing.assert_array_equal(read_image(tmp_path / "in.tif").array, pixels)
    with tifffile.TiffFile(copy(tmp_path / "in.tif")[0]) as tiff:
        np.testing.assert_array_equal(tiff.pages[0].colormap, green)


def test_tiff_codings_are_undone_for_other_formats(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 55, "u1"), photometric="miniswhite")
    assert read_image(copy(tmp_path / "a.tif", "a.png")[0]).array[0, 0] == 200
    half_red = np.full((5, 5, 4), (100, 0, 0, 128), "u1")
    tifffile.imwrite(tmp_path / "b.tif", half_red, photometric="rgb", extrasamples=["assocalpha"])
    assert list(with_alpha(read_image(copy(tmp_path / "b.tif", "b.png")[0]))[0, 0]) == [
        199,
        0,
        0,
        128,
    ]


@pytest.mark.parametrize(
    ("shape", "pages"),
    [
        ((9, 14), 1),
        ((9, 14, 1), 1),
        ((9, 14, 7), 1),
        ((9, 9, 30), 1),
        ((3, 9, 14), 3),
        ((30, 9, 9), 30),
        ((1, 9, 14), 1),
        ((2, 9, 14, 3), 2),
    ],
)
def test_arrays_keep_their_shape(tmp_path, shape, pages):
    array = random_pixels(shape, "float32")
    np.save(tmp_path / "in.npy", array.astype(">f4"))
    assert [page.plane_shape[0] for page in io.read_all(tmp_path / "in.npy")[0].frames()] == [
        9
    ] * pages
    np.testing.assert_array_equal(np.load(copy(tmp_path / "in.npy")[0]), array, strict=True)


@pytest.mark.parametrize(
    ("values", "dtype", "suffix", "expected"),
    [
        ([0, 32896, 65535], "uint16", ".bmp", [0, 128, 255]),
        ([0, 2048, 4095], "uint16", ".bmp", [0, 128, 255]),
        ([0, 0.2, 0.8], "float32", ".png", [0, 13107, 52428]),
        ([0, 51, 204], "float64", ".bmp", [0, 51, 204]),
        ([-2e-9, np.nan, 8e-9], "float32", ".png", [0, 0, 65535]),
        ([-1000, 0, 4000], "int16", ".bmp", [0, 51, 255]),
        ([0, 7, 1000], "int64", ".png", [0, 7, 1000]),
        ([10, 120, 130], "uint8", ".pbm", [False, False, True]),
    ],
)
def test_depth_is_converted_with_a_note(tmp_path, values, dtype, suffix, expected):
    notes = write(tmp_path / f"out{suffix}", io.Image(np.array([values], dtype)))
    assert read_image(tmp_path / f"out{suffix}").array.tolist() == [expected]
    assert len(notes) == 1
    assert dtype in notes[0]


@pytest.mark.parametrize("suffix", PLAIN_SUFFIXES)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "float32"])
def test_no_format_changes_a_picture_in_silence(tmp_path, suffix, dtype):
    def shown(page):
        white = np.iinfo(page.array.dtype).max if page.array.dtype.kind == "u" else 1
        colours = np.broadcast_to(np.atleast_3d(page.array), (8, 8, 3))
        return (
            np.dstack([colours, np.full((8, 8), white) if page.alpha is None else page.alpha])
            / white
        )

    white = np.iinfo(dtype).max if dtype.startswith("u") else 1
    for colour, opacity in [((0.8,), None), ((0.8,), 0.4), ((1, 0, 0.6), None), ((1, 0, 0.6), 0.4)]:
        pixels = np.full((8, 8, len(colour)), np.multiply(colour, white)).astype(dtype).squeeze()
        alpha = None if opacity is None else np.full((8, 8), opacity * white).astype(dtype)
        notes = write(tmp_path / f"out{suffix}", before := io.Image(pixels, alpha=alpha))
        after = read_image(tmp_path / f"out{suffix}")
        if suffix in (".npy", ".nii", ".nii.gz"):
            np.testing.assert_array_equal(after.array, with_alpha(before))
        elif not notes:
            np.testing.assert_allclose(shown(after), shown(before), atol=0.01)


def test_transparency_is_laid_on_white(tmp_path):
    notes = write(
        tmp_path / "out.bmp", io.Image(np.zeros((1, 2), "u1"), alpha=np.uint8([[255, 51]]))
    )
    assert read_image(tmp_path / "out.bmp").array.tolist() == [[0, 204]]
    assert "transparency" in notes[0]


def test_cutout_keeps_existing_transparency(tmp_path):
    photo = io.Image(random_pixels((1, 3, 3)), alpha=np.uint8([[255, 100, 255]]))
    write_cutout(tmp_path / "out.png", photo, np.array([[1, 1, 0]]), [1], soft=False)
    with Image.open(tmp_path / "out.png") as image:
        np.testing.assert_array_equal(
            image, np.dstack([photo.array * [[[1], [1], [0]]], [[255, 100, 0]]])
        )


@pytest.mark.parametrize(
    ("shapes", "name", "cause"),
    [
        ([(2, 4, 4, 3)], "out.png", "2 pages"),
        ([(4, 4, 5)], "out.jpg", "5 channels"),
        ([(1, 20000)], "out.webp", "20000 pixels"),
        ([(4, 4), (5, 5)], "out.npy", "different sizes"),
    ],
)
def test_what_cannot_be_converted_is_refused(tmp_path, shapes, name, cause):
    with pytest.raises(ValueError, match=cause):
        write(
            tmp_path / name,
            [io.Image(random_pixels(shape), "P" * (len(shape) > 3) + "YX") for shape in shapes],
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", PLAIN_SUFFIXES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_file_cut_short_is_refused(tmp_path, capfd, suffix, dtype):
    path = tmp_path / f"cut{suffix}"
    write(path, io.Image(random_pixels((40, 40, 3), dtype)))
    data = path.read_bytes()
    for length in (0, 3, 20, len(data) // 2, len(data) * 9 // 10):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"cut\.[\w.]+ .*(empty|damaged)"):
            io.read_all(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"compression": "zlib"}, {"truncate": True}]
)
def test_a_stack_cut_short_never_reads_as_a_shorter_stack(tmp_path, options):
    path = tmp_path / "cut.tif"
    tifffile.imwrite(path, random_pixels((6, 30, 30)), **options)
    data = path.read_bytes()
    for length in range(100, len(data) - 200, 150):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="cut short"):
            io.read_all(path)


def test_contents_decide_the_format_not_the_name(tmp_path):
    pixels = random_pixels((5, 6))
    Image.fromarray(pixels).save(tmp_path / "été 1.JPG", "PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "été 1.JPG").array, pixels)


def test_ambiguous_files_are_refused_with_the_cause(tmp_path):
    frames = [Image.new("L", (4, 4), grey) for grey in (0, 200)]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "b.tif", save_all=True, append_images=[Image.new("L", (5, 5))])
    tifffile.imwrite(tmp_path / "c.tif", random_pixels((5, 5, 3)), photometric="cielab")
    np.save(tmp_path / "d.npy", np.zeros((4, 4), complex))
    np.save(tmp_path / "e.npy", np.array([[{}]]), allow_pickle=True)
    causes = ["animation", "different sizes", "CIELAB", "complex128", "Python objects"]
    for path, cause in zip(sorted(tmp_path.iterdir()), causes, strict=True):
        with pytest.raises(ValueError, match=cause):
            read_image(path)


def test_a_phones_second_picture_is_not_an_animation(tmp_path):
    photo, preview = Image.new("RGB", (16, 8)), Image.new("RGB", (4, 2))
    photo.save(tmp_path / "in.jpg", "MPO", save_all=True, append_images=[preview])
    assert read_image(tmp_path / "in.jpg").plane_shape == (8, 16)


def test_the_pixel_limit_is_checked_from_the_header(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30000, 20000, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\1IDAT")
    with pytest.raises(ValueError, match="600,000,000 pixels, over the limit of 500,000,000"):
        io.read_all(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_the_limits_count_every_page_and_channel(tmp_path, monkeypatch, suffix):
    write(tmp_path / f"pages{suffix}", io.Image(random_pixels((3, 10, 10)), "PYX"))
    write(tmp_path / f"channels{suffix}", io.Image(random_pixels((10, 10, 9))))
    monkeypatch.setattr(_stored, "MAX_PIXELS", 200)
    with pytest.raises(ValueError, match="300 pixels"):
        io.read_all(tmp_path / f"pages{suffix}")
    with pytest.raises(ValueError, match="900 values"):
        io.read_all(tmp_path / f"channels{suffix}")
