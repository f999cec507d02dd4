"""Problems whose density is known exactly, for the tests and the studies.

No law here comes from fplab: affine SDEs keep a Gaussian mixture one, and Itô's formula carries
those through a change of variables. The solver's constants were tuned on `TUNED`; `FRESH` are only
checked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import integrate, special, stats

import fplab as fp


@dataclass
class Normals:
    """A Gaussian mixture, with means (k, d) and covariances (k, d, d)."""

    weights: np.ndarray
    means: np.ndarray
    covs: np.ndarray

    def _terms(self, x):
        z = x[:, None] - self.means
        slopes = -np.linalg.solve(self.covs, z.transpose(1, 2, 0)).transpose(2, 0, 1)
        heights = self.weights / np.sqrt(np.linalg.det(2 * np.pi * self.covs))
        return np.log(heights) + (z * slopes).sum(axis=2) / 2, slopes

    def log_density(self, x):
        return special.logsumexp(self._terms(x)[0], axis=1)

    def score(self, x):
        logs, slopes = self._terms(x)
        return (special.softmax(logs, axis=1)[:, :, None] * slopes).sum(axis=1)

    def sample(self, n, rng, widen=1.0):
        k = rng.choice(len(self.weights), size=n, p=self.weights)
        z = widen * rng.normal(size=(n, self.means.shape[1], 1))
        return self.means[k] + (np.linalg.cholesky(self.covs)[k] @ z)[:, :, 0]

    def cdf(self, x):
        return special.ndtr((x - self.means[:, 0]) / self.covs[:, 0, 0] ** 0.5) @ self.weights

    def start(self):
        return fp.Mixture(self.weights, self.means, covs=self.covs)


def normals(weights, means, stds):
    """Round components; `stds` is one number or one for each."""
    means = np.reshape(means, (len(weights), -1)).astype(float)
    covs = np.multiply.outer(np.ones(len(weights)) * np.square(stds), np.eye(means.shape[1]))
    return Normals(np.divide(weights, np.sum(weights)), means, covs)


@dataclass
class Image:
    """The law of `push`(Z). `pull`(x) gives Z, dZ/dx, and the gradient of log det dZ/dx."""

    inner: Normals
    push: Callable
    pull: Callable
    box: tuple

    def log_density(self, x):
        z, jacobian, _ = self.pull(x)
        return self.inner.log_density(z) + np.log(np.linalg.det(jacobian))

    def score(self, x):
        z, jacobian, extra = self.pull(x)
        return (self.inner.score(z)[:, None, :] @ jacobian)[:, 0] + extra

    def sample(self, n, rng, widen=1.0):
        return self.push(self.inner.sample(n, rng, widen))

    def cdf(self, x):
        return self.inner.cdf(self.pull(x)[0])

    def start(self):
        return fp.Density(lambda x: np.exp(self.log_density(x)), *self.box)


@dataclass
class SquareRoot:
    """The law at time t of dX = rate (level − X) dt + vol √X dW from x0."""

    rate: float
    level: float
    vol: float
    x0: float
    t: float

    @property
    def frozen(self):
        unit = self.vol**2 * (1 - np.exp(-self.rate * self.t)) / (4 * self.rate)
        shift = self.x0 * np.exp(-self.rate * self.t) / unit
        return stats.ncx2(4 * self.rate * self.level / self.vol**2, shift, scale=unit)

    def log_density(self, x):
        return self.frozen.logpdf(x[:, 0])

    def cdf(self, x):
        return self.frozen.cdf(x[:, 0])

    def score(self, x):
        # With k degrees of freedom, 2z f_k' = (k − 2 − z) f_k + shift f_(k+2).
        (k, shift), unit = self.frozen.args, self.frozen.kwds["scale"]
        z = x / unit
        raised = np.exp(stats.ncx2.logpdf(z, k + 2, shift) - stats.ncx2.logpdf(z, k, shift))
        return ((k - 2 + shift * raised) / (2 * z) - 0.5) / unit

    def sample(self, n, rng, widen=1.0):
        return self.frozen.ppf(special.ndtr((widen * rng.normal(size=(n, 1))).clip(-7.5, 7.5)))


def numpy_function(formulas):
    """Nested lists of this file's own formulas as f(x, t), by Python and not by fplab."""
    shape = np.shape(formulas)
    listed = ",".join(np.ravel(formulas)).replace("^", "**")
    given = eval(f"lambda x, y, t: [{listed}]", vars(np).copy())

    def f(x, t):
        entries = given(x[:, 0], x[:, -1], t)
        values = np.empty((len(x), len(entries)))
        for k, entry in enumerate(entries):
            values[:, k] = entry
        return values.reshape(len(x), *shape)

    return f


