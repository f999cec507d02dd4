"""Does fp.verify give every sampler of the gallery the right verdict, and how often does it err?

The whole gallery is judged on each problem with seed 0. Further runs, 300 in all, are drawn from it
at random with fresh seeds; the 2D problem is drawn less often, as it takes four times as long.
Prints each verdict and the error rates, and draws figures/verdict_gallery.png and
figures/verdict_example.png. It takes about 20 minutes; `--runs 0` stops after the gallery.
"""

import argparse
import json
from pathlib import Path
from time import process_time

import gallery
import numpy as np
from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS

FIGURES = Path(__file__).parent.parent / "figures"
SHADES = {"correct": COLOURS[2], "wrong": COLOURS[1], "inconclusive": "0.6"}


def plan(runs):
    """(problem, entry, seed) for each run."""
    entries = {problem: gallery.entries(problem) for problem in reversed(gallery.PROBLEMS)}
    first = [(problem, entry, 0) for problem, rows in entries.items() for entry in rows]
    odds = np.array([0.2 if "2d" in problem else 1 for problem, _, _ in first])
    more = max(runs - len(first), 0)
    drawn = np.random.default_rng(0).choice(len(first), more, p=odds / odds.sum())
    return first + [(*first[k][:2], seed) for seed, k in enumerate(drawn, 1)]


def judged(problem, entry, seed):
    (name, run, right, word), began = entry, process_time()
    verdict = fp.verify(run, gallery.solved(problem), seed=seed)
    row = {"problem": problem, "name": name, "seed": seed, "right": right, "found": verdict.status}
    row |= {"named": word in verdict.reason, "seconds": process_time() - began}
    mark = "MISSED " * (verdict.status != right) or "UNNAMED " * (not row["named"])
    print(
        (f"{mark}{problem}, {name}, seed {seed}, {row['seconds']:.1f} s\n    {verdict}"), flush=True
    )
    return row


def rates(rows):
    for right in ("correct", "wrong"):
        found = [row["found"] for row in rows if row["right"] == right]
        counts = ", ".join(f"{found.count(status)} {status}" for status in SHADES)
        print(f"{len(found)} runs of samplers that are {right}: {counts}")
    broken = [row for row in rows if row["right"] == "wrong"]
    print(f"The reason names the fault in {sum(row['named'] for row in broken)} of {len(broken)}.")


def draw_gallery(rows):
    names, problems = [*gallery.RIGHT, *gallery.BROKEN], [*gallery.PROBLEMS]
    figure, ax = pyplot.subplots(figsize=(9, 10), layout="constrained")
    for row in (row for row in rows if row["seed"] == 0):
        place, missed = (
            (problems.index(row["problem"]), names.index(row["name"])),
            row["found"] != row["right"],
        )
        ax.barh(place[1], 0.96, 0.88, place[0] - 0.48, color=SHADES[row["found"]], alpha=0.45)
        text = f"{row['found']}, {row['seconds']:.1f} s" + " (missed)" * missed
        ax.text(*place, text, ha="center", va="center", size=8, weight="bold" if missed else None)
    ax.axhline(len(gallery.RIGHT) - 0.5, color="k", lw=1)
    ax.set_yticks(range(len(names)), names, size=9)
    ax.set_xticks(range(len(problems)), problems)
    ax.set(xlim=(-0.5, len(problems) - 0.5), ylim=(len(names) - 0.5, -0.5))
    ax.set_title("Verdict and CPU time: right samplers above the line, broken ones below", size=10)
    ax.xaxis.tick_top()
    figure.savefig(FIGURES / "verdict_gallery.png", dpi=80)


def draw_example():
    truth = gallery.solved("vp-mixture-1d")
    samplers = {
        "Euler–Maruyama": gallery.euler(),
        ("the same, with the score 5 % too large for t in (0.4, 0.5)"): gallery.between(
            0.4, 0.5, score=1.05
        ),
    }
    verdicts = {name: fp.verify(make(truth.sde), truth, seed=0) for name, make in samplers.items()}
    fp.plot(verdicts).savefig(FIGURES / "verdict_example.png", dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--log", type=Path, help="a file of results so far, which is continued")
    given = parser.parse_args()
    done = given.log.read_text().splitlines() if given.log and given.log.exists() else []
    rows = [json.loads(line) for line in done]
    known = {(row["problem"], row["name"], row["seed"]) for row in rows}
    for problem, entry, seed in plan(given.runs):
        if (problem, entry[0], seed) not in known:
            rows.append(judged(problem, entry, seed))
        if given.log:
            given.log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    rates(rows)
    draw_gallery(rows)
    draw_example()


if __name__ == "__main__":
    main()
