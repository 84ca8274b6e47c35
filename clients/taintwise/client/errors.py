"""What a call raises when it has no answer. "Cannot fit" is an answer."""


class TaintwiseError(Exception):
    """`code` is the name of the gRPC status, such as "NOT_FOUND"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code


class InvalidRequestError(TaintwiseError):
    """The question, or one of its objects, is wrong."""


class NotFoundError(TaintwiseError):
    """The group, template, node, pod, gang or Deployment does not exist."""


class UnavailableError(TaintwiseError):
    """The server cannot be reached, or has too many requests waiting. It is safe to try again."""


class DeadlineError(TaintwiseError):
    """No answer came within the timeout."""
