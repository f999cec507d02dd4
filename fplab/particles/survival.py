"""Reversal where walls absorb: only the paths that survive can be followed back."""

from collections.abc import Mapping
from typing import Any

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.solver.solution import Solution

#: If walls absorb less than this share, conditioning on survival changes no law by more than it.
NEGLIGIBLE = 1e-5


def condition(truth: Solution, times: Array) -> dict[str, float]:
    """What a reverse run over the falling `times` records; nothing if no wall absorbs."""
    if not truth.exit_walls:
        return {}
    late, early = truth.mass(times[[0, -1]])
    share = max(1 - late / early, 0.0) if early > 0 else 1.0
    return {"survival_until": float(times[0]), "absorbed": float(share)}


def check_comparable(attrs: Mapping[Any, Any], t: float) -> None:
    """Refuse particles at time t whose law is conditioned on a later survival."""
    until, share = attrs.get("survival_until", t), attrs.get("absorbed", 0)
    if share > NEGLIGIBLE and t < until:
        raise InputError(
            f"A reverse run gives X at t = {t:g} given survival until t = {until:g}, but the "
            f"density there is given survival until t = {t:g} only. Walls absorb "
            f"{100 * share:.3g} % of the mass during the run, so a comparison would reject a "
            "correct sampler. Compare the particles with the survivors of "
            f"fp.simulate(..., keep=[{t:g}, {until:g}]); in a study file, use [simulate] or [exit] "
            "in place of [[sampler]]."
        )
