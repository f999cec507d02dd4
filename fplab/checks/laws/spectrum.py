"""A density as Fourier coefficients on a box, and a cloud of Gaussians turned into one.

The masses are spread with a little extra blur, which the Fourier transform takes out again, as in a
non-uniform FFT. So a kernel may be as narrow as it likes, or have no width at all.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import fft

from fplab.base.arguments import Array
from fplab.base.compiled import LANES
from fplab.checks.laws import shapes
from fplab.checks.laws.shapes import Gridded, Rules
from fplab.checks.laws.spreading import spread
from fplab.model.domain import Interval
from fplab.solver.axis import Axis
from fplab.solver.history import Frame
from fplab.solver.mesh import FEWEST_POINTS, Mesh

#: The extra blur, in cells. Less would alias, and more would amplify rounding when it is undone.
BLUR = 1.1
#: Each step damps wave number k by exp(−36 (k/π)^this). A steeper filter would ring further.
_STEEPNESS = 24
#: A lattice suits a density that has next to nothing beyond this wave number, in radians a cell.
_BAND = 2.3
#: Empty cells at each open end, and the factor by which a finished density is refined.
_MARGIN, _REFINED = 6, 2


class Cloud(NamedTuple):
    """Where a move takes the points of two rules."""

    rules: Rules
    means: Array
    #: xx, yy and xy, as (3, n) or, if they are the same at every point, (3, 1). In 1D xy is zero.
    covariances: Array


@dataclass(frozen=True, eq=False)
class Spectrum:
    domain: tuple[Interval, ...]
    #: Of each axis: the box's lower end, which is the first node, its length, and its nodes.
    lower: Array
    lengths: Array
    sizes: tuple[int, ...]
    #: The real Fourier transform of the nodes' masses.
    terms: Array

    @cached_property
    def _powers(self) -> list[Array]:
        return _by_wave(self.terms, self.sizes)

    def pitch(self, level: float) -> Array:
        """The widest cells that hold all of the density but for `level`."""
        waves = [np.count_nonzero(power[::-1].cumsum() > level**2) for power in self._powers]
        return self.lengths * _BAND / (2 * np.pi * np.maximum(waves, 2))

    def rules(self, pitch: Array, faint: float) -> Rules:
        """The trapezoidal rule, on nodes at most `pitch` apart and on the centres between them."""
        sizes = _sizes(self.lengths / pitch)
        terms = self._resized(sizes)
        masses = _inverse(np.array([terms, terms * _stagger(sizes)]), sizes)
        axes = list(zip(self.lower, self.lengths / sizes, sizes, strict=True))
        lines = [[low + cell * np.arange(shift, n) for low, cell, n in axes] for shift in (0, 0.5)]
        found = shapes.thinned(lines, list(masses), faint)
        cut = sum(power[(n + 1) // 2 :].sum() for power, n in zip(self._powers, sizes, strict=True))
        return found._replace(dropped=found.dropped + cut**0.5)

    def _resized(self, sizes: tuple[int, ...]) -> Array:
        out = np.zeros((*sizes[:-1], sizes[-1] // 2 + 1), complex)
        kept = [(min(old, new) + 1) // 2 for old, new in zip(self.sizes, sizes, strict=True)]
        if len(sizes) == 1:
            out[: kept[0]] = self.terms[: kept[0]]
        else:
            for rows in (slice(kept[0]), slice(1 - kept[0], None)):
                out[rows, : kept[1]] = self.terms[rows, : kept[1]]
        return out

    @cached_property
    def shape(self) -> Gridded:
        sizes = tuple(_REFINED * n for n in self.sizes)
        masses = _inverse(self._resized(sizes) * _stagger(sizes), sizes)
        axes = [
            Axis(axis.lower, axis.upper, n, axis.ends)
            if axis.periodic
            else Axis(low, low + size, n)
            for axis, low, size, n in zip(self.domain, self.lower, self.lengths, sizes, strict=True)
        ]
        values = masses / prod(self.lengths / sizes)
        return Gridded(Frame(Mesh(tuple(axes)), np.atleast_2d(values)))


def of_frame(frame: Frame, domain: tuple[Interval, ...]) -> Spectrum:
    """From the values on an even mesh without walls."""
    axes = frame.mesh.axes
    sizes = tuple(axis.n for axis in axes)
    lower, upper = np.array([[axis.lower, axis.upper] for axis in axes]).T
    terms = fft.rfftn(frame.values.reshape(sizes) / frame.values.sum()) / _stagger(sizes)
    return Spectrum(domain, lower, upper - lower, sizes, terms)


class Deposit(NamedTuple):
    spectrum: Spectrum
    #: In L1: the distance between the two rules' results, and what the cells are too wide for.
    doubt: float
    loss: float
    #: How much of the loss each axis is to blame for, up to a factor.
    blame: Array
    #: The cells that a point was spread over, on average.
    footprint: float


class Box(NamedTuple):
    lower: Array
    lengths: Array
    sizes: tuple[int, ...]
    #: How far each Gaussian matters, in its standard deviations.
    reaches: Array


def box_for(
    cloud: Cloud, domain: tuple[Interval, ...], pitch: Array, faint: float, most: int
) -> Box:
    """One that holds the cloud, with cells of the given pitch unless there would be over `most`."""
    masses = np.abs(cloud.rules.masses)
    depths = 2 * np.log(masses * (len(masses) / faint) + 1)
    reach = np.sqrt(depths * cloud.covariances[: len(domain)])
    lower, upper = (cloud.means - reach).min(axis=1), (cloud.means + reach).max(axis=1)
    periodic = np.array([axis.periodic for axis in domain])
    for k in periodic.nonzero()[0]:
        lower[k], upper[k] = domain[k].lower, domain[k].upper
    cells = np.maximum((upper - lower) / pitch, 1)
    for _ in domain:  # an axis with a single cell cannot give any up
        cells = np.maximum(cells / max(prod(cells) / most, 1) ** (1 / (cells > 1).sum().clip(1)), 1)
    pitch = np.maximum(pitch, (upper - lower) / cells)
    sizes = _sizes(cells + 2 * _MARGIN * ~periodic)
    lengths = np.where(periodic, upper - lower, pitch * sizes)
    lower = np.where(periodic, lower, (lower + upper - lengths) / 2)
    # Undoing the blur amplifies what is cut off a Gaussian, so they are followed further.
    return Box(lower, lengths, sizes, np.sqrt(depths + (np.pi * BLUR) ** 2 * len(domain)))


def common(covariances: Array, dim: int) -> Array:
    """A covariance that every point has at least, as (3, 1). The transform adds it at no cost."""
    if covariances.shape[1] == 1 or dim == 1:
        return covariances.min(axis=1, keepdims=True)
    (xx, yy, xy), mean = covariances, covariances.mean(axis=1, keepdims=True)
    if not (whole := mean[0] * mean[1] - mean[2] ** 2) > 1e-9 * mean[0] * mean[1]:
        return 0 * mean
    half = (xx * mean[1] + yy * mean[0] - 2 * xy * mean[2]) / (2 * whole)
    least = half - np.sqrt(np.maximum(half**2 - (xx * yy - xy**2) / whole, 0))
    return max(least.min(), 0) * mean


def deposit(cloud: Cloud, domain: tuple[Interval, ...], box: Box, aim: float) -> Deposit:
    """The cloud's density. Errors below `aim` are only bounded, and not measured."""
    sizes, dim, (_, masses, split, _) = box.sizes, len(domain), cloud.rules
    pitch = box.lengths / sizes
    covariances = cloud.covariances / (pitch[[0, -1, 0]] * pitch[[0, -1, -1]])[:, None]
    shared = common(covariances, dim) - [[BLUR**2], [BLUR**2], [0]]
    own, means = covariances - shared, (cloud.means - box.lower[:, None]) / pitch[:, None]
    laps = 2 + int((2 * box.reaches.max() * own[1].max() ** 0.5 + LANES) // sizes[-1])
    sums = np.zeros((2, prod(sizes[:-1]), laps * sizes[-1]))
    for out, rule in zip(sums, (slice(split), slice(split, None)), strict=True):
        parts = means[:, rule], own[:, rule] if own.shape[1] > 1 else own
        spread(out, sizes[-1], *map(np.ascontiguousarray, parts), masses[rule], box.reaches[rule])
    sums = sums.reshape(2, *sizes[:-1], laps, sizes[-1]).sum(axis=-2)
    first, second = fft.rfft(sums) if dim == 1 else fft.rfft2(sums)
    waves, passed = _waves(sizes)
    exponent = shared[1] * waves[-1] ** 2
    if dim == 2:
        exponent = exponent + waves[0] * (shared[0] * waves[0] + 2 * shared[2] * waves[1])
    gain = np.exp(-exponent / 2)
    whole = (first + second) * (gain / 2)
    terms = whole * passed
    # What lies beyond the highest wave number is not seen, so the loss is counted twice.
    lost, apart = 2 * (whole - terms), (first - second) * (gain * passed)
    blame = np.ones(1)
    if dim == 2:
        blame = np.array([power[len(power) * 3 // 4 :].sum() for power in _by_wave(lost, sizes)])
    footprint = prod(2 * box.reaches.mean() * np.sqrt(own[:dim].mean(axis=1)))
    spectrum = Spectrum(domain, box.lower, box.lengths, sizes, terms)
    return Deposit(spectrum, _l1(apart, sizes, aim), _l1(lost, sizes, aim), blame, footprint)


def _l1(terms: Array, sizes: tuple[int, ...], aim: float) -> float:
    bound = float(2 * np.vdot(terms, terms).real) ** 0.5  # by Cauchy–Schwarz and Parseval
    return bound if bound < aim else float(np.abs(_inverse(terms, sizes)).sum())


def _by_wave(terms: Array, sizes: tuple[int, ...]) -> list[Array]:
    """For each axis, the power at each absolute wave number."""
    power = 2 * (terms.real**2 + terms.imag**2)
    if len(sizes) == 1:
        return [power]
    rows = np.arange(sizes[0])
    return [np.bincount(np.minimum(rows, sizes[0] - rows), power.sum(axis=1)), power.sum(axis=0)]


def _inverse(terms: Array, sizes: tuple[int, ...]) -> Array:
    return fft.irfft(terms, sizes[0]) if len(sizes) == 1 else fft.irfft2(terms, sizes)


def _sizes(cells: Array) -> tuple[int, ...]:
    return tuple(fft.next_fast_len(max(int(n) + 1, 2 * FEWEST_POINTS), True) for n in cells)


@lru_cache(maxsize=4)
def _waves(sizes: tuple[int, ...]) -> tuple[list[Array], Array]:
    """Along each axis, in radians a cell; and the share of each wave that the filter passes."""
    waves = [2 * np.pi * fft.fftfreq(n)[:, None] for n in sizes[:-1]]
    waves.append(2 * np.pi * fft.rfftfreq(sizes[-1]))
    return waves, np.asarray(prod(np.exp(-36 * (k / np.pi) ** _STEEPNESS) for k in waves))


@lru_cache(maxsize=4)
def _stagger(sizes: tuple[int, ...]) -> Array:
    """What moves the nodes up by half a cell."""
    return np.asarray(prod(np.exp(0.5j * k) for k in _waves(sizes)[0]))
