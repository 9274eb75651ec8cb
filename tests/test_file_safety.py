"""Nothing is lost, nothing damaged passes, and nothing private leaks."""

import gzip
import os
import subprocess
import sys
import time
from pathlib import Path

import click
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import gridcrf
from commands import DISC, in_folder, noisy, rough, run, strokes_for, succeed  # noqa: F401
from gridcrf import io

GREY = noisy(DISC, "u1")


def grey(name, level):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(np.full((16, 16), level, "u1")).save(name)


@pytest.mark.parametrize(
    ("change", "command", "is_kept"),
    [
        (lambda: None, "a/x.png", True),
        (lambda: Path("a").rename("moved"), "moved/x.png", True),
        (lambda: None, "b/x.png", False),
        (lambda: None, "a/x.png --sigma 3", False),
        (lambda: grey("a/x.png", 9), "a/x.png", False),
        (lambda: grey("out/x.png", 9), "a/x.png", False),
    ],
    ids=["the same", "moved", "another input", "other settings", "new input", "edited result"],
)
def test_resume_keeps_only_what_came_from_that_input_with_those_settings(
    capsys, change, command, is_kept
):
    grey("a/x.png", 50), grey("b/x.png", 200)
    succeed("denoise a/x.png -o out/ --strength 0")
    change()
    before = Path("out/x.png").read_bytes()
    assert run(f"denoise {command} -o out/ --strength 0 --resume") == (0 if is_kept else 1)
    assert ("not on record" in capsys.readouterr().err) != is_kept
    assert [path.read_bytes() for path in Path("out").iterdir()] == [before]


def test_records_that_resume_has_not_used_for_long_are_deleted(monkeypatch, tmp_path):
    monkeypatch.setattr(click, "get_app_dir", lambda name: tmp_path / "own")
    grey("a/x.png", 50)
    succeed("denoise a/x.png -o out/ --strength 0")
    [record] = tmp_path.glob("own/results/*/*")
    recent, stale = record.with_name("recent"), record.with_name("stale")
    for path, days in (record, 400), (recent, 100), (stale, 400):
        path.touch()
        os.utime(path, (time.time() - days * 86_400,) * 2)
    succeed("denoise a/x.png -o out/ --strength 0 --resume")
    assert time.time() - record.stat().st_mtime < 86_400
    succeed("denoise a/x.png -o out/ --strength 0 --overwrite")
    assert set(record.parent.iterdir()) == {record, recent}


def test_resume_replaces_no_table_of_another_job():
    Image.fromarray(GREY).save("in.png")
    np.save("map.npy", rough(DISC))
    Path("notes.csv").write_text("mine")
    succeed("refine in.png map.npy -o first/ --objects first.csv")
    for table in "notes.csv", "first.csv":
        before = Path(table).read_bytes()
        assert run(f"refine in.png map.npy -o second/ --objects {table} --resume") == 1
        assert Path(table).read_bytes() == before


