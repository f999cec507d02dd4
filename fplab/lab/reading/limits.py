"""How large a sample file may be. Within these, reading one takes less than 4 GiB."""

from fplab.base.errors import InputError

#: Of a text or .npy file, which is held in memory: 25 million points in 2D, at 17 digits.
BYTES = 1_000_000_000
NUMBERS = 50_000_000
#: A table with more than these has its points in columns.
COLUMNS, LINE = 32, 2000


def check_bytes(count: int) -> None:
    if count > BYTES:
        raise InputError(f"It is larger than the limit of {BYTES:,} bytes. Keep fewer points.")


def check_numbers(count: int) -> None:
    if count > NUMBERS:
        raise InputError(
            f"It holds {count:,} numbers, and the limit is {NUMBERS:,}. Keep fewer points."
        )


def check_columns(count: int, place: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{place}: there are {count:,} columns. Give one row to each point; "
            "if each column is a point, transpose the table."
        )
