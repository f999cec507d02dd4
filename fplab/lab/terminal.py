"""What the command line prints: progress, a table, or JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table

from fplab.base.arguments import Progress
from fplab.lab import summary

#: Seconds between lines of progress in a log, which has no bar to redraw.
_PAUSE = 5


@contextmanager
def progress() -> Iterator[Progress]:
    """A callback that shows progress on the error stream."""
    console, due = Console(stderr=True, markup=False, highlight=False), monotonic() + _PAUSE
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    with bars.Progress(
        *columns,
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("starting", total=1)

        def tell(name: str, share: float) -> None:
            nonlocal due
            # A bar that reaches its total stops its clock for good.
            bar.update(task, description=name, completed=min(share, 0.999))
            if bar.disable and monotonic() > due:
                console.print(f"{name} {share:.0%}")
                due = monotonic() + _PAUSE

        yield tell


def _flat(values: Mapping[str, Any]) -> str:
    """JSON has no infinity or NaN, so those are null."""
    undefined = {
        k: None for k, v in values.items() if isinstance(v, float) and not math.isfinite(v)
    }
    return json.dumps({**values, **undefined}, indent=1)


def as_json(results: Mapping[str, Any]) -> str:
    return _flat(
        {
            f"{label}.{name}": value
            for label, result in results.items()
            for name, value in summary.scalars(result).items()
        }
    )


def verdict(status: str, reason: str, numbers: Mapping[str, Any], in_json: bool) -> str:
    return (
        _flat({"status": status, "reason": reason, **numbers}) if in_json else f"{status}: {reason}"
    )


def print_table(results: Mapping[str, Any]) -> None:
    # Wide enough that no number is ever cut short to fit a window.
    console = Console(markup=False, highlight=False, width=200)
    table = Table(*(Column(name) for name in ("", *summary.COLUMNS)), box=None, pad_edge=False)
    for label, result in results.items():
        if summary.is_comparison(result):
            table.add_row(label, *summary.row(result))
        else:
            numbers = (f"{k} = {summary.shown(v)}" for k, v in summary.scalars(result).items())
            console.print(f"{label}: {', '.join(numbers)}")
    if table.rows:
        console.print("", table)
