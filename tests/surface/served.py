"""What a running server shows on --metrics-listen, as one fact per line."""

from tests.server.app.secured import SecuredServer
from tests.support import manifests as m

_CONFIG = {"nodeGroups": [m.group(simulated={"initialSize": 1, "bootTime": "0s"})]}
# Alerts select by these labels' values, which do not depend on the cluster.
_FIXED_LABELS = ("area", "state", "result", "le", "service", "method", "listener")


def served(plane, directory, awaited=(), **options):
    """Waits for a sample of the `awaited` metrics, or else of all."""
    plane.api.create(m.rule("freeze", driver=m.DRIVER))
    with SecuredServer(directory, "--kubeconfig", plane.kubeconfig, config=_CONFIG, **options) as server:

        def ours():
            families = [family for family in server.families() if family.name.startswith("taintwise_")]
            sampled = {sample.name for family in families for sample in family.samples}
            return (sampled >= set(awaited) if awaited else all(f.samples for f in families)) and families

        server.wait_for_state("READY")
        families = server.process.wait_until(ours, "each metric to have a sample")
        facts = {f"health {path} answers {server.probe(path)}" for path in ("/livez", "/readyz", "/startupz")}
        facts |= {f"health /readyz has {key}" for key in server.report()}
    for family in families:
        for name, labels, *_ in family.samples:
            facts.add(f"metric {name} is a {family.type}")
            facts |= {f"metric {name} has the label {label}" for label in labels}
            facts |= {f"metric {name} has {k}={v}" for k, v in labels.items() if k in _FIXED_LABELS}
    return facts
