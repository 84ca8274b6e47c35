"""How a command ends when it has no answer."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from taintwise.cli.text import printable
from taintwise_server.common.errors import ClusterError, InputError, Refused


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def reported() -> Iterator[None]:
    """Bad input exits 2, and a cluster that cannot be read exits 1, each with a message and no traceback."""
    try:
        yield
    except (InputError, Refused) as error:
        raise BadInput(printable(str(error))) from None
    except ClusterError as error:
        raise click.ClickException(printable(str(error))) from None
