"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

from fplab.base.errors import InputError


@contextmanager
def whole(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which replaces `path` only once it is finished."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"{target} cannot be written: name a file in a folder that exists.")
    draft = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
