"""Axes, spacing, no-data and place survive each command, as the field's own readers see them."""

import uuid
from pathlib import Path

import nibabel
import numpy as np
import ome_types
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import gridcrf
from commands import BALL, DISC, in_folder, noisy, rough, run, strokes_for, succeed  # noqa: F401
from gridcrf import io
from pictures import overlap

VOXEL = 2.5, 1, 1
TWO = np.stack([noisy(BALL), noisy(~BALL, seed=1)], axis=-1)
AFFINE = np.array([[0, -0.5, 0, 10], [0.5, 0, 0, -20], [0, 0, 1.25, 5], [0, 0, 0, 1]])


@pytest.fixture(params=["in memory", "in chunks"])
def either_way(request, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(io, "is_large", lambda path: path.suffix in (".tif", ".zarr"))
        monkeypatch.setattr("gridcrf.io._chunks.SIDE", 128)


def assert_close(found, expected):
    assert found.dtype == expected.dtype
    assert abs(found - expected.astype(float)).max() <= 1


def save_nifti(name, volume, affine=AFFINE, scaling=(1, 0)):
    image = nibabel.Nifti1Image(volume.T, affine)
    image.header.set_slope_inter(*scaling)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, name)


@pytest.mark.filterwarnings("error::DeprecationWarning:gridcrf")
def test_nifti_keeps_its_affine_and_scaling_in_every_output():
    save_nifti("in.nii.gz", noisy(BALL, "i2"), scaling=(0.5, -100))
    save_nifti("strokes.nii", strokes_for(BALL))
    save_nifti("map.nii.gz", np.stack([1 - rough(BALL), rough(BALL)]))
    succeed(
        "denoise in.nii.gz -o out/",
        "denoise in.nii.gz -o floats.nii --float --uncertainty std.nii",
        "segment in.nii.gz --scribbles strokes.nii --cutout cut.nii.gz",
        "refine in.nii.gz map.nii.gz -o refined.nii --save-probabilities shares.nii.gz",
    )
    names = "out/in.nii.gz floats.nii std.nii in_mask.nii.gz cut.nii.gz refined.nii shares.nii.gz"
    clean, floats, _, mask, cut, refined, shares = images = list(map(nibabel.load, names.split()))
    for image in images:
        np.testing.assert_allclose(image.affine, AFFINE)
        assert image.header.get_zooms()[:3] == (0.5, 0.5, 1.25)
        assert image.header.get_xyzt_units()[0] == "mm"
    values = np.float32(noisy(BALL, "i2") / 2 - 100)
    assert (clean.get_data_dtype(), clean.dataobj.slope, clean.dataobj.inter) == ("i2", 0.5, -100)
    np.testing.assert_array_equal(floats.get_fdata().T, gridcrf.denoise(values, spacing=VOXEL))
    np.testing.assert_allclose(clean.get_fdata(), floats.get_fdata(), atol=0.2501)
    assert overlap(mask.get_fdata().T == 1, BALL) > 0.9
    np.testing.assert_array_equal(cut.get_fdata().T, values * (mask.get_fdata().T == 1))
    assert overlap(refined.get_fdata().T == 1, BALL) > overlap(rough(BALL) > 0.5, BALL)
    np.testing.assert_array_equal(shares.get_fdata().argmax(axis=3), refined.get_fdata())


def test_partners_of_a_nifti_may_be_flipped_or_bare_arrays_in_either_order():
    save_nifti("in.nii", noisy(BALL))
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = BALL.shape[2] - 1
    save_nifti("flipped.nii", rough(BALL)[..., ::-1], AFFINE @ flip)
    np.save("xyz.npy", rough(BALL).T)
    np.save("kzyx.npy", np.stack([1 - rough(BALL), rough(BALL)])[None])
    expected = gridcrf.refine(rough(BALL), noisy(BALL), spacing=VOXEL).labels
    for name in "flipped.nii", "xyz.npy", "kzyx.npy":
        succeed(f"refine in.nii {name} -o out.npy --overwrite")
        np.testing.assert_array_equal(np.load("out.npy").T, expected)


