"""Is fp.law right? Against the exact recursion on Gaussian data, and against ten million particles.

Takes about five minutes. Give "recursion" or "particles" to run one half.
"""

import sys
import time

import cases
import closed_forms

import fplab as fp

STEPS, ETAS = (5, 20, 100, 500, 2000), (1e-6, 1e-3, 0.05)
PARTICLES = 10_000_000
RUNS = (
    ("vp-mixture-1d", fp.PredictorCorrector(50, eta=1e-4)),
    ("vp-mixture-1d", fp.PredictorCorrector(5, eta=1e-6)),
    ("vp-mixture-1d", fp.ProbabilityFlow(10)),
    ("vp-mixture-1d", fp.PredictorCorrector(20, snr=0.16, predictor="ancestral", denoise=True)),
    ("ve-mixture-1d", fp.EulerMaruyama(50)),
    ("ou-mixture-1d", fp.PredictorCorrector(20, eta=1e-2)),
    ("sinh-warped-1d", fp.EulerMaruyama(30)),
    ("vp-ring-2d", fp.PredictorCorrector(25, eta=1e-3)),
    ("ve-ring-2d", fp.EulerMaruyama(30)),
    ("warped-2d", fp.PredictorCorrector(20, eta=1e-3)),
)


def recursion():
    print("d  steps    eta   moments  L1       .error")
    for dim, data in closed_forms.GAUSSIANS.items():
        truth, score = fp.solve(fp.vp(), data.start(), t=1), closed_forms.score(data)
        for steps in STEPS:
            for eta in ETAS:
                law = fp.law(truth, fp.PredictorCorrector(steps, eta=eta), score=score)
                moments, l1 = closed_forms.misses(law, closed_forms.exact_run(data, steps, eta))
                print(
                    f"{dim} {steps:6} {eta:7g}  {moments:.1e}  {l1:.1e}  {law.error:.1e}",
                    flush=True,
                )


def particles():
    print("p-value against the law, and against that of a tenth more steps, which must be rejected")
    for seed, (name, sampler) in enumerate(RUNS):
        truth = cases.CASES[name].solve()
        x = fp.sample(truth, sampler, PARTICLES, seed=seed)
        began = time.process_time()
        law = fp.law(truth, sampler)
        spent = time.process_time() - began
        found = fp.compare(x, law)
        control = fp.compare(x, fp.law(truth, sampler.with_steps(sampler.steps * 11 // 10 + 1)))
        print(
            f"{name:15} p {found.p_value:.2f}, control {control.p_value:.0e}, ks {found.ks:.1e} "
            f"(floor {found.ks_floor:.1e}), .error {law.error:.0e}, {spent:.1f} s  {sampler}",
            flush=True,
        )


if __name__ == "__main__":
    for half in (recursion, particles):
        if half.__name__ in (sys.argv[1:] or [half.__name__]):
            half()
