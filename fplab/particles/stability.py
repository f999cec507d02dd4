"""Telling a run that diverges from one that is merely coarse."""

from math import isfinite, sqrt

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.compiled import kernel
from fplab.base.errors import Diverged
from fplab.particles.dynamics import ReverseField
from fplab.particles.moves import Move
from fplab.particles.steps import Corrector
from fplab.solver.history import Frame
from fplab.solver.stencils import REACH

#: Modes with less mass than this are not held against a corrector.
_LIGHTEST = 1e-6
#: η over the variance from which the corrector diverges: 2, less the error of measuring it.
_LIMIT = 2 * (1 - 1e-4)
#: A forward run has blown up once its drift has grown so much while turning round at every step.
_GROWTH = 100.0


def check_corrector(step: Corrector, frame: Frame, field: ReverseField) -> None:
    """Refuse an η of twice the variance of a mode, or more.

    The grid names the suspects. The score in use then decides, over a fraction of the corrector's
    own stride, so that a cusp or a ripple of round-off does not count as a narrow mode.
    """
    mesh, (down, across) = frame.mesh, frame.mesh.sides
    found = _peaks(frame.padded[0], down.metric[0], across.metric[0], frame.mass, 1 / step.eta)
    if not len(found):
        return
    rows, columns = found[:, :2].T.astype(int)
    centres = np.array([down.nodes[rows], across.nodes[columns]])[-mesh.dim :]
    direction = np.array([np.cos(found[:, 2]), np.sin(found[:, 2])])[-mesh.dim :]
    stride = sqrt(step.eta) / 4
    sides = [centres + sign * stride * direction for sign in (-1, 1)]
    behind, ahead = (field.score(field.confine(side.copy()), step.t) for side in sides)
    curvature = ((behind - ahead) * direction).sum(axis=0) / (2 * stride)
    for axis, *ends in zip(field.coefficients.domain, *sides, strict=True):
        if not axis.periodic:
            curvature[(np.minimum(*ends) <= axis.lower) | (np.maximum(*ends) >= axis.upper)] = 0
    if step.eta * curvature.max() >= _LIMIT:
        variance = 1 / max(curvature.max(), found[curvature * step.eta >= _LIMIT, 3].max())
        raise Diverged(
            f"eta = {step.eta:g} makes the corrector diverge at t = {step.t:g}: the narrowest "
            f"mode, near x = {arguments.place(centres[:, curvature.argmax()])}, has variance "
            f"{variance:.2g}, and eta must stay below twice that. Use eta <= {variance / 5:.1g}, "
            "a function of t that shrinks with the variance, or a small snr=."
        )


@kernel
def _peaks(p: Array, down: Array, across: Array, mass: float, least: float) -> Array:
    """For each peak of a padded density at which −log p curves by `least` or more: its row and
    column, the angle along which it curves most, and that curvature."""
    wide = 1 if len(down) > 1 else 0
    out, count = np.empty((256, 4)), 0
    for row in range(len(down)):
        i = row + wide * REACH
        for column in range(len(across)):
            j = column + REACH
            top = p[i, j]
            if top < 1e-3 * _LIGHTEST * mass * down[row] * across[column]:
                continue
            if (
                top < p[i, j - 1]
                or top < p[i, j + 1]
                or top < p[i - wide, j]
                or top < p[i + wide, j]
            ):
                continue
            yy = -np.log(p[i, j - 1] / top * p[i, j + 1] / top) * across[column] ** 2
            xx = -np.log(p[i - wide, j] / top * p[i + wide, j] / top) * down[row] ** 2 * wide
            twist = (
                p[i + wide, j + 1] / p[i + wide, j - 1] * p[i - wide, j - 1] / p[i - wide, j + 1]
            )
            xy = -np.log(twist) * down[row] * across[column] / 4 * wide
            curvature = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
            heavy = top * (2 * np.pi / curvature) ** (0.5 + wide / 2) > _LIGHTEST * mass
            if heavy and least <= curvature < np.inf and count < len(out):
                out[count, 0], out[count, 1] = row, column
                out[count, 2], out[count, 3] = np.arctan2(2 * xy, xx - yy) / 2, curvature
                count += 1
    return out[:count]


def remoteness(y: Array, frames: list[Frame]) -> float:
    """How far the farthest of (d, n) points is outside the frames' grids, in widths of them."""
    lower = np.min([[axis.lower for axis in frame.mesh.axes] for frame in frames], axis=0)
    upper = np.max([[axis.upper for axis in frame.mesh.axes] for frame in frames], axis=0)
    return float((np.maximum(lower - y.min(axis=1), y.max(axis=1) - upper) / (upper - lower)).max())


def blown_up(y: Array, t: float, advice: str) -> Diverged:
    worst = y[:, np.nan_to_num(np.abs(y), nan=np.inf, posinf=np.inf).max(axis=0).argmax()]
    return Diverged(
        f"The run diverged: by t = {t:g} a particle is at x = {arguments.place(worst)}. A step is "
        f"stable only while its length times the drift's slope stays below 2. {advice}"
    )


class Swing:
    """Watches a forward run for steps that overshoot: the drift turns round and grows each time.

    An SDE's own growth keeps its direction, so it passes however fast it is.
    """

    def __init__(self) -> None:
        self._push: Array | None = None
        self._size, self._growth, self._turns = 0.0, 1.0, 0

    @property
    def unstable(self) -> bool:
        return not isfinite(self._size) or (self._turns > 1 and self._growth > _GROWTH)

    def note(self, x: Array, move: Move) -> None:
        """Take in one step from x."""
        if self._push is None:
            self._push = np.zeros(x.shape)
        along, size = _overlap(x.ravel(), move.mean.ravel(), self._push.ravel())
        # Noise can turn a few particles round as well, so the push has to outweigh it.
        if -along > self._size > 0 and size > 9 * sum(
            move.covariance(k, k).sum() for k in range(len(x))
        ):
            self._growth, self._turns = self._growth * -along / self._size, self._turns + 1
        else:
            self._growth, self._turns = 1.0, 0
        self._size = size

    def keep(self, stay: Array) -> None:
        """Go on with these particles only."""
        if self._push is not None:
            self._push = self._push.take(stay, axis=1)


@kernel
def _overlap(x: Array, mean: Array, push: Array) -> tuple[float, float]:
    """The product of the new push with the old one, which it replaces, and with itself."""
    along = size = 0.0
    for i in range(len(x)):
        new = mean[i] - x[i]
        along, size, push[i] = along + new * push[i], size + new * new, new
    return along, size
