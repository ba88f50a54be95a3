"""The two ways in which a job ends early."""


class VoxbayesError(Exception):
    """A refusal, worded for the user: it names the cause and, where there is one, the remedy."""


class CancelledError(VoxbayesError):
    """The caller asked the job to stop."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
