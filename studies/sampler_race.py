"""The three samplers under `vp`, at equal numbers of score evaluations, in either dimension."""

from pathlib import Path

import fplab as fp

FIGURES = Path(__file__).parent.parent / "figures"
STEPS = (16, 32, 64, 128, 256, 512)
#: Particles are drawn in full at this many evaluations.
SHOWN = 128


def race(name, start, eta, n):
    truth = fp.solve(fp.vp(), start, t=1)
    samplers = {
        "predictor–corrector": fp.PredictorCorrector(SHOWN // 2, eta=eta),
        "Euler–Maruyama": fp.EulerMaruyama(SHOWN),
        "probability flow (Heun)": fp.ProbabilityFlow(SHOWN // 2),
    }
    shown = {
        f"{label}, {SHOWN} evaluations": fp.compare(fp.sample(truth, sampler, n, seed=SHOWN), truth)
        for label, sampler in samplers.items()
    }
    fp.plot(shown).savefig(FIGURES / f"{name}.png", dpi=75)
    found = fp.convergence(truth, samplers, STEPS)
    print(found.error.to_pandas().round(5))
    fp.plot(found).savefig(FIGURES / f"{name}_convergence.png", dpi=80)
    return truth
