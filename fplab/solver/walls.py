"""How the coefficients behave at a wall, and so how the mesh has to meet it."""

from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import Unresolved
from fplab.model.coefficients import Coefficients
from fplab.model.domain import ABSORBING, REFLECTING
from fplab.solver.axis import BLUNT, KINK, PLAIN, SINGULAR
from fplab.solver.needs import Pin, narrowest
from fplab.solver.targets import NARROW, Targets

#: A density that vanishes like this power of the distance never reaches the wall.
_STEEP = 12.0
#: The widest cluster, in cells, at a wall whose stiffness explicit steps have to bear.
_BLUNT = 0.18
#: In 2D, where each cell counts, a singular wall's long cluster is thinned by this factor.
_SPARSER = 0.62
#: At a reflecting wall with correlated noise, the factors on its cluster's width and strength.
_OBLIQUE = 0.05, 1.45


@dataclass(frozen=True)
class Wall:
    position: float
    #: What the mesh does there. A wall that the process cannot reach absorbs nothing.
    kind: str
    #: The coefficients mirror smoothly, so that no cluster is needed.
    mirrors: bool = False
    #: The noise across the wall is correlated with that along it.
    oblique: bool = False
    #: The distance over which the drift across the wall overcomes the noise.
    layer: float = np.inf
    #: It is 2D and time may enter, so that slabs may have to be stepped explicitly.
    restless: bool = False
    #: At a singular wall, the error of stopping a distance d short of it goes as d^power.
    power: float | None = None
    #: The density grows towards the wall as the distance to minus this power.
    swell: float = 0.0
    #: The density falls to nothing before the wall, and the mesh ends where it does.
    remote: bool = False
    #: Why no mesh can meet this wall.
    trouble: str = ""

    def pin(self, cell: float, targets: Targets, dim: int) -> Pin:
        """The wall's cluster, given the size of a cell near it."""
        if self.trouble:
            raise Unresolved(self.trouble)
        if self.power is None:
            absorbs = self.kind == ABSORBING
            share = targets.wall_share(dim, absorbs, _BLUNT if self.restless else NARROW)
            # A mixed term in the flux makes the error first order, and carries it out of the core.
            narrower, stronger = _OBLIQUE if self.oblique and not absorbs else (1, 1)
            kind = PLAIN if absorbs else KINK if narrower * share <= NARROW else BLUNT
            width = min(cell, self.layer) * share * narrower
            return Pin(self.position, width, kind, stronger * targets.strength)
        share = min((0.15 * targets.tol * targets.care) ** (1 / self.power), 1e-2)
        if dim == 1 and self.kind == REFLECTING:  # the core should lie below the trusted densities
            share = min(share, max(0.01 * targets.depth ** (1 / max(self.power - 1, 0.5)), 1e-10))
        width = max(cell * share, narrowest(self.position))
        return Pin(
            self.position,
            width,
            SINGULAR,
            targets.strength * _SPARSER ** (dim - 1),
            self.swell,
            3 * cell,
        )


def examine(
    coefficients: Coefficients, axis: int, side: int, across: Array, t: float, reach: float
) -> Wall:
    """Look at one wall from within `reach` of it, at the places `across` along it."""
    interval, dim = coefficients.domain[axis], coefficients.dim
    position, kind = (interval.lower, interval.upper)[side], interval.ends[side]
    inward = 1 - 2 * side
    nearest = max(1e-13 * reach, 1e-13 * abs(position))
    x = position + inward * np.array([nearest, 100 * nearest, 1e-4 * reach])
    distance = np.abs(x - position)[:, None]
    points = [x[:, None]] if dim == 1 else [x[:, None], across[None, :]][:: 1 - 2 * axis]
    values = coefficients.sampled(points, t)
    b, a = inward * values[axis], values[dim + axis]
    name = f"The wall at {'xy'[axis]} = {position:g}"
    if not a.any():
        return Wall(
            position,
            kind,
            trouble=f"{name} is reached, but no noise acts across it, so the density "
            "there is not smooth. Add noise along that axis, or move the wall away.",
        )
    with np.errstate(all="ignore"):
        alpha = np.nan_to_num(np.log(a[1] / a[0]) / np.log(distance[1] / distance[0]), posinf=9)
        pull = np.nan_to_num(2 * b[0] * distance[0] / a[0])
    alpha, pull = alpha[a[2] > 0], pull[a[2] > 0]
    if (
        np.abs(alpha).max() < 1e-2
        and (np.abs(b[0]) <= 1.2 * np.abs(b[1]) + 1e-9 * np.abs(b[2])).all()
    ):
        layer = 0.5 / max(np.max(np.abs(b[0]) / np.maximum(a[0], 1e-6 * a.max())), 1e-300)
        restless = dim == 2 and coefficients.may_use_time
        odd = [axis, 4][:dim]
        even = [k for k in range(len(values)) if k not in odd]
        mirrors = (np.abs(values[odd, 0]) <= 1e-4 * np.abs(values[odd, 2])).all()
        slopes = np.abs(values[even, 2] - values[even, 0]).max(axis=1)
        mirrors &= (slopes <= 1e-6 * np.abs(values[even, 0]).max(axis=1)).all()
        return Wall(position, kind, bool(mirrors), bool(values[4:, 0].any()), layer, restless)
    # With a ~ d^α, mass gathers as d^(pull + 1 − α), and the wall is hit as d^(1 − pull).
    gathering, hitting = float((pull + 1 - alpha).min()), float((1 - pull).max())
    if gathering > _STEEP or (alpha.min() > 1.99 and gathering < 0.05):
        return Wall(position, REFLECTING, remote=True)
    if kind == ABSORBING and hitting > 1e-6 and alpha.max() < 1.99:
        return Wall(
            position,
            kind,
            power=min(hitting, 2 - float(alpha.max())),
            swell=max(float(alpha.max()) - 1, 0),
        )
    if gathering < 1e-2:
        return Wall(
            position,
            kind,
            trouble=f"{name} traps the process, so the law has an atom there and no density. "
            'Use walls="absorbing", whose exit probability is that atom.',
        )
    return Wall(position, REFLECTING, power=gathering, swell=max(1 - gathering, 0))
