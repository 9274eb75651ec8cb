"""`gridcrf denoise`, and the scores and figure that it shares with Python users."""

import math
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import metrics
from skimage.io import imread

import gridcrf
from gridcrf_apps import before_and_after, image_quality, sample_path
from gridcrf_apps.cli import main

CROP = np.s_[100:164, 200:280]
CLEAN = imread(sample_path("camera.png"))[CROP]
NOISY = imread(sample_path("camera_noisy.png"))[CROP]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(CLEAN).save("clean.png")
    Image.fromarray(NOISY).save("noisy.png")


def denoise(arguments):
    return main(["denoise", *arguments.split()])


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--sigma 12 --strength 1.5", {"sigma": 12, "strength": 1.5}),
        ("--noise poisson", {"noise": "poisson"}),
        ("--noise rician", {"noise": "rician"}),
        ("--colour-strength 2", {"colour_strength": 2}),
        ("--model classic", {"model": "classic"}),
        ("--solver gibbs --seed 3", {"solver": "gibbs", "seed": 3}),
    ],
)
def test_the_command_gives_what_the_library_gives(flags, keywords):
    assert denoise(f"noisy.png -o out.png {flags}") == 0
    np.testing.assert_array_equal(
        imread("out.png"), gridcrf.denoise(NOISY, **keywords), strict=True
    )


def test_pages_are_denoised_one_by_one_and_alpha_is_untouched():
    alpha = np.random.default_rng(0).integers(0, 256, NOISY.shape, np.uint8)
    pages = np.array([np.dstack([grey, alpha]) for grey in (NOISY, NOISY[::-1])])
    tifffile.imwrite("in.tif", pages, photometric="minisblack", extrasamples=["unassalpha"])
    assert denoise("in.tif -o out.tif") == 0
    expected = [np.dstack([gridcrf.denoise(page[..., 0]), alpha]) for page in pages]
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)


FILM = np.uint8(np.random.default_rng(0).normal(CLEAN[:32, :40], 10, (3, 32, 40)).clip(0, 255))


@pytest.mark.parametrize(
    ("axes", "flags", "is_film"),
    [
        ("TYX", "", True),
        ("TYX", "--no-frames", False),
        ("QYX", "", False),
        ("ZYX", "--frames", True),
    ],
)
def test_pages_in_time_are_a_film(axes, flags, is_film):
    tifffile.imwrite("in.tif", FILM, photometric="minisblack", metadata={"axes": axes})
    assert denoise(f"in.tif -o out.tif --sigma 10 {flags}") == 0
    pages = [gridcrf.denoise(page, 10) for page in FILM]
    expected = gridcrf.denoise(FILM, 10, frames=True) if is_film else pages
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)


def test_a_burst_becomes_one_picture_and_replaces_none_of_its_photos(capsys):
    for number, photo in enumerate(FILM):
        Image.fromarray(photo).save(f"{number}.png")
    assert denoise("0.png 1.png 2.png --merge -o one.png") == 0
    np.testing.assert_array_equal(imread("one.png"), gridcrf.merge_burst(FILM).image)
    assert denoise("0.png 1.png --merge -o 0.png --overwrite") == 1
    assert denoise("0.png --merge -o other.png") == 2
    assert denoise("0.png noisy.png --merge -o other.png") == 1
    assert "noisy.png is 80x64" in capsys.readouterr().err


def test_a_microscopes_channels_are_not_taken_for_colours():
    tifffile.imwrite("in.tif", FILM, imagej=True, metadata={"axes": "CYX"})
    assert denoise("in.tif -o out.tif") == 0
    expected = gridcrf.denoise(np.moveaxis(FILM, 0, -1), colour=False)
    np.testing.assert_array_equal(np.moveaxis(tifffile.imread("out.tif"), 0, -1), expected)


def test_a_mask_marks_what_to_fill_in(capsys):
    missing = np.zeros(NOISY.shape, bool)
    missing[30:33] = True
    Image.fromarray(missing).save("mask.png")
    assert denoise("noisy.png -o out.png --mask mask.png") == 0
    np.testing.assert_array_equal(imread("out.png"), gridcrf.denoise(NOISY, mask=missing))
    Image.fromarray(missing[:50]).save("mask.png")
    assert denoise("noisy.png -o other.png --mask mask.png") == 1
    assert "80x50 pixels, but the image is 80x64" in capsys.readouterr().err


