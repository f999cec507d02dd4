"""The distances tv, ks and w1, each with its mean for as many exact draws."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import binomial
from fplab.checks.cells import DIRECTIONS, Cells, Tally

#: Points at which the distribution along a direction in the plane is known.
_STOPS = 4096
#: The floor of `ks` in 2D is a mean over so many sets of so many draws: it is good to about 1 %.
_SETS, _DRAWS = 500, 400


@dataclass(frozen=True, eq=False)
class Projection:
    """The cells, sorted into stops along one direction."""

    stop: Array
    positions: Array
    cdf: Array

    def gap(self, counts: Array, n: int) -> Array:
        """|empirical − true| distribution function, from each stop to the next."""
        return np.abs(np.bincount(self.stop, counts, len(self.cdf)).cumsum() / n - self.cdf)

    def integral(self, values: Array) -> float:
        return float((values[:-1] * np.diff(self.positions)).sum())


@lru_cache(maxsize=2)
def _projections(cells: Cells) -> tuple[list[Projection], list[Projection]]:
    """Those for `ks`, with each axis scaled to its spread, and those for `w1`, in true units."""
    mass = cells.mass.ravel()
    if cells.dim == 1:
        line = [Projection(np.arange(len(mass)), cells.centres[0], mass.cumsum())]
        return line, line
    low, middle, high = np.transpose([cells.quantile(k, [0.1, 0.5, 0.9]) for k in range(2)])

    def along(direction: Array) -> Projection:
        # Stops thin out with distance, so that heavy tails leave enough of them to the bulk.
        unit = np.hypot(*direction * (high - low))
        x, y = ((cells.centres[k] - middle[k]) * direction[k] / unit for k in range(2))
        place = np.arcsinh(np.add.outer(x, y).ravel())
        stops, step = np.linspace(place.min(), place.max(), _STOPS, retstep=True)
        stop = ((place - stops[0]) / step + 0.5).astype(np.int16)
        return Projection(stop, unit * np.sinh(stops), np.bincount(stop, mass, _STOPS).cumsum())

    return [along(d / (high - low)) for d in DIRECTIONS[1]], [along(d) for d in DIRECTIONS[1]]


def along_lines(cells: Cells, seen: Tally, n: int) -> dict[str, float]:
    """`ks` and `w1` with their floors. Of the n particles, those in no cell are infinitely far."""
    (scaled, plain), counts = _projections(cells), seen.counts.ravel().astype(float)
    w1 = np.mean([line.integral(line.gap(counts, n)) for line in plain])
    w1 += (seen.overshoot / (n * len(plain))).sum()
    ks_floor, w1_floor = _floors(cells, n)
    return {
        "ks": min(max(line.gap(counts, n).max() for line in scaled), 1),
        "ks_floor": ks_floor,
        "w1": w1 if counts.sum() == n else np.inf,
        "w1_floor": w1_floor,
    }


def between(cells: Cells, masses: Array) -> tuple[float, float]:
    """`ks` and `w1` from other masses on the same cells."""
    (scaled, plain), masses = _projections(cells), masses.ravel()
    w1 = np.mean([line.integral(line.gap(masses, 1)) for line in plain])
    return min(max(float(line.gap(masses, 1).max()) for line in scaled), 1), float(w1)


def over_bins(counts: Array, masses: Array, n: int) -> dict[str, float]:
    """`tv` with its floor. All that is in no bin counts as one more bin."""
    shares, masses = (np.append(part, 1 - part.sum()) for part in (counts / n, masses))
    return {
        "tv": np.abs(shares - masses).sum() / 2,
        "tv_floor": binomial.mean_deviation(n, masses).sum() / 2,
    }


@lru_cache(maxsize=2)
def _floors(cells: Cells, n: int) -> tuple[float, float]:
    plain = _projections(cells)[1]
    w1 = float(np.mean([line.integral(binomial.mean_deviation(n, line.cdf)) for line in plain]))
    if cells.dim == 1:
        # Kolmogorov's mean and its first correction. The last term makes it exact for one point.
        return np.sqrt(np.pi / 2 / n) * np.log(2) - 1 / (6 * n) + 0.048 / n**2, w1
    m = min(n, _DRAWS)
    return (_simulated_ks(cells, m) + 1 / (6 * m)) * np.sqrt(m / n) - 1 / (6 * n), w1


@lru_cache(maxsize=2)
def _simulated_ks(cells: Cells, n: int) -> float:
    rng, below = np.random.default_rng(0), cells.mass.cumsum()
    drawn = np.searchsorted(below, np.sort(rng.random(_SETS * n)) * below[-1])
    drawn = rng.permutation(drawn).reshape(_SETS, n)
    steps, largest = np.arange(n + 1) / n, np.zeros(_SETS)
    for line in _projections(cells)[0]:
        stops, cdf = np.sort(line.stop[drawn], axis=1), np.r_[0, line.cdf]
        gaps = np.maximum(steps[1:] - cdf[stops + 1], cdf[stops] - steps[:-1])
        largest = np.maximum(largest, gaps.max(axis=1))
    return float(largest.mean())
