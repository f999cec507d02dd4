"""The opening that suits each kind of start."""

from dataclasses import replace

import numpy as np

from fplab.model import confinement
from fplab.model.coefficients import Coefficients
from fplab.model.starts import Mixture, Samples, Start
from fplab.solver import shapes
from fplab.solver.opening import Opening, Setting
from fplab.solver.point_opening import blurred, from_points
from fplab.solver.shape_opening import from_shape
from fplab.solver.targets import Targets
from fplab.solver.warm_up import FINER

#: Up to this many blurred points are summed one by one.
_FEW_POINTS = 64


def opening(
    coefficients: Coefficients,
    start: Start,
    span: tuple[float, float],
    t_min: float,
    targets: Targets,
) -> Opening:
    confinement.check(start, coefficients.domain)
    setting = Setting(coefficients, span, t_min, targets)
    if isinstance(start, Mixture):
        return from_shape(setting, shapes.of_mixture(start, targets))
    if not isinstance(start, Samples):
        return from_shape(setting, shapes.of_density(start, targets))
    if not start.bandwidth:
        return from_points(setting, start.points)
    if len(start.points) <= _FEW_POINTS:
        mixture = Mixture(np.ones(len(start.points)), start.points, stds=start.bandwidth)
        return from_shape(setting, shapes.of_mixture(mixture, targets))
    ours, theirs = (from_shape(setting, blurred(start, targets, f)) for f in (FINER, FINER * 0.9))
    return replace(ours, shadow=theirs.shadow or theirs.on)
