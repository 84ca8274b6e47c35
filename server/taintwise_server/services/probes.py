"""Tells the harness from the autoscaler, so that checking a standby replica does not make it the writer."""

from taintwise_server.services.refusals import Context

PROBE_HEADER = "taintwise-probe"


def is_probe(context: Context) -> bool:
    return any(key == PROBE_HEADER for key, _ in context.invocation_metadata() or ())
