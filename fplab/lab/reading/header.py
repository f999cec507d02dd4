"""Where a text file's rows begin, and what the lines above them call the columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fplab.base.errors import InputError
from fplab.lab.reading.columns import key, without_units
from fplab.lab.reading.dialect import Dialect

#: A spreadsheet's #N/A or #DIV/0! is a value that went wrong, and no comment.
COMMENT = re.compile(r"""\s*"?(?!#(N/A|NV|[A-ZÀ-Ý/0¡]+[!?])"?\s*($|[,;\t]))(#+|%+|//)""")
MISSING = re.compile(r"|na|n/a|#n/a|null|none|nothing|missing|<na>|[-.?]", re.I)
#: How a number that has been spoilt begins.
_SPOILT = re.compile(r"[-+−(]?\d*[.,]\d|#.")


@dataclass(frozen=True)
class Header:
    #: One for each column; empty where it has none.
    names: list[str]
    #: The number of the line that holds the first row.
    start: int


def header_of(lines: Sequence[tuple[int, str]], dialect: Dialect, known: Collection[str]) -> Header:
    """From a file's first numbered lines. `known` are the keys of the axes and of time."""
    rows = {k: dialect.cells(line) for k, line in lines if not COMMENT.match(line)}
    numeric = {k: cells for k, cells in rows.items() if _is_row(cells, dialect)}
    if not numeric:
        raise InputError("It holds no rows of numbers. Write one point to a line.")
    width = Counter(map(len, reversed(numeric.values()))).most_common(1)[0][0]
    words = {k: sum(not _is_value(cell, dialect) for cell in cells) for k, cells in numeric.items()}
    first = min((k for k, cells in numeric.items() if len(cells) == width), key=words.__getitem__)
    if _is_from_pandas(rows[first], [cells for k, cells in numeric.items() if k > first]):
        return Header(rows[first], first + 1)
    room = len(dialect.rows([dict(lines)[first]])[0])
    named = [
        (any(key(name) in known for name in names), k, names)
        for k, line in lines
        if k < first and k not in numeric and (names := _names(line, width, room, dialect, known))
    ]
    # A row of units may stand below the names, and a row of groups above them.
    _, line, names = max(named, default=(False, 0, [""] * width))
    # What stands between the header and the first clean row may be a row with a fault.
    faulty = (
        k for k, cells in numeric.items() if k > line and (len(cells) == width or not words[k])
    )
    return Header(names, min(faulty))


def _is_value(cell: str, dialect: Dialect) -> bool:
    """Whether it is a number, or was meant for one."""
    return dialect.number(cell) is not None or bool(MISSING.fullmatch(cell) or _SPOILT.match(cell))


def _is_row(cells: list[str], dialect: Dialect) -> bool:
    numbers = any(dialect.number(cell) is not None for cell in cells)
    return numbers or (bool(cells) and all(_is_value(cell, dialect) for cell in cells))


def _is_from_pandas(cells: list[str], below: list[list[str]]) -> bool:
    """Columns without names are headed 0, 1, as no row of fractions is written."""
    names = cells[1:] if not cells[0] else cells
    whole = (all(cell.lstrip("-").isdecimal() for cell in row) for row in below)
    return names == [str(k) for k in range(len(names))] and bool(below) and not any(whole)


def _names(
    line: str, width: int, room: int, dialect: Dialect, known: Collection[str]
) -> list[str] | None:
    """The names, if the line can head rows of `room` cells, with `width` of them filled."""
    comment, cells = COMMENT.match(line), dialect.cells(line)
    # A lone # before a separator heads the column of row numbers.
    plain = not comment or cells[0] == "#" != line.split()[0]
    all_known = all(key(cell) in known for cell in cells)
    # The last columns may have been left empty, but a title is easily split into many words.
    wider = len(cells) > width and (all_known or (dialect.delimiter != " " and len(cells) <= room))
    if plain and (len(cells) == width or wider):
        return cells
    # NumPy writes its header as a comment, with whatever separators the user typed.
    text = without_units(line[comment.end() if comment else 0 :]).rpartition(":")[2]
    words = re.findall(r"[^\s,;|\"]+", text)
    fitting = all(key(word) in known or re.fullmatch(r"[a-z_]+\d", key(word)) for word in words[1:])
    if len(words) == width and fitting and any(key(word) in known for word in words):
        return words
    # R leaves the column of row names out of its header.
    if plain and len(cells) == width - 1 > 0 and (line.startswith('"') or all_known):
        return ["", *cells]
    return None