def test_volumes_are_trained_on_and_predicted(capsys):
    for folder in "images", "labels":
        Path(folder).mkdir()
    for n in range(2):
        save_nifti(f"images/case{n}_0000.nii.gz", noisy(BALL, seed=n))
        save_nifti(f"labels/case{n}.nii.gz", BALL.astype("u1"))
    succeed("train images labels -o model.npz --max-samples 1500 --hold-out 0")
    assert tuple(gridcrf.load("model.npz").spacing) == (1.25, 0.5, 0.5)
    succeed("predict model.npz images -o out --objects table.csv")
    found = nibabel.load("out/case1_0000.nii.gz")
    assert overlap(found.get_fdata().T, BALL) > 0.95
    np.testing.assert_allclose(found.affine, AFFINE)
    assert Path("table.csv").read_text().count(",mm,") == 2
    Image.fromarray(noisy(DISC)).save("flat.png")
    assert run("predict model.npz flat.png -o flat_mask.png") == 1
    assert "volume" in capsys.readouterr().err


LUTS = list(np.uint8([[0, 1, 0], [1, 0, 1]])[..., None] * np.arange(256, dtype="u1"))
IMAGEJ = {"spacing": 0.5, "unit": "um", "finterval": 3.0, "mode": "composite", "Info": "a = b"}
CHANNELS = {"Ranges": (0.0, 200.0, 10.0, 250.0), "Labels": ["GFP", "mCherry"] * 16}


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_hyperstack_is_denoised_as_volumes_with_channels(either_way, truncate):
    frames = np.stack([TWO, TWO[::-1]])
    metadata = {"axes": "TZCYX", "LUTs": LUTS} | IMAGEJ | CHANNELS
    options = {"imagej": True, "resolution": (5, 5), "truncate": truncate}
    tifffile.imwrite("in.tif", np.moveaxis(frames, -1, 2), metadata=metadata, **options)
    succeed("denoise in.tif -o out.tif --sigma 10")
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.series[0].axes, tiff.pages[0].resolution) == ("TZCYX", (5, 5))
        assert tiff.imagej_metadata.items() >= (IMAGEJ | CHANNELS).items()
        np.testing.assert_array_equal(tiff.imagej_metadata["LUTs"], LUTS)
        expected = gridcrf.denoise(frames[1], 10, spacing=VOXEL, colour=False)
        assert_close(np.moveaxis(tiff.asarray()[1], 1, -1), expected)


def test_the_masks_of_a_two_channel_file_keep_its_pixel_size():
    metadata = {"axes": "CYX", "unit": "um", "Labels": ["GFP", "=mCherry"], "LUTs": LUTS}
    options = {"imagej": True, "resolution": (5, 4), "metadata": metadata}
    tifffile.imwrite("in.tif", np.moveaxis(TWO[4], -1, 0), **options)
    Image.fromarray(strokes_for(DISC)).save("strokes.png")
    np.save("map.npy", rough(DISC))
    succeed(
        "segment in.tif --scribbles strokes.png --cutout cut.tif --objects table.csv",
        "refine in.tif map.npy -o refined.tif --save-probabilities shares.tif",
        "train in.tif in_mask.tif -o model.npz --max-samples 500",
        "predict model.npz in.tif -o out/",
    )
    for name, axes in [("in_mask", "YX"), ("cut", "CYX"), ("shares", "CYX"), ("out/in", "YX")]:
        with tifffile.TiffFile(f"{name}.tif") as tiff:
            assert (tiff.series[0].axes, tiff.pages[0].resolution) == (axes, (5, 4))
            assert tiff.imagej_metadata["unit"] == "um"
            assert ("LUTs" in tiff.imagej_metadata) == (name == "cut")
    assert overlap(tifffile.imread("out/in.tif") == 1, DISC) > 0.95
    area = (tifffile.imread("in_mask.tif") == 1).sum() / 20
    assert f",{area:g}," in Path("table.csv").read_text()


