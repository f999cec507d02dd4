"""Formulas as data: text is parsed into a tree of whitelisted operations, and never executed."""

import ast
import keyword
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from fplab.base.arguments import suggestion
from fplab.base.errors import InputError

#: A number, the name of a variable, or (operation, *arguments).
Tree: TypeAlias = Any

MAX_LENGTH = 5000
MAX_DEPTH = 200  # a derivative is up to three times as deep, and Python's stack holds 1000


def _test(compare: np.ufunc) -> Callable[..., Any]:
    return lambda u, v: compare(u, v) * 1.0


#: Each operation's function, and its derivative by each of its arguments u, v, w.
_OPERATIONS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "+": (np.add, ("1", "1")),
    "-": (np.subtract, ("1", "-1")),
    "*": (np.multiply, ("v", "u")),
    "/": (np.divide, ("1/v", "-u/v^2")),
    "^": (np.power, ("v*u^(v - 1)", "u^v*log(u)")),
    "<": (_test(np.less), ("0", "0")),
    "<=": (_test(np.less_equal), ("0", "0")),
    "==": (_test(np.equal), ("0", "0")),
    "abs": (np.abs, ("sign(u)",)),
    "sign": (np.sign, ("0",)),
    "floor": (np.floor, ("0",)),
    "ceil": (np.ceil, ("0",)),
    "mod": (np.mod, ("1", "-floor(u/v)")),
    "min": (np.minimum, ("u <= v", "v < u")),
    "max": (np.maximum, ("v <= u", "u < v")),
    "where": (np.where, ("0", "where(u, 1, 0)", "where(u, 0, 1)")),
    "sqrt": (np.sqrt, ("0.5/sqrt(u)",)),
    "exp": (np.exp, ("exp(u)",)),
    "expm1": (np.expm1, ("exp(u)",)),
    "log": (np.log, ("1/u",)),
    "log1p": (np.log1p, ("1/(1 + u)",)),
    "log2": (np.log2, ("1/log(2)/u",)),
    "log10": (np.log10, ("1/log(10)/u",)),
    "sin": (np.sin, ("cos(u)",)),
    "cos": (np.cos, ("-sin(u)",)),
    "tan": (np.tan, ("1 + tan(u)^2",)),
    "asin": (np.arcsin, ("1/sqrt(1 - u^2)",)),
    "acos": (np.arccos, ("-1/sqrt(1 - u^2)",)),
    "atan": (np.arctan, ("1/(1 + u^2)",)),
    "atan2": (np.arctan2, ("v/(u^2 + v^2)", "-u/(u^2 + v^2)")),
    "sinh": (np.sinh, ("cosh(u)",)),
    "cosh": (np.cosh, ("sinh(u)",)),
    "tanh": (np.tanh, ("1/cosh(u)^2",)),
    "asinh": (np.arcsinh, ("1/sqrt(u^2 + 1)",)),
    "acosh": (np.arccosh, ("1/sqrt(u^2 - 1)",)),
    "atanh": (np.arctanh, ("1/(1 - u^2)",)),
    "erf": (special.erf, ("2/sqrt(pi)*exp(-u^2)",)),
    "erfc": (special.erfc, ("-2/sqrt(pi)*exp(-u^2)",)),
}
FUNCTIONS = [name for name in _OPERATIONS if name.isidentifier()]
_SYNONYMS = {"ln": "log", "pow": "^", "sgn": "sign", "ifelse": "where"} | {
    "arc" + name[1:]: name for name in FUNCTIONS if name[0] == "a" and name != "abs"
}
_CONSTANTS = {"pi": np.pi, "e": np.e, "E": np.e}
_BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "mod"}
_TYPOGRAPHY = str.maketrans(
    dict(zip("−–×·⋅∗÷⁄[]{}", "--****//()()", strict=True))
    | {"^": "**", "≤": "<=", "≥": ">=", "≠": "!=", "√": " sqrt"}
)
#: A root of one name or number; a fraction that is one character; MATLAB's and Julia's dots.
_ROOTS, _FRACTIONS = re.compile(r"√\s*([\w.]+)(?![\w.(])"), re.compile("[¼-¾⅐-⅞]")
_DOTS = re.compile(r"(?<!\d)\.(?=[*/^(])")
#: What to say about a character that stops the parser.
_HINTS = {
    "|": "Write abs(x) for |x|.",
    "?": "Write a choice as u if c else v.",
    "=": "Give the right-hand side alone, or compare with ==.",
    "\\": "Write sqrt(x) and a/b, without LaTeX.",
}
_SUPERSCRIPTS = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
#: Python's reserved words, such as lambda, are good names for parameters.
_RESERVED = re.compile(
    r"\b(?:" + "|".join(set(keyword.kwlist) - {"if", "else", "and", "or", "not"}) + r")\b"
)


