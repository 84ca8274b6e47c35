import json

import click


@click.command("schema")
def command() -> None:
    """Print the configuration file's JSON Schema, for editors."""
    from taintwise_server.config.json_schema import config_schema

    click.echo(json.dumps(config_schema(), indent=2))