def test_ome_xml_is_true_of_the_new_file(either_way):
    sizes = {
        "PhysicalSizeX": 0.2,
        "PhysicalSizeY": 0.2,
        "PhysicalSizeZ": 500,
        "PhysicalSizeZUnit": "nm",
    }
    channels = {"Name": ["DAPI", "Zoë"], "Color": [65535, 16711935]}
    metadata = {"axes": "CZYX", "Channel": channels} | sizes
    tifffile.imwrite("in.ome.tif", np.moveaxis(TWO, -1, 0), metadata=metadata)
    uuid = ome_types.from_tiff("in.ome.tif").uuid
    xml = tifffile.tiffcomment("in.ome.tif").replace(
        'PlaneCount="16"/>', f'PlaneCount="16"><UUID FileName="in.ome.tif">{uuid}</UUID></TiffData>'
    )
    tifffile.tiffcomment("in.ome.tif", xml.encode())
    np.save("map.npy", rough(BALL))
    succeed("denoise in.ome.tif -o out.tif --sigma 10", "refine in.ome.tif map.npy -o mask.tif")
    assert "in.ome.tif" in xml and "in.ome" not in tifffile.tiffcomment("out.tif")
    clean, mask = (ome_types.from_tiff(name, validate=True) for name in ("out.tif", "mask.tif"))
    assert clean.uuid != uuid
    assert [(c.name, int(c.color)) for c in clean.images[0].pixels.channels] == list(
        zip(*channels.values(), strict=True)
    )
    for pixels in clean.images[0].pixels, mask.images[0].pixels:
        assert (pixels.physical_size_z, pixels.physical_size_x) == pytest.approx((0.5, 0.2))
    assert (mask.images[0].pixels.size_c, mask.images[0].pixels.size_z) == (1, 8)
    assert_close(
        np.moveaxis(tifffile.imread("out.tif"), 0, -1),
        gridcrf.denoise(TWO, 10, spacing=VOXEL, colour=False),
    )
    assert overlap(tifffile.imread("mask.tif"), BALL) > 0.85


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_keeps_its_axes_scales_and_levels(either_way, version):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    steps = [[{"type": "scale", "scale": [1, 0.5, n / 5, n / 5]}] for n in (1, 2)]
    datasets = [{"path": f"s{n}", "coordinateTransformations": s} for n, s in enumerate(steps)]
    image = {"axes": axes, "datasets": datasets, "version": "0.4"}
    about = {"multiscales": [image], "omero": {"channels": [{"label": "a"}, {"label": "b"}]}}
    about = about if version == 2 else {"ome": about | {"version": "0.5"}}
    group = zarr.create_group("in.zarr", zarr_format=version, attributes=about)
    for n in 0, 1:
        group.create_array(
            f"s{n}", data=np.moveaxis(TWO, -1, 0)[..., :: n + 1, :: n + 1], fill_value=7
        )
    np.save("map.npy", rough(BALL))
    succeed("denoise in.zarr -o out.zarr --sigma 10", "refine in.zarr map.npy -o mask.zarr")
    clean, mask = (next(Reader(parse_url(name))()) for name in ("out.zarr", "mask.zarr"))
    for node in clean, mask:
        assert node.metadata["axes"] == axes
        assert node.metadata["coordinateTransformations"] == steps
        assert node.data[1].shape[1:] == (8, 20, 24)
    assert clean.metadata["channel_names"] == ["a", "b"]
    assert zarr.open("out.zarr/s0").fill_value == 7
    assert_close(
        np.moveaxis(clean.data[0].compute(), 0, -1),
        gridcrf.denoise(TWO, 10, spacing=VOXEL, colour=False),
    )
    assert overlap(mask.data[0][0].compute(), BALL) > 0.85
    succeed("refine in.zarr map.npy -o mask.zarr --overwrite")


