"""A folder of results, in which only files that fplab wrote are ever replaced."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fplab.base.errors import InputError
from fplab.base.files import whole

#: The digest and name of each file written. It only grows, so two runs can share it.
LEDGER = ".fplab-written"


@dataclass(frozen=True)
class Folder:
    path: Path

    def claim(self, names: Iterable[str]) -> None:
        """Refuse if any of the names is taken by a foreign file, or by one edited since."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / LEDGER).open("a+b") as ledger:
            ledger.seek(0)
            ours = set(ledger)
        for name in names:
            file = self.path / name
            taken = file.exists() or file.is_symlink()
            if taken and not (file.is_file() and _entry(file, name) in ours):
                raise InputError(
                    f"{file} is in the way: fplab did not write it, or it has changed since. "
                    "Move it, or choose another folder with --out."
                )

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """A file to write to, which takes the name once it is whole."""
        with whole(self.path / name) as draft:
            yield draft
            self.claim([name])
            # Entered first, so that an interruption cannot leave a file that looks foreign.
            with (self.path / LEDGER).open("ab") as ledger:
                ledger.write(_entry(draft, name))


def _entry(file: Path, name: str) -> bytes:
    with file.open("rb") as content:
        return f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {name}\n".encode()
