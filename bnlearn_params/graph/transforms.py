"""Transforms: rising maps z = g(x) from a column's own units to the scale on which it is normal.

Data and evidence are transformed as they are read, so `Rows`, the engines and the parameters know
only z. Answers are taken back as they leave. A density gains the Jacobian: p(x) = p(z) g′(x).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnlearn_params.arrays import Floats


class Transform(ABC):
    """Every method leaves NaN, which is a gap, as it is."""

    name: ClassVar[str]
    domain: ClassVar[str]
    """Ends the sentence "It takes only …", for a value that it cannot take."""

    @abstractmethod
    def forward(self, x: Floats) -> Floats:
        """Return z, which is not finite outside the domain."""

    @abstractmethod
    def inverse(self, z: Floats) -> Floats: ...

    @abstractmethod
    def log_slope(self, x: Floats) -> Floats:
        """Return log g′(x)."""


@dataclass(frozen=True)
class Log(Transform):
    """The natural logarithm."""

    name = "log"
    domain = 'numbers above zero. For zeros or negative numbers, use "yeo-johnson"'

    def forward(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(x)

    def inverse(self, z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(z)

    def log_slope(self, x: Floats) -> Floats:
        return -self.forward(x)


def signed_logs(x: Floats) -> Floats:
    """Return u = sign(x) log(1 + |x|)."""
    return np.copysign(np.log1p(np.abs(x)), x)


def powered(u: Floats, power: float) -> Floats:
    """Return the Yeo–Johnson transform of the numbers whose `signed_logs` are u."""
    return _box_cox(np.maximum(u, 0), power) - _box_cox(np.maximum(-u, 0), 2 - power)


def _box_cox(logs: Floats, power: float) -> Floats:
    """Return (y^power − 1) / power, given log y."""
    with np.errstate(over="ignore"):
        return np.expm1(power * logs) / power if power else logs


def _inverse_box_cox(z: Floats, power: float) -> Floats:
    return np.log1p(power * z) / power if power else z


@dataclass(frozen=True)
class YeoJohnson(Transform):
    """Yeo and Johnson's power transform, as `scipy.stats.yeojohnson` defines it.

        z = ((1 + x)^λ − 1) / λ    for x ≥ 0,       z = −((1 − x)^(2 − λ) − 1) / (2 − λ)    below.

    With λ < 0 that never passes −1/λ, so the top of a normal would have no x, and no mean would
    exist. Past the `span` of the training values, z therefore goes on as a straight line in
    u = log(1 + x), with the slope that it has on average within the span. With λ > 2 the same
    holds at the lower end. With λ < −1 or λ > 3 it holds at both, since such a power would put a
    new value just outside the span hundreds of sds away.
    """

    name = "yeo-johnson"
    domain = "numbers whose power does not overflow"

    power: float
    span: tuple[float, float] = (0.0, 0.0)

    def _knots(self) -> tuple[float, float, float]:
        """Return the least and the greatest u that take the formula, and the slope beyond them.

        0 ≤ λ ≤ 2      no knot
        −1 ≤ λ < 0     the top of the span; only its positive part counts toward the slope
        2 < λ ≤ 3      the bottom of the span; only its negative part counts
        any other      both ends
        """
        if 0 <= self.power <= 2:
            return -np.inf, np.inf, 1.0
        bounded_side = np.maximum if self.power < 0 else np.minimum
        ends, is_extreme = signed_logs(np.array(self.span)), not -1 <= self.power <= 3
        ends = ends if is_extreme else bounded_side(ends, 0)
        low, high = ends.tolist()
        if low < high:
            slope = float(np.ptp(powered(ends, self.power))) / (high - low)
        else:  # the span is a point, so take the derivative there
            slope = float(np.exp((self.power - 1) * low))
        if is_extreme:
            return low, high, slope
        return (-np.inf, high, slope) if self.power < 0 else (low, np.inf, slope)

    def forward(self, x: Floats) -> Floats:
        u, (low, high, slope) = signed_logs(x), self._knots()
        within = u.clip(low, high)
        with np.errstate(invalid="ignore"):
            beyond = np.where(u == within, 0, u - within)
        return powered(within, self.power) + slope * beyond

    def inverse(self, z: Floats) -> Floats:
        low, high, slope = self._knots()
        within = np.clip(z, *powered(np.array([low, high]), self.power))
        u = _inverse_box_cox(np.maximum(within, 0), self.power)
        u = u - _inverse_box_cox(np.maximum(-within, 0), 2 - self.power)
        with np.errstate(over="ignore", invalid="ignore"):
            u = u + np.where(z == within, 0, z - within) / slope
            return np.copysign(np.expm1(np.abs(u)), u)

    def log_slope(self, x: Floats) -> Floats:
        u, (low, high, slope) = signed_logs(x), self._knots()
        # The slope jumps at a knot, and the training value there may come back a little past it.
        slack = 1e-7 * np.abs(u)
        is_beyond = (u < low - slack) | (u > high + slack)
        return np.where(is_beyond, np.log(slope) - np.abs(u), (self.power - 1) * u)

    @property
    def limit(self) -> float | None:
        """The z that the formula alone would never reach, if there is one."""
        if 0 <= self.power <= 2:
            return None
        return -1 / self.power if self.power < 0 else 1 / (2 - self.power)
