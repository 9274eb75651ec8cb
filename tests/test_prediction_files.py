"""A prediction or a mask lands on its image, and means the same in every file of a job."""

import csv
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import rasterio.warp
import tifffile
from PIL import Image
from scipy import ndimage

from commands import in_folder, run, succeed  # noqa: F401
from gridcrf import io
from gridcrf_apps import sample_path
from pictures import overlap

ROWS, COLUMNS = np.mgrid[:60, :80]
DISC = np.hypot(ROWS - 22, COLUMNS - 25) < 12
SMOOTH = ndimage.gaussian_filter(DISC * np.float32(1), 3)
PICTURE = np.random.default_rng(0).normal(60 + 120 * DISC, 8).astype("u1")
PLAIN = io.Image(PICTURE)
UTM = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)


def save(name, array):
    if name.endswith(".npy"):
        np.save(name, array)
    elif name.endswith(".tif"):
        tifffile.imwrite(name, array)
    else:
        Image.fromarray(array).save(name)
    return name


def save_map(name, plane, transform, crs="EPSG:32633"):
    with rasterio.open(
        name, "w", "GTiff", *plane.shape[::-1], 1, crs, transform, plane.dtype
    ) as out:
        out.write(plane, 1)


def read_lazily(path, image_path):
    found = io.read_prediction(path, io.read(image_path, lazy=True))
    assert not isinstance(found.values, np.ndarray)
    return found, found.values.compute()


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("gridcrf.io._chunks.SIDE", 16)


# Where it lies.

SCANNER = np.array([[-0.5, 0, 0, 40], [0, 0.5, 0, -9], [0, 0, 2, 7], [0, 0, 0, 1]])


def ramp_at(affine, shape):
    """A linear function of the world's coordinates, which interpolation reproduces exactly."""
    world = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return np.float32(0.3 + world @ (0.004, 0.01, 0.007))


@pytest.mark.parametrize(
    ("steps", "start", "shape"),
    [
        ([[-2, 0, 0], [0, 2, 0], [0, 0, 1]], (24, -1, 0), (14, 12, 8)),
        ([[0, 1, 0], [0, 0, -1], [1, 0, 0]], (0, 19, 0), (8, 24, 20)),
        ([[1.5, -0.4, 0], [0.4, 1.5, 0], [0, 0, 1.5]], (-4, -12, -1), (30, 30, 8)),
    ],
    ids=["coarser and mirrored", "axes in another order", "oblique"],
)
def test_a_nifti_map_is_placed_through_both_affines(steps, start, shape):
    affine = SCANNER @ nibabel.affines.from_matvec(np.array(steps, float), start)
    nibabel.save(nibabel.Nifti1Image(np.zeros((24, 20, 8), "i2"), SCANNER), "in.nii")
    ramp = ramp_at(affine, shape)
    nibabel.save(nibabel.Nifti1Image(np.stack([1 - ramp, ramp], -1), affine), "map.nii")
    found = io.read_prediction("map.nii", io.read("in.nii"))
    assert found.covered is None
    np.testing.assert_allclose(found.values[..., 1].T, ramp_at(SCANNER, (24, 20, 8)), atol=1e-5)


@pytest.mark.parametrize("placeholder", [np.eye(4), np.diag([-1.0, -1, 1, 1])])
def test_a_mask_saved_without_an_affine_goes_voxel_by_voxel(placeholder):
    labels = np.random.default_rng(0).integers(3, size=(6, 5, 4), dtype="u1")
    nibabel.save(nibabel.Nifti1Image(labels, SCANNER), "in.nii")
    nibabel.save(nibabel.Nifti1Image(labels, placeholder), "mask.nii")
    np.testing.assert_array_equal(io.read_mask("mask.nii", io.read("in.nii")).labels.T, labels)


def test_a_window_of_a_map_is_refined_in_its_place_and_the_rest_has_no_data(small_chunks):
    save_map("in.tif", PICTURE, UTM)
    save_map("map.tif", SMOOTH[4:44, 6:50], UTM * rasterio.Affine.translation(6, 4))
    save_map("strokes.tif", np.uint8(DISC[4:44, 6:50]), UTM * rasterio.Affine.translation(6, 4))
    succeed("refine in.tif map.tif -o out/")
    inside = np.zeros_like(DISC)
    inside[4:44, 6:50] = True
    with rasterio.open("out/in.tif") as mask:
        assert overlap(mask.read(1) == 1, DISC) > 0.95
        np.testing.assert_array_equal(mask.read_masks(1) > 0, inside)
    lazy = read_lazily("map.tif", "in.tif")[1]
    np.testing.assert_array_equal(lazy.mask, ~inside)
    np.testing.assert_allclose(lazy[inside], SMOOTH[inside], atol=1e-6)
    np.testing.assert_array_equal(io.read_strokes("strokes.tif", io.read("in.tif")).labels, DISC)
    truth = io.read_mask("strokes.tif", io.read("in.tif"))
    np.testing.assert_array_equal(truth.labels == truth.nodata, ~inside)


