"""Sample files as people save them give the very same points, or a refusal that names the cause."""

import csv
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from fplab import InputError
from fplab.lab.reading import limits
from fplab.lab.reading.samples import read

X = np.random.default_rng(0).normal(size=(30, 2)) * [1, 300]
AXES = ("x", "y")


def lines(pattern, decimal="."):
    """The points, one to a line; i counts from 0 and j from 1."""
    shown = [[repr(value).replace(".", decimal) for value in row] for row in X.tolist()]
    return "".join(pattern.format(x=x, y=y, i=i, j=i + 1) + "\n" for i, (x, y) in enumerate(shown))


def spliced(text, line, new):
    """With a new line that has this number."""
    old = text.splitlines(keepends=True)
    return "".join([*old[: line - 1], new + "\n", *old[line - 1 :]])


def saved(x, **options):
    np.savetxt(text := io.StringIO(), x, **options)
    return text.getvalue()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    def through_a_file(content, axes=AXES, t=None, name="samples.csv"):
        if isinstance(content, np.ndarray):
            np.save(path := folder / "samples.npy", content)
        elif isinstance(content, xr.Dataset | xr.DataArray):
            content.to_netcdf(path := folder / "samples.nc")
        else:
            path = folder / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, axes, t)

    return through_a_file


PLAIN, LINE = lines("{x},{y}"), lines("{x}")
PLANE = {
    "commas": PLAIN,
    "semicolons": lines("{x};{y}"),
    "tabs": "x\ty\n" + lines("{x}\t{y}"),
    "spaces": saved(X),
    "aligned": "   y    x\n" + lines("  {y:>25} \t {x:>25} "),
    "decimal commas": "x;y\n" + lines("{x};{y}", ","),
    "decimal commas and tabs": lines("{x}\t{y}", ","),
    "decimal commas and spaces": lines("{x} {y}", ","),
    "decimal commas in quotes": lines('"{x}","{y}"', ","),
    "space after the comma": "y, x\n" + lines("{y}, {x}"),
    "order and case": "Y,X\n" + lines("{y},{x}"),
    "units in the names": "y (m/s),x [m]\n" + lines("{y},{x}"),
    "units among spaces": "y (m/s) x (m)\n" + lines("{y} {x}"),
    "a row of units": "y,x\nm/s,m\n" + lines("{y},{x}"),
    "other names": "position,speed\n" + PLAIN,
    "numbered names": "V2,V1\n" + lines("{y},{x}"),
    "Stan": "x[2],x[1]\n" + lines("{y},{x}"),
    "NumPy's header": saved(X[:, ::-1], header="y x"),
    "NumPy's header with other separators": saved(X[:, ::-1], header="run 3\ncolumns: y, x"),
    "pandas": pd.DataFrame(X, columns=AXES).to_csv(),
    "pandas without names": pd.DataFrame(X).to_csv(),
    "pandas without names or index": pd.DataFrame(X).to_csv(index=False),
    "pandas without header": pd.DataFrame(X).to_csv(header=False),
    "pandas, filtered": pd.DataFrame(X, index=7 * np.arange(30)[::-1]).to_csv(),
    "pandas, saved twice": ",Unnamed: 0,x,y\n" + lines("{i},{i},{x},{y}"),
    "R write.csv": '"","V1","V2"\n' + lines('"{j}",{x},{y}'),
    "R write.csv2": '"";"y";"x"\n' + lines('"{j}";{y};{x}', ","),
    "R write.table": '"y" "x"\n' + lines('"{j}" {y} {x}'),
    "R write.table with row names": '"V1" "V2"\n' + lines('"p{j}" {x} {y}'),
    "R, saved twice": '"","X","y","x"\n' + lines('"{j}",{j},{y},{x}'),
    "an index called #": "#,y,x\n" + lines("{j},{y},{x}"),
    "MATLAB": "% samples\n" + lines("   {x}\t{y}\t"),
    "Fortran": saved(X).replace("e", "D"),
    "typographic minus": PLAIN.replace("-", "−"),
    "comments": "# seed 1, 2\nx,y\n" + spliced(PLAIN, 9, "# 1,2") + "// end\n",
    "comments after rows": lines("{x},{y} # particle {i}"),
    "titles": "Run 3 of 12,\n,\nseed,42\nExported 2024-01-02\n\ny,x\n" + lines("{y},{x}"),
    "a title alone": "30 samples at t = 0.5\n" + lines("{x} {y}"),
    "a title in Windows-1252": "Größe in µm\nx,y\n".encode("cp1252") + PLAIN.encode(),
    "Excel's separator line": "sep=;\nx;y\n" + lines("{x};{y}", ","),
    "empty rows": "\nx,y\n\n" + spliced(PLAIN, 5, "  ") + ",\n,\n\n",
    "a spreadsheet's empty rows": "id;x;y\n" + spliced(lines("{j};{x};{y}", ","), 5, ";;"),
    "empty columns": ",y,,x,\n" + lines(",{y},,{x},"),
    "byte-order mark": "\ufeffy,x\n" + lines("{y},{x}"),
    "byte-order mark before a number": "\ufeff" + PLAIN,
    "CRLF": ("x,y\n" + PLAIN).replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "npy": X,
    "npy, big-endian and by columns": np.asfortranarray(X.astype(">f8")),
    "npy with fields": np.rec.fromarrays(X.T[::-1], names="Y,X"),
    "nc": xr.DataArray(X),
    "nc, labelled": xr.DataArray(X.T[::-1], {"axis": ["y", "x"]}, ("axis", "particle")),
    "nc, a variable to an axis": xr.Dataset({"Y": ("n", X[:, 1]), "X": ("n", X[:, 0])}),
    "nc, among others": xr.Dataset({"samples": (("n", "d"), X), "loss": ("k", [1, 2])}),
}
ON_A_LINE = {
    "bare": LINE,
    "any name": "final position (m)\n" + LINE,
    "called sample": "sample\n" + LINE,
    "decimal commas": lines("{x}", ","),
    "decimal commas under a name": "x\n" + lines("{x}", ","),
    "an index without a header": lines("{j},{x}"),
    "pandas": pd.Series(X[:, 0]).to_csv(),
    "pandas without index": pd.Series(X[:, 0]).to_csv(index=False),
    "R write.table": '"x"\n' + lines('"{j}" {x}'),
    "npy": X[:, 0],
    "nc": xr.Dataset({"x": X[:, 0]}),
}


