"""The error that users can mend."""


class SlipperyError(ValueError):
    """Bad input. The message names the cause, and the command prints it without a traceback."""


class NonFiniteAction(SlipperyError):
    """Under a protocol this marks the run as diverged."""
