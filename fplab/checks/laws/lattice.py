"""One step of a law in free space: how fine the rules and the lattice have to be for it."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.laws import clouds, local, shapes, spectrum
from fplab.checks.laws.clouds import Cloud, Mover
from fplab.checks.laws.shapes import Atoms, Rules, Shape
from fplab.checks.laws.spectrum import BLUR, Deposit, Spectrum
from fplab.model.domain import Interval

Source: TypeAlias = Spectrum | Shape | Atoms

#: The most nodes of a rule or a lattice, which take about 0.5 GB.
MOST_NODES = 2**21
#: The nodes that are allowed however little work is left.
_ALWAYS = 2**14
#: Cells to a standard deviation of the noise that resolve whatever it blurs.
_RESOLVING = 3.1
#: A panel of a Gauss rule is so many cells wide.
_PANEL = 3.0
#: Nominal nanoseconds for a node, a point, its score, and a cell that it is spread over.
_NODE, _POINT, _SCORE, _CELL = 50.0, 80.0, 40.0, 0.3
#: The factors by which the fineness changes after a failure, a near miss, and an easy step.
_RETRY, _FIRMER, _LOOSER = 1.5, 1.06, 0.96
_ATTEMPTS = 24
#: When work is short, the rules may stay this much finer than the lattice.
_KEPT = 2.0
#: On a line, rules that would be this much finer are made fine only where they need to be.
_LOCAL = 4.0
#: A move is searched for ripples on cells up to this much finer than the law needs.
_RIPPLES = 24.0
#: Cells are slightly oblong, so that no diagonal jump of the score runs along the nodes.
_OBLONG = np.array([1.0, 0.957])


class Allowance(NamedTuple):
    #: In L1: what is negligible, and the error above which a step is taken again.
    aim: float
    accepted: float
    #: In nominal nanoseconds.
    work: float


class Pushed(NamedTuple):
    law: Source
    #: The narrowest cells that the next step need consider.
    pitch: Array | float = 0.0
    #: In L1, by cause: the rules, the cells, and the mass that was left out.
    doubt: float = 0.0
    loss: float = 0.0
    dropped: float = 0.0
    work: float = 0.0

    @property
    def error(self) -> float:
        return self.doubt + self.loss + 2 * self.dropped


@dataclass
class Fineness:
    """What one kind of step has needed lately, beyond what resolves the law that it begins with."""

    #: For each axis, of both the rules and the lattice; and of the rules alone.
    both: Array
    rules: Array
    #: The work to move one point, and lately for each node of the rules.
    point: float
    rate: float
    #: The cells of the last lattice, along the last axis.
    cell: float = np.inf

    @classmethod
    def fresh(cls, dim: int, scores: float = 1) -> "Fineness":
        point = _POINT + _SCORE * scores
        return cls(np.ones(dim), np.ones(dim), point, _NODE + point)


def push(
    before: Pushed,
    move: Mover,
    domain: tuple[Interval, ...],
    fineness: Fineness,
    allowed: Allowance,
) -> Pushed:
    """The law after a move."""
    source, dim, work = before.law, len(domain), 0.0
    # Errors ring far into the tails, where no true mass is, and must not pile up there.
    faint = max(allowed.aim / 10, min(before.loss, allowed.accepted))
    lengths, natural = _extent(source, max(allowed.aim, before.doubt))
    # Only a step's errors may call for finer cells, or they would chase the errors made before.
    needed, natural = natural, np.maximum(natural * _OBLONG[:dim], before.pitch)
    best: Pushed | None = None
    for _ in range(_ATTEMPTS):
        wanted = natural / fineness.both
        locally = dim == 1 and fineness.rules[0] > _LOCAL and not isinstance(source, Atoms)
        nodes = prod(
            (lengths / wanted * (_LOCAL if locally else fineness.rules)).tolist()
        ) * _density(source)
        most = min(max(allowed.work / fineness.rate, _ALWAYS), MOST_NODES)
        if spent := nodes > most and not isinstance(source, Atoms):
            excess, nodes = (nodes / most) ** (1 / dim), most
            shed = (fineness.rules / _KEPT).clip(1, 1 if locally else excess)
            fineness.rules, fineness.both = fineness.rules / shed, fineness.both * shed / excess
            wanted = natural / fineness.both
        pitch = np.minimum(wanted / fineness.rules, np.inf if spent else 1.3 * needed)
        if locally:
            assert not isinstance(source, Atoms)
            shape = source.shape if isinstance(source, Spectrum) else source
            (edges,), strict = _panels(shape, wanted), allowed.accepted / fineness.rules[0] ** 2
            if isinstance(source, Spectrum):  # its own cells may be far finer than it needs
                count = lengths[0] / (_PANEL * min(wanted[0], np.inf if spent else needed[0]))
                edges = np.linspace(edges[0], edges[-1], int(count) + 2)
            cloud = local.cloud(shape, edges, move, fineness.cell, strict, faint, most)
        else:
            rules = _rules(source, pitch, faint)
            cloud = Cloud(rules, *move(rules.points))
        cloud, seen = clouds.surveyed(cloud, lengths, faint)
        resolving, growth = seen.narrowest / _RESOLVING, seen.growth
        room = int(min(max(allowed.work / _NODE, _ALWAYS), MOST_NODES))
        box = spectrum.box_for(seen, domain, np.maximum(wanted * growth, resolving), room)
        found = spectrum.deposit(cloud, seen.depths, domain, box, allowed.accepted / 4)
        cost = len(cloud.rules.masses) * fineness.point + _CELL * found.written
        fineness.rate = _NODE + cost / (len(cloud.rules.masses) if locally else nodes)
        fineness.cell, error = box.lengths[-1] / box.sizes[-1], found.doubt + found.loss
        work += cost + _NODE * (nodes + prod(box.sizes))
        errors = found.doubt, found.loss, cloud.rules.dropped
        result = Pushed(found.spectrum, natural * growth, *errors)
        best = result if best is None or result.error < best.error else best
        again = error > allowed.accepted and not spent and prod(box.sizes) < room
        if error > allowed.accepted / 2:
            far = dim == 1 and error > 100 * allowed.accepted
            factor = _RETRY ** (1 + far) if again else _FIRMER
            if found.loss >= found.doubt:
                fineness.both *= _blamed(found.blame, factor)
            elif locally:
                fineness.rules *= factor
            elif (stretch := _stretch(cloud, move, pitch, box)).sum() > found.doubt / 30:
                fineness.rules *= _blamed(stretch, factor)
            elif (wanted * growth <= resolving).all() or fineness.both.min() > _RIPPLES:
                fineness.rules *= factor
            else:  # the move may ripple, and its ripples must not go unseen between the cells
                fineness.both *= factor
        else:
            _loosen(fineness, found, allowed.accepted)
        if not again:
            break
    assert best
    return best._replace(work=work)


def survey(source: Source, faint: float) -> Rules:
    """Rules that just resolve the source."""
    return _rules(source, _extent(source, faint)[1], faint)


def _blamed(blame: Array, factor: float) -> Array:
    return np.where(blame >= blame.max() / 30, factor, 1)


def _loosen(fineness: Fineness, found: Deposit, accepted: float) -> None:
    """By small steps, so that whatever the cells get too wide for first shows as a loss."""
    if found.loss < accepted / 5:
        pace = _LOOSER ** (4 if found.loss < accepted / 300 else 1)
        shrink = np.maximum(pace, np.minimum(1 / fineness.both, 1))
        fineness.both, fineness.rules = fineness.both * shrink, fineness.rules / shrink
    if found.doubt < accepted / 5:
        pace = _LOOSER ** (4 if found.doubt < accepted / 300 else 1)
        fineness.rules = np.maximum(fineness.rules * pace, 1)


def _extent(source: Source, level: float) -> tuple[Array, Array]:
    """Of each axis: the source's length, and cells that resolve it."""
    if isinstance(source, Spectrum):
        return source.lengths, source.pitch(level)
    if isinstance(source, Atoms):
        lengths = np.ptp(source.points, axis=0) + 1e-3 * np.abs(source.points).max(axis=0)
        lengths = np.where(lengths > 0, lengths, 1.0)
        return lengths, lengths / 64
    lengths = np.array([line[-1] - line[0] for line in source.edges])
    return lengths, lengths / [_PANEL * (len(line) - 1) for line in source.edges]


