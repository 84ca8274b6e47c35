"""The kinds of failure, and text that is safe to show in their messages."""

from enum import Enum, auto


class InputError(Exception):
    """The user's configuration, files or arguments are wrong. The message names the place and the fix."""


class ClusterError(Exception):
    """An API server could not be reached, or refused a request."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None: there was no answer, so a write may or may not have happened


class Grounds(Enum):
    """Named after the gRPC status codes that they become."""

    NOT_FOUND = auto()
    INVALID_ARGUMENT = auto()
    FAILED_PRECONDITION = auto()
    UNAVAILABLE = auto()
    UNIMPLEMENTED = auto()


class Refused(Exception):
    """A call is not carried out."""

    def __init__(self, grounds: Grounds, message: str) -> None:
        super().__init__(message)
        self.grounds = grounds


def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
