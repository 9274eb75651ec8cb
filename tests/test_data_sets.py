"""Predictions as networks save them, whole folders, and the ways in which a file could be lost."""

import errno
import os
import resource
import struct
import subprocess
import sys
import zlib
from io import BytesIO
from pathlib import Path
from xml.dom.minidom import parseString

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import gridcrf
from commands import BALL, DISC, PLAIN_SUFFIXES, in_folder, noisy, rough, run, strokes_for, succeed  # noqa: F401
from gridcrf import io
from gridcrf.support import atomic_write, for_screen
from gridcrf_apps import Painter, before_and_after
from gridcrf_apps.cli._pages import page_with_most_contrast
from pictures import overlap

TRUTH = np.roll(DISC, (5, 9), (0, 1))
PHOTO, OBJECT = noisy(np.dstack([TRUTH] * 3), "u1"), rough(TRUTH)


def classes(count):
    """The object is the last class."""
    others = np.multiply.outer(1 - OBJECT, [1, *[0] * (count - 2)])
    return np.dstack([others, OBJECT]).astype("f4")


def save(name, array, **options):
    if name.endswith(".npy"):
        np.save(name, array)
    elif name.endswith(".tif"):
        tifffile.imwrite(name, array, **options)
    else:
        Image.fromarray(array).save(name, **options)


@pytest.fixture(autouse=True)
def photo(in_folder):  # noqa: F811
    save("photo.png", PHOTO)


MAPS = {
    "per cent": ("map.tif", np.uint8(OBJECT * 100), 1),
    "per cent, floats": ("map.npy", classes(3) * 100, 2),
    "ten thousandths": ("map.tif", np.int16(OBJECT * 1e4), 1),
    "forty classes": ("map.tif", classes(40), 39),
    "four classes, the last tagged as alpha": ("map.tif", classes(4), 3),
    "four classes in a PNG": ("map.png", np.uint8(classes(4) * 255), 3),
    "channels first, in a batch": ("map.npy", classes(5).transpose(2, 0, 1)[None], 4),
    "channels first, as planes": ("map.tif", classes(4).transpose(2, 0, 1)[None], 3),
    "small, channels first": ("map.npy", classes(21)[::2, ::2].transpose(2, 0, 1), 20),
    "small, in a batch": ("map.tif", classes(21)[None, ::2, ::2], 20),
    "a sigmoid in a batch": ("map.npy", OBJECT[None, None], 1),
}


@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_predictions_as_they_are_saved(kind):
    name, array, label = MAPS[kind]
    save(name, array)
    succeed(f"refine photo.png {name} -o out.npy")
    assert overlap(np.load("out.npy") == label, TRUTH) > 0.9


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_map_may_fit_a_rotated_photo_either_way(capsys, orientation, turns, is_stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    save("turned.png", np.rot90(PHOTO, turns), exif=exif)
    save("map.npy", np.rot90(OBJECT, turns * is_stored))
    if orientation == 3:  # No shape shows half a turn.
        succeed("refine turned.png map.npy -o first.npy")
        assert "pass --before-rotation" in capsys.readouterr().err
    flag = " --before-rotation" * (is_stored and orientation == 3)
    succeed(f"refine turned.png map.npy -o out.npy{flag}")
    assert overlap(np.load("out.npy"), TRUTH) > 0.9
    assert ("turned upright" in capsys.readouterr().err) == is_stored


def test_an_ignore_index_is_pointed_out_and_can_be_named(capsys):
    save("disc.png", noisy(DISC, "u1"))
    save("strokes.png", np.uint8([9, 1, 0])[strokes_for(DISC)])
    succeed("segment disc.png --scribbles strokes.png -o first.npy")
    assert "--unknown 9" in capsys.readouterr().err
    succeed("segment disc.png --scribbles strokes.png -o out.npy --unknown 9")
    assert np.unique(np.load("out.npy")).tolist() == [0, 1]
    assert overlap(np.load("out.npy"), DISC) > 0.95


@pytest.fixture
def data_set():
    for folder in "photos", "maps", "truth":
        Path(folder).mkdir()
    for name in "abc":
        save(f"photos/{name}.png", PHOTO)
        save(f"maps/{name}_prob.npy", OBJECT)
        save(f"truth/{name}.png", np.uint8(TRUTH) * 255)


def test_a_folder_is_refined_scored_and_resumed(data_set, capsys):
    command = "refine photos maps -o out --truth truth --objects table.csv"
    succeed(command)
    said = capsys.readouterr().out
    before, after = (
        overlap(x, TRUTH) for x in (OBJECT > 0.5, gridcrf.refine(OBJECT, PHOTO).labels)
    )
    assert f"class 1: {before:.3f}, {after:.3f}" in said
    table, kept = Path("table.csv").read_text(), Path("out/a.png").stat().st_ino
    Path("out/b.png").unlink()
    assert run("refine photos maps -o out") == 1
    assert "--resume" in capsys.readouterr().err
    Path("out/b.png").unlink()
    succeed(f"{command} --resume")
    again = capsys.readouterr().out
    assert again.count("kept") == 2 and again.splitlines()[-4:] == said.splitlines()[-4:]
    assert (Path("table.csv").read_text(), Path("out/a.png").stat().st_ino) == (table, kept)


def test_the_truth_can_choose_the_strength(data_set, capsys):
    for name in "abc":
        save(f"truth/{name}.png", OBJECT > 0.5)
    succeed("refine photos maps -o out --truth truth --strength auto")
    assert "--strength 0 has the best" in capsys.readouterr().out
    np.testing.assert_array_equal(io.read_mask(Path("out/a.png")).labels, OBJECT > 0.5)
    assert run("refine photos maps -o other --strength auto") == 2


def test_a_stack_of_pages_is_trained_on_and_predicted():
    save("stack.tif", noisy(BALL))
    save("labels.tif", np.uint8(BALL))
    succeed("train stack.tif labels.tif -o model.npz --max-samples 900 --no-refit")
    succeed("predict model.npz stack.tif -o out/")
    assert overlap(tifffile.imread("out/stack.tif"), BALL) > 0.95


@pytest.mark.parametrize(
    "command",
    [
        "segment photo.png --box 5,5,30,30 -o {}",
        "segment photo.png --box 5,5,30,30 --cutout {}",
        "segment photo.png -o {}",
        "refine photo.png map.npy -o {}",
        "denoise photo.png -o out.png --uncertainty {}",
        "denoise photo.png --preview {}",
        "denoise other.png -o {} --reference photo.png",
        "denoise other.png -o {} --mask photo.png",
        "compare photo.png -o {}",
    ],
)
@pytest.mark.parametrize("name", ["photo.png", "link.png"])
def test_no_side_output_replaces_an_input(capsys, command, name):
    save("map.npy", OBJECT)
    save("other.png", PHOTO)
    Path("link.png").symlink_to("photo.png")
    before = Path("photo.png").read_bytes()
    assert run(f"{command.format(name)} --overwrite") == 1
    assert "would replace the input" in capsys.readouterr().err
    assert Path("photo.png").read_bytes() == before


def test_a_painter_does_not_save_over_its_photo():
    with pytest.raises(ValueError, match="would replace the input"):
        Painter("photo.png", box=(5, 5, 30, 30)).save(mask="photo.png")


@pytest.mark.parametrize("suffix", PLAIN_SUFFIXES)
def test_a_full_disk_leaves_the_old_file(suffix):
    path, picture = Path(f"out{suffix}"), noisy(np.tile(DISC, (3, 3)), "u1")
    io.write(path, picture)
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"old")
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - 10, limits[1]))
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            io.write(path, picture)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"


