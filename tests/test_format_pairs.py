"""Each format is taken to each other one, and checked in its field's own reader."""

import itertools
from pathlib import Path

import nibabel
import numpy as np
import ome_types
import pytest
import rasterio
import rasterio.warp
import tifffile
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin

from commands import in_folder  # noqa: F401
from gridcrf import io
from gridcrf_apps._terminal import collecting_notes


def convert(source, target):
    """As a script would write a result. Returns what was said about it."""
    image = io.read(source)
    with collecting_notes() as notes:
        io.write(target, image.array.copy(), like=image)
    return " ".join(notes)


# Time series of volumes with channels, as microscopes and scanners make them.

MOVIE = np.random.default_rng(0).integers(999, size=(2, 3, 2, 10, 12), dtype="u2")  # TZCYX
SIZES, ORIGIN, INTERVAL, NAMES = (2, 0.25, 0.5), (6, 10, 20), 30, ["DAPI", "Zoë"]  # z, y, x in µm


def save_volume(name):
    if name == "ome.tif":
        said = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", SIZES, strict=True)}
        said |= {"TimeIncrement": 0.5, "TimeIncrementUnit": "min", "Channel": {"Name": NAMES}}
        said["Plane"] = {f"Position{a}": [at] * 12 for a, at in zip("ZYX", ORIGIN, strict=True)}
        said["Plane"] |= {f"Position{axis}Unit": ["µm"] * 12 for axis in "ZYX"}
        tifffile.imwrite(f"in.{name}", MOVIE, metadata={"axes": "TZCYX"} | said)
    elif name == "tif":
        said = {"axes": "TZCYX", "spacing": 2, "unit": "um", "finterval": 30, "Labels": NAMES * 6}
        said |= {"zorigin": -3, "yorigin": -40, "xorigin": -40}
        tifffile.imwrite("in.tif", MOVIE, imagej=True, resolution=(2, 4), metadata=said)
    elif name == "ome.zarr":
        axes = [
            {"name": "t", "type": "time", "unit": "millisecond"},
            {"name": "c", "type": "channel"},
        ]
        axes += [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
        steps = [{"type": "scale", "scale": [30_000, 1, *SIZES]}]
        steps += [{"type": "translation", "translation": [0, 0, *ORIGIN]}]
        image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
        channels = {"channels": [{"label": label} for label in NAMES]}
        about = {"ome": {"version": "0.5", "multiscales": [image], "omero": channels}}
        zarr.create_group("in.ome.zarr", attributes=about).create_array(
            "0", data=MOVIE.swapaxes(1, 2)
        )
    else:
        affine = nibabel.affines.from_matvec(np.diag(SIZES[::-1]), ORIGIN[::-1])
        volume = nibabel.Nifti1Image(MOVIE.transpose(4, 3, 1, 0, 2), affine)
        volume.header.set_xyzt_units("micron", "sec")
        volume.header["pixdim"][4] = INTERVAL
        nibabel.save(volume, f"in.{name}")


def in_own_reader(path):
    """The TZCYX values, the sizes and the origin in µm, the seconds and the channels' names."""
    if path.endswith("ome.tif"):
        pixels = ome_types.from_tiff(path, validate=True).images[0].pixels
        sizes = [getattr(pixels, f"physical_size_{axis}") for axis in "zyx"]
        origin = [getattr(pixels.planes[0], f"position_{axis}") for axis in "zyx"]
        assert pixels.physical_size_x_unit.value == pixels.planes[0].position_x_unit.value == "µm"
        seconds = pixels.time_increment * {"s": 1, "min": 60}[pixels.time_increment_unit.value]
        with tifffile.TiffFile(path) as tiff:
            values = tiff.asarray().transpose([tiff.series[0].axes.index(a) for a in "TZCYX"])
        return values, sizes, origin, seconds, [channel.name for channel in pixels.channels]
    if path.endswith("tif"):
        with tifffile.TiffFile(path) as tiff:
            if tiff.is_ome:
                return in_own_reader(str(Path(path).rename("renamed.ome.tif")))
            said, (across, down) = tiff.imagej_metadata, tiff.pages[0].resolution
            assert (said["unit"], tiff.series[0].axes) == ("um", "TZCYX")
            sizes = said["spacing"], 1 / down, 1 / across
            origin = [-said[f"{a}origin"] * size for a, size in zip("zyx", sizes, strict=True)]
            return (
                tiff.asarray(),
                sizes,
                origin,
                said["finterval"],
                said.get("Labels", [None] * 2)[:2],
            )
    if path.endswith("zarr"):
        node = next(Reader(parse_url(path))())
        time, _, *space = node.metadata["axes"]
        assert {axis["unit"] for axis in space} == {"micrometer"}
        scale, shift = node.metadata["coordinateTransformations"][0]
        seconds = scale["scale"][0] * {"second": 1, "millisecond": 1e-3}[time["unit"]]
        names = node.metadata.get("channel_names", [None] * 2)
        return (
            node.data[0].compute().swapaxes(1, 2),
            scale["scale"][2:],
            shift["translation"][2:],
            seconds,
            names,
        )
    volume = nibabel.load(path)
    assert volume.header.get_xyzt_units() == ("micron", "sec")
    *sizes, seconds, _ = volume.header.get_zooms()
    values = np.asarray(volume.dataobj).transpose(3, 2, 4, 1, 0)
    return values, sizes[::-1], volume.affine[2::-1, 3], seconds, [None] * 2


VOLUMES = "ome.tif", "tif", "ome.zarr", "nii.gz"


@pytest.mark.parametrize(("source", "target"), list(itertools.product(VOLUMES, repeat=2)))
def test_a_movie_keeps_its_place_its_pace_and_its_channels(source, target):
    save_volume(source)
    image = io.read(f"in.{source}")
    assert (image.axes, image.spacing, image.unit) == ("TZYXC", SIZES, "µm")
    said = convert(f"in.{source}", f"out.{target}")
    assert io.read(f"out.{target}").spacing == SIZES
    values, sizes, origin, seconds, names = in_own_reader(f"out.{target}")
    np.testing.assert_array_equal(values, MOVIE, strict=True)
    np.testing.assert_allclose([*sizes, *origin, seconds], [*SIZES, *ORIGIN, INTERVAL])
    assert names == ([None] * 2 if "nii.gz" in (source, target) else NAMES)
    assert ("no channel names" in said) == (target == "nii.gz" != source)


def test_channels_keep_their_colours():
    said = {"axes": "TZCYX", "Channel": {"Color": [65535, -16711681]}}  # Blue and magenta.
    tifffile.imwrite("in.ome.tif", MOVIE, metadata=said)
    for source, target in itertools.pairwise(["in.ome.tif", "a.ome.zarr", "b.tif", "c.ome.tif"]):
        convert(source, target)
    omero = zarr.open_group("a.ome.zarr").attrs["ome"]["omero"]
    assert [channel["color"] for channel in omero["channels"]] == ["0000FF", "FF00FF"]
    channels = ome_types.from_tiff("c.ome.tif").images[0].pixels.channels
    assert [channel.color.as_rgb_tuple() for channel in channels] == [(0, 0, 255), (255, 0, 255)]


@pytest.mark.parametrize("between", ["tif", "ome.tif", "zarr", "ome.zarr"])
@pytest.mark.parametrize("dtype", ["int16", "int64", "float16"])
def test_an_oblique_scan_comes_back_with_its_affine(between, dtype):
    affine = np.array([[0, -0.6, 0.8, 9], [0.5, 0, 0, -2], [0, 0.8, 0.6, 5], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(MOVIE[0, :, 0].T, affine), "in.nii")
    io.write(f"a.{between}", io.read("in.nii").astype(dtype))
    convert(f"a.{between}", "out.nii")
    np.testing.assert_allclose(nibabel.load("out.nii").affine, affine, atol=1e-6)
    np.testing.assert_array_equal(nibabel.load("out.nii").get_fdata().T, MOVIE[0, :, 0])


# Maps.

PHOTO = np.random.default_rng(0).integers(100, 110, (16, 24, 3), dtype="u1")
DRIVERS = {"tif": "GTiff", "png": "PNG", "jpg": "JPEG"}
PLACES = [
    ("EPSG:2263", rasterio.Affine(10, 0, 1e6, 0, -10, 2e5)),
    ("EPSG:4326", rasterio.Affine(0.01, 0.002, 5, 0.002, -0.01, 50)),
    ("+proj=laea +lat_0=12 +lon_0=34 +datum=WGS84", rasterio.Affine(5, 0, 70, 0, -5, 90)),
]


def save_map(name, crs, transform, values=PHOTO, **options):
    height, width, count = values.shape
    driver = DRIVERS[name.split(".")[-1]]
    with rasterio.open(
        name, "w", driver, width, height, count, crs, transform, values.dtype, **options
    ) as out:
        out.write(np.moveaxis(values, -1, 0))


@pytest.mark.parametrize(("crs", "transform"), PLACES)
@pytest.mark.parametrize("source", DRIVERS)
@pytest.mark.parametrize("targets", ["tif", "png", "jpg", "ome.tif", "zarr tif"])
def test_gdal_puts_a_map_where_it_was(crs, transform, source, targets):
    save_map(name := f"in.{source}", crs, transform)
    for target in targets.split():
        convert(name, name := f"out.{target}")
    with rasterio.open(name) as found:
        assert found.transform.almost_equals(transform, 1e-9)
        point = transform * (3, 4)
        expected, place = (rasterio.warp.transform(c, 4326, *zip(point)) for c in (crs, found.crs))
        np.testing.assert_allclose(place, expected, atol=1e-8)


@pytest.mark.parametrize(
    "projection",
    [
        "merc +lat_ts=30 +lon_0=5",
        "aea +lat_0=23 +lat_1=29 +lat_2=45 +lon_0=-96",
        "lcc +lat_0=40 +lat_1=41 +lat_2=43 +lon_0=-74 +x_0=300000 +units=us-ft",
        "lcc +lat_0=40 +lat_1=40 +lon_0=3 +k_0=0.99",
        "stere +lat_0=-90 +lat_ts=-65 +lon_0=20",
        "tmerc +lon_0=11 +k=0.9 +y_0=100",
        "sinu +R=6371007",
        "utm +zone=33 +a=6378000 +rf=299",
    ],
)
def test_a_projection_with_no_epsg_code_is_read_as_gdal_reads_it(projection):
    earth = "" if "+R" in projection or "+a=" in projection else " +datum=WGS84"
    save_map("in.tif", f"+proj={projection}{earth}", PLACES[0][1])
    with rasterio.open("in.tif") as file:
        systems = file.crs, io.read("in.tif").transform.crs
    expected, found = (rasterio.warp.transform(crs, 4326, [1e6], [2e6]) for crs in systems)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_world_file_alone_and_pixels_that_are_points():
    Image.fromarray(PHOTO).save("in.png")
    Path("in.pgw").write_text("2\n0\n0\n-2\n101\n499\n")
    save_map("point.tif", *PLACES[0])
    with rasterio.open("point.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    for name in "in.png", "point.tif":
        with rasterio.open(name) as expected:
            np.testing.assert_allclose(io.read(name).transform.to_world((3, 5)), expected.xy(3, 5))
    assert io.default_suffix("in.png", mask=True) == ".tif"


@pytest.mark.parametrize(
    ("crs", "corner", "size", "metres"),
    [
        (2263, (1e6, 2e5), 10, (3.048, 3.048)),  # US feet.
        (3857, (1.2e6, 8399738), 10, (5.004, 5.013)),  # Web Mercator at 60 degrees north.
        (4326, (5, 60), 1e-4, (11.141, 5.580)),
        (32633, (5e5, 4e6), 10, (10.004, 10.004)),
    ],
)
def test_a_pixel_is_measured_on_the_ground(crs, corner, size, metres):
    save_map("in.tif", f"EPSG:{crs}", rasterio.Affine(size, 0, corner[0], 0, -size, corner[1]))
    assert io.read("in.tif").ground_spacing() == (pytest.approx(metres, abs=0.001), "m")


@pytest.mark.parametrize("source", ["gdal.tif", "imagej.tif", "cf.zarr"])
@pytest.mark.parametrize("target", ["tif", "ome.tif", "zarr", "nii", "npy"])
def test_calibrated_values_stay_what_they_measure(source, target):
    stored = MOVIE[0, 0, 0]
    save_map("gdal.tif", *PLACES[0], stored[..., None])
    with rasterio.open("gdal.tif", "r+") as file:
        file.scales, file.offsets = [0.5], [-100]
    tifffile.imwrite("imagej.tif", stored, imagej=True, metadata={"cf": 0, "c0": -100, "c1": 0.5})
    zarr.create_array("cf.zarr", data=stored, attributes={"scale_factor": 0.5, "add_offset": -100})
    convert(source, f"out.{target}")
    io.write(f"cut.{target}", io.read(source).anonymous())
    for name in "out", "cut":
        np.testing.assert_array_equal(io.read(f"{name}.{target}").calibrated(), stored / 2 - 100)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_pyramid_is_made_again_in_each_format(lazy):
    values = np.random.default_rng(0).integers(999, size=(70, 90, 1), dtype="u2")
    save_map("in.tif", *PLACES[0], values)
    with rasterio.open("in.tif", "r+") as file:
        file.build_overviews([2, 4])
    for source, target in ("in.tif", "a.tif"), ("a.tif", "b.ome.zarr"), ("b.ome.zarr", "c.ome.tif"):
        io.write(target, io.read(source, lazy=lazy))
    with rasterio.open("a.tif") as file:
        assert file.overviews(1) == [2, 4]
    halved = values.reshape(35, 2, 45, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(next(Reader(parse_url("b.ome.zarr"))()).data[1], halved, atol=0.5)
    np.testing.assert_allclose(tifffile.imread("c.ome.tif", level=1), halved, atol=0.5)
    assert tifffile.imread("c.ome.tif", level=2).shape == (18, 23)


# Photos.

PHOTOS = "jpg", "png", "tif", "webp", "avif", "heic"
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rights>Secret rights</rights></x:xmpmeta>'
IPTC = b"\x1c\x02\x78\x00\x0eSecret caption"


def with_heic(*suffixes):
    if "heic" in suffixes:
        pytest.importorskip("pillow_heif").register_heif_opener()


def save_photo(name):
    exif = Image.Exif()
    exif[0x013B] = "Secret Zoë".encode()
    exif[0x8769] = {0x9003: "2020:01:02 10:00:00", 0xA431: "Secret serial"}
    exif[0x8825] = {1: "N", 2: (48.0, 51.0, 0.0)}
    options = {"exif": exif.tobytes(), "icc_profile": SRGB, "xmp": XMP}
    if name.endswith("png"):
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", XMP.decode())
    if name.endswith("tif"):
        exif[700] = XMP
        options["exif"] = exif.tobytes()
    Image.fromarray(PHOTO).save(name, **options)
    if name.endswith("tif"):  # Pillow's TIFF writer keeps only ASCII.
        Path(name).write_bytes(Path(name).read_bytes().replace(b"Zo??", "Zoë".encode()))


@pytest.mark.parametrize(("source", "target"), list(itertools.product(PHOTOS, repeat=2)))
def test_a_photo_keeps_its_metadata_and_what_is_derived_keeps_none(source, target):
    with_heic(source, target)
    save_photo(f"in.{source}")
    assert convert(f"in.{source}", f"out.{target}") == ""
    with Image.open(f"out.{target}") as found:
        exif = found.getexif()
        assert (found.info["icc_profile"], found.info["xmp"]) == (SRGB, XMP)
        assert exif[0x013B].encode("latin-1").decode() == "Secret Zoë"
        assert exif.get_ifd(0x8769)[0x9003] == "2020:01:02 10:00:00"
        assert exif.get_ifd(0x8825)[2] == (48, 51, 0)
        assert abs(np.asarray(found, float) - PHOTO).mean() < 4
    image = io.read(f"in.{source}")
    io.write(f"cut.{target}", image.anonymous())
    io.write(f"shares.{target}", PHOTO[..., 0], like=image)
    for name in "cut", "shares":
        assert b"Secret" not in Path(f"{name}.{target}").read_bytes()
    assert io.read(f"cut.{target}").metadata.icc == SRGB


@pytest.mark.parametrize("route", ["jpg", "tif", "png jpg", "png tif jpg"])
def test_iptc_and_text_cross_formats(route):
    text = PngImagePlugin.PngInfo()
    text.add_text("Copyright", "All rights reserved")
    text.add_text("parameters", "seed 7")
    Image.fromarray(PHOTO).save("in.png", pnginfo=text)
    image = io.read("in.png")
    io.write(
        name := "0.png", io.Image(PHOTO, metadata=io.Metadata(iptc=IPTC, text=image.metadata.text))
    )
    for number, suffix in enumerate(route.split(), start=1):
        source, name = name, f"{number}.{suffix}"
        assert convert(source, name) == ""
    with Image.open(name) as found:
        assert IptcImagePlugin.getiptcinfo(found)[2, 120] == b"Secret caption"
        assert found.getexif()[0x8298] == "All rights reserved"
        assert found.getexif().get_ifd(0x8769)[0x9286].endswith(b"parameters: seed 7")
    assert "holds no IPTC" in convert(name, "out.webp")


@pytest.mark.parametrize("order", "<>")
def test_a_vendors_tags_stay_in_a_tiff_and_give_the_pixel_size(order):
    tags = [(34682, "s", 0, "[Scan]\r\nPixelWidth=2.5e-009\r\n"), (65001, "H", 3, (1, 2, 300))]
    tifffile.imwrite("in.tif", PHOTO[..., 0], metadata=None, extratags=tags, byteorder=order)
    assert (io.read("in.tif").spacing, io.read("in.tif").unit) == ((2.5, 2.5), "nm")
    assert convert("in.tif", "out.tif") == ""
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.fei_metadata["Scan"]["PixelWidth"] == 2.5e-9
        assert tiff.pages[0].tags[65001].value == (1, 2, 300)
    assert "vendor tags were not copied" in convert("in.tif", "out.png")
    io.write_mask("mask.tif", PHOTO[..., 0] > 104, like=io.read("in.tif"))
    assert b"Scan" not in Path("mask.tif").read_bytes()
    assert io.read("mask.tif").spacing == (2.5, 2.5)


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_phones_rotation_is_applied_once(suffix):
    with_heic(suffix)
    exif, ramp = Image.Exif(), np.dstack([np.mgrid[:32, :48][1] * 5] * 3).astype("u1")
    exif[0x0112] = 6
    Image.fromarray(ramp).save(f"in.{suffix}", exif=exif.tobytes(), quality=95)
    convert(f"in.{suffix}", f"out.{suffix}")
    for name in "in", "out":
        np.testing.assert_allclose(io.read(f"{name}.{suffix}").array, np.rot90(ramp, -1), atol=6)


def test_a_deep_heic_or_avif_keeps_its_depth():
    with_heic("heic")
    import imagecodecs

    ramp = np.dstack([np.mgrid[:32, :64][1] * 16 + 3] * 3).astype("u2")
    Path("in.avif").write_bytes(imagecodecs.avif_encode(ramp, level=100, bitspersample=10))
    np.testing.assert_allclose(io.read("in.avif").array, ramp / 1023 * 65535, atol=70)
    convert("in.avif", "out.heic")
    np.testing.assert_allclose(io.read("out.heic").array, ramp / 1023 * 65535, atol=400)


def test_a_raw_file_is_developed_to_a_16_bit_tiff():
    pytest.importorskip("rawpy")
    mosaic = np.tile(np.uint16([[2000, 1000], [1000, 500]]), (32, 40))
    tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50706, "B", 4, (1, 4, 0, 0))]
    tags += [(50717, "H", 1, 4000), (271, "s", 0, "Maker"), (272, "s", 0, "Model")]
    tags += [(50728, 5, 3, (2, 1, 1, 1, 1, 2))]  # It is grey under this white balance.
    tifffile.imwrite("in.dng", mosaic, photometric="cfa", extratags=tags, metadata=None)
    assert io.default_suffix("in.dng") == ".tif"
    convert("in.dng", "out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.pages[0].tags["Make"].value, tiff.pages[0].iccprofile[16:19]) == (
            "Maker",
            b"RGB",
        )
        developed = tiff.asarray()
    assert (developed.shape, developed.dtype) == ((64, 80, 3), np.uint16)
    assert np.ptp(developed[32, 40]) < 0.02 * developed[32, 40].mean()