def test_a_zarr_array_says_its_axes_and_its_fill_value(either_way):
    values = np.moveaxis(TWO[4], -1, 0).astype("f4")
    values[:, :5] = np.nan
    zarr.create_array("in.zarr", data=values, dimension_names=["band", "y", "x"], fill_value=np.nan)
    np.save("map.npy", rough(DISC))
    succeed("denoise in.zarr -o out.zarr", "refine in.zarr map.npy -o mask.zarr")
    clean, mask = zarr.open("out.zarr"), zarr.open("mask.zarr")
    assert (clean.metadata.dimension_names, mask.metadata.dimension_names) == (
        ("band", "y", "x"),
        ("y", "x"),
    )
    assert np.isnan(clean.fill_value)
    np.testing.assert_array_equal(np.isnan(clean), np.isnan(values))
    np.testing.assert_array_equal(mask[:] == mask.fill_value, np.isnan(values[0]))


PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
VOID = np.add(*np.indices(DISC.shape)) < 14


def save_map(name, bands, nodata):
    count, height, width = bands.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=bands.dtype, nodata=nodata, **PLACE
    ) as out:
        out.write(bands)
        out.update_tags(SENSOR="made up")
        out.set_band_description(1, "height")


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("f4", -9999), ("f4", np.nan), ("f4", None), ("u2", 0), ("u2", 65535)]
)
def test_no_data_stays_no_data_and_counts_for_nothing(either_way, dtype, nodata):
    code, values = np.nan if nodata is None else nodata, noisy(DISC, "u2").astype(dtype)
    save_map("in.tif", np.where(VOID, code, values).astype(dtype)[None], nodata)
    np.save("map.npy", rough(DISC))
    succeed("denoise in.tif -o out.tif", "refine in.tif map.npy -o mask.tif")
    with rasterio.open("out.tif") as clean, rasterio.open("mask.tif") as mask:
        for each in clean, mask:
            assert (each.crs, each.transform) == tuple(PLACE.values())
            np.testing.assert_array_equal(each.read_masks(1) == 0, VOID)
        assert (clean.tags()["SENSOR"], mask.tags().get("SENSOR")) == ("made up", None)
        assert (clean.descriptions, mask.descriptions) == (("height",), (None,))
        assert_close(clean.read(1)[~VOID], gridcrf.denoise(values, mask=VOID)[~VOID])
        assert overlap(mask.read(1) == 1, DISC) > 0.9


def test_segmenting_and_training_do_not_see_the_no_data_value():
    Image.fromarray(strokes_for(DISC)).save("strokes.png")
    results = []
    for nodata in -9999, 3e38:
        save_map("in.tif", np.where(VOID, nodata, noisy(DISC, "f4")).astype("f4")[None], nodata)
        succeed(
            "segment in.tif --scribbles strokes.png -o mask.tif --cutout cut.tif --overwrite",
            "train in.tif mask.tif -o model.npz --max-samples 500 --overwrite",
            "predict model.npz in.tif -o out.tif --save-probabilities shares.tif --overwrite",
        )
        assert gridcrf.load("model.npz").classes_.tolist() == [1, 2]
        for name in "mask", "cut", "out", "shares":
            with rasterio.open(f"{name}.tif") as each:
                assert (each.crs, each.transform) == tuple(PLACE.values())
                assert not each.read_masks(1)[VOID].any(), name
        results.append(tifffile.imread("shares.tif"))
    np.testing.assert_array_equal(*results)


