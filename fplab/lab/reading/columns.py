"""Which columns of a table are the coordinates, the time and the row numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError

TIMES = ("t", "time")
#: What pandas, R and people call the column that labels the rows.
_INDEX = re.compile(
    r"|unnamed: \d+|\.\.\.\d+|#|idx|row|particle"
    r"|((row|particle|sample)[ _.]?)?(id|names?|number|index)"
)
#: These may as well be weights or times, and are an index only if no value repeats.
_COUNTER = re.compile(r"[ik]|n[or]?\.?|iter(ation)?|step|draw")
_UNIT = re.compile(r"\s*(\((?!\d+\))[^()]*\)|\[(?!\d+\])[^][]*\])")
_NUMBERED = re.compile(r"(\D*)(\d+)[])]?")


@dataclass(frozen=True, eq=False)
class Table:
    #: One for each column; empty where it has none.
    names: list[str]
    #: (n, columns), with NaN where a cell holds no number.
    values: Array
    #: Where the table begins, for messages.
    place: str
    #: By column, its first cell that holds no number: the line, and what is wrong.
    flaws: dict[int, tuple[int, str]] = field(default_factory=dict)

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else str(column + 1)


@dataclass(frozen=True)
class Roles:
    #: In the order of the problem's axes.
    coordinates: list[int]
    time: int | None


def without_units(text: str) -> str:
    return _UNIT.sub("", text)


def key(name: str) -> str:
    """A column's name without its case, its padding and a unit in brackets."""
    return without_units(unicodedata.normalize("NFKC", name)).strip(" \t'\"").casefold()


def roles(table: Table, axes: Sequence[str]) -> Roles:
    """Every column gets a role, and every cell that is used holds a number."""
    keys, taken = [key(name) for name in table.names], [key(axis) for axis in axes]
    columns = range(len(keys))
    times = [k for k in columns if keys[k] in TIMES and keys[k] not in taken][:1]
    rest = [k for k in columns if k not in times]
    # An axis called x or n is no index, unless there is a column to spare.
    spare = len(rest) > len(axes)
    rest = [k for k in rest if not ((spare or keys[k] not in taken) and _numbers_rows(table, k))]
    # One bad cell can hide an index, and is then the better news. A column of words is not.
    numeric = [k for k in rest if len(rest) <= len(axes) or not np.isnan(table.values[:, k]).all()]
    if flaws := [table.flaws[k] for k in (*numeric, *times) if k in table.flaws]:
        raise InputError("line {}: {}".format(*min(flaws)))
    if len(rest) > len(axes):
        extra = ([k for k in rest if keys[k] not in taken] or rest)[-1]
        raise InputError(
            f"{table.place}: column {table.title(extra)} is unexplained, as the problem is "
            f"{len(axes)}D. Keep only the coordinates ({', '.join(axes)}), and if you like an "
            "index and a column named t."
        )
    if len(rest) < len(axes):
        aside = "".join(
            f", beside the {'time' if k in times else 'index'} in column {table.title(k)}"
            for k in columns
            if k not in rest
        )
        raise InputError(
            f"{table.place}: the problem is {len(axes)}D, but there is {('no', 'one')[len(rest)]} "
            f"column of coordinates{aside}. Give a column for each of: {', '.join(axes)}."
        )
    return Roles(_ordered(table, rest, axes), times[0] if times else None)


def _numbers_rows(table: Table, column: int) -> bool:
    values, name = table.values[:, column], key(table.names[column])
    if len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return table.values.shape[1] > 1
    # Rows may have been filtered, shuffled or named, but then the header has to say so.
    whole = bool((np.isfinite(values) & (values == np.floor(values))).all())
    if _COUNTER.fullmatch(name):
        return whole and len(np.unique(values)) == len(values)
    declared = bool(_INDEX.fullmatch(name)) and any(table.names)
    return declared and (whole or (column in table.flaws and bool(np.isnan(values).all())))


def _ordered(table: Table, columns: list[int], axes: Sequence[str]) -> list[int]:
    """By name, or by the numbers in names such as V1 and V2, or else as they stand."""
    names = [table.names[k] for k in columns]
    keys, wanted = [key(name) for name in names], [key(axis) for axis in axes]
    for given, known in ((names, axes), (keys, wanted)):
        if sorted(given) == sorted(known) and len(set(given)) == len(axes):
            return [columns[given.index(name)] for name in known]
    if len(axes) == 1:
        return columns
    first, second = map(_NUMBERED.fullmatch, keys)
    if first and second and first[1] == second[1] and first[2] != second[2]:
        return columns if int(first[2]) < int(second[2]) else columns[::-1]
    if keys[0] == wanted[1] or keys[1] == wanted[0] or keys == ["y", "x"]:
        raise InputError(
            f"{table.place}: the columns {names[0]!r} and {names[1]!r} could be in either order. "
            f"Name them {axes[0]} and {axes[1]}, as the problem does."
        )
    return columns
