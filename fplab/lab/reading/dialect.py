"""How a text file separates its cells and writes its numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fplab.base.arguments import Array

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([edf][-+]?\d+)?|nan|inf|infinity)", re.I | re.A)
#: No whole number is written so, but the digits around a decimal comma are.
_FRACTION = re.compile(r"^-0,\d|^-?\d+,0\d")
#: Fortran and Julia mark an exponent with d or f.
_EXPONENT = re.compile(r"[df](?=[-+\d])", re.I)


@dataclass(frozen=True)
class Dialect:
    #: A space stands for any run of spaces and tabs.
    delimiter: str
    decimal: str

    def rows(self, lines: Sequence[str]) -> list[list[str]]:
        """The cells of each line."""
        if self.delimiter == " ":
            lines = [line.strip().replace("\t", " ") for line in lines]
        rows = list(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True))
        # A quote that is never closed must not swallow the lines after it.
        return rows if len(rows) == len(lines) else [self.rows([line])[0] for line in lines]

    def plain(self, lines: Sequence[str]) -> Array | None:
        """Lines with nothing but numbers in them, read three times as fast as cell by cell."""
        text, mark = self.pointed("".join(lines)), self.delimiter.strip(" ") or None
        try:
            return np.loadtxt(
                text.split("\n"), delimiter=mark, comments=None, quotechar='"', ndmin=2
            )
        except ValueError:
            return None

    def cells(self, line: str) -> list[str]:
        """Those of one line, up to the last that is filled."""
        cells = [cell.strip() for cell in self.rows([line])[0]]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def pointed(self, text: str) -> str:
        """With decimal points. A point beside decimal commas may group thousands, and is spoilt."""
        text = text.replace("−", "-").replace("_", "?")
        return text if self.decimal == "." else text.replace(".", "?").replace(",", ".")

    def number(self, cell: str) -> float | None:
        text = self.pointed(unicodedata.normalize("NFKC", cell)).strip()
        return float(_EXPONENT.sub("e", text)) if _NUMBER.fullmatch(text) else None

    def has_number(self, line: str) -> bool:
        return any(self.number(cell) is not None for cell in self.cells(line))

    def reads(self, lines: Iterable[str]) -> int:
        """How many digits of the lines are in cells that are numbers."""
        cells = (cell for line in lines for cell in self.cells(line))
        return sum(sum(map(str.isalnum, cell)) for cell in cells if self.number(cell) is not None)


#: Of two that read a file equally well, the earlier is taken.
_DIALECTS = [Dialect(mark, decimal) for decimal in ".," for mark in (",", "\t", ";", "|", " ")]


def dialect_of(first: Sequence[str], later: Sequence[str], dim: int) -> Dialect:
    """From a file's first lines, and some later ones that are no titles."""
    scores = [dialect.reads(later) for dialect in _DIALECTS]
    best = [found for found, score in zip(_DIALECTS, scores, strict=True) if score == max(scores)]
    commas, fractions = _DIALECTS[0], Dialect(";", ",")
    if best[0] == commas and fractions in best and any("," in line for line in later):
        # Each line is like 1,5: two whole numbers, or one with a decimal comma.
        headed = any(len(commas.cells(line)) == 2 and not commas.has_number(line) for line in first)
        if any(map(_FRACTION.match, later)) or (dim == 1 and not headed):
            return fractions
    return best[0]
