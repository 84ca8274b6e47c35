class InputError(Exception):
    """The user's configuration, files or arguments are wrong. The message names the place and the fix."""


class ClusterError(Exception):
    """An API server could not be reached, or refused a request."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None: there was no answer, so a write may or may not have happened