@pytest.mark.parametrize("form", PLANE)
def test_forms_in_2d(load, form):
    assert np.array_equal(load(PLANE[form]).x, X)


@pytest.mark.parametrize("form", ON_A_LINE)
def test_forms_in_1d(load, form):
    assert np.array_equal(load(ON_A_LINE[form], ["x"]).x, X[:, :1])


def test_a_point_in_each_column_of_an_array(load):
    assert np.array_equal(load(np.tile(X, (2, 1)).T).x, np.tile(X, (2, 1)))


def test_classic_netcdf(load):
    content = bytes(xr.DataArray(X, name="points").to_netcdf(engine="scipy"))
    assert np.array_equal(load(content, name="classic.NC").x, X)


def test_the_dimension_settles_what_a_comma_is(load):
    assert load("1,5\n2,25\n7,5\n", ["x"]).x.tolist() == [[1.5], [2.25], [7.5]]
    assert load("1,5\n2,25\n7,5\n").x.tolist() == [[1, 5], [2, 25], [7, 5]]


def test_axes_that_differ_in_case_only(load):
    assert np.array_equal(load("s,S\n" + lines("{y},{x}"), ["S", "s"]).x, X)


@pytest.mark.parametrize(
    "content",
    [
        "y,Time,x\n" + lines("{y},0.5,{x}"),
        ",t (s),x,y\n" + lines("{i},0.5,{x},{y}"),
        "# t x1 x2\n" + lines("0.5 {x} {y}"),
        xr.DataArray(X, {"time": 0.5}),
        xr.DataArray(X, attrs={"t": 0.5}),
        xr.DataArray([-X, X], {"time": [1, 0.5]}, ("time", "particle", "axis")),
        pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "t": 0.5}).to_xarray(),
    ],
    ids=range(7),
)
def test_times(load, content):
    found = load(content, t=0.5)
    assert np.array_equal(found.x, X) and found.times.tolist() == [0.5] * len(X)


