"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any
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
        with draft.open("r+b") as file:  # a full disk may only say so now
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_netcdf(data: Any, path: Path) -> None:
    """By way of memory: HDF5 itself crashes the process if the disk fills up under it."""
    from xarray.backends import H5NetCDFStore

    # `to_netcdf` would ask any running Dask cluster for a lock, which fails for memory.
    with H5NetCDFStore.open(memory := BytesIO(), "w", lock=False) as store:
        data.dump_to_store(store)
    path.write_bytes(memory.getbuffer())
