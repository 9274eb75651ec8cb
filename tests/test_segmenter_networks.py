"""`Segmenter` on another model's output, and on DINOv2's features."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import gridcrf
from gridcrf._labels.metrics import class_overlaps
from gridcrf._learn import refiner_training
from gridcrf._learn.refiner_training import clearly_better
from gridcrf._refine.parameters import Regression
from learning_sets import accuracy, blobs

FIXTURES = Path(__file__).parent / "fixtures" / "v2"
TINY = FIXTURES / "tiny_dinov2"  # One layer with random weights, on patches of 4 pixels.
IMAGES, MASKS = blobs(4, noise=15)
NEW, TRUTH = blobs(2, noise=15, seed=1)


def coarse(images, masks, bias=0):
    """Pairs of (K, h, w) logits, at a quarter of the size, and images."""
    rng = np.random.default_rng(0)
    maps = [rng.normal(3 * np.eye(3)[mask[2::4, 2::4]] + [bias, 0, 0], 0.5) for mask in masks]
    return [(np.moveaxis(each, -1, 0), image) for each, image in zip(maps, images, strict=True)]


def refined(pairs):
    return [gridcrf.refine(*pair, logits=True, channels_first=True).labels for pair in pairs]


def refiner(**settings):
    usual = {"features": "probabilities", "logits": True, "max_samples": 1500}
    return gridcrf.Segmenter(**usual | settings)


@pytest.fixture(scope="module")
def biased():
    return refiner().fit(coarse(IMAGES, MASKS, bias=4), MASKS)


def test_with_nothing_to_learn_the_refiner_is_refine(tmp_path):
    train, test = coarse(IMAGES, MASKS), coarse(NEW, TRUTH)
    refiner().fit(train, [10 * labels for labels in refined(train)]).save(tmp_path / "model.npz")
    model = gridcrf.load(tmp_path / "model.npz")
    for found, expected in zip(model.predict(test), refined(test), strict=True):
        assert_array_equal(found, 10 * expected)


def test_the_refiner_learns_what_refine_cannot_know(biased):
    test = coarse(NEW, TRUTH, bias=4)
    assert accuracy(biased.predict(test), TRUTH) > max(0.9, accuracy(refined(test), TRUTH) + 0.1)


def test_the_forms_of_a_map_are_one_thing(biased):
    logits, image = coarse(NEW, TRUTH, bias=4)[0]
    expected, last = biased.predict((logits, image)), np.moveaxis(logits, 0, -1)
    assert_array_equal(biased.predict((last + 1000, image)), expected)
    other = copy.copy(biased).set_params(logits=False, channels_first=True)
    assert_array_equal(other.predict((special.softmax(logits, axis=0), image)), expected)
    with pytest.raises(ValueError, match="logits=True"):
        other.predict((logits, image))
    with pytest.raises(ValueError, match="classes first or last"):
        biased.predict((np.zeros((9, 12, 16)), image))
    with pytest.raises(ValueError, match="must have 3 features"):
        biased.predict((logits[:2], image))
    with pytest.raises(ValueError, match='go with features="probabilities"'):
        refiner(features="channels").fit(IMAGES, MASKS)


def test_the_refiners_chunks_agree_with_the_whole_image(biased):
    da, lazily = pytest.importorskip("dask.array"), pytest.importorskip("gridcrf.dask")
    (image,), (mask,) = blobs(1, (40, 900), noise=15)
    logits = 3 * np.eye(3)[:, np.roll(mask, 2, axis=1)] + np.reshape([4, 0, 0], (3, 1, 1))
    model = copy.copy(biased).set_params(channels_first=True)
    found = lazily.predict(model, (da.from_array(logits, (3, 40, 450)), image)).compute()
    assert np.mean(found == model.predict((logits, image))) > 0.995


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_saved_refiner_predicts_what_it_always_did(version, tmp_path):
    """Never make these files again: if this fails, users' saved models have changed too."""
    gridcrf.load(FIXTURES.parent / version / "segmenter_refiner.npz").save(tmp_path / "again.npz")
    model = gridcrf.load(tmp_path / "again.npz")
    with np.load(FIXTURES.parent / version / "segmenter_refiner_case.npz") as case:
        found = model.predict_proba((case["logits"], case["image"]))
        assert_allclose(found, case["probabilities"], atol=2e-3)


def test_a_refiner_keeps_the_regression_that_it_was_fitted_with(monkeypatch, tmp_path):
    train, (test, _) = coarse(IMAGES, MASKS), coarse(NEW, TRUTH)
    limits, layers = refiner_training.shipped_regression()
    other = Regression(limits, [*layers[:-1], 0.9 * layers[-1]])
    with monkeypatch.context() as patched:
        patched.setattr(refiner_training, "shipped_regression", lambda: other)
        model = refiner().fit(train, MASKS)
    model.save(tmp_path / "model.npz")
    loaded = gridcrf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(test), model.predict_proba(test))


