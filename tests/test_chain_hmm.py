"""The HMM's estimates: against counts by hand, scikit-learn's naive Bayes, and enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.exceptions import ConvergenceWarning

from gridcrf.chain import HMM
from sequences import as_strings, labellings, tagged

X, Y = tagged([6] * 40)
TRANSITIONS = np.array([[0.9, 0.1], [0.2, 0.8]])


def hidden_states(rng, transitions, shape):
    states = np.zeros(shape, int)
    for t in range(1, shape[1]):
        states[:, t] = rng.random(shape[0]) < transitions[states[:, t - 1], 1]
    return states


def test_counts_are_smoothed():
    model = HMM(alpha=0.5).fit([["a", "b", "b"], ["b"], []], [[0, 1, 1], [0], []])
    assert_allclose(model.startprob_, [2.5 / 3, 0.5 / 3])
    assert_allclose(model.transmat_, [[0.25, 0.75], [0.25, 0.75]])
    assert_allclose(model.emissionprob_, [[0.5, 0.5], [0.5 / 3, 2.5 / 3]])
    assert (model.features_, model.emissions_) == (["a", "b"], "discrete")
    assert not hasattr(model, "means_")


@pytest.mark.parametrize(
    ("theirs", "convert", "emissions"),
    [
        (naive_bayes.GaussianNB(var_smoothing=0), lambda x: x * [1, 100, 1] + 1e6, "gaussian"),
        (naive_bayes.BernoulliNB(), lambda x: (x > 0.7) * 1.0, "discrete"),
        (naive_bayes.BernoulliNB(), lambda x: np.c_[x > 0.7, x > 99, x < 99], "discrete"),
        (naive_bayes.CategoricalNB(), lambda x: np.digitize(x, [0, 1]), "discrete"),
        (naive_bayes.MultinomialNB(), lambda x: sparse.csr_array(abs(x) // 0.5), "multinomial"),
    ],
)
def test_order_0_is_naive_bayes(theirs, convert, emissions):
    x, rows = list(map(convert, X)), convert(np.vstack(X))
    ours = HMM(order=0).fit(x, Y)
    expected = theirs.fit(rows, np.concatenate(Y)).predict_proba(rows)
    assert ours.emissions_ == emissions
    assert_allclose(np.vstack(ours.predict_proba(x)), expected, atol=1e-7)


def test_lists_of_strings_are_counts():
    strings, counts = as_strings(X), [x > 0.7 for x in X]
    expected = HMM(emissions="multinomial").fit(counts, Y).log_probability(counts, Y)
    assert_allclose(HMM().fit(strings, Y).log_probability(strings, Y), expected)


def test_an_unseen_symbol_counts_as_missing():
    model = HMM().fit([["a", "b", "b"]], [[0, 1, 1]])
    assert_allclose(model.predict_proba([["new"]])[0], [model.startprob_])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_step_of_baum_welch_matches_enumeration():
    x = [[0, 2, 1, 1], [2], [], [1, 0, 0]]
    before, after = (HMM(2, alpha=0, n_init=1, max_iter=n, tol=0).fit(x) for n in (1, 2))
    starts, moves, emitted, totals = np.zeros(2), np.zeros((2, 2)), np.zeros((2, 3)), []
    for symbols in filter(None, x):
        paths = labellings(len(symbols), 2)
        joint = before.startprob_[paths[:, 0]] * before.emissionprob_[paths, symbols].prod(axis=1)
        joint *= before.transmat_[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        totals.append(joint.sum())
        for path, chance in zip(paths, joint / joint.sum(), strict=True):
            starts[path[0]] += chance
            np.add.at(moves, (path[:-1], path[1:]), chance)
            np.add.at(emitted, (path, symbols), chance)
    assert_allclose(before.log_likelihood(x), np.insert(np.log(totals), 2, 0))
    assert_allclose(before.score(x), -before.loss_curve_[-1])
    for name, counts in ("startprob_", starts), ("transmat_", moves), ("emissionprob_", emitted):
        assert_allclose(getattr(after, name), counts / counts.sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("transitions", [TRANSITIONS, TRANSITIONS[::-1]], ids=["stay", "swap"])
@pytest.mark.parametrize("emissions", ["gaussian", "discrete"])
def test_baum_welch_recovers_the_model(emissions, transitions):
    rng = np.random.default_rng(0)
    states = hidden_states(rng, transitions, (40, 100))
    x = 3 * states + rng.normal(size=states.shape)
    model = HMM(2).fit(x if emissions == "gaussian" else np.digitize(x, [0, 1, 2, 3]))
    order = np.argsort(model.means_[:, 0] if emissions == "gaussian" else model.emissionprob_[:, 4])
    assert model.emissions_ == emissions
    assert_allclose(model.transmat_[order][:, order], transitions, atol=0.05)
    assert (np.diff(model.loss_curve_) < 1e-6).all()
    if emissions == "gaussian":
        assert_allclose(model.means_[order, 0], [0, 3], atol=0.1)
        assert_allclose(model.variances_, 1, atol=0.1)


def test_the_seed_fixes_the_result(set_threads):
    x, _ = tagged([50] * 120)
    curves = []
    for threads, seed in (1, 0), (3, 0), (1, 1):
        set_threads(threads)
        curves.append(HMM(3, n_init=1, tol=1e-3, seed=seed).fit(x).loss_curve_)
    assert curves[0] == curves[1] != curves[2]


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("x", [[[0.5, 0.5, 0.5]], [[0.1, 9.0], [0.2]], [["a"]], [[1, 2, 1]]])
def test_an_unvisited_state_gives_no_nan(x, alpha):
    unreachable = [(previous, 4) for previous in [None, *range(5)]]
    model = HMM(5, alpha=alpha, forbidden=unreachable).fit(x)
    marginals = np.vstack(model.predict_proba(x))
    assert_allclose(marginals.sum(axis=1), 1)
    assert_array_equal(marginals[:, 4], 0)
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite([*model.loss_curve_, model.score(x)]).all()


def test_without_smoothing_a_sequence_can_be_impossible():
    model = HMM(alpha=0).fit([["a", "b"]], [[0, 1]])
    assert_array_equal(model.log_likelihood([["b", "a"], [], ["a", "b"]]), [-np.inf, 0, 0])
    with pytest.raises(ValueError, match="sequence 1 is forbidden"):
        model.predict([["a"], ["b"]])


def test_progress_is_reported_and_an_early_stop_warns():
    calls = []
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        HMM(2, n_init=2, max_iter=2).fit(X, progress=lambda *call: calls.append(call))
    assert sorted(set(calls)) == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, X, "labels y, or n_states"),
        ({"n_states": 0}, X, "n_states must be at least 1"),
        ({"n_states": 10**6}, X, "GiB"),
        ({"n_states": 2, "alpha": -1}, X, "alpha must be at least 0"),
        ({"n_states": 2, "emissions": "poisson"}, X, "emissions must be None or one of"),
        ({"n_states": 2, "emissions": "discrete"}, X, "sequence 0 of X must hold symbols"),
        ({"n_states": 2, "emissions": "multinomial"}, X, "counts, so at least 0"),
        ({"n_states": 2, "emissions": "gaussian"}, [["a"]], "real numbers"),
        ({"n_states": 2}, [["a", 1]], "only strings or only integers"),
    ],
)
def test_bad_settings_are_named(settings, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HMM(**settings).fit(x)


@pytest.mark.parametrize("constant", [0.0, 0.1, 7e12])
def test_the_units_of_a_column_do_not_matter(constant):
    """Daily returns beside traded volume, and a column that never changes."""
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(2, size=40), 25)
    returns = rng.normal(0, np.where(states, 0.03, 0.005))
    x = np.c_[returns, rng.normal(5e7, 1e7, len(states)), np.full(len(states), constant)]
    standard = x[:, :2] / x[:, :2].std(axis=0)
    model = HMM().fit([x], [states])
    assert_allclose(model.variances_[:, 0], [0.005**2, 0.03**2], rtol=0.15)
    expected = HMM().fit([standard], [states]).predict_proba([standard])
    assert_allclose(model.predict_proba([x]), expected, atol=1e-6)
    agreement = np.mean(HMM(2).fit([x]).predict([x])[0] == states)
    assert max(agreement, 1 - agreement) > 0.97


def test_integer_measurements_are_gaussian():
    is_busy = np.repeat(np.arange(20) % 2, 50)
    volume = np.random.default_rng(0).normal(60_000 + 30_000 * is_busy, 10_000).astype(int)
    for series in volume, volume.tolist(), volume // 200, np.c_[volume, volume > 0]:
        model = HMM(n_states=2, n_init=1).fit([series])
        assert model.emissions_ == "gaussian"
        assert abs(np.mean(model.predict([series])[0] == is_busy) - 0.5) > 0.45


def test_many_numbered_symbols_stay_discrete():
    rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    words = rng.permutation(50_000)[rng.zipf(1.2, 1000) % 50_000]
    for symbols in words, rng.integers(500, size=1000):
        assert HMM().fit([symbols], [labels]).emissions_ == "discrete"
