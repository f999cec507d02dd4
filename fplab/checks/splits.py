"""Counts in 2^k leaves as independent normal numbers, one for each split of a binary tree.

Given the count at a node, its split is binomial and independent of all that lies above. So the
normal scores of the splits are independent and standard, for any number of particles. With many
particles they are the Haar coefficients of the histogram's error. Splits are listed from the root.
"""

import numpy as np

from fplab.base.arguments import Array
from fplab.checks import binomial


def halves(leaves: Array) -> tuple[Array, Array]:
    """The sums to the left and to the right of every split, along the last axis."""
    levels = [leaves]
    while levels[0].shape[-1] > 2:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    nodes = np.concatenate(levels, axis=-1)
    return nodes[..., ::2], nodes[..., 1::2]


def information(masses: Array) -> Array:
    """The variance that one particle gives to each split."""
    left, right = halves(masses)
    return left * right / (left + right)


def direction(masses: Array, integrals: Array) -> Array:
    """The weights on the scores that estimate the mean of f, from ∫ f p over each leaf."""
    (left, right), (f_left, f_right) = halves(masses), halves(integrals)
    return (f_left / left - f_right / right) * np.sqrt(information(masses))


def scores(counts: Array, masses: Array, rng: np.random.Generator) -> Array:
    (left, right), (left_mass, right_mass) = halves(counts), halves(masses)
    z, used = rng.standard_normal(len(left)), left + right > 0
    z[used] = binomial.normal_score(
        left[used], right[used], left_mass[used], right_mass[used], rng.random(used.sum())
    )
    return z
