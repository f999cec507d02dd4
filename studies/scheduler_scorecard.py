"""Which diffusers schedulers sample the right law, and where does their error come from?

Needs the `diffusers` extra. Prints a table and draws figures/scheduler_scorecard.png.
"""

from pathlib import Path
from time import process_time

import diffusers as d
import numpy as np
from matplotlib import pyplot

import fplab as fp
from fplab.lab.drawing.style import COLOURS, NOISE

FIGURES = Path(__file__).parent.parent / "figures"
STEPS = [50, 250]
SCHEDULERS = {
    "DDPM": d.DDPMScheduler(),
    "DDIM": d.DDIMScheduler(),
    "DDPM, unclipped": d.DDPMScheduler(clip_sample=False),
    "DDIM, unclipped": d.DDIMScheduler(clip_sample=False),
    "DDIM, unclipped, trailing": d.DDIMScheduler(clip_sample=False, timestep_spacing="trailing"),
    "PNDM": d.PNDMScheduler(),
    "PNDM, trailing": d.PNDMScheduler(timestep_spacing="trailing"),
    "Euler": d.EulerDiscreteScheduler(),
    "Euler, Karras": d.EulerDiscreteScheduler(use_karras_sigmas=True),
    "Euler, log-linear": d.EulerDiscreteScheduler(interpolation_type="log_linear"),
    "Euler ancestral": d.EulerAncestralDiscreteScheduler(),
    "Heun": d.HeunDiscreteScheduler(),
    "KDPM2": d.KDPM2DiscreteScheduler(),
    "DPM-Solver multistep": d.DPMSolverMultistepScheduler(),
    "DPM-Solver multistep, Karras": d.DPMSolverMultistepScheduler(use_karras_sigmas=True),
    "UniPC": d.UniPCMultistepScheduler(),
    "DEIS": d.DEISMultistepScheduler(),
    "EDM Euler": d.EDMEulerScheduler(),
    "EDM DPM-Solver": d.EDMDPMSolverMultistepScheduler(),
    "Flow-match Euler": d.FlowMatchEulerDiscreteScheduler(),
    "Flow-match Euler, stochastic": d.FlowMatchEulerDiscreteScheduler(stochastic_sampling=True),
    "Flow-match Heun": d.FlowMatchHeunDiscreteScheduler(),
    "Score SDE VE": d.ScoreSdeVeScheduler(),
}
SOURCES = {"total": "output from the data", "own": "own error", "last_level": "last noise level"}


def draw(verdicts):
    figure, axes = pyplot.subplots(1, 2, figsize=(10.5, 6.5), sharey=True, layout="constrained")
    rows = np.arange(len(verdicts))
    for ax, count in zip(axes, STEPS, strict=True):
        found = [verdict.data.sel(count=count) for verdict in verdicts.values()]
        ax.axvspan(1e-3, float(found[0]["floor"]), color=NOISE, label="noise floor")
        for (name, label), colour, marker in zip(SOURCES.items(), COLOURS, "ox|", strict=False):
            ax.plot([one[name] for one in found], rows, marker, color=colour, mew=1.5, label=label)
        ax.set(xscale="log", xlim=(1e-3, 0.3), xlabel="Kolmogorov distance", title=f"{count} steps")
        ax.grid(axis="y", color="0.93")
    axes[0].set_yticks(rows, [f"{name}: {verdict.status}" for name, verdict in verdicts.items()])
    axes[0].invert_yaxis()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(FIGURES / "scheduler_scorecard.png", dpi=80)


if __name__ == "__main__":
    verdicts, counts = {}, [*STEPS, 501, 1000]
    print("| Scheduler | Verdict |", *(f"{count} |" for count in counts), "Last level | CPU s |")
    for name, scheduler in SCHEDULERS.items():
        began = process_time()
        verdicts[name] = verdict = fp.verify_scheduler(scheduler, steps=STEPS, seed=0)
        totals = (f"{total:.2g} |" for total in verdict.data["total"].sel(count=counts).values)
        last = f"{verdict.data['last_level'].sel(count=250):.2g} | {process_time() - began:.0f} |"
        print(f"| {name} | {verdict.status} |", *totals, last, flush=True)
    draw(verdicts)
