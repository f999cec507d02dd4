import cases
import numpy as np
import pytest


@pytest.mark.parametrize("name", ["vp-mixture-1d", "vp-ring-2d", "rotating-ou-2d"])
def test_the_samplers_table_gives_the_exact_score(solved, name):
    for t in cases.CASES[name].times:
        law, field = cases.CASES[name].law(t), solved(name).score_field(t)
        x = law.sample(1001, np.random.default_rng(0))
        (s, strays), exact = field(x.T), law.score(x)
        assert not strays
        assert np.linalg.norm(s.T - exact) < 1e-4 * np.linalg.norm(exact)
        assert np.linalg.norm(field(x.T + 1e-3)[0].T - exact) > 1e-4 * np.linalg.norm(exact)


def test_a_point_beyond_either_axis_strays_and_is_led_back(solved):
    y = np.array([[0, 50, 0, -50, np.inf, np.nan], [0, 0, 50, -50, 0, 0]])
    s, strays = solved("vp-ring-2d").score_field(1.0)(y)
    assert strays == 5
    np.testing.assert_allclose(s[:, :4], -y[:, :4], atol=0.5)
