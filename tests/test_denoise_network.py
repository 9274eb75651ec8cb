"""The convolution against SciPy's, and the whole learned model against PyTorch's."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from gridcrf._denoise.convolution import convolve, packed_filters, resample
from gridcrf._denoise.features import Features
from gridcrf._denoise.field import LearnedField, Likelihood
from gridcrf._denoise.inference import Inference

BORDER = (1, 1), (1, 1), (0, 0)


@pytest.mark.parametrize(("floor", "adds"), [(-np.inf, False), (0.0, True)])
@pytest.mark.parametrize(("shape", "n"), [((1, 2), 16), ((4, 7), 32), ((11, 77), 48)])
def test_convolution_matches_scipy(floor, adds, shape, n):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((*shape, n), np.float32)
    filters = rng.standard_normal((3, 3, n, n), np.float32)
    bias = rng.standard_normal(n, np.float32)

    def output(o):
        pairs = ((np.maximum(x[..., i], floor), filters[:, :, i, o]) for i in range(n))
        return sum(ndimage.correlate(*pair, mode="constant") for pair in pairs) + bias[o]

    expected = np.pad(np.stack([output(o) for o in range(n)], -1) + adds * x, BORDER)
    layer = packed_filters(filters.reshape(-1, n), 3)
    result = convolve(
        np.pad(x, BORDER), layer, bias, floor, adds, np.zeros(expected.shape, np.float32)
    )
    np.testing.assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 20)])
def test_resampling_matches_a_product_of_matrices(height, width):
    rng = np.random.default_rng(0)
    shapes = (2 * height, 2 * width, 16), (2, 2, 16, 48), (48,), (48, 2, 2, 16), (2, 2, 16)
    fine, down, down_bias, up, up_bias = (rng.standard_normal(s, np.float32) for s in shapes)
    groups = fine.reshape(height, 2, width, 2, 16)
    coarse = np.einsum("yixjc,ijco->yxo", groups, down) + down_bias
    added = np.einsum("yxc,cijo->yixjo", coarse, up) + up_bias[:, None]

    padded = np.pad(fine, BORDER)
    result = np.zeros((height + 2, width + 2, 48), np.float32)
    resample(padded, packed_filters(down.reshape(-1, 48), 1), down_bias, result)
    np.testing.assert_allclose(result, np.pad(coarse, BORDER), atol=1e-4)
    resample(result, packed_filters(up.reshape(48, -1), 1), up_bias.ravel(), padded)
    np.testing.assert_allclose(padded, np.pad(fine + added.reshape(fine.shape), BORDER), atol=1e-3)


@pytest.mark.parametrize("name", ["plain", "grey", "plain_colour", "colour", "inpainting"])
def test_numba_gives_what_training_gave(name):
    """training/denoiser.py stores these examples along with the weights."""
    with np.load(Path(__file__).with_name("trained") / f"{name}.npz") as saved:
        stored = {key: saved[key].astype(np.float32) for key in saved}
    estimate, deviation = stored["estimate"], stored["deviation"]
    cells = np.pad(np.moveaxis(stored["cells"], 0, 2), ((1, 1), (1, 1), (0, 0)))
    features = Features(estimate, deviation, np.ascontiguousarray(cells), stored["conditions"])
    observed = estimate + deviation * stored["observed"]
    couplings = map(tuple, stored["couplings"].tolist())
    certainty = stored["certainty"] * np.ones_like(observed)
    likelihoods = list(map(Likelihood, observed, certainty, couplings))

    field = LearnedField(Inference(variance=True, tol=1e-5, max_iter=100))
    beliefs = field.posterior(name, features, likelihoods)
    means, variances = map(np.array, zip(*beliefs, strict=True))
    assert stored["mean"].std() > 0.05
    np.testing.assert_allclose((means - estimate) / deviation, stored["mean"], atol=2e-3)
    np.testing.assert_allclose(variances / deviation**2, stored["variance"], rtol=5e-3, atol=1e-6)
