"""The limits on what a call may ask for. Each lies well above real use, and is checked at once."""

from fplab.base.errors import InputError

#: By the name of a count: its limit, and the way round it.
COUNTS = {
    "n": (200_000_000, "Use fewer, or fp.compare_blocks, which keeps only their counts."),
    "steps": (10_000_000, "Take fewer."),
    "corrections": (10_000, "Take fewer."),
}
#: The numbers in one result, which then takes 3.2 GB.
NUMBERS = 400_000_000


def check_size(numbers: int, what: str, fix: str) -> None:
    if numbers > NUMBERS:
        raise InputError(
            f"{what} would hold {numbers:,} numbers, which take {8e-9 * numbers:,.1f} GB, and the "
            f"limit is {NUMBERS:,}. {fix}"
        )
