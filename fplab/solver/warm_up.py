"""The first slab of a rough start, in which it diffuses over a few cells and becomes a density."""

import numpy as np

from fplab.base.arguments import Array, place
from fplab.base.errors import InputError, Unresolved
from fplab.model.domain import OPEN
from fplab.solver.budget import MOST_POINTS
from fplab.solver.motion import Motion, motion
from fplab.solver.needs import Need, fit
from fplab.solver.opening import Setting, indoors

#: A warm-up starts from ripples down to the cell, so it needs this much more than a smooth density.
FINER = 1.25
#: The grid that a refusal's advice aims at.
COMFORTABLE = 250_000


def duration(setting: Setting, x: Array) -> tuple[float, Motion]:
    """The length of the warm-up: up to t_min, but only while the noise outruns the drift."""
    coefficients, t0 = setting.coefficients, setting.span[0]
    if setting.t_min <= t0:
        raise InputError(f"t_min = {setting.t_min:g} must come after t0, as the start is singular.")
    here = motion(coefficients, x, t0, setting.span[1] - t0)
    length = setting.t_min - t0
    for _ in range(30):
        width = here.after(length)[1]
        around = [indoors(x + k * width, coefficients.domain, width) for k in (-4, 0, 4)]
        drifted, diffused = motion(coefficients, np.vstack(around), t0, length).after(length)
        diffused = diffused.reshape(3, *x.shape)
        if not diffused.all() or (
            (drifted <= 3 * diffused.reshape(drifted.shape)).all()
            and (diffused.max(axis=0) <= 2 * diffused[1]).all()
        ):
            break
        length /= 4
    return length, here


def no_noise(x: Array, widths: Array) -> Unresolved:
    point = x[np.flatnonzero(~(widths > 0).all(axis=1))[0]]
    return Unresolved(
        f"The start is singular, and at x = {place(point)} no noise acts along one direction to "
        "smooth it. Use a start with a smooth density, such as fp.Gaussian or fp.Samples with a "
        "bandwidth."
    )


def refuse_too_fine(
    needs: list[Need], setting: Setting, moved: Motion, length: float, blur: bool
) -> None:
    """Refuse a warm-up that no mesh can hold, and say which t_min would do."""
    size = np.prod([float(fit(need, (OPEN, OPEN)).n) for need in needs])
    if size <= MOST_POINTS:
        return
    width = moved.after(length)[1].min(axis=0)
    wider = 1.3 * width * (size / COMFORTABLE) ** (1 / len(needs))
    later = setting.span[0] + moved.when((moved.diffused.min(axis=1) / wider).min(axis=1))
    fixes = [f"t_min={rounded_up(later):g}"] * bool(
        later < 0.5 * setting.span[1] + 0.5 * setting.span[0]
    )
    fixes += [f"bandwidth={rounded_up(wider.max()):g}"] * blur
    raise Unresolved(
        f"The start has diffused by only {width.min():.2g} at t = {setting.span[0] + length:.3g}, "
        f"which needs a grid of {size:,.0f} points, and the limit is {MOST_POINTS:,}. "
        f"Use {' or '.join(fixes) or 'a smoother start'}."
    )


def rounded_up(value: float) -> float:
    unit = 10.0 ** (np.floor(np.log10(abs(value))) - 1)
    return float(f"{np.ceil(value / unit) * unit:.3g}")
