"""Users' numbers are put into one form, or refused by name."""

import numpy as np
import pytest

import fplab as fp
from fplab.base import arguments, files


def test_forms():
    assert arguments.count(1e5, "n") == 100_000 and arguments.count(np.int8(3), "n") == 3
    assert arguments.span(2) == (0, 2) and arguments.span([-1, 2]) == (-1, 2)
    points, scalars, vectors = arguments.points(np.ones((4, 3, 2), int), 2)
    assert (points.shape, points.dtype, scalars, vectors) == ((12, 2), float, (4, 3), (4, 3, 2))


@pytest.mark.parametrize(
    ("check", "value"),
    [
        *((arguments.reals, v) for v in ("1", None, 1j, [1, [2]], np.nan, np.ma.masked)),
        *((arguments.positive, v) for v in (0, [1, 2], np.inf)),
        *((arguments.count, v) for v in (0, 2.5, True, "3", np.nan)),
    ],
)
def test_a_refusal_names_the_argument(check, value):
    with pytest.raises(fp.InputError, match=r"^width"):
        check(value, "width")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (file := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.whole(file) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
