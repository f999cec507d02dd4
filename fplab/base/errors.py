"""The three ways in which fplab declines to give a number."""


class InputError(ValueError):
    """An argument or a file breaks a rule. The message gives the value, the rule and the fix."""


class Unresolved(RuntimeError):
    """The tolerance cannot be met. The message says where, why and what would work."""


class Diverged(InputError):
    """Particles blew up, or their step sizes make that certain."""
