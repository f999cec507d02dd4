"""Someone else's sampler, called in its own conventions and watched through its model."""

import inspect
import reprlib
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.checks.networks import Oracle, check_truth
from fplab.model import arrays, catalogue, confinement, conventions
from fplab.model.starts import Mixture
from fplab.model.terms import Terms, terms_at
from fplab.particles import survival
from fplab.solver.solution import Solution
from fplab.solver.solve import solve

#: A JAX sampler is compiled whole for up to so many times. A Python loop in it would be unrolled.
_SHORT = 40
#: It then gets its particles in batches of one size, as each new shape is compiled again.
_BATCH = 4096


class Failure(Exception):
    """The sampler gave no particles. The text follows the words "the sampler"."""


class Subject:
    """All points and times outside this class are the SDE's own, in float64."""

    def __init__(self, run: Any, truth: Any, predicts: Any, time: Any, array: Any) -> None:
        words = conventions.checked(predicts, time, array)
        _check_run(run)
        self.truth = truth = _standard(_schedule_for(*words[:2])) if truth is None else truth
        _check_reversible(truth)
        self.conventions = conventions.conventions_for(
            truth.sde, truth.dim, (truth.t0, truth.t1), *words
        )
        self.name = getattr(run, "__name__", type(run).__name__)
        #: Evaluations of the model at one point, or steps of one particle if those are more.
        self.work = 0
        #: The forward times at which the latest run called the model.
        self.asked: list[float] = []
        #: The largest rounding error of the types that the sampler has been seen to use.
        self.rounding = 0.0
        #: Whether it also steps from the last time that it is given, as `for t in steps` does.
        self.overruns = False
        #: Its calls of the model in a short run, if it chooses their number itself.
        self.own_steps = 0
        #: Is told the points and their score in each call of the model within the solved times.
        self.listener: Callable[[Array, Array], None] | None = None
        self._run, self._traced = run, False
        self._compiled: Any = None
        self._gain, self._points = 1.0, 0
        self._field = lru_cache(32)(truth.score_field)
        oracle = Oracle(truth, self.conventions, self._given_score, self._watch)
        lifted = arrays.lifted(oracle, self.conventions.array)

        def model(x: Any, t: Any) -> Any:
            self.rounding = max(self.rounding, arrays.rounding(x), arrays.rounding(t))
            self._traced |= arrays.traced(x, t)
            return lifted(x, t)

        self._model = model
        if self.conventions.time == "index":
            self.overruns = self._steps_from_one_time()

    def _steps_from_one_time(self) -> bool:
        t = self.snapped((self.truth.t_min + self.truth.t1) / 2)
        x = self.placed(self.truth.sample(8, t, seed=0), t)
        try:
            return bool(np.abs(self(x, np.array([t]), 0) - x).max() > 1e-5 * np.abs(x).max())
        except Failure:
            return False

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result records about the sampler."""
        words = {name: getattr(self.conventions, name) for name in ("predicts", "time", "array")}
        return {"sampler": self.name} | words

    @property
    def walled(self) -> bool:
        return bool(np.isfinite([(axis.lower, axis.upper) for axis in self.truth.domain]).any())

    def score(self, x: Array, t: float) -> Array:
        field = self._field(min(max(float(t), self.truth.t_min), self.truth.t1))
        return field(confinement.wrapped(x, self.truth.domain).T)[0].T

    def terms(self, x: Array, t: float) -> Terms:
        return terms_at(self.truth.sde, x, t, self.score(x, t))

    def _given_score(self, x: Array, t: Any) -> Array:
        s = self.truth.extended_score(x, t) if np.ndim(t) else self.score(x, t)
        if self.listener and np.max(t) < self.truth.t1:
            self.listener(x, s)
        return np.ascontiguousarray(s if self._gain == 1 else self._gain * s)

    def _watch(self, t: Any, n: int) -> None:
        self.asked.append(float(np.ravel(t)[0]))
        self._points += n

    def _user_times(self, times: Array) -> Any:
        given = self.conventions.user_time(times)
        whole = self.conventions.time == "index"
        if not whole and self.rounding > np.finfo(float).eps:
            given = given.astype(np.float32).astype(float)
        given = np.rint(given).astype(np.int64) if whole else given
        rounded = arrays.to_numpy(arrays.from_numpy(given, self.conventions.array), "times")
        return given[np.r_[True, np.diff(rounded) != 0]]

    def _forward(self, given: Array) -> Array:
        seen = arrays.to_numpy(arrays.from_numpy(given, self.conventions.array), "times")
        return self.conventions.forward_time(seen)

    def snapped(self, t: float) -> float:
        """The nearest time that the sampler's types can hold."""
        return float(self._forward(self._user_times(np.array([t])))[0])

    def placed(self, x: Array, t: float) -> Array:
        """The nearest points that the sampler's types can hold."""
        unit = self.conventions.unit(t)
        return unit * arrays.to_numpy(arrays.from_numpy(x / unit, self.conventions.array), "x")

    def __call__(self, x: Array, times: Array, seed: int, gain: float = 1.0) -> Array:
        """The particles at the last time. `gain` multiplies the score that the model rests on."""
        library, unit = self.conventions.array, self.conventions.unit
        self.asked, self._gain, self._points = [], gain, 0
        start = arrays.from_numpy(x / unit(times[0]), library)
        given = self._user_times(times)
        levels = arrays.from_numpy(given[: len(given) - self.overruns], library)
        try:
            with arrays.seeded(seed), np.errstate(all="ignore"):
                result = self._call(start, levels, arrays.generator(library, seed))
                out = _particles(result, x.shape)
        except Failure:
            raise
        except Exception as error:
            raise Failure(account(error)) from error
        finally:
            self.work += max(self._points, len(x) * (len(times) - 1))
        self.rounding = max(self.rounding, arrays.rounding(result))
        return out * unit(times[-1])

    def _call(self, x: Any, times: Any, rng: Any) -> Any:
        # A sampler that JAX traces would be compiled anew in each of some hundred short runs.
        if self._traced and self._compiled is not False and len(times) <= _SHORT:
            with suppress(Exception):
                return self._in_batches(np.asarray(x), times, rng)
            self._compiled = False
        return self._eagerly(x, times, rng)

    def _in_batches(self, x: Array, times: Any, key: Any) -> Array:
        jax = import_module("jax")
        self._compiled = self._compiled or jax.jit(self._eagerly)
        batches = np.resize(x, (-(-len(x) // _BATCH), _BATCH, x.shape[1]))
        moved = [
            self._compiled(b, times, jax.random.fold_in(key, k)) for k, b in enumerate(batches)
        ]
        if moved[0].shape != batches[0].shape:
            raise ValueError("left to the plain call, which gives an account of it")
        return np.concatenate(moved)[: len(x)]

    def _eagerly(self, x: Any, times: Any, rng: Any) -> Any:
        return self._run(self._model, x, times, rng)


def _particles(result: Any, shape: tuple[int, ...]) -> Array:
    try:
        out = arrays.to_numpy(result, "result")
    except InputError:
        found = "None" if result is None else f"a {type(result).__name__}, {reprlib.repr(result)}"
        raise Failure(f"returned {found}, and must return the particles alone") from None
    if out.shape != shape and (out.shape, shape[1]) != (shape[:1], 1):
        raise Failure(
            f"returned shape {out.shape} for particles of shape {shape}, and must return that "
            "shape: the particles at the last time only"
        )
    return out.reshape(shape)


def account(error: Exception) -> str:
    """What a sampler raised, and at which of its lines."""
    ours = str(Path(__file__).parents[1])
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    own = [f for f in frames if frames and f.filename == frames[0].filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"raised {type(error).__name__}: {str(error).strip().rstrip('.')[:500]}{place}"


def _check_run(run: Any) -> None:
    form = "a function run(model, x, times, rng) that returns the particles"
    if not callable(run):
        raise InputError(
            f"run = {reprlib.repr(run)} must be {form}. The sampler comes first, then the truth."
        )
    try:
        inspect.signature(run).bind(*range(4))
    except ValueError:  # it has no signature to look at
        return
    except TypeError as error:
        raise InputError(f"run must be {form}, but calling it so fails: {error}.") from None


def _check_reversible(truth: Any) -> None:
    check_truth(truth)
    if truth.stationary:
        raise InputError(
            "truth is stationary, so there is no span of time for a sampler to reverse. "
            "Use fp.solve(sde, start, t)."
        )
    absorbed = survival.condition(truth, np.array([truth.t1, truth.t_min])).get("absorbed", 0)
    if absorbed > survival.NEGLIGIBLE:
        raise InputError(
            f"Walls absorb {100 * absorbed:.3g} % of the mass, so a reverse run follows the "
            "survivors' law and not the solved one. Judge the sampler on a problem without "
            "absorption."
        )


def _schedule_for(predicts: str, time: str) -> str:
    usual = "rectified_flow" if predicts == "velocity" else "vp"
    return {"sigma": "edm", "index": "ddpm"}.get(time, usual)


@cache
def _standard(kind: str) -> Solution:
    """Unequal modes, so that weights count, with mass beyond [−1, 1], so that clipping does."""
    data = Mixture([0.5, 0.3, 0.2], [[-1.5, -0.5], [1.2, 1.4], [0.6, -1.3]], stds=[0.3, 0.2, 0.25])
    given = [np.linspace(1e-4, 0.02, 1000)] if kind == "ddpm" else []
    end = {"edm": 80.0, "rectified_flow": 0.999}.get(kind, 1.0)
    return solve(catalogue.CATALOGUE[kind](*given), data, end)
