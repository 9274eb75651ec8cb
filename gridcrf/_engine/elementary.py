"""exp and log on vectors, good to about seven digits. The C library's take one number at a time."""

from gridcrf._engine.jit import inline
from gridcrf._engine.simd import Vector, binary_exponent, floor, maximum, minimum, power_of_two

_LOG_2 = 0.6931471805599453
_ROOT_2 = 1.4142135623730951


@inline
def exp(x: Vector) -> Vector:
    """exp(x) for an x that does not overflow. It is 0 on underflow, for -inf and for NaN."""
    x = maximum(x, -800.0)
    whole = floor(x * (1 / _LOG_2) + 0.5)
    r = x - whole * _LOG_2
    tail = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (0.5 + r * tail))) * power_of_two(whole)


@inline
def log(x: Vector) -> Vector:
    """log(x) for x >= 0. It is finite at 0, so that 0 * log(0) is 0."""
    whole = binary_exponent(x * _ROOT_2)
    mantissa = x * power_of_two(-whole)
    return whole * _LOG_2 + _log_ratio((mantissa - 1) / (mantissa + 1))


@inline
def soft_minimum(a: Vector, b: Vector) -> Vector:
    """-log(exp(-a) + exp(-b)), for costs of any size, +inf included."""
    ratio = exp(-abs(a - b))
    return minimum(a, b) - _log_ratio(ratio / (2 + ratio))


@inline
def _log_ratio(s: Vector) -> Vector:
    """log((1 + s) / (1 - s)) for |s| <= 1/3."""
    t = s * s
    tail = 2 / 7 + t * (2 / 9 + t * (2 / 11 + t * (2 / 13)))
    return s * (2 + t * (2 / 3 + t * (2 / 5 + t * tail)))
