"""What runs on the hosts, and what waits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import NamedTuple

from benchmarks.generator.layout import PRODUCTS, Group, Host

NAMESPACES = tuple(f"team-{number:02}" for number in range(40))
PENDING_KINDS = 50
_RUNNING_PER_HOST, _PENDING_PER_HOST = 28, 2
_REPLICAS = (1, 1, 2, 2, 3, 3, 5, 8, 12, 20, 60)
_DAEMONS = ("cni", "csi-node", "dra-driver", "log-shipper", "node-exporter")


@dataclass(frozen=True, eq=False)
class Workload:
    kind: str  # of its pods' owner
    namespace: str
    name: str
    millicores: int
    mebibytes: int
    seats: int = 0  # for each pod
    mig: bool = False
    product: str = ""  # asked for in CEL
    group: str = ""  # asked for by a node selector
    spread: bool = False  # over blocks
    apart: bool = False  # one pod to a node
    hopeless: bool = False

    def suits(self, group: Group) -> bool:
        same_devices = not self.seats or self.mig is group.is_mig
        return same_devices and self.product in ("", group.product) and self.group in ("", group.id)


class Replica(NamedTuple):
    workload: Workload
    ordinal: int  # unique in the cluster
    host: Host | None = None
    first_seat: int = 0


def running_pods(hosts: list[Host], random: Random) -> list[Replica]:
    """Fills about four GPUs in five. Sets each host's `taken`."""
    system = [Workload("DaemonSet", "kube-system", name, 100, 256) for name in _DAEMONS]
    system.append(Workload("Node", "kube-system", "kube-proxy", 100, 128))
    numbers, ordinals, pods = count(), count(), []
    streams = {(s, mig): _stream(random, numbers, s, mig) for s in (0, 1, 2, 4, 8) for mig in (False, True)}
    vacancies = []
    for host in hosts:
        here = [Replica(workload, next(ordinals), host) for workload in system]
        mig = host.group.is_mig
        seats = 1 if mig else random.choice((1, 1, 2, 4, 8))
        wanted = random.randrange(12, 20) if mig else random.choice((8, 8, 8, 8, 8, 8, 8, 6, 4, 0))
        while host.taken + seats <= wanted:
            here.append(Replica(next(streams[seats, mig]), next(ordinals), host, host.taken))
            host.taken += seats
        pods += here
        vacancies += [host] * (_RUNNING_PER_HOST - len(here))
    random.shuffle(vacancies)
    return pods + [Replica(next(streams[0, False]), next(ordinals), host) for host in vacancies]


def pending_pods(hosts: list[Host], groups: list[Group], random: Random) -> list[Replica]:
    kinds = list(_pending_kinds([group for group in groups if not group.is_mig], random))
    first = len(hosts) * _RUNNING_PER_HOST
    return [Replica(kinds[n % PENDING_KINDS], first + n) for n in range(len(hosts) * _PENDING_PER_HOST)]


def _stream(random: Random, numbers: Iterator[int], seats: int, mig: bool) -> Iterator[Workload]:
    """Each workload, once for each of its pods."""
    while True:
        workload = _workload(random, f"{'train' if seats else 'service'}-{next(numbers)}", seats, mig)
        if not seats:
            workload = replace(workload, spread=random.random() < 0.2, apart=random.random() < 0.05)
        yield from [workload] * random.choice(_REPLICAS)


def _workload(random: Random, name: str, seats: int, mig: bool = False) -> Workload:
    scale = seats * 4 if seats and not mig else 1
    millicores, mebibytes = random.randrange(50, 2000, 10) * scale, random.randrange(64, 8192, 16) * scale
    kind = "Job" if seats else "ReplicaSet"
    return Workload(kind, random.choice(NAMESPACES), name, millicores, mebibytes, seats, mig)


def _pending_kinds(whole: list[Group], random: Random) -> Iterator[Workload]:
    names = (f"waiting-{number:02}" for number in count())
    for number in range(35):
        seats = (1, 1, 1, 2, 2, 4, 8)[number % 7]
        yield replace(
            _workload(random, next(names), seats),
            product=random.choice(PRODUCTS) if number % 3 == 0 else "",
            group=random.choice(whole).id if number % 3 == 1 else "",
            apart=seats >= 4 and number % 2 == 0,
        )
    yield from (_workload(random, next(names), seats, mig=True) for seats in (1, 1, 2, 2, 3))
    yield from (replace(_workload(random, next(names), 0), spread=number < 2) for number in range(6))
    yield replace(_workload(random, next(names), 9), hopeless=True)
    yield replace(_workload(random, next(names), 1), product="NVIDIA Tesla K80", hopeless=True)
    yield replace(_workload(random, next(names), 1), group="retired", hopeless=True)
    yield replace(_workload(random, next(names), 0), millicores=500_000, hopeless=True)