@pytest.mark.parametrize("line", [1, 12, 31])
def test_nan_and_infinity_are_kept(load, line):
    found = load(spliced(PLAIN, line, "NaN,-Inf")).x
    assert np.array_equal(found, np.insert(X, line - 1, [np.nan, -np.inf], 0), equal_nan=True)


LONG = "x,y\n" + 150 * PLAIN
HOLED = pd.DataFrame(np.insert(X, 3, np.nan, axis=0), columns=AXES)
REFUSED = {
    "an extra column": (2, "x,weight,y\n" + lines("{x},0.5,{y}"), "line 2: column 'weight'"),
    "an extra column of labels": (2, lines("{x},{y},3"), "line 1: column 3 is unexplained"),
    "an extra column of text": (1, "x,by\n" + lines("{x},me"), "line 2: column 'by'"),
    "steps that are no index": (1, "step,x\n" + lines("7,{x}"), "column 'step'"),
    "2D for 1D": (1, PLAIN, "line 1: column 2 is unexplained"),
    "2D in whole numbers for 1D": (1, "x,y\n1,2\n5,4\n", "column 'y' is unexplained"),
    "1D for 2D": (2, LINE, "2D, but there is one column"),
    "1D and an index for 2D": (2, lines("{i},{x}"), "beside the index"),
    "1D and a time for 2D": (2, "t,x\n" + PLAIN, "beside the time"),
    "1D with decimal commas for 2D": (2, lines("{x}", ","), "one column"),
    "an extra cell": (2, spliced(LONG, 4100, "1,2,3"), "line 4100: .* extra column"),
    "an extra cell first": (2, "1,2,3\n" + PLAIN, "line 1: .* extra column"),
    "an empty cell": (
        2,
        spliced(LONG, 4100, "1.5,"),
        "line 4100: a value is missing in column 'y'",
    ),
    "an empty cell first": (2, "1.5,\n" + PLAIN, "line 1: a value is missing"),
    "a short row": (2, spliced(lines("{x} {y}"), 7, "1.5"), "line 7: a value is missing"),
    "an empty column": (2, "x,y\n" + lines("{x},"), "line 2: a value is missing"),
    "an empty last column": (1, "id,t,x\n" + lines("{i},0.5,"), "line 2: .*missing in column 'x'"),
    "a total below an index": (1, "id,x\n" + lines("{i},{x}") + "Total,1\n", "line 32: 'Total'"),
    "R's NA first": (1, "x\nNA\n" + LINE, "line 2: a value is missing"),
    "pandas' NaN": (2, HOLED.to_csv(), "line 5: a value is missing.*na_rep"),
    "pandas' NaN without index": (2, HOLED.to_csv(index=False), "line 5: .*missing.*na_rep"),
    "pandas' NaN in 1D": (1, HOLED["x"].to_csv(index=False), "line 5: .*missing.*na_rep"),
    "a spreadsheet's error": (1, spliced(LINE, 4, "#DIV/0!"), "line 4: '#DIV/0!'"),
    "a spoilt first number": (1, "0.5o1\n" + LINE, "line 1: '0.5o1'"),
    "a word in the first row": (2, "x,y\n1.5,about 2\n" + PLAIN, "line 2: 'about 2'"),
    "a total": (2, PLAIN + "mean,0.1\n", "line 31: 'mean'"),
    "an open quote": (2, spliced(PLAIN, 4, '"1,2'), "line 4: "),
    "thousands": (2, spliced(lines("{x};{y}", ","), 4, "1.234;1"), "line 4: '1.234'"),
    "an underscore": (1, spliced(LINE, 4, "1_0"), "line 4: '1_0'"),
    "doubtful order": (2, "y,z\n" + PLAIN, "either order"),
    "a time that is NaN": (1, "t,x\n" + lines("nan,{x}"), "times holds nan"),
    "points in columns": (2, saved(np.tile(X, (9, 1)).T), "transpose"),
    "nothing": (1, "", "no rows"),
    "a header alone": (2, "x,y\n", "no rows"),
    "UTF-16": (2, PLAIN.encode("utf-16"), "UTF-8"),
    "npy of objects": (1, np.array([1.0, None]), "unpickled"),
    "npy, complex": (2, X + 1j, "real numbers"),
    "npy, empty": (2, X[:0], "no points"),
    "npy in 3D": (2, np.stack([X, X]), r"shape \(2, 30, 2\)"),
    "npy, too wide": (1, X, "unexplained"),
    "nc of a density": (1, xr.Dataset({"density": ("x", X[:, 0])}), "Name that one samples"),
    "nc, too wide": (1, xr.DataArray(X), "does not list points in 1D"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refusals(load, form):
    dim, content, words = REFUSED[form]
    with pytest.raises(InputError, match=words):
        load(content, AXES[:dim])


def test_a_damaged_array_file(load):
    np.save(file := io.BytesIO(), X)
    for content in file.getvalue()[:-9], file.getvalue().replace(b"}", b"(", 1):
        with pytest.raises(InputError, match="no whole"):
            load(content, name="damaged.npy")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


@pytest.mark.parametrize("name", ["a.npy", "a.nc", "a.pkl"])
def test_nothing_is_unpickled(load, name):
    with pytest.raises(InputError, match=name):
        load(pickle.dumps(Trap()), name=name)


@pytest.mark.parametrize(
    ("limit", "content"),
    [("BYTES", PLAIN), ("NUMBERS", PLAIN), ("NUMBERS", X), ("NUMBERS", xr.DataArray(X))],
    ids=["bytes", "text", "npy", "nc"],
)
def test_limits(load, monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 59)
    with pytest.raises(InputError, match=r"59.*fewer points"):
        load(content)


@st.composite
def files(draw):
    """Points, and a file that the standard csv module wrote from them."""
    dim, n = draw(st.integers(1, 2)), draw(st.integers(3, 12))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = rng.normal(size=(n, dim)) * 10.0 ** draw(st.integers(-9, 9))
    decimal, style = draw(st.sampled_from(".,")), draw(st.sampled_from(["{!r}", "{:.17E}"]))
    columns = [
        (draw(st.sampled_from([name, name.upper(), f"{name} (m)"])), x[:, k].tolist())
        for k, name in enumerate(AXES[:dim])
    ]
    if headed := draw(st.booleans()):
        columns = draw(st.permutations(columns + [("time", [0.5] * n)] * draw(st.booleans())))
    table = [
        [name, *(style.format(value).replace(".", decimal) for value in values)]
        for name, values in columns
    ]
    if (first := draw(st.sampled_from([None, 0, 1]))) is not None:
        table.insert(0, [draw(st.sampled_from(["", "index"])), *range(first, first + n)])
    end, text = draw(st.sampled_from(["\n", "\r\n"])), io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t ")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=end,
    )
    text.write(draw(st.sampled_from(["", "\ufeff"])))
    text.write(draw(st.sampled_from(["", "Samples from the new model" + end])))
    for row in list(zip(*table, strict=True))[not headed :]:
        text.write(draw(st.sampled_from(["", "", end, "# 1, 2; 3" + end])))
        writer.writerow(row)
    return x, text.getvalue()


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(files())
def test_any_mixture_of_forms(load, file):
    x, text = file
    assert np.array_equal(load(text, AXES[: x.shape[1]]).x, x)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text('01.,;\t "#\n\n\r-exyt', max_size=40), st.integers(1, 2))
def test_any_text_gives_points_or_a_refusal(load, text, dim):
    try:
        assert load(text, AXES[:dim]).x.shape[1] == dim
    except InputError as error:
        assert "samples.csv" in str(error)


@pytest.mark.parametrize("decimal", ".,")
def test_what_pandas_writes_for_nan_between_semicolons_is_not_passed_over(load, decimal):
    with pytest.raises(InputError, match="line 6: a row of missing values"):
        load("x;y\n" + spliced(lines("{x};{y}", decimal), 5, ";"))
