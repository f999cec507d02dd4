"""The shadow's pass: it repeats each accepted slab on a coarser mesh, on a second core in 2D."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fplab.base import threads
from fplab.base.arguments import Array
from fplab.solver import series, shadow
from fplab.solver.budget import Budget
from fplab.solver.history import Frame, Slab, at_rest
from fplab.solver.march import Job, Leg, march, show
from fplab.solver.mesh import Mesh
from fplab.solver.opening import Opening
from fplab.solver.outflow import WALLS
from fplab.solver.speeding import limited
from fplab.solver.stepping import Stepper

_NO_TALLIES = np.zeros((2, len(WALLS) + 1))


class Pair(NamedTuple):
    """A slab and its shadow. A warm-up has no gap, as only its end is a density."""

    slab: Slab
    shadow: Slab
    gap: shadow.Gap | None
    #: The tallies of the two, if any wall absorbs.
    tallies: Array


class _Follower:
    def __init__(self, job: Job, source: Callable[[Mesh], Array]) -> None:
        self.job, self.source = job, source
        self.meshes: tuple[Mesh, Mesh] | None = None
        # The shadow does less work than the slab that it follows, which was within the budget.
        self.stepper = Stepper(job.targets, Budget(1e3))

    def prepare(self, leg: Leg) -> tuple[Leg, Mesh, Array]:
        """The part that calls the user's coefficients, and so stays on the user's thread."""
        if not self.meshes or self.meshes[0] is not leg.mesh:
            self.meshes = leg.mesh, shadow.coarser(leg.mesh, not self.job.layout.fixed)
        mesh = self.meshes[1]
        return leg, mesh, leg.window.sample(self.job.coefficients, mesh)

    def follow(self, leg: Leg, mesh: Mesh, values: Array) -> Pair:
        window, count, rough = leg.window, len(leg.course.frames) - 1, leg.course.tally is not None
        # In wider cells the same limit is a higher speed, so any effect that it has would show.
        values = limited(mesh, values, leg.limit)
        course = self.stepper.evolve(mesh, window, values, self.source(mesh), count, rough)
        self.source = Frame(at_rest(mesh, window.length), course.frames[-1].copy()).on
        slab, other = (
            Slab(window.t0, window.t1, m, series.through(c.frames), c.outflow)
            for m, c in ((leg.mesh, leg.course), (mesh, course))
        )
        if rough:
            return Pair(slab, other, None, np.array([leg.course.tally, course.tally]))
        tallies = (
            np.array([slab.tally, other.tally]) if self.job.coefficients.absorbs else _NO_TALLIES
        )
        return Pair(slab, other, shadow.gap(slab, other), tallies)


def pairs(job: Job, opening: Opening) -> Iterator[Pair]:
    """Each slab of the solution with its shadow."""
    follower = _Follower(job, opening.shadow or opening.on)
    prepared = map(follower.prepare, march(job, opening))
    if job.coefficients.dim == 1 or threads.cores() == 1:
        yield from (follower.follow(*work) for work in prepared)
        return
    second = ThreadPoolExecutor(1)
    try:
        pending: deque[Future[Pair]] = deque()
        for work in prepared:
            pending.append(second.submit(follower.follow, *work))
            # Factorisations are too dear to run far ahead of a verdict.
            while len(pending) > (1 if work[1].stiff else 3):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        # An abandoned march may be collected on that very thread, which cannot wait for itself.
        second.shutdown(wait=False, cancel_futures=True)


def resumed(job: Job, slab: Slab, other: Slab) -> Opening:
    """The opening that goes on from the end of a slab and its shadow."""
    t, length = slab.t1, slab.t1 - slab.t0
    frames = slab.values(np.array([0, 0.5, 1]))
    showings, _ = show(job.layout, slab.mesh, frames, (True, True))
    onward = min(length, job.span[1] - t)
    needs = [showing.onward(length, onward, job.span[1] - t) for showing in showings]
    return Opening(t, slab.frame(t).on, needs, onward, shadow=other.frame(t).on, after=slab.mesh)
