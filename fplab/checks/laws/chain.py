"""A law taken through all the steps of a plan, with an account of its errors.

A step never increases the L1 distance between two laws. So the sum of the errors that the steps
make bounds the error at the end.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.checks.laws import branches, lattice, tiles
from fplab.checks.laws.lattice import Allowance, Fineness, Pushed, Source
from fplab.checks.laws.shapes import Atoms, Shape
from fplab.checks.laws.spectrum import Spectrum
from fplab.model.domain import OPEN, PERIODIC
from fplab.particles.dynamics import ReverseField
from fplab.particles.landings import Landing
from fplab.particles.moves import Move, inner, varies
from fplab.particles.plan import Plan
from fplab.particles.scores import FineScore, GridScore
from fplab.particles.steps import Ancestral, Corrector, Denoiser, Flow, Step
from fplab.particles.streams import Stream, sequence
from fplab.particles.walls import Walls

#: The most points that a step, and so a user's score, gets at once.
_BLOCK = 65536
#: The work of a run in nominal nanoseconds, in 1D and 2D: so much, and more for each step.
#: It is counted in operations, so that load never changes a result.
_WORK, _WORK_EACH = (2e9, 1e10), (1e6, 3e7)
#: The same for one score on a line without noise, and the points that may be moved in any case.
_SCORE, _FEWEST_POINTS = 50.0, 10_000
#: What a step at a wall may take besides, as it integrates its kernel in full.
_WORK_AT_WALLS = (3e7, 1e8)
#: Steps aim at this share of their part of the tolerance. On a smooth law that costs little.
_AIM = 0.1


class Effort(NamedTuple):
    #: The L1 error that is aimed at, and the one at which to give up.
    tol: float
    ceiling: float
    #: A factor on the work that may be spent.
    work: float = 1.0


class Outcome(NamedTuple):
    shape: Shape
    error: float


@dataclass(frozen=True, eq=False)
class Chain:
    plan: Plan
    start: Source
    #: The width of a Gaussian that blurs the start.
    blur: float
    effort: Effort
    #: How the grid's score is looked up. By default it is just as particles do it.
    lookup: type[GridScore | FineScore] = GridScore
    #: Those of the `Branches` of a similar run.
    cuts: Array | None = None

    @cached_property
    def _walls(self) -> Walls:
        truth, times = self.plan.truth, self.plan.times
        return Walls(truth.sde.coefficients(truth.dim), truth.sample(8, times[0], seed=0), times)

    @cached_property
    def _ends(self) -> set[str]:
        return {end for axis in self.plan.truth.domain for end in axis.ends}

    @cached_property
    def _sizes(self) -> list[float]:
        return [a.upper - a.lower for a in self.plan.truth.frame(self.plan.times[-1]).mesh.axes]

    def run(self, report: Callable[[float], None]) -> Outcome:
        plan = self.plan
        groups = [plan.steps(k) for k in range(len(plan.times) - 1)]
        # Modes are mostly narrowest at the end, so a look there first makes a refusal quick.
        plan.tables(groups[-1], self._walls.confine)
        steps = [step for group in groups for step in group]
        if isinstance(self.start, Atoms) and not self.blur and all(map(_noiseless, steps)):
            raise InputError(
                f"{plan.sampler!r} has no noise, so it takes a start of single points to single "
                "points, which have no density. Give them a bandwidth, or move them by fp.sample."
            )
        mapped = 0
        while plan.truth.dim == 1 and mapped < len(steps) and _noiseless(steps[-1 - mapped]):
            mapped += 1
        noisy, last = steps[: len(steps) - mapped], steps[len(steps) - mapped :]
        with np.errstate(all="ignore"):
            law, error = self._through(noisy, report)
            shape = law.shape if isinstance(law, Spectrum) else law
            assert not isinstance(shape, Atoms)
            if isinstance(shape, tiles.Tiled):
                error += 2 * shape.piled
                self._check(error, self.plan.times[-1], _PILED)
            if last:
                move = partial(self._mapped, list(self._fields(last)))
                scores = sum(len(step.times) for step in last)
                points = self.effort.work * (_WORK[0] / _SCORE / scores + _FEWEST_POINTS)
                shape, more = branches.push(shape, move, self.effort.tol, points, self.cuts)
                error += more
                self._check(error, plan.times[-1], _SINGULAR)
        return Outcome(shape, error)

    def _fields(self, steps: list[Step]) -> Iterator[tuple[Step, ReverseField]]:
        confine, tables = self._walls.confine, None
        for step in steps:
            tables = self.plan.tables([step], confine, tables)
            yield step, self.plan.field(self.lookup(tables), confine)

    def _through(self, steps: list[Step], report: Callable[[float], None]) -> tuple[Source, float]:
        domain, dim, effort = self.plan.truth.domain, self.plan.truth.dim, self.effort
        found, kinds = Pushed(self.start), dict[type, Fineness]()
        work = effort.work * (_WORK[dim - 1] + _WORK_EACH[dim - 1] * len(steps))
        spare: list[Array] | None = None
        aim = _AIM * effort.tol / max(len(steps), 10)
        if self.blur:
            variances = np.array([[self.blur**2], [self.blur**2], [0]])
            allowed = Allowance(aim, aim, work / 4)
            fineness = Fineness.fresh(dim)
            found = lattice.push(found, lambda y: (y, variances), domain, fineness, allowed)
        error = found.error
        for done, (step, field) in enumerate(self._fields(steps)):
            # What smooth steps leave unspent goes to the last ones, which are the roughest.
            left = len(steps) - done
            accepted = max(
                (0.7 * effort.tol - error) / (left + 0.3), error / 4 / (left + 2), 3 * aim
            )
            allowed = Allowance(aim, accepted, max(work, 0) / (left + 1) * min(2, left**0.5))
            if type(step) not in kinds:
                scores = len(step.times) * (1 if self.lookup is GridScore else 4)
                kinds[type(step)] = Fineness.fresh(dim, scores)
            if (spare and not _noiseless(step)) or self._touches(found.law, step, field, aim):
                allowed = allowed._replace(
                    work=allowed.work + effort.work * _WORK_AT_WALLS[dim - 1]
                )
                found, spare = self._at_walls(found.law, step, field, allowed, spare)
            else:
                move = partial(self._moved, step, field)
                found = lattice.push(found, move, domain, kinds[type(step)], allowed)
            error, work = error + found.error, work - found.work
            self._check(error, step.t, _reason(found))
            report((done + 1) / len(steps))
        return found.law, error

    def _move(self, step: Step, field: ReverseField, y: Array) -> Move:
        move = step(field, y)
        if not np.abs(move.mean).max() < 1e150:
            raise self.plan.blown_up(move.mean, step.t)
        return move

    def _moved(self, step: Step, field: ReverseField, y: Array) -> tuple[Array, Array]:
        """The means, and the covariances as a `Cloud` holds them."""
        if y.shape[1] > _BLOCK:
            blocks = np.array_split(y, -(-y.shape[1] // _BLOCK), axis=1)
            means, parts = zip(*(self._moved(step, field, b.copy()) for b in blocks), strict=True)
            if all(part.shape[1] == 1 and (part == parts[0]).all() for part in parts):
                return np.hstack(means), parts[0]
            sized = (np.broadcast_to(c, (3, m.shape[1])) for c, m in zip(parts, means, strict=True))
            return np.hstack(means), np.hstack(list(sized))
        points = self._walls.confine(y.copy()) if self._ends != {OPEN} else y
        move = self._move(step, field, points)
        top, bottom = move.sigma[0], move.sigma[-1]
        entries = [inner(top, top)] * 2 + [0.0]
        if len(y) == 2:
            entries[1:] = inner(bottom, bottom), inner(top, bottom)
        covariances = np.empty((3, y.shape[1] if any(map(varies, entries)) else 1))
        for row, entry in zip(covariances, entries, strict=True):
            row[:] = move.scale**2 * entry
        if not covariances.sum() < np.inf:
            raise InputError(
                f"The noise is not finite at t = {step.t:g}, at places that the sampler reaches. "
                "State where the SDE lives with domain=fp.Interval(...)."
            )
        # Wrapping the points must not tear the means apart.
        return move.mean + (y - points) if points is not y else move.mean, covariances

    def _landings(self, step: Step, field: ReverseField, y: Array) -> tuple[list[Landing], Array]:
        """Along each axis, and the covariance between the axes."""
        y = self._walls.confine(y.copy())
        means, covariances = self._moved(step, field, y)
        walls = self._walls.in_reverse(Move(means, 1.0, [], isinstance(step, Corrector)))
        variances = np.broadcast_to(covariances[: len(y)], y.shape)
        return [
            Landing(
                axis,
                [w for w in walls if w.axis == k],
                self._sizes[k],
                y[k],
                means[k],
                variances[k],
            )
            for k, axis in enumerate(self.plan.truth.domain)
        ], covariances[2]

    def _separable(self, step: Step, field: ReverseField, y: Array) -> list[Landing]:
        landings, shared = self._landings(step, field, y)
        variances = [landing.variance for landing in landings]
        if np.min(variances) > 0 and (shared**2 <= 1e-24 * variances[0] * variances[-1]).all():
            return landings
        raise Unresolved(
            f"At t = {step.t:g} the law of {self.plan.sampler!r} reaches a wall, with a step whose "
            "noise is correlated between the axes, or vanishes along one. Its density is then not "
            "known. Use fp.sample."
        )

    def _touches(self, law: Source, step: Step, field: ReverseField, faint: float) -> bool:
        """Whether the walls have an effect on more than `faint` of the mass."""
        if self._ends <= {OPEN, PERIODIC}:
            return False
        rules = lattice.survey(law, faint)
        near = np.zeros(len(rules.masses), bool)
        for landing in self._landings(step, field, rules.points)[0]:
            near |= landing.touching
        return bool(np.abs(rules.masses[near]).sum() > 2 * faint)

    def _at_walls(
        self, law: Source, step: Step, field: ReverseField, allowed: Allowance, spare: Any
    ) -> tuple[Pushed, list[Array]]:
        source = law.shape if isinstance(law, Spectrum) else law
        land = partial(self._separable, step, field)
        try:
            return tiles.push(source, land, self.plan.truth.domain, allowed, spare)
        except tiles.Unaffordable:
            raise Unresolved(
                f"At t = {step.t:g} the law of {self.plan.sampler!r} reaches a wall, where the "
                "noise of each step has to be resolved, and that takes too much work. Take fewer "
                "steps or a larger eta, give a larger tol=, or use fp.sample."
            ) from None

    def _mapped(self, steps: list[tuple[Step, ReverseField]], y: Array) -> Array:
        out, unused = self._walls.confine(y.copy()), Stream(sequence(0, 0, 0))
        for first in range(0, y.shape[1], _BLOCK):
            block = out[:, first : first + _BLOCK]
            for step, field in steps:
                block = self._walls.reverse(block, self._move(step, field, block), unused)
            out[:, first : first + _BLOCK] = block
        return out

    def _check(self, error: float, t: float, reason: str) -> None:
        if not error <= self.effort.ceiling:
            raise Unresolved(
                f"The law of {self.plan.sampler!r} is off by up to {error:.2g} in L1 by t = {t:g}, "
                f"and at most {self.effort.ceiling:g} is allowed. {reason} Take more steps, give a "
                "larger tol=, or use fp.sample."
            )


_PILED = "Its steps pile mass up on a singular wall, where it has no density."
_SINGULAR = (
    "It has structure too fine to resolve: the sampler folds it, piles it up or spreads it very "
    "far, and adds too little noise to smooth that."
)


def _reason(found: Pushed) -> str:
    if found.loss + found.dropped >= found.doubt:
        return _SINGULAR
    return "The score or the start is too rough: it jumps, or is noisy, where there is much mass."


def _noiseless(step: Step) -> bool:
    return isinstance(step, Flow | Denoiser) or (
        isinstance(step, Ancestral) and not step.root.any()
    )
