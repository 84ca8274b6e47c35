"""Seeded small clusters: several nodes, running pods, occupied devices, affinity, spread and ports.

Each has its own driver and topology keys, so that many can share a control plane. They never put
counters beside taints or constraints, where the scheduler leaves the counters of a rejected device charged.
"""

import random

from tests.support import manifests
from tests.support.manifests import manifest, taint

NAMESPACES = [
    manifest("Namespace", "red", {"labels": {"team": "red"}}),
    manifest("Namespace", "blue", {"labels": {"team": "blue"}}),
]
_EXPRESSIONS = (
    "{0}.model == 'a100'",
    "{0}.numa == 1",
    "{0}.firmware.isGreaterThan(semver('1.9.5'))",
    "{0}.?ecc.orValue(false)",
    "{0}.uuid.endsWith('0') || {0}.numa == 0",
    "{1}.memory.compareTo(quantity('50G')) >= 0",
)


class World:
    def __init__(self, seed, nodes=(2, 4), with_distinct=False, counters_apart=False):
        """Scheduler 1.34 does not enforce distinctAttribute at all, so it is no oracle for that.

        From 1.35 the API server wants counters in a slice apart from the devices.
        """
        self._counters_apart = counters_apart
        self._constraints = ("matchAttribute", "distinctAttribute") if with_distinct else ("matchAttribute",)
        self.random, self.name = random.Random(seed), f"case-{seed}"
        self.driver, self.zone, self.host = (
            f"{self.name}.example.com",
            f"{self.name}/zone",
            f"{self.name}/host",
        )
        self.resource = f"example.com/{self.name}"
        self.has_devices = self.chance(0.6)
        self.has_counters = self.has_devices and self.chance(0.25)
        self.nodes = [f"{self.name}-n{index}" for index in range(self.random.randint(*nodes))]
        self.objects = [manifests.device_class(self.name, self.driver, extendedResourceName=self.resource)]
        self._shapes = [self._devices() for _ in range(2)]
        for name in self.nodes:
            self._add_node(name)
        if self.has_devices and not self.has_counters and self.chance(0.4):
            self._add_rule()

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def pending_pod(self, name):
        """Returns the pod, and adds its claims to `objects`."""
        pod = self._pod(name, cpu=self.pick("100m", "500m", "1", "2"), nodeSelector={"case": self.name})
        spec, sociable = pod["spec"], 0.2 if self.has_devices else 0.55
        if self.chance(sociable):
            self._add_terms(spec, "podAffinity")
        if self.chance(sociable):
            self._add_terms(spec, "podAntiAffinity")
        if self.chance(sociable):
            keys = self.pick([self.zone], [self.host], [self.zone, self.host])
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if self.chance(0.3):
            spec["tolerations"] = [{"key": "example.com/special", "operator": "Exists"}]
        if self.chance(0.25):
            spec["nodeSelector"][self.zone] = self.pick("a", "b")
        if self.has_devices:
            self._ask_for_devices(pod)
        return pod

    def _add_node(self, name):
        labels = {"case": self.name, self.host: name} | (
            {self.zone: self.pick(*"aabbc")} if self.chance(0.9) else {}
        )
        taints = [taint("example.com/special")] if self.chance(0.15) else []
        room = {"cpu": self.pick("2", "4"), "memory": "8Gi", "pods": self.pick("3", "110", "110")}
        self.objects.append(
            manifests.node(name, labels=labels, taints=taints, room=room, unschedulable=self.chance(0.1))
        )
        pods = [self._running_pod(f"{name}-p{index}", name) for index in range(self.random.randint(0, 3))]
        self.objects += pods
        if self.has_devices:
            self._add_devices(name, pods)

    def _running_pod(self, name, node):
        pod = self._pod(name, cpu=self.pick("100m", "500m", "1"), nodeName=node)
        if self.chance(0.12):
            self._add_terms(pod["spec"], "podAntiAffinity")
        return pod

    def _pod(self, name, **spec):
        labels = {"app": self.pick("web", "web", "db"), "version": self.pick("1", "2")}
        pod = manifests.pod(name, {"namespace": self.pick("red", "red", "blue"), "labels": labels}, **spec)
        if self.chance(0.35):
            port = {
                "containerPort": 80,
                "hostPort": self.pick(80, 80, 81),
                "protocol": self.pick("TCP", "TCP", "UDP"),
            }
            pod["spec"]["containers"][0]["ports"] = [
                port | {"hostIP": self.pick("", "", "10.0.0.1", "10.0.0.2")}
            ]
        return pod

    def _selector(self):
        return self.pick(
            {"matchLabels": {"app": "web"}},
            {"matchLabels": {"app": self.pick("web", "db")}},
            {"matchExpressions": [{"key": "app", "operator": self.pick("In", "NotIn"), "values": ["db"]}]},
            {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
            {},
        )

    def _add_terms(self, spec, kind):
        terms = [
            {"topologyKey": self.pick(self.zone, self.host), "labelSelector": self._selector()}
            | self.pick({}, {}, {"namespaces": ["blue"]}, {"namespaceSelector": {}})
            | self.pick({}, {}, {}, {"namespaceSelector": {"matchLabels": {"team": "red"}}})
            | self.pick({}, {}, {}, {"matchLabelKeys": ["version"]}, {"mismatchLabelKeys": ["version"]})
            for _ in range(self.pick(1, 1, 2))
        ]
        spec.setdefault("affinity", {})[kind] = {"requiredDuringSchedulingIgnoredDuringExecution": terms}

    def _spread(self, key):
        return {
            "topologyKey": key,
            "maxSkew": self.pick(1, 1, 1, 2),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": self._selector(),
            "nodeAffinityPolicy": self.pick("Honor", "Ignore"),
            "nodeTaintsPolicy": self.pick("Honor", "Ignore"),
        } | self.pick({}, {}, {"minDomains": 3}, {"matchLabelKeys": ["version"]})

    def _devices(self):
        return [self._device(index) for index in range(self.random.randint(2, 6))]

    def _device(self, index):
        attributes = {
            "model": {"string": self.pick("a100", "a100", "h100")},
            "numa": {"int": self.pick(0, 1)},
            "firmware": {"version": self.pick("1.9.0", "1.10.0")},
        } | ({"ecc": {"bool": True}} if self.chance(0.6) else {})
        device = {"name": f"gpu-{index}", "attributes": attributes}
        device["capacity"] = {"memory": {"value": self.pick("40Gi", "80Gi")}}
        if self.has_counters:
            counters = {"slots": {"value": self.pick("1", "2", "3")}}
            device["consumesCounters"] = [{"counterSet": self.pick("left", "right"), "counters": counters}]
        elif self.chance(0.2):
            device["taints"] = [taint("example.com/sick", self.pick("NoSchedule", "NoExecute"))]
        return device

    def _add_devices(self, node, pods):
        devices = [
            device
            | {"attributes": device["attributes"] | {"uuid": {"string": f"{node}-{self.pick(0, 1, 2)}"}}}
            for device in self.pick(*self._shapes)
        ]
        slice_ = manifests.resource_slice(node, devices, driver=self.driver, name=node)
        if self.has_counters:
            slots = {"slots": {"value": "6"}}
            holder = slice_
            if self._counters_apart:
                holder = manifests.resource_slice(
                    node, [], driver=self.driver, name=f"{node}-counters", slice_count=2
                )
                del holder["spec"]["devices"]
                slice_["spec"]["pool"]["resourceSliceCount"] = 2
                self.objects.append(holder)
            holder["spec"]["sharedCounters"] = [
                {"name": name, "counters": slots} for name in ("left", "right")
            ]
        self.objects.append(slice_)
        for pod, device in zip(pods, self.random.sample(devices, 2), strict=False):
            self._occupy(pod, node, device["name"])

    def _occupy(self, pod, node, device):
        admin = {"adminAccess": True} if self.chance(0.15) else {}
        claim = self._claim(
            pod, "held", {"requests": [{"name": "r", "exactly": {"deviceClassName": self.name}}]}
        )
        result = {"request": "r", "driver": self.driver, "pool": node, "device": device} | admin
        here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        claim["status"] = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [here]}},
            "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": "holder"}],
        }

    def _add_rule(self):
        scope = self.pick(
            {},
            {"pool": self.pick(*self.nodes)},
            {"device": "gpu-0"},
            {"deviceClassName": self.name, "device": "gpu-1"},
            {"selectors": [self._expression()]},
            {"selectors": [{"cel": {"expression": f"device.attributes['{self.driver}'].ecc"}}]},
        )
        self.objects.append(manifests.rule(self.name, "example.com/frozen", driver=self.driver, **scope))

    def _ask_for_devices(self, pod):
        held = [
            claim["metadata"]
            for claim in self.objects
            if claim["kind"] == "ResourceClaim" and "status" in claim
            if claim["metadata"]["namespace"] == pod["metadata"]["namespace"]
        ]
        if self.chance(0.15):
            resources, amount = (
                pod["spec"]["containers"][0]["resources"],
                {self.resource: self.pick("1", "2", "4")},
            )
            resources.update(requests=resources["requests"] | amount, limits=amount)
            return
        if held and self.chance(0.15):
            pod["spec"]["resourceClaims"] = [
                {"name": "shared", "resourceClaimName": self.pick(*held)["name"]}
            ]
        for index in range(self.pick(1, 1, 2)):
            self._claim(pod, f"c{index}", self._device_claim())

    def _claim(self, pod, name, devices):
        full_name, where = f"{pod['metadata']['name']}-{name}", {"namespace": pod["metadata"]["namespace"]}
        pod["spec"].setdefault("resourceClaims", []).append({"name": name, "resourceClaimName": full_name})
        self.objects.append(manifest("ResourceClaim", full_name, where, spec={"devices": devices}))
        return self.objects[-1]

    def _device_claim(self):
        if not self.has_counters and self.chance(0.3):
            kind = self.pick(*self._constraints)
            counts = self.pick([2], [3], [1, 1], [2, 1])
            requests = [{"name": f"r{i}", "exactly": self._request(count=n)} for i, n in enumerate(counts)]
            return {
                "requests": requests,
                "constraints": [{kind: f"{self.driver}/{self.pick('numa', 'uuid')}"}],
            }
        if self.chance(0.25):
            options = [self._request(count=count) | {"name": f"of{count}"} for count in (3, 1)]
            return {"requests": [{"name": "r", "firstAvailable": options}]}
        amount = {"allocationMode": "All"} if self.chance(0.15) else {"count": self.pick(1, 1, 2, 3)}
        return {"requests": [{"name": "r", "exactly": self._request(**amount)}]}

    def _request(self, **fields):
        tolerated = self.pick(None, None, "example.com/sick", "example.com/frozen")
        return {
            "deviceClassName": self.name,
            "selectors": [self._expression()] if self.chance(0.4) else [],
            "tolerations": [{"key": tolerated, "operator": "Exists"}] if tolerated else [],
            **fields,
        }

    def _expression(self):
        maps = (f"device.{field}['{self.driver}']" for field in ("attributes", "capacity"))
        return {"cel": {"expression": self.pick(*_EXPRESSIONS).format(*maps)}}
