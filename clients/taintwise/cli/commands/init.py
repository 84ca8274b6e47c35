import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, warn, with_output


@click.command("init", short_help="Draft a first configuration from the nodes.")
@with_output
@with_asker
def command(output: str, asker: Asker) -> None:
    """Print a first configuration, drafted from the nodes. Comments say what is left to decide."""
    from taintwise.cli.views.init import commented_yaml
    from taintwise_server.api.questions.catalog import DraftConfig

    draft = asker.ask(DraftConfig())
    if output == "json":
        emit(draft.config, output, lambda _: ())
    else:
        click.echo(commented_yaml(draft), nl=False)
    warn(draft.warnings)
