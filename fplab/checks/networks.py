"""The true score in the form of a user's network, and a user's network as a score."""

import reprlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.model import arrays, callables
from fplab.model.conventions import Conventions, checked, conventions_for
from fplab.model.sde import SDE
from fplab.solver.solution import Solution, solved

#: A time may miss the solved span by this share, as it does when it is rounded to float32.
_SLACK = 1e-6
#: `as_model` goes beyond the last solved time only if the signal there is this share of the noise.
_DROWNED = 0.05


@dataclass(frozen=True)
class Oracle:
    """A perfect network, on float64 arrays in the user's coordinates."""

    truth: Solution
    conventions: Conventions
    #: Of (n, d) points, at solved forward times.
    score: Callable[[Array, Any], Array]
    #: Sees the forward times and the number of points of each call.
    watch: Callable[[Any, int], None]

    def __call__(self, given: Array, when: Array) -> Array:
        points = arguments.points(given, self.truth.dim)[0]
        times = arguments.times(when, len(points))
        if not len(points):
            return given
        same = not times.ndim or (times == times[0]).all()
        times = np.asarray(times.flat[0]) if same else times[:, None]
        t = self.conventions.forward_time(times)[()]
        self.watch(t, len(points))
        x = points * self.conventions.unit(t) if self.conventions.time == "sigma" else points
        if same:
            return self._predict(x, t).reshape(given.shape)
        out, late = np.empty(x.shape), t[:, 0] > self.truth.t1
        for rows in (rows for rows in (late, ~late) if rows.any()):
            out[rows] = self._predict(x[rows], t[rows])
        return out.reshape(given.shape)

    def _predict(self, x: Array, t: Any) -> Array:
        truth, conventions = self.truth, self.conventions
        if conventions.scaling and np.min(t) > truth.t1:
            return self._beyond(x, np.minimum(t, conventions.scaling.horizon))
        solved = np.clip(t, truth.t_min, truth.t1)
        t = np.maximum(t, 0) if conventions.scaling else solved
        return conventions.prediction(self.score(x, solved), x, t)

    def _beyond(self, x: Array, t: Any) -> Array:
        """Churn asks above the top noise level, and a rectified flow at zero signal.

        The data hardly show there, so their estimate is kept from the last solved time.
        """
        conventions, last = self.conventions, self.truth.t1
        (alpha, sigma), (alpha_1, sigma_1) = conventions.scales(t), conventions.scales(last)
        # This point carries the same evidence about the data: α x / σ² is equal.
        like = x * (alpha / alpha_1) * (sigma_1 / sigma) ** 2
        data = (like + sigma_1**2 * self.score(like, last)) / alpha_1
        noise = (x - alpha * data) / sigma
        if conventions.predicts in ("data", "v_prediction"):
            return conventions.from_parts(data, noise, alpha, sigma)
        if conventions.predicts == "velocity" and np.min(alpha) == 0:
            return noise - data  # only a rectified flow loses all signal, and its drift is infinite
        return conventions.prediction(-noise / sigma, x, t)


def check_truth(truth: Any) -> None:
    solved(truth)


def as_model(
    truth: Solution, predicts: str = "score", time: str = "t", array: str = "numpy"
) -> Callable[[Any, Any], Any]:
    """The true score as a network `model(x, t)` in your conventions.

    `predicts` is "score", "noise", "data", "v_prediction" or "velocity" (of the probability flow).
    `time` is "t", "sigma" (noise levels, with x on the scale of the data) or "index" (DDPM steps
    from 0). `array` is "numpy", "torch" or "jax". x is (n, d), with one time or one for each
    point, and the result has its shape and type. It works under `jax.jit`, and has no gradient.

    >>> import fplab as fp
    >>> truth = fp.solve(fp.edm(), fp.Gaussian(0, std=1), t=5)
    >>> as_model(truth, predicts="data", time="sigma")([[2.0]], 1.0).round(5)
    array([[1.]])
    """
    check_truth(truth)
    span = (-np.inf, np.inf) if truth.stationary else (truth.t0, truth.t1)
    conventions = conventions_for(truth.sde, truth.dim, span, predicts, time, array)

    def watch(t: Any, _: int) -> None:
        if truth.stationary:
            return
        slack = _SLACK * (truth.t1 - truth.t0)
        late = np.max(t) > truth.t1 + slack and not _drowned(truth, conventions, np.max(t))
        if late or np.min(t) < truth.t_min - slack:
            ends = np.array([truth.t_min, truth.t1, np.max(t) if late else np.min(t)])
            first, last, asked = conventions.user_time(ends)
            raise InputError(
                f"{conventions.time} = {asked:g} is outside the solved span, "
                f"{first:g} to {last:g}. "
                + ("Solve a longer span." if late else "Stop later, or lower t_min= in fp.solve.")
            )

    return arrays.lifted(Oracle(truth, conventions, truth.extended_score, watch), conventions.array)


