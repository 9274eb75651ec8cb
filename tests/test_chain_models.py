"""One contract for ChainCRF, MEMM and HMM: every answer is checked by enumeration."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import gridcrf
from gridcrf.chain import HMM, MEMM, ChainCRF
from sequences import LABELS, as_strings, labellings, tagged

X, Y = tagged()
FORBIDDEN = [("O", "I"), (None, "I")]
KINDS = [ChainCRF, MEMM, HMM]


def stays(label, previous, observation):
    return (label == previous) * observation[0]


def opens(label, previous, observation):
    return previous is None and label == "B" and observation[1] > 0


MODELS = {
    "crf": ChainCRF(0.1),
    "crf-forbidden": ChainCRF(0.1, forbidden=FORBIDDEN),
    "crf-functions": ChainCRF(0.1, feature_functions=[stays, opens], forbidden=FORBIDDEN),
    "crf-order-0": ChainCRF(0.1, order=0),
    "memm": MEMM(0.1),
    "memm-forbidden": MEMM(0.1, forbidden=FORBIDDEN),
    "memm-functions": MEMM(0.1, feature_functions=[stays, opens]),
    "hmm": HMM(),
    "hmm-forbidden": HMM(forbidden=FORBIDDEN),
    "hmm-order-0": HMM(order=0),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(X, Y)


def step_scores(model, observation, previous):
    """Each label's score at one step, from the documented attributes alone."""
    if isinstance(model, HMM):
        chances = model.startprob_ if previous is None else model.transmat_[previous]
        with np.errstate(divide="ignore"):
            scores = np.log(chances)
        return scores + norm.logpdf(observation, model.means_, model.variances_**0.5).sum(axis=1)
    scores = model.coef_ @ observation + model.intercept_
    name = None if previous is None else LABELS[previous]
    if previous is not None:
        scores += model.transitions_[previous]
    for theta, function in zip(model.theta_, model.feature_functions or [], strict=True):
        scores += [theta * function(label, name, observation) for label in LABELS]
    scores[[(name, label) in (model.forbidden or []) for label in LABELS]] = -np.inf
    return log_softmax(scores) if isinstance(model, MEMM) else scores


def enumerated(model, x, clamp=None):
    """Every labelling of x, and its log-probability."""
    paths = labellings(len(x))
    scores = np.zeros(len(paths))
    for t, observation in enumerate(x):
        table = np.array([step_scores(model, observation, i if t else None) for i in range(3)])
        scores += table[paths[:, t - 1], paths[:, t]]
    for position, label in (clamp or {}).items():
        scores[LABELS[paths[:, position]] != label] = -np.inf
    return paths, scores - logsumexp(scores)


CLAMPS = [{1: "I", -1: "O"}, {0: "O"}, None, {}, {2: "B"}, None, None, {1: "I"}, None, None]
with_and_without_clamps = pytest.mark.parametrize("clamp", [None, CLAMPS], ids=["free", "clamped"])


def cases(model, clamp):
    return [enumerated(model, x, clamp and clamp[i]) for i, x in enumerate(X)]


@with_and_without_clamps
def test_labels_marginals_and_probabilities_match_enumeration(model, clamp):
    labels, marginals = model.predict(X, clamp=clamp), model.predict_proba(X, clamp=clamp)
    of_truth = model.log_probability(X, Y, clamp=clamp)
    for i, (paths, logs) in enumerate(cases(model, clamp)):
        assert_array_equal(labels[i], LABELS[paths[logs.argmax()]])
        assert_allclose(marginals[i], np.tensordot(np.exp(logs), np.eye(3)[paths], 1), atol=1e-12)
        truth = (LABELS[paths] == np.array(Y[i], str)).all(axis=1)
        assert_allclose(of_truth[i], logs[truth][0], atol=1e-10)


@with_and_without_clamps
def test_k_best_match_enumeration(model, clamp):
    rankings = model.k_best(X, 5, clamp=clamp)
    for ranking, (paths, logs) in zip(rankings, cases(model, clamp), strict=True):
        best = np.argsort(-logs)[: min(5, np.isfinite(logs).sum())]
        assert_array_equal(ranking.labels, LABELS[paths[best]])
        assert_allclose(ranking.log_probabilities, logs[best], atol=1e-10)


@with_and_without_clamps
def test_samples_follow_the_distribution(model, clamp):
    samples = model.sample(X, 5000, clamp=clamp)
    for draws, (paths, logs) in zip(samples, cases(model, clamp), strict=True):
        cells = np.searchsorted(LABELS, draws) @ 3 ** np.arange(paths.shape[1])[::-1]
        shares = np.bincount(cells, minlength=len(paths)) / 5000
        assert_allclose(shares, np.exp(logs), atol=0.03)
        assert not shares[logs == -np.inf].any()


def test_the_grid_has_the_same_distribution(model):
    for x in X[0], X[1], X[5]:
        grid = model.to_grid(x, clamp={0: "B"})
        paths, logs = enumerated(model, x, {0: "B"})
        scores = -np.array([grid.energy(path[None]) for path in paths])
        assert grid.shape == (1, len(x))
        assert_allclose(scores - logsumexp(scores), logs, atol=1e-10)


def test_the_lattice_solvers_give_the_same_answers_on_the_grid():
    model = clone(MODELS["crf-forbidden"]).fit(X, Y)
    grid = model.to_grid(X[4])
    labels = gridcrf.solve(grid, "max-product").labels[0]
    assert_array_equal(model.classes_[labels], model.predict(X)[4])
    assert_allclose(gridcrf.solve(grid, "sum-product").marginals[0], model.predict_proba(X)[4])


