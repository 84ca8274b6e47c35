from collections.abc import Iterable
from datetime import datetime
from typing import Self, TypeVar

import grpc

from taintwise.client.connection import (
    DEFAULT_ADDRESS,
    DEFAULT_TIMEOUT,
    Objects,
    Tls,
    as_texts,
    names,
    open_async_channel,
    own_errors,
    what_if,
)
from taintwise_protos.taintwise.v1 import engine_pb2 as pb
from taintwise_protos.taintwise.v1.engine_pb2_grpc import EngineStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


class AsyncClient:
    """Asks a running server. Create it inside the event loop that uses it.

    Each call takes `objects` to lay over the cluster for that call alone, and raises a TaintwiseError when it
    has no answer. `timeout` is in seconds, for each call.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        tls: Tls | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        self._address, self._timeout = address, timeout
        self._channel = open_async_channel(address, tls)
        self._stub = EngineStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def list_node_groups(
        self, *, selector: str = "", objects: Objects = ()
    ) -> pb.ListNodeGroupsResponse:
        """The groups that the autoscaler may resize."""
        return await self._call(
            self._stub.ListNodeGroups, pb.ListNodeGroupsRequest(selector=selector, what_if=what_if(objects))
        )

    async def get_template(self, node_group: str, *, objects: Objects = ()) -> pb.GetTemplateResponse:
        """A new node of the group, and why each taint is dropped, kept or added."""
        return await self._call(
            self._stub.GetTemplate, pb.GetTemplateRequest(node_group=node_group, what_if=what_if(objects))
        )

    async def list_devices(
        self,
        nodes: str | Iterable[str] = (),
        *,
        node_group: str = "",
        driver: str = "",
        selector: str = "",
        namespace: str = "",
        tainted: bool = False,
        objects: Objects = (),
    ) -> pb.ListDevicesResponse:
        """Each node's devices, with their taints and the claims that hold them."""
        return await self._call(
            self._stub.ListDevices,
            pb.ListDevicesRequest(
                nodes=names(nodes),
                node_group=node_group,
                driver=driver,
                selector=selector,
                namespace=namespace,
                tainted=tainted,
                what_if=what_if(objects),
            ),
        )

    async def plan(
        self, *, namespace: str = "", selector: str = "", objects: Objects = ()
    ) -> pb.PlanResponse:
        """Where each pending pod can go, and which nodes to add."""
        return await self._call(
            self._stub.Plan, pb.PlanRequest(namespace=namespace, selector=selector, what_if=what_if(objects))
        )

    async def check_drain(
        self, nodes: str | Iterable[str] = (), *, selector: str = "", objects: Objects = ()
    ) -> pb.CheckDrainResponse:
        """Whether these nodes could be removed together."""
        return await self._call(
            self._stub.CheckDrain,
            pb.CheckDrainRequest(nodes=names(nodes), selector=selector, what_if=what_if(objects)),
        )

    async def place_gang(
        self, kind: str, name: str, *, namespace: str = "", flavor: str = "", objects: Objects = ()
    ) -> pb.PlaceGangResponse:
        """Where a workload, such as a Job, fits in a Kueue topology, or which nodes it lacks."""
        return await self._call(
            self._stub.PlaceGang,
            pb.PlaceGangRequest(
                kind=kind, name=name, namespace=namespace, flavor=flavor, what_if=what_if(objects)
            ),
        )

    async def preview_rules(self, rules: Objects, *, objects: Objects = ()) -> pb.PreviewRulesResponse:
        """What these DeviceTaintRules would taint, evict and make the autoscaler buy."""
        return await self._call(
            self._stub.PreviewRules,
            pb.PreviewRulesRequest(rule_manifests=as_texts(rules), what_if=what_if(objects)),
        )

    async def explain_pod(
        self, name: str, *, namespace: str = "", objects: Objects = ()
    ) -> pb.ExplainPodResponse:
        """Why a pod waits, group by group, and what would unblock it."""
        return await self._call(
            self._stub.ExplainPod,
            pb.ExplainPodRequest(name=name, namespace=namespace, what_if=what_if(objects)),
        )

    async def explain_node(self, name: str, *, objects: Objects = ()) -> pb.ExplainNodeResponse:
        """Why a node is there, what state it is in and what keeps it."""
        return await self._call(
            self._stub.ExplainNode, pb.ExplainNodeRequest(name=name, what_if=what_if(objects))
        )

    async def list_repairs(self, node_group: str = "", *, objects: Objects = ()) -> pb.ListRepairsResponse:
        """The nodes with faulty devices, and what is or would be done about each."""
        request = pb.ListRepairsRequest(node_group=node_group, what_if=what_if(objects))
        return await self._call(self._stub.ListRepairs, request)

    async def list_decisions(
        self,
        *,
        since: datetime | None = None,
        node_group: str = "",
        node: str = "",
        pod: str = "",
        namespace: str = "",
        objects: Objects = (),
    ) -> pb.ListDecisionsResponse:
        """What was ordered, deleted, vetoed, refused and learned, oldest first."""
        request = pb.ListDecisionsRequest(
            node_group=node_group, node=node, pod=pod, namespace=namespace, what_if=what_if(objects)
        )
        if since:
            request.since.FromDatetime(since)
        return await self._call(self._stub.ListDecisions, request)

    async def draft_config(self, *, for_chart: bool = False, objects: Objects = ()) -> pb.DraftConfigResponse:
        """A first configuration, from the nodes."""
        return await self._call(
            self._stub.DraftConfig, pb.DraftConfigRequest(for_chart=for_chart, what_if=what_if(objects))
        )

    async def diagnose(self, *, deployment: str = "", objects: Objects = ()) -> pb.DiagnoseResponse:
        """What is wrong with the set-up, and how to fix it."""
        return await self._call(
            self._stub.Diagnose, pb.DiagnoseRequest(deployment=deployment, what_if=what_if(objects))
        )

    async def draft_rules(
        self,
        key: str,
        nodes: str | Iterable[str] = (),
        *,
        selector: str = "",
        value: str = "",
        effect: str = "NoSchedule",
        driver: str = "",
        device: str = "",
        api_version: str = "",
        objects: Objects = (),
    ) -> pb.DraftRulesResponse:
        """DeviceTaintRules for the devices of these nodes, or of those that match the selector."""
        request = pb.DraftRulesRequest(
            nodes=names(nodes),
            selector=selector,
            key=key,
            value=value,
            effect=effect,
            driver=driver,
            device=device,
            api_version=api_version,
            what_if=what_if(objects),
        )
        return await self._call(self._stub.DraftRules, request)

    async def _call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[_Request, _Response]", request: _Request
    ) -> _Response:
        with own_errors(self._address):
            return await method(request, timeout=self._timeout)
