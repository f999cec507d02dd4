from functools import cache

import cases
import pytest


@pytest.fixture(scope="session")
def solved():
    """From a case's name and a time to its solution and its exact law."""
    solve = cache(lambda name: cases.CASES[name].solve())
    return lambda name, t: (solve(name), cases.CASES[name].law(t))
