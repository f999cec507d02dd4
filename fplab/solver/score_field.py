"""The extended score at one time, fast enough for samplers.

Where the density is trusted, a quintic spline through it gives the score. Elsewhere the score goes
on linearly from the nearest trusted node, which is exact for a Gaussian.
"""

from functools import cached_property

import numpy as np

from fplab.base import lanewise
from fplab.base.arguments import Array
from fplab.base.compiled import LANES, aligned, kernel, load, store, total, unmanaged, zeros
from fplab.solver.axis import CLUSTERS, LEVEL, LOWER, OFFSET, UPPER, to_index
from fplab.solver.history import Frame
from fplab.solver.interpolation import inside, weights
from fplab.solver.stencils import REACH, b_spline, spline_filter

_WIDTH = 6
#: Lookups pass over this many points several times, as short loops overlap well in the processor
#: and one long loop does not. Their work has to fit into the first cache.
_CHUNK = 72
#: Anchors lie this factor above the lowest trusted density, where the curvature is good too.
_FIRM = 30.0


class ScoreField:
    """Points and scores are (d, n) here, so that each coordinate is contiguous."""

    def __init__(self, frame: Frame, floor: float) -> None:
        self.frame, self.floor = frame, float(floor)
        self._spline = frame.mesh.padded(_filter(frame.padded[0], spline_filter()))[0]

    @cached_property
    def _anchors(self) -> Array:
        down, across = self.frame.mesh.sides
        values = self.frame.values
        level = min(_FIRM * self.floor, 1e-3 * values.max())
        return _anchors(values, down.nodes, across.nodes, level)

    def __call__(self, y: Array) -> tuple[Array, int]:
        """The extended score, and how many of the points strayed from the trusted region."""
        s, lookup = np.empty(y.shape), _lookup_line if len(y) == 1 else _lookup_plane
        maps, y = (axis.packed for axis in self.frame.mesh.axes), np.ascontiguousarray(y)
        strays = lookup(self._spline, *maps, b_spline(_WIDTH), self.floor, y, s)
        if strays:
            self.extend(y, s)
        return s, strays

    def extend(self, y: Array, s: Array) -> None:
        """Fill in the scores that are NaN."""
        _extend(self._anchors, y, s)


@kernel
def _filter(padded: Array, taps: tuple[float, ...]) -> Array:
    height, pitch = padded.shape
    rows, columns = max(height - 2 * REACH, 1), pitch - 2 * REACH
    out, line = np.empty((1, rows, columns)), padded[0].copy()
    for i in range(rows):
        if height > 1:
            line[:] = 0
            for k in range(-REACH, REACH + 1):
                weight, source = taps[abs(k)], padded[i + REACH + k]
                for j in range(pitch):
                    line[j] += weight * source[j]
        into = out[0, i]
        into[:] = 0
        for k in range(-REACH, REACH + 1):
            weight, source = taps[abs(k)], line[REACH + k :]
            for j in range(columns):
                into[j] += weight * source[j]
    return out


@unmanaged
def _locate(packed: Array, x: Array, cells: Array, offsets: Array, stretches: Array) -> None:
    """As `locate`, for many points. One outside the axis is given the stretch NaN."""
    lower, upper, level, offset = packed[LOWER], packed[UPPER], packed[LEVEL], packed[OFFSET]
    if len(packed) == CLUSTERS:  # without a call to asinh, the loop is vectorised
        for i in range(len(x)):
            within = (x[i] >= lower) & (x[i] <= upper)
            offsets[i] = offset + (x[i] - lower) * level if within else 0.0
            stretches[i] = level if within else np.nan
    else:
        for i in range(len(x)):
            offsets[i], stretches[i] = (
                to_index(packed, x[i]) if inside(packed, x[i]) else (0, np.nan)
            )
    for i in range(len(x)):
        cell = np.floor(offsets[i])
        cells[i], offsets[i] = np.int32(cell) + 1 + REACH - _WIDTH // 2, offsets[i] - cell - 0.5


