"""How close do the three samplers come to a 1D mixture, for equal numbers of score evaluations?

Draws figures/samplers_1d.png and figures/samplers_1d_convergence.png.
"""

import cases
from sampler_race import race

if __name__ == "__main__":
    race("samplers_1d", cases.NARROW.start(), eta=5e-5, n=400_000)