def test_scores_figure_and_uncertainty(capsys):
    Path("noisy.png").rename("$x^$.png")
    flags = "--reference clean.png --figure figure.svg --uncertainty std.tif"
    assert denoise(f"$x^$.png -o out.png {flags}") == 0
    expected = gridcrf.restore(NOISY, uncertainty=True)
    summary, scores = capsys.readouterr().out.splitlines()
    assert summary == f"out.png: 80x64, {expected.description}"
    assert scores.startswith(str(image_quality(expected.image, CLEAN)))
    np.testing.assert_array_equal(tifffile.imread("std.tif"), expected.std)
    assert "$x^$.png" in Path("figure.svg").read_text()


def test_uncertainty_as_a_picture_says_what_white_is(capsys):
    assert denoise("noisy.png -o out.png --uncertainty std.png") == 0
    std = gridcrf.restore(NOISY, uncertainty=True).std
    np.testing.assert_allclose(imread("std.png"), std / std.max() * 255, atol=0.51)
    assert f"white is a deviation of {std.max():.3g}" in capsys.readouterr().err


@pytest.mark.parametrize("ratio", [1 / 255, 1, 257])
def test_a_reference_of_another_depth_is_put_in_the_same_units(capsys, ratio):
    np.save("in.npy", np.float32(NOISY * float(ratio)))
    assert denoise("in.npy -o out.npy --reference clean.png") == 0
    assert f"(input: {image_quality(NOISY, CLEAN).psnr:.2f} dB" in capsys.readouterr().out


def test_mismatches_are_found_before_the_work(capsys, monkeypatch):
    monkeypatch.setattr("gridcrf.restore", None)
    tifffile.imwrite("stack.tif", np.array([NOISY] * 2))
    Image.fromarray(CLEAN).convert("RGB").save("colour.png")
    for arguments, cause in [
        ("stack.tif -o out.png", "cannot hold 2 pages"),
        ("stack.tif -o out.tif --uncertainty std.png", "cannot hold 2 pages"),
        ("stack.tif -o out.tif --reference clean.png", "1 page(s), but the image has 2"),
        ("noisy.png -o out.png --reference colour.png", "3 channel(s), but the image has 1"),
    ]:
        assert denoise(arguments) == 1
        assert cause in capsys.readouterr().err


def test_a_folder_with_one_bad_file(capsys):
    Path("cut.png").write_bytes(Path("noisy.png").read_bytes()[:500])
    assert denoise(". -o out --format tif") == 1
    assert sorted(path.name for path in Path("out").iterdir()) == ["clean.tif", "noisy.tif"]
    np.testing.assert_array_equal(tifffile.imread("out/noisy.tif"), gridcrf.denoise(NOISY))
    assert "cut.png" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--colour-strength", "--color-strength"])
def test_colour_strength_has_both_spellings(flag):
    photo = imread(sample_path("chelsea_noisy.png"))[CROP]
    Image.fromarray(photo).save("photo.png")
    assert denoise(f"photo.png -o out.png {flag} 0.3") == 0
    np.testing.assert_array_equal(imread("out.png"), gridcrf.denoise(photo, colour_strength=0.3))


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (
            "clean.png",
            "nearly the input, as little noise was removed. If it is noisy, try --strength",
        ),
        ("noisy.png --sigma 0.1", "a larger --sigma"),
        ("noisy.png --strength 0", "--strength 0 removes no noise"),
        ("page.png", "no specks were found"),
        ("noisy.png", None),
    ],
)
def test_doing_nothing_is_said(capsys, arguments, hint):
    Image.fromarray(np.indices((40, 40))[0] > 20).save("page.png")
    assert denoise(f"{arguments} -o out.png") == 0
    said = [line for line in capsys.readouterr().err.splitlines() if "out.png" in line]
    assert [hint in line for line in said] == ([True] if hint else [])


