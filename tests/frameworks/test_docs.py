"""Every code block of the manual runs, every link leads somewhere, and the API page is current."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import matplotlib
import pytest
from typer.testing import CliRunner

from fplab.lab.cli import app

matplotlib.use("agg")
ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def command(line):
    match shlex.split(line, comments=True):
        case ["fplab", *words] | ["python3", "bootstrap.py", "run" as words]:
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, done.output
        case ["python3", "bootstrap.py", job]:  # CI runs it as a step of its own
            assert f"bootstrap.py {job}\n" in (ROOT / ".ci/run").read_text()
        case _:
            pytest.fail(f"Nothing runs this line: {line}")


@EACH_PAGE
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    """A block whose first line is a comment that names a file is saved as that file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    names = {"__name__": "manual"}
    for language, code in blocks(page):
        # Docstrings' examples run as doctests, and text is output.
        assert language in ("python", "sh", "toml", "pycon", "text")
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            for line in code.splitlines():
                command(line)
        elif language == "toml":
            Path("block.toml").write_text(code, "utf-8")
            command("fplab run block.toml")
    for name, test in [*names.items()]:
        if name.startswith("test_"):
            test()


@EACH_PAGE
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_page_is_what_the_docstrings_give():
    builder = runpy.run_path(str(ROOT / "docs/build_api.py"))
    assert builder["PAGE"].read_text("utf-8") == builder["page"](), "Run docs/build_api.py."