@dataclass
class Case:
    drift: list
    noise: list
    times: tuple
    law: Callable
    point: object = None
    domain: object = None
    #: For an affine SDE, from (s, t) to M, m and C of the transition law N(M x + m, C).
    transition: Callable | None = None

    @property
    def dim(self):
        return len(self.drift)

    def sde(self, callables=False):
        given = map(numpy_function if callables else list, (self.drift, self.noise))
        return fp.SDE(*given, domain=self.domain)

    def start(self):
        return self.law(0).start() if self.point is None else fp.Point(self.point)

    def solve(self, callables=False, **options):
        return fp.solve(self.sde(callables), self.start(), self.times[-1], **options)


def affine(drift, noise, start, times):
    """`start` is a `Normals`, or a point."""
    dim, point = len(drift), None
    if not isinstance(start, Normals):
        start, point = normals([1], [start], 0), start
    b, sigma = numpy_function(drift), numpy_function(noise)
    unit = np.sqrt(np.einsum("kii->i", start.covs)).max() or 1.0
    corners = unit * np.vstack([np.zeros(dim), np.eye(dim)])

    def rates(t, state):
        values, root = b(corners, t), sigma(corners, t)[0]
        slope = (values[1:] - values[0]).T / unit
        carried, added, moved = np.split(state.reshape(dim, -1), [dim, 2 * dim], axis=1)
        spreading = slope @ added + added @ slope.T + root @ root.T / unit**2
        return np.hstack([slope @ carried, spreading, slope @ moved + values[:1].T / unit]).ravel()

    def transition(s, t):
        state = np.eye(dim, 2 * dim + 1).ravel()
        if t > s:
            run = integrate.solve_ivp(rates, (s, t), state, "DOP853", rtol=1e-13, atol=1e-22)
            state = run.y[:, -1]
        carried, added, moved = np.split(state.reshape(dim, -1), [dim, 2 * dim], axis=1)
        return carried, unit * moved.T, unit**2 * added

    @cache
    def law(t):
        carried, moved, added = transition(0, t)
        covs = carried @ start.covs @ carried.T + added
        return Normals(start.weights, start.means @ carried.T + moved, covs)

    return Case(drift, noise, times, law, point, transition=transition)


def image(case, drift, noise, push, pull, box):
    return Case(drift, noise, case.times, lambda t: Image(case.law(t), push, pull, box), case.point)


def stretched(case, rate, vol, c, reach):
    """X = c sinh(Z/c), where `case` is dZ = −rate Z dt + vol dW."""
    root = f"sqrt(1 + (x/{c})^2)"
    drift = f"-{rate}*{c}*arcsinh(x/{c})*{root} + {vol}^2*x/(2*{c}^2)"

    def pull(x):
        return c * np.arcsinh(x / c), (1 + (x[:, :, None] / c) ** 2) ** -0.5, -x / (c**2 + x**2)

    return image(
        case, [drift], [[f"{vol}*{root}"]], lambda z: c * np.sinh(z / c), pull, (-reach, reach)
    )


