"""The solver's rival: the method of lines in NumPy and SciPy, tuned by hand for each case.

It has every advantage. Its box, points and tolerances were searched against the exact answer, a
noise schedule is folded into its clock, its 2D grids shrink as the density smooths, and it gives
only the case's few times, with no error estimate.
"""

from typing import NamedTuple

import findiff
import numpy as np
from cases import numpy_function
from scipy import integrate, interpolate, signal, sparse


class Tuning(NamedTuple):
    """The grid is x = bend · sinh(u), with `points` equally spaced u, out to ± `reach`."""

    reach: tuple
    bend: float
    points: int
    rtol: float
    atol: float
    #: ∫ a dt, where a schedule scales all coefficients by a(t).
    clock: object = None
    #: Whether a 1D problem too is solved by Fourier collocation.
    spectral: bool = False


def _vp(t):
    return 0.1 * t + 9.95 * t**2


def _ve(t):
    return 1e-4 * (5000 ** (2 * t) - 1)


#: The fastest settings found that reach fplab's default accuracy, tails included.
TUNINGS = {
    "ou-mixture-1d": Tuning((7.6,), 4.0, 260, 1e-5, 1e-11),
    "vp-mixture-1d": Tuning((7.6,), 0.8, 1400, 1e-5, 1e-11, _vp),
    "ve-mixture-1d": Tuning((380.0,), 0.6, 3000, 3e-6, 1e-12, _ve),
    "vp-ring-2d": Tuning((7.3, 7.3), 1e3, 340, 1e-9, 1e-14, _vp),
    "rotating-ou-2d": Tuning((6.0, 6.0), 1e3, 96, 3e-6, 1e-12),
    "warped-2d": Tuning((6.0, 6.9), 1e3, 144, 3e-6, 1e-12),
    "kramers-2d": Tuning((7.3, 7.6), 1e3, 118, 1e-5, 1e-11),
}
#: The fastest that reach an L1 error of 1e-6 alone. Their score is far off in the tails.
BULK = {
    "ou-mixture-1d": Tuning((5.9,), 4.0, 88, 3e-6, 3e-6, spectral=True),
    "vp-mixture-1d": Tuning((5.9,), 0.8, 880, 1e-6, 1e-6, _vp),
    "ve-mixture-1d": Tuning((290.0,), 0.6, 1920, 2e-6, 2e-6, _ve),
    "vp-ring-2d": Tuning((5.9, 5.9), 1e3, 194, 2e-7, 2e-7, _vp),
    "rotating-ou-2d": Tuning((4.7, 4.7), 1e3, 50, 6e-7, 6e-7),
    "warped-2d": Tuning((4.7, 5.6), 1e3, 76, 3e-7, 3e-7),
    "kramers-2d": Tuning((5.6, 6.0), 1e3, 62, 4e-7, 4e-7),
}


def _grid(tuning, shape):
    ends = np.arcsinh(np.divide(tuning.reach, tuning.bend))
    u = [end * (2 * np.arange(n) / n - 1) for end, n in zip(ends, shape, strict=True)]
    x = np.stack(np.meshgrid(*(tuning.bend * np.sinh(line) for line in u), indexing="ij"), -1)
    return u, x.reshape(-1, len(shape))


def _coefficients(case, tuning, x):
    b, sigma = numpy_function(case.drift)(x, 0.0), numpy_function(case.noise)(x, 0.0)
    a = np.einsum("nik,njk->ijn", sigma, sigma)
    rate = a[-1, -1, 0] if tuning.clock else 1
    return b.T / rate, a / rate


def _in_x(first, second, u, bend):
    """Derivatives in u, as derivatives in x."""
    slope = 1 / (bend * np.cosh(u))[:, None]
    return slope * first, slope**2 * (second - np.tanh(u)[:, None] * first)


