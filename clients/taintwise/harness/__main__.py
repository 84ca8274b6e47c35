"""The harness's command line. It exits 0 if no check fails, 1 if one does, and 2 on bad usage."""

import shutil

import click

from taintwise.harness import engine, expander, provider, scaling
from taintwise.harness.checks import FAILED, PASSED, SKIPPED, run_checks
from taintwise.harness.grpcurl import Grpcurl
from taintwise.harness.health import HEALTH, health_checks, reflection_checks
from taintwise_simulator.objects.pod import DEFAULT_SCHEDULER

_FILE = click.Path(exists=True, dir_okay=False)
_SECONDS = click.FloatRange(min=0, min_open=True)


@click.command(context_settings={"show_default": True})
@click.option("--address", default="127.0.0.1:8086", metavar="HOST:PORT", help="The server's --listen.")
@click.option("--proto", is_flag=True, help="Use the shipped .proto files instead of reflection.")
@click.option("--engine-only", is_flag=True, help="The address is the server's --engine-listen.")
@click.option("--scale", metavar="GROUP", help="Also order one real machine, and remove it again.")
@click.option("--boot-timeout", type=_SECONDS, default=900, help="Seconds to wait for that machine.")
@click.option("--only", default="", metavar="TEXT", help="Run only the checks whose title holds this.")
@click.option("--scheduler-name", default=DEFAULT_SCHEDULER, help="One that the server allows.")
@click.option("--timeout", type=_SECONDS, default=30, help="Seconds to wait for each call.")
@click.option("--cacert", type=_FILE, help="Use TLS, and trust this authority.")
@click.option("--cert", type=_FILE, help="The client's certificate, for mutual TLS.")
@click.option("--key", type=_FILE, help="That certificate's key.")
@click.option("--grpcurl", "program", default="grpcurl", help="The program to run.")
def main(
    address: str,
    proto: bool,
    engine_only: bool,
    scale: str | None,
    boot_timeout: float,
    only: str,
    scheduler_name: str,
    timeout: float,
    program: str,
    **tls_files: str | None,
) -> None:
    """Calls every RPC of a running taintwise through grpcurl, and checks the answers.

    Without --scale, no group changes size.
    """
    if shutil.which(program) is None:
        raise click.UsageError(f"{program} is missing: install conda-forge's grpcurl, or give --grpcurl PATH")
    if (tls_files["cert"] is None) != (tls_files["key"] is None):
        raise click.UsageError("--cert and --key go together")
    if engine_only and scale:
        raise click.UsageError("--scale needs the provider, which --engine-only leaves out")
    transport = [f"-{flag}={path}" for flag, path in tls_files.items() if path] or ["-plaintext"]
    grpcurl = Grpcurl(program, address, [*transport, f"-max-time={timeout}"], by_reflection=not proto)
    client = provider.Provider(grpcurl, provider.SERVICE)
    services = (
        [engine.SERVICE] if engine_only else [HEALTH, provider.SERVICE, expander.SERVICE, engine.SERVICE]
    )
    suites = [reflection_checks(grpcurl, services), health_checks(grpcurl)]
    if not engine_only:
        suites += [provider.checks(client), expander.checks(client, scheduler_name)]
    suites += [engine.checks(grpcurl, scheduler_name), scaling.checks(client, scale, boot_timeout)]
    outcomes = run_checks(suites, only, click.echo)
    if not outcomes:
        raise click.UsageError(f"no check has {only!r} in its title")
    click.echo(f"{outcomes[PASSED]} passed, {outcomes[SKIPPED]} skipped, {outcomes[FAILED]} failed")
    raise SystemExit(1 if outcomes[FAILED] else 0)


if __name__ == "__main__":
    main(prog_name="python -m taintwise.harness")