def test_a_stack_without_axes_goes_page_by_page_unless_told(capsys):
    volume = noisy(BALL)
    tifffile.imwrite("in.tif", volume, metadata=None)
    np.save("in.npy", np.moveaxis(TWO, -1, 0))
    succeed("denoise in.tif -o pages.tif --sigma 10")
    assert "8 separate pages" in capsys.readouterr().err
    np.testing.assert_array_equal(tifffile.imread("pages.tif")[3], gridcrf.denoise(volume[3], 10))
    succeed(
        "denoise in.tif -o volume.tif --sigma 10 --spacing 5,2,2um",
        "denoise volume.tif -o again.tif --sigma 10 --pages",
        "denoise in.npy -o out.npy --sigma 10 --axes CZYX --spacing 5,2,2",
        "denoise volume.tif -o volume.nii --strength 0",
    )
    expected = gridcrf.denoise(volume, 10, spacing=VOXEL)
    np.testing.assert_array_equal(tifffile.imread("volume.tif"), expected)
    np.testing.assert_array_equal(tifffile.imread("again.tif")[3], gridcrf.denoise(expected[3], 10))
    assert io.read(Path("again.tif")).summary() == "48x40x8 volume at 2x2x5 µm"
    assert nibabel.load("volume.nii").header.get_zooms() == (2, 2, 5)
    both = gridcrf.denoise(TWO, 10, spacing=VOXEL, colour=False)
    np.testing.assert_array_equal(np.load("out.npy"), np.moveaxis(both, -1, 0))


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("--axes ZYX", 1, "has 2 axes"),
        ("--axes ZZX", 2, "each once"),
        ("--spacing 1,0,1", 2, "above 0"),
        ("--volume", 1, "single picture"),
    ],
)
def test_flags_that_cannot_be_true_are_refused(capsys, flags, code, cause):
    Image.fromarray(noisy(DISC)).save("in.png")
    assert run(f"denoise in.png -o out.png {flags}") == code
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("band", "is_alpha"),
    [
        (noisy(DISC, "u1", 5), False),
        (np.uint8(DISC) * 255, True),
        (np.uint8(rough(DISC) * 255), True),
        (np.uint8(np.add(*np.indices(DISC.shape)) * 2.7), True),
    ],
)
def test_a_fourth_band_is_alpha_only_if_it_looks_so(capsys, band, is_alpha):
    tifffile.imwrite("in.tif", np.dstack([*(noisy(DISC, "u1", n) for n in range(3)), band]))
    succeed("denoise in.tif -o out.tif")
    assert np.array_equal(tifffile.imread("out.tif")[..., 3], band) == is_alpha
    assert ("band 4 is alpha" in capsys.readouterr().err) == is_alpha


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 32), "compression": "zlib"},
        {"rowsperstrip": 7, "compression": "lzw", "planarconfig": "separate"},
        {"byteorder": ">"},
        {"metadata": None, "tile": (16, 16)},
    ],
)
def test_any_window_of_a_tiff_is_read_lazily(options, monkeypatch):
    shape = (2, 3, 50, 70) if "planarconfig" in options else (2, 50, 70, 3)
    stored = np.random.default_rng(0).integers(9999, size=shape, dtype="u2")
    tifffile.imwrite("in.tif", stored, photometric="rgb", **options)
    monkeypatch.setattr("gridcrf.io._chunks.SIDE", 32)
    lazy, whole = io.read("in.tif", lazy=True).array, io.read("in.tif").array
    assert lazy.npartitions > 4
    np.testing.assert_array_equal(whole, np.moveaxis(stored, stored.shape.index(3), -1))
    for window in np.s_[:, :, :, :], np.s_[1:, 1:33, 2:35, 1:], np.s_[:1, 2:3, 48:, 2:]:
        np.testing.assert_array_equal(lazy[window].compute(), whole[window], strict=True)


@pytest.mark.parametrize("by_alpha", [False, True])
def test_a_maps_internal_mask_or_transparency_is_no_data(either_way, by_alpha):
    values = np.stack([noisy(DISC, "u1", n) for n in range(3)])
    options = {"count": 3 + by_alpha, "dtype": "uint8", "photometric": "rgb", **PLACE}
    with rasterio.open("in.tif", "w", "GTiff", 48, 40, **options) as out:
        out.write(values * ~VOID, [1, 2, 3])
        if by_alpha:
            out.write(np.uint8(~VOID) * 255, 4)
            out.colorinterp = [*out.colorinterp[:3], rasterio.enums.ColorInterp.alpha]
        else:
            out.write_mask(~VOID)
    np.save("map.npy", rough(DISC))
    succeed("denoise in.tif -o out.tif --sigma 10", "refine in.tif map.npy -o masks/")
    with rasterio.open("out.tif") as clean, rasterio.open("masks/in.tif") as mask:
        for each in clean, mask:
            np.testing.assert_array_equal(each.dataset_mask() == 0, VOID)
        expected = gridcrf.denoise(np.moveaxis(values, 0, -1), 10, mask=VOID) * ~VOID[..., None]
        assert_close(np.moveaxis(clean.read([1, 2, 3]), 0, -1), expected)


