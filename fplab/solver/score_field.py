"""The extended score at one time, fast enough for samplers.

Where the density is trusted, a quintic spline through it gives the score. Elsewhere the score goes
on linearly from the nearest trusted node, which is exact for a Gaussian.
"""

from functools import cached_property

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.solver.history import Frame
from fplab.solver.interpolation import inside, locate, on_line, on_plane
from fplab.solver.stencils import REACH, b_spline, spline_filter

_WIDTH = 6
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
        down, across = self.frame.mesh.sides
        s = np.empty_like(y)
        strays = _lookup(
            self._spline, down.packed, across.packed, b_spline(_WIDTH), self.floor, y, s
        )
        if strays:
            self.extend(y, s)
        return s, strays

    def extend(self, y: Array, s: Array) -> None:
        """Fill in the scores that are NaN."""
        _extend(self._anchors, y, s)


@kernel
def _filter(padded: Array, weights: tuple[float, ...]) -> Array:
    height, pitch = padded.shape
    rows, columns = max(height - 2 * REACH, 1), pitch - 2 * REACH
    out, line = np.empty((1, rows, columns)), padded[0].copy()
    for i in range(rows):
        if height > 1:
            line[:] = 0
            for k in range(-REACH, REACH + 1):
                weight, source = weights[abs(k)], padded[i + REACH + k]
                for j in range(pitch):
                    line[j] += weight * source[j]
        into = out[0, i]
        into[:] = 0
        for k in range(-REACH, REACH + 1):
            weight, source = weights[abs(k)], line[REACH + k :]
            for j in range(columns):
                into[j] += weight * source[j]
    return out


@kernel
def _lookup(
    spline: Array, down: Array, across: Array, table: Array, floor: float, y: Array, s: Array
) -> int:
    (dim, n), pitch, strays = y.shape, spline.shape[1], 0
    if dim == 1:
        for i in range(n):
            p = slope = stretch = 0.0
            if inside(across, y[0, i]):
                column, v, stretch = locate(across, y[0, i], _WIDTH)
                p, slope = on_line(spline, column, table, _WIDTH, v)
            s[0, i] = slope * stretch / p if p >= floor else np.nan
            strays += p < floor
        return strays
    for i in range(n):
        p = first = second = tall = stretch = 0.0
        if inside(down, y[0, i]) and inside(across, y[1, i]):
            row, u, tall = locate(down, y[0, i], _WIDTH)
            column, v, stretch = locate(across, y[1, i], _WIDTH)
            p, first, second = on_plane(spline, row * pitch + column, pitch, table, _WIDTH, u, v)
        inverse = 1 / p if p >= floor else np.nan
        s[0, i], s[1, i] = first * tall * inverse, second * stretch * inverse
        strays += p < floor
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
    for i in range(n):
        if not np.isnan(s[0, i]):
            continue
        x, y = points[0, i] * (dim - 1), points[dim - 1, i]
        nearest, least = 0, np.inf
        for k in range(len(anchors)):
            # The square of the distance, less a part common to all, stays exact far away.
            dx, dy = (xs[k] - xs[0]) / tall, (ys[k] - ys[0]) / wide
            distance = dx * (dx - 2 * (x - xs[0]) / tall) + dy * (dy - 2 * (y - ys[0]) / wide)
            if distance < least:
                nearest, least = k, distance
        a = anchors[nearest]
        dx, dy = x - a[0], y - a[1]
        s[0, i] = a[2] + a[4] * dx + a[6] * dy
        s[dim - 1, i] = a[3] + a[5] * dy + a[6] * dx