def apply(operation: str, *arguments: Tree) -> Tree:
    """The tree of an operation, with constants folded and trivial terms dropped."""
    if all(isinstance(argument, float) for argument in arguments):
        with np.errstate(all="ignore"):
            return float(_OPERATIONS[operation][0](*arguments))
    match operation, *arguments:
        case ("*", 0.0, _) | ("*", _, 0.0) | ("/", 0.0, _):
            return 0.0
        case ("+", 0.0, u) | ("*", 1.0, u) | ("+" | "-", u, 0.0) | ("*" | "/" | "^", u, 1.0):
            return u
        case ("^", u, float(power)) if power in (2, 3, 4, 5, 6):  # products beat pow() tenfold
            return apply("*", apply("^", u, power - 1), u)
    return (operation, *arguments)


def parse(text: str, names: Mapping[str, Tree], label: str = "formula") -> Tree:
    """The tree of `text`, in which each of `names` stands for the tree that it maps to."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The {label} has {len(text)} characters, and the limit is {MAX_LENGTH}. "
            "Give it as a callable."
        )
    source = _SUPERSCRIPTS.sub(lambda found: f"^({found[0]})", text)
    source = _FRACTIONS.sub(r"(\g<0>)", _DOTS.sub("", _ROOTS.sub(r"√(\1)", source)))
    source = " ".join(_plain(source).translate(_TYPOGRAPHY).split())
    known = _CONSTANTS | {_plain(name): tree for name, tree in names.items()}

    def refuse(column: int, rule: str) -> InputError:
        power = "**" if "**" in text else "^"
        before, shown, rule = (
            part.replace("**", power) for part in (source[:column], source, rule)
        )
        return InputError(f"In the {label}: {rule}\n    {shown}\n    {' ' * len(before)}^")

    # An underscore for the first letter hides a reserved word and keeps every column.
    masked = _RESERVED.sub(lambda found: "_" + found[0][1:], source)
    if not source:
        raise InputError(f'The {label} is empty. For none, write "0".')
    if "#" in masked:
        raise refuse(masked.index("#"), "a formula holds no comments.")
    try:
        with warnings.catch_warnings(action="ignore"):
            root = ast.parse(masked, mode="eval").body
    except SyntaxError as error:
        column = max((error.offset or 1) - 1, 0)
        hint = next(
            (
                hint
                for sign, hint in _HINTS.items()
                if sign in source[max(column - 1, 0) : column + 1]
            ),
            None,
        )
        if source.count("(") != source.count(")"):
            hint = "Balance the brackets."
        rule = (
            f"{error.msg.split('. Perhaps')[0]}. {hint or 'Write every product with *, as in 2*x.'}"
        )
        raise refuse(column, rule) from None
    except (ValueError, RecursionError, MemoryError):
        raise refuse(0, "this cannot be read as a formula.") from None
    encoded = source.encode()

    def build(node: ast.expr, depth: int) -> Tree:
        def fail(rule: str) -> InputError:
            return refuse(len(encoded[: node.col_offset].decode()), rule)

        if depth > MAX_DEPTH:
            raise fail(f"more than {MAX_DEPTH} operations are chained. Give it as a callable.")
        word = encoded[node.col_offset : node.end_col_offset].decode()
        tree = _translate(node, word, known, lambda child: build(child, depth + 1), fail)
        if isinstance(tree, float) and not np.isfinite(tree):
            raise fail(f"{word} comes to {tree}, and numbers must be finite.")
        return tree

    return build(root, 0)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _spelled(word: str) -> str:
    """A name with its Greek letters written out, as beta_1 for β_1."""

    def letter(found: re.Match[str]) -> str:
        name = unicodedata.name(found[0], "").rpartition(" ")[2].replace("LAMDA", "LAMBDA")
        return name.lower() if found[0].islower() else name.capitalize()

    return re.sub("[Α-ω]", letter, word)


def _translate(
    node: ast.expr,
    word: str,
    known: Mapping[str, Tree],
    build: Callable[[ast.expr], Tree],
    fail: Callable[[str], InputError],
) -> Tree:
    """The whitelist: what each kind of syntax means. Anything else is refused."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return float(value) if value < 1e308 else np.inf
        case ast.Name():
            # The last match is the user's own name, if a constant has that name too.
            alike = [word] if word in known else [n for n in known if _spelled(n) == _spelled(word)]
            if not alike:
                raise fail(
                    f"{word!r} is neither a variable nor in params. {suggestion(word, known)}"
                )
            return known[alike[-1]]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return apply("==", build(operand), 0.0)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return apply("*", -1.0 if isinstance(sign, ast.USub) else 1.0, build(operand))
        case ast.BinOp(op=symbol, left=left, right=right) if type(symbol) in _BINARY:
            return apply(_BINARY[type(symbol)], build(left), build(right))
        case ast.IfExp(test=test, body=body, orelse=other):
            return apply("where", build(test), build(body), build(other))
        case ast.BoolOp(op=symbol, values=values):
            truths = [apply("where", build(value), 1.0, 0.0) for value in values]
            return fold("min" if isinstance(symbol, ast.And) else "max", truths)
        case ast.Compare(left=left, ops=symbols, comparators=others):
            sides = [build(side) for side in (left, *others)]
            tests = list(map(_comparison, symbols, sides, sides[1:]))
            if None not in tests:
                return fold("min", tests)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            operation = _SYNONYMS.get(name.lower(), name.lower())
            if operation not in _OPERATIONS:
                hint = f"Write {name}*(...)." if name in known else suggestion(name, FUNCTIONS)
                raise fail(f"{name!r} is no function. {hint}")
            trees, needed = [build(item) for item in arguments], len(_OPERATIONS[operation][1])
            if operation in ("min", "max") and len(trees) > needed:
                return fold(operation, trees)
            if len(trees) != needed:
                raise fail(f"{name} takes {needed} argument(s), not {len(trees)}.")
            return apply(operation, *trees)
        case ast.Call(func=ast.Attribute(attr=name)) | ast.Attribute(attr=name):
            raise fail(f"a name has no prefix. Write {name} alone.")
        case ast.Call(func=ast.Constant() | ast.BinOp() | ast.Call()):
            raise fail("write every product with *, as in 2*(x + 1), and a power as sin(x)^2.")
        case ast.Tuple():
            raise fail(
                "a comma only parts a function's arguments. Write 1.5, and a formula for each axis."
            )
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            raise fail("join conditions with the words and, or.")
    raise fail(
        "only numbers, names, + - * / ^, comparisons and functions such as sin(x) may appear."
    )


