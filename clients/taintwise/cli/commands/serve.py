from dataclasses import replace
from pathlib import Path

import click

from taintwise.cli.failures import BadInput, reported
from taintwise.cli.inputs import Inputs, with_inputs


@click.command("serve")
@click.option(
    "--listen", default="127.0.0.1:8086", show_default=True, metavar="HOST:PORT", help="The gRPC services."
)
@click.option(
    "--autoscaler-dir",
    metavar="DIR",
    help="Write the autoscaler's flags and files here. Turns on the view and the expander's listener.",
)
@click.option(
    "--autoscaler-kubeconfig",
    metavar="FILE",
    help="Take the autoscaler's credentials from here.  [default: --kubeconfig, else its service account]",
)
@click.option("--no-view", is_flag=True, help="With --autoscaler-dir, leave the cluster view out.")
@click.option("--view-listen", metavar="HOST:PORT", help="The cluster view, on loopback.")
@click.option("--view-cert", metavar="FILE", help="Its certificate.")
@click.option("--view-key", metavar="FILE", help="Its key.")
@click.option(
    "--expander-listen", metavar="HOST:PORT", help="The expander, with TLS as the autoscaler demands."
)
@click.option("--expander-cert", metavar="FILE", help="Its certificate.")
@click.option("--expander-key", metavar="FILE", help="Its key.")
@click.option("--dry-run", is_flag=True, help="Answer everything, and change nothing.")
@with_inputs
def command(
    listen: str,
    autoscaler_dir: str | None,
    autoscaler_kubeconfig: str | None,
    no_view: bool,
    dry_run: bool,
    inputs: Inputs,
    **flags: str | None,
) -> None:
    """Serve a Cluster Autoscaler as its provider, expander and cluster view."""
    import asyncio
    import logging

    from taintwise_server.handover.directory import AutoscalerDirectory
    from taintwise_server.serve import serve
    from taintwise_server.serve_options import ListenerFlags, serve_options

    if autoscaler_kubeconfig and not autoscaler_dir:
        raise BadInput(
            "--autoscaler-kubeconfig is only used to write --autoscaler-dir; add that, or remove it"
        )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    view, expander = (
        ListenerFlags(*(flags[f"{name}_{part}"] for part in ListenerFlags._fields))
        for name in ("view", "expander")
    )
    directory = None
    if autoscaler_dir:
        directory = AutoscalerDirectory(
            Path(autoscaler_dir).absolute(), autoscaler_kubeconfig or inputs.kubeconfig
        )
    with reported():
        options = serve_options(listen, view, expander, directory, no_view=no_view)
        asyncio.run(serve(inputs.config_source(), inputs.origin(), replace(options, dry_run=dry_run)))
