"""The features against textbook loops, and the field against the Gaussian it stands for."""

from itertools import product

import numpy as np
import pytest
from scipy import fft, ndimage, stats

import gridcrf
from gridcrf._denoise import filters, non_local, shrinkage
from gridcrf._denoise.discrete import Candidates, diagonal_of
from gridcrf._denoise.field import Likelihood, gaussian_crf
from gridcrf._denoise.highlights import Highlights
from gridcrf._denoise.noise.bias import Clipping, RicianFloor
from gridcrf._denoise.noise.model import precision_of
from gridcrf._denoise.potentials import Potentials

EDGES = [(np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])]
SHAPES = [(2, 2), (6, 4), (18, 34)]


def random_plane(shape, seed=0):
    return 2 * np.random.default_rng(seed).standard_normal(shape, np.float32)


def textbook_shrinkage(planes, spectrum, gain_of, shifts):
    """Of planes with a margin of 16, in which the result is right only for the inner 8."""
    image, guide, variance = planes
    totals, weights = np.zeros((2, *image.shape))
    for down, right in shifts:
        for y, x in product(range(down, len(image) - 7, 8), range(right, image.shape[1] - 7, 8)):
            block = np.s_[y : y + 8, x : x + 8]
            noise = variance[y + 4, x + 4] * spectrum
            gain = gain_of(fft.dctn(guide[block], norm="ortho") ** 2 / noise)
            gain[0, 0] = 1
            kept = fft.idctn(gain * fft.dctn(image[block], norm="ortho"), norm="ortho")
            totals[block] += kept / np.sum(gain**2 * noise)
            weights[block] += 1 / np.sum(gain**2 * noise)
    return totals / np.maximum(weights, 1e-30)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [8, 16])
