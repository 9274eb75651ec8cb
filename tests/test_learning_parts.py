"""The mathematics of `Segmenter`, each part against something independent."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import jaccard_score

from gridcrf._learn import logistic
from gridcrf._learn.blur import blur
from gridcrf._learn.cells import enlarged, pooled
from gridcrf._learn.colours import ColourSurvey
from gridcrf._learn.features import REACH, multiscale_features
from gridcrf._learn.field import Field, Patch, fit_pairwise, mean_loss, potts_field
from gridcrf._learn.objectives import likelihood, pseudo_likelihood
from gridcrf._learn.sampling import chosen_ranks
from gridcrf._learn.scores import Tally
from gridcrf._learn.unary import Rows, jittered


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def silent(done, total):
    pass


def differences(function, point, step):
    nudges = step * np.eye(len(point))
    return [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]


def random_case(rng, shape, lowest_label):
    compatibility = rng.uniform(0.2, 1, (2, 3, 3)) * (1 - np.eye(3))
    field = Field(
        rng.random(3), rng.uniform(0.5, 1, 2), rng.uniform(0.2, 0.7, (2, 3)), compatibility
    )
    patch = Patch(rng.standard_normal((2, 3, *shape)), rng.random((3, 2, *shape)))
    return field, patch, rng.integers(lowest_label, 3, shape)


def test_the_regression_gradient_matches_finite_differences(rng):
    model = logistic.Logistic(*(rng.standard_normal(shape) for shape in [(4, 6), (3, 6), (3, 4)]))
    rows, labels = rng.standard_normal((30, 5)), rng.integers(3, size=30)
    expected = differences(
        lambda w: logistic.log_loss(model.like(w), rows, labels)[0], model.flat(), 1e-6
    )
    np.testing.assert_allclose(logistic.log_loss(model, rows, labels)[1], expected, atol=1e-7)


def test_without_hinges_the_regression_is_scikit_learns(rng):
    labels = rng.integers(3, size=5000)
    rows = np.float32(rng.standard_normal((5000, 4)) + np.eye(3, 4)[labels])
    ours = logistic.fit_logistic(logistic.untrained(4, 0, 3, rng), rows, labels, 0.01, silent)
    padded = np.column_stack([rows, np.ones(5000)])  # Our penalty covers the constant term.
    theirs = LogisticRegression(C=1 / (2 * 0.01 * 5000), fit_intercept=False).fit(padded, labels)
    np.testing.assert_allclose(
        np.exp(ours.log_probabilities(rows.T)).T, theirs.predict_proba(padded), atol=3e-3
    )


def test_hinges_learn_what_no_line_separates(rng):
    rows = rng.standard_normal((2000, 2), np.float32)
    labels = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    starts = [logistic.untrained(2, 16, 2, rng) for _ in range(2)]
    model = logistic.averaged(
        [logistic.fit_logistic(s, rows, labels, 1e-4, silent) for s in starts]
    )
    assert np.mean(model.log_probabilities(rows.T).argmax(axis=0) == labels) > 0.95


@pytest.mark.parametrize("lowest_label", [0, -1])
@pytest.mark.parametrize(
    ("objective", "shape", "tolerance"),
    [(pseudo_likelihood, (4, 5), 1e-5), (likelihood, (1, 7), 1e-5), (likelihood, (4, 5), 3e-4)],
)
def test_field_gradients_match_finite_differences(rng, objective, shape, tolerance, lowest_label):
    field, patch, labels = random_case(rng, shape, lowest_label)
    _, gradient = mean_loss(field, [(patch, labels)], objective)
    expected = differences(
        lambda step: mean_loss(field.moved(step), [(patch, labels)], objective)[0],
        0 * gradient,
        1e-2,
    )
    assert np.abs(gradient).max() > 30 * tolerance
    np.testing.assert_allclose(gradient, expected, atol=tolerance)


def test_pseudo_likelihood_is_each_pixel_given_the_rest(rng):
    field, patch, labels = random_case(rng, (3, 4), 0)
    crf, expected = field.crf(patch), 0
    for pixel in np.ndindex(labels.shape):
        variants = np.repeat(labels[None], 3, axis=0)
        variants[:, *pixel] = range(3)
        expected += crf.energy(labels) + special.logsumexp([-crf.energy(y) for y in variants])
    assert pseudo_likelihood(crf, labels).value == pytest.approx(expected)


@pytest.mark.parametrize(("shape", "tolerance"), [((1, 6), 1e-9), ((2, 3), 0.02)])
def test_likelihood_sums_out_the_unknown_labels(rng, shape, tolerance):
    field, patch, labels = random_case(rng, shape, 0)
    labels.flat[[1, 2]] = -1
    crf = field.crf(patch)
    every = np.reshape(list(itertools.product(range(3), repeat=6)), (-1, *shape))
    odds = np.exp([-crf.energy(y) for y in every])
    agrees = ((every == labels) | (labels < 0)).all(axis=(1, 2))
    expected = -np.log(odds[agrees].sum() / odds.sum())
    assert likelihood(crf, labels).value == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("objective", [pseudo_likelihood, likelihood])
def test_fitting_finds_which_labels_meet_and_where(rng, objective):
    """Bands of 0, 1, 2 from the top, whose borders the second affinity marks."""
    labels = np.repeat(np.arange(3), 4)[:, None].repeat(12, axis=1)
    affinities = np.ones((2, 2, 12, 12), np.float32)
    affinities[1, 1, [3, 7]] = 0
    evidence = np.float32(rng.normal(labels == np.arange(3)[:, None, None], 1.5))
    examples = [(Patch(evidence[None], affinities), labels)]
    start = potts_field(3, [1], 2).stronger(0.3)
    field = fit_pairwise(start, examples, objective, silent)
    assert mean_loss(field, examples, objective)[0] < mean_loss(start, examples, objective)[0] / 2
    assert field.compatibility[1, 0, 1] < field.compatibility[1, 1, 0]
    assert field.contrast[1, 1] > field.contrast[1, 0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 2), (30, 41)])
@pytest.mark.parametrize("step", [1, 2, 16])
def test_blur_is_a_binomial_filter_with_holes(rng, shape, step):
    plane, taps = rng.random(shape, np.float32), np.zeros(4 * step + 1)
    taps[::step] = np.array([1, 4, 6, 4, 1]) / 16
    padded = np.pad(plane, 2 * step, "symmetric")
    expected = ndimage.convolve1d(ndimage.convolve1d(padded, taps, 0), taps, 1)
    np.testing.assert_allclose(
        blur(plane, step), expected[2 * step : -2 * step, 2 * step : -2 * step], rtol=1e-5
    )


def test_features_see_no_farther_than_their_reach_and_ignore_mirroring(rng):
    planes = rng.standard_normal((4, 20, 2 * REACH + 50), np.float32)
    middle = np.s_[:, REACH + 20 : REACH + 30]
    expected = np.array(multiscale_features(planes, middle))
    cropped = multiscale_features(planes[..., 20:-20].copy(), np.s_[:, REACH : REACH + 10])
    mirrored = np.array(multiscale_features(planes[..., ::-1].copy(), middle))
    np.testing.assert_allclose(cropped, expected, atol=1e-6)
    np.testing.assert_allclose(mirrored[..., ::-1], expected, atol=1e-3)


def test_cells_are_aligned_to_the_image_and_interpolate_a_ramp():
    place, part = np.s_[3:45, 13:70], np.s_[12:36, 20:60]
    ramp = np.float32(np.mgrid[:48, :72])
    cells = pooled(ramp[:, *place], place)
    assert cells[:, 1, 1].tolist() == [11.5, 19.5]
    np.testing.assert_allclose(enlarged(cells, place, part), ramp[:, *part], atol=1e-4)


def test_components_are_uncorrelated_over_the_training_set(rng):
    mixing = rng.standard_normal((4, 4))
    images = [1e6 + shift + rng.standard_normal((20, 20, 4)) @ mixing for shift in range(3)]
    survey = ColourSurvey()
    for image in images:
        survey.add(image, "image")
    found = survey.colours().components(np.vstack(images), 1.0).reshape(4, -1)
    covariance = np.cov(found, bias=True)
    np.testing.assert_allclose(covariance, np.diag(sorted(covariance.diagonal())[::-1]), atol=1e-5)
    assert covariance[0, 0] == pytest.approx(1)


def test_draws_are_bounded_and_favour_rare_classes(rng):
    counts = np.array([10**9, 10**7, 3])
    ranks = chosen_ranks(counts, 0.5, 11_000, rng)
    assert [len(chosen) for chosen in ranks] == pytest.approx([10_000, 1000, 16], abs=2)
    assert set(ranks[2]) == {0, 1, 2}
    everything = chosen_ranks(np.array([50, 20]), 0, 1000, rng)
    assert [chosen.tolist() for chosen in everything] == [list(range(50)), list(range(20))]


@pytest.mark.parametrize(("gap", "expected"), [(2, 1), (0.1, 0.15), (0, 0)])
def test_jitter_follows_how_images_differ_and_not_how_classes_do(rng, gap, expected):
    labels, images = rng.integers(2, size=4000), rng.choice([3, 8], 4000)
    features = np.float32(np.column_stack([10 * labels, gap * (images == 8)]))
    noisy, _ = jittered(Rows(features, labels, images), np.arange(4000), rng)
    np.testing.assert_allclose((noisy - features).std(axis=0), [0, expected], rtol=0.05, atol=0.005)


def test_the_tally_is_scikit_learns_jaccard_score(rng):
    truth, predicted, tally = rng.choice([-3, 5, 9], 300), rng.choice([5, 9, 70], 300), Tally()
    tally.add(truth[:100], predicted[:100])
    tally.add(truth[100:], predicted[100:])
    assert tally.mean_iou() == pytest.approx(jaccard_score(truth, predicted, average="macro"))
    assert tally.accuracy() == np.mean(truth == predicted)
