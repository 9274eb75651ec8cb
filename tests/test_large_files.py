"""The commands on Zarr and on TIFFs that are read in pieces."""

import errno
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from skimage.io import imread

import gridcrf
from gridcrf import _extras
from gridcrf._denoise.chunks import ChunkPlan
from gridcrf.io import _chunks, _reading, read_mask
from gridcrf_apps import sample_path
from gridcrf_apps.cli import main

GREY = imread(sample_path("camera_noisy.png"))[100:250, 200:340]
COLOUR = imread(sample_path("chelsea_noisy.png"))[:150, :140]
ALPHA = np.uint8(GREY > 60) * 255


@pytest.fixture(autouse=True)
def small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_chunks, "SIDE", 64)
    monkeypatch.setattr(_reading, "LARGE_IF_TILED", 100**2)
    zarr.create_array("in.zarr", data=GREY, chunks=(32, 48), attributes={"unit": "µm"})


def run(arguments):
    return main(arguments.split())


def names():
    return sorted(path.name for path in Path().iterdir())


def assert_denoised(found, *noisy):
    expected = np.reshape([gridcrf.denoise(page) for page in noisy], found.shape)
    assert found.dtype == expected.dtype
    assert abs(found[...].astype(int) - expected).max() <= 1


def test_zarr_to_zarr_keeps_the_attributes():
    assert run("denoise in.zarr/ -o out.zarr/") == 0
    assert_denoised(zarr.open("out.zarr"), GREY)
    assert dict(zarr.open("out.zarr").attrs) == {"unit": "µm"}
    assert names() == ["in.zarr", "out.zarr"]


def test_an_array_in_a_group_with_leading_axes_in_the_older_format(capsys):
    stack = np.stack([GREY, GREY[::-1]])[None, :, None].astype(">u2")
    zarr.create_array("ome.zarr", name="0", data=stack, zarr_format=2)
    assert run("denoise ome.zarr -o out.zarr") == 1
    assert f"name one array in it, such as {Path('ome.zarr/0')}" in capsys.readouterr().err
    assert run("denoise ome.zarr/0 -o out.zarr") == 0
    out = zarr.open("out.zarr")
    assert (out.shape, out.metadata.zarr_format) == (stack.shape, 2)
    assert_denoised(out, GREY.astype("u2"), GREY[::-1].astype("u2"))


def test_zarr_to_and_from_ordinary_files_and_in_a_folder():
    assert run("denoise in.zarr -o out.png") == 0
    assert_denoised(imread("out.png"), GREY)
    Image.fromarray(COLOUR).save("photo.png")
    assert run("denoise photo.png in.zarr -o many --format zarr") == 0
    assert_denoised(zarr.open("many/photo.zarr"), COLOUR)
    assert_denoised(zarr.open("many/in.zarr"), GREY)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_tiled_tiff_is_never_read_whole_and_keeps_its_alpha_and_resolution(planar, monkeypatch):
    samples = np.dstack([COLOUR, ALPHA])
    stored = np.moveaxis(samples, 2, 0) if planar == "separate" else samples
    layout = {"planarconfig": planar, "photometric": "rgb", "extrasamples": ["unassalpha"]}
    tifffile.imwrite("in.tif", stored, tile=(32, 32), resolution=(40, 50), **layout)
    with monkeypatch.context() as patch:
        patch.delattr(tifffile.TiffPage, "asarray")
        assert run("denoise in.tif -o out.tif") == 0
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.pages[0].is_tiled
        assert tiff.pages[0].resolution == (40, 50)
        out = np.moveaxis(tiff.asarray(), 0, 2) if planar == "separate" else tiff.asarray()
    assert_denoised(out[..., :3], COLOUR)
    np.testing.assert_array_equal(out[..., 3], ALPHA)


def test_a_mask_in_zarr():
    holes = np.random.default_rng(0).random(GREY.shape) < 0.2
    zarr.create_array("holes.zarr", data=holes)
    assert run("denoise in.zarr -o out.zarr --mask holes.zarr") == 0
    expected = gridcrf.denoise(GREY, mask=holes)
    assert abs(zarr.open("out.zarr")[...].astype(int) - expected).max() <= 1


