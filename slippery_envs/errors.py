"""The error that users can mend."""


class SlipperyError(ValueError):
    """Bad input. The message names the cause, and the command prints it without a traceback."""
