import json

import click

from taintwise_server.config.json_schema import config_schema


@click.command("schema")
def command() -> None:
    """Print the configuration file's JSON Schema, for editors."""
    click.echo(json.dumps(config_schema(), indent=2))
