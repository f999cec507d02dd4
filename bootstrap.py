"""Set fplab up in .venv beside this file, then run it or its tests. Needs Python 3.11 and pip.

python bootstrap.py run [STUDY.toml ...]    `fplab run`, with any of its options
python bootstrap.py test [pytest options]   the tests, and the examples in the docstrings
python bootstrap.py frameworks [options]    the tests that need PyTorch, JAX or Dask, and the manual
python bootstrap.py lint                    ruff, mypy and the order of imports
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if sys.platform == "win32" else "bin")
#: For each job: the extras that it needs, and its commands.
JOBS = {
    "run": ("", ["fplab run"]),
    "test": ("[test]", ["pytest -n auto --maxprocesses 4 --dist loadfile"]),
    "frameworks": ("[test,test-frameworks]", ["pytest tests/frameworks fplab/integrations"]),
    "lint": ("[lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
}


def install(job, extras):
    """Once for each job, and again whenever the requirements change."""
    stamp, wanted = HOME / f"installed-for-{job}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {HOME} ...", file=sys.stderr)
    venv.create(HOME, with_pip=True, symlinks=sys.platform != "win32")
    pip = [PROGRAMS / "python", "-m", "pip", "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, "install", "--editable", f".{extras}"], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def main(job="", *options):
    if job not in JOBS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    extras, commands = JOBS[job]
    # The paths given to `run` are relative to where the user stands.
    folder = None if job == "run" else ROOT
    try:
        install(job, extras)
        for program, *words in map(str.split, commands):
            subprocess.run([PROGRAMS / program, *words, *options], cwd=folder, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
