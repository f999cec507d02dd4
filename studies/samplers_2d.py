"""How close do the three samplers come to a ring of modes, for equal numbers of score evaluations?

Draws figures/samplers_2d.png and figures/samplers_2d_convergence.png.
"""

import cases
from sampler_race import race

if __name__ == "__main__":
    race("samplers_2d", cases.ring().start(), eta=1e-3, n=100_000)
