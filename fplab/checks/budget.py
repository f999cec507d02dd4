"""`budget`: a sampler's error, split into its five sources."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fplab.base.arguments import Array, Progress
from fplab.base.errors import Diverged, Unresolved
from fplab.checks.law import DEFAULT, Law, computed, effort_for, planned
from fplab.checks.laws import gaps, openings
from fplab.checks.laws.chain import Effort
from fplab.checks.laws.shapes import Atoms, Shape
from fplab.particles import driver, origins, survival
from fplab.particles.samplers import PredictorCorrector, ProbabilityFlow
from fplab.particles.scores import rougher
from fplab.solver.solution import Solution

SOURCES = ("score", "cutoff", "terminal", "discretisation", "integration", "total")
_DISTANCES = ("w1", "tv")
#: For each source, the argument that shrinks it, and how.
_REMEDIES = {
    "score": ("score", "Give a more accurate score=."),
    "cutoff": ("cutoff", "Lower cutoff=, or end with denoise=True."),
    "terminal": ("start", "Give a start= nearer to the true law, or solve to a later time t."),
    "discretisation": ("steps", 'Take more steps, or place them better with schedule="karras".'),
    "integration": ("tol", "The sampler is better than can be measured. Lower tol=."),
}
#: The corrector is blamed if the discretisation falls below this share without it.
_BLAMED = 0.5
#: What the limits aim at unless `tol` is given. They take most of the time, and are mostly ten
#: times better than their bound.
_LIMITS = 4e-5
#: Draws from a start that show whether it begins where the grid's score is not trusted.
_DRAWS = 200_000
#: A rougher score may move a distance by only a part of what the grid's own errors do.
_CAUTION = 3.0


def budget(
    truth: Solution,
    sampler: Any,
    *,
    cutoff: float | None = None,
    score: Callable[..., Any] | None = None,
    start: Any = None,
    tol: float | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """`w1` and `tv` over `source`: each error with the others switched off, and all together.

    The arguments are those of `law`. The sources do not add up to `total`: `w1_sum` and `tv_sum`
    are their sums. The attributes `largest`, `argument` and `summary` say what to change first.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.vp(), fp.Gaussian(2, std=0.5), t=1)
    >>> found = fp.budget(truth, fp.EulerMaruyama(10))
    >>> found.largest, found.argument
    ('discretisation', 'steps')
    """
    plan, limit = planned(truth, sampler, cutoff, score)
    attrs, first, last = plan.attributes(), float(plan.times[0]), float(plan.times[-1])
    survival.check_comparable(attrs, last)
    stated, report = openings.stated(start, truth, first), driver.reporter(progress, "budget")
    data, target = openings.known(truth, truth.t0), openings.known(truth, last)
    assert not isinstance(target, Atoms)
    laws = _Laws(truth, first, last, effort_for(tol))
    endless = "flow" if isinstance(plan.sampler, ProbabilityFlow) else "sde"
    # Denoising aims at the data, so it has no part in the distance to p at the cutoff.
    stepped, plain, corrected = limit or plan.sampler, None, False
    if isinstance(stepped, PredictorCorrector):
        stepped, corrected = stepped.changed(denoise=False), bool(stepped.corrections)
        plain = stepped.changed(corrections=0) if corrected and stepped.predictor else None
    runs: dict[str, Any] = {
        "total": (data, limit or plan.sampler, score, stated),
        "discretisation": None if limit else (target, stepped, None, None),
        "without corrector": plain and (target, plain, None, None),
        "score": None if score is None else (target, endless, score, None),
        "terminal": None if stated is None else (target, endless, None, stated),
    }
    found = {"cutoff": np.zeros((2, 2))}
    if last > truth.t0:
        found["cutoff"] = _distances(data, target, truth, 2 * truth.error.l1)
    for done, (name, run) in enumerate(runs.items(), 1):
        try:
            found[name] = laws.distances(*run) if run else np.zeros((2, 2))
        except (Diverged, Unresolved) as error:
            raise type(error)(f"For the source {name!r}: {error}") from None
        report(done / len(runs))
    if not plain:
        found["without corrector"] = found["discretisation"] * (np.nan if corrected else 1)
    own = np.nanmax([part[1] for part in found.values()], axis=0)
    found["integration"] = np.array([own, 0 * own])
    dataset = _dataset(found)
    dataset.attrs = laws.law(*runs["total"][1:]).attrs | _finding(dataset, stepped)
    return dataset.assign_coords(time=last)


@dataclass
class _Laws:
    """The laws of one budget, of which several are often the same."""

    truth: Solution
    first: float
    last: float
    effort: Effort
    _known: dict[Any, Law] = field(default_factory=dict)

    def law(self, sampler: Any, score: Any, start: Any, rough: bool = False) -> Law:
        key = sampler, score is None, start is None, rough
        if key not in self._known:
            options: Any = {"cutoff": self.last, "start": start, "first": self.first}
            effort = self.effort
            if isinstance(sampler, str) and effort == DEFAULT:
                effort = effort._replace(tol=_LIMITS)
            run = partial(computed, self.truth, sampler, **options)
            self._known[key] = self._rough(run) if rough else run(effort=effort, score=score)
        return self._known[key]

    def distances(self, target: Shape | Atoms, sampler: Any, score: Any, start: Any) -> Array:
        """As `_distances`. The errors count that the grid's score is not quite the true one."""
        law = self.law(sampler, score, start)
        found = _distances(target, law.shape, self.truth, law.error + self.truth.error.l1)
        if score is None and (not isinstance(sampler, str) or self._strays(start)):
            other = self.law(sampler, score, start, rough=True)
            before, after = (gaps.quick(target, x.shape, self.truth.domain) for x in (law, other))
            apart = gaps.quick(other.shape, law.shape, self.truth.domain)  # which cannot cancel
            found[1] += _CAUTION * np.array([apart.w1, abs(after.tv - before.tv)])
        return found

    def _rough(self, run: Callable[..., Law]) -> Law:
        effort = self.effort._replace(ceiling=max(self.effort.ceiling, DEFAULT.ceiling))
        with suppress(
            Diverged, Unresolved
        ):  # under a steep drift, a weaker score lets tails escape
            return run(effort, score=rougher(self.truth))
        try:
            return run(effort, score=rougher(self.truth, 1))
        except (Diverged, Unresolved) as error:
            raise Unresolved(
                "The run leaves the region where the grid's score is trusted, and a slightly "
                f"different score there cannot be followed, so its error is unknown. {error}"
            ) from None

    def _strays(self, start: Any) -> bool:
        if start is None:
            return False
        points = origins.points(start, self.truth.domain, _DRAWS, seed=0)
        return not self.truth.trusted(points, self.first).all()


