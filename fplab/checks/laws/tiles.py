"""One step of a law at a wall, where the density has layers and poles that no lattice resolves.

The new density is a polynomial on each of many tiles, found by integrating the step's own kernel.
Tiles, and the panels of that integral, are cut wherever their errors are largest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import sparse

from fplab.base.arguments import Array
from fplab.checks.laws import gaps, shapes
from fplab.checks.laws.lattice import Allowance, Pushed
from fplab.checks.laws.shapes import Atoms, Gridded, Rules, Shape
from fplab.model.domain import Interval
from fplab.particles.landings import Landing

#: From (d, n) points to where they land along each axis.
Lander: TypeAlias = Callable[[Array], list[Landing]]

_ORDER = 12
#: A panel of the integral is moved onto at most so many standard deviations of the noise.
_SPAN = 2.5
#: Nominal nanoseconds for one value of a kernel, and the most values held at once.
_PAIR, _MOST_PAIRS = 80.0, 1.2e7
_ROUNDS, _BLOCK = 30, 8192


class Unaffordable(Exception):
    """The noise is too narrow, or the density too rough, for the work allowed."""


@dataclass(frozen=True, eq=False)
class Tiled:
    edges: list[Array]
    #: The Legendre series of each tile, as (panel · term) along each axis.
    series: Array
    #: The mass in the slivers at singular walls, whose place within them is not known.
    piled: float = 0.0

    def _basis(self, k: int, x: Array) -> tuple[Array, Array]:
        """For each x, the index of its terms along axis k, and their polynomials."""
        edges = self.edges[k]
        panel, inside = edges[1:-1].searchsorted(x, "right"), (edges[0] <= x) & (x <= edges[-1])
        u = 2 * (x.clip(edges[0], edges[-1]) - edges[panel]) / np.diff(edges)[panel] - 1
        return panel[:, None] * _ORDER + np.arange(_ORDER), legvander(u, _ORDER - 1) * inside[
            :, None
        ]

    def density(self, x: Array) -> Array:
        if len(x) > _BLOCK:
            return np.concatenate(
                [self.density(p) for p in np.array_split(x, len(x) // _BLOCK + 1)]
            )
        rows, weights = self._basis(0, x[:, 0])
        if len(self.edges) == 1:
            return np.einsum("ni,ni->n", self.series[rows], weights)
        columns, more = self._basis(1, x[:, 1])
        terms = self.series[rows[:, :, None], columns[:, None]]
        return np.einsum("ni,ni->n", np.einsum("nij,nj->ni", terms, more), weights)

    def on_lines(self, lines: list[Array]) -> Array:
        if len(lines) == 1:
            return self.density(lines[0][:, None])
        values = self.series
        for k, line in enumerate(lines):
            index, weights = self._basis(k, line)
            parts = weights.ravel(), index.ravel(), np.arange(len(line) + 1) * _ORDER
            values = (sparse.csr_array(parts, (len(line), len(values))) @ values).T
        return values


@cache
def _to_series() -> Array:
    return np.linalg.inv(legvander(2 * shapes.legendre(_ORDER)[0] - 1, _ORDER - 1))


def push(
    source: Shape | Atoms,
    land: Lander,
    domain: tuple[Interval, ...],
    allowed: Allowance,
    spare: list[Array] | None,
) -> tuple[Pushed, list[Array]]:
    """The law after a move, and the tiles to begin the next one with, as `spare`."""
    dim, work, faint = len(domain), 0.0, allowed.aim / 10
    inherited = 0.0
    if dim == 2 and isinstance(source, Gridded):
        source, inherited = _compact(source, allowed.accepted / 4)
    panels = [] if isinstance(source, Atoms) else _panels(source, land)
    tiles, rules, best = spare or [np.empty(0)] * dim, None, None
    for _ in range(_ROUNDS):
        if rules is None:
            if np.prod([17.0 * len(line) for line in panels]) > _MOST_PAIRS / 4:
                break
            rules = (
                source.rules()
                if isinstance(source, Atoms)
                else shapes.rules_on(source, panels, faint)
            )
            landings = land(rules.points)
        tiles = [_fitted(each, line) for each, line in zip(landings, tiles, strict=True)]
        nodes, weights = zip(*(shapes.gauss(line, _ORDER) for line in tiles), strict=True)
        pairs = sum(each.pairs(z) + len(each.y) for each, z in zip(landings, nodes, strict=True))
        if pairs > _MOST_PAIRS or work + _PAIR * pairs > allowed.work * (1 if best else 8):
            break
        work += _PAIR * pairs
        kernels = [each.densities(z) for each, z in zip(landings, nodes, strict=True)]
        first, second = _summed(rules, kernels)
        values, volumes = (first + second) / 2, shapes.outer(weights)
        doubt = float((np.abs(first - second) * volumes).sum())
        series, losses = _expanded(values, tiles, weights)
        loss = sum(float(part.sum()) for part in losses)
        # Mass that fell between the nodes, as into a thin layer at a wall.
        mass = float((values * volumes).sum())
        missed = abs(mass - rules.masses.sum() / 2)
        found = Pushed(
            Tiled(tiles, series / mass, _piled(landings, nodes, values * volumes)),
            0.0,
            doubt,
            loss + 2 * missed + inherited,
            rules.dropped,
        )
        if best is None or found.error < best[0].error:
            best = (
                found,
                [_merged(*each, allowed.accepted) for each in zip(tiles, losses, strict=True)],
            )
        if doubt + found.loss <= allowed.accepted:
            break
        if doubt > allowed.accepted / 3 and doubt > loss / 10:
            doubts = [_doubts(rules, k, panels[k], kernels[k], weights[k]) for k in range(dim)]
            panels, rules = _cut(panels, doubts, min(allowed.accepted / 4, doubt / 30), 4), None
        if found.loss > allowed.accepted / 2 and found.loss > 3 * doubt:
            for part in losses if missed > loss else ():
                part[slice(None) if missed > 1e-3 else [0, 1, -2, -1]] += missed
            tiles = _cut(tiles, losses, allowed.accepted / 8, 2)
        elif rules is not None:
            tiles = _cut(tiles, losses, allowed.accepted / 8, 2)
    if best is None:
        raise Unaffordable
    return best[0]._replace(work=work), best[1]


def _compact(source: Gridded, allowed: float) -> tuple[Shape, float]:
    """The source on few tiles, and its error. A solver's mesh crowds at walls more than it must."""
    tiles = [np.linspace(line[0], line[-1], 3) for line in source.edges]
    while all(len(ours) < len(theirs) for ours, theirs in zip(tiles, source.edges, strict=True)):
        nodes, weights = zip(*(shapes.gauss(line, _ORDER) for line in tiles), strict=True)
        series, losses = _expanded(source.on_lines(list(nodes)), tiles, weights)
        if sum(part.sum() for part in losses) <= allowed / 2:
            found = Tiled(tiles, series)
            if (error := 2 * gaps.total_variation(found, source)) <= 4 * allowed:
                return found, error
            break
        tiles = _cut(tiles, losses, allowed / 4, 2)
    return source, 0.0


