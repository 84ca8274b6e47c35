"""Seeded small clusters: several nodes, running pods, devices, volumes, affinity, spread and ports.

Each has its own drivers and topology keys, so that many can share a control plane.
"""

import random

from tests.simulator.scheduling.device_generator import Devices
from tests.simulator.scheduling.storage_generator import Storage
from tests.support import manifests
from tests.support.manifests import manifest, taint

NAMESPACES = [
    manifest("Namespace", "red", {"labels": {"team": "red"}}),
    manifest("Namespace", "blue", {"labels": {"team": "blue"}}),
]
_FEATURES = ("RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport")


class World:
    def __init__(self, seed, nodes=(2, 4), release=(1, 36)):
        """`release` is the Kubernetes version that must accept the objects."""
        self.random, self.name, self.release = random.Random(seed), f"case-{seed}", release
        self._is_recent = release >= (1, 36)
        self.zone, self.host = f"{self.name}/zone", f"{self.name}/host"
        self.nodes = [f"{self.name}-n{index}" for index in range(self.random.randint(*nodes))]
        self.objects = []
        self.devices = Devices(self) if self.chance(0.45) else None
        self.storage = Storage(self) if self.chance(0.15 if self.devices else 0.6) else None
        for name in self.nodes:
            self._add_node(name)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def pending_pod(self, name):
        """Returns the pod, and adds its claims to `objects`."""
        pod = self._pod(name, cpu=self.pick("100m", "500m", "1", "2"), nodeSelector={"case": self.name})
        spec, sociable = pod["spec"], 0.1 if self.devices or self.storage else 0.45
        if self.chance(sociable):
            self._add_terms(spec, "podAffinity")
        if self.chance(sociable):
            self._add_terms(spec, "podAntiAffinity")
        if self.chance(sociable):
            keys = self.pick([self.zone], [self.host], [self.zone, self.host])
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if self.chance(0.5):
            spec["tolerations"] = [self._toleration()]
        if self.chance(0.1):
            spec["nodeSelector"][self.zone] = self.pick("a", "b")
        if self.chance(0.12):
            terms = {"nodeSelectorTerms": [self._node_term() for _ in range(self.pick(1, 2))]}
            spec.setdefault("affinity", {})["nodeAffinity"] = {
                "requiredDuringSchedulingIgnoredDuringExecution": terms
            }
        self._vary_resources(spec)
        if self.devices:
            self.devices.ask_for(pod)
        if self.storage:
            self.storage.mount(pod)
        return pod

    def _add_node(self, name):
        labels = {"case": self.name, self.host: name} | (
            {self.zone: self.pick(*"aabbc")} if self.chance(0.9) else {}
        )
        taints = [taint("example.com/special", value=self.pick("3", "5", "05"))] if self.chance(0.2) else []
        labels["generation"] = self.pick("2", "4", "new")
        labels |= self.storage.add_to_node(name, labels.get(self.zone)) if self.storage else {}
        room = {"cpu": self.pick("3", "4", "8"), "memory": "8Gi", "pods": self.pick("3", "110", "110")}
        self.objects.append(
            manifests.node(name, labels=labels, taints=taints, room=room, unschedulable=self.chance(0.1))
        )
        if self._is_recent:
            self.objects[-1]["status"]["declaredFeatures"] = [name for name in _FEATURES if self.chance(0.6)]
        pods = [self._running_pod(f"{name}-p{index}", name) for index in range(self.random.randint(0, 3))]
        self.objects += pods
        if self.devices:
            self.devices.add_to_node(name, pods)

    def _running_pod(self, name, node):
        pod = self._pod(name, cpu=self.pick("100m", "500m", "1"), nodeName=node)
        if self.chance(0.12):
            self._add_terms(pod["spec"], "podAntiAffinity")
        if self.chance(0.25):
            self._resize(pod)
        if self.storage:
            self.storage.mount(pod, is_running=True)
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

    def _toleration(self):
        compares = [
            {"operator": op, "value": self.pick("1", "5", "-3")} for op in ("Gt", "Lt") if self._is_recent
        ]
        how = self.pick({"operator": "Exists"}, {"operator": "Exists"}, {"value": "5"}, *compares)
        return {"key": "example.com/special", **how} | self.pick({}, {}, {"effect": "NoSchedule"})

    def _node_term(self):
        if self.chance(0.2):
            by_name = {
                "key": "metadata.name",
                "operator": self.pick("In", "NotIn"),
                "values": [self.pick(*self.nodes)],
            }
            return {"matchFields": [by_name]}
        requirement = self.pick(
            {"key": self.zone, "operator": self.pick("In", "NotIn"), "values": self.pick(["a"], ["b", "c"])},
            {"key": self.zone, "operator": self.pick("Exists", "DoesNotExist")},
            {"key": "generation", "operator": self.pick("Gt", "Lt"), "values": ["3"]},
        )
        return {"matchExpressions": [requirement]}

    def _vary_resources(self, spec):
        """Init containers, sidecars and pod-level requests, and what asks a node for a feature."""
        if self.chance(0.15):
            resources = {"requests": {"cpu": self.pick("100m", "1", "3")}}
            spec["initContainers"] = [
                {"name": f"init-{index}", "image": "example.com/app", "resources": resources}
                | self.pick({}, {"restartPolicy": "Always"})
                for index in range(self.pick(1, 2))
            ]
        elif self.chance(0.15):
            spec["resources"] = {"requests": {"cpu": self.pick("2", "2500m")}}
        if self._is_recent and self.chance(0.06):
            rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
            spec["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
        elif self._is_recent and "ports" not in spec["containers"][0] and self.chance(0.03):
            spec |= {"hostNetwork": True, "hostUsers": False}

    def _resize(self, pod):
        old, allocated = {"cpu": self.pick("100m", "2")}, {"cpu": self.pick("100m", "1500m")}
        held = {"resources": {"requests": old}, "allocatedResources": allocated}
        pending = {
            "type": "PodResizePending",
            "status": "True",
            "reason": self.pick("Infeasible", "Deferred"),
        }
        pod["status"] = {"conditions": [pending]}
        if self._is_recent and self.chance(0.5):
            pod["spec"]["resources"] = {"requests": {"cpu": "1"}}
            pod["status"] |= held
        else:
            state = {
                "name": "main",
                "image": "example.com/app",
                "imageID": "",
                "ready": True,
                "restartCount": 0,
            }
            pod["status"]["containerStatuses"] = [state | held]