def test_a_replaced_file_keeps_its_owner_and_is_never_more_public():
    path = Path("photo.png")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o640)
    with atomic_write(path):
        [partial] = Path().glob(".*.partial")
        assert partial.stat().st_mode & 0o077 == 0
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (*owner, 0o640)


def test_neither_a_closed_pipe_nor_a_narrow_console_fails_a_job():
    command = [sys.executable, "-m", "gridcrf_apps", "denoise", "photo.png", "-o", "日本.png"]
    reading, writing = os.pipe()
    os.close(reading)
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert subprocess.run(command, stdout=writing, env=environment).returncode == 0
    os.close(writing)
    assert Path("日本.png").exists()


def test_a_large_profile_a_shallow_pgm_and_exif_sizes():
    profile, exif = bytes(range(256)) * 6000, Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif).update({0xA002: 48, 0xA003: 40})
    save("in.png", PHOTO, icc_profile=profile, exif=exif)
    io.write(Path("out.png"), io.read(Path("in.png")))
    with Image.open("out.png") as image:
        assert image.info["icc_profile"] == profile
        assert tuple(image.getexif().get_ifd(ExifTags.IFD.Exif).values()) == image.size == (40, 48)
    Path("mask.pgm").write_bytes(b"P5\n4 1\n3\n\0\1\2\3")
    assert io.read_mask(Path("mask.pgm")).labels.tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_a_png_whose_data_ends_early_is_refused(mode):
    Image.fromarray(PHOTO).convert(mode).save("short.png")
    data = bytearray(Path("short.png").read_bytes())
    data[20:24] = struct.pack(">I", len(PHOTO) + 9)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("short.png").write_bytes(data)
    with pytest.raises(ValueError, match="cut short"):
        io.read(Path("short.png"))


def test_figures_show_a_telling_slice_and_every_channel():
    assert page_with_most_contrast(io.Image(noisy(BALL), "ZYX")) == (4,)
    channels = np.eye(5, dtype="u2")[None] * 4000
    assert len(np.unique(for_screen(channels)[0], axis=0)) == 5
    two = np.dstack([noisy(DISC), noisy(~DISC)])
    figure, stream = before_and_after(two, two, title="x\x1b[31m"), BytesIO()
    assert [axes.get_title() for axes in figure.axes].count("channel 2") == 2
    figure.savefig(stream, format="svg")
    assert parseString(stream.getvalue()).documentElement.tagName == "svg"


def test_small_logits_have_the_aspect_of_the_photo_rather_than_nearly_a_square():
    np.save("map.npy", np.log(classes(21)[::2, ::2] + 1e-3).transpose(2, 0, 1))
    succeed("refine photo.png map.npy -o out.npy --logits")
    assert overlap(np.load("out.npy") == 20, TRUTH) > 0.8


def test_a_model_is_not_saved_from_strokes_of_class_0_alone(capsys):
    save("strokes.png", np.where(strokes_for(DISC) == 2, 0, 255).astype("u1"))
    flags = "--unknown 255 --everywhere --save-model model.npz"
    assert run(f"segment photo.png --scribbles strokes.png {flags}") == 1
    assert "marks only class 0" in capsys.readouterr().err


def test_masked_values_are_black_and_do_not_set_the_contrast():
    ramp = np.linspace(500, 900, 1000).reshape(10, 100)
    shown = for_screen(np.ma.masked_equal(np.vstack([ramp, np.full((2, 100), 1e9)]), 1e9))
    np.testing.assert_array_equal(shown[:10], for_screen(ramp))
    assert not shown[10:].any()
