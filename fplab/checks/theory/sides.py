"""What a statement comes to in numbers: two sides, or means that should be zero."""

from typing import Any, NamedTuple

import numpy as np

from fplab.base.arguments import Array

#: The fine steps of a run are this many times shorter than the coarse ones.
REFINED = 4
#: No statistic is taken to spread by less than this share of its natural size. Without noise its
#: whole spread would be the error of the steps.
_LEAST_SPREAD = 0.05


class Sides(NamedTuple):
    """Arrays that should be equal, and the size of the terms that they are made of."""

    left: Array
    right: Array
    size: Any = 1.0

    def miss(self, lost: float) -> float:
        """The root mean square of the difference; infinite if more than a share `lost` is NaN."""
        return _rms((self.left - self.right) / self.size, lost)

    def gap(self, other: "Sides") -> float:
        """How far the two sides are from those of another solution."""
        apart = np.abs(self.left - other.left) + np.abs(self.right - other.right)
        return _rms(apart / self.size, 0.999)


def _rms(values: Array, lost: float) -> float:
    known = values[~np.isnan(values)]
    return float(np.sqrt(np.mean(known**2))) if len(known) > (1 - lost) * values.size else np.inf


def standard_errors(runs: list[Array], size: float = 1.0) -> Array:
    """How far each row's mean is from zero, for values (statistic, particle) of natural `size`.

    Given a fine run and a coarse one, the means are extrapolated to steps of length zero.
    """
    weights = [1.0] if len(runs) == 1 else [REFINED / (REFINED - 1), -1 / (REFINED - 1)]
    mean = sum(w * run.mean(axis=1) for w, run in zip(weights, runs, strict=True))
    variance = sum(
        w**2 * np.maximum(run.var(axis=1), (_LEAST_SPREAD * size) ** 2) / run.shape[1]
        for w, run in zip(weights, runs, strict=True)
    )
    return np.asarray(mean / np.sqrt(variance))
