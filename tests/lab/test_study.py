"""Study files give the objects that they state, or a refusal that names the cause."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp
from fplab.lab.study import read

SDE, START = 'kind = "vp"', 'kind = "point"\nx = 1'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"

    def parsed(top="t = 1", sde=SDE, start=START, rest="", encoding="utf-8"):
        path.write_text(f"{top}\n[sde]\n{sde}\n[start]\n{start}\n{rest}", encoding)
        return read(path)

    return parsed


@pytest.mark.parametrize(
    ("table", "mean", "variance"),
    [
        ('kind = "Gaussian"\nmean = 2\nstd = 3', 2, 9),
        ('kind = "MIXTURE"\nweights = [1, 3]\nmeans = [-1, 1]\nstds = 0.5', 0.5, 1),
        ('kind = "point"\nx = 4', 4, 0),
        ('kind = "uniform"\nlower = 0\nupper = 6', 3, 3),
        ('kind = "density"\nf = "x"\nlower = 0\nupper = 3', 2, 0.5),
        ('kind = "samples"\npoints = [1, 3]\nbandwidth = 1', 2, 2),
        ('kind = "scipy"\nname = "gamma"\nparams = { a = 3, scale = 2 }', 6, 12),
    ],
)
def test_every_kind_of_start(study, table, mean, variance):
    x = study(start=table).start.sample(10_000, seed=0)
    assert abs(x.mean() - mean) <= 4 * np.sqrt(variance / len(x)) < 0.2
    assert abs(x.var() - variance) <= 4 * np.std((x - mean) ** 2) / np.sqrt(len(x))


def test_settings_samplers_and_extras(study):
    found = study(
        "t = [0.5, 2]\ntol = 1e-4\nt_min = 0.6\nn = 1e3\nseed = 7\ncutoff = 0.7",
        'kind = "Sub-VP"\nbeta_max = 10',
        rest="""
            [[sampler]]
            kind = "EulerMaruyama"
            steps = 10
            [[sampler]]
            kind = "euler_maruyama"
            steps = 20
            start = { kind = "gaussian", mean = 0, std = 1 }
            [simulate]
            steps = 30
            [spectrum]
            k = 3
            [stationary]
        """,
        encoding="utf-8-sig",
    )
    assert repr(found.sde) == repr(fp.sub_vp(beta_max=10))
    assert (found.span, found.n, found.seed, found.cutoff) == ((0.5, 2), 1000, 7, 0.7)
    assert found.accuracy == {"tol": 1e-4, "t_min": 0.6}
    assert found.samplers["euler-maruyama-1"] == (fp.EulerMaruyama(10), None)
    assert isinstance(found.samplers["euler-maruyama-2"][1], fp.Gaussian)
    assert (found.simulate, found.spectrum, found.stationary, found.exit) == (30, 3, True, False)


def test_domains(study):
    line = study(sde='drift = 0\nnoise = 1\ndomain = { lower = 0, walls = "Absorbing" }')
    assert line.sde.domain == (fp.Interval(0, np.inf, "absorbing"),)
    plane = study(
        sde='drift = ["y", 0]\nnoise = 1\ndomain = [{ lower = 0, upper = 2 }, {}]',
        start='kind = "point"\nx = [1, 1]',
    )
    assert plane.sde.domain == (fp.Interval(0, 2), fp.Interval())


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"top": "t = 1\nsed = 3"}, "Did you mean 'seed'"),
        ({"top": "T = 1"}, "Did you mean 't'"),
        ({"top": ""}, "t is missing"),
        ({"top": 't = "1"'}, "valid number"),
        ({"top": "t = true"}, "valid number"),
        ({"top": "t = nan"}, "finite"),
        ({"top": "t = 1\nn = 2.5"}, "whole number"),
        ({"top": "t = 1\nn = 1e30"}, "100000000"),
        ({"top": "t = 1\nstationary = true"}, r"under \[stationary\]"),
        ({"top": "t = = 1"}, "line 1"),
        ({"top": "t = 1 # é", "encoding": "cp1252"}, "UTF-8"),
        ({"top": "t = " + "[" * 5000}, "too deeply"),
        ({"sde": 'drfit = "x"\nnoise = 1'}, r"\[sde\].*Did you mean 'drift'"),
        ({"sde": 'kind = "vpp"'}, "Did you mean 'vp'"),
        ({"sde": "drift = 0"}, "noise is missing"),
        ({"sde": "drift = 0\nnoise = 1\ndomain = [0, 1]"}, "must be a table"),
        ({"sde": "drift = 0\nnoise = 1\ndomain = { wall = 0 }"}, "Did you mean 'walls'"),
        ({"sde": "drift = [0, 0]\nnoise = 1"}, "is 2D"),
        ({"start": "x = 1"}, "kind is missing"),
        ({"start": 'kind = "scipy"\nname = "gamma"\nparams = { a = -1 }'}, "outside the range"),
        ({"rest": "seed = 1"}, "top of the file"),
        ({"rest": '[sampler]\nkind = "euler-maruyama"'}, r"under \[\[sampler\]\]"),
        ({"rest": '[[sampler]]\nkind = "euler-maruyama"\nstep = 1'}, "Did you mean 'steps'"),
        ({"rest": "[simulate]\nstep = 1"}, "Did you mean 'steps'"),
    ],
)
def test_refusals(study, parts, words):
    with pytest.raises(fp.InputError, match=words):
        study(**parts)


VALUES = st.recursive(
    st.sampled_from(["0", "1", "-2.5", "inf", "nan", "true", '"x"', '""', "2024-01-02", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda item: f"{{ lower = {item} }}")
    ),
    max_leaves=4,
)
SLOTS = [
    *({"top": f"t = 1\n{key} = @"} for key in ("n", "seed", "tol", "sampler", "exit")),
    *(
        {"sde": f"drift = 0\nnoise = 1\n{key} = @"}
        for key in ("domain", "params", "names", "calculus")
    ),
    {"top": "t = @"},
    {"sde": "drift = @\nnoise = 1"},
    {"sde": "drift = 0\nnoise = @"},
    {"sde": "kind = @"},
    {"sde": 'kind = "ddpm"\nbetas = @'},
    {"start": 'kind = "gaussian"\nmean = @\nstd = 1'},
    {"start": 'kind = "mixture"\nweights = [1]\nmeans = [0]\ncovs = @'},
    {"start": 'kind = "density"\nf = @\nlower = 0\nupper = 1'},
    {"start": 'kind = "scipy"\nname = "norm"\nparams = @'},
    {"rest": '[[sampler]]\nkind = "predictor-corrector"\nsteps = 2\neta = @'},
    {"rest": '[[sampler]]\nkind = "probability-flow"\nsteps = 2\nschedule = @'},
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(SLOTS), VALUES)
def test_any_value_is_read_or_refused(study, slot, value):
    try:
        study(**{name: text.replace("@", value) for name, text in slot.items()})
    except fp.InputError as error:
        assert "study.toml" in str(error)


def test_a_sampler_s_variants_can_be_stated(study):
    options = 'snr = 0.16\npredictor = "none"\ncorrections = 2\ndenoise = true\nstart = "prior"'
    found = study(rest=f'[[sampler]]\nkind = "predictor-corrector"\nsteps = 9\n{options}')
    sampler = fp.PredictorCorrector(9, snr=0.16, predictor=None, corrections=2, denoise=True)
    assert found.samplers["predictor-corrector"] == (sampler, "prior")
