"""What `verify` finds."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

CORRECT, WRONG, INCONCLUSIVE = "correct", "wrong", "inconclusive"


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """A finding on a sampler. It is true only if the status is "correct".

    >>> bool(Verdict("inconclusive", "the budget ran out.", 1.0, 0.02, xr.Dataset()))
    False
    """

    #: "correct", "wrong" or "inconclusive".
    status: str
    reason: str
    #: The observed order of convergence; NaN if the sampler is wrong, or no error was seen to fall.
    order: float
    #: The smallest bias that would have been seen, as a Kolmogorov distance.
    resolution: float
    #: The measurements. It also holds the four findings above, so that a file of it is complete.
    data: xr.Dataset

    def __post_init__(self) -> None:
        data = self.data.assign(order=self.order, resolution=self.resolution)
        vars(self)["data"] = data.assign_attrs(status=self.status, reason=self.reason)

    @property
    def attrs(self) -> dict[Any, Any]:
        """What is needed to repeat it."""
        return self.data.attrs

    def __bool__(self) -> bool:
        return self.status == CORRECT

    def __repr__(self) -> str:
        return f"{self.status}: {self.reason}"