def test_refining_to_zarr_and_to_a_palette_tiff():
    bright = (GREY / np.float32(255)).clip(0.05, 0.95)
    zarr.create_array("scores.zarr", data=np.stack([1 - bright, bright]))
    expected = gridcrf.refine(bright, GREY).labels
    assert run("refine in.zarr scores.zarr -o out.zarr") == 0
    assert (zarr.open("out.zarr")[...] != expected).mean() < 0.01
    assert run("refine in.zarr scores.zarr --channels-first -o out.tif") == 0
    np.testing.assert_array_equal(read_mask(Path("out.tif")).labels, zarr.open("out.zarr"))


def test_predicting_classes_that_no_palette_holds():
    model = gridcrf.Segmenter(max_samples=1000).fit([GREY], [np.where(GREY > 100, 1000, -3)])
    model.save("model.npz")
    assert run("predict model.npz in.zarr -o out.zarr") == 0
    np.testing.assert_array_equal(zarr.open("out.zarr"), model.predict(GREY))


@pytest.mark.parametrize("output", ["out.zarr", "out.tif"])
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
        (KeyboardInterrupt(), "Interrupted"),
    ],
)
def test_a_failure_leaves_the_old_output_and_nothing_else(
    output, failure, message, monkeypatch, capsys
):
    assert run(f"denoise in.zarr -o {output} --strength 0") == 0
    work = ChunkPlan.denoise

    def fail_late(self, chunk, origin):
        if origin[1] > 0:
            raise failure
        return work(self, chunk, origin=origin)

    monkeypatch.setattr(ChunkPlan, "denoise", fail_late)
    assert run(f"denoise in.zarr -o {output} --overwrite") == 1
    assert message in capsys.readouterr().err
    assert names() == ["in.zarr", output]
    old = zarr.open(output) if output == "out.zarr" else tifffile.imread(output)
    np.testing.assert_array_equal(old, GREY)


def test_chunks_that_never_arrive_are_noticed(monkeypatch, capsys):
    monkeypatch.setattr(zarr.Array, "__setitem__", lambda *_: None)
    assert run("denoise in.zarr -o out.zarr") == 1
    assert "every worker must see that folder" in capsys.readouterr().err
    assert names() == ["in.zarr"]


def test_only_a_zarr_array_is_ever_replaced_and_only_on_request():
    assert run("denoise in.zarr -o in.zarr") == 1
    zarr.create_array("group.zarr", name="0", data=GREY)
    Path("notes.zarr").mkdir()
    Path("notes.zarr/thesis.txt").touch()
    assert run("denoise in.zarr -o group.zarr --overwrite") == 1
    assert run("denoise in.zarr -o notes.zarr --overwrite") == 1
    assert Path("notes.zarr/thesis.txt").exists()
    np.testing.assert_array_equal(zarr.open("group.zarr/0"), GREY)
    assert run("denoise in.zarr -o in.zarr --overwrite") == 0
    assert_denoised(zarr.open("in.zarr"), GREY)


def test_what_is_missing_is_named(monkeypatch, capsys):
    assert run("denoise absent.zarr -o out.zarr") == 1
    assert run("denoise in.zarr -o out.zarr --figure figure.png") == 2
    monkeypatch.setattr(_extras, "find_spec", lambda _: None)
    assert run("denoise in.zarr -o out.zarr") == 1
    said = capsys.readouterr().err
    assert "absent.zarr: No such file" in said
    assert "work in chunks" in said
    assert 'out.zarr (Zarr) needs the "dask" extra' in said


def test_on_a_cluster(cluster):
    tifffile.imwrite("in.tif", GREY, tile=(32, 32))
    assert run(f"denoise in.tif -o out.zarr --scheduler {cluster.scheduler_address}") == 0
    assert_denoised(zarr.open("out.zarr"), GREY)
