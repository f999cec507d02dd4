"""What `tol` asks of each part of the method."""

from dataclasses import dataclass

from fplab.solver.stencils import ORDER

#: The density is trusted down to this multiple of tol, relative to its peak.
DEPTH = 1e-4


@dataclass(frozen=True)
class Targets:
    """These only steer. The shadow solution decides, and `care` shrinks if it objects."""

    tol: float
    order: int = ORDER
    care: float = 1.0

    @property
    def depth(self) -> float:
        return DEPTH * self.tol

    @property
    def bulk(self) -> float:
        """The local error in a cell's mass, relative to the heaviest cell."""
        return 1e-2 * self.tol * self.care

    @property
    def tail(self) -> float:
        """The local error relative to the density there. It sets the cost of most problems."""
        return 1e-3 * self.care

    @property
    def edge(self) -> float:
        """The density at an open end of the grid, relative to the lowest trusted one."""
        return 1e-3 * self.care**0.5

    @property
    def coefficients(self) -> float:
        """The error of the coefficients' series in time, in cells per slab."""
        return max(1e-3 * self.tol * self.care, 1e-12)
