"""The errors that the package raises on purpose. Each message is one line that names the cause."""

from collections.abc import Sequence
from numbers import Integral


class InputError(ValueError):
    """The input cannot be analysed as it is."""


class NoValidTestError(InputError):
    """The input is well formed, but no test of it would hold its error rate."""


class ConvergenceError(RuntimeError):
    """The solver could not reach the tolerance that was asked for."""


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in choices:
        names = list(map(repr, choices))
        allowed = " or ".join(names) if len(names) == 2 else f"one of {', '.join(names)}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")


def check_count(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