def _density(source: Source) -> float:
    """The nodes of a rule to each cell."""
    if isinstance(source, Spectrum | Atoms):
        return 1.0
    return float((1.5 * shapes.ORDER / _PANEL) ** len(source.edges))


def _rules(source: Source, pitch: Array, faint: float) -> Rules:
    if isinstance(source, Spectrum):
        return source.rules(pitch, faint)
    if isinstance(source, Atoms):
        return source.rules()
    return shapes.rules_on(source, _panels(source, pitch), faint)


def _panels(shape: Shape, pitch: Array) -> list[Array]:
    return [
        shapes.divided(line, np.ceil(np.diff(line) / (_PANEL * cell)))
        for line, cell in zip(shape.edges, pitch, strict=True)
    ]


def _stretch(cloud: Cloud, move: Mover, pitch: Array, box: spectrum.Box) -> Array:
    """For each axis, the error that comes from neighbours in a rule landing too far apart."""
    stride = cloud.rules.split // 4096 + 1
    chosen, covariances = slice(0, cloud.rules.split, stride), cloud.covariances
    xx, yy, xy = covariances[:, chosen] if covariances.shape[1] > 1 else covariances
    blur = (0.8 * BLUR * box.lengths / box.sizes) ** 2
    xx, yy, errors = xx + blur[0], yy + blur[-1], []
    for step in np.diag(pitch):
        gap = move(cloud.rules.points[:, chosen] + step[:, None])[0] - cloud.means[:, chosen]
        apart = gap[0] ** 2 / xx
        if len(pitch) == 2:
            apart += (gap[1] - xy / xx * gap[0]) ** 2 / (yy - xy**2 / xx)
        errors.append(np.abs(cloud.rules.masses[chosen]) @ np.exp(-2 * np.pi**2 / (apart + 1e-9)))
    return stride * np.array(errors)