def _comparison(symbol: ast.cmpop, u: Tree, v: Tree) -> Tree | None:
    match symbol:
        case ast.Lt() | ast.Gt():
            return apply("<", *((u, v) if isinstance(symbol, ast.Lt) else (v, u)))
        case ast.LtE() | ast.GtE():
            return apply("<=", *((u, v) if isinstance(symbol, ast.LtE) else (v, u)))
        case ast.Eq():
            return apply("==", u, v)
        case ast.NotEq():
            return apply("==", apply("==", u, v), 0.0)
    return None


def fold(operation: str, trees: Sequence[Tree]) -> Tree:
    """The trees joined by one operation, in halves so that the result stays shallow."""
    half = len(trees) // 2
    if not half:
        return trees[0]
    return apply(operation, fold(operation, trees[:half]), fold(operation, trees[half:]))


@cache
def _rules(operation: str) -> list[Tree]:
    return [parse(rule, {name: name for name in "uvw"}) for rule in _OPERATIONS[operation][1]]


def _fill(rule: Tree, arguments: Mapping[str, Tree]) -> Tree:
    if isinstance(rule, tuple):
        return apply(rule[0], *(_fill(part, arguments) for part in rule[1:]))
    return arguments.get(rule, rule)


def derivative(root: Tree, variable: str) -> Tree:
    done: dict[int, Tree] = {}  # by identity: branches are shared, and hashing would unfold them

    def slope(tree: Tree) -> Tree:
        if not isinstance(tree, tuple):
            return float(tree == variable)
        if id(tree) not in done:
            operation, *arguments = tree
            slopes = [slope(argument) for argument in arguments]
            if operation == "where":  # the branch not taken may be NaN, so select and do not add
                found = slopes[1:] != [0.0, 0.0] and apply(operation, arguments[0], *slopes[1:])
            else:
                named = dict(zip("uvw", arguments, strict=False))
                rules = zip(_rules(operation), slopes, strict=True)
                found = fold("+", [apply("*", _fill(rule, named), s) for rule, s in rules])
            done[id(tree)] = found or 0.0
        return done[id(tree)]

    return slope(root)


