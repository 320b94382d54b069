"""The one exception that this package raises for bad input."""


class ContinuumError(ValueError):
    """Bad input. The message names the cause, and the command line prints it with no traceback."""