def test_a_map_in_another_projection_is_reprojected_and_one_elsewhere_refused():
    save_map("in.tif", PICTURE, UTM)
    with rasterio.open("in.tif") as scene:
        place = rasterio.warp.calculate_default_transform(
            scene.crs, "EPSG:4326", 80, 60, *scene.bounds
        )
        warped = np.zeros(place[:0:-1], "f4")
        rasterio.warp.reproject(
            SMOOTH,
            warped,
            UTM,
            src_crs=scene.crs,
            dst_transform=place[0],
            dst_crs="EPSG:4326",
            resampling=1,
        )
    save_map("map.tif", warped, place[0], "EPSG:4326")
    np.testing.assert_allclose(
        io.read_prediction("map.tif", io.read("in.tif")).values, SMOOTH, atol=0.03
    )
    save_map("far.tif", SMOOTH, UTM * rasterio.Affine.translation(500, 0))
    with pytest.raises(ValueError, match=r"far\.tif lies outside its image"):
        io.read_prediction("far.tif", io.read("in.tif"))


def test_an_ome_zarr_window_and_a_napari_layer_are_placed():
    pytest.importorskip("zarr")
    fine, coarse = (
        io.Transform.from_array_affine(a, "um")
        for a in (np.diag([0.5, 0.5, 1]), [[1, 0, 2], [0, 1, 3], [0, 0, 1]])
    )
    image, window = io.Image(PICTURE, transform=fine), SMOOTH[4:44:2, 6:50:2]
    io.write("map.ome.zarr", io.Image(window, transform=coarse))
    for values in io.read_prediction("map.ome.zarr", image).values, io.place(window, coarse, image):
        np.testing.assert_allclose(values[4:44:2, 6:50:2], window, atol=1e-6)
        assert values.mask[:3].all() and values.mask[46:].all()


def cup_map(fit):
    cup = io.read_mask(sample_path("coffee_truth.png")).labels == 1
    small = np.asarray(
        Image.fromarray(cup.astype("f4")).resize((96, 96 if fit == "stretch" else 64))
    )
    small = ndimage.gaussian_filter(small, 1).clip(0, 1)
    return small, np.pad(
        small, ({"stretch": (0, 0), "centre": (16, 16), "corner": (0, 32)}[fit], (0, 0))
    )


@pytest.mark.parametrize("fit", ["stretch", "centre", "corner"])
def test_a_square_map_is_stretched_or_loses_its_padding(fit):
    content, padded = cup_map(fit)
    found = io.read_prediction(save("map.npy", padded), io.read(sample_path("coffee.png")))
    np.testing.assert_array_equal(found.values, content)


def test_a_square_map_that_nothing_explains_asks_for_the_flag():
    content, padded = cup_map("centre")
    noise = io.Image(np.random.default_rng(0).random((200, 300)))
    with pytest.raises(ValueError, match=r"map\.npy is 96x96 .* --fit"):
        io.read_prediction(save("map.npy", padded), noise)
    np.testing.assert_array_equal(
        io.read_prediction("map.npy", noise, fit="centre").values, content
    )


# What it means.


@pytest.mark.parametrize("peak", [0.04, 0.08, 0.15, 0.25, 0.35, 0.9])
@pytest.mark.parametrize(
    ("name", "dtype"), [("p.png", "u1"), ("p.png", "u2"), ("p.tif", "u1"), ("p.npy", "u1")]
)
def test_a_faint_map_stays_faint(peak, name, dtype):
    stored = np.rint(np.iinfo(dtype).max * peak * SMOOTH).astype(dtype)
    np.testing.assert_allclose(
        io.read_prediction(save(name, stored), PLAIN).values, peak * SMOOTH, atol=0.003
    )


@pytest.mark.parametrize(
    "labels",
    [
        ROWS // 7,
        np.random.default_rng(0).integers(9, size=DISC.shape),
        ROWS // 12 * 5 + COLUMNS // 16,
    ],
    ids=["layers", "speckle", "tiles"],
)
def test_many_classes_are_not_shades(labels):
    found = io.read_prediction(save("mask.png", labels.astype("u1")), PLAIN)
    np.testing.assert_array_equal(found.mask.labels, labels)


