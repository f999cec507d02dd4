import numba
import numpy as np
from scipy import special, stats

from fplab.particles import driver, origins
from fplab.particles.streams import Stream, next_bits, sequence, ziggurat


@numba.njit
def raw(saved, n):
    out, state = np.empty(n, np.uint64), (saved[0], saved[1], saved[2], saved[3])
    for i in range(n):
        out[i], state = next_bits(state)
    return out


def test_bits_are_numpys_sfc64():
    ours = raw(Stream(sequence(7, 1, 2)).state, 10_000)
    assert np.array_equal(ours, np.random.SFC64(sequence(7, 1, 2)).random_raw(10_000))
    assert not (ours == np.random.SFC64(sequence(7, 1, 3)).random_raw(10_000)).any()


def test_layers_have_equal_areas_up_to_the_peak():
    widths, heights = ziggurat()
    np.testing.assert_allclose(widths[1:-1] * np.diff(heights[1:]), widths[0] * heights[1], 1e-9)


def test_normals_are_normal_into_the_tails():
    stream, edges = Stream(sequence(0)), np.linspace(-4.7, 4.7, 95)
    counts = np.zeros(96)
    for _ in range(30):
        bins = ((stream.normals(10**6) + 4.8) * 10).clip(0, 95).astype(int)
        counts += np.bincount(bins, minlength=96)

    def p_value(width):
        shares = np.diff([0, *special.ndtr(edges / width), 1])
        return stats.chisquare(counts, shares * counts.sum()).pvalue

    assert p_value(1) > 1e-3
    assert p_value(1.002) < 1e-6
    beyond, expected = counts[:7].sum() + counts[-7:].sum(), 6e7 * special.ndtr(-4.1)
    assert abs(beyond - expected) < 4 * np.sqrt(expected)


def test_a_stream_goes_on_where_it_stopped():
    whole, parts = Stream(sequence(3)), Stream(sequence(3))
    pieces = [parts.normals(n) for n in (1, 0, 999, 4000)]
    assert np.array_equal(whole.normals(5000), np.concatenate(pieces))


def test_seeds_blocks_purposes_and_starts_share_no_stream():
    n, rows = 50_000, []
    for seed in (0, 1, 2):
        for purpose in (1, 2):
            rows += [b.stream.normals(n) for b in driver.split(np.zeros((n, 1)), seed, purpose)]
            rows.append(np.random.default_rng(origins.seed_for(seed, purpose)).normal(size=n))
        rows.append(np.random.default_rng(seed).normal(size=n))
    rows.append(np.roll(rows[0], 1))

    def worst(rows):
        return np.abs(np.triu(np.corrcoef(rows), 1)).max() * np.sqrt(n)

    assert worst(rows) < 4.5
    assert worst([*rows, Stream(sequence(0, 1, 1)).normals(n)]) > 100