def _panels(source: Shape, land: Lander) -> list[Array]:
    """Panels on which the kernel is smooth, judged along lines through the heaviest point."""
    lines = [shapes.gauss(line, 4)[0] for line in source.edges]
    masses = source.on_lines(lines) * shapes.outer([shapes.gauss(e, 4)[1] for e in source.edges])
    index = np.unravel_index(masses.argmax(), masses.shape)
    centre = np.array([line[i] for line, i in zip(lines, index, strict=True)])

    def along(k: int, x: Array) -> Landing:
        points = np.repeat(centre[:, None], len(x), axis=1)
        points[k] = x
        return land(points)[k]

    found = []
    for k, edges in enumerate(source.edges):
        hair = 1e-9 * np.diff(edges)
        x = np.r_[edges[0] + hair[0], lines[k], edges[-1] - hair[-1]]
        probe, breaks = along(k, x), []
        inner = probe.mean[1:-1].reshape(-1, 4), np.sqrt(probe.variance[1:-1]).reshape(-1, 4)
        # Next to a pole the means are far apart, but the kernels are not.
        image = np.ptp(inner[0], axis=1).clip(np.diff(edges), 3 * np.diff(edges))
        parts = np.ceil(image / (_SPAN * inner[1].mean(axis=1)))
        if not parts.sum() < _MOST_PAIRS / 100:
            raise Unaffordable
        for n, switch in enumerate(probe.switches()):
            for i in np.flatnonzero(np.diff(switch > 0))[:4]:
                near = np.linspace(x[i], x[i + 1], 1025)
                values = (along(k, near).switches()[n:] or [near])[0]
                for j in np.flatnonzero(np.diff(values > 0))[:1]:
                    share = values[j] / (values[j] - values[j + 1])
                    breaks.append(near[j] + share * (near[1] - near[0]))
        found.append(np.union1d(shapes.divided(edges, parts), breaks))
    return found