def _line(case, tuning, times, p):
    """LSODA, on eighth-order differences or on collocation."""
    (u,), x = _grid(tuning, p.shape)
    first, second = (_spectral if tuning.spectral else _banded)(u, tuning.bend)
    b, a = _coefficients(case, tuning, x)
    matrix = second * a[0, 0] / 2 - first * b[0]
    limits = {"rtol": tuning.rtol, "atol": tuning.atol / tuning.reach[0]}
    if tuning.spectral:
        limits |= {"jac": lambda *_: matrix}
    else:
        matrix, limits = matrix.todia(), limits | {"lband": 4, "uband": 4}
    run = integrate.solve_ivp(lambda _, p: matrix @ p, (0, times[-1]), p, "LSODA", times, **limits)
    return list(run.y.T)


def _banded(u, bend):
    bands = [
        findiff.coefficients(k, acc=8)["center"]["coefficients"] / (u[1] - u[0]) ** k
        for k in (1, 2)
    ]
    plain = [sparse.diags_array(band, offsets=range(-4, 5), shape=u.shape * 2) for band in bands]
    return _in_x(*plain, u, bend)


def _spectral(u, bend):
    waves = 2j * np.pi * np.fft.rfftfreq(len(u), u[1] - u[0])
    offsets = np.subtract.outer(np.arange(len(u)), np.arange(len(u)))
    return _in_x(*(np.fft.irfft(waves**k, len(u))[offsets] for k in (1, 2)), u, bend)


def _plane(case, tuning, times, p):
    """Fourier collocation and RK45, on a grid that drops modes as they die out."""
    checks = times[-1] / 3.0 ** np.arange(1, 20)
    now, found = 0.0, []
    for stop in sorted({*times, *checks[checks > times[0]]}):
        u, x = _grid(tuning, p.shape)
        (dx, dxx), (dy, dyy) = (_spectral(line, tuning.bend) for line in u)
        b, a = (part.reshape(*part.shape[:-1], *p.shape) for part in _coefficients(case, tuning, x))
        terms = [(dx, -b[0], None), (None, -b[1], dy), (dxx, a[0, 0] / 2, None)]
        terms += [(None, a[1, 1] / 2, dyy), (dx, a[0, 1], dy)]
        terms = [term for term in terms if term[1].any()]

        def rate(_, flat, terms=terms, shape=p.shape):
            total = 0
            for left, factor, right in terms:
                part = factor * flat.reshape(shape)
                part = part if left is None else left @ part
                total += part if right is None else part @ right.T
            return total.ravel()

        limits = {"rtol": tuning.rtol, "atol": tuning.atol / np.prod(tuning.reach)}
        run = integrate.solve_ivp(rate, (now, stop), p.ravel(), t_eval=[stop], **limits)
        now, p = stop, run.y.reshape(p.shape)
        found += [p] * (stop in times)
        for axis in (0, 1):
            heights = np.abs(np.fft.rfft(p, axis=axis)).max(axis=1 - axis)
            alive = np.flatnonzero(heights > 10 * tuning.atol * heights[0]).max()
            p = signal.resample(
                p, np.clip(2 * alive + 3, tuning.points // 6, p.shape[axis]), axis=axis
            )
    return found


def _spline(tuning, p):
    for axis in range(p.ndim * (p.ndim == 2 or tuning.spectral)):  # twice the points
        p = signal.resample(p, 2 * p.shape[axis], axis=axis)
    knots = []
    for u in _grid(tuning, p.shape)[0]:
        fitted = interpolate.make_interp_spline(tuning.bend * np.sinh(u), p, k=7)
        knots, p = [*knots, fitted.t], fitted.c.T
    return interpolate.NdBSpline(tuple(knots), p, 7)


def solve(case, tuning):
    """The log density and the score, as functions of points and one of the case's times."""
    shape = (tuning.points,) * case.dim
    start = np.exp(case.law(0).log_density(_grid(tuning, shape)[1])).reshape(shape)
    times = [(tuning.clock or float)(t) for t in case.times]
    frames = (_line, _plane)[case.dim - 1](case, tuning, times, start)
    splines = dict(zip(case.times, (_spline(tuning, p) for p in frames), strict=True))

    def score(x, t):
        return np.column_stack(
            [splines[t](x, nu=nu) / splines[t](x) for nu in np.eye(case.dim, dtype=int)]
        )

    return lambda x, t: np.log(splines[t](x).clip(1e-300)), score
