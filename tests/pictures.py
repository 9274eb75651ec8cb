"""Made-up pictures for the tests of `segment` and `refine`, and checks on their results."""

import numpy as np

DISC = np.hypot(*np.mgrid[-30:30, -40:40]) < 18
_NOISE = np.random.default_rng(0).normal(0, 8, (*DISC.shape, 3))
PHOTO = (np.where(DISC[..., None], (190, 80, 60), (70, 110, 150)) + _NOISE).astype(np.uint8)


def overlap(found, truth):
    return np.logical_and(found, truth).sum() / np.logical_or(found, truth).sum()


def awkward_images(count):
    """A generator and an image: tiny, thin, flat, strided, or with extreme values."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        shape = [(1, 1), (1, 2), (1, 3000), (700, 1)][seed] if seed < 4 else rng.integers(1, 40, 2)
        values = rng.random((*shape, rng.choice([1, 2, 3, 9]))) * rng.choice([0, 1, 1])
        dtype, scale = [("u1", 255), ("i8", -9e18), ("f2", 6e4), ("f4", 3e38), ("f8", 1e-310)][
            seed % 5
        ]
        yield rng, (values * scale).astype(dtype)[::-1]


def assert_consistent(result):
    probabilities = result.probabilities
    assert probabilities.shape == (*result.labels.shape, len(result.classes))
    assert probabilities.dtype == np.float32
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
    np.testing.assert_array_equal(result.classes[probabilities.argmax(axis=2)], result.labels)
