"""The coarsest steps on which a continuous-time limit is sought."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fplab.base.arguments import Array
from fplab.checks.laws import shapes
from fplab.particles.moves import displaced
from fplab.particles.plan import Plan
from fplab.particles.walls import Walls

#: A step changes the density by about this many e-folds; and the range of their number.
_PACE, _FEWEST, _MOST = 0.7, 16, 80
#: The least rate, in e-folds for each e-fold of the time since t0.
_EARLY = 0.3
#: The times at which the pace is measured, and the points that stand for the density.
_PROBES, _POINTS = 24, 500
#: The times within a step at which the drift is looked at, and the most steps that are cut.
_NODES = -np.cos(np.linspace(0, np.pi, 9)) * (1 - 2.0**-30)
_CUTS = 40
#: A doubt is only of the size of the error that it stands for.
_MARGIN = 4.0


class _Sample(NamedTuple):
    """(d, n) nodes that stand for p_t, with their weights and the true score."""

    y: Array
    weights: Array
    s: Array

    def mean(self, rates: Array) -> float:
        # At a singular wall the mean is infinite, so the highest rates are capped.
        cap = np.quantile(rates, 0.9, weights=self.weights, method="inverted_cdf")
        return float(np.minimum(rates, cap) @ self.weights)


def _sample(plan: Plan, t: float) -> _Sample:
    table = plan.truth.score_field(t)
    mesh = table.frame.mesh
    below = np.where(mesh.in_core, 0, table.frame.values * mesh.volumes).clip(0).cumsum()
    shares = (np.arange(_POINTS) + 0.5) / _POINTS * below[-1]
    nodes, counts = np.unique(below.searchsorted(shares), return_counts=True)
    y = np.ascontiguousarray(mesh.points[nodes].T)
    return _Sample(y, counts / _POINTS, table(y)[0])


def _drift(plan: Plan, sample: _Sample, t: float) -> tuple[Array, list[list[Array]]]:
    """b̃ and σ. The grid's score is smooth in time, so it is held at the sample's."""
    walls = Walls(plan.truth.sde.coefficients(plan.truth.dim), sample.y.T, plan.times)
    terms, sigma = plan.field(lambda *_: sample.s, walls.confine).drift(sample.y, t)
    return displaced(np.zeros(sample.y.shape), 1.0, terms), sigma


def paced(plan: Plan) -> Array:
    """Rising times, between which the density changes by equal amounts."""
    truth, (last, first) = plan.truth, plan.times[[0, -1]]
    early = max(first - truth.t0, 1e-6 * (last - first))
    probes = first - early + np.geomspace(early, last - first + early, _PROBES)
    probes = np.union1d(probes[1:-1], np.linspace(first, last, _PROBES // 2))
    rates = np.array([_rate(plan, t) for t in probes.tolist()])
    # A mode of little weight hardly shows in the rate, but narrows towards t0 like any other.
    least = 2 / (last - first) + _EARLY / (probes - first + early)
    # The logarithm is interpolated, so that the steps vary smoothly.
    fine = shapes.divided(probes, 16)
    rates = np.exp(np.interp(fine, probes, np.log(rates + least)))
    progress = np.r_[0, (np.diff(fine) * (rates[1:] + rates[:-1]) / 2).cumsum()]
    steps = int(np.clip(progress[-1] / _PACE, _FEWEST, _MOST))
    return np.interp(np.linspace(0, progress[-1], steps + 1), progress, fine)


def _rate(plan: Plan, t: float) -> float:
    """How fast the reverse drift and the noise each change log p_t, on average."""
    sample = _sample(plan, t)
    drift, sigma = _drift(plan, sample, t)
    rates = np.abs((drift * sample.s).sum(axis=0))
    for column in zip(*sigma, strict=True):
        rates += sum(entry * part for entry, part in zip(column, sample.s, strict=True)) ** 2
    return sample.mean(rates)


def smooth(plan: Plan, tol: float) -> tuple[Array, float]:
    """The paced times, crowded in on jumps and kinks in time, and the L1 error that these leave.

    A jump just inside a step would look the same to every finer schedule, as if at the step's end.
    """
    times = paced(plan).tolist()
    doubts = [_doubt(plan, *times[k : k + 2]) for k in range(len(times) - 1)]
    for _ in range(_CUTS):
        k = int(np.argmax(doubts))
        # Where every step is rough, as under a score in discrete time, cutting some gains nothing.
        if doubts[k] < max(tol / 15, 10 * np.quantile(doubts, 0.3)):
            break
        ends = [times[k], *_cuts(plan, times[k], times[k + 1]), times[k + 1]]
        times[k : k + 2], doubts[k : k + 1] = ends, [_doubt(plan, *two) for two in pairwise(ends)]
    return np.array(times), _MARGIN * float(np.linalg.norm(doubts))


def _cuts(plan: Plan, first: float, last: float) -> list[float]:
    """The two sides of the step's largest jump, or its middle if it has none."""
    sample = _sample(plan, (first + last) / 2)

    def push(t: float) -> Array:
        return (_drift(plan, sample, t)[0] * sample.s).sum(axis=0)

    times = (first + last + (last - first) * _NODES) / 2
    pushes = np.array([push(t) for t in times.tolist()])
    gaps = np.abs(np.diff(pushes, axis=0)) @ sample.weights
    k = int((gaps / np.diff(times)).argmax())
    (low, high), (below, above) = times[k : k + 2].tolist(), pushes[k : k + 2]
    while high - low > max(1e-8 * (last - first), 256 * np.spacing(abs(high))):
        there = push(middle := (low + high) / 2)
        if np.abs(there - below) @ sample.weights > np.abs(above - there) @ sample.weights:
            high, above = middle, there
        else:
            low, below = middle, there
        if np.abs(above - below) @ sample.weights < 1e-3 * gaps[k]:
            return [(first + last) / 2]
    return [low, high]


def _doubt(plan: Plan, first: float, last: float) -> float:
    """How far the part of the drift that no polynomial in time follows moves the density."""
    middle, half = (first + last) / 2, (last - first) / 2
    sample = _sample(plan, middle)
    drifts = np.array([_drift(plan, sample, t)[0] for t in (middle + half * _NODES).tolist()])
    series = chebyshev.chebfit(_NODES, (drifts * sample.s).sum(axis=1), len(_NODES) - 1)
    return 2 * half * sample.mean(np.abs(series[-2:]).sum(axis=0))
