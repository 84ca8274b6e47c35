"""ResourceSlices in the shape that NVIDIA's driver gives them on Kubernetes 1.34."""

from collections.abc import Iterator

from benchmarks.generator.layout import GPUS, MIG_SEATS, Host
from benchmarks.generator.meta import digest, field_set, manage, manifest, owner, uuid_of
from taintwise_simulator.objects.meta import Manifest

DRIVER, DRA = "gpu.nvidia.com", "resource.k8s.io/v1"
# By compute slices: the profile, the memory slices that it takes, and where they may start.
MIG_PROFILES = {
    1: ("1g.10gb", 1, range(7)),
    2: ("2g.20gb", 2, (0, 2, 4)),
    3: ("3g.40gb", 4, (0, 4)),
    4: ("4g.40gb", 4, (0,)),
    7: ("7g.80gb", 8, (0,)),
}
_FIELDS = field_set({"spec": {"devices": {}, "driver": {}, "nodeName": {}, "pool": {"name": {}}}})


def device_name(host: Host, seat: int) -> str:
    return _partition_name(seat // MIG_SEATS, 1, seat % MIG_SEATS) if host.group.is_mig else f"gpu-{seat}"


def slices(host: Host) -> Iterator[Manifest]:
    whole = [{"devices": [_gpu(host, gpu) for gpu in range(GPUS)]}]
    contents = [_partitioned(host, gpu) for gpu in range(GPUS)] if host.group.is_mig else whole
    pool = {"name": host.name, "generation": 1, "resourceSliceCount": len(contents)}
    for number, content in enumerate(contents):
        name = f"{host.name}-{DRIVER}-{digest(f'{host.name}{number}')[:5]}"
        metadata = {"name": name, "generation": 1, "ownerReferences": [owner("v1", "Node", host.name)]}
        spec = {"driver": DRIVER, "pool": pool, "nodeName": host.name, **content}
        yield manage(manifest(DRA, "ResourceSlice", metadata, host.number, spec=spec), driver=_FIELDS)


def _gpu(host: Host, gpu: int) -> Manifest:
    own = {"type": {"string": "gpu"}, "uuid": _uuid(host, gpu)}
    return {"name": f"gpu-{gpu}", "attributes": _board(host, gpu) | own, "capacity": _amounts(memory="80Gi")}


def _partitioned(host: Host, gpu: int) -> Manifest:
    everything, set_name = _counters(7, range(8)), f"gpu-{gpu}-counter-set"
    devices = [_gpu(host, gpu) | {"consumesCounters": [{"counterSet": set_name, "counters": everything}]}]
    attributes = _board(host, gpu) | {"type": {"string": "mig"}, "parentUUID": _uuid(host, gpu)}
    for size, (profile, width, starts) in MIG_PROFILES.items():
        capacity = _amounts(memory=f"{width * 10}Gi", multiprocessors=size * 14, copyEngines=size)
        devices += [
            {
                "name": _partition_name(gpu, size, start),
                "attributes": attributes | {"profile": {"string": profile}},
                "capacity": capacity | _amounts(decoders=size // 2, encoders=0, jpegEngines=0, ofaEngines=0),
                "consumesCounters": [
                    {"counterSet": set_name, "counters": _counters(size, range(start, start + width))}
                ],
            }
            for start in starts
        ]
    return {"sharedCounters": [{"name": set_name, "counters": everything}], "devices": devices}


def _partition_name(gpu: int, size: int, start: int) -> str:
    return f"gpu-{gpu}-mig-{MIG_PROFILES[size][0].replace('.', '')}-{start}"


def _counters(size: int, memory_slices: range) -> Manifest:
    named = {"copy-engines": size, **{f"memory-slice-{number}": 1 for number in memory_slices}}
    memory = f"{len(memory_slices) * 10}Gi"
    return _amounts(memory=memory, multiprocessors=size * 14, decoders=size // 2, encoders=0, **named)


def _board(host: Host, gpu: int) -> Manifest:
    return {
        "architecture": {"string": "Ampere" if host.group.is_mig else "Hopper"},
        "brand": {"string": "Nvidia"},
        "cudaComputeCapability": {"version": "8.0.0" if host.group.is_mig else "9.0.0"},
        "cudaDriverVersion": {"version": "13.0.0"},
        "driverVersion": {"version": "580.95.5"},
        "productName": {"string": host.group.product},
        "resource.kubernetes.io/pciBusID": {"string": f"0000:{0x18 + gpu * 0x11:02x}:00.0"},
        "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{0x10 + gpu // 2 * 0x22:02x}"},
    }


def _uuid(host: Host, gpu: int) -> Manifest:
    return {"string": f"GPU-{uuid_of(f'{host.name}/{gpu}')}"}


def _amounts(**amounts: object) -> Manifest:
    return {name: {"value": str(amount)} for name, amount in amounts.items()}
