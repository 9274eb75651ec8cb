"""The features against textbook loops, and the field against the Gaussian it stands for."""

from itertools import product

import numpy as np
import pytest
from scipy import fft, ndimage, stats

from gridcrf._denoise import filters
from gridcrf._denoise.inference import Inference, Likelihood
from gridcrf._denoise.learned import discretise, posterior
from gridcrf._denoise.noise import GaussianNoise, PhotonNoise
from gridcrf._denoise.potentials import EDGES, potentials_from
from gridcrf.solvers import MeanField

SHAPES = [(1, 1), (5, 3), (19, 34)]


def random_plane(shape, seed=0):
    return 2 * np.random.default_rng(seed).standard_normal(shape, np.float32)


def textbook_shrinkage(image, guide, gain_of):
    image, guide = (np.pad(x.astype(float), 8, "symmetric") for x in (image, guide))
    totals, weights = np.zeros((2, *image.shape))
    for y, x in np.ndindex(len(image) - 7, image.shape[1] - 7):
        block = np.s_[y : y + 8, x : x + 8]
        gain = gain_of(fft.dctn(guide[block], norm="ortho") ** 2)
        gain[0, 0] = 1
        kept = fft.idctn(gain * fft.dctn(image[block], norm="ortho"), norm="ortho")
        totals[block] += kept / np.sum(gain**2)
        weights[block] += 1 / np.sum(gain**2)
    return (totals / weights)[8:-8, 8:-8]


@pytest.mark.parametrize("shape", SHAPES)
def test_dct_shrinkage(shape):
    image = random_plane(shape)
    first = textbook_shrinkage(image, image, lambda power: 1.0 * (power > 2.7**2))
    expected = textbook_shrinkage(image, first, lambda power: power / (power + 1))
    np.testing.assert_allclose(filters.dct_shrinkage(image), expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_similar_pixels(shape):
    image, guide = (np.pad(random_plane(shape, seed), 9, "symmetric") for seed in (0, 1))
    totals, weights = np.zeros((2, *image.shape))
    for shift in product(range(-7, 8), repeat=2):
        squares = (guide - np.roll(guide, shift, (0, 1))) ** 2
        distance = ndimage.correlate(squares, np.tile([1, 0, 1, 0, 1], (5, 1)) / 15)
        weight = np.maximum(1 - distance / 3**2, 0) ** 2
        totals += weight * np.roll(image, shift, (0, 1))
        weights += weight
    inner = np.s_[9:-9, 9:-9]
    result = filters.similar_pixels(image[inner], guide[inner], 3.0)
    np.testing.assert_allclose(result, (totals / weights)[inner], atol=1e-4)


def test_box_mean():
    image = random_plane((19, 34))
    expected = ndimage.uniform_filter(image, 7)
    np.testing.assert_allclose(filters.box_mean(image, 3), expected, atol=1e-5)


@pytest.fixture
def field():
    estimate = random_plane((5, 6))
    observed = estimate + random_plane((5, 6), 1) / 2
    potentials = potentials_from(estimate, random_plane((8, 5, 6), 2) / 5)
    return potentials, Likelihood(observed, np.ones_like(observed))


def residuals(values, potentials, likelihood):
    """The energy is half the sum of their squares."""
    z = values - potentials.estimate
    terms = [values - likelihood.observed, np.sqrt(potentials.precision) * (z - potentials.centre)]
    for d, (p, q) in enumerate(EDGES):
        weight, wanted = potentials.weights[d], potentials.differences[d]
        terms.append(np.sqrt(weight[p]) * (z[q] - z[p] - wanted[p]))
    return np.concatenate(terms, axis=None)


def test_the_discrete_energy_is_the_continuous_one_up_to_a_constant(field):
    crf, window = discretise(*field, size=7, spacing=0.8)
    gaps = []
    for labels in np.random.default_rng(0).integers(7, size=(10, *crf.shape)):
        values = window.middle + window.step * (labels - 3)
        gaps.append(crf.energy(labels) - np.sum(residuals(values, *field) ** 2) / 2)
    assert np.ptp(gaps) < 1e-3


def test_the_posterior_mean_is_the_least_squares_solution(field):
    at_zero = residuals(np.zeros((5, 6)), *field)
    design = np.transpose([residuals(x.reshape(5, 6), *field) - at_zero for x in np.eye(30)])
    exact = np.linalg.lstsq(design, -at_zero)[0].reshape(5, 6)
    belief = posterior(*field, Inference(MeanField(), seed=0))
    np.testing.assert_allclose(belief.mean, exact, atol=0.02)
    np.testing.assert_allclose(belief.variance.ravel(), 1 / np.sum(design**2, axis=0), rtol=0.15)


@pytest.mark.parametrize("rate", [0.3, 2.0, 40.0])
def test_the_photon_transform_is_inverted_without_bias(rate):
    noise, counts = PhotonNoise(gain=3.0, black=10.0), np.arange(200)
    mean = stats.poisson(rate).pmf(counts) @ noise.stabilise(10 + 3 * counts)
    assert noise.restore(mean) == pytest.approx(10 + 3 * rate, abs=0.06)


@pytest.mark.parametrize("value", [0.0, 10.0, 128.0, 250.0])
def test_clipping_is_inverted_without_bias(value):
    noise = GaussianNoise(25.0, (0.0, 255.0), 25.0)
    seen = np.clip(stats.norm(value, 25).ppf(np.linspace(0, 1, 4001)[1:-1]), 0, 255)
    assert noise.restore(noise.stabilise(seen).mean()) == pytest.approx(value, abs=0.1)
