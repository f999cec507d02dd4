"""How close do the three samplers come to a 1D mixture, for equal numbers of score evaluations?

Draws figures/samplers_1d.png, figures/samplers_1d_convergence.png and figures/budget.png.
"""

import cases
from sampler_race import FIGURES, race

import fplab as fp

if __name__ == "__main__":
    truth = race("samplers_1d", cases.NARROW.start(), eta=5e-5, n=400_000)
    flawed = {"score": lambda x, t: 0.98 * truth.extended_score(x, t), "start": "prior"}
    found = fp.budget(truth, fp.PredictorCorrector(200, eta=1e-4), **flawed)
    fp.plot(found).savefig(FIGURES / "budget.png", dpi=80)
