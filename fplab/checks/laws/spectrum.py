"""A density as Fourier coefficients on a box, and a cloud of Gaussians turned into one.

The masses are spread with a little extra blur, which the Fourier transform takes out again, as in a
non-uniform FFT. So a kernel may be as narrow as it likes, or have no width at all.
"""

from dataclasses import dataclass
from functools import cached_property
from math import cos, exp, prod, sin, sqrt
from typing import NamedTuple

import numpy as np
from scipy import fft

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.checks.laws import clouds, shapes
from fplab.checks.laws.clouds import Cloud, Survey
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
#: Where in the cells the second rule's nodes lie. At the very centres, a ripple with two waves to a
#: cell would look smooth to both rules, and the same.
_CENTRES, _BETWEEN = (0.5, 0.5), (0.49, 0.48)


@dataclass(frozen=True, eq=False)
class Spectrum:
    domain: tuple[Interval, ...]
    #: Of each axis: the box's lower end, which is the first node, its length, and its nodes.
    lower: Array
    lengths: Array
    sizes: tuple[int, ...]
    #: The real Fourier transform of the nodes' masses, as (rows, columns).
    terms: Array

    @cached_property
    def _beyond(self) -> Array:
        return _beyond(self.terms)[-len(self.sizes) :]

    def pitch(self, level: float) -> Array:
        """The widest cells that hold all of the density but for `level`."""
        waves = [max(int(np.count_nonzero(line > level)), 2) for line in self._beyond]
        return self.lengths * np.array([_BAND / (2 * np.pi * count) for count in waves])

    def rules(self, pitch: Array, faint: float) -> Rules:
        """The trapezoidal rule, on nodes at most `pitch` apart and on points between them."""
        sizes = _sizes((self.lengths / pitch).tolist())
        axes = list(zip(self.lower.tolist(), self.lengths.tolist(), sizes, strict=True))
        lines = [
            [
                (np.arange(n) + k) * (size / n) + low
                for (low, size, n), k in zip(axes, shares, strict=True)
            ]
            for shares in ((0.0, 0.0)[: len(axes)], _BETWEEN[-len(axes) :])
        ]
        found = shapes.thinned(lines, list(self._masses(sizes, _BETWEEN)), faint)
        cut = (
            line[min((n + 1) // 2, len(line) - 1)]
            for line, n in zip(self._beyond, sizes, strict=True)
        )
        return found._replace(dropped=found.dropped + float(sum(cut)))

    def _masses(self, sizes: tuple[int, ...], shares: tuple[float, float] = _CENTRES) -> Array:
        """On a lattice of the given sizes, and at these shares of its cells."""
        return _inverse(_resized(self.terms, prod(sizes[:-1]), sizes[-1], shares), sizes)

    @cached_property
    def shape(self) -> Gridded:
        sizes = tuple(_REFINED * n for n in self.sizes)
        masses = self._masses(sizes)[1]
        axes = [
            Axis(axis.lower, axis.upper, n, axis.ends)
            if axis.periodic
            else Axis(low, low + size, n)
            for axis, low, size, n in zip(self.domain, self.lower, self.lengths, sizes, strict=True)
        ]
        values = masses / prod(self.lengths / sizes)
        return Gridded(Frame(Mesh(tuple(axes)), values))


def of_frame(frame: Frame, domain: tuple[Interval, ...]) -> Spectrum:
    """From the values on an even mesh without walls."""
    axes = frame.mesh.axes
    sizes = tuple(axis.n for axis in axes)
    lower, upper = np.array([[axis.lower, axis.upper] for axis in axes]).T
    # The mesh's nodes are the centres of the cells, so the terms are moved back by half of one.
    terms = _forward(frame.values / frame.values.sum()).conj()
    return Spectrum(
        domain,
        lower,
        upper - lower,
        sizes,
        _resized(terms, *frame.values.shape, _CENTRES)[1].conj(),
    )


class Deposit(NamedTuple):
    spectrum: Spectrum
    #: In L1: the distance between the two rules' results, and what the cells are too wide for.
    doubt: float
    loss: float
    #: How much of the loss each axis is to blame for, up to a factor.
    blame: Array
    #: The cells that the points were spread over, in all.
    written: float


class Box(NamedTuple):
    lower: Array
    lengths: Array
    sizes: tuple[int, ...]


def box_for(survey: Survey, domain: tuple[Interval, ...], pitch: Array, most: int) -> Box:
    """One that holds the cloud, with cells of the given pitch unless there would be over `most`."""
    reached = zip(domain, survey.lower.tolist(), survey.upper.tolist(), strict=True)
    ends = [(axis.lower, axis.upper) if axis.periodic else (a, b) for axis, a, b in reached]
    cells = [max((b - a) / cell, 1) for (a, b), cell in zip(ends, pitch.tolist(), strict=True)]
    while (excess := prod(cells) / most) > 1.01:
        cells = [max(n / excess ** (1 / len(cells)), 1) for n in cells]
    sizes = _sizes([n + 2 * _MARGIN * (not a.periodic) for a, n in zip(domain, cells, strict=True)])
    lower, lengths = [], []
    for axis, (a, b), cell, n, size in zip(domain, ends, pitch.tolist(), cells, sizes, strict=True):
        lengths.append(b - a if axis.periodic else size * max(cell, (b - a) / n))
        lower.append(a - (lengths[-1] - (b - a)) / 2)
    return Box(np.array(lower), np.array(lengths), sizes)


def deposit(
    cloud: Cloud, depths: Array, domain: tuple[Interval, ...], box: Box, aim: float
) -> Deposit:
    """The cloud's density. Errors below `aim` are only bounded, and not measured."""
    sizes, dim, (_, masses, split, _) = box.sizes, len(domain), cloud.rules
    dx, dy = box.lengths[0] / sizes[0], box.lengths[-1] / sizes[-1]
    # The noise that all points share costs nothing in the transform.
    xx, yy, xy = clouds.common(cloud.covariances, dim).tolist()
    shared = xx / dx**2 - BLUR**2, yy / dy**2 - BLUR**2, xy / (dx * dy)
    # Undoing the blur amplifies what is cut off a Gaussian, so they are followed further.
    frame = np.array([box.lower[0], box.lower[-1], dx, dy, *shared, (np.pi * BLUR) ** 2 * dim])
    sums = np.zeros((2, prod(sizes[:-1]), sizes[-1]))
    written = spread(sums, frame, cloud.means, cloud.covariances, masses, depths, split)
    parts, powers = _sharpened(_forward(sums), sizes[-1], *shared)
    # Cauchy–Schwarz and Parseval bound the L1 norms.
    doubt, loss = (
        bound if bound < aim else float(np.abs(_inverse(part, sizes)).sum())
        for part, bound in zip(parts[1:], powers[:2].tolist(), strict=True)
    )
    spectrum = Spectrum(domain, box.lower, box.lengths, sizes, parts[0])
    return Deposit(spectrum, doubt, loss, powers[-dim:], written)


@kernel
def _sharpened(both: Array, size: int, xx: float, yy: float, xy: float) -> tuple[Array, Array]:
    """With that covariance added: the mean of two transforms, their difference, and what the
    filter takes. Also the last two's norms, and the power that each axis loses."""
    _, rows, columns = both.shape
    parts, powers = np.empty((3, rows, columns), np.complex128), np.zeros(4)
    passed = np.empty(rows + columns)
    for i in range(rows + columns):
        share = 2 * min(i, rows - i) / rows if i < rows else 2 * (i - rows) / size
        passed[i] = exp(-36 * share**_STEEPNESS)
    for i in range(rows):
        k, down = 2 * np.pi * (i if 2 * i < rows else i - rows) / rows, passed[i]
        for j in range(columns):
            q, across = 2 * np.pi * j / size, passed[rows + j]
            gain = exp(-(k * (xx * k + 2 * xy * q) + yy * q * q) / 2)
            whole, apart = both[0, i, j] + both[1, i, j], both[0, i, j] - both[1, i, j]
            whole, apart = whole * gain, apart * (gain * down * across)
            # What lies beyond the highest wave number is not seen, so the loss is counted twice.
            parts[0, i, j], parts[1, i, j] = whole * (down * across / 2), apart
            parts[2, i, j], power = whole * (1 - down * across), whole.real**2 + whole.imag**2
            powers[0] += apart.real**2 + apart.imag**2
            powers[1] += power * (1 - down * across) ** 2
            powers[2] += power * (1 - down) ** 2
            powers[3] += power * (1 - across) ** 2
    powers[0], powers[1] = sqrt(2 * powers[0]), sqrt(2 * powers[1])
    return parts, powers


@kernel
def _beyond(terms: Array) -> Array:
    """For each axis and wave, the norm of the terms from that wave on."""
    rows, columns = terms.shape
    out = np.zeros((2, max(rows // 2 + 1, columns) + 1))
    for i in range(rows):
        for j in range(columns):
            power = 2 * (terms[i, j].real ** 2 + terms[i, j].imag ** 2)
            out[0, min(i, rows - i)] += power
            out[1, j] += power
    for k in range(2):
        total = 0.0
        for j in range(out.shape[1] - 1, -1, -1):
            total += out[k, j]
            out[k, j] = sqrt(total)
    return out


@kernel
def _resized(terms: Array, rows: int, size: int, shares: tuple[float, float]) -> Array:
    """The terms for another lattice, and the same for these shares of its cells."""
    out = np.zeros((2, rows, size // 2 + 1), np.complex128)
    down, across = 2 * np.pi * shares[0] / rows, 2 * np.pi * shares[1] / size
    reach, turn = (min(rows, len(terms)) - 1) // 2, complex(cos(across), sin(across))
    for i in range(-reach, reach + 1):
        phase = complex(cos(down * i), sin(down * i))
        for j in range(min((size + 1) // 2, terms.shape[1])):
            out[0, i, j], out[1, i, j] = terms[i, j], terms[i, j] * phase
            phase *= turn
    return out


def _forward(masses: Array) -> Array:
    return np.fft.rfft(masses) if masses.shape[-2] == 1 else fft.rfft2(masses)


def _inverse(terms: Array, sizes: tuple[int, ...]) -> Array:
    return np.fft.irfft(terms, sizes[0]) if len(sizes) == 1 else fft.irfft2(terms, sizes)


def _sizes(cells: list[float]) -> tuple[int, ...]:
    return tuple(fft.next_fast_len(max(int(n) + 1, 2 * FEWEST_POINTS), True) for n in cells)