def test_what_a_format_cannot_hold_is_named(either_way, capsys):
    save_map("in.tif", noisy(DISC)[None], 0)
    succeed("denoise in.tif -o out.zarr", "denoise in.tif -o out.npy")
    said = capsys.readouterr().err
    assert (said.count("no georeference"), said.count("no mark for no data")) == (2, 1)
    group = zarr.create_group("in.zarr")
    group.create_array("height", data=noisy(DISC), dimension_names=["y", "x"])
    group.create_array("y", data=np.arange(40))
    succeed("denoise in.zarr/height -o height.zarr")
    assert "coordinate arrays were not copied" in capsys.readouterr().err
    group.attrs["ome"] = {"multiscales": [{"axes": ["y", "x"], "datasets": [{"path": "height"}]}]}
    group.create_group("labels")
    succeed("denoise in.zarr -o image.zarr")
    assert "labels were not copied" in capsys.readouterr().err


def test_a_reference_scores_only_pixels_with_data(capsys):
    clean, values = np.uint8(60 + 120 * DISC), noisy(DISC, "u1")
    save_map("in.tif", (values * (np.arange(40) >= 9)[:, None])[None], 0)
    tifffile.imwrite("clean.tif", clean)
    succeed("denoise in.tif -o out.tif --reference clean.tif")
    pair = values[9:], clean[9:]
    expected = peak_signal_noise_ratio(*pair), structural_similarity(*pair)
    assert "(input: {:.2f} dB, {:.4f})".format(*expected) in capsys.readouterr().out


@pytest.mark.parametrize("is_complete", [True, False])
def test_a_file_of_an_ome_set_stands_for_its_own_planes(either_way, capsys, is_complete):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 0.5}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}} | sizes
    tifffile.imwrite("all.ome.tif", np.moveaxis(TWO, -1, 0), metadata=metadata)
    document, ids = (
        ome_types.from_tiff("all.ome.tif"),
        [uuid.UUID(int=c).urn for c in range(2)],
    )
    document.images[0].pixels.tiff_data_blocks = [
        {"first_c": c, "plane_count": 8, "uuid": {"value": ids[c], "file_name": f"c{c}.ome.tif"}}
        for c in range(2)
    ]
    for c in range(not is_complete, 2):
        document.uuid = ids[c]
        tifffile.imwrite(f"c{c}.ome.tif", TWO[..., c], description=document.to_xml(), metadata=None)
    succeed("denoise c1.ome.tif -o out.tif --sigma 10")
    assert "one file of an OME set" in capsys.readouterr().err
    pixels = ome_types.from_tiff("out.tif", validate=True).images[0].pixels
    assert [each.name for each in pixels.channels] == ["GFP"]
    assert_close(tifffile.imread("out.tif"), gridcrf.denoise(TWO[..., 1], 10, spacing=VOXEL))


@pytest.mark.parametrize("shape", [(48, 40), (48, 40, 1), (48, 40, 1, 2)])
def test_the_mask_of_a_flat_nifti_has_its_shape_and_its_cut_out_reaches_zero(shape):
    values = np.resize(noisy(DISC, "u1"), shape[::-1])
    save_nifti("in.nii", values, scaling=(2, 100))
    save_nifti("strokes.nii", strokes_for(DISC))
    succeed("segment in.nii --scribbles strokes.nii --cutout cut.nii")
    mask, cut = (nibabel.load(name).get_fdata().T for name in ("in_mask.nii", "cut.nii"))
    assert mask.shape == values.shape
    np.testing.assert_array_equal(cut, (values * 2.0 + 100) * (mask == 1))