@unmanaged
def _divide(slope: Array, stretches: Array, p: Array, floor: float, s: Array) -> int:
    """The score along one axis, which is NaN at the points that strayed; gives their number."""
    strays = 0
    for i in range(len(s)):
        found = slope[i] * stretches[i] / p[i] if p[i] >= floor else np.nan
        s[i], strays = found, strays + (found != found)
    return strays


@kernel
def _lookup_line(
    spline: Array, packed: Array, table: Array, floor: float, y: Array, s: Array
) -> int:
    # In 1D the polynomial of every cell is cheap to tabulate.
    count, by_node = spline.shape[1] - _WIDTH + 1, np.zeros((_WIDTH, LANES))
    for k in range(_WIDTH):
        for power in range(_WIDTH):
            by_node[k, power] = table[power, k]
    powers = aligned(count * LANES)
    for cell in range(count):
        value = zeros()
        for k in range(_WIDTH):
            value = value + spline[0, cell + k] * load(by_node, k * LANES)
        store(powers, cell * LANES, value)
    cells, work, strays = np.zeros(_CHUNK, np.uint32), aligned(4 * _CHUNK).reshape(4, _CHUNK), 0
    v, stretches, p, slopes = work[0], work[1], work[2], work[3]
    for first in range(0, y.shape[1], _CHUNK):
        x = y[0, first : first + _CHUNK]
        _locate(packed, x, cells, v, stretches)
        for i in range(0, len(x), LANES):
            at, (a, b, c, d, e, f, _, _) = load(v, i), lanewise.columns(powers, cells, i)
            store(p, i, a + at * (b + at * (c + at * (d + at * (e + at * f)))))
            store(slopes, i, b + at * (2.0 * c + at * (3.0 * d + at * (4.0 * e + at * 5.0 * f))))
        strays += _divide(slopes, stretches, p, floor, s[0, first : first + _CHUNK])
    return strays


@kernel
def _lookup_plane(
    spline: Array, down: Array, across: Array, table: Array, floor: float, y: Array, s: Array
) -> int:
    cells, work, strays = np.empty((2, _CHUNK), np.uint32), np.zeros((7, _CHUNK)), 0
    u, v, tall, wide, p = work[0], work[1], work[2], work[3], work[4]
    rows, pitch = np.empty((2 * _WIDTH, _CHUNK)), spline.shape[1]
    lines = np.empty(2 * LANES * _CHUNK)
    for first in range(0, y.shape[1], _CHUNK):
        last = min(first + _CHUNK, y.shape[1])
        _locate(down, y[0, first:last], cells[0], u, tall)
        _locate(across, y[1, first:last], cells[1], v, wide)
        for k in range(_WIDTH):
            for i in range(0, last - first, LANES):
                at, value, slope = load(u, i), zeros() + table[_WIDTH - 1, k], zeros()
                for power in range(_WIDTH - 2, -1, -1):
                    value, slope = value * at + table[power, k], slope * at + value
                store(rows, 2 * k * _CHUNK + i, value)
                store(rows, (2 * k + 1) * _CHUNK + i, slope)
        for i in range(last - first):
            corner, line, rise = (
                np.int64(cells[0, i]) * pitch + np.int64(cells[1, i]),
                zeros(),
                zeros(),
            )
            for k in range(_WIDTH):
                nodes = load(spline, corner + k * pitch)
                line, rise = line + rows[2 * k, i] * nodes, rise + rows[2 * k + 1, i] * nodes
            store(lines, 2 * LANES * i, line)
            store(lines, 2 * LANES * i + LANES, rise)
        for i in range(last - first):
            line, rise = load(lines, 2 * LANES * i), load(lines, 2 * LANES * i + LANES)
            z, dz = weights(table, _WIDTH, 0, v[i])
            p[i], work[5, i], work[6, i] = total(z * line), total(z * rise), total(dz * line)
        for i in range(last - first):  # a point that is outside on one axis has strayed on both
            tall[i], wide[i] = tall[i] + 0 * wide[i], wide[i] + 0 * tall[i]
        strays += _divide(work[5], tall, p, floor, s[0, first:last])
        _divide(work[6], wide, p, floor, s[1, first:last])
    return strays


