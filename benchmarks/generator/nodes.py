"""Nodes as a kubelet and the usual labellers leave them."""

from benchmarks.generator.layout import MILLICORES, Host
from benchmarks.generator.meta import digest, field_set, manage, manifest, time_at, uuid_of
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import GROUP_LABEL, HOSTNAME_LABEL

BLOCK_LABEL, RACK_LABEL = "example.com/block", "example.com/rack"
MIG_LABEL, POOL_LABEL, GPU_TAINT = "example.com/mig", "example.com/pool", "nvidia.com/gpu"
_CPU_FLAGS = ("ADX", "AESNI", "AVX", "AVX2", "AVX512BW", "AVX512F", "AVX512VL", "FMA3", "SHA", "VAES")
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_IMAGES = 20


def provider_id(host: Host) -> str:
    return f"aws:///eu-west-1a/i-{digest(host.name)[:17]}"


def address(host: Host) -> str:
    return host.name.partition(".")[0].removeprefix("ip-").replace("-", ".")


def labels(host: Host) -> dict[str, str]:
    return {
        HOSTNAME_LABEL: host.name,
        GROUP_LABEL: host.group.id,
        POOL_LABEL: host.group.id,
        MIG_LABEL: str(host.group.is_mig).lower(),
        BLOCK_LABEL: f"block-{host.block}",
        RACK_LABEL: f"rack-{host.rack}",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"{host.group.id}.48xlarge",
        "nvidia.com/gpu.product": host.group.product.replace(" ", "-"),
        "topology.kubernetes.io/region": "eu-west-1",
        "topology.kubernetes.io/zone": "eu-west-1a",
        **{f"feature.node.kubernetes.io/cpu-cpuid.{flag}": "true" for flag in _CPU_FLAGS},
    }


def annotations(host: Host) -> dict[str, str]:
    return {
        "csi.volume.kubernetes.io/nodeid": f'{{"ebs.csi.aws.com":"{provider_id(host)[-19:]}"}}',
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }


def node(host: Host, heartbeat: int = 0) -> Manifest:
    metadata = {"name": host.name, "labels": labels(host), "annotations": annotations(host)}
    spec = {"providerID": provider_id(host), "taints": [{"key": GPU_TAINT, "effect": "NoSchedule"}]}
    status = _status(host, heartbeat)
    fields = field_set({"metadata": metadata, "spec": spec, "status": status})
    return manage(manifest("v1", "Node", metadata, host.number, spec=spec, status=status), kubelet=fields)


def _status(host: Host, heartbeat: int) -> Manifest:
    # Machines of one type differ by a few pages of memory.
    kibibytes = 2_097_000_000 + int(digest(host.name)[:2], 16) * 4
    room = {"ephemeral-storage": "3500Gi", "hugepages-1Gi": "0", "hugepages-2Mi": "0", "pods": "110"}
    times = {
        "lastHeartbeatTime": time_at(host.number + heartbeat),
        "lastTransitionTime": time_at(host.number),
    }
    conditions = [(name, "False", f"KubeletHasNo{name}") for name in _PRESSURES]
    return {
        "capacity": {"cpu": "192", "memory": f"{kibibytes}Ki", **room},
        "allocatable": {"cpu": f"{MILLICORES}m", "memory": f"{kibibytes - 9_000_000}Ki", **room},
        "conditions": [
            {"type": type_, "status": status, **times, "reason": reason, "message": f"kubelet: {reason}"}
            for type_, status, reason in (*conditions, ("Ready", "True", "KubeletReady"))
        ],
        "addresses": [
            {"type": "InternalIP", "address": address(host)},
            {"type": "Hostname", "address": host.name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": _system(host),
        "images": [_image(host.number % 97 + number) for number in range(_IMAGES)],
    }


def _system(host: Host) -> Manifest:
    return {
        **{name: uuid_of(name + host.name) for name in ("machineID", "systemUUID", "bootID")},
        "kernelVersion": "6.8.0-1040",
        "osImage": "Ubuntu 24.04.3 LTS",
        "containerRuntimeVersion": "containerd://2.1.4",
        "kubeletVersion": "v1.34.1",
        "kubeProxyVersion": "",
        "operatingSystem": "linux",
        "architecture": "amd64",
    }


def _image(number: int) -> Manifest:
    name = f"images.example.com/image-{number}"
    return {"names": [f"{name}@sha256:{digest(name)}", f"{name}:v1"], "sizeBytes": 90_000_000 + number}
