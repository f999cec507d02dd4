"""Plots show the numbers that they were given, and users' text stays text."""

from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.quiver import Quiver
from scipy import stats

import fplab as fp

NASTY = r"_<script>$\frac{$ & {{ 7*7 }}"


def draws(n, *scales):
    return np.random.default_rng(0).normal(0, scales, (n, len(scales)))


def drawn(result, **options):
    figure = fp.plot(result, **options)
    figure.canvas.draw()
    return figure


def test_a_comparison_shows_histogram_density_residual_and_noise(line):
    found = fp.compare(draws(5000, 2.2), line, 3)
    top, _, strip = drawn(found).axes
    bars, density = (patch.get_data().values for patch in top.patches)
    assert np.array_equal(bars, found.histogram) and np.array_equal(density, found.density)
    assert not np.allclose(bars, density)
    noise, residual = strip.patches
    assert np.array_equal(residual.get_data().values, found.residual)
    assert (strip.get_xlabel(), top.get_ylabel()) == ("x", "density")
    assert noise.get_facecolor()[:3] == (0.85,) * 3


def test_the_score_drawn_in_1d_is_the_true_one(line):
    (ax,) = [ax for ax in drawn(line).axes if ax.get_ylabel() == "score"]
    x, score = ax.lines[-1].get_data()
    assert np.nanmax(np.abs(score + x / 4)) < 1e-4 < np.nanmax(np.abs(score + x))


def test_arrows_point_uphill_whatever_the_units(plane):
    ax = pyplot.subplots()[1]
    assert drawn(plane.to_xarray([3]), ax=ax) is ax.figure
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("q", "v")
    (arrows,) = [part for part in ax.collections if isinstance(part, Quiver)]
    # The score is −(q/4, v/400), and the panel is ten times as tall in v as it is wide in q.
    turn = np.angle((arrows.U + 1j * arrows.V) / -(arrows.X / 4 + 1j * arrows.Y / 4000))
    assert np.abs(turn).max() < 0.02 and len(turn) > 50


def test_every_kind_of_result_is_drawn_together(line, plane):
    broken = draws(500, 2, 20)
    broken[:5] = np.nan
    results = {
        "plane": {"solution": plane, "comparison": fp.compare(broken, plane, 3)},
        "points": broken,
        NASTY: fp.simulate(line.sde, line.start, 1, 10, 100, seed=0, keep=[0, 0.5, 1]),
    }
    figure = drawn(results)
    labels = [part.get_suptitle() for part in figure.subfigs]
    assert labels == ["plane: solution", "plane: comparison", "points", NASTY]
    assert "5 not finite" in figure.subfigs[2].axes[0].get_title()


def test_comparisons_share_one_pair_of_axes(line):
    ax = pyplot.subplots()[1]
    drawn({label: fp.compare(draws(500, 2), line, 3) for label in ("a", NASTY)}, ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["true density", "a", NASTY]


@pytest.mark.parametrize(
    ("law", "scale"),
    [(stats.norm(), "linear"), (stats.t(1.5), "asinh"), (stats.gamma(0.3), "log")],
)
def test_the_scale_follows_the_tails(law, scale):
    assert drawn(law.rvs(5000, random_state=0)).axes[0].get_xscale() == scale


@pytest.mark.parametrize("thing", ["text", 3, {}, np.zeros((4, 3)), {"a": None}])
def test_what_cannot_be_drawn_is_refused(thing, tmp_path):
    with pytest.raises(fp.InputError):
        fp.plot(thing)
    with pytest.raises(fp.InputError):
        fp.report(thing, tmp_path / "page.html")
    assert not pyplot.get_fignums() and not list(tmp_path.iterdir())


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_stands_alone_and_keeps_text_as_text(line, tmp_path):
    found = fp.compare(draws(500, 2), line, 3).assign_attrs(note=NASTY)
    path = fp.report({NASTY: found}, tmp_path / "page.html", title=NASTY)
    page = Page(path.read_text("utf-8"))
    assert page.texts.count(NASTY) == 5 and f"{float(found.p_value):.2g}" in page.texts
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    assert "script" in dict(Page(NASTY).tags)
    (source,) = [attrs["src"] for _, attrs in page.tags if "src" in attrs]
    assert b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")


@pytest.mark.parametrize("turning", [0, 1])
def test_a_settled_flow_is_drawn_only_if_there_is_one(turning):
    truth = fp.stationary(fp.SDE(["-x - w*y", "w*x - y"], 1, params={"w": turning}))
    velocity = drawn(truth).axes[1]
    assert any(isinstance(part, Quiver) for part in velocity.collections) == bool(turning)


def test_walls_and_survival_are_drawn():
    truth = fp.solve(fp.SDE(0, 1, domain=fp.Interval(0, np.inf, "absorbing")), fp.Point(1), 1)
    axes = {ax.get_ylabel(): ax for ax in drawn(truth).axes}
    assert list(axes["density"].lines[-1].get_xdata()) == [0, 0]
    t, survival = axes["survival"].lines[0].get_data()
    assert np.abs(survival - (1 - 2 * stats.norm.sf(t**-0.5))).max() < 1e-5 < 1 - survival[-1]
