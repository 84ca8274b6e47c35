"""Where a stock autoscaler would act otherwise than a drain's answer says."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.drain.chain import Chain
from taintwise_simulator.drain.report import NodeDrain
from taintwise_simulator.drain.status import Context
from taintwise_simulator.objects.pod import Pod


def drain_warnings(cluster: Cluster, nodes: Sequence[NodeDrain]) -> Iterator[str]:
    yield from (warning.message for warning in cluster.rules.warnings)
    if cluster.groups and (strays := [node.node for node in nodes if not node.node_group]):
        yield f"the autoscaler removes no node that is outside its groups: {', '.join(strays)}"
    yield from dict.fromkeys(_unheeded_rules(cluster, nodes))


def _unheeded_rules(cluster: Cluster, nodes: Sequence[NodeDrain]) -> Iterator[str]:
    options = cluster.settings.drain
    custom = {rule.name for rule in options.rules}
    stock = Chain(replace(cluster.settings, drain=replace(options, rules=())))
    context = Context(cluster.snapshot, cluster.settings, cluster.now)
    for entry in (entry for node in nodes for entry in node.pods if entry.rule in custom):
        rule, status = stock.decide(cluster.snapshot.of(Pod)[entry.pod], context)
        if status.outcome.holds_node and not entry.outcome.holds_node:
            yield f"rule {entry.rule} lets pod {entry.pod} go, but the autoscaler's own rule {rule} keeps it"
        elif entry.outcome.holds_node and not status.outcome.holds_node and not options.protect_nodes:
            yield f"the autoscaler does not heed rule {entry.rule} unless drain.protectNodes is on"
