"""One p-value, exactly uniform for exact draws, from tests that are independent by construction.

The few particles at the lowest density are judged first. The others are then draws from the law
above that density, and `splits` turns their counts into independent normal scores. Each further
test takes the squared length of the scores in a subspace of its own, which is χ².
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy import special

from fplab.base.arguments import Array
from fplab.checks import binomial, features, splits
from fplab.checks.bins import Bins

#: Each test's share of the false alarms. A larger share buys it power at the cost of the others.
SHARES = {
    "outliers": 3,
    "width": 5,
    "moments": 5,
    "coarse bins": 3,
    "medium bins": 2,
    "fine bins": 2,
    "absorbed": 3,
}
#: So many particles are judged as outliers. With more, a single one would count for less.
_OUTLIERS = 4
#: Each bin is cut into eight leaves at these depths below the peak.
_DEPTHS = np.array([0.15, 0.4, 0.8, 1.4, 2.2, 3.4, 5.0])
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Subspace:
    """The span of the first scores where `nodes` is true, and of orthonormal rows beside them."""

    nodes: Array
    rows: Array

    @property
    def dim(self) -> int:
        return int(self.nodes.sum()) + len(self.rows)

    def energy(self, z: Array) -> float:
        return float((z[self.nodes] ** 2).sum() + ((self.rows @ z) ** 2).sum())


@dataclass(frozen=True, eq=False)
class Plan:
    #: The cells from the lowest density up, and the leaf and mass of each.
    order: Array
    leaf: Array
    mass: Array
    leaves: int
    #: Each holds those before it.
    subspaces: dict[str, Subspace]


def _span(nodes: Array, directions: Array) -> Subspace:
    rest = np.where(nodes, 0, directions)
    sizes, mixes = np.linalg.eigh(rest @ rest.T)
    kept = sizes > 1e-6
    return Subspace(nodes, (mixes[:, kept] / np.sqrt(sizes[kept])).T @ rest)


def _bin_numbers(bins: Bins) -> tuple[Array, int]:
    """Each cell's bin, numbered so that the tree halves the axes in turn, and the bits used."""
    dim, bits = bins.cells.dim, max(len(cuts) - 2 for cuts in bins.cuts).bit_length()
    codes: list[Any] = []
    for axis, (cuts, size) in enumerate(zip(bins.cuts, bins.cells.mass.shape, strict=True)):
        number = (np.searchsorted(cuts[1:-1], np.arange(size), "right") << bits) // (len(cuts) - 1)
        codes.append(sum((number >> bit & 1) << (dim * bit + axis) for bit in range(bits)))
    return reduce(np.add.outer, codes), dim * bits


@lru_cache(maxsize=2)
def _plan(bins: Bins) -> Plan:
    cells, depth = bins.cells, features.depth(bins.cells)
    number, bits = _bin_numbers(bins)
    leaf, leaves = (8 * number + np.searchsorted(_DEPTHS, depth)).ravel(), 8 << bits
    masses = np.bincount(leaf, cells.mass.ravel(), leaves) + _TINY
    functions = [depth, *features.moments(cells)]
    integrals = np.array([np.bincount(leaf, (f * cells.mass).ravel(), leaves) for f in functions])
    directions = splits.direction(masses, integrals)
    # A function that is all but constant, as the depth of a flat density is, is dropped by _span.
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 0.1)
    # The score of a split that hardly a particle reaches is mostly jitter.
    telling, node = bins.n * splits.information(masses) > 0.5, np.arange(1, leaves)
    levels = {"moments": 0, "coarse bins": 4, "medium bins": 6, "fine bins": bits}
    subspaces = {"width": _span(node < 1, directions[:1])} | {
        name: _span(telling & (node < 2 ** min(level, bits)), directions)
        for name, level in levels.items()
    }
    order = np.argsort(cells.density, axis=None)
    return Plan(order, leaf[order], cells.mass.ravel()[order], leaves, subspaces)


def _outliers(counts: Array, mass: Array, rng: np.random.Generator) -> float:
    """The p-value of the lowest particles. Removes them, and the mass below them, in place."""
    n, levels, passed = int(counts.sum()), [], 0.0
    occupied = np.flatnonzero(counts)
    for _ in range(min(_OUTLIERS, 1 + n // 10)):
        cell = occupied[np.argmax(counts[occupied[:_OUTLIERS]] > 0)]
        part = mass[cell] * rng.beta(1, counts[cell])
        passed += mass[:cell].sum() + part
        levels.append(min(passed, 1))
        mass[:cell], mass[cell], counts[cell] = 0, mass[cell] - part, counts[cell] - 1
    # The k-th lowest of n uniform levels is Beta, and those before it are uniform below it.
    k = len(levels)
    uniforms = [*np.divide(levels[:-1], levels[-1]), special.betainc(k, n - k + 1, levels[-1])]
    return float(special.gammaincc(k, -np.log(np.maximum(uniforms, 1e-300)).sum()))


def jitter(counts: Array) -> np.random.Generator:
    """Breaks the ties of whole numbers. The counts seed it, so a comparison repeats exactly."""
    return np.random.default_rng(zlib.crc32(counts.astype("<i8").tobytes()))


def shape_tests(bins: Bins, counts: Array, rng: np.random.Generator) -> dict[str, float]:
    """Independent p-values for the counts on the cells."""
    if not counts.any():
        return {}
    plan = _plan(bins)
    counts, mass = counts.ravel()[plan.order], plan.mass.copy()
    found = {"outliers": _outliers(counts, mass, rng)}
    if not counts.any():
        return found
    counts, mass = (np.bincount(plan.leaf, part, plan.leaves) for part in (counts, mass))
    z, energy, dim = splits.scores(counts, mass + _TINY, rng), 0.0, 0
    for name, subspace in plan.subspaces.items():
        if subspace.dim > dim:
            more = subspace.energy(z)
            found[name] = float(special.chdtrc(subspace.dim - dim, max(more - energy, 0)))
            energy, dim = more, subspace.dim
    return found


def absorbed_test(absorbed: int, n: int, share: float, rng: np.random.Generator) -> float:
    z = binomial.normal_score(absorbed, n - absorbed, share, 1 - share, rng.random())
    return float(2 * special.ndtr(-abs(z)))


def combined(tests: dict[str, float]) -> float:
    """The weighted smallest of independent p-values, as a p-value."""
    shares = np.array([SHARES[name] for name in tests])
    # Each −log(1 − p) is exponential, and so is the least of them over shares that sum to one.
    waits = -special.log1p(-np.array([*tests.values()]))
    return float(-np.expm1(-(waits * shares.sum() / shares).min()))