@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.nii", "out.zarr"])
def test_a_file_that_another_run_writes_meanwhile_is_not_replaced(monkeypatch, capsys, name):
    if name == "out.zarr":
        pytest.importorskip("zarr")
    Image.fromarray(GREY).save("in.png")
    restore = gridcrf.restore

    def overtaken(*arguments, **options):
        io.write(name, GREY // 2)
        return restore(*arguments, **options)

    monkeypatch.setattr(gridcrf, "restore", overtaken)
    assert run(f"denoise in.png -o {name} --strength 0") == 1
    assert "already exists" in capsys.readouterr().err
    np.testing.assert_array_equal(io.read(name).array, GREY // 2)


def test_a_level_does_not_replace_its_own_pyramid():
    pytest.importorskip("zarr")
    io.write("x.ome.zarr", io.Image(GREY, metadata=io.Metadata(levels=({"Y": 20, "X": 24},))))
    assert run("denoise x.ome.zarr/1 -o x.ome.zarr --overwrite") == 1
    with pytest.raises(ValueError, match="would replace the input"):
        io.write("x.ome.zarr", io.read("x.ome.zarr/1"))
    np.testing.assert_array_equal(io.read("x.ome.zarr").array, GREY)


def flipped(name, at):
    data = bytearray(Path(name).read_bytes())
    data[data.index(at) + len(at) if isinstance(at, bytes) else at] ^= 0x10
    Path(name).write_bytes(data)


def test_a_failed_checksum_is_refused():
    scan = nibabel.Nifti1Image(noisy(DISC, "i2"), np.eye(4))
    Path("a.nii.gz").write_bytes(gzip.compress(scan.to_bytes(), compresslevel=0))
    np.savez("b.npz", noisy(DISC))
    text = PngImagePlugin.PngInfo()
    text.add(b"teXt", b"late", after_idat=True)
    Image.fromarray(GREY).save("c.png", pnginfo=text)
    tifffile.imwrite("d.tif", GREY, compression="zlib", compressionargs={"level": 0})
    for name, at in ("a.nii.gz", 1000), ("b.npz", 1000), ("c.png", b"teXt"), ("d.tif", 1000):
        io.read(name)
        flipped(name, at)
        with pytest.raises(ValueError, match=f"{name} cannot be read"):
            io.read(name)


def test_metadata_that_is_cut_off_is_refused():
    tifffile.imwrite("a.tif", GREY, imagej=True, metadata={"unit": "um"})
    tifffile.tiffcomment("a.tif", tifffile.tiffcomment("a.tif") + "note=" + "x" * 300)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-100])
    tifffile.imwrite("b.ome.tif", GREY, metadata={"PhysicalSizeX": 2})
    tifffile.tiffcomment("b.ome.tif", tifffile.tiffcomment("b.ome.tif")[:-90].encode())
    exif = Image.Exif()
    exif.update({0x010F: "A camera's maker", 0x0112: 6})
    Image.fromarray(GREY).save("c.jpg", exif=exif.tobytes()[:30])
    for name in "a.tif", "b.ome.tif", "c.jpg":
        with pytest.raises(ValueError, match=f"{name} cannot be read"):
            io.read(name)


def test_a_bad_chunk_is_blamed_on_its_file():
    pytest.importorskip("dask")
    tifffile.imwrite("in.tif", GREY, tile=(16, 16), compression="zlib")
    flipped("in.tif", -40)
    with pytest.raises(ValueError, match=r"in\.tif cannot be read"):
        io.write("out.tif", io.read("in.tif", lazy=True))


def test_a_stack_in_chunks_parses_each_page_a_fixed_number_of_times(monkeypatch):
    pytest.importorskip("dask")
    parsed, parse, counts = [], tifffile.TiffPage.__init__, []
    monkeypatch.setattr(
        tifffile.TiffPage, "__init__", lambda *a, **k: parsed.append(1) or parse(*a, **k)
    )
    for pages in 5, 40:
        stack = np.resize(GREY, (pages, 8, 8))
        tifffile.imwrite(f"{pages}.tif", stack, compression="zlib", metadata=None)
        parsed.clear()
        np.testing.assert_array_equal(io.read(f"{pages}.tif", lazy=True).array, stack)
        counts.append(len(parsed))
    assert counts[1] < 12 * counts[0]


def test_a_control_code_in_a_name_leaves_the_xml_well_formed():
    said = {"axes": "CYX", "Labels": ["DAPI", "GFP\x01"]}
    tifffile.imwrite("in.tif", np.stack([GREY, GREY]), imagej=True, metadata=said)
    io.write("out.ome.tif", io.read("in.tif"))
    assert io.read("out.ome.tif").metadata.channel_names == ("DAPI", "GFP\ufffd")


