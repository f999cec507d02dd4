"""`law`: the law of a sampler's output, with no Monte Carlo noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from fplab.base import arguments, quadrature
from fplab.base.arguments import Array, Progress
from fplab.base.errors import InputError, Unresolved
from fplab.base.threads import plain_blas
from fplab.checks.cells import CELLS, Cells, from_nodes
from fplab.checks.laws import gaps, limits, openings, shapes
from fplab.checks.laws.chain import Chain, Effort
from fplab.checks.laws.shapes import Shape
from fplab.model import confinement
from fplab.model.coefficients import stacked
from fplab.model.domain import OPEN, Interval
from fplab.model.sde import SDE
from fplab.particles import driver, samplers, schedules
from fplab.particles.plan import Plan, check
from fplab.particles.samplers import EulerMaruyama, ProbabilityFlow
from fplab.solver.solution import Solution

#: Unless `tol` is given: the L1 error that is aimed at, and the largest that is returned.
DEFAULT = Effort(1e-5, 1e-2)
#: The factor on the work for a `tol` that the user insists on.
_INSISTING = 4.0
#: What a limit aims at in 2D unless `tol` is given. Each further digit triples the time.
_PLANE_LIMIT = 1e-4
#: The same for a flow on the grid's score. A lower aim spends all the work on the tables' ripple,
#: and leaves none for the last steps.
_PLANE_FLOW = 3e-4
LIMITS = {"sde": EulerMaruyama(1), "flow": ProbabilityFlow(1, "rk4")}
#: The fewest panels on an axis for `expect`, in 1D and 2D. A feature of f can hide between them.
_PANELS = (1024, 40)
#: `expect` takes the density as unknown where the mass beyond is less than this share of `error`.
_TAIL = 1e-4


class Error(float):
    """A bound on the L1 error. It is a number, and has `.l1` as a solution's error does."""

    @property
    def l1(self) -> float:
        return float(self)