def _fitted(landing: Landing, edges: Array) -> Array:
    """Tiles over what the move reaches, as near to the given ones as may be."""
    low, high = landing.extent()
    slack = (high - low) / 64
    inner = edges[1:-1]
    edges = np.r_[low, inner[(inner > low) & (inner < high)], high]
    edges = shapes.divided(edges, np.ceil(np.diff(edges) / (16.1 * slack)))
    # The layer at a wall is as wide as the noise there, and must not pass between the nodes.
    for wall in landing.walls:
        if wall.position in (low, high) and wall.power:
            gaps = np.abs(edges - wall.position) / landing.sliver(wall)
            sliver = wall.position + wall.inward * landing.sliver(wall)
            edges = np.union1d(edges[(gaps == 0) | (gaps > 1.2)], sliver)
        elif wall.position in (low, high):
            width = np.sqrt(landing.variance[np.abs(landing.y - wall.position).argmin()])
            first = np.sort(np.abs(edges - wall.position))[1]
            count = int(np.log(first / width) / np.log(4))
            layers = first / 4.0 ** np.arange(1, count)
            edges = np.union1d(edges, wall.position + wall.inward * layers)
    return edges


def _piled(landings: list[Landing], nodes: tuple[Array, ...], masses: Array) -> float:
    return sum(
        float(masses.compress(np.abs(nodes[k] - wall.position) < each.sliver(wall), k).sum())
        for k, each in enumerate(landings)
        for wall in each.walls
        if wall.power
    )


def _summed(rules: Rules, kernels: list[sparse.csr_array]) -> list[Array]:
    """The density at the nodes, by each rule."""
    sums = []
    for low, high in ((0, rules.split), (rules.split, len(rules.masses))):
        if len(kernels) == 1:
            masses = np.zeros(len(rules.masses))
            masses[low:high] = rules.masses[low:high]
            sums.append(masses @ kernels[0])
            continue
        parts = [slice(first, min(first + _BLOCK, high)) for first in range(low, high, _BLOCK)]
        down, across = kernels
        sums.append(
            sum((down[p].toarray().T * rules.masses[p]) @ across[p].toarray() for p in parts)
        )
    return sums


def _expanded(
    values: Array, tiles: list[Array], weights: tuple[Array, ...]
) -> tuple[Array, list[Array]]:
    """The tiles' series, and for each axis the L1 error of each of its panels."""
    series, losses = values, []
    for k, edges in enumerate(tiles):
        shape = (len(edges) - 1, _ORDER, -1)
        last = np.abs(_to_series()[-2:] @ np.moveaxis(values, k, 0).reshape(shape)).sum(axis=1)
        # The mean size of a Legendre polynomial of this degree is a fifth.
        losses.append(last @ (weights[1 - k] if len(tiles) == 2 else [1.0]) * np.diff(edges) / 5)
        series = (_to_series() @ series.reshape(shape)).reshape(series.shape).T
    return series, losses


def _doubts(rules: Rules, k: int, panels: Array, kernel: sparse.csr_array, weights: Array) -> Array:
    """For each panel of axis k, how far the two rules differ in what it gives the marginal."""
    n = len(rules.masses)
    signed = np.where(np.arange(n) < rules.split, rules.masses, -rules.masses)
    owner = panels[1:-1].searchsorted(rules.points[k])
    return (
        abs(sparse.csr_array((signed, (owner, np.arange(n))), (len(panels) - 1, n)) @ kernel)
        @ weights
    )


def _cut(lines: list[Array], errors: list[Array], allowed: float, parts: int) -> list[Array]:
    """With the worst panels cut, so that the others' errors add up to what is allowed."""
    found = []
    for edges, error in zip(lines, errors, strict=True):
        rank, counts = error.argsort(), np.ones(len(error))
        counts[rank[error[rank].cumsum() > allowed / len(lines)]] = parts
        # An end may be a pole, towards which panels must shrink by a factor each.
        graded = []
        for order in (slice(None), slice(None, None, -1)):
            (end, near, far), cut = np.resize(edges[order], 3), counts[order] > 1
            if len(cut) > 1 and cut[1] and (ratio := (far - end) / (near - end)) > 8:
                graded.append(
                    end + (far - end) / 3.0 ** np.arange(1, np.log(ratio) / np.log(3) - 0.3)
                )
            elif cut[0] and error[order][0] > 0.3 * error.sum():
                graded.append(end + (near - end) * 0.5 ** np.arange(2, 5))
        found.append(np.unique(np.concatenate([shapes.divided(edges, counts), *graded])))
    return found


def _merged(edges: Array, losses: Array, accepted: float) -> Array:
    """Without the edges between panels that would do as one."""
    kept, widths = np.ones(len(edges), bool), np.diff(edges)
    growth = (widths[1:] + widths[:-1]) / np.maximum(widths[1:], widths[:-1])
    larger = np.maximum(losses[1:], losses[:-1])
    for i in np.flatnonzero(larger * growth**_ORDER < accepted / 20 / len(edges)):
        kept[i + 1] = not kept[i]
    return edges[kept]
