"""Reverse sampling of several problems, each with a control that must be rejected."""

from pathlib import Path

import fplab as fp

FIGURES = Path(__file__).parent.parent / "figures"


def reversed_and_compared(label, truth, samplers, n, cutoff):
    """Prints and gives each sampler's comparison, and the first one's on too weak a score."""
    largest = max((slab.mesh.shape for slab in truth.record.history.slabs), key=sum)
    grid = " × ".join(map(str, largest[-truth.dim :]))
    print(f"{label}: L1 error {truth.error.l1:.0e}, on at most {grid} points")
    runs = {name: (sampler, None) for name, sampler in samplers.items()}
    weak = lambda x, t: 0.9 * truth.extended_score(x, t)  # noqa: E731
    runs["control: score × 0.9"] = next(iter(samplers.values())), weak
    found = {}
    for name, (sampler, score) in runs.items():
        x = fp.sample(truth, sampler, n, cutoff=cutoff, seed=0, score=score)
        found[f"{label}, {name}"] = seen = fp.compare(x, truth)
        print(
            f"    {name:24} tv {seen.tv:.4f} (floor {seen.tv_floor:.4f})"
            f"  ks {seen.ks:.4f} (floor {seen.ks_floor:.4f})  p {seen.p_value:.2g}",
            flush=True,
        )
    return found


def draw(found, name):
    fp.plot(found).savefig(FIGURES / f"{name}.png", dpi=65)
