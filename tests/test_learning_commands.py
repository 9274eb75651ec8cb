"""`gridcrf train` and `gridcrf predict`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gridcrf
from gridcrf.chain import HMM
from gridcrf_apps.cli import main
from gridcrf_apps.cli._pairing import pair_files
from gridcrf_apps.cli.train import train as train_command
from learning_sets import blobs

IMAGES, MASKS = blobs(4)
PAINTS = np.uint8([(255, 0, 0), (0, 200, 0), (0, 0, 255)])
FIXTURE = Path(__file__).parent / "fixtures" / "v1" / "segmenter.npz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "images", "masks":
        Path(name).mkdir()
    for index, (image, mask) in enumerate(zip(IMAGES, MASKS, strict=True)):
        Image.fromarray(image).save(f"images/{index}.tif")
        painted = PAINTS[mask]
        painted[::3] = 0
        Image.fromarray(painted).save(f"masks/{index}.png")
    shutil.copy(FIXTURE, "saved.npz")


def run(command):
    return main(command.split())


def train(flags=""):
    return run(f"train images masks -o model.npz --max-samples 1500 {flags}")


def test_train_scores_and_predict_paints_in_the_same_colours(capsys):
    shutil.copy("images/0.tif", "images/alone.tif")
    shutil.copy("masks/0.png", "masks/stray.png")
    assert train("--ignore black") == 0
    out, err = capsys.readouterr()
    assert "alone.tif has no mask" in err and "stray.png has no image" in err
    assert "On 1 held-back image: mean IoU 0." in out and "class 2 (#00c800): IoU" in out
    assert "fitted to 4 images" in out
    assert run("predict model.npz images -o found") == 0
    for index, mask in enumerate(MASKS):
        with Image.open(f"found/{index}.png") as found:
            assert np.mean(np.asarray(found.convert("RGB")) == PAINTS[mask]) > 0.93


def test_train_leaves_the_matching_of_exposures_to_the_library_unless_told():
    for flag, expected in ("", None), ("--match-exposure", True), ("--no-match-exposure", False):
        flags = train_command.make_context(
            "train", ["images", "masks", "-o", "m.npz", *flag.split()]
        )
        assert flags.params["match_exposure"] is expected


def test_the_score_is_that_of_an_image_the_model_never_saw(capsys):
    assert train("--no-refit --ignore 0 --features channels") == 0
    out, model = capsys.readouterr().out, gridcrf.load("model.npz")
    masks = [(mask + 1) * (np.arange(len(mask)) % 3 > 0)[:, None] for mask in MASKS]
    scores = [model.score(image, mask) for image, mask in zip(IMAGES, masks, strict=True)]
    (held,) = [index for index, score in enumerate(scores) if f"mean IoU {score:.3f}" in out]
    rest = [
        [item for index, item in enumerate(items) if index != held] for items in (IMAGES, masks)
    ]
    expected = gridcrf.Segmenter(**model.get_params()).fit(*rest, ignore=0)
    np.testing.assert_array_equal(model.predict_proba(IMAGES[0]), expected.predict_proba(IMAGES[0]))


def test_one_pair_of_files_trains_without_a_score(capsys):
    assert run("train images/0.tif masks/0.png -o model.npz --max-samples 500 --ignore 9") == 0
    out, err = capsys.readouterr()
    assert "fitted to 1 image," in out and "No score" in err and "--ignore 9 has no effect" in err


@pytest.mark.parametrize(
    ("images", "masks", "pairs", "problems"),
    [
        ("Cat.JPG a.b.png", "cat.png a.b.tif", ["Cat.JPG cat.png", "a.b.png a.b.tif"], 0),
        (
            "a.jpg b.jpg c.jpg",
            "a_mask.png b.jpg.png GT-c.png",
            ["a.jpg a_mask.png", "b.jpg b.jpg.png", "c.jpg GT-c.png"],
            0,
        ),
        (
            "img_1.png image2.png",
            "mask_1.png label2.png",
            ["image2.png label2.png", "img_1.png mask_1.png"],
            0,
        ),
        ("a.jpg a.png b.png", "a.png c.png", [], 3),
        ("a.png", "a.png a_mask.png", ["a.png a.png"], 1),
        ("a.png a_mask.png segment.png", None, ["a.png a_mask.png"], 1),
    ],
)
def test_pairing(images, masks, pairs, problems):
    for name, files in ("x", images), ("y", masks or ""):
        Path(name).mkdir()
        for file in files.split():
            Path(name, file).touch()
    found = pair_files(Path("x"), Path("y" if masks else "x"))
    assert [f"{image.name} {mask.name}" for image, mask in found.pairs] == pairs
    assert len(found.problems + found.spare) == problems


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Image.new("RGB", (5, 6)).save("masks/2.png"), "2.png is 5x6 pixels"),
        (lambda: Path("images/2.tif").write_bytes(b"junk"), "2.tif is damaged"),
        (lambda: Image.new("F", (64, 50), np.nan).save("images/2.tif"), "2.tif must be finite"),
        (lambda: shutil.rmtree("masks"), "masks: No such file"),
        (
            lambda: [p.rename(f"masks/x{p.name}") for p in list(Path("masks").iterdir())],
            "paired by name",
        ),
    ],
)
def test_a_bad_training_file_is_named(spoil, message, capsys):
    spoil()
    assert train() == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path("model.npz").exists()


def test_train_checks_its_output_first(capsys):
    assert run("train images masks -o saved.npz") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run("train images masks -o model.pkl") == 2


def test_predict_gives_what_the_library_gives():
    flags = "--save-probabilities p.npy --strength 2 --solver icm"
    assert run(f"predict saved.npz images/1.tif -o mask.npy {flags}") == 0
    model = gridcrf.load("saved.npz").set_params(strength=2, solver="icm")
    np.testing.assert_array_equal(np.load("mask.npy"), model.predict(IMAGES[1]))
    np.testing.assert_array_equal(np.load("p.npy"), model.predict_proba(IMAGES[1]))


def test_predict_goes_on_past_a_bad_file_and_spares_its_inputs(capsys):
    np.save("images/00.npy", np.zeros((8, 8, 2)))
    assert run("predict saved.npz images -o found --format tif") == 1
    assert "00.npy must have 3 channel" in capsys.readouterr().err
    assert sorted(path.name for path in Path("found").iterdir()) == [f"{n}.tif" for n in range(4)]
    assert run("predict saved.npz images/0.tif -o images/0.tif --overwrite") == 1
    assert "would replace the input" in capsys.readouterr().err


def test_predict_does_not_take_a_photo_for_a_volume(capsys):
    shutil.copy(Path(__file__).parent / "fixtures" / "v2" / "segmenter_volume.npz", "volumes.npz")
    assert run("predict volumes.npz images/0.tif -o found.png") == 1
    assert "fitted to volumes" in capsys.readouterr().err


def test_predict_refuses_what_is_no_segmenter(capsys):
    HMM().fit([np.zeros((2, 1))], [["a", "b"]]).save("chain.npz")
    for model, message in (
        ("chain.npz", "labels sequences"),
        ("images/0.tif", "not a gridcrf model"),
    ):
        assert run(f"predict {model} images -o found") == 1
        assert message in capsys.readouterr().err
    assert not Path("found").exists()


def test_a_model_saved_from_strokes_with_an_ignore_index_has_their_classes(tmp_path, monkeypatch):
    from commands import DISC, noisy, strokes_for, succeed

    monkeypatch.chdir(tmp_path)
    np.save("in.npy", noisy(DISC))
    np.save("strokes.npy", np.uint8([255, 7, 0])[strokes_for(DISC)])
    succeed(
        "segment in.npy --scribbles strokes.npy --unknown 255 --everywhere --save-model m.npz",
        "predict m.npz in.npy -o out.npy",
    )
    assert np.mean(np.load("out.npy") == 7 * DISC) > 0.95
