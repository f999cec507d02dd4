"""The user's sampler, named as FILE.py:FUNCTION."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from fplab.base import arguments
from fplab.base.errors import InputError
from fplab.checks.subject import account

#: Not the file's own name, which may be that of a module in use.
_MODULE = "_fplab_script"


@contextmanager
def loaded(name: str) -> Iterator[Any]:
    """The function. Meanwhile its folder can be imported from, and what it prints is set aside."""
    file, _, function = name.rpartition(":")
    if not file or not function.replace(".", "_").isidentifier():
        raise InputError(f"{name!r} must name a file and a function in it, as in sampler.py:run.")
    path = Path(file)
    if not path.is_file():
        raise InputError(f"{path} is no file. Name the Python file that holds {function}.")
    saved = sys.path, sys.argv
    sys.path, sys.argv = [str(path.resolve().parent), *sys.path], [file]
    try:
        with redirect_stdout(sys.stderr):
            yield _member(_module(path), function, path)
    except SystemExit as error:
        # Its status would pass for a verdict.
        raise InputError(
            f"{path} called sys.exit({error.code!r}). A sampler must return, and a script's own "
            'work belongs under if __name__ == "__main__".'
        ) from None
    finally:
        sys.path, sys.argv = saved
        sys.modules.pop(_MODULE, None)


def _module(path: Path) -> ModuleType:
    sys.modules[_MODULE] = module = ModuleType(_MODULE)
    module.__file__ = str(path)
    try:
        # From the source: cached bytecode can miss an edit that was made within the second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"Running {path} {account(error)}. Mend that first.") from None
    return module


def _member(module: ModuleType, name: str, path: Path) -> Any:
    try:
        return attrgetter(name)(module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if callable(value)]
        advice = arguments.suggestion(name, known) if known else "It defines no function."
        raise InputError(f"{path} has no {name}. {advice}") from None