def rippled(case, height, reach):
    """(X, Y) = (U, V + height sin U), where `case` is the SDE of (U, V)."""
    b = [f"({entry.replace('y', f'(y - {height}*sin(x))')})" for entry in case.drift]
    top, bottom = case.noise
    a = " + ".join(f"({entry})^2" for entry in top)
    drift = [b[0], f"{b[1]} + {height}*(cos(x)*{b[0]} - sin(x)*({a})/2)"]
    noise = [top, [f"{v} + {height}*cos(x)*({u})" for u, v in zip(top, bottom, strict=True)]]

    def lift(x, sign):
        return x + sign * height * np.sin(x[:, :1]) * [0, 1]

    def pull(x):
        return lift(x, -1), np.eye(2) - height * np.cos(x[:, :1, None]) * [[0, 0], [1, 0]], 0

    return image(case, drift, noise, lambda z: lift(z, 1), pull, ([-reach] * 2, [reach] * 2))


def benes(x0, times, gain=1.0):
    def law(t):
        signs = np.array([1, -1])
        return normals(np.exp(signs * gain * x0), x0 + signs * gain * t, np.sqrt(t))

    return Case([f"{gain}*tanh({gain}*x)"], [["1"]], times, law, x0)


def square_root(rate, level, vol, x0, times):
    drift, noise = [f"{rate}*({level} - x)"], [[f"{vol}*sqrt(x)"]]
    law = lambda t: SquareRoot(rate, level, vol, x0, t)  # noqa: E731
    return Case(drift, noise, times, law, x0, fp.Interval(0, np.inf))


def ring(modes=8, radius=2.0, std=0.1):
    turns = np.exp(2j * np.pi * np.arange(modes) / modes)
    return normals(np.ones(modes), radius * np.column_stack([turns.real, turns.imag]), std)


def isotropic(rate, sigma, start, times=(1e-3, 0.01, 0.1, 0.3, 1.0)):
    """dX = −rate X dt + sigma dW on each axis."""
    names = "xy"[: start.means.shape[1]]
    noise = [[sigma if i == j else "0" for j in names] for i in names]
    return affine([f"-{rate}*{name}" if rate else "0" for name in names], noise, start, times)


VP = "(0.1 + 19.9*t)/2", "sqrt(0.1 + 19.9*t)"
VE = 0, "0.01*5000^t*sqrt(2*log(5000))"
NARROW = normals([0.3, 0.5, 0.2], [-1, 0.2, 1], [0.05, 0.1, 0.02])
_OU = isotropic(
    1, "sqrt(2)", normals([0.3, 0.5, 0.2], [-2, 0.5, 2.5], [0.2, 0.3, 0.15]), (0.01, 0.1, 0.5, 2.0)
)
_ROTATING = affine(
    ["-x - 2*y", "2*x - y"],
    [["1", "0"], ["0.6", "0.8"]],
    normals([0.5, 0.3, 0.2], [[-1.5, 0], [1, 1.2], [1, -1.3]], [0.3, 0.25, 0.35]),
    (0.05, 0.3, 1.0, 2.0),
)
TUNED = {
    "ou-mixture-1d": _OU,
    "vp-mixture-1d": isotropic(*VP, NARROW),
    "ve-mixture-1d": isotropic(*VE, NARROW),
    "benes-1d": benes(0.5, (0.01, 0.3, 1.0, 4.0)),
    "sinh-warped-1d": stretched(_OU, 1, 2**0.5, 2, 12),
    "cir-1d": square_root(2.0, 1.0, 1.0, 0.5, (0.02, 0.2, 1.0, 3.0)),
    "vp-ring-2d": isotropic(*VP, ring()),
    "ve-ring-2d": isotropic(*VE, ring()),
    "rotating-ou-2d": _ROTATING,
    "warped-2d": rippled(_ROTATING, 1, 7),
    "kramers-2d": affine(
        ["y", "-x - 2*y"],
        [["0"], ["2"]],
        normals([0.6, 0.4], [[-1.5, 0], [1.5, 0]], 0.3),
        (0.05, 0.3, 1.0, 3.0),
    ),
}
_TILTED = Normals(
    np.array([0.7, 0.3]),
    np.array([[0.5, -1], [-1, 1.0]]),
    np.array([[[0.2, 0.15], [0.15, 0.2]], [[0.05, -0.03], [-0.03, 0.3]]]),
)
FRESH = {
    "forced-1d": affine(
        ["-(1 + sin(3*t))*x + 2*cos(t)"],
        [["0.5 + 0.3*t"]],
        normals([1, 2], [0, 3], [0.1, 0.4]),
        (0.02, 0.7, 3.0),
    ),
    "rare-spike-1d": isotropic(
        0.5, "1", normals([1, 1e-5], [0, 9], [1, 1e-3]), (1e-6, 1e-3, 0.2, 1.0)
    ),
    "focusing-1d": isotropic(3, "0.05", normals([1, 1], [-4, 6], [1, 2]), (0.1, 1.0, 3.0)),
    "micron-1d": isotropic(4e3, "2e-4", normals([1, 3], [-3e-6, 5e-6], 4e-7), (1e-6, 1e-4, 1e-3)),
    "fast-benes-1d": benes(-0.2, (0.005, 0.2, 2.0), gain=3.0),
    "stretched-1d": stretched(
        isotropic(0.7, "0.9", normals([1, 1], [-1, 2], 0.25), (0.03, 0.4, 3.0)), 0.7, 0.9, 1.5, 25
    ),
    "shear-2d": affine(
        ["1.5*y - 0.3*x", "-y"],
        [["0.4", "0.1", "0"], ["0", "0.3*(1 + t)", "0.5"]],
        _TILTED,
        (0.02, 0.4, 1.5),
    ),
    "unequal-axes-2d": affine(
        ["-x + 1e3*y", "-2*y"], [["800", "0"], ["0", "0.9"]], [500.0, 1.0], (0.002, 0.1, 1.0)
    ),
    "underdamped-2d": affine(
        ["y", "-2*x - 0.5*y"], [["0"], ["1"]], normals([1], [[1.5, 0]], 0.35), (0.1, 1.0, 4.0)
    ),
    "rippled-2d": rippled(
        affine(["-0.5*x", "0.3*x - y"], [["0.9", "0"], ["0", "0.7"]], _TILTED, (0.03, 0.5, 1.5)),
        0.6,
        8,
    ),
    "sub-vp-2d": isotropic(
        VP[0], "sqrt((0.1 + 19.9*t)*(1 - exp(-0.2*t - 19.9*t^2)))", ring(5, 1.0, 0.15)
    ),
}
CASES = TUNED | FRESH