class Program:
    """Trees laid out as a straight line of NumPy calls, in which a repeated term appears once."""

    def __init__(self, trees: Sequence[Tree], variables: Sequence[str]) -> None:
        self._constants: list[float | None] = []
        self._steps: list[tuple[int, str, tuple[int, ...]]] = []
        slots: dict[Any, int] = {name: k for k, name in enumerate(variables)}
        seen: dict[int, int] = {}

        def slot(tree: Tree) -> int:
            if id(tree) not in seen:
                branch = isinstance(tree, tuple)
                key = (tree[0], tuple(map(slot, tree[1:]))) if branch else tree
                if key not in slots:
                    slots[key] = len(slots)
                    self._constants.append(None if branch else tree)
                    if branch:
                        self._steps.append((slots[key], key[0], key[1]))
                seen[id(tree)] = slots[key]
            return seen[id(tree)]

        self._results = [slot(tree) for tree in trees]
        depends = {k: {name} for k, name in enumerate(variables)}
        #: The variables that enter other than through sums and products.
        self.curved: set[str] = set()
        for result, operation, arguments in self._steps:
            each = [depends.get(k, set()) for k in arguments]
            depends[result] = set().union(*each)
            self.curved.update(*each[{"+": 2, "-": 2, "*": 2, "/": 1}.get(operation, 0) :])
        self.uses: set[str] = set().union(*(depends.get(k, ()) for k in self._results))

    def __call__(self, *variables: Any) -> list[Any]:
        """Each tree's value. The variables broadcast, and a value has only the axes it needs."""
        values = self._run(variables)
        return [values[k] for k in self._results]

    def parts(self, *variables: Any) -> list[Any]:
        """The variables, the value of every term, and the gap between any two that are compared."""
        values = self._run(variables)
        compared = (given for _, name, given in self._steps if name in ("<", "<=", "min", "max"))
        with np.errstate(all="ignore"):
            return values + [values[u] - values[v] for u, v in compared]

    def _run(self, variables: Sequence[Any]) -> list[Any]:
        values = [*variables, *self._constants]
        if self._steps:
            with np.errstate(all="ignore"):
                for slot, operation, arguments in self._steps:
                    values[slot] = _OPERATIONS[operation][0](*[values[k] for k in arguments])
        return values