def test_a_folder_says_what_each_skipped_file_is(caplog):
    caplog.set_level("INFO")
    grey("in/a.png", 1)
    Path("in/b").write_bytes(Path("in/a.png").read_bytes())
    Path("in/more").mkdir()
    np.savez("in/model.npz", header=np.bytes_("{}"))
    for name, start in (
        ("c.pdf", b"%PDF-1.7"),
        ("d.mov", b"\0\0\0\x14ftypqt  "),
        ("e.czi", b"ZISRAWFILE"),
    ):
        Path("in", name).write_bytes(start)
    assert [path.name for path in io.list_images("in")] == ["a.png", "b"]
    reasons = "a PDF", "a video", "a Zeiss CZI", "a gridcrf model", "a subfolder"
    assert all(
        f"is {reason}" in line for reason, line in zip(reasons, caplog.messages, strict=True)
    )
    Path("in/c.pdf").rename("photo.jpg")
    with pytest.raises(ValueError, match=r"photo\.jpg is a PDF"):
        io.read("photo.jpg")


def test_a_dark_photo_stays_dark_and_a_folder_shares_one_scale():
    Path("in").mkdir()
    tifffile.imwrite("in/night.tif", np.full((16, 16, 3), 257 * 12, "u2"))
    for name, level in ("dim", 200), ("bright", 4000):
        tifffile.imwrite(f"in/{name}.tif", np.full((16, 16), level, "u2"))
    succeed("denoise in -o out --format bmp --strength 0")
    assert [io.read(f"out/{name}.bmp").array.max() for name in ("night", "dim", "bright")] == [
        12,
        12,
        249,
    ]


def test_a_cut_out_holds_neither_the_background_nor_the_photos_place():
    exif = Image.Exif()
    exif[0x8825] = {1: "N", 2: (48.0, 51.0, 0.0)}
    Image.fromarray(np.dstack([GREY] * 3)).save("photo.png", exif=exif)
    Image.fromarray(strokes_for(DISC)).save("strokes.png")
    succeed("segment photo.png --scribbles strokes.png --cutout cut.png")
    with Image.open("cut.png") as cut:
        pixels = np.asarray(cut)
        assert not cut.getexif()
    assert (pixels[..., 3] == 0).mean() > 0.5
    assert not pixels[pixels[..., 3] == 0].any()


@pytest.mark.parametrize("suffix", [".nii", ".tif", ".ome.tif"])
def test_only_a_new_version_of_a_scan_keeps_its_free_text(suffix):
    scan = nibabel.Nifti1Image(noisy(DISC, "i2"), np.diag([2.0, 3, 4, 1]))
    for field in "descrip", "aux_file", "db_name", "intent_name":
        scan.header[field] = b"PRIVATE"
    scan.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"PRIVATE"))
    nibabel.save(scan, "scan.nii")
    io.write(f"copy{suffix}", io.read("scan.nii"))
    image = io.read(f"copy{suffix}")
    assert b"PRIVATE" in Path(f"copy{suffix}").read_bytes()
    io.write_mask(f"mask{suffix}", image.array > 100, like=image)
    io.write(f"labels{suffix}", np.uint8(image.array > 100), like=image)
    io.write(f"alike{suffix}", np.int16(image.array > 100), like=image)
    for name in "mask", "labels", "alike":
        assert b"PRIVATE" not in Path(name + suffix).read_bytes()
        assert io.read(name + suffix).transform == image.transform


def test_fine_values_are_not_rounded_to_a_scans_coarse_steps():
    scan = nibabel.Nifti1Image(noisy(DISC, "i2"), np.eye(4))
    scan.header.set_slope_inter(2, -1000)
    nibabel.save(scan, "scan.nii")
    io.write("shares.nii", rough(DISC).T, like=io.read("scan.nii"))
    np.testing.assert_array_equal(nibabel.load("shares.nii").get_fdata(), rough(DISC))


def test_a_script_sees_nothing_printed():
    script = "from gridcrf import io; io.write('a.bmp', [[0.5, 1.0]]); io.read('a.bmp')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
