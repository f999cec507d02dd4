"""What holds for any problem, any formula and any file."""

import numpy as np
import pytest
import random_problems
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp
from fplab.model import formula

SEEDS = st.integers(0, 10**6)
POINTS = np.array([-1.3, 0.4, 2.0])


def quickly(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None)


@quickly(25)
@given(SEEDS)
def test_affine_sdes_and_their_warps_meet_the_tolerance_in_any_units(seed):
    case, tol = random_problems.problem(seed, 1)
    assert random_problems.error(case, tol)[0] <= tol


@quickly(3)
@given(SEEDS)
def test_the_same_in_2d(seed):
    case, tol = random_problems.problem(seed, 2)
    assert random_problems.error(case, tol)[0] <= tol


@quickly(6)
@given(SEEDS, st.booleans())
def test_a_solution_is_saved_and_loaded_to_the_last_bit(tmp_path_factory, seed, callables):
    case, tol = random_problems.problem(seed, 1)
    truth, path = case.solve(callables, tol=tol), tmp_path_factory.mktemp("saved") / "truth.nc"
    truth.save(path)
    loaded, t = fp.load(path, truth.sde if callables else None), case.times[1]
    x = case.law(t).sample(20, np.random.default_rng(0), 2)
    for field in ("density", "score", "velocity"):
        assert getattr(loaded, field)(x, t).tobytes() == getattr(truth, field)(x, t).tobytes()


def branches(leaves):
    binary = st.tuples(st.sampled_from([*"+-*/^", "<", "<=", "min", "max"]), leaves, leaves)
    return binary | st.tuples(st.sampled_from(["sin", "exp", "abs", "sqrt", "sign"]), leaves)


def printed(tree, typeset):
    if not isinstance(tree, tuple):
        return {"x": "x", "beta": "β" if typeset else "beta"}.get(tree, f"({tree!r})")
    parts = [printed(part, typeset) for part in tree[1:]]
    if tree[0].isidentifier():
        return f"{'√' if typeset and tree[0] == 'sqrt' else tree[0]}({', '.join(parts)})"
    sign = {"-": "−", "*": "·", "/": "÷", "<=": "≤"}.get(tree[0]) if typeset else None
    return ("[{} {} {}]" if typeset else "({}{}{})").format(parts[0], sign or tree[0], parts[1])


def value(tree):
    """By NumPy's own functions."""
    if not isinstance(tree, tuple):
        return {"x": POINTS, "beta": 0.75}.get(tree, tree)
    names = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power"}
    names |= {"<": "less", "<=": "less_equal", "min": "minimum", "max": "maximum"}
    with np.errstate(all="raise"):
        return 1.0 * getattr(np, names.get(tree[0], tree[0]))(*map(value, tree[1:]))


@quickly(200)
@given(st.recursive(st.sampled_from(["x", "beta", -2.5, 1e-3, 3.0]), branches, max_leaves=7))
def test_a_printed_formula_is_parsed_back(tree):
    try:
        expected = np.broadcast_to(value(tree), 3)
    except FloatingPointError:
        return
    plain, typeset = (formula.parse(printed(tree, k), {"x": "x", "beta": 0.75}) for k in (0, 1))
    assert plain == typeset
    assert formula.Program([plain], ["x"])(POINTS)[0] + np.zeros(3) == pytest.approx(expected)
