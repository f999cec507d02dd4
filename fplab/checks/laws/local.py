"""Rules on a line that crowd in on the places where a move jumps, kinks or is steep."""

import numpy as np

from fplab.base.arguments import Array
from fplab.checks.laws import shapes
from fplab.checks.laws.clouds import Cloud, Mover
from fplab.checks.laws.shapes import ORDER, Rules, Shape

#: The waves, in radians a cell, on which a panel's two rules are compared.
_WAVES = np.array([0.37, 0.9, 1.6, 2.5])
#: The parts that a panel is cut into, and how often. More parts take fewer calls of the score.
_PARTS, _ROUNDS = 6, 16


def cloud(
    source: Shape, edges: Array, move: Mover, cell: float, allowed: float, faint: float, most: float
) -> Cloud:
    """One whose rules differ by about `allowed` on a lattice of such cells, if `most` points do."""
    shares, weights = (np.concatenate(part) for part in zip(*shapes.checked_pair(), strict=True))
    signs = np.where(np.arange(len(shares)) < ORDER, 1, -1)
    low, width = edges[:-1], np.diff(edges)
    # For each panel and node: the point, its mass, its mean and its variance.
    table, spans, doubts = np.empty((4, 0, len(shares))), np.empty((2, 0)), np.empty(0)
    for done in range(1, _ROUNDS + 1):
        y = low[:, None] + width[:, None] * shares
        masses = source.density(y.reshape(-1, 1)).reshape(y.shape) * width[:, None] * weights
        heavy = np.abs(masses).sum(axis=1) > (faint / len(edges) if done == 1 else 0)
        y, masses = y[heavy], masses[heavy]
        means, covariances = move(y.reshape(1, -1))
        variances = np.broadcast_to(covariances[0], y.size).reshape(y.shape)
        new = np.array([y, masses, means.reshape(y.shape), variances])
        k = _WAVES[:, None, None] / cell
        waves = np.exp(1j * k * (new[2] - new[2, :, :1]) - k**2 * variances / 2)
        doubts = np.append(doubts, np.abs((waves * masses) @ signs).max(axis=0))
        table, spans = np.hstack([table, new]), np.hstack([spans, [low[heavy], width[heavy]]])
        order, cut = doubts.argsort(), np.zeros(len(doubts), bool)
        cut[order[doubts[order].cumsum() > allowed / 2]] = True
        points = (len(cut) + _PARTS * cut.sum()) * len(shares)
        if doubts.sum() <= allowed or points > most or done == _ROUNDS:
            break
        width = np.repeat(spans[1, cut] / _PARTS, _PARTS)
        low = np.repeat(spans[0, cut], _PARTS) + width * np.tile(np.arange(_PARTS), cut.sum())
        table, spans, doubts = table[:, ~cut], spans[:, ~cut], doubts[~cut]
    y, masses, means, variances = np.hstack(
        [part.reshape(4, -1) for part in (table[..., :ORDER], table[..., ORDER:])]
    )
    variances = variances if np.ptp(variances) else variances[:1]
    split = ORDER * len(doubts)
    rules = Rules(y[None], masses, split, abs(float(masses.sum()) / 2 - 1))
    return Cloud(rules, means[None], np.array([variances, variances, 0 * variances]))