def test_empty_and_one_token_sequences(model):
    for batch in [], [[]], [[], []], [X[1]], [[], X[1], np.zeros((0, 3))]:
        lengths = list(map(len, batch))
        labels = model.predict(batch)
        assert list(map(len, labels)) == lengths
        assert [p.shape for p in model.predict_proba(batch)] == [(n, 3) for n in lengths]
        assert [s.shape for s in model.sample(batch, 2)] == [(2, n) for n in lengths]
        best = [ranking.log_probabilities[0] for ranking in model.k_best(batch, 2)]
        assert_allclose(model.log_probability(batch, labels), best, atol=1e-12)


def test_pickling_keeps_the_model(model):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.log_probability(X, Y), model.log_probability(X, Y))


def test_score_is_the_share_of_tokens(model):
    assert model.score(X, Y) == np.mean(np.concatenate(model.predict(X)) == np.concatenate(Y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [list, as_strings])
def test_neither_threads_nor_neighbouring_sequences_change_an_answer(kind, form, set_threads):
    many, y = tagged([0, 1, 9, 30] * 250, seed=1)
    many, answers = form(many), []
    for count in 1, 3:
        set_threads(count)
        model = kind().fit(many, y)
        answers.append(
            (np.vstack(model.predict_proba(many)), np.hstack(model.sample(many, seed=5)))
        )
    for one, three in zip(*answers, strict=True):
        assert_array_equal(one, three)
    assert_allclose(model.predict_proba(many[-1:])[0], answers[0][0][-30:])
    assert (np.hstack(model.sample(many, seed=6)) != answers[0][1]).any()


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learn_can_search_the_settings(kind):
    many, y = tagged([6] * 30)
    name = "var_smoothing" if kind is HMM else "l2"
    search = GridSearchCV(kind(), {name: [1e4, 0.01]}, cv=2).fit(many, y)
    assert search.best_params_ == {name: 0.01}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("names", [[10, -3, 7], ["é", "", "a b"], [2.0, 0.0, 1.0], [True] * 3])
def test_labels_come_back_as_they_were_given(kind, names):
    y = [[names["BIO".index(label)] for label in labels] for labels in Y]
    model = kind().fit(X, y)
    assert model.classes_.tolist() == sorted(set(names))
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_label_is_impossible(kind):
    model = kind().fit(X, Y)
    assert model.log_probability([X[1]], [["new"]])[0] == -np.inf
    assert model.score([X[1]], [["new"]]) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_transitions_can_be_forbidden_after_fit(kind):
    model = kind().fit(X, Y).set_params(forbidden=[("B", "B"), ("B", "O")])
    draws = model.sample(X[:1], 500)[0]
    assert set(draws[:, 1:][draws[:, :-1] == "B"]) == {"I"}
    with pytest.warns(UserWarning, match="'X', which is not a label"):
        model.set_params(forbidden=[("B", "X")]).predict(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("settings", "x", "y", "message"),
    [
        ({}, X, [*Y[:3], ["B"], *Y[4:]], "sequence 3 has 3 tokens in X but 1 labels in y"),
        ({}, X, Y[:-1], "as many sequences, got 10 and 9"),
        ({}, [[], []], [[], []], "at least one token"),
        ({}, [X[0], np.ones((1, 2))], Y[:2], r"sequence 1 of X must have shape \(T, 3\)"),
        ({}, [X[0], X[1] * np.nan], Y[:2], "got nan at position 0 in sequence 1"),
        ({}, X[0], Y[0], "put a single sequence in a list"),
        ({}, "text", Y, "X must be a list of sequences, got str"),
        ({}, [[{"a": None}]], [["B"]], "feature 'a' in sequence 0"),
        ({}, X[:1], [["B", 1, "B", 1]], "all strings or all integers, got int and str"),
        ({}, X[:1], [[0, 1, 0.5, 1]], "strings or integers, got 0.5"),
        ({}, X[:1], [[0, 1, np.nan, 1]], "strings or integers, got nan"),
        ({"order": 2}, X, Y, "order must be 0 or 1, got 2"),
        ({"forbidden": ("O", "I")}, X, Y, r"\(previous, label\) pairs, got 'O'"),
        (
            {"forbidden": FORBIDDEN},
            [X[5]],
            [["O", "I"]],
            r"sequence 0 .*\('O', 'I'\) at position 1",
        ),
    ],
)
def test_bad_training_data_is_named(kind, settings, x, y, message):
    model = kind(**settings)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(x, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.predict([np.ones((2, 4))]), r"must have shape \(T, 3\), got \(2, 4\)"),
        (lambda m: m.predict(X, clamp={0: "B"}), "clamp must be a list"),
        (lambda m: m.predict(X, clamp=[None]), "each of the 10 sequences, got 1"),
        (lambda m: m.predict(X[:2], clamp=[None, {1: "B"}]), "sequence 1 has position 1"),
        (lambda m: m.predict(X[:1], clamp=[{0: "X"}]), "'X', which is not in classes_"),
        (lambda m: m.predict(X[3:5], clamp=[{}, {2: "O", 3: "I"}]), "sequence 1 .* position 3"),
        (lambda m: m.sample(X[:2], clamp=[None, {0: "I"}]), "sequence 1 is forbidden"),
        (lambda m: m.k_best(X, 0), "k must be at least 1"),
        (lambda m: m.k_best([np.ones((99, 3))], 10**12), "GiB"),
        (lambda m: m.sample(X, 10**12), "GiB"),
        (lambda m: m.to_grid([]), "at least one token"),
        (lambda m: m.log_probability(X[:2], Y[1:3]), "sequence 0 has 4 tokens"),
    ],
)
def test_bad_questions_are_named(kind, ask, message):
    model = kind(forbidden=FORBIDDEN).fit(X, Y)
    with pytest.raises((ValueError, TypeError), match=message):
        ask(model)