@pytest.mark.parametrize(
    ("shape", "options", "summary"),
    [
        ((5, 40, 48, 2), {}, "5 pages, 48x40, 2 channels"),
        ((1, 40, 48, 5), {}, "48x40, 5 channels"),
        ((5, 40, 48, 2), {"metadata": {"axes": "ZYXC"}}, "48x40x5 volume, 2 channels"),
    ],
)
def test_channels_that_tifffile_stored_as_columns_are_channels(shape, options, summary):
    values = np.random.default_rng(0).integers(255, size=shape, dtype="u1")
    tifffile.imwrite("in.tif", values, **options)
    assert io.read(Path("in.tif")).summary() == summary
    succeed("denoise in.tif -o out.tif --strength 0")
    with tifffile.TiffFile("out.tif") as tiff:
        assert not tiff.is_imagej  # ImageJ opens no pixels of two samples.
        np.testing.assert_array_equal(tiff.asarray(), values.squeeze())


def test_pages_that_tifffile_called_channels_can_be_the_mask_of_a_volume():
    save_nifti("in.nii", noisy(BALL))
    tifffile.imwrite("rough.tif", BALL.astype("u1"), imagej=True)
    succeed("refine in.nii rough.tif -o out.nii --strength 0")
    np.testing.assert_array_equal(nibabel.load("out.nii").get_fdata().T, BALL)


def test_a_stack_that_tifffile_called_channels_gets_a_note(capsys):
    tifffile.imwrite("in.tif", noisy(BALL), imagej=True)
    succeed("denoise in.tif -o out.tif --strength 0")
    assert "its 8 pages are channels; see --volume" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
@pytest.mark.parametrize(
    ("count", "dtype", "nodata"), [(3, "u1", 0), (1, "f4", None), (5, "i2", -9999), (5, "u2", None)]
)
def test_gdal_sees_only_the_object_in_the_cut_out_of_a_map(count, dtype, nodata):
    save_map("in.tif", np.stack([noisy(DISC, dtype, n) for n in range(count)]), nodata)
    Image.fromarray(strokes_for(DISC)).save("strokes.png")
    succeed("segment in.tif --scribbles strokes.png -o in_mask.tif --cutout cut.tif")
    with rasterio.open("cut.tif") as cut, rasterio.open("in_mask.tif") as mask:
        np.testing.assert_array_equal(cut.read_masks(1) > 0, mask.read(1) == 1)


def test_the_fourth_axis_of_a_nifti_is_time_unless_told(capsys):
    save_nifti("in.nii", np.moveaxis(TWO, -1, 0))
    save_nifti("map.nii", rough(BALL))
    assert run("refine in.nii map.nii -o out.nii") == 1
    assert "--axes XYZC" in capsys.readouterr().err
    succeed("refine in.nii map.nii -o out.nii --axes XYZC")
    assert nibabel.load("out.nii").shape == BALL.T.shape


@pytest.mark.parametrize("fault", ["names another file", "is malformed"])
def test_a_file_gives_its_own_pixels_whatever_its_ome_xml_says(fault):
    tifffile.imwrite("other.ome.tif", TWO[..., 0], metadata={"axes": "ZYX"})
    document = ome_types.from_tiff("other.ome.tif")
    file = {"value": document.uuid, "file_name": "other.ome.tif"}
    document.images[0].pixels.tiff_data_blocks = [{"plane_count": 8, "uuid": file}]
    document.uuid = None
    xml = document.to_xml().replace("</Image>", "" if fault == "is malformed" else "</Image>")
    tifffile.imwrite("in.tif", TWO[..., 1], description=xml, metadata=None)
    np.testing.assert_array_equal(io.read(Path("in.tif")).array, TWO[..., 1])
