"""What this package raises for bad input, and for input that a model should not be trusted on."""


class ContinuumError(ValueError):
    """Bad input. The message names the cause, and the command line prints it with no traceback."""


class UnfamiliarInput(UserWarning):
    """The input is unlike the training data, so the answer may be wrong."""
