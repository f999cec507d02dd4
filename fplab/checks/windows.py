"""Short runs of a sampler from one time, combined so that its noise cancels.

With one seed, the move over a span h is c₀ + c₁ √h + c₂ h for each particle. c₁ is the noise and c₂
the drift; c₀ is a jump that does not shrink with the step, such as a corrector's with a fixed η.
Runs over two or three spans separate them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.pace import Local, Route, local
from fplab.checks.subject import Failure, Subject
from fplab.model.domain import Interval

#: How the noise is cancelled: by runs over several spans; by a run without data or model, where
#: the steps are fixed by a grid; or not at all, for a sampler that does not replay.
SPANS, ECHO, PLAIN = "spans", "echo", "plain"
#: The shortest τ of a window. Shorter ones would only show more of the sampler's own roundings.
_SHORTEST = 2e-5
#: A window takes at most this share of the time since t0, over which coefficients may change much.
_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Site:
    """A time at which the sampler is probed."""

    t: float
    local: Local
    centre: Array
    spread: Array
    #: The time left until the cutoff, and since t0.
    room: float
    age: float

    def shortest(self, subject: Subject, margin: float) -> float:
        """The τ at which rounding errors are 1/margin² of the errors of the step's own length."""
        return max(_SHORTEST, margin * (subject.rounding * self.local.conditioning) ** 0.5)

    def span(self, tau: float) -> float:
        return min(tau / self.local.rate, _SHARE * self.age, self.room)

    def size(self, moves: Array) -> float:
        """The mean square of (n, d) moves, in widths of a mode."""
        return float(np.mean(np.square(moves / self.local.widths)))


def site_at(subject: Subject, route: Route, t: float) -> Site:
    t = min(subject.snapped(t), route.first)
    x = subject.truth.sample(1000, t, seed=0)
    ends = t - route.last, t - subject.truth.t0
    return Site(t, local(subject, x, t), x.mean(axis=0), x.std(axis=0), *ends)


def move(domain: tuple[Interval, ...], x: Array, y: Array) -> Array:
    """y − x, the short way round a periodic axis."""
    out = y - x
    for k, axis in enumerate(domain):
        if axis.periodic:
            period = axis.upper - axis.lower
            out[:, k] -= period * np.rint(out[:, k] / period)
    return out


@dataclass(frozen=True, eq=False)
class Window:
    """The moves of the same particles over each of the spans, the longest first."""

    spans: Array
    moves: list[Array]
    #: The noise of the one run, if it was measured by an echo.
    echo: Array | None = None

    @cached_property
    def weights(self) -> Array:
        """Rows that give c₀, c₁ and c₂ from a value for each span."""
        powers = np.sqrt(self.spans / self.spans[0])[:, None] ** np.arange(3)[-len(self.spans) :]
        rows = np.vstack([np.zeros((3 - len(powers), len(powers))), np.linalg.inv(powers)])
        return rows / np.sqrt(self.spans[0]) ** np.arange(3)[:, None]

    def term(self, power: int) -> Array:
        if self.echo is not None:
            parts = 0 * self.echo, self.echo, self.moves[0] - self.echo
            return parts[power] / np.sqrt(self.spans[0]) ** power
        return sum(
            (w * m for w, m in zip(self.weights[power], self.moves, strict=True)), np.zeros(1)
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """Runs that share their particles and their seed."""

    subject: Subject
    site: Site
    x: Array
    seed: int
    gain: float = 1.0
    #: Whether a very short step is appended, so that whatever is special about the last is lost.
    taper: bool = False

    def over(self, span: float, steps: int) -> tuple[float, Array]:
        """The span that the sampler's types can hold, and the particles' moves over it."""
        t = self.site.t
        end = self.subject.snapped(t - span)
        if not end < t:
            raise Failure("cannot hold so short a step")
        times = np.linspace(t, end, steps + 1)
        if self.taper:
            times = np.r_[np.linspace(t, end + 1e-4 * (t - end), steps + 1), end]
        y = self.subject(self.x, times, self.seed, self.gain)
        if not np.isfinite(y).all():
            raise Failure(f"gave NaN or infinite values in {steps} small step(s) from t = {t:.3g}")
        return t - end, move(self.subject.truth.domain, self.x, y)

    def window(self, mode: str, span: float, steps: int, jumps: bool | None = None) -> Window:
        """`jumps` says whether to measure c₀. By default it is, if two runs leave noise over."""
        span, whole = self.over(span, steps)
        if mode == PLAIN:
            return Window(np.array([span]), [whole])
        if mode == ECHO:
            silent = Trial(self.subject, self.site, np.zeros(self.x.shape), self.seed, 0.0)
            return Window(np.array([span]), [whole], silent.over(span, steps)[1])
        runs = [(span, whole), self.over(span / 4, steps)]
        if jumps or (jumps is None and self.leftover(_window(runs)) > 3):
            runs.append(self.over(span / 25, steps))
        return _window(runs)

    def leftover(self, window: Window) -> float:
        """The size of c₂ in the problem's own units, which is about 1 once the noise is gone."""
        return self.site.size(window.term(2)) ** 0.5 / self.site.local.rate


def _window(runs: list[tuple[float, Array]]) -> Window:
    spans = np.array([span for span, _ in runs])
    if len(np.unique(spans)) < len(spans):
        raise Failure("cannot tell such short steps apart")
    return Window(spans, [moved for _, moved in runs])


def drawn(subject: Subject, site: Site, n: int, rng: np.random.Generator) -> Trial:
    """A trial on fresh draws from the density."""
    x = subject.placed(subject.truth.sample(n, site.t, seed=rng), site.t)
    return Trial(subject, site, x, int(rng.integers(2**62)))


def span_for(subject: Subject, site: Site, steps: int, tau: float) -> float:
    """On a DDPM grid the steps are those of the grid, whatever τ is."""
    if subject.conventions.time != "index":
        return site.span(tau)
    if steps / subject.conventions.grid > site.room * (1 + 1e-9):
        raise Failure(f"has fewer than {steps} steps left at t = {site.t:.3g}")
    return steps / subject.conventions.grid


def replays(subject: Subject, site: Site, rng: np.random.Generator) -> bool:
    """Whether one seed gives one result."""
    trial, steps = drawn(subject, site, 64, rng), 3
    span = span_for(subject, site, steps, 0.01)
    # The first run shows how the sampler wants to be called, and may differ for that.
    _, first, second = (trial.over(span, steps)[1] for _ in range(3))
    return site.size(first - second) <= 1e-8 * site.size(first)


def cancelling(subject: Subject) -> str:
    return ECHO if subject.conventions.time == "index" else SPANS
