"""The shadow's pass: it repeats each accepted slab on a coarser mesh, on a second core in 2D."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from fplab.base import threads
from fplab.base.arguments import Array
from fplab.solver import series, shadow
from fplab.solver.budget import Budget
from fplab.solver.history import Frame, Slab, at_rest
from fplab.solver.march import Job, Leg, march
from fplab.solver.mesh import Mesh
from fplab.solver.opening import Opening
from fplab.solver.stepping import evolve


class Pair(NamedTuple):
    slab: Slab
    shadow: Slab
    gap: shadow.Gap


class _Follower:
    def __init__(self, job: Job, source: Callable[[Mesh], Array]) -> None:
        self.job, self.source = job, source
        self.meshes: tuple[Mesh, Mesh] | None = None

    def prepare(self, leg: Leg) -> tuple[Leg, Mesh, Array]:
        """The part that calls the user's functions, and so stays on the user's thread."""
        if not self.meshes or self.meshes[0] is not leg.slab.mesh:
            self.meshes = leg.slab.mesh, shadow.coarser(leg.slab.mesh, not self.job.layout.fixed)
        mesh = self.meshes[1]
        return leg, mesh, leg.window.sample(self.job.coefficients, mesh)

    def follow(self, leg: Leg, mesh: Mesh, values: Array) -> Pair | None:
        slab, count = leg.slab, len(leg.slab.terms) - 1
        # The shadow does less work than the slab that it follows, which was within the budget.
        frames, _ = evolve(
            mesh,
            leg.window,
            values,
            self.source(mesh),
            count,
            self.job.targets,
            Budget(1e3),
            leg.rough,
        )
        self.source = Frame(at_rest(mesh, leg.window.length), frames[-1].copy()).on
        if leg.rough:
            return None
        other = Slab(slab.t0, slab.t1, mesh, series.combine(series.nodes(count)[1], frames))
        return Pair(slab, other, shadow.gap(slab, other))


def pairs(job: Job, opening: Opening) -> Iterator[Pair]:
    """Each slab of the solution with its shadow."""
    follower = _Follower(job, opening.shadow or opening.on)
    prepared = map(follower.prepare, march(job, opening))
    if job.coefficients.dim == 1 or threads.cores() == 1:
        yield from filter(None, (follower.follow(*work) for work in prepared))
        return
    with ThreadPoolExecutor(1) as second:
        pending: Future[Pair | None] | None = None
        for work in prepared:
            earlier, pending = pending, second.submit(follower.follow, *work)
            if earlier and (pair := earlier.result()):
                yield pair
        if pending and (pair := pending.result()):
            yield pair
