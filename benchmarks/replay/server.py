"""Discovery, paged lists, watches and plain writes. It ignores selectors and checks no credentials."""

import asyncio
import contextlib
import re
from http import HTTPStatus

import msgspec
from aiohttp import web

from benchmarks.generator.claims import RULE_VERSION
from benchmarks.generator.cluster import Generated
from benchmarks.replay.churn import Churn
from benchmarks.replay.collection import Collection, event
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.meta import Manifest, object_key

_PATH = re.compile(r"/(?:api|apis/([^/]+))/([^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?")
_STORAGE = "storage.k8s.io/v1"
# Beside the kinds that the engine reads: those that the autoscaler lists, and those that are written.
_OTHER_KINDS = (
    *(("v1", kind, f"{kind.lower()}s", True) for kind in ("ConfigMap", "Event", "Service")),
    (_STORAGE, "VolumeAttachment", "volumeattachments", False),
    (_STORAGE, "StorageClass", "storageclasses", False),
    (_STORAGE, "CSIStorageCapacity", "csistoragecapacities", True),
)
_EVENTS_AT_ONCE = 200


class Replay:
    def __init__(self, cluster: Generated) -> None:
        self._collections: dict[str, Collection] = {}
        self._discovery: dict[str, Manifest] = {"/version": {"gitVersion": "v1.34.1"}}
        for kind in KINDS:
            version = RULE_VERSION if kind.name == "DeviceTaintRule" else kind.api_version()
            self._serve(version, kind.name, kind.plural, kind.namespaced)
        for other in _OTHER_KINDS:
            self._serve(*other)
        by_kind = {collection.type["kind"]: collection for collection in self._collections.values()}
        for obj in cluster.objects():
            by_kind[obj["kind"]].put(obj)
        self._compact()
        self._churn = Churn(cluster, by_kind["Pod"], by_kind["Node"])

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path in self._discovery:
            return web.json_response(self._discovery[request.path])
        if request.path.startswith("/replay/"):
            return await self._control(request)
        parts = _PATH.fullmatch(request.path)
        if parts is None or parts[4] not in self._collections:
            return _failure(HTTPStatus.NOT_FOUND)
        collection, namespace, name = self._collections[parts[4]], parts[3] or "", parts[5]
        if request.method != "GET" or name:
            return await _single(request, collection, namespace, name)
        if "watch" not in request.query:
            return _list(request, collection)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            await _watch(request, response, collection)
        return response

    def _serve(self, api_version: str, kind: str, plural: str, namespaced: bool) -> None:
        self._collections[plural] = Collection(api_version, kind)
        group, _, version = api_version.rpartition("/")
        path = f"/apis/{api_version}" if group else "/api/v1"
        resource = {"name": plural, "kind": kind, "namespaced": namespaced}
        self._discovery.setdefault(path, {"resources": []})["resources"].append(resource)
        self._discovery.setdefault(f"/apis/{group}", {"versions": []})["versions"].append(
            {"version": version}
        )

    def _compact(self) -> None:
        for collection in self._collections.values():
            collection.compact()

    async def _control(self, request: web.BaseRequest) -> web.Response:
        asked = await request.json()
        if request.path == "/replay/churn":
            await self._churn.run(asked["perSecond"], asked["seconds"])
        else:
            # No watch hears of this pod, so it shows only to those who list again.
            self._collections["pods"].put(asked)
            self._compact()
        return web.json_response({})


async def _single(
    request: web.BaseRequest, collection: Collection, namespace: str, name: str
) -> web.Response:
    key = object_key(namespace, name)
    if name and key not in collection.bodies:
        return _failure(HTTPStatus.NOT_FOUND)
    if request.method in ("POST", "PUT"):
        obj = await request.json()
        obj["metadata"].setdefault("name", f"generated-{collection.version}")
        obj["metadata"].update({"namespace": namespace} if namespace else {})
        body = collection.put(obj)
    else:
        body = collection.remove(key) if request.method == "DELETE" else collection.bodies[key]
    return web.Response(body=body, content_type="application/json")


def _list(request: web.BaseRequest, collection: Collection) -> web.Response:
    version, _, after = request.query.get("continue", str(collection.version)).partition(" ")
    items, last = collection.page(after, int(request.query.get("limit", 0)))
    metadata = {"resourceVersion": version, "continue": last and f"{version} {last}"}
    head = collection.type | {"kind": f"{collection.type['kind']}List"}
    # As from a real server, the items do not say what they are.
    type_ = msgspec.json.encode(collection.type)
    bare = [msgspec.Raw(b"{" + item[len(type_) :]) for item in items]
    body = msgspec.json.encode({**head, "metadata": metadata, "items": bare})
    return web.Response(body=body, content_type="application/json")


async def _watch(request: web.BaseRequest, response: web.StreamResponse, collection: Collection) -> None:
    loop, version = asyncio.get_running_loop(), int(request.query.get("resourceVersion") or 0)
    if request.query.get("sendInitialEvents") == "true":
        version = await _send_initial_events(response, collection)
    ends = loop.time() + int(request.query.get("timeoutSeconds", 3600))
    while loop.time() < ends:
        events, version = collection.events_after(version), collection.version
        if events is None:
            return await response.write(event("ERROR", _status(HTTPStatus.GONE)))
        if events:
            await response.write(b"".join(events))
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(ends):
                    await collection.changed.wait()
    return None


async def _send_initial_events(response: web.StreamResponse, collection: Collection) -> int:
    version, bodies = collection.version, list(collection.bodies.values())
    for start in range(0, len(bodies), _EVENTS_AT_ONCE):
        await response.write(b"".join(event("ADDED", b) for b in bodies[start : start + _EVENTS_AT_ONCE]))
    metadata = {"resourceVersion": str(version), "annotations": {"k8s.io/initial-events-end": "true"}}
    await response.write(event("BOOKMARK", msgspec.json.encode({**collection.type, "metadata": metadata})))
    return version


def _status(code: HTTPStatus) -> bytes:
    reason = "Expired" if code is HTTPStatus.GONE else code.phrase.replace(" ", "")
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
    return msgspec.json.encode(status | {"code": code, "reason": reason, "message": code.phrase})


def _failure(code: HTTPStatus) -> web.Response:
    return web.Response(status=code, body=_status(code), content_type="application/json")
