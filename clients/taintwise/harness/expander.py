"""Checks of the autoscaler's Expander service, with made-up pods on a real group's template."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

from taintwise.harness.checks import Check, CheckSkipped, expect_equal
from taintwise.harness.grpcurl import Service
from taintwise.harness.provider import MADE_UP, Provider
from taintwise_protos.autoscaler import expander_pb2
from taintwise_protos.k8s import node_pb2, pod_pb2

SERVICE = expander_pb2.DESCRIPTOR.services_by_name["Expander"]
# Only the Node in our request has it, so no node that exists or is on order can serve the pod.
_LABEL = "taintwise.dev/harness"


def checks(provider: Provider, scheduler_name: str) -> Iterator[Check]:
    expander = _Expander(provider, scheduler_name)
    yield Check("BestOptions returns no option for none", expander.check_no_options)
    for fields in ("new", "old"):
        offer = partial(expander.check_offer, old_fields=fields == "old")
        yield Check(
            f"BestOptions returns an option whose pod fits, in {fields} fields", partial(offer, fits=True)
        )
        yield Check(
            f"BestOptions drops an option whose pod is too big, in {fields} fields",
            partial(offer, fits=False),
        )


class _Expander:
    def __init__(self, provider: Provider, scheduler_name: str) -> None:
        self._provider, self._scheduler_name = provider, scheduler_name
        self._service = Service(provider.grpcurl, SERVICE)

    def check_no_options(self) -> None:
        expect_equal("the number of options", len(self._service.call("BestOptions").options), 0)

    def check_offer(self, *, fits: bool, old_fields: bool) -> None:
        (group_id, node), pod = self._group_with_room, self._pod(fits)
        option = expander_pb2.Option(nodeGroupId=group_id, nodeCount=1)
        if old_fields:
            option.pod.append(pod)
            reply = self._service.call("BestOptions", options=[option], nodeMap={group_id: node})
        else:
            option.podBytes.append(pod.SerializeToString())
            nodes = {group_id: node.SerializeToString()}
            reply = self._service.call("BestOptions", options=[option], nodeBytesMap=nodes)
        expect_equal("the choice", [kept.nodeGroupId for kept in reply.options], [group_id] if fits else [])

    @cached_property
    def _group_with_room(self) -> tuple[str, node_pb2.Node]:
        for group in self._provider.groups:
            if self._provider.target_size(group.id) < group.maxSize:
                with suppress(CheckSkipped):
                    node = node_pb2.Node.FromString(self._provider.template(group.id)[1].nodeBytes)
                    node.metadata.labels[_LABEL] = "true"
                    return group.id, node
        raise CheckSkipped("no group has both a template and room to grow")

    def _pod(self, fits: bool) -> pod_pb2.Pod:
        pod = pod_pb2.Pod()
        pod.metadata.namespace = "default"
        pod.metadata.name = pod.metadata.uid = f"{MADE_UP}-{'small' if fits else 'huge'}"
        pod.spec.schedulerName = self._scheduler_name
        pod.spec.nodeSelector[_LABEL] = "true"
        pod.spec.tolerations.add(operator="Exists")
        pod.spec.containers.add(name="main").resources.requests["cpu"].string = "1m" if fits else "1M"
        pod.status.phase = "Pending"
        return pod
