"""Values between the nodes, from tables of local weights, and the reverse: masses onto nodes."""

from math import floor
from typing import Any

import numpy as np

from fplab.base.arguments import Array
from fplab.base.compiled import LANES, inlined, kernel, lane, load, store, total, zeros
from fplab.solver.axis import BLUNT, JUMP, KINK, LOWER, PLAIN, SINGULAR, UPPER, to_index
from fplab.solver.mesh import Mesh
from fplab.solver.series import series_at
from fplab.solver.stencils import ORDER, REACH, lagrange

#: How far around each kind of core the values are mended, in its half-widths. At a jump the cells
#: are so fine that slight errors spoil the gradient well beyond the core.
_MENDED = {KINK: 0.6, JUMP: 50.0, SINGULAR: 1.0, BLUNT: 0.12}


@inlined
def locate(packed: Array, x: float, width: int) -> tuple[int, float, float]:
    """The first of the `width` padded nodes around x, x's distance from their middle, and dξ/dx."""
    index, slope = to_index(packed, x)
    cell = floor(index)
    return cell + 1 + REACH - width // 2, index - cell - 0.5, slope


@inlined
def weights(table: Array, width: int, part: int, u: float) -> tuple[Any, Any]:
    """Eight of the weights at distance u, and their derivatives."""
    pitch = -(-width // LANES) * LANES
    slope = load(table, (width - 1) * pitch + part)
    value = slope * u + load(table, (width - 2) * pitch + part)
    for power in range(width - 3, -1, -1):
        slope = slope * u + value
        value = value * u + load(table, power * pitch + part)
    return value, slope


@inlined
def on_line(field: Array, at: int, table: Array, width: int, u: float) -> tuple[float, float]:
    """The interpolant and its derivative, in cells, from the nodes at flat index `at` on."""
    value, slope = zeros(), zeros()
    for part in range(0, width, LANES):
        w, dw = weights(table, width, part, u)
        nodes = load(field, at + part)
        value, slope = value + w * nodes, slope + dw * nodes
    return total(value), total(slope)


@inlined
def on_plane(
    field: Array, at: int, pitch: int, table: Array, width: int, u: float, v: float
) -> tuple[float, float, float]:
    value, down, across = zeros(), zeros(), zeros()
    for rows in range(0, width, LANES):
        w, dw = weights(table, width, rows, u)
        for part in range(0, width, LANES):
            line, slope = zeros(), zeros()
            for k in range(min(LANES, width - rows)):
                nodes = load(field, at + (rows + k) * pitch + part)
                line, slope = line + lane(w, k) * nodes, slope + lane(dw, k) * nodes
            z, dz = weights(table, width, part, v)
            value, down, across = value + z * line, down + z * slope, across + dz * line
    return total(value), total(down), total(across)


@inlined
def inside(packed: Array, x: float) -> bool:
    return bool(packed[LOWER] <= x <= packed[UPPER])


def evaluate(mesh: Mesh, fields: Array, x: Array, shares: Array | None = None) -> Array:
    """The value and the gradient at (n, d) points, as (n, 1 + d); zero outside the mesh.

    `fields` is one padded field, or a series of them in time with a share for each point.
    """
    down, across = mesh.sides

    def upto(axes: int, x: Array, shares: Array | None) -> Array:
        """With the cores of the first so many axes mended."""
        if not axes:
            given = np.empty(0) if shares is None else shares
            return _evaluate(fields, down.packed, across.packed, lagrange(), x, given)
        found, axis = upto(axes - 1, x, shares), mesh.axes[axes - 1]
        for centre, half, kind, *_ in axis.cores[axis.cores[:, 2] != PLAIN]:
            offset = x[:, axes - 1] - centre
            rows = np.flatnonzero(np.abs(offset) < (reach := half * _MENDED[kind]))
            rows = rows[(axis.lower <= x[rows, axes - 1]) & (x[rows, axes - 1] <= axis.upper)]
            if kind in (SINGULAR, BLUNT):
                found[rows, 1:] = np.nan
            elif len(rows):
                step = reach * np.where((offset[rows] < 0) | (centre == axis.upper), -1, 1)
                near, far = x[rows], x[rows]
                near[:, axes - 1], far[:, axes - 1] = centre + step, centre + 2 * step
                one, two = (
                    upto(axes - 1, z, None if shares is None else shares[rows]) for z in (near, far)
                )
                line = one + (one - two) * (1 - offset[rows] / step)[:, None]
                found[rows, int(kind == KINK) :] = line[:, int(kind == KINK) :]
        return found

    return upto(mesh.dim * any(len(axis.cores) for axis in mesh.axes), x, shares)


@kernel
def _evaluate(
    fields: Array, down: Array, across: Array, table: Array, x: Array, shares: Array
) -> Array:
    n, dim = x.shape
    terms, rows, pitch = fields.shape
    out, found = np.zeros((n, 1 + dim)), np.zeros((terms, 1 + dim))
    for i in range(n):
        if not (inside(across, x[i, dim - 1]) and (dim == 1 or inside(down, x[i, 0]))):
            continue
        column, v, stretch = locate(across, x[i, dim - 1], ORDER)
        if dim == 1:
            for k in range(terms):
                found[k, 0], slope = on_line(fields, k * pitch + column, table, ORDER, v)
                found[k, 1] = slope * stretch
        else:
            row, u, tall = locate(down, x[i, 0], ORDER)
            for k in range(terms):
                at = (k * rows + row) * pitch + column
                found[k, 0], first, second = on_plane(fields, at, pitch, table, ORDER, u, v)
                found[k, 1], found[k, 2] = first * tall, second * stretch
        if terms > 1:
            series_at(found, shares[i], out[i])
        else:
            for j in range(1 + dim):
                out[i, j] = found[0, j]
    return out


def resample(mesh: Mesh, fields: Array, lines: list[Array]) -> Array:
    """Fields (k, rows, columns) on the product of `lines`, one for each axis; zero outside."""
    down, across = mesh.sides
    rows = lines[0] if mesh.dim == 2 else np.empty(0)
    return _resample(mesh.padded(fields), down.packed, across.packed, lagrange(), rows, lines[-1])


@kernel
def _rules(packed: Array, table: Array, x: Array) -> tuple[Array, Array]:
    """For each x, its first padded node and its weights, which are zero outside the axis."""
    first, shares = np.zeros(len(x), np.intp), np.zeros((len(x), ORDER))
    for i in range(len(x)):
        if inside(packed, x[i]):
            first[i], u, _ = locate(packed, x[i], ORDER)
            for part in range(0, ORDER, LANES):
                store(shares, i * ORDER + part, weights(table, ORDER, part, u)[0])
    return first, shares


@kernel
def _resample(fields: Array, down: Array, across: Array, table: Array, x: Array, y: Array) -> Array:
    count, rows, pitch = fields.shape
    row, row_shares = _rules(down, table, x)
    column, shares = _rules(across, table, y)
    out, line = np.empty((count, max(len(x), 1), len(y))), np.zeros(pitch + LANES)
    for k in range(count):
        for i in range(out.shape[1]):
            for j in range(0, pitch, LANES):
                if len(x):
                    value = zeros()
                    for r in range(ORDER):
                        nodes = load(fields, (k * rows + row[i] + r) * pitch + j)
                        value = value + row_shares[i, r] * nodes
                else:
                    value = load(fields, k * pitch + j)
                store(line, j, value)
            for j in range(len(y)):
                value = zeros()
                for part in range(0, ORDER, LANES):
                    value = value + load(shares, j * ORDER + part) * load(line, column[j] + part)
                out[k, i, j] = total(value)
    return out


def deposit(mesh: Mesh, x: Array, masses: Array, keep: bool = True) -> Array:
    """A density at the nodes with the point masses' moments, up to the stencils' order.

    At an absorbing wall too it will `keep` the mass, so that all that leaves is counted as flux.
    Otherwise this is the transpose of interpolation.
    """
    down, across = mesh.sides
    padded = np.zeros(mesh.padded(np.zeros((1, *mesh.shape))).shape[1:])
    _deposit(padded, down.packed, across.packed, lagrange(), x, masses)
    for side, axis in ((1, across), (0, down))[: mesh.dim]:
        padded = np.moveaxis(padded, side, 0)
        signs = np.abs(axis.ghosts[1]) if keep else axis.ghosts[1]
        ghosts = np.concatenate([padded[:REACH], padded[-REACH:]]) * signs[:, None]
        padded = padded[REACH:-REACH]
        np.add.at(padded, axis.ghosts[0], ghosts)
        padded = np.moveaxis(padded, 0, side)
    return np.ascontiguousarray(padded / mesh.volumes)


@kernel
def _deposit(out: Array, down: Array, across: Array, table: Array, x: Array, masses: Array) -> None:
    dim, pitch = x.shape[1], out.shape[1]
    for start in range(0, len(x), 1024):
        block = x[start : start + 1024]
        row, row_shares = _rules(down, table, block[: len(block) * (dim - 1), 0].copy())
        column, shares = _rules(across, table, block[:, dim - 1].copy())
        for i in range(len(block)):
            for r in range(ORDER if dim == 2 else 1):
                mass, at = masses[start + i], column[i]
                if dim == 2:
                    mass, at = mass * row_shares[i, r], at + (row[i] + r) * pitch
                for part in range(0, ORDER, LANES):
                    added = mass * load(shares, i * ORDER + part)
                    store(out, at + part, load(out, at + part) + added)
