"""The errors that the package raises on purpose. Each message is one line that names the cause."""


class InputError(ValueError):
    """The input cannot be analysed as it is."""


class NoValidTestError(InputError):
    """The input is well formed, but no test of it would hold its error rate."""


class ConvergenceError(RuntimeError):
    """The solver could not reach the tolerance that was asked for."""