def _drowned(truth: Solution, conventions: Conventions, t: float) -> bool:
    """Whether the data's spread is so small a part of the last law's that t needs no solving."""
    if not conventions.scaling or t > conventions.scaling.horizon + _SLACK:
        return False
    alpha, sigma = conventions.scales(truth.t1)
    frame = truth.frame(truth.t_min)
    mass = frame.values * frame.mesh.measure
    spread = sum((mass * x**2).sum() for x in frame.mesh.coordinates) ** 0.5
    return bool(alpha * spread / conventions.scales(truth.t_min)[0] < _DROWNED * sigma)


def as_score(
    model: Callable[..., Any],
    sde: SDE,
    predicts: str = "score",
    time: str = "t",
    array: str = "numpy",
) -> Callable[[Any, Any], Array]:
    """A network `model(x, t)` as a score f(x, t) of NumPy points and forward time.

    The words mean what they do in `as_model`. The network gets (n, d) points and, for one time, a
    scalar; give `lambda x, t: net(x, t.expand(len(x)))` if it wants one for each point. On
    `time="index"` it is asked at the nearest whole step.

    >>> import fplab as fp
    >>> denoiser = lambda x, sigma: x / (1 + sigma**2)  # for data from N(0, 1)
    >>> as_score(denoiser, fp.edm(), predicts="data", time="sigma")([[2.0]], 1.0)
    array([[-1.]])
    """
    if not callable(model):
        raise InputError(f"model = {reprlib.repr(model)} must be a function model(x, t).")
    if not isinstance(sde, SDE):
        raise InputError(
            f"sde = {reprlib.repr(sde)} must be an fp.SDE, as in fp.vp() or truth.sde."
        )
    conventions = conventions_for(sde, sde.dim or 1, (0, 1), *checked(predicts, time, array))
    library = conventions.array
    parameters = getattr(model, "parameters", None) if library == "torch" else None
    like = next(iter(parameters()), None) if callable(parameters) else None

    def ask(x: Array, when: Array) -> Array:
        def network(points: Array, _: float) -> Array:
            given = when[[0, 1, 1]] if when.ndim and len(when) != len(points) else when
            t = arrays.from_numpy(given, library, None if given.dtype.kind == "i" else like)
            with import_module("torch").no_grad() if library == "torch" else nullcontext():
                out = model(arrays.from_numpy(points, library, like), t[()])
            return arrays.to_numpy(out, "The result of model")

        return callables.vectors(network, "model", x, 0.0)

    def score(x: Any, t: Any) -> Array:
        given = arrays.to_numpy(x, "x")
        dim = sde.dim or (2 if given.ndim > 1 and given.shape[-1] > 1 else 1)
        points, _, shape = arguments.points(given, dim)
        forward = arguments.times(arrays.to_numpy(t, "t"), len(points))
        when = np.asarray(conventions.user_time(forward))
        if conventions.time == "index":
            when = np.asarray(np.rint(when).clip(0, conventions.grid - 1), np.int64)
            forward = np.asarray(conventions.forward_time(when))
        at = forward[:, None] if forward.ndim else float(forward)
        predicted = ask(points / conventions.unit(at), when)
        return conventions.score(predicted, points, at).reshape(shape)[()]

    score.__name__ = getattr(model, "__name__", type(model).__name__)
    return score
