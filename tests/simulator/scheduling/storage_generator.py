"""The storage classes, volumes, claims and CSI drivers of a generated cluster."""

from tests.support.manifests import manifest

ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
REGION, EBS_ZONE = "topology.kubernetes.io/region", "topology.ebs.csi.aws.com/zone"
_MODES = (["ReadWriteOnce"], ["ReadWriteOnce"], ["ReadWriteMany"], ["ReadWriteOncePod"])


class Storage:
    def __init__(self, world):
        self.name, self.nodes, self.objects, self.random = (
            world.name,
            world.nodes,
            world.objects,
            world.random,
        )
        self.chance, self.pick, self._zone, self._host = world.chance, world.pick, world.zone, world.host
        self.driver = f"disk.{self.name}.example.com"
        spec = {"storageCapacity": self.chance(0.4)}
        if world.release >= (1, 36):
            spec["preventPodSchedulingIfMissing"] = self.chance(0.3)
        if self.chance(0.8):
            self.objects.append(manifest("CSIDriver", self.driver, spec=spec))
        self._add_class("dynamic", self.driver)
        self._add_class("local", "kubernetes.io/no-provisioner")
        self._add_class("in-tree", "kubernetes.io/aws-ebs")
        self._add_class("at-once", self.driver, "Immediate")
        for index in range(3):
            self._add_capacity(index)
        self._bound = []
        self._claims = {
            space: [self._claim(space, f"{self.name}-{space}-{n}") for n in range(count)]
            for space, count in (("red", 14), ("blue", 6))
        }
        for index in range(8):
            self._free_volume(f"{self.name}-free-{index}")

    def add_to_node(self, node, zone):
        """Returns the node's labels."""
        drivers = [
            {"name": name, "nodeID": node}
            | self.pick({}, *({"allocatable": {"count": n}} for n in (1, 2, 3, 4)))
            for name in (self.driver, "ebs.csi.aws.com")
            if self.chance(0.85)
        ]
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
        if self.chance(0.9):
            self.objects.append(
                manifest("CSINode", node, {"annotations": self.pick({}, migrated)}, spec={"drivers": drivers})
            )
        if self._bound and self.chance(0.4):
            spec = {
                "attacher": self.driver,
                "nodeName": node,
                "source": {"persistentVolumeName": self.pick(*self._bound)},
            }
            self.objects.append(manifest("VolumeAttachment", node, spec=spec))
        keys = self.pick([ZONE], [ZONE, EBS_ZONE], [ZONE, OLD_ZONE, EBS_ZONE], [OLD_ZONE], []) if zone else []
        return dict.fromkeys(keys, zone) | self.pick({}, {REGION: "north"})

    def mount(self, pod, is_running=False):
        namespace = pod["metadata"]["namespace"]
        names = self.random.sample(self._claims[namespace], self.pick(0, 1, 1, 1, 2, 2, 3))
        names += ["missing"] * self.chance(0.02)
        sources = [{"persistentVolumeClaim": {"claimName": name}} for name in names]
        if self.chance(0.3):
            sources.append(self._inline_disk())
        volumes = pod["spec"]["volumes"] = [{"name": f"v{n}", **each} for n, each in enumerate(sources)]
        if not is_running and self.chance(0.08):
            spec = self._claim_spec()
            volumes.append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}})
            # Whoever creates this claim fills in the pod's uid.
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "controller": True}
            metadata = {"namespace": namespace, "ownerReferences": [owner] * self.chance(0.9)}
            self.objects.append(
                manifest("PersistentVolumeClaim", f"{owner['name']}-scratch", metadata, spec=spec)
            )

    def _inline_disk(self):
        disk, access = self.pick("one", "two"), {"readOnly": self.chance(0.5)}
        monitors = self.pick(["m1:6789"], ["m2:6789"], ["m1:6789", "m2:6789"])
        return self.pick(
            {"awsElasticBlockStore": {"volumeID": self.pick("", "aws://a/") + f"vol-{disk}", **access}},
            {"gcePersistentDisk": {"pdName": disk, **access}},
            {
                "iscsi": {
                    "targetPortal": "portal",
                    "iqn": f"iqn.2020-01.com.example:{disk}",
                    "lun": 0,
                    **access,
                }
            },
            {"rbd": {"monitors": monitors, "image": "image", **access} | self.pick({}, {"pool": disk})},
        )

    def _add_class(self, name, provisioner, mode="WaitForFirstConsumer"):
        terms = [
            {"matchLabelExpressions": [{"key": self.pick(self._zone, ZONE), "values": zones}]}
            for zones in self.pick([], [], [["a"]], [["a", "b"]], [["b"], ["c"]])
        ]
        fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": terms}
        self.objects.append(manifest("StorageClass", f"{self.name}-{name}", **fields))

    def _add_capacity(self, index):
        topology = self.pick(
            {}, {"matchLabels": {self._zone: "a"}}, {"matchLabels": {self._host: self.pick(*self.nodes)}}
        )
        fields = {"nodeTopology": topology} if self.chance(0.9) else {}
        fields |= {
            key: self.pick("0", "10Gi", "50Gi")
            for key in self.pick([], ["capacity"], ["capacity"], ["capacity", "maximumVolumeSize"])
        }
        fields["storageClassName"] = f"{self.name}-dynamic"
        self.objects.append(
            manifest("CSIStorageCapacity", f"{self.name}-{index}", {"namespace": "red"}, **fields)
        )

    def _claim_spec(self):
        class_name = self.pick(*["dynamic"] * 8, *["local"] * 6, "in-tree", "in-tree", "at-once", "missing")
        spec = {
            "storageClassName": f"{self.name}-{class_name}",
            "accessModes": self.pick(*_MODES),
            "resources": {"requests": {"storage": self.pick("5Gi", "10Gi", "20Gi")}},
        }
        return spec | self._rarely(
            {"volumeMode": "Block"},
            {"selector": {"matchLabels": {"tier": "fast"}}},
            {"volumeAttributesClassName": "gold"},
        )

    def _rarely(self, *options):
        return self.pick(*options) if self.chance(0.15) else {}

    def _claim(self, namespace, name):
        spec, annotations = self._claim_spec(), {}
        claim = manifest(
            "PersistentVolumeClaim", name, {"namespace": namespace, "annotations": annotations}, spec=spec
        )
        reference = {"claimRef": {"namespace": namespace, "name": name}}
        if self.chance(0.5):
            spec["volumeName"] = name
            if self.chance(0.95):
                annotations["pv.kubernetes.io/bind-completed"] = "yes"
            if self.chance(0.96):
                self._bound.append(name)
                self._volume(name, **reference)
            elif self.chance(0.5):
                claim["status"] = {"phase": "Lost"}
        elif self.chance(0.12):
            annotations["volume.kubernetes.io/selected-node"] = self.pick(*self.nodes)
        elif self.chance(0.15):
            reference["claimRef"] |= self._rarely({"uid": "of-an-earlier-claim"})
            self._volume(name, storageClassName=spec["storageClassName"], **reference)
        self.objects.append(claim)
        return name

    def _free_volume(self, name):
        class_name = f"{self.name}-{self.pick('local', 'local', 'local', 'dynamic')}"
        rare = self._rarely({"volumeMode": "Block"}, {"volumeAttributesClassName": "gold"})
        volume = self._volume(name, storageClassName=class_name, **rare)
        volume["status"] = {"phase": "Available" if self.chance(0.9) else "Released"}

    def _volume(self, name, **spec):
        if "volumeAttributesClassName" in spec or self.chance(0.7):
            spec["csi"] = {"driver": self.driver, "volumeHandle": name if self.chance(0.85) else "shared"}
        else:
            spec |= self.pick(
                {"awsElasticBlockStore": {"volumeID": self.pick(f"vol-{name}", "vol-one")}},
                {"nfs": {"server": "nfs", "path": "/"}},
            )
        spec["capacity"] = {"storage": self.pick("5Gi", "10Gi", "20Gi", "20Gi")}
        spec["accessModes"] = self.pick(*_MODES, ["ReadWriteOnce", "ReadWriteMany"])
        if self.chance(0.5):
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [self._term() for _ in range(self.pick(1, 1, 2))]}
            }
        labels = self.pick({}, {"tier": "fast"})
        if self.chance(0.35):
            labels |= self.pick(
                {ZONE: self.pick("a", "a__b")}, {OLD_ZONE: self.pick("b", "b__a")}, {REGION: "north"}
            )
        self.objects.append(manifest("PersistentVolume", name, {"labels": labels}, spec=spec))
        return self.objects[-1]

    def _term(self):
        if self.chance(0.05):
            return {
                "matchFields": [
                    {"key": "metadata.name", "operator": "In", "values": [self.pick(*self.nodes)]}
                ]
            }
        key, values = self.pick(
            (self._host, [self.pick(*self.nodes)]), (self._zone, ["a", "b"]), (ZONE, ["a"]), (OLD_ZONE, ["b"])
        )
        return {
            "matchExpressions": [{"key": key, "operator": self.pick("In", "In", "NotIn"), "values": values}]
        }
