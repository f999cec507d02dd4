import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp
from fplab.particles import schedules


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fp.EulerMaruyama(0), "steps = 0"),
        (lambda: fp.EulerMaruyama(2.5), "whole number"),
        (lambda: fp.EulerMaruyama(2, schedule="karas"), "Did you mean 'karras'"),
        (lambda: fp.EulerMaruyama(2, schedule=[1, 0]), "3 times"),
        (lambda: fp.EulerMaruyama(2, schedule=[0, 0.5, 1]), "must fall"),
        (lambda: fp.ProbabilityFlow(2, "rk5"), "rk4"),
        (lambda: fp.PredictorCorrector(2), "needs eta"),
        (lambda: fp.PredictorCorrector(2, eta=0), "above zero"),
        (lambda: fp.PredictorCorrector(2, eta=np.nan), "finite"),
        (lambda: fp.PredictorCorrector(2, eta=[1, 2, 3]), "2 steps"),
    ],
)
def test_bad_samplers_are_refused_in_words(make, words):
    with pytest.raises(fp.InputError, match=words):
        make()


def test_samplers_are_values():
    etas = np.array([0.2, 0.1])
    sampler = fp.PredictorCorrector(2, eta=etas, schedule=[1, 0.5, 0])
    etas[0] = 9
    assert sampler.eta == (0.2, 0.1)
    assert len({sampler, pickle.loads(pickle.dumps(sampler)), fp.PredictorCorrector(2, eta=1)}) == 2
    with pytest.raises(AttributeError):
        sampler.steps = 3


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.sampled_from(["uniform", "log", "karras"]),
    st.integers(1, 300),
    st.floats(-100, 100),
    st.floats(1e-3, 1e4),
)
def test_schedules_fall_from_end_to_cutoff_and_know_their_own_times(name, steps, t0, span):
    truth = SimpleNamespace(t0=t0, t_min=t0, t1=t0 + span)
    times = schedules.falling(name, steps, truth, None)
    assert (len(times), times[0]) == (steps + 1, truth.t1)
    assert times[-1] - t0 == pytest.approx(1e-3 * span, rel=1e-6)
    assert (np.diff(times) < 0).all()
    assert np.array_equal(schedules.kept(np.nextafter(times, np.inf), times)[1], times)
    middles = (times[1:] + times[:-1]) / 2
    assert not np.isin(schedules.kept(middles, times)[1], times).any()
