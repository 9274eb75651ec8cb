"""The features against textbook loops, and the field against the Gaussian it stands for."""

from itertools import product

import numpy as np
import pytest
from scipy import fft, ndimage, stats

import gridcrf
from gridcrf._denoise import filters
from gridcrf._denoise.discrete import Candidates, diagonal_of
from gridcrf._denoise.field import Likelihood, gaussian_crf
from gridcrf._denoise.highlights import Highlights
from gridcrf._denoise.noise.bias import Clipping, RicianFloor
from gridcrf._denoise.noise.model import precision_of
from gridcrf._denoise.potentials import Potentials

EDGES = [(np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])]
SHAPES = [(1, 1), (5, 3), (19, 34)]


def random_plane(shape, seed=0):
    return 2 * np.random.default_rng(seed).standard_normal(shape, np.float32)


def textbook_shrinkage(planes, spectrum, gain_of, rows):
    image, guide, variance = (np.pad(x.astype(float), 8, "symmetric") for x in planes)
    totals, weights = np.zeros((2, *image.shape))
    for y, x in product(range(len(image) - 7)[rows], range(image.shape[1] - 7)):
        block = np.s_[y : y + 8, x : x + 8]
        noise = variance[y + 4, x + 4] * spectrum
        gain = gain_of(fft.dctn(guide[block], norm="ortho") ** 2 / noise)
        gain[0, 0] = 1
        kept = fft.idctn(gain * fft.dctn(image[block], norm="ortho"), norm="ortho")
        totals[block] += kept / np.sum(gain**2 * noise)
        weights[block] += 1 / np.sum(gain**2 * noise)
    return totals[8:-8, 8:-8] / weights[8:-8, 8:-8]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("stride", "starts"), [(2, (0, 1)), (4, (1, 3))])
def test_dct_shrinkage(shape, stride, starts):
    image, variance = random_plane(shape), np.exp(random_plane(shape, 1) / 4)
    spectrum = np.exp(random_plane((8, 8), 2) / 4)
    first = textbook_shrinkage(
        (image, image, variance),
        spectrum,
        lambda power: 1.0 * (power > 2.7**2),
        np.s_[starts[0] :: stride],
    )
    expected = textbook_shrinkage(
        (image, first, variance),
        spectrum,
        lambda power: power / (power + 1),
        np.s_[starts[1] :: stride],
    )
    np.testing.assert_allclose(
        filters.dct_shrinkage(image, variance, spectrum, stride), expected, atol=1e-4
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_similar_pixels(shape):
    image, guide = (np.pad(random_plane(shape, seed), 9, "symmetric") for seed in (0, 1))
    tolerance = 3 * np.exp(random_plane(image.shape, 2) / 10)
    totals, weights = np.zeros((2, *image.shape))
    for shift in filters._OFFSETS:
        squares = (guide - np.roll(guide, shift, (0, 1))) ** 2
        distance = ndimage.correlate(squares, np.tile([1, 0, 1, 0, 1], (5, 1)) / 15)
        weight = np.maximum(1 - distance / tolerance**2, 0) ** 2
        totals += weight * np.roll(image, shift, (0, 1))
        weights += weight
    inner = np.s_[9:-9, 9:-9]
    result = filters.similar_pixels(image[inner], guide[inner], tolerance[inner])
    np.testing.assert_allclose(result, (totals / weights)[inner], atol=1e-4)


def test_box_mean():
    image = random_plane((19, 34))
    expected = ndimage.uniform_filter(image, 7)
    np.testing.assert_allclose(filters.box_mean(image, 3), expected, atol=1e-5)


@pytest.fixture
def terms():
    """The arguments of `gaussian_crf`, with one pixel missing."""
    centre, root, gain, estimate, deviation, observed, *gates = random_plane((8, 5, 19)) / 4
    gates = 1 / (1 + np.exp(4 * np.array(gates) + 1))
    potentials = Potentials(centre, 2 * np.exp(root), gates, np.exp(gain), None)
    certainty = np.full_like(centre, 0.6)
    certainty[2, 3] = 0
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
    gaps = [crf.energy(z) - np.sum(residuals(z, *terms) ** 2) / 2 for z in random_plane((9, 5, 19))]
    assert np.ptp(gaps) < 1e-2


def test_the_posterior_mean_is_the_least_squares_solution(terms):
    at_zero = residuals(np.zeros((5, 19)), *terms)
    design = np.transpose([residuals(x.reshape(5, 19), *terms) - at_zero for x in np.eye(95)])
    exact = np.linalg.lstsq(design, -at_zero)[0].reshape(5, 19)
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