@dataclass(frozen=True, eq=False, repr=False)
class Law:
    """What `law` returns. Points are (n, d), or in 1D also (n,) or a number."""

    shape: Shape
    sde: SDE
    domain: tuple[Interval, ...]
    #: The forward time that the sampler ends at.
    time: float
    error: Error
    #: What made it.
    attrs: dict[str, Any]

    @property
    def dim(self) -> int:
        return len(self.domain)

    @property
    def names(self) -> tuple[str, ...]:
        return self.sde.names(self.dim)

    def density(self, x: Any) -> Array:
        """Never negative."""
        points, shape, _ = arguments.points(x, self.dim)
        points, p = confinement.wrapped(points, self.domain), np.zeros(len(points))
        inside = confinement.within(points, self.domain)
        p[inside] = self.shape.density(points[inside]).clip(0)
        return np.where(np.isnan(points).any(axis=1), np.nan, p).reshape(shape)[()]

    def expect(self, f: Any) -> float:
        """E f, for a formula or a callable f(x, t) that gives (n,).

        Raises `Unresolved` if f weighs on the far tail, where the law is not known.
        """
        function = self.sde.observable(f, self.dim)

        def integrand(x: Array) -> Array:
            p, values = self.shape.density(x), np.zeros(len(x))
            if (known := (p != 0) & confinement.within(x, self.domain)).any():
                values[known] = function(x[known], self.time)
            if not np.isfinite(values).all():
                bad = np.isfinite(values).argmin()
                raise InputError(
                    f"f is {values[bad]} at x = {arguments.place(x[bad])}. It must be finite "
                    "wherever the density is not zero."
                )
            return values * p

        edges = [shapes.divided(e, -(-_PANELS[self.dim - 1] // len(e))) for e in self.shape.edges]
        if self.dim == 2:
            edges = [np.union1d(line[:: len(line) // 128 + 1], line[-1]) for line in edges]
        allowed = 10 * max(self.error, DEFAULT.tol)
        points, terms, error = quadrature.rule(integrand, edges, min(self.error / 10, 1e-7))
        far = ((points < self._bulk[0]) | (points > self._bulk[1])).any(axis=1)
        doubt, size = error + np.abs(terms[far]).sum(), np.abs(terms).sum()
        # A bounded f, such as a far event's indicator, is still right to within the L1 error.
        bounded = np.abs(function(points[far], self.time)).max(initial=0) <= 1 if far.any() else 0
        if doubt > allowed * max(size, bounded):
            raise Unresolved(
                f"E f comes out as {terms.sum():.3g} ± {doubt:.1g}: f is singular, or weighs on "
                "the far tail, where the law is not known. Cut it off there, or lower tol=."
            )
        return float(terms.sum())

    @cached_property
    def _bulk(self) -> Array:
        """The corners of the box outside which lies only the far tail."""
        share = _TAIL * min(self.error, DEFAULT.tol)
        corners = np.array([self.cells.quantile(k, [share, 1 - share]) for k in range(self.dim)])
        is_open = np.array([axis.ends for axis in self.domain]) == OPEN
        return np.where(is_open, corners, [-np.inf, np.inf]).T

    @cached_property
    def cells(self) -> Cells:
        """The law as the masses of small cells, for comparisons."""
        edges = gaps.edges_for([self.shape], CELLS)
        return from_nodes(gaps.at_nodes(self.shape, edges), edges, self.domain)

    @cached_property
    def blurred_cells(self) -> Cells:
        """The same with the error spread over all cells, so that no particle is impossible."""
        mass = self.cells.mass + min(self.error, DEFAULT.tol) / 10 / self.cells.mass.size
        return replace(self.cells, mass=mass / mass.sum())

    def cdf(self, x: Any) -> Array:
        """P(X ≤ x), in 1D."""
        if self.dim != 1:
            raise InputError('cdf is for 1D problems. In 2D, use expect("x < a and y < b").')
        (points, shape, _), (edges,) = arguments.points(x, 1), self.cells.edges
        return np.interp(points[:, 0], edges[1:-1], self.cells.mass.cumsum()[:-1]).reshape(shape)[
            ()
        ]

    def to_xarray(self, points: int | None = None) -> xr.Dataset:
        """`density` on a grid that follows the law, with at most `points` along each axis."""
        most = (4001, 301)[self.dim - 1] if points is None else arguments.count(points, "points", 2)
        lines = [
            np.interp(np.linspace(0, 1, 2 * most + 1)[1::2], np.linspace(0, 1, len(line)), line)
            for line in self.shape.edges
        ]
        names = [name + "_" * (name in ("density", "time")) for name in self.names]
        density = {"density": (names, self.density(stacked(np.ix_(*lines))))}
        coords = dict(zip(names, lines, strict=True)) | {"time": self.time}
        return xr.Dataset(density, coords, self.attrs)

    def __repr__(self) -> str:
        return f"<Law of {self.attrs['sampler']} at t = {self.time:g}, L1 error {self.error:.1e}>"


def law(
    truth: Solution,
    sampler: Any,
    *,
    cutoff: float | None = None,
    score: Callable[..., Any] | None = None,
    start: Any = None,
    tol: float | None = None,
    progress: Progress | None = None,
) -> Law:
    """The law of what `sample` gives for the same arguments: `.density(x)`, `.expect(f)`, `.error`.

    `sampler` may also be "sde" or "flow", the limits of infinitely many steps. `.error` bounds the
    L1 error. By default it is brought below 1e-5 where a moderate effort does that, and above 1e-2
    the call raises `Unresolved`. A `tol` that is given is met, or the call raises.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=1)
    >>> one_step = fp.law(truth, fp.EulerMaruyama(1), cutoff=0)  # Y − Y + √2 G
    >>> round(one_step.expect("x^2"), 4), one_step.error < 1e-5
    (2.0, True)
    """
    options = {"cutoff": cutoff, "score": score, "start": start, "progress": progress}
    return computed(truth, sampler, effort_for(tol), **options)


def effort_for(tol: Any) -> Effort:
    if tol is None:
        return DEFAULT
    value = arguments.number(tol, "tol")
    if not 1e-9 <= value < 2:
        raise InputError(f"tol = {value:g} bounds an L1 error, and must lie between 1e-9 and 2.")
    return Effort(value, value, _INSISTING)


def planned(truth: Solution, sampler: Any, cutoff: Any, score: Any) -> tuple[Plan, str | None]:
    """The checked arguments of `law`, and the name of the limit if one is meant."""
    check(truth, score)
    limit = arguments.choice(sampler, "sampler", LIMITS) if isinstance(sampler, str) else None
    stepper = samplers.checked(LIMITS[limit] if limit else sampler)
    times = schedules.falling(stepper.schedule, stepper.steps, truth, cutoff)
    return Plan(truth, stepper, times, score), limit


@plain_blas
def computed(
    truth: Solution,
    sampler: Any,
    effort: Effort,
    *,
    cutoff: Any = None,
    score: Any = None,
    start: Any = None,
    progress: Progress | None = None,
    first: float | None = None,
) -> Law:
    """`law`, for a given effort. A limit may begin at the time `first`, in place of t1."""
    (plan, limit), report = planned(truth, sampler, cutoff, score), driver.reporter(progress, "law")
    if limit and first is not None:
        plan = replace(plan, times=np.array([first, plan.times[-1]]))
    times = plan.times
    attrs, stated = plan.attributes(), openings.stated(start, truth, float(times[0]))
    inherited = truth.error.l1 if stated is None or score is None else 0.0
    if stated is None and truth.exit_walls:
        inherited /= max(truth.mass(times[0]), 1e-300)
    if inherited > effort.ceiling / 2:
        raise Unresolved(
            f"The law inherits an L1 error of up to {inherited:.1g} from the solution, and at most "
            f"{effort.ceiling:g} is allowed in all. Give fp.solve a lower tol=."
        )
    own = effort._replace(ceiling=effort.ceiling - inherited)
    if truth.dim == 2 and effort.tol < effort.ceiling:
        rippled = score is None and isinstance(plan.sampler, ProbabilityFlow)
        aim = _PLANE_LIMIT if limit else _PLANE_FLOW if rippled else 0
        own = own._replace(tol=max(own.tol, aim))
    chain = Chain(
        plan, *openings.source(stated, truth, float(times[0])), own._replace(tol=min(own[:2]))
    )
    shape, error = limits.solve(chain, stated is None, report) if limit else chain.run(report)
    attrs |= {"terminal": "the true law" if stated is None else repr(stated)}
    if limit:
        attrs = {k: v for k, v in attrs.items() if k not in ("steps", "score_evaluations")}
        attrs["sampler"] = limit
    total = Error(error + inherited)
    attrs |= {"law_tol": effort.tol, "error_law": total.l1}
    return Law(shape, truth.sde, truth.domain, float(times[-1]), total, attrs)