@pytest.mark.parametrize(("suffix", "certain"), [("png", 255), ("tif", 100)])
def test_the_files_of_a_job_share_one_form_and_one_scale(suffix, certain):
    peaks = 0.01, 0.3, 1
    names = [
        save(f"{n}.{suffix}", np.uint8(np.rint(certain * x * SMOOTH))) for n, x in enumerate(peaks)
    ]
    Path("bad.png").write_bytes(b"junk")
    found = io.read_predictions([*names, "bad.png"], lambda _: PLAIN)
    for at, peak in enumerate(peaks):
        np.testing.assert_allclose(found[at].values, peak * SMOOTH, atol=0.006)
    with pytest.raises(ValueError, match=r"bad\.png is damaged"):
        found[3]


def test_a_folder_gives_a_colour_one_class_and_saves_its_probabilities():
    square = (abs(ROWS - 30) < 9) & (abs(COLUMNS - 60) < 9)
    for folder in "images", "rough":
        Path(folder).mkdir()
    for name, red in ("a", DISC), ("b", DISC & False):
        save(f"images/{name}.png", np.uint8(60 + 80 * red + 160 * square))
        save(f"rough/{name}.png", np.uint8([(0, 0, 0), (200, 0, 0), (0, 0, 200)])[red + 2 * square])
    succeed("refine images rough -o out --objects t.csv --save-probabilities shares")
    assert [io.read_mask(f"out/{name}.png").labels[30, 60] for name in "ab"] == [2, 2]
    rows = csv.DictReader(Path("t.csv").read_text("utf-8-sig").splitlines())
    assert [row["class"] for row in rows] == ["1", "2", "2"]
    for name in "ab":  # A channel is one class in every file.
        shares = np.load(f"shares/{name}.npy")
        assert (shares.shape, shares[30, 60].argmax()) == ((60, 80, 3), 2)
    succeed("refine images/b.png rough/b.png -o alone/")  # There, blue is class 1.
    assert run("refine images rough -o alone --resume") == 1


@pytest.mark.parametrize(
    "stored",
    [
        np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)])[DISC + 2 * (COLUMNS > 75)],
        np.uint8(DISC * 255),
        np.float32(DISC * 3),
        np.uint8(SMOOTH * 255),
        np.uint8(SMOOTH * 100),
    ],
    ids=["colours", "0 and 255", "whole floats", "soft greys", "per cent"],
)
def test_chunks_are_read_as_the_whole_file_is(small_chunks, stored):
    pytest.importorskip("dask")
    tifffile.imwrite("map.tif", stored, tile=(16, 16))
    whole = io.read_prediction("map.tif", io.read(save("in.tif", PICTURE)))
    lazy, values = read_lazily("map.tif", "in.tif")
    np.testing.assert_array_equal(values, whole.values)
    assert lazy.description == whole.description
    assert whole.mask is None or lazy.mask.colours == whole.mask.colours


def test_a_two_bit_mask_has_its_own_numbers():
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 4, 1, 2, 0, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(bytes([0, 0b00011011])))
    Path("mask.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b""))
    tifffile.imwrite("mask.tif", np.uint8([[0b00011011, 0, 0, 0]]), metadata=None)
    with tifffile.TiffFile("mask.tif", mode="r+") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(2)
    for name in "mask.png", "mask.tif":
        assert io.read_mask(name).labels.tolist() == [[0, 1, 2, 3]]
        assert io.read(name).array.tolist() == [[0, 85, 170, 255]]


def test_an_npz_is_read_as_nnu_net_saves_it(caplog):
    caplog.set_level("INFO")
    scores = np.random.default_rng(0).dirichlet([1, 1], (6, 6, 6)).astype("f4")  # Z, Y, X, K
    nibabel.save(nibabel.Nifti1Image(np.zeros((6, 6, 6), "i2"), SCANNER), "in.nii")
    np.savez_compressed("case.npz", probabilities=np.moveaxis(scores, -1, 0), spacing=[1, 2, 3])
    np.testing.assert_array_equal(io.read_prediction("case.npz", io.read("in.nii")).values, scores)
    assert not caplog.text
    np.savez("two.npz", left=PICTURE, right=SMOOTH)
    with pytest.raises(ValueError, match="holds the arrays left, right"):
        io.read("two.npz")
    np.testing.assert_array_equal(io.read("two.npz", series="right").array, SMOOTH)


def test_an_error_names_the_file_at_fault(capsys):
    spoiled = np.where(ROWS + COLUMNS == 0, np.nan, SMOOTH).astype("f4")
    for image, scores, culprit in (spoiled, SMOOTH, "cells.tif"), (PICTURE, spoiled, "map.npy"):
        assert run(f"refine {save('cells.tif', image)} {save('map.npy', scores)} -o out.png") == 1
        assert capsys.readouterr().err.splitlines()[-1].startswith(f"Error: {culprit}")
