import os
from typing import Any

import click

from taintwise.cli.inputs import Inputs, reported, with_inputs

_ADDRESS = "HOST:PORT"


@click.command("serve", context_settings={"show_default": True})
@click.option(
    "--listen",
    default="127.0.0.1:8086",
    metavar=_ADDRESS,
    help="Address of the provider, the expander and the Engine API.",
)
@click.option("--cert", metavar="FILE", help="Certificate for mutual TLS on --listen.")
@click.option("--key", metavar="FILE", help="Private key of --cert.")
@click.option("--client-ca", metavar="FILE", help="CA of the client certificates on --listen.")
@click.option("--allow-plaintext", is_flag=True, help="Serve gRPC without TLS on a non-loopback address.")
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
@click.option("--autoscaler-cert", metavar="FILE", help="With mutual TLS, the autoscaler's certificate.")
@click.option("--autoscaler-key", metavar="FILE", help="Private key of --autoscaler-cert.")
@click.option("--autoscaler-cacert", metavar="FILE", help="CA that signed --cert.  [default: --client-ca]")
@click.option("--no-view", is_flag=True, help="With --autoscaler-dir, leave the cluster view out.")
@click.option("--view-listen", metavar=_ADDRESS, help="Address of the cluster view; loopback only.")
@click.option("--view-cert", metavar="FILE", help="TLS certificate for --view-listen.")
@click.option("--view-key", metavar="FILE", help="Private key of --view-cert.")
@click.option("--expander-listen", metavar=_ADDRESS, help="Address of the expander's TLS listener.")
@click.option("--expander-cert", metavar="FILE", help="TLS certificate for --expander-listen.")
@click.option("--expander-key", metavar="FILE", help="Private key of --expander-cert.")
@click.option("--engine-listen", metavar=_ADDRESS, help="Address for the read-only Engine API alone.")
@click.option("--engine-cert", metavar="FILE", help="TLS certificate for --engine-listen.")
@click.option("--engine-key", metavar="FILE", help="Private key of --engine-cert.")
@click.option("--engine-client-ca", metavar="FILE", help="Require client certificates from this CA.")
@click.option("--metrics-listen", metavar=_ADDRESS, help="Address of metrics and probes, over HTTP.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Format of the log on standard error.",
)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@click.option(
    "--stale-after",
    default="10s",
    metavar="DURATION",
    help="Refuse orders and deletions once the cluster has been out of reach for this long.",
)
@click.option(
    "--watch-timeout",
    default="40s",
    metavar="DURATION",
    help="Renew each watch after this long. A shorter time finds a silent connection sooner.",
)
@click.option("--dry-run", is_flag=True, help="Log orders and deletions instead of making them.")
@with_inputs
def command(inputs: Inputs, log_format: str, log_level: str, **given: Any) -> None:
    """Serve a Cluster Autoscaler as its provider, expander and cluster view."""
    if log_format == "json":
        # gRPC's core reads this as it loads. Its lines would not be JSON.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    import asyncio

    from taintwise_server.app.logs import start_logging
    from taintwise_server.app.serve import serve
    from taintwise_server.app.serve_options import DirectoryFlags, ListenerFlags, ServeFlags, serve_options

    def take(prefix: str, names: tuple[str, ...]) -> list[str | None]:
        return [given.pop(prefix + name, None) for name in names]

    start_logging(log_format, log_level)
    main, view, expander, engine = (
        ListenerFlags(*take(prefix, ListenerFlags._fields))
        for prefix in ("", "view_", "expander_", "engine_")
    )
    directory = DirectoryFlags(*take("autoscaler_", DirectoryFlags._fields))
    flags = ServeFlags(main, view, expander, engine, directory, inputs.kubeconfig, **given)
    with reported():
        options = serve_options(flags)
        asyncio.run(serve(inputs.config_source(), inputs.origin(), options))
