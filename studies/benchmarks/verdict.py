"""How long does a verdict on a NumPy sampler take?

The targets are 15 s in 1D and 60 s in 2D, and 2 s for a plainly broken sampler. Each verdict is the
first on its solution, after compilation. The time includes the sampler's own.
"""

import sys
from pathlib import Path
from time import perf_counter, process_time

sys.path.insert(0, str(Path(__file__).parents[1]))

import gallery

import fplab as fp

PLAIN = ("score's sign", "h for √h", "clipped at the end")
SAMPLERS = ("flow, Heun", "Euler–Maruyama", "skewed noise", "score × 1.02", *PLAIN)


def main():
    print(f"{'problem':16}{'sampler':22}{'verdict':14}{'wall':>8}{'CPU':>8}{'target':>8}")
    for problem in ("vp-mixture-1d", "double-well-1d", "warped-2d"):
        runs = {name: run for name, run, _, _ in gallery.entries(problem)}
        fp.verify(runs[PLAIN[0]], gallery.solved(problem), seed=0)
        for name in SAMPLERS:
            truth = gallery.PROBLEMS[problem]()
            began = perf_counter(), process_time()
            verdict = fp.verify(runs[name], truth, seed=0)
            wall, cpu = perf_counter() - began[0], process_time() - began[1]
            target = 2 if name in PLAIN else (15, 60)[truth.dim - 1]
            row = f"{problem:16}{name:22}{verdict.status:14}{wall:8.1f}{cpu:8.1f}{target:8}"
            print(row + "  missed" * (wall > target), flush=True)


if __name__ == "__main__":
    main()