@kernel
def _parabola(x: Array, low: float, middle: float, high: float) -> tuple[float, float]:
    """The slope and the curvature, at the middle one, of the logarithms of three values."""
    left, right = np.log(middle / low) / (x[1] - x[0]), np.log(high / middle) / (x[2] - x[1])
    curvature = 2 * (right - left) / (x[2] - x[0])
    return left + curvature * (x[1] - x[0]) / 2, curvature


@kernel
def _anchors(p: Array, x: Array, y: Array, level: float) -> Array:
    """For the outermost nodes whose neighbours are all above `level`: x, y, the score, and its
    derivatives xx, yy and xy, with any outward push removed. In 1D only those of y are set."""
    rows, columns = p.shape
    wide = 1 if rows > 1 else 0
    firm = np.zeros((rows + 2, columns + 2), np.bool_)
    for i in range(wide, rows - wide):
        for j in range(1, columns - 1):
            lowest = np.inf
            for k in range(i - wide, i + wide + 1):
                lowest = min(lowest, p[k, j - 1], p[k, j], p[k, j + 1])
            firm[i + 1, j + 1] = lowest > level
    out, count = np.zeros((rows * columns, 7)), 0
    for i in range(rows):
        for j in range(columns):
            enclosed = firm[i + 1, j] and firm[i + 1, j + 2]
            enclosed = enclosed and (not wide or (firm[i, j + 1] and firm[i + 2, j + 1]))
            if enclosed or not firm[i + 1, j + 1]:
                continue
            sy, yy = _parabola(y[j - 1 :], p[i, j - 1], p[i, j], p[i, j + 1])
            sx = xx = xy = 0.0
            if wide:
                sx, xx = _parabola(x[i - 1 :], p[i - 1, j], p[i, j], p[i + 1, j])
                twist = p[i + 1, j + 1] / p[i + 1, j - 1] * (p[i - 1, j - 1] / p[i - 1, j + 1])
                xy = np.log(twist) / (x[i + 1] - x[i - 1]) / (y[j + 1] - y[j - 1])
            xx, yy = min(xx, 0.0), min(yy, 0.0)
            xy = min(max(xy, -np.sqrt(xx * yy)), np.sqrt(xx * yy))
            for k, value in enumerate((x[i] * wide, y[j], sx, sy, xx, yy, xy)):
                out[count, k] = value
            count += 1
    return out[:count]


@kernel
def _extend(anchors: Array, points: Array, s: Array) -> None:
    dim, n = points.shape
    if not len(anchors):
        return
    # Distances are relative to the trusted region's extent, so the axes' units do not matter.
    xs, ys = anchors[:, 0].copy(), anchors[:, 1].copy()
    tall, wide = (xs.max() - xs.min()) or 1.0, (ys.max() - ys.min()) or 1.0
    us, vs = (xs - xs[0]) / tall, (ys - ys[0]) / wide
    squares, distances = us * us + vs * vs, np.empty(len(us))
    for i in range(n):
        if not np.isnan(s[0, i]):
            continue
        x, y = points[0, i] * (dim - 1), points[dim - 1, i]
        u, v, least = 2 * (x - xs[0]) / tall, 2 * (y - ys[0]) / wide, np.inf
        for k in range(len(us)):
            # The square of the distance, less a part common to all, stays exact far away.
            distances[k] = squares[k] - us[k] * u - vs[k] * v
            least = min(least, distances[k])
        nearest = 0
        for k in range(len(us)):  # unlike a search that stops, this is vectorised
            nearest = max(nearest, k if distances[k] == least else 0)
        a = anchors[nearest]
        dx, dy = x - a[0], y - a[1]
        s[0, i] = a[2] + a[4] * dx + a[6] * dy
        s[dim - 1, i] = a[3] + a[5] * dy + a[6] * dx