def test_a_gain_counts_only_if_it_is_spread_over_the_parts():
    def parts(*errors):
        truth = np.arange(100) % 2
        return np.array(
            [class_overlaps(truth ^ (np.arange(100) < n), truth, 2)[:2] for n in errors]
        )

    usual = parts(*[30] * 8)
    assert clearly_better(parts(28, 29, 28, 27, 29, 28, 28, 30), usual)
    assert not clearly_better(parts(0, *[30] * 7), usual)
    assert not clearly_better(usual, usual)


@pytest.fixture
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


def test_patches_are_the_networks_own(transformers):
    import torch

    from gridcrf._pretrained.dino import Dino

    picture = np.random.default_rng(0).integers(256, size=(64, 256, 3), dtype=np.uint8)
    batch = ((picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    network = transformers.Dinov2Model.from_pretrained(TINY).requires_grad_(False)
    tokens = network(torch.tensor(batch[None]).float()).last_hidden_state[0, 1:].numpy()
    for same in picture, picture / 255:
        assert_allclose(Dino(str(TINY)).patches(same), tokens.T.reshape(-1, 16, 64), atol=1e-4)


def test_a_network_with_registers_keeps_them_and_other_kinds_are_refused(transformers, tmp_path):
    import torch

    from gridcrf._pretrained.dino import Dino

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    sizes |= {"image_size": 16, "patch_size": 4}
    config = transformers.Dinov2WithRegistersConfig(**sizes, initializer_range=0.5)
    network = transformers.Dinov2WithRegistersModel(config).eval().requires_grad_(False)
    network.save_pretrained(tmp_path / "registers")
    picture = np.random.default_rng(0).random((64, 256, 3))
    batch = ((picture - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    tokens = network(torch.tensor(batch[None]).float()).last_hidden_state[0, 5:].numpy()
    found = Dino(str(tmp_path / "registers")).patches(picture)
    assert_allclose(found, tokens.T.reshape(-1, 16, 64), atol=1e-3)

    transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(tmp_path / "vit")
    with pytest.raises(OSError, match="not DINOv2, since its model_type is 'vit'"):
        gridcrf.Segmenter(features=f"dinov2:{tmp_path / 'vit'}").fit(IMAGES, MASKS)
    with pytest.raises(OSError, match="not SAM 2"):
        gridcrf.Scene(IMAGES[0], assist=TINY)


def test_it_learns_from_a_network_that_runs_once_for_each_image(
    transformers, monkeypatch, tmp_path
):
    calls, forward = [], transformers.Dinov2Model.forward
    monkeypatch.setattr(
        transformers.Dinov2Model, "forward", lambda *a, **k: calls.append(1) or forward(*a, **k)
    )
    model = gridcrf.Segmenter(features=f"dinov2:{TINY}", max_samples=1500).fit(IMAGES, MASKS)
    assert model.score(NEW, TRUTH) > 0.9 and len(calls) == len(IMAGES) + len(NEW)
    model.save(tmp_path / "model.npz")
    loaded = gridcrf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(NEW[0]), model.predict_proba(NEW[0]))
    assert loaded.predict(NEW[0][:1, :5, 0]).shape == (1, 5)


def test_a_version_2_file_finds_its_network_and_refuses_another(transformers, tmp_path):
    """Never make these files again: if this fails, users' saved models have changed too."""
    model = gridcrf.load(FIXTURES / "segmenter_dinov2.npz")
    model.set_params(features=f"dinov2:{shutil.copytree(TINY, tmp_path / 'moved')}", strength=0)
    with np.load(FIXTURES / "segmenter_dinov2_case.npz") as case:
        assert_allclose(model.predict_proba(case["image"]), case["probabilities"], atol=0.01)
    config = transformers.Dinov2Config.from_pretrained(TINY)
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "other")
    with pytest.raises(ValueError, match="the network that was fitted to"):
        model.set_params(features=f"dinov2:{tmp_path / 'other'}").predict(NEW[0])


def test_what_the_network_cannot_take_is_refused_before_it_is_loaded():
    model = gridcrf.load(FIXTURES / "segmenter_dinov2.npz")
    assert model.features == "dinov2:tiny_dinov2"
    with pytest.raises(ValueError, match="grey or RGB"):
        model.fit(np.zeros((8, 8, 5)), np.eye(8))
    with pytest.raises(ValueError, match="takes no spacing"):
        copy.copy(model).set_params(spacing=(1, 1, 1)).fit(IMAGES, MASKS)
    with pytest.raises(ValueError, match="cannot work in chunks"):
        pytest.importorskip("gridcrf.dask").predict(model, NEW[0])
