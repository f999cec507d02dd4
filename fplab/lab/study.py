"""Study files: TOML that holds the arguments of fplab's calls, checked before any work starts."""

import inspect
import re
import reprlib
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.model import starts
from fplab.model.catalogue import CATALOGUE
from fplab.model.domain import Interval
from fplab.model.sde import SDE
from fplab.particles.samplers import EulerMaruyama, PredictorCorrector, ProbabilityFlow, Sampler

#: Room for a million points of a start, written out.
MOST_BYTES = 64_000_000
#: Particles are counted in blocks, so this only catches a slip of the exponent.
MOST_PARTICLES = 10**12


def _scipy(name: str, params: Mapping[str, Any] | None = None) -> Any:
    from scipy import stats

    laws = {k: v for k, v in vars(stats).items() if isinstance(v, stats.rv_continuous)}
    law = laws[arguments.choice(name, "name", laws)]
    shapes = (law.shapes or "").replace(",", " ").split()
    given = _table({} if params is None else params, "params")
    _check_keys(given, [*shapes, "loc", "scale"], shapes)
    frozen = law(**{key: arguments.number(value, key) for key, value in given.items()})
    if not frozen.support()[0] < frozen.support()[1]:
        raise InputError(f"params = {given} are outside the range that scipy.stats.{name} allows.")
    return frozen


_STARTS: dict[str, Callable[..., Any]] = {
    "gaussian": starts.Gaussian,
    "mixture": starts.Mixture,
    "point": starts.Point,
    "uniform": starts.Uniform,
    "density": starts.Density,
    "samples": starts.Samples,
    "scipy": _scipy,
}
_SAMPLERS: dict[str, Callable[..., Sampler]] = {
    "predictor-corrector": PredictorCorrector,
    "euler-maruyama": EulerMaruyama,
    "probability-flow": ProbabilityFlow,
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class _Simulate(_Strict):
    steps: float


class _Spectrum(_Strict):
    k: float


class _File(_Strict):
    """Counts are floats here so that 1e6 is allowed; `arguments.count` holds them to be whole."""

    t: float | list[float]
    sde: dict[str, Any]
    start: dict[str, Any]
    tol: float | None = None
    t_min: float | None = None
    n: float = Field(100_000, le=MOST_PARTICLES)
    seed: int = Field(0, ge=0)
    cutoff: float | None = None
    sampler: list[dict[str, Any]] = []
    simulate: _Simulate | None = None
    stationary: _Strict | None = None
    spectrum: _Spectrum | None = None
    exit: _Strict | None = None


_TABLES: dict[str, type[_Strict]] = {"simulate": _Simulate, "spectrum": _Spectrum}


@dataclass(frozen=True)
class Study:
    sde: SDE
    start: starts.Start
    span: tuple[float, float]
    #: The keyword arguments of `solve` that were given.
    accuracy: dict[str, float]
    n: int
    seed: int
    cutoff: float | None
    #: By a label that can be part of a file's name, each with the `start` of `sample`.
    samplers: dict[str, tuple[Sampler, Any]]
    #: The steps of a forward simulation, and the number of decay rates; zero for none.
    simulate: int
    spectrum: int
    stationary: bool
    exit: bool


def read(path: Path) -> Study:
    with _within(str(path)):
        try:
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
            if len(content) > MOST_BYTES:
                raise InputError(f"A study file may hold {MOST_BYTES:,} bytes. Use fewer points.")
            return _study(_validated(_parsed(content.decode("utf-8-sig"))))
        except OSError as error:
            raise InputError(f"{error.strerror}. Name a study file that can be read.") from None
        except UnicodeDecodeError as error:
            raise InputError(f"Byte {error.start} is not UTF-8. Save the file as UTF-8.") from None


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("Its lists or tables are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        # The line is quoted as Python would, which shows up characters that an editor hides.
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]
        raise InputError(
            f"{line[:80]!r} is not TOML: {error}. Write key = value, with text in straight quotes."
        ) from None


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _validated(data: dict[str, Any]) -> _File:
    try:
        return _File.model_validate(data)
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the spelling is the better news.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    table, *inner = map(str, error["loc"])
    if error["type"] == "extra_forbidden":
        known = (_TABLES.get(table, _Strict) if inner else _File).model_fields
        raise InputError(
            f"[{table}]: " * bool(inner) + _unknown(inner[-1] if inner else table, known)
        )
    key = ".".join([table, *inner]) if table in _TABLES else table
    if error["type"] == "missing":
        raise InputError(f"{key} is missing. Add it; t, [sde] and [start] are always needed.")
    header = "[[sampler]]" if key == "sampler" else f"[{key}]"
    tabular = error["type"] in ("dict_type", "model_type", "list_type")
    rule = f"Write it as a table, under {header}" if tabular else error["msg"]
    raise InputError(f"{key} = {reprlib.repr(error['input'])} does not fit. {rule}.")


def _unknown(key: str, known: Any) -> str:
    if key in _File.model_fields and key not in known:
        return f"The key {key!r} belongs at the top of the file, above the first table."
    advice = arguments.suggestion(key, known) if known else "This table takes no keys."
    return f"The key {key!r} is unknown. {advice}"


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} = {reprlib.repr(value)} must be a table: {{ key = value }}.")
    return dict(value)


