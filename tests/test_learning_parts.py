"""The mathematics of `Segmenter`, each part against something independent."""

import itertools

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import jaccard_score

from gridcrf._image.resampling import block_means, from_blocks
from gridcrf._learn import logistic
from gridcrf._learn.colours import ColourSurvey
from gridcrf._learn.features import _derivatives, multiscale_features, reach
from gridcrf._learn.field import Field, Patch, fit_pairwise, mean_loss, potts_field
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.objectives import likelihood, pseudo_likelihood
from gridcrf._learn.sampling import chosen_ranks
from gridcrf._learn.unary import Rows, jittered
from gridcrf._regions import PICTURE, grown, whole, within
from gridcrf.support import Overlaps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def silent(done, total):
    pass


def differences(function, point, step):
    nudges = step * np.eye(len(point))
    return [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]


def random_case(rng, shape, lowest_label):
    axes = len(shape)
    compatibility = rng.uniform(0.2, 1, (axes, 3, 3)) * (1 - np.eye(3))
    field = Field(
        rng.random(3), rng.uniform(0.5, 1, 2), rng.uniform(0.2, 0.7, (axes, 3)), compatibility
    )
    patch = Patch(rng.standard_normal((2, 3, *shape)), rng.random((3, axes, *shape)))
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
    [
        (pseudo_likelihood, (4, 5), 1e-5),
        (pseudo_likelihood, (3, 2, 4), 1e-5),
        (likelihood, (7, 1, 1), 1e-5),
        (likelihood, (1, 7), 1e-5),
        (likelihood, (4, 5), 3e-4),
    ],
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


@pytest.mark.parametrize("shape", [(3, 4), (3, 2, 4)])
def test_pseudo_likelihood_is_each_pixel_given_the_rest(rng, shape):
    field, patch, labels = random_case(rng, shape, 0)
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
    start = potts_field(3, [1], 2, 2).stronger(0.3)
    field = fit_pairwise(start, examples, objective, silent)
    assert mean_loss(field, examples, objective)[0] < mean_loss(start, examples, objective)[0] / 2
    assert field.compatibility[1, 0, 1] < field.compatibility[1, 1, 0]
    assert field.contrast[1, 1] > field.contrast[1, 0]


def test_features_see_no_farther_than_their_reach_and_ignore_mirroring(rng):
    geometry = Geometry.of(PICTURE)
    far = reach(geometry)[1]
    planes = rng.standard_normal((4, 20, 2 * far + 50), np.float32)
    middle = np.s_[:, far + 20 : far + 30]
    expected = np.array(multiscale_features(planes, middle, geometry))
    cropped = multiscale_features(planes[..., 20:-20].copy(), np.s_[:, far : far + 10], geometry)
    mirrored = np.array(multiscale_features(planes[..., ::-1].copy(), middle, geometry))
    np.testing.assert_allclose(cropped, expected, atol=1e-6)
    np.testing.assert_allclose(mirrored[..., ::-1], expected, atol=1e-3)


@pytest.mark.parametrize("thickness", [1, 1.5, 3, 40])
def test_a_volumes_features_see_no_farther_than_their_reach(rng, thickness):
    geometry, inner = Geometry.of((thickness, 1, 1)), np.s_[50:53, 0:5, 0:6]
    planes = rng.standard_normal((1, 103, 5, 6), np.float32)
    outer = grown(inner, reach(geometry), whole(planes.shape[1:]))
    cropped = multiscale_features(planes[:, *outer].copy(), within(outer, inner), geometry)
    np.testing.assert_allclose(cropped, multiscale_features(planes, inner, geometry), atol=1e-6)


@pytest.mark.parametrize("spacing", [(1, 1), (1, 1, 1), (2.5, 1, 1), (1, 7, 1.2)])
def test_derivatives_are_those_of_a_quadratic_at_any_spacing(rng, spacing):
    axes, step = len(spacing), 2
    gradient, hessian = rng.standard_normal(axes), rng.standard_normal((axes, axes))
    hessian += hessian.T
    places = (np.moveaxis(np.indices((9,) * axes), 0, -1) - 4) * spacing / step
    plane = places @ gradient + ((places @ hessian) * places).sum(axis=-1) / 2
    found, centre = _derivatives(np.float32(plane), step, spacing), (4,) * axes
    curvatures = np.linalg.eigvalsh(hessian)
    assert [rise[centre] for rise in found.rises] == pytest.approx(2 * gradient, abs=1e-4)
    assert found.laplacian[centre] == pytest.approx(curvatures.sum(), abs=1e-4)
    assert found.elongation[centre] == pytest.approx((2 * axes * curvatures.var()) ** 0.5, abs=1e-4)


@pytest.mark.parametrize("cell", [(8, 8), (2, 8, 8)])
def test_cells_are_aligned_to_the_image_and_interpolate_a_ramp(cell):
    last = slice(-len(cell), None)
    place, part = np.s_[1:12, 3:45, 13:70][last], np.s_[3:9, 12:36, 20:60][last]
    ramp = np.float32(np.indices((12, 48, 72)[last]))
    cells = block_means(ramp[:, *place], place, cell)
    assert cells[:, *[1] * len(cell)].tolist() == [2.5, 11.5, 19.5][last]
    np.testing.assert_allclose(from_blocks(cells, place, part, cell), ramp[:, *part], atol=1e-4)


def test_components_are_uncorrelated_over_the_training_set(rng):
    mixing = rng.standard_normal((4, 4))
    images = [1e6 + shift + rng.standard_normal((20, 20, 4)) @ mixing for shift in range(3)]
    survey = ColourSurvey(match_exposure=False)
    for image in images:
        survey.add(image, "image")
    found = survey.colours().components(np.vstack(images)).reshape(4, -1)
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
    truth, predicted, tally = rng.choice([-3, 5, 9], 300), rng.choice([5, 9, 70], 300), Overlaps()
    tally.add(predicted[:100], truth[:100])
    tally.add(predicted[100:], truth[100:])
    assert tally.mean_iou() == pytest.approx(jaccard_score(truth, predicted, average="macro"))
    assert tally.accuracy() == np.mean(truth == predicted)
