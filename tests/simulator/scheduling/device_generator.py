"""The devices of a generated cluster, and its pods' claims.

Counters never stand beside taints or constraints: the scheduler leaves those of a rejected device charged.
"""

from tests.support import manifests
from tests.support.manifests import manifest, taint

_EXPRESSIONS = (
    "{0}.model == 'a100'",
    "{0}.numa == 1",
    "{0}.firmware.isGreaterThan(semver('1.9.5'))",
    "{0}.?ecc.orValue(false)",
    "{0}.uuid.endsWith('0') || {0}.numa == 0",
    "{1}.memory.compareTo(quantity('50G')) >= 0",
)


_CLAIMS = 12  # in each namespace; pending pods share them beyond that


class Devices:
    def __init__(self, world):
        self.name, self.nodes, self.objects, self.random = (
            world.name,
            world.nodes,
            world.objects,
            world.random,
        )
        self.chance, self.pick, self._zone, self._release = (
            world.chance,
            world.pick,
            world.zone,
            world.release,
        )
        self.driver, self.resource = f"{self.name}.example.com", f"example.com/{self.name}"
        # Scheduler 1.34 does not enforce distinctAttribute at all, so it is no oracle for that.
        self._is_recent = world.release >= (1, 36)
        self._constraints = (
            ("matchAttribute", "distinctAttribute") if self._is_recent else ("matchAttribute",)
        )
        self.has_counters = self.chance(0.25)
        self._has_shares = self._is_recent and not self.has_counters and self.chance(0.35)
        self._has_lists = self._is_recent and self.chance(0.3)
        self._shapes = [self._devices() for _ in range(2)]
        self._unallocated = {"red": [], "blue": []}
        self.objects.append(
            manifests.device_class(self.name, self.driver, extendedResourceName=self.resource)
        )
        # Scheduler 1.36.2 panics when it reads a slice after a rule.
        if not self.has_counters and not self._is_recent and self.chance(0.4):
            self._add_rule()
        if not self.has_counters and self.chance(0.25):
            self._add_network_devices()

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
        if self._has_lists:
            attributes["links"] = self.pick({"ints": [0, 1]}, {"ints": [1, 2]}, {"ints": [3]}, {"int": 2})
        if self._has_shares and self.chance(0.7):
            device["allowMultipleAllocations"] = True
            device["capacity"]["memory"] |= self.pick(
                {},
                {"requestPolicy": {"default": "10Gi", "validValues": ["10Gi", "20Gi", "40Gi"]}},
                {"requestPolicy": {"default": "8Gi", "validRange": {"min": "8Gi", "step": "8Gi"}}},
                {"requestPolicy": {"default": "16Gi", "validRange": {"min": "4Gi", "max": "32Gi"}}},
            )
        if self._is_recent and self.chance(0.1):
            device |= {
                "bindingConditions": ["Attached"],
                "bindingFailureConditions": ["Failed"],
                "bindsToNode": True,
            }
        return device

    def _add_network_devices(self):
        """Two that a zone reaches, or that each name their own nodes."""
        devices = [self._device(index) for index in (8, 9)]
        for device in devices:
            device["attributes"]["uuid"] = {"string": device["name"]}
        slice_ = manifests.resource_slice(f"{self.name}-fabric", devices, driver=self.driver)
        del slice_["spec"]["nodeName"]
        in_zone = {"key": self._zone, "operator": "In", "values": [self.pick("a", "b")]}
        reach = {"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}}
        if self.chance(0.5):
            slice_["spec"] |= reach
        else:
            slice_["spec"]["perDeviceNodeSelection"] = True
            devices[0] |= reach
            devices[1]["nodeName"] = self.pick(*self.nodes)
        self.objects.append(slice_)

    def add_to_node(self, node, pods):
        devices = [
            device
            | {"attributes": device["attributes"] | {"uuid": {"string": f"{node}-{self.pick(0, 1, 2)}"}}}
            for device in self.pick(*self._shapes)
        ]
        slice_ = manifests.resource_slice(node, devices, driver=self.driver, name=node)
        if self.has_counters:
            slots = {"slots": {"value": "6"}}
            holder = slice_
            if self._release >= (1, 35):  # The API server wants counters in a slice of their own.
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
            self._occupy(pod, node, device)

    def _occupy(self, pod, node, device):
        admin = {"adminAccess": True} if self.chance(0.15) else {}
        claim = self._claim(
            pod, "held", {"requests": [{"name": "r", "exactly": {"deviceClassName": self.name}}]}
        )
        result = {"request": "r", "driver": self.driver, "pool": node, "device": device["name"]} | admin
        if device.get("allowMultipleAllocations") and not admin:
            share = f"00000000-0000-4000-8000-{self.random.getrandbits(48):012x}"
            result |= {"shareID": share, "consumedCapacity": {"memory": self.pick("10Gi", "32Gi", "40Gi")}}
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

    def ask_for(self, pod):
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
        known, count = self._unallocated[pod["metadata"]["namespace"]], self.pick(1, 1, 2)
        if len(known) < _CLAIMS:
            known += [self._claim(pod, f"c{index}", self._device_claim()) for index in range(count)]
            return
        for index, claim in enumerate(self.random.sample(known, count)):
            entry = {"name": f"c{index}", "resourceClaimName": claim["metadata"]["name"]}
            pod["spec"].setdefault("resourceClaims", []).append(entry)

    def _claim(self, pod, name, devices):
        full_name, where = f"{pod['metadata']['name']}-{name}", {"namespace": pod["metadata"]["namespace"]}
        pod["spec"].setdefault("resourceClaims", []).append({"name": name, "resourceClaimName": full_name})
        self.objects.append(manifest("ResourceClaim", full_name, where, spec={"devices": devices}))
        return self.objects[-1]

    def _device_claim(self):
        if not self.has_counters and self.chance(0.3):
            kind = self.pick(*self._constraints)
            counts = self.pick([2], [3], [1, 1], [2, 1])
            if kind == "distinctAttribute" and sum(counts) > 2:  # The scheduler would admit a duplicate.
                counts = [2]
            requests = [{"name": f"r{i}", "exactly": self._request(count=n)} for i, n in enumerate(counts)]
            return {
                "requests": requests,
                "constraints": [
                    {kind: f"{self.driver}/{self.pick('numa', 'uuid', *['links'] * 2 * self._has_lists)}"}
                ],
            }
        if self.chance(0.25):
            options = [self._request(count=count) | {"name": f"of{count}"} for count in (3, 1)]
            return {"requests": [{"name": "r", "firstAvailable": options}]}
        amount = {"allocationMode": "All"} if self.chance(0.15) else {"count": self.pick(1, 1, 2, 3)}
        admin = (
            {"adminAccess": True} if self._is_recent and not self.has_counters and self.chance(0.08) else {}
        )
        return {"requests": [{"name": "r", "exactly": self._request(**amount, **admin)}]}

    def _request(self, **fields):
        tolerated = self.pick(None, None, "example.com/sick", "example.com/frozen")
        if self._has_shares and self.chance(0.7):
            fields["capacity"] = {"requests": {"memory": self.pick("1Gi", "9Gi", "20Gi", "33Gi", "50Gi")}}
        return {
            "deviceClassName": self.name,
            "selectors": [self._expression()] if self.chance(0.4) else [],
            "tolerations": [{"key": tolerated, "operator": "Exists"}] if tolerated else [],
            **fields,
        }

    def _expression(self):
        maps = (f"device.{field}['{self.driver}']" for field in ("attributes", "capacity"))
        return {"cel": {"expression": self.pick(*_EXPRESSIONS).format(*maps)}}