def _check_keys(table: Mapping[str, Any], known: list[str], required: list[str]) -> None:
    for key in table:
        if key not in known:
            raise InputError(_unknown(key, known))
    for key in required:
        if key not in table:
            raise InputError(f"{key} is missing. Add it; the keys are {', '.join(known)}.")


def _call(make: Callable[..., Any], table: Mapping[str, Any], *also: str) -> Any:
    """A table's keys are those of the call itself, so the two cannot drift apart."""
    parameters = inspect.signature(make).parameters
    required = [name for name, found in parameters.items() if found.default is found.empty]
    _check_keys(table, [*parameters, *also], required)
    return make(**{key: value for key, value in table.items() if key not in also})


def _kind(table: Mapping[str, Any], kinds: Mapping[str, Any]) -> str:
    """Case does not count, and neither do hyphens, underscores or spaces."""
    if "kind" not in table:
        raise InputError(f"kind is missing. Use one of: {', '.join(kinds)}.")
    for kind in kinds:
        if _letters(kind) == _letters(str(table["kind"])):
            return kind
    return arguments.choice(table["kind"], "kind", kinds)


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))


def _sde(table: dict[str, Any]) -> SDE:
    if "kind" in table:
        return _call(CATALOGUE[_kind(table, CATALOGUE)], table, "kind")
    if (domain := table.get("domain")) is not None:
        axes = domain if isinstance(domain, list) else [domain]
        table = table | {"domain": [_call(Interval, _table(axis, "domain")) for axis in axes]}
    if not isinstance(table.get("names", []), list | str):
        raise InputError(f'names = {table["names"]!r} must list the axes, as in ["x", "v"].')
    return _call(SDE, table, "kind")


def _start(table: Mapping[str, Any]) -> starts.Start:
    return starts.as_start(_call(_STARTS[_kind(table, _STARTS)], table, "kind"))


def _samplers(tables: list[dict[str, Any]]) -> dict[str, tuple[Sampler, Any]]:
    kinds, found = [], []
    for number, table in enumerate(tables, 1):
        with _within(f"[[sampler]] {number}"):
            kinds.append(_kind(table, _SAMPLERS))
            start = table.get("start")
            if isinstance(start, str):
                start = arguments.choice(start, "start", ("prior",))
            elif start is not None:
                start = _start(_table(start, "start"))
            found.append((_call(_SAMPLERS[kinds[-1]], table, "kind", "start"), start))
    labels = (
        f"{kind}-{kinds[: k + 1].count(kind)}" if kinds.count(kind) > 1 else kind
        for k, kind in enumerate(kinds)
    )
    return dict(zip(labels, found, strict=True))


def _study(file: _File) -> Study:
    with _within("[sde]"):
        sde = _sde(file.sde)
    with _within("[start]"):
        start = _start(file.start)
    coefficients = sde.coefficients(start.dim)
    if file.exit is not None and not coefficients.absorbs:
        raise InputError('[exit] needs a wall to exit by: give the domain walls = "absorbing".')
    return Study(
        sde=sde,
        start=start,
        span=arguments.span(file.t),
        accuracy=file.model_dump(include={"tol", "t_min"}, exclude_none=True),
        n=arguments.count(file.n, "n", limited=False),
        seed=file.seed,
        cutoff=file.cutoff,
        samplers=_samplers(file.sampler),
        simulate=arguments.count(file.simulate.steps, "simulate.steps") if file.simulate else 0,
        spectrum=arguments.count(file.spectrum.k, "spectrum.k") if file.spectrum else 0,
        stationary=file.stationary is not None,
        exit=file.exit is not None,
    )
