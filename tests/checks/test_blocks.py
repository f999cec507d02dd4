"""Particles that are counted a block at a time give the comparison of them all."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import fplab as fp
from fplab.checks.blocks import BLOCK


@pytest.fixture(scope="module")
def truth():
    """N(0, 4) at t = 3."""
    return fp.solve(fp.SDE(0, 1), fp.Gaussian(0, std=1), t=3)


def test_the_blocks_add_up_to_one_comparison(truth):
    made = []

    def make(size, seed):
        made.append(np.random.default_rng(seed).normal(scale=2, size=size))
        return made[-1]

    found = fp.compare_blocks(make, truth, 2 * BLOCK + 5, t=3, seed=1)
    assert [len(block) for block in made] == [BLOCK, BLOCK, 5]
    assert found.equals(fp.compare(np.concatenate(made), truth, t=3))
    assert found.p_value > 1e-3
    wide = fp.compare_blocks(lambda *given: 1.004 * make(*given), truth, 2 * BLOCK, t=3, seed=1)
    assert wide.p_value < 1e-6


def test_a_sampler_gives_the_same_bits_in_other_processes(truth):
    given = fp.EulerMaruyama(2), truth, BLOCK + 1000
    found = fp.compare_blocks(*given, t=1, seed=0)
    with ProcessPoolExecutor(2) as executor:
        assert fp.compare_blocks(*given, t=1, seed=0, executor=executor).identical(found)
    assert (found.time, found.n) == (1, BLOCK + 1000)
    assert not found.equals(fp.compare_blocks(*given, t=1, seed=1))


def test_a_function_that_ignores_its_seed_is_refused(truth):
    with pytest.raises(fp.InputError, match="other points for another seed"):
        fp.compare_blocks(lambda size, seed: truth.sample(size, 3, 0), truth, 2 * BLOCK, t=3)


def test_seeds_that_differ_in_their_high_bits_alone_differ(truth):
    seen = []

    def make(size, seed):
        seen.append(seed)
        return truth.sample(size, truth.t1, seed=seed)

    for seed in 5, 5 + 2**32:
        fp.compare_blocks(make, truth, 100, t=truth.t1, seed=seed)
    assert seen[0] == 5 != seen[1] < 2**32
