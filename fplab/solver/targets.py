"""What `tol` asks of each part of the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fplab.base.lazy import lazy
from fplab.solver.stencils import ORDER

#: The density is trusted down to this multiple of tol, relative to its peak.
DEPTH = 1e-4
#: Up to this width of a kink's cluster, in cells, the score can be mended right up to the kink.
NARROW = 0.01


@dataclass(frozen=True)
class Targets:
    """These only steer. The shadow solution decides, and `care` shrinks if it objects."""

    tol: float
    order: int = ORDER
    care: float = 1.0
    #: A further factor on the depth, for valleys and modes that reach below the trusted densities.
    deeper: float = 1.0

    @lazy
    def depth(self) -> float:
        return DEPTH * self.tol * self.deeper

    @lazy
    def bulk(self) -> float:
        """The local error in a cell's mass, relative to the heaviest cell."""
        return 1e-2 * self.tol * self.care

    @lazy
    def tail(self) -> float:
        """The local error relative to the density there. It sets the cost of most problems."""
        return 4e-4 * self.care * min(max(self.tol / 1e-6, 1) ** 0.2, 3)

    @lazy
    def edge(self) -> float:
        """The density at an open end of the grid, relative to the lowest trusted one."""
        return 1e-3 * self.care**0.5

    @lazy
    def coefficients(self) -> float:
        """The error of the coefficients' series in time, in cells per slab."""
        return max(1e-3 * self.tol * self.care, 1e-12)

    def floor(self, level: float, mass: float, sizes: Any) -> Any:
        """The least mass that is trusted in cells of these sizes. In a heavy tail they are vast."""
        return np.minimum(self.depth * level * sizes, 0.1 * self.tol * mass)

    def sigmas(self, height: Any) -> Any:
        """How far out a Gaussian matters, if the bulk's level is `height` times its peak."""
        return np.sqrt(-2 * np.log(np.minimum(self.depth * self.edge * height, 1e-3)))

    @lazy
    def per_sigma(self) -> float:
        """The cells to a standard deviation that a Gaussian needs."""
        return max(3.5 * (1e-8 / self.bulk) ** (1 / 18), 2.7) * 2.0 ** (ORDER / self.order - 1)

    def wall_share(self, dim: int, absorbs: bool, most: float = NARROW) -> float:
        """The width of the cluster at a wall or a kink, in cells. The error goes as its square.
        In 1D a narrower one costs little, and keeps the score right up to the wall."""
        factor = 22 if absorbs else 7.5 if dim == 2 else 0.1
        return min(factor * (self.tol * self.care) ** 0.5, max(most, 0.1 * absorbs))

    @lazy
    def overshoot(self) -> float:
        """The e-folds by which a series for the exponential may amplify its rounding."""
        return min(max(5 + 0.5 * float(np.log(self.bulk / 1e-8)), 1.5), 12)

    @lazy
    def strength(self) -> float:
        """A pin's cells to each factor e in the distance. Fewer make the map itself too rough."""
        return 3.6 * (1e-8 / self.bulk) ** (1 / 24) if self.bulk < 1e-8 else 3.6

    @lazy
    def jump_share(self) -> float:
        """The same at a jump, where the error goes as the width itself."""
        return min(max(0.4 * self.tol * self.care**0.7, 1e-11), 1e-5)