def test_floats_keep_the_inputs_units():
    counts = np.random.default_rng(0).poisson(CLEAN / 200).astype(np.uint16)
    tifffile.imwrite("in.tif", counts)
    assert denoise("in.tif -o floats.tif --float") == 0
    expected = gridcrf.denoise(counts.astype(np.float32))
    np.testing.assert_array_equal(tifffile.imread("floats.tif"), expected, strict=True)
    assert denoise("in.tif -o floats.png --float") == 2
    assert denoise("noisy.png -o folder/ --float") == 0
    assert tifffile.imread("folder/noisy.tif").dtype == np.float32


@pytest.mark.parametrize("shape", [(1, 1), (64, 80), (3, 400), (310, 320, 3)])
def test_a_preview_needs_no_output(capsys, shape):
    Image.fromarray(np.resize(NOISY, shape)).save("$x^$.png")
    assert denoise("$x^$.png --preview sheet.svg --strength 2") == 0
    assert "at 4 strengths" in capsys.readouterr().out
    sheet = Path("sheet.svg").read_text()
    assert all(text in sheet for text in ("$x^$.png", "strength 1", "strength 5"))


def test_a_preview_replaces_nothing_and_takes_one_file():
    assert denoise("noisy.png") == 2
    assert denoise("noisy.png --preview noisy.png --overwrite") == 1
    assert denoise("noisy.png -o same.png --preview same.png") == 2
    assert denoise("noisy.png clean.png -o out/ --preview sheet.png") == 2


@pytest.mark.parametrize(
    ("noisy", "clean"), [("in/{}.png", "truth/{}.tif"), ("in/{}_real.png", "in/{}_mean.png")]
)
def test_a_folder_of_references_gives_each_score_and_the_mean(capsys, noisy, clean):
    Path("in").mkdir(), Path("truth").mkdir()
    scores = []
    for name, rows in ("a", np.s_[:32]), ("b", np.s_[32:]):
        Image.fromarray(NOISY[rows]).save(noisy.format(name))
        Image.fromarray(CLEAN[rows]).save(clean.format(name))
        scores.append(image_quality(gridcrf.denoise(NOISY[rows]), CLEAN[rows]))
    Image.fromarray(NOISY).save("in/c.png")
    assert denoise(f"in -o out --reference {Path(clean).parent}") == 0
    out, err = capsys.readouterr()
    assert all(str(score) in out for score in scores)
    assert f"mean of 2: PSNR {(scores[0].psnr + scores[1].psnr) / 2:.2f} dB" in out
    assert "c.png has no reference" in err
    assert len(list(Path("out").iterdir())) == 3
    assert denoise("in -o other --reference .") == 1
    assert denoise("in -o other --reference clean.png") == 2


def test_overwrite_allows_work_in_place():
    assert denoise("noisy.png -o noisy.png --overwrite") == 0
    np.testing.assert_array_equal(imread("noisy.png"), gridcrf.denoise(NOISY))


@pytest.mark.parametrize("name", ["camera", "chelsea"])
def test_scores_are_scikit_images(name):
    clean, noisy = (imread(sample_path(f"{name}{kind}.png")) for kind in ("", "_noisy"))
    psnr = metrics.peak_signal_noise_ratio(clean, noisy)
    ssim = metrics.structural_similarity(clean, noisy, channel_axis=2 if clean.ndim == 3 else None)
    assert image_quality(noisy, clean) == pytest.approx((psnr, ssim), rel=1e-9)
    assert image_quality(noisy / 255, clean / 255) == pytest.approx((psnr, ssim), rel=1e-9)
    assert image_quality(noisy, clean, data_range=2550).psnr == pytest.approx(psnr + 20)


def test_scores_at_the_extremes():
    assert image_quality(CLEAN, CLEAN) == pytest.approx((math.inf, 1))
    assert math.isnan(image_quality(NOISY[:3], CLEAN[:3]).ssim)
    with pytest.raises(ValueError, match="one shape"):
        image_quality(NOISY[:3], CLEAN)
    with pytest.raises(ValueError, match="data_range"):
        image_quality(NOISY, CLEAN, data_range=0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1, 3), (30, 40, 5)])
def test_the_figure_shows_any_image_on_one_scale(shape):
    after = np.full(shape, 0.2)
    figure = before_and_after(after * 4, after)
    assert [axes.images[0].get_array().max() for axes in figure.axes[:4]] == [204, 51, 204, 51]
    figure.savefig("figure.png", dpi=20)
