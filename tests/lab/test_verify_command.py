"""`fplab verify`, from a Python file to its verdict and its exit status."""

import json
import sys

import pytest
import xarray as xr
from typer.testing import CliRunner

import fplab as fp
from fplab.checks.verdict import Verdict
from fplab.lab.cli import app

STUDY = """t = 4
seed = 7
cutoff = 0.1
[sde]
kind = "edm"
[start]
kind = "gaussian"
mean = 2
std = 1
"""
#: Heun's method on a denoiser, with a constant from the file beside it.
SAMPLER = """
from dataclasses import dataclass
from beside_the_sampler import ONE

@dataclass
class Heun:
    gain: "float"

    def run(self, model, x, sigmas, rng):
        print("sampling")
        for s, t in zip(sigmas, sigmas[1:]):
            d = self.gain * (x - model(x, s)) / s
            y = x + (t - s) * d
            x = x + (t - s) * (d + self.gain * (y - model(y, t)) / t) / 2
        return x

right, weak = Heun(ONE), Heun(0.8)

def leaves(model, x, times, rng):
    raise SystemExit(0)

if __name__ == "__main__":
    raise RuntimeError
"""


@pytest.fixture
def verify(tmp_path):
    def invoke(name, *options, source=SAMPLER):
        files = {"study.toml": STUDY, "random.py": source, "beside_the_sampler.py": "ONE = 1"}
        for file, text in files.items():
            (tmp_path / file).write_text(text)
        words = ["verify", str(tmp_path / "study.toml"), str(tmp_path / name), *options]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return invoke


@pytest.mark.parametrize(
    ("name", "status", "code"), [("right", "correct", 0), ("weak", "wrong", 1)]
)
def test_the_verdict_sets_the_status_and_prints_do_not_spoil_the_json(verify, name, status, code):
    path, options = list(sys.path), "--predicts data --time sigma --resolution 0.03 --json"
    done = verify(f"random.py:{name}.run", *options.split())
    found = json.loads(done.stdout)
    assert (done.exit_code, found["status"]) == (code, status)
    assert {"reason", "order", "resolution"} <= set(found) and sys.path == path


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        ("", {"cutoff": 0.1, "seed": 7, "schedule": None}),
        ("--cutoff 0 --seed 0 --schedule karras", {"cutoff": 0, "seed": 0, "schedule": "karras"}),
        ("--schedule 4,1,0.5 --effort 2", {"cutoff": None, "schedule": [4, 1, 0.5], "effort": 2}),
    ],
)
def test_options_replace_those_of_the_study(verify, monkeypatch, options, passed):
    given = {}

    def undecided(run, truth, **keywords):
        given.update(keywords)
        return Verdict("inconclusive", "the budget ran out.", 1.0, 0.1, xr.Dataset())

    monkeypatch.setattr(fp, "verify", undecided)
    done = verify("random.py:leaves", *options.split())
    assert (done.exit_code, done.stdout) == (3, "inconclusive: the budget ran out.\n")
    assert {name: given[name] for name in passed} == passed


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("random.py", SAMPLER, "sampler.py:run"),
        ("none.py:run", SAMPLER, "none.py is no file"),
        ("random.py:laeves", SAMPLER, "Did you mean 'leaves'"),
        ("random.py:leaves", SAMPLER, "sys.exit(0)"),
        ("random.py:ONE", SAMPLER, "must be a function"),
        ("random.py:run", "def run(:", "SyntaxError"),
        ("random.py:run", "\nimport absent_module", "(random.py, line 2)"),
    ],
    ids=range(7),
)
def test_bad_input(verify, name, source, words):
    done = verify(name, source=source)
    assert done.exit_code == 2 and words in done.stderr and not done.stdout
