"""Does the theory hold with a non-linear drift and a full noise tensor that depends on the state?

Prints the table for warped-2d, and draws figures/identity_table.png.
"""

import cases
from reversal import FIGURES

import fplab as fp


def main():
    found = fp.identities(cases.CASES["warped-2d"].solve())
    print(found)
    fp.plot({"warped-2d": found}).savefig(FIGURES / "identity_table.png", dpi=80)


if __name__ == "__main__":
    main()
