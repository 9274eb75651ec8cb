"""The model file: old files keep opening, and bad ones get a clear error."""

import errno
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gridcrf
from gridcrf import _saved
from gridcrf.chain import HMM, MEMM, ChainCRF
from sequences import as_strings, tagged

# Written by the first release, with what each model answered then. Never write them again.
FIXTURES = Path(__file__).parent / "fixtures" / "v1"
ANSWERS = json.loads((FIXTURES / "chains.json").read_text())
X, Y = tagged()
FORMS = {
    "dense": X,
    "sparse": [sparse.csr_array(abs(x)) for x in X],
    "strings": as_strings(X),
    "awkward-names": [[{"\0é\ud800\n": abs(row[0]), 7: "x"} for row in x] for x in X],
    "symbols": [x.argmax(axis=1) for x in X],
    "rows-of-symbols": [np.digitize(x, [0, 1]) for x in X],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def rewrite(source, path, header_changes=None, **array_changes):
    """Copy a fixture with changes, knowing only the documented layout. None drops an array."""
    with np.load(FIXTURES / source, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item()) | (header_changes or {})
    arrays |= {"header": np.bytes_(json.dumps(header))} | array_changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


@pytest.mark.parametrize("name", ANSWERS)
def test_version_1_files_keep_their_answers(name):
    model, then = gridcrf.load(FIXTURES / name), ANSWERS[name]
    assert type(model).__name__ == then["kind"]
    assert model.predict([then["x"]])[0].tolist() == then["labels"]
    assert_allclose(model.predict_proba([then["x"]])[0], then["marginals"], atol=1e-11)


@pytest.mark.parametrize("kind", [ChainCRF, MEMM, HMM])
@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_model_is_exactly_the_same(kind, form, path):
    x = FORMS[form]
    model = kind(forbidden=[("O", "I"), (None, "I")], max_iter=np.int64(500)).fit(x, Y)
    model.save(path)
    gridcrf.load(path).save(str(path))
    loaded = gridcrf.load(str(path))
    assert (loaded.get_params(), loaded.features_) == (model.get_params(), model.features_)
    assert_array_equal(np.vstack(loaded.predict_proba(x)), np.vstack(model.predict_proba(x)))
    assert_array_equal(np.hstack(loaded.predict(x)), np.hstack(model.predict(x)), strict=True)
    assert clone(loaded).fit(x, Y).loss_curve_ == loaded.loss_curve_


def test_settings_survive_strict_json():
    solver = gridcrf.solvers.SumProduct(damping=0.25)
    value = [None, True, 1, -np.inf, "inf", (1, [2]), {3}, {(4, 5): {"float": 0.1}}, solver]
    text = json.dumps(_saved._encode("setting", value), allow_nan=False)
    assert _saved._decode(json.loads(text)) == value


def test_what_cannot_be_stored_is_named_and_nothing_is_written(path):
    class Mine(ChainCRF):
        pass

    functions = {"feature_functions": [lambda label, previous, x: label == previous]}
    for model, message in [
        (ChainCRF(), "not fitted"),
        (Mine().fit(X, Y), "Mine is your own class"),
        (ChainCRF(**functions).fit(X, Y), "feature_functions holds .* use pickle"),
        (MEMM(**functions).fit(X, Y).set_params(feature_functions=None), "feature_functions"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failed_save_keeps_the_old_file(failure, path, monkeypatch):
    def fail(stream, **_):
        stream.write(b"half a model")
        raise failure

    path.write_bytes(b"the old model")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(type(failure)):
        gridcrf.load(FIXTURES / "memm.npz").save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"the old model"]


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        gridcrf.load(tmp_path / "absent.npz")
    with pytest.raises(OSError, match=r"cannot write .*absent"):
        gridcrf.load(FIXTURES / "memm.npz").save(tmp_path / "absent" / "model.npz")
    with pytest.raises(TypeError, match="path must be a string or a path, got int"):
        gridcrf.load(3)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(pickle.dumps(ChainCRF())),
        lambda path: np.savez(path, weights=np.ones(3)),
        lambda path: np.savez(path, header=np.ones(3)),
        lambda path: np.savez(path, header="a table of results"),
        lambda path: rewrite("memm.npz", path, {"format": "other"}),
    ],
)
def test_a_foreign_file_is_refused(write, path):
    write(path)
    with pytest.raises(ValueError, match=r"model\.npz is not a gridcrf model"):
        gridcrf.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"version": 99, "state": None}, "version 99, which is newer"), ({"kind": "Path"}, "'Path'")],
)
def test_a_newer_file_asks_for_an_upgrade(changes, message, path):
    with pytest.raises(ValueError, match=f"{message}.*upgrade gridcrf"):
        gridcrf.load(rewrite("memm.npz", path, changes))


@pytest.mark.parametrize(
    ("source", "arrays", "message"),
    [
        ("memm.npz", {"coef": None}, "'coef' is missing"),
        ("memm.npz", {"coef": np.ones((3, 4))}, "coef must have shape"),
        ("memm.npz", {"intercept": np.array([0, np.inf, 0])}, "intercept holds inf"),
        ("memm.npz", {"intercept": np.array(["a", "b", "c"])}, "intercept has the wrong type"),
        ("memm.npz", {"classes": np.array(["B", "I", "O"], object)}, "allow_pickle=False"),
        ("memm.npz", {"classes": np.array(["B", "B", "O"])}, "distinct"),
        ("hmm_gaussian.npz", {"variances": np.zeros((2, 3))}, "variances holds 0"),
        ("hmm_discrete.npz", {"startprob": np.array([2.0, 0, -1])}, "startprob holds -1"),
    ],
)
def test_wrong_contents_are_named(source, arrays, message, path):
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        gridcrf.load(rewrite(source, path, **arrays))


def test_a_cut_or_a_flipped_bit_is_caught_or_harmless(path):
    whole = (FIXTURES / "chain_crf_numbers.npz").read_bytes()
    expected = pickle.dumps(gridcrf.load(FIXTURES / "chain_crf_numbers.npz"))
    for place in range(0, len(whole), 5):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"damaged|not a gridcrf model"):
            gridcrf.load(path)
        flipped = bytearray(whole)
        flipped[place] ^= 1 << place % 8
        path.write_bytes(flipped)
        try:
            assert pickle.dumps(gridcrf.load(path)) == expected
        except ValueError as error:
            assert path.name in str(error)


def test_the_other_byte_order_is_read(path):
    model = gridcrf.load(FIXTURES / "chain_crf_numbers.npz")
    rewrite("chain_crf_numbers.npz", path, transitions=model.transitions_.astype(">f8"))
    assert_array_equal(gridcrf.load(path).predict_proba(X)[0], model.predict_proba(X)[0])


def test_a_file_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "1e-7")
    with pytest.raises(ValueError, match="GRIDCRF_MAX_GIB"):
        gridcrf.load(FIXTURES / "memm.npz")
