"""fplab: ground truth for SDEs and diffusion samplers in one and two dimensions.

Names load when they are first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

from fplab.version import __version__ as __version__

_HOMES = {
    "base.errors": "Diverged InputError Unresolved",
    "model.catalogue": "cld ddpm edm rectified_flow sub_vp ve vp",
    "model.domain": "Interval",
    "model.sde": "SDE",
    "model.starts": "Density Gaussian Mixture Point Samples Uniform",
    "solver.backward": "backward",
    "solver.kernel": "reverse_kernel",
    "solver.mesh": "Grid",
    "solver.modes": "spectrum",
    "solver.solution": "Solution",
    "solver.solve": "solve",
    "solver.stationary": "stationary",
    "solver.storage": "load",
    "particles.flow": "flow flow_jacobian",
    "particles.langevin": "langevin",
    "particles.samplers": "EulerMaruyama PredictorCorrector ProbabilityFlow",
    "particles.sample": "sample",
    "particles.simulate": "simulate",
    "checks.verify": "verify",
    "checks.verdict": "Verdict",
    "checks.diagnose": "Diagnosis diagnose",
    "checks.networks": "as_model as_score",
    "checks.compare": "compare",
    "checks.blocks": "compare_blocks",
    "checks.law": "Law law",
    "checks.budget": "budget",
    "checks.convergence": "convergence",
    "checks.identities": "identities",
    "lab.plot": "plot",
    "lab.report": "report",
    "lab.sweep": "sweep",
    "checks.audit": "audit",
    "integrations.diffusers": "verify_scheduler",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("fplab.testing")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'fplab' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fplab.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
