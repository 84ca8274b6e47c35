"""An API server in memory, since a real one cannot follow a stepped clock. It stands in for `Transport`."""

import asyncio
import copy
import itertools
import json
from collections import defaultdict
from contextlib import asynccontextmanager
from types import SimpleNamespace

from taintwise_server.common.errors import ClusterError
from taintwise_server.events.history_store import NAME as HISTORY

CAPI = "cluster.x-k8s.io/v1beta2"
_KINDS = {
    "v1": {"Node": False, "Pod": True, "ConfigMap": True, "Event": True},
    "storage.k8s.io/v1": {"CSINode": False},
    CAPI: {"MachineDeployment": True, "MachineSet": True, "Machine": True},
}
_KIND_OF = {f"{kind.lower()}s": kind for kinds in _KINDS.values() for kind in kinds}
LATENCY = 0.01


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    both = (target or {}) | {key: _merged((target or {}).get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


class ApiServer:
    """Each kind lives in one namespace, so a name is enough to find an object."""

    def __init__(self, clock):
        self.objects = defaultdict(dict)
        self.watch_lag = defaultdict(float)  # by kind
        self.forbidden = set()  # kinds that cannot be written
        self.write_faults = []  # for the next writes to anything but ConfigMaps and Events
        self.storage_faults = []
        self.on_write = lambda kind, old, new, sent_at: None
        self._clock, self._versions, self._version = clock, itertools.count(1), 0
        self._down_until = defaultdict(float)
        self._log, self._changed = defaultdict(list), defaultdict(asyncio.Event)

    def break_watch(self, kind, seconds):
        self._down_until[kind] = asyncio.get_event_loop().time() + seconds
        self._changed.pop(kind, asyncio.Event()).set()

    def create(self, manifest):
        kind, name = manifest["kind"], manifest["metadata"].get("name")
        if kind == "Event":
            return manifest
        if name in self.objects[kind]:
            raise ClusterError(f"{kind} {name} already exists", 409)
        stamps = {"uid": f"uid-{self._version}", "creationTimestamp": f"{self._clock():%FT%TZ}"}
        return self._store(kind, name, _merged(manifest, {"metadata": stamps}))

    def patch(self, kind, name, patch):
        return self._store(kind, name, _merged(self._current(kind, name, patch), patch))

    def delete(self, kind, name):
        self._store(kind, name, self._current(kind, name, {}), "DELETED")
        return self.objects[kind].pop(name)

    def _current(self, kind, name, change):
        if name not in self.objects[kind]:
            raise ClusterError(f"{kind} {name} not found", 404)
        current = self.objects[kind][name]
        if change.get("metadata", {}).get("resourceVersion") not in (
            None,
            current["metadata"]["resourceVersion"],
        ):
            raise ClusterError(f"{kind} {name} has been modified", 409)
        return current

    def _store(self, kind, name, manifest, event="MODIFIED"):
        self._version = next(self._versions)
        stored = self.objects[kind][name] = copy.copy(manifest)
        stored["metadata"] = manifest["metadata"] | {"resourceVersion": str(self._version)}
        if name == HISTORY:  # it lacks the label that the watch selects
            return stored
        line = json.dumps({"type": event, "object": stored}).encode() + b"\n"
        self._log[kind].append((self._version, asyncio.get_event_loop().time(), line))
        self._changed.pop(kind, asyncio.Event()).set()
        return stored

    @asynccontextmanager
    async def open(self, method, path, params=None, payload=None, **_):
        params, sent_at = params or {}, asyncio.get_running_loop().time()
        await asyncio.sleep(LATENCY)
        parts = path.strip("/").split("/")
        at = max((index for index, part in enumerate(parts) if part in _KIND_OF), default=None)
        if at is None:
            answer = self._discover(parts)
        elif method == "GET" and sent_at < self._down_until[_KIND_OF[parts[at]]]:
            raise ClusterError("unavailable", 503)
        elif params.get("watch"):
            stream = self._watch(_KIND_OF[parts[at]], int(params["resourceVersion"]))
            yield SimpleNamespace(content=SimpleNamespace(readline=lambda **_: anext(stream)))
            return
        elif method == "GET":
            answer = self._get(_KIND_OF[parts[at]], "".join(parts[at + 1 :]), params)
        else:
            body = payload and json.loads(payload[1])
            if method == "POST" and "namespaces" in parts:
                body["metadata"]["namespace"] = parts[at - 1]
            name = next(iter(parts[at + 1 :]), None) or body["metadata"].get("name")
            answer = await self._write(method, _KIND_OF[parts[at]], name, body, sent_at)
        encoded = json.dumps(answer).encode()
        yield SimpleNamespace(read=lambda: asyncio.sleep(LATENCY, encoded))

    def _discover(self, parts):
        where = "/".join(parts[1:])
        if parts == ["version"]:
            return {"gitVersion": "v1.36.0"}
        if where in _KINDS:
            kinds = _KINDS[where].items()
            return {"resources": [{"kind": k, "name": f"{k.lower()}s", "namespaced": n} for k, n in kinds]}
        for group, _, version in (each.partition("/") for each in _KINDS):
            if group == where:
                return {"versions": [{"version": version}]}
        raise ClusterError("not served", 404)

    def _get(self, kind, name, params):
        if name:
            return self._current(kind, name, {})
        only = params.get("fieldSelector", "").partition("=")[2]
        items = [
            each for name, each in self.objects[kind].items() if name == only or not (only or name == HISTORY)
        ]
        return {"metadata": {"resourceVersion": str(self._version)}, "items": items}

    async def _watch(self, kind, version):
        log, loop = self._log[kind], asyncio.get_running_loop()
        for position in itertools.count(sum(entry[0] <= version for entry in log)):
            while position == len(log):
                await self._changed[kind].wait()
                if loop.time() < self._down_until[kind]:
                    raise ClusterError("the connection failed")
            _, written_at, line = log[position]
            await asyncio.sleep(written_at + self.watch_lag[kind] - loop.time())
            yield line

    async def _write(self, method, kind, name, body, sent_at):
        def act():
            old = self.objects[kind].get(name)
            if method == "POST":
                new = self.create(body)
            elif method == "PUT":
                new = self._store(
                    kind, name, body | {"metadata": self._current(kind, name, body)["metadata"]}
                )
            else:
                new = self.delete(kind, name) if method == "DELETE" else self.patch(kind, name, body)
            self.on_write(kind, old, None if method == "DELETE" else new, sent_at)
            return new

        if kind in self.forbidden:
            raise ClusterError(f"{kind} is forbidden", 403)
        if name == HISTORY:  # so that the faults hit what a resize depends on
            return act()
        faults = {"ConfigMap": self.storage_faults, "Event": []}.get(kind, self.write_faults)
        return await faulty(faults.pop() if faults else None, act, lambda: ClusterError("silence"))


async def faulty(fault, act, unanswered):
    """One write, as `fault` has it. Whatever is sent goes on without its sender."""

    def act_unheard():
        try:
            act()
        except Exception as error:
            if not isinstance(error, ClusterError | LookupError):
                raise

    if fault == "slow":
        outcome = act()
        return await asyncio.sleep(3, outcome)
    if fault == "unanswered after acting":
        act_unheard()
    elif fault == "acts late":
        asyncio.get_running_loop().call_later(15, act_unheard)
    elif fault != "unanswered without acting":
        return act()
    await asyncio.sleep(5)
    raise unanswered()
