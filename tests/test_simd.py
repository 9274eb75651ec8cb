import numba
import numpy as np
import pytest

from gridcrf._engine import simd
from gridcrf._engine.elementary import exp, log, soft_minimum
from gridcrf._engine.jit import kernel, lean_kernel


@lean_kernel
def elementary(a, b, out):
    a, b, out = simd.vectors(a), simd.vectors(b), simd.vectors(out)
    for i in range(len(a)):
        out[0, i] = exp(-a[i])
        out[1, i] = log(a[i])
        out[2, i] = soft_minimum(a[i], b[i])


@kernel
def across_lanes(values, out):
    a, rest = simd.load(values, 1), simd.load(values, 20)
    simd.store(out, (0, 0), simd.shift_up(a, rest))
    simd.store(out, (1, 0), simd.shift_down(a, rest))
    simd.store(out, (2, 0), simd.where((a > 3) & (a != 9), -a, 0.5))
    return simd.lane_sum(a), simd.lane_max(a)


@lean_kernel
def on_eight_lanes(values):
    a, b = simd.half_vectors(values)[0], simd.half_vectors(values)[1]
    simd.half_vectors(values)[1] = simd.where(a > 2, exp(-b), simd.shift_up(a, b))
    return simd.lane_sum(a), simd.lane_min(b), simd.lane_max(b)


@pytest.mark.parametrize(("dtype", "largest"), [(np.float32, 80), (np.float64, 700)])
def test_elementary_functions_match_numpy(dtype, largest):
    a = np.geomspace(1e-20, largest, 3200, dtype=dtype).reshape(-1, 16)
    b = np.random.default_rng(0).uniform(0, 20, a.shape).astype(dtype)
    out = np.empty((3, *a.shape), dtype)
    elementary(a, b, out)
    # Without fused multiply-add, reducing the argument rounds it once more.
    rounding = a * np.finfo(dtype).eps if numba.config.CPU_NAME == "generic" else 0
    assert (abs(out[0] / np.exp(-a.astype(float)) - 1) < 1e-6 + rounding).all()
    np.testing.assert_allclose(out[1], np.log(a.astype(float)), rtol=3e-7, atol=1e-7)
    np.testing.assert_allclose(out[2], -np.logaddexp(-a.astype(float), -b), atol=2e-6)


def test_elementary_functions_at_the_extremes():
    a = np.resize(np.float32([np.inf, 1e30, 200, 0]), (1, 16))
    out = np.empty((3, 1, 16), np.float32)
    elementary(a, np.full_like(a, np.inf), out)
    assert out[0, 0, :4].tolist() == [0, 0, 0, 1]
    assert np.isfinite(out[1, 0, 3])
    np.testing.assert_array_equal(out[2], a)


def test_operations_across_lanes():
    out = np.empty((3, 16), np.float32)
    assert across_lanes(np.arange(36, dtype=np.float32), out) == (136, 16)
    assert out[0].tolist() == [20, *range(1, 16)]
    assert out[1].tolist() == [*range(2, 17), 35]
    assert out[2].tolist() == [-i if i > 3 and i != 9 else 0.5 for i in range(1, 17)]


def test_half_vectors_have_the_same_operations():
    values = np.arange(24, dtype=np.float32).reshape(3, 8)
    assert on_eight_lanes(values) == (28, 8, 15)
    np.testing.assert_allclose(values[1], [8, 0, 1, *np.exp(-np.arange(11, 16))], rtol=1e-6)
    assert values[2].tolist() == list(range(16, 24))
