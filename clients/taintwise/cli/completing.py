"""Shell completion of the names that only a configuration or a server knows."""

import dataclasses
from contextlib import suppress

import click

from taintwise.cli.asking import Asker, ServerFlags
from taintwise.cli.failures import reported
from taintwise.cli.inputs import Inputs


def group_ids(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """A cluster is never read for this: that could take long, or swallow standard input."""
    from taintwise_server.api.questions.catalog import ListNodeGroups

    given = context.params
    inputs = Inputs(given.get("config"), example=bool(given.get("example")))
    remote = ServerFlags(*(given[field.name] for field in dataclasses.fields(ServerFlags)))
    ids: list[str] = []
    with suppress(click.ClickException), reported():
        if remote.server:
            listed = Asker(inputs, dataclasses.replace(remote, server_timeout=2)).ask(ListNodeGroups())
            ids = [group.id for group in listed.node_groups]
        else:
            ids = [group.id for group in inputs.config_source().load().node_groups]
    return [id_ for id_ in ids if id_.startswith(incomplete) and id_.isprintable()]