def errors(case, log_density, score, times=None, n=4000, depth=1e-10):
    """The worst errors over time of a solution, given as two functions of (points, time).

    l1     ∫|p − exact|, by draws from the exact law
    score  the root mean square of the score's error, over that of the score
    tail   the largest error of the score over its size plus that root mean square, wherever the
           exact density is at least `depth` of its peak
    """
    rows = []
    for t in times or case.times:
        law, rng = case.law(t), np.random.default_rng(7)
        typical, remote = law.sample(n, rng), law.sample(n, rng, widen=3)
        logs = law.log_density(typical)
        remote = remote[law.log_density(remote) > logs.max() + np.log(depth)]
        x = np.vstack([typical, remote])
        size, miss = (np.linalg.norm(v, axis=1) for v in (law.score(x), score(x, t) - law.score(x)))
        scale = np.sqrt(np.mean(size[:n] ** 2))
        l1 = np.abs(np.exp(log_density(typical, t) - logs) - 1).mean()
        rows.append(
            [l1, np.sqrt(np.mean(miss[:n] ** 2)) / scale, (miss / (size + scale))[n:].max()]
        )
    worst = np.nan_to_num(rows, nan=np.inf, posinf=np.inf).max(axis=0)
    return dict(zip(("l1", "score", "tail"), worst.tolist(), strict=True))


def kernel_error(case, kernel, prior=None):
    """The L1 distance of a Bayes kernel from the closed form, for an affine case."""
    x, (carried, moved, added) = kernel.sample(4000, seed=0), case.transition(kernel.s, kernel.t)
    logs = Normals(np.ones(1), kernel.y[None], added[None]).log_density(x @ carried.T + moved)
    logs += (prior or case.law(kernel.s)).log_density(x)
    logs -= case.law(kernel.t).log_density(kernel.y[None])
    return np.abs(np.exp(logs) / kernel.density(x) - 1).mean()
