"""Do the samplers reverse SDEs whose score has no closed form?

A double well with multiplicative noise, where the reverse drift needs ∇·a, and a diffusion between
reflecting walls. A forward simulation checks each solution without its score.
Draws figures/no_closed_form_well.png and figures/no_closed_form_reflected.png.
"""

from reversal import draw, reversed_and_compared

import fplab as fp

N, STEPS, CUTOFF = 50_000, 1000, 0.002
SAMPLERS = {
    "Euler–Maruyama": fp.EulerMaruyama(STEPS),
    "predictor–corrector": fp.PredictorCorrector(STEPS // 2, eta=2e-5),
    "probability flow": fp.ProbabilityFlow(STEPS // 2),
}
PROBLEMS = {
    "well": (
        fp.SDE("x - x^3", "0.7*sqrt(1 + x^2)"),
        fp.Mixture([0.3, 0.7], [-1.2, 0.4], stds=[0.2, 0.25]),
        1.0,
    ),
    "reflected": (
        fp.SDE("2*cos(5*x)", "0.4 + 0.3*x", domain=fp.Interval(0, 1)),
        fp.Density("1.1 + cos(3*pi*x)", 0, 1),
        0.3,
    ),
}


def main():
    for name, (sde, start, t) in PROBLEMS.items():
        truth = fp.solve(sde, start, t)
        found = reversed_and_compared(name, truth, SAMPLERS, N, CUTOFF)
        forward = fp.compare(fp.simulate(sde, start, t, STEPS, N, seed=0), truth)
        print(f"    forward simulation: ks {forward.ks:.4f}, p {forward.p_value:.2g}")
        draw(found, f"no_closed_form_{name}")


if __name__ == "__main__":
    main()
