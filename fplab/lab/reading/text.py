"""Delimited text as a table. No line is passed over unless it is empty or a comment."""

import csv
import io
import reprlib
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, islice

import numpy as np

from fplab.base.arguments import Array
from fplab.base.errors import InputError
from fplab.lab.reading import limits
from fplab.lab.reading.columns import Table
from fplab.lab.reading.dialect import Dialect, dialect_of
from fplab.lab.reading.header import COMMENT, MISSING, header_of

#: The lines, beside comments, that settle the header and the dialect. More would be slower.
_FIRST = 400
#: Lines converted at once. More would take memory, and keep the garbage collector busy.
_BLOCK = 2000
_NAN = (
    "A particle that diverged or was absorbed must be written as NaN: "
    'in pandas with na_rep="NaN", in R with na="NaN".'
)


def table_of(content: bytes, dim: int, known: Collection[str]) -> Table:
    """`known` are the keys of the names that a header is recognised by."""
    if b"\0" in content:
        raise InputError("It is not UTF-8 text. Save it as CSV in UTF-8, or as a .npy or .nc file.")
    try:
        return _table(content, dim, known)
    except csv.Error as error:
        raise InputError(f"It is no table: {error}. Write one point to a line.") from None


def _lines(content: bytes) -> io.TextIOWrapper:
    # Numbers are ASCII, so a title in another encoding does no harm.
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")


def _first(content: bytes) -> Iterator[tuple[int, str]]:
    rows = 0
    for number, line in enumerate(islice(_lines(content), 100 * _FIRST), 1):
        comment = COMMENT.match(line)
        if len(line) > limits.LINE and not comment:
            raise InputError(
                f"line {number} is longer than {limits.LINE:,} characters. Write one point to a "
                "line; if each column is a point, transpose the table."
            )
        if line.strip():
            yield number, line[: limits.LINE].rstrip("\n")
            if (rows := rows + (not comment)) == _FIRST:
                return


def _table(content: bytes, dim: int, known: Collection[str]) -> Table:
    first = list(_first(content))
    filled = [line for _, line in first if line.strip(" \t,;|") and not COMMENT.match(line)]
    dialect = dialect_of(filled, filled[len(filled) // 2 :], dim)
    header = header_of(first, dialect, known)
    width = len(header.names)
    limits.check_columns(width, f"line {header.start}")
    limits.check_numbers(width * max(content.count(b"\n"), content.count(b"\r")))
    rows = _Rows(header.names, dialect)
    lines, blocks, start = islice(_lines(content), header.start - 1, None), [], header.start
    while block := list(islice(lines, _BLOCK)):
        if any(map(str.strip, block)):
            blocks.append(rows.values(block, start))
        start += len(block)
    values = np.concatenate(blocks)
    used = [k for k in range(width) if header.names[k] or rows.filled[k]]
    flaws = {used.index(k): flaw for k, flaw in rows.flaws.items() if k in used}
    # An index or a time would have been written even beside NaN.
    if rows.gap and len(used) <= dim:
        raise InputError(
            f"line {rows.gap}: a row of missing values stands among the points. "
            f"Delete it if it is no particle. {_NAN}"
        )
    return Table([header.names[k] for k in used], values[:, used], f"line {header.start}", flaws)


class _Rows:
    """Converts a file's lines in order, and remembers the first fault of each kind."""

    def __init__(self, names: list[str], dialect: Dialect) -> None:
        self.names, self.dialect = names, dialect
        self.flaws: dict[int, tuple[int, str]] = {}
        self.filled = [False] * len(names)
        #: The first line of bare separators, and the same once a point has followed it.
        self._bare = self.gap = 0

    def values(self, lines: list[str], start: int) -> Array:
        width, plain = len(self.names), self.dialect.plain(lines)
        if plain is not None and plain.shape[1] == width:
            self.filled, self.gap = [True] * width, self._bare
            return plain
        every = range(start, start + len(lines))
        found = list(map(self._row, every, lines, self.dialect.rows(lines)))
        numbers, rows = list(compress(every, found)), list(filter(None, found))
        columns = [
            self._column(k, cells, numbers) for k, cells in enumerate(zip(*rows, strict=True))
        ]
        return np.array(columns).reshape(width, len(rows)).T

    def _row(self, number: int, line: str, cells: list[str]) -> list[str]:
        """As many cells as there are columns, or none if the line is no row."""
        if not line.strip() or COMMENT.match(line):
            return []
        if " #" in line and COMMENT.match(line, line.index(" #")):
            cells = self.dialect.cells(line.partition(" #")[0])
        if not "".join(cells).strip():
            self._bare = self._bare or number
            return []
        width, self.gap = len(self.names), self._bare
        if "".join(cells[width:]).strip():
            raise InputError(
                f"line {number}: {reprlib.repr(line.strip())} has an extra column, as the other "
                f"rows have {width}. Mend the line, or start it with # if it is a comment."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _column(self, column: int, cells: Sequence[str], lines: Sequence[int]) -> Array:
        text = "\n".join(cells)
        self.filled[column] |= bool(text.strip())
        try:
            numbers = map(float, self.dialect.pointed(text).split("\n"))
            return np.fromiter(numbers, float, len(cells))
        except ValueError:
            found = [self.dialect.number(cell) if cell else None for cell in cells]
        if None in found and column not in self.flaws:
            row = found.index(None)
            self.flaws[column] = lines[row], self._fault(cells[row].strip(), column)
        return np.array(found, float)

    def _fault(self, cell: str, column: int) -> str:
        where = f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"
        if MISSING.fullmatch(cell):
            return f"a value is missing in {where}{f' ({cell})' * bool(cell)}. {_NAN}"
        return (
            f"{reprlib.repr(cell)} in {where} is no number like -1234{self.dialect.decimal}5. "
            "Mend it, or start the line with # if it is a comment."
        )