def test_dct_shrinkage(shape, count):
    image, variance = random_plane(shape), np.exp(random_plane(np.array(shape) // 2, 1) / 4)
    spectrum, shifts = (
        np.exp(random_plane((8, 8), 2) / 4),
        shrinkage.spread_shifts(count, 0, (3, 6)),
    )
    padded, levels = np.pad(image, 16, "symmetric"), np.pad(filters.doubled(variance), 16, "edge")
    first = textbook_shrinkage(
        (padded, padded, levels),
        spectrum,
        lambda power: 1.0 * (power > 2.7**2),
        shifts[: count // 2],
    )
    expected = textbook_shrinkage(
        (padded, first, levels), spectrum, lambda power: power / (power + 1), shifts[count // 2 :]
    )
    found = shrinkage.dct_shrinkage(image, variance, spectrum, shifts)
    np.testing.assert_allclose(found, expected[16:-16, 16:-16], atol=1e-4)


def test_a_tile_has_the_blocks_of_the_whole_image():
    image, variance = random_plane((64, 80)), np.ones((32, 40), np.float32)
    whole, tile = (
        shrinkage.dct_shrinkage(
            image[y:, x:], variance, filters.WHITE, shrinkage.spread_shifts(8, 0, (y, x))
        )
        for y, x in [(0, 0), (2, 12)]
    )
    np.testing.assert_allclose(tile[16:, 16:], whole[18:, 28:], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_similar_pixels(shape):
    image, guide = random_plane(shape), random_plane(shape, 1)
    tolerance = 3 * np.exp(random_plane(np.array(shape) // 2, 2) / 10)
    values, guides = (np.pad(each, 12, "symmetric") for each in (image, guide))
    expected = np.empty(shape)
    for y, x in product(range(0, shape[0], 2), range(0, shape[1], 2)):
        corners = non_local.OFFSETS + np.array([y + 12, x + 12])
        patches = guides[*(corners[:, None] + non_local.PATCH_OFFSETS).T]
        own = guides[*(non_local.PATCH_OFFSETS + np.array([y + 12, x + 12])).T]
        distances = np.mean((patches - own[:, None]) ** 2, axis=0)
        weights = np.maximum(1 - distances / tolerance[y // 2, x // 2] ** 2, 0) ** 2
        cells = [values[top : top + 2, left : left + 2] for top, left in corners]
        expected[y : y + 2, x : x + 2] = np.average(cells, axis=0, weights=weights)
    np.testing.assert_allclose(
        non_local.similar_pixels(image, guide, tolerance), expected, atol=1e-4
    )


def test_box_mean():
    image = random_plane((19, 34))
    expected = ndimage.uniform_filter(image, 7)
    np.testing.assert_allclose(filters.box_mean(image, 3), expected, atol=1e-5)


@pytest.fixture
def terms():
    """The arguments of `gaussian_crf`, with one pixel missing."""
    centre, root, gain, estimate, deviation, observed, *gates = random_plane((8, 3, 32)) / 4
    gates = 1 / (1 + np.exp(4 * np.array(gates) + 1))
    potentials = Potentials(centre, 2 * np.exp(root), gates, np.exp(gain), None)
    certainty = np.full_like(centre, 0.6)
    certainty[1, 3] = 0
    return potentials, Likelihood(observed, certainty, (0.7, 0.3)), 20 * estimate, np.exp(deviation)


def residuals(z, potentials, likelihood, estimate, deviation):
    """The energy is half the sum of their squares."""
    noise = (likelihood.observed - estimate) / deviation - z
    centre, root, gates, gain, _ = potentials
    known = likelihood.certainty > 0
    terms = [np.sqrt(likelihood.certainty) * noise, root * (z - centre)]
    for d, (p, q) in enumerate(EDGES):
        slope = (estimate[q] - estimate[p]) / deviation[p]
        weight = 2 * gates[d][p] * gain[p] * root[p] * root[q]
        terms.append(np.sqrt(weight) * (z[q] - z[p] + slope / (1 + abs(slope) / 16)))
        terms.append(np.sqrt(likelihood.couplings[d] * known[p] * known[q]) * (noise[q] - noise[p]))
    return np.concatenate(terms, axis=None)


def test_the_field_has_the_stated_energy_up_to_a_constant(terms):
    crf = gaussian_crf(*terms)
    gaps = [crf.energy(z) - np.sum(residuals(z, *terms) ** 2) / 2 for z in random_plane((9, 3, 32))]
    assert np.ptp(gaps) < 1e-2


def test_the_posterior_mean_is_the_least_squares_solution(terms):
    at_zero = residuals(np.zeros((3, 32)), *terms)
    design = np.transpose([residuals(x.reshape(3, 32), *terms) - at_zero for x in np.eye(96)])
    exact = np.linalg.lstsq(design, -at_zero)[0].reshape(3, 32)
    crf = gaussian_crf(*terms)
    np.testing.assert_allclose(diagonal_of(crf).ravel(), np.sum(design**2, axis=0), rtol=1e-4)
    np.testing.assert_allclose(gridcrf.solve(crf).labels, exact, atol=1e-4)


def test_the_discrete_energy_is_the_continuous_one_up_to_a_constant(terms):
    crf = gaussian_crf(*terms)
    candidates = Candidates.of(crf)
    choices = np.random.default_rng(0).integers(candidates.crf.n_labels, size=(10, *crf.shape))
    gaps = [candidates.crf.energy(each) - crf.energy(candidates.values(each)) for each in choices]
    assert np.ptp(gaps) < 1e-2


@pytest.mark.parametrize("truth", [(1, 0, 0), (0.3, 0.6, 0.6), (0.5, 1.0, 0)])
def test_the_likelihood_has_the_precision_of_the_noise(truth):
    """The DCT's basis diagonalises a field on four neighbours, so its spectrum can be read off."""
    slope = np.diff(np.eye(8), axis=0)
    across, down = np.kron(np.eye(8), slope), np.kron(slope, np.eye(8))
    precision = truth[0] * np.eye(64) + truth[1] * across.T @ across + truth[2] * down.T @ down
    basis = np.kron(*[fft.dct(np.eye(8), axis=0, norm="ortho")] * 2)
    spectrum = np.diag(basis @ np.linalg.inv(precision) @ basis.T).reshape(8, 8)
    np.testing.assert_allclose(precision_of(spectrum), truth, atol=1e-6)


@pytest.mark.parametrize("value", [0.0, 10.0, 128.0, 250.0])
def test_clipping_is_inverted_without_bias(value):
    seen = np.clip(stats.norm(value, 25).ppf(np.linspace(0, 1, 4001)[1:-1]), 0, 255)
    means = np.array([seen.mean()])
    bias = Clipping(0.0, 255.0).of(means, np.array([25.0]))
    assert means - bias == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize("value", [5.0, 20.0, 60.0, 300.0])
def test_the_rician_floor_is_inverted_without_bias(value):
    means = np.array([stats.rice(value / 20, loc=7, scale=20).mean()])
    assert means - RicianFloor(7, 20).of(means, None) == pytest.approx(7 + value, abs=0.1)


@pytest.mark.parametrize("power", [0.02, 0.5, 1])
def test_highlights_are_compressed_smoothly_and_expanded_exactly(power):
    highlights, values = Highlights(*np.array([[3.0], [2.0], [power]])), np.geomspace(1, 1e5, 40)
    compressed = highlights.compressed(values)
    np.testing.assert_array_equal(compressed[values < 3], values[values < 3])
    np.testing.assert_allclose(highlights.moved(values[:-1], np.diff(compressed)), values[1:])
    slopes = (highlights.moved(values, np.full(40, 1e-5)) - values) / 1e-5
    np.testing.assert_allclose(highlights.stretch(values), slopes, rtol=1e-3)
