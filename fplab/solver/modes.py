"""`spectrum`: the slowest decay rates of the forward equation, and their modes."""

import numpy as np
import xarray as xr
from scipy.sparse.linalg import LinearOperator, eigs

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError, Unresolved
from fplab.base.threads import plain_blas
from fplab.model.domain import PERIODIC
from fplab.model.sde import SDE
from fplab.solver import shadow, shifted
from fplab.solver.budget import Budget
from fplab.solver.history import Frame
from fplab.solver.settling import Generator, settle, steady_coefficients
from fplab.solver.solve import tolerance
from fplab.solver.targets import Targets
from fplab.version import __version__

MOST_MODES = 60
#: The care and the extra depth of each pass: faster modes reach further out and vary faster.
_PASSES = ((1.0, 1e-2), (1 / 100, 1e-6), (1e-4, 1e-14), (1e-6, 1e-30))
#: The shadow leaves out this share of the cells at an open end, so a rate that is set by the box,
#: as in a continuous spectrum, shows.
_TRIMMED = 0.03


@plain_blas
def spectrum(sde: SDE, k: int, *, tol: float = 1e-6) -> xr.Dataset:
    """The k slowest decay rates other than zero, good to 10 tol, and their modes.

    A mode of the density evolves as exp(−(rate + i·frequency) t). `mode` has ∫|mode| = 1; of a
    pair that oscillates, it holds the real part first and the imaginary part second.

    >>> import fplab as fp
    >>> fp.spectrum(fp.SDE("-2*x", 1), 3).rate.values.round(5)
    array([2., 4., 6.])
    """
    coefficients, tol = steady_coefficients(sde, "decay rates"), tolerance(tol)
    if (k := arguments.count(k, "k")) > MOST_MODES:
        raise InputError(f"k = {k} is above the limit of {MOST_MODES} modes.")
    budget, doubt = Budget(), np.full(k, np.inf)
    for care, deeper in _PASSES:
        targets = Targets(tol, care=care, deeper=deeper)
        try:
            generator, p, _ = settle(coefficients, targets, budget, "The SDE has no slowest mode")
            turning = _turning(generator, p)
            rates, modes = _slowest(generator, p, k, turning, budget)
            mesh = shadow.coarser(generator.mesh, True, _TRIMMED)
            guide = Frame(generator.mesh, p).on(mesh)
            others, _ = _slowest(
                Generator(coefficients, mesh, targets.order), guide, k, turning, budget
            )
        except Unresolved:
            if care == 1:
                raise
            break
        doubt = np.abs(rates.real - others.real)
        if (doubt <= 10 * tol * rates.real).all():
            return _dataset(sde, generator, rates, doubt, modes, tol)
    good = int(np.argmin(doubt <= 10 * tol * rates.real))
    raise Unresolved(
        f"Decay rate {good + 1} is about {rates[good].real:.3g}, but two grids differ on it by "
        f"{doubt[good]:.1g}. The spectrum may be continuous from there on, or the rate lost in "
        f"rounding. {f'Use k = {good}, or raise' if good else 'Raise'} tol."
    )


def _turning(generator: Generator, p: Array) -> float:
    """About how fast the settled current goes round, which sets how fast slow modes oscillate."""
    mesh, dim = generator.mesh, generator.mesh.dim
    if dim == 1 and mesh.axes[0].ends[0] != PERIODIC:
        return 0.0
    weights, total = np.maximum(p, 0) * mesh.volumes, 0.0
    a = generator.values[dim:, 0]
    tensor = [[a[0]]] if dim == 1 else [[a[0], a[2]], [a[2], a[1]]]
    for i, x in enumerate(mesh.coordinates):
        spreading = sum(
            np.gradient(tensor[i][j] * p, mesh.axes[j].nodes, axis=j - dim) for j in range(dim)
        )
        v = (
            (generator.values[i, 0] - spreading / 2 / np.maximum(p, 1e-300))
            * (p > 1e-3 * np.average(p, weights=weights))
            * ~mesh.in_core
        )
        spread = (weights * (x - (weights * x).sum()) ** 2).sum()
        total += (weights * v**2).sum() / spread
    return 2 * float(np.sqrt(total / dim))


def _slowest(
    generator: Generator, p: Array, k: int, turning: float, budget: Budget
) -> tuple[Array, Array]:
    """Complex rates in the order of their real parts, and the modes as (k, rows, columns).

    Shift and invert finds the eigenvalues nearest to zero, which need not decay slowest. So more
    are found, until they fill a disc that no slower one can be outside of.
    """
    mesh, shift = generator.mesh, generator.rate
    budget.spend(shifted.factor_seconds(mesh), 0.0)
    # In these units the operator of a reversible SDE is close to symmetric.
    q = np.abs(p * mesh.volumes).ravel()
    scale, relax = np.sqrt(q + 1e-14 * q.max()), shifted.resolvent(generator.matrices, mesh, shift)

    def apply(vector: Array) -> Array:
        budget.spend(shifted.solve_seconds(mesh), 0.0)
        return relax(vector * scale) / scale

    inverse = LinearOperator((mesh.size, mesh.size), apply, dtype=float)
    wanted, first = k + 3, np.random.default_rng(0).standard_normal(mesh.size)
    while True:
        wanted = min(wanted, mesh.size - 2)
        factors, vectors = eigs(inverse, wanted, v0=first, tol=1e-12)
        rates = shift * (1 / factors - 1)
        order = np.lexsort((-rates.imag, rates.real))
        order = order[int(mesh.closed) :][:k]
        needed = np.hypot(
            rates[order].real.max() + shift, np.abs(rates[order].imag).max() + turning
        )
        if np.abs(rates + shift).max() >= needed or wanted == mesh.size - 2:
            break
        wanted *= 2
    if len(order) < k:
        return np.full(k, np.nan), np.empty(0)
    found = (vectors[:, order].T * scale).reshape(k, *mesh.shape) / mesh.volumes
    peaks = np.array([mode.flat[np.abs(mode * mesh.volumes).argmax()] for mode in found])
    found /= peaks[:, None, None]
    return rates[order], np.where(
        (rates[order].imag < -1e-7 * rates[order].real)[:, None, None], found.imag, found.real
    )


def _dataset(
    sde: SDE, generator: Generator, rates: Array, doubt: Array, modes: Array, tol: float
) -> xr.Dataset:
    mesh, names = generator.mesh, sde.names(generator.mesh.dim)
    modes = modes / (np.abs(modes) * mesh.measure).sum(axis=(1, 2), keepdims=True)
    index = next(name for name in ("k", "k_", "k__") if name not in names)
    fields = {
        "rate": (index, rates.real),
        "frequency": (index, rates.imag),
        "rate_error": (index, doubt),
        "mode": ((index, *names), modes[:, 0] if mesh.dim == 1 else modes),
    }
    coords = {index: np.arange(1, len(rates) + 1)} | {
        n: a.nodes for n, a in zip(names, mesh.axes, strict=True)
    }
    return xr.Dataset(fields, coords, {"sde": repr(sde), "tol": tol, "fplab_version": __version__})
