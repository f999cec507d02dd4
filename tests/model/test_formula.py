"""Formulas mean what they look like, and text is never run."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fplab as fp
from fplab.model import formula

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def value(text, x=2.0, **options):
    return fp.SDE(text, 1, **options).ito_drift(x, 0.5)


def with_slope(text, x):
    tree = formula.parse(text, {"x": "x"})
    return formula.Program([tree, formula.derivative(tree, "x")], ["x"])(x)


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("-x^2", -4),
        ("1 + x^3*2", 17),
        ("x**3^2", 512),
        ("2^-x", 0.25),
        ("8/x/2 - 1 - t", 0.5),
        ("−3·x² + x⁻¹", -11.5),
        ("1e-3*x\n  + π", 0.002 + math.pi),
        ("-x % 1.5", 1),
        ("1 < x <= 2", 1),
        ("3 < x < 4", 0),
        ("(x > 1) - (x >= 2) - (x != 2)", 0),
        ("x > 3 or not x < 1 and t == 0.5", 1),
        ("log(-x) if x < 0 else 7", 7),
        ("max(1, x, 5, t) + min(x, t)", 5.5),
        ("Ln(e^x) + arctan(1) + pow(x, 3)", 10 + math.pi / 4),
    ],
)
def test_syntax(text, right):
    assert value(text) == pytest.approx(right, 1e-15)


@pytest.mark.parametrize("name", ["beta", "gamma", "lambda", "e", "I", "sin", "σ", "µ"])
def test_any_word_names_a_parameter(name):
    assert value(f"{name}*x + sin(0)", params={name: 3}) == 6


@pytest.mark.parametrize(
    "text",
    [
        "open({path!r}, 'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "(lambda: open({path!r}, 'w'))()",
        "[open({path!r}, 'w') for _ in (1,)]",
        "sin(x, out=open({path!r}, 'w'))",
        "x; open({path!r}, 'w')",
    ],
)
def test_text_is_never_run(text, tmp_path):
    with pytest.raises(fp.InputError):
        value(text.format(path=str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "words", "rest"),
    [
        ("1 + kk*x", "Did you mean 'k'", "kk*x"),
        ("π + σ", "neither a variable", "σ"),
        ("x + sine(x)", "Did you mean 'sin'", "sine(x)"),
        ("x + k(1 - x)", "Write k*(...)", "k(1 - x)"),
        ("x + 2(1 - x)", "every product", "2(1 - x)"),
        ("1 + 2x", "every product", "2x"),
        ("x + np.sin(x)", "Write sin alone", "np.sin(x)"),
        ("1 + ((x > 0) & (x < 1))", "and, or", "(x > 0) & (x < 1))"),
        ("x*log(x, 10)", "takes 1", "log(x, 10)"),
        ("x # - 1", "comments", "# - 1"),
        ("x + 1/(k - 1)", "finite", "1/(k - 1)"),
        ("9^9^9^9", "finite", "9^9^9"),
    ],
)
def test_errors_point_at_the_place(text, words, rest):
    with pytest.raises(fp.InputError) as caught:
        value(text, params={"k": 1})
    rule, source, caret = str(caught.value).splitlines()
    assert "drift" in rule and words in rule and source[caret.index("^") :] == rest


@pytest.mark.parametrize(
    "text",
    ["", "1,5", "1j", "x\0", "x" + "+x" * 300, "-" * 4000 + "x", "(" * 999, "9" * 400, "x" * 6000],
    ids=lambda text: repr(text[:6]),
)
def test_empty_and_oversized_text_is_refused(text):
    with pytest.raises(fp.InputError):
        value(text)


@pytest.mark.parametrize(
    ("text", "x", "right"),
    [
        ("x^3", -2.0, 12),
        ("x^7", -1.0, 7),
        ("x^x", 2.0, 4 + 4 * math.log(2)),
        ("x/(1 + x)", 1.0, 0.25),
        ("sqrt(1 + x^2)", 0.75, 0.6),
        ("abs(x)*x", -3.0, 6),
        ("max(x, x^2)", 3.0, 6),
        ("sqrt(x) if x > 0 else 5*x", -1.0, 5),
        ("(x > 0)*2", 1.0, 0),
    ],
)
def test_derivatives_by_hand(text, x, right):
    assert with_slope(text, x)[1] == pytest.approx(right, 1e-14)


@pytest.mark.parametrize("name", formula.FUNCTIONS)
def test_each_function_and_its_derivative(name):
    others = {"abs": abs, "min": min, "max": max, "mod": math.fmod, "sign": np.sign}
    f = getattr(math, name, None) or others.get(name, lambda u, v, w: v if u else w)
    count = {"min": 2, "max": 2, "mod": 2, "atan2": 2, "where": 3}.get(name, 1)
    gains, x = (1.0, 0.3, 2.0)[:count], 1.4 if name == "acosh" else 0.4
    text = f"{name}({', '.join(f'{gain}*x' for gain in gains)})"
    low, middle, high = (f(*(gain * z for gain in gains)) for z in (x - 1e-6, x, x + 1e-6))
    assert with_slope(text, x) == pytest.approx([middle, (high - low) / 2e-6], abs=1e-8)


def _compound(parts):
    def joined(symbol, f):
        pair = lambda u, v: (f"({u[0]}) {symbol} ({v[0]})", lambda z: f(u[1](z), v[1](z)))  # noqa: E731
        return st.builds(pair, parts, parts)

    def wrapped(text, f):
        return parts.map(lambda u: (text.format(u[0]), lambda z: f(u[1](z))))

    return st.one_of(
        joined("+", np.add),
        joined("-", np.subtract),
        joined("*", np.multiply),
        wrapped("sin({})", np.sin),
        wrapped("-({})^2", lambda z: -z * z),
        wrapped("1/(2 + cos({}))", lambda z: 1 / (2 + np.cos(z))),
    )


_LEAVES = [("x", lambda z: z), *((str(c), lambda z, c=c: c + 0 * z) for c in (0, 1, -0.5))]


@seeded
@given(st.recursive(st.sampled_from(_LEAVES), _compound, max_leaves=8), st.floats(-1, 1))
def test_random_formulas_agree_with_complex_steps(pair, x):
    right = pair[1](x + 1e-30j)
    assert with_slope(pair[0], x) == pytest.approx([right.real, right.imag * 1e30], 1e-9, 1e-9)


@seeded
@given(st.text() | st.text("xt019.e+-*/^()<=, sin²_[]'\\"))
def test_any_text_gives_a_number_or_a_refusal(text):
    try:
        assert isinstance(value(text), float)
    except fp.InputError as error:
        assert "drift" in str(error)
