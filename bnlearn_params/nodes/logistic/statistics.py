"""The statistics of a logistic node that is not counted: its likelihood, expanded around θ."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.nodes.columns import moments_as_numbers, moments_from
from bnlearn_params.nodes.logistic.curve import Design, Points, Quadratic


@dataclass(frozen=True)
class Expansion:
    """The second-order Taylor expansions of some batches' log-likelihoods, added up.

    Attributes
    ----------
    quadratic
        Their sum. Batch b was expanded at θ_b, where its negative Hessian was H_b.
    distance
        −½ Σ (θ − θ_b)ᵀ H_b (θ − θ_b), which tells how far a θ is from where they can be trusted.
    columns
        The moments of each continuous parent.
    complete
        The weight of the rows that observe the whole family.
    points
        The completed rows themselves, within a Gibbs sweep. They are neither scaled nor saved.
    features
        The moments of the features in the rows that observe the whole family, where they are known.
    """

    quadratic: Quadratic
    distance: Quadratic
    columns: Moments
    complete: float = 0.0
    points: tuple[Points, ...] = ()
    features: Moments | None = None

    @staticmethod
    def at(theta: Floats, quadratic: Quadratic) -> "Expansion":
        """Return the statistics of one batch that was expanded at θ."""
        t0 = quadratic.design.centring(quadratic.centre) @ theta
        linear = quadratic.curvature @ t0
        distance = replace(quadratic, constant=-float(t0 @ linear) / 2, linear=linear)
        return Expansion(quadratic, distance, Moments.zeros(quadratic.design.reals, 1))

    @staticmethod
    def empty(design: Design) -> "Expansion":
        zero = Quadratic.zero(design)
        return Expansion(zero, zero, Moments.zeros(design.reals, 1))

    def __add__(self, other: "Expansion") -> "Expansion":
        ours, theirs = self.features, other.features
        return Expansion(
            self.quadratic + other.quadratic,
            self.distance + other.distance,
            self.columns + other.columns,
            self.complete + other.complete,
            self.points + other.points,
            ours + theirs if ours and theirs else ours or theirs,
        )

    def __mul__(self, factor: float) -> "Expansion":
        return Expansion(
            self.quadratic * factor,
            self.distance * factor,
            self.columns * factor,
            self.complete * factor,
            features=self.features and self.features * factor,
        )

    @property
    def information(self) -> float:
        """Σ p (1 − p) over the cases and the logits: the curvature along the intercepts."""
        logits = self.quadratic.design.logits
        return float(np.trace(self.quadratic.curvature[:logits, :logits]))

    def gradient_error(self, theta: Floats) -> float:
        """Estimate, in cases, how wrong the quadratic's gradient can be at θ.

        If a case's logit has moved by d, then p (1 − p) has changed by at most a factor of exp(d).
        Its probability is thus within p (1 − p) (exp(d) − 1 − d) of the tangent. Here d is the root
        mean square over the cases.
        """
        if self.information <= 0:
            return 0.0
        d = math.sqrt(max(-2 * self.distance.at(theta), 0) / self.information)
        error = self.information * (math.expm1(min(d, 100)) - d)
        return min(error, self.quadratic.cases)  # no probability is out by more than 1

    def as_numbers(self) -> Floats:
        """The distance has the quadratic's centre and curvature, so those are saved only once."""
        quadratic, distance = self.quadratic, self.distance
        parts = (
            [self.complete, quadratic.cases, quadratic.constant],
            moments_as_numbers(self.columns),
            quadratic.centre,
            quadratic.linear,
            quadratic.curvature,
            distance.linear,
            distance.constant,
            moments_as_numbers(self.features) if self.features else (),
        )
        return np.concatenate(parts, axis=None)

    def with_numbers(self, numbers: Floats) -> "Expansion":
        design = self.quadratic.design
        size = design.size
        cuts = np.cumsum([3, 3 * design.reals, design.features, size, size**2, size + 1])
        totals, columns, centre, linear, curvature, rest, last = np.split(numbers, cuts)
        complete, cases, constant = totals
        curvature = curvature.reshape(size, size)
        quadratic = Quadratic(design, cases, centre, constant, linear, curvature)
        if not len(rest):  # files of version 2 lack the distance, so measure it from the maximum
            maximum = np.linalg.lstsq(curvature, linear)[0]
            rest = np.append(linear, -maximum @ linear / 2)
        distance = replace(quadratic, linear=rest[:-1].reshape(size), constant=float(rest[-1]))
        features = moments_from(last, 1, design.features) if len(last) else None
        of_columns = moments_from(columns, design.reals, 1)
        return Expansion(quadratic, distance, of_columns, complete, features=features)