def _distances(one: Shape | Atoms, other: Shape, truth: Solution, error: float) -> Array:
    """`w1` and `tv`, and below them their errors."""
    found = gaps.between(one, other, truth.domain, error)
    return np.array([[part.w1, part.tv] for part in (found.gap, found.floor)])


def _dataset(found: dict[str, Array]) -> xr.Dataset:
    table, variables = np.array([found[name] for name in SOURCES]), dict[str, Any]()
    for k, name in enumerate(_DISTANCES):
        variables |= {
            name: ("source", table[:, 0, k]),
            f"{name}_floor": ("source", table[:, 1, k]),
            f"{name}_sum": table[:-1, 0, k].sum(),
            f"{name}_excess": table[:-1, 0, k].sum() - table[-1, 0, k],
            f"{name}_without_corrector": found["without corrector"][0, k],
        }
    return xr.Dataset(variables, {"source": list(SOURCES)})


def _finding(found: xr.Dataset, sampler: Any) -> dict[str, str]:
    w1 = dict(zip(SOURCES, found["w1"].values.tolist(), strict=True))
    largest = max(SOURCES[:-1], key=w1.__getitem__)
    argument, advice = _REMEDIES[largest]
    plain = float(found["w1_without_corrector"])
    if largest == "discretisation" and plain < _BLAMED * w1[largest]:
        argument = "eta" if sampler.snr is None else "snr"
        advice = f"Without the corrector it is {plain:.2g}, so lower {argument}=."
    summary = (
        f"The largest source is {largest}, with W1 {w1[largest]:.2g}. {advice} The sources do not "
        f"add up: their sum is {float(found['w1_sum']):.3g} in W1 and {float(found['tv_sum']):.3g} "
        f"in total variation, for totals of {w1['total']:.3g} and {float(found['tv'][-1]):.3g}."
    )
    return {"largest": largest, "argument": argument, "summary": summary}
