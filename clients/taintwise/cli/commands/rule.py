"""`taintwise rule`. It prints manifests, for `taintwise preview` and `kubectl apply`."""

from functools import partial

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.names import node_names, with_selector
from taintwise.cli.output import emit, plain, warn
from taintwise.cli.yaml_text import as_yaml
from taintwise_server.api.questions.catalog import DraftRules
from taintwise_simulator.reports.draft.rules import EFFECTS


@click.command("rule")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@with_selector("the nodes")
@click.option("--key", required=True, metavar="KEY", help="The taint's key, such as example.com/maintenance.")
@click.option("--value", default="", metavar="VALUE", help="The taint's value.")
@click.option(
    "--effect",
    type=click.Choice(EFFECTS),
    default=EFFECTS[0],
    show_default=True,
    help="NoExecute also evicts the pods that use the devices.",
)
@click.option("--driver", default="", metavar="NAME", help="Only this driver's devices.")
@click.option("--device", default="", metavar="NAME", help="Only the device of this name, on each node.")
@click.option(
    "--api-version", default="", metavar="VERSION", help="By default, the one that the cluster serves."
)
@partial(with_asker, formats=("yaml", "json", "name"))
def command(nodes: tuple[str, ...], asker: Asker, **given: str) -> None:
    """Print DeviceTaintRules that taint the devices of these nodes. Applies nothing."""
    drafted = asker.ask(DraftRules(node_names(nodes), **given))
    if asker.output == "yaml":
        click.echo("".join(f"---\n{as_yaml(plain(rule))}" for rule in drafted.rules), nl=False)
    else:
        names = [f"devicetaintrule.resource.k8s.io/{rule['metadata']['name']}" for rule in drafted.rules]
        listed = {"apiVersion": "v1", "kind": "List", "items": drafted.rules}
        emit(listed, asker.output, lambda _: (), lambda _: names)
    warn(drafted.warnings)
