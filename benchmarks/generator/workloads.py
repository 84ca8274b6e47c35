"""What runs on the hosts, and what waits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import NamedTuple

from benchmarks.generator.layout import PRODUCTS, Group, Host

NAMESPACES = tuple(f"team-{number:02}" for number in range(40))
PENDING_KINDS = 50
SIDECAR_MILLICORES = 20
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

    @property
    def total_millicores(self) -> int:
        return self.millicores + (SIDECAR_MILLICORES if self.kind == "ReplicaSet" else 0)

    def suits(self, group: Group) -> bool:
        same_devices = not self.seats or self.mig is group.is_mig
        return same_devices and self.product in ("", group.product) and self.group in ("", group.id)


class Replica(NamedTuple):
    workload: Workload
    ordinal: int  # unique in the cluster
    host: Host | None = None
    seats: tuple[int, ...] = ()


def running_pods(hosts: list[Host], random: Random, *, uneven: bool) -> list[Replica]:
    """Fills about four GPUs in five, and books that on the hosts.

    With `uneven`, any of a host's seats may be the free ones, and half of the hosts are nearly out of CPU.
    """
    system = [Workload("DaemonSet", "kube-system", name, 100, 256) for name in _DAEMONS]
    system.append(Workload("Node", "kube-system", "kube-proxy", 100, 128))
    numbers, ordinals, pods = count(), count(), []
    streams = {(s, mig): _stream(random, numbers, s, mig) for s in (0, 1, 2, 4, 8) for mig in (False, True)}
    vacancies, tight = [], set(random.sample(hosts, len(hosts) // 2) if uneven else ())
    for host in hosts:
        here = [Replica(workload, next(ordinals), host) for workload in system]
        for seats in (_scattered_seats if uneven else _first_seats)(host.group, random):
            here.append(Replica(next(streams[len(seats), host.group.is_mig]), next(ordinals), host, seats))
        pods += here
        vacancies += [host] * (_RUNNING_PER_HOST - len(here) - (host in tight))
    random.shuffle(vacancies)
    pods += [Replica(next(streams[0, False]), next(ordinals), host) for host in vacancies]
    _book(pods)
    large = [Replica(_large(host, random), next(ordinals), host) for host in hosts if host in tight]
    _book(large)
    return pods + large


def _first_seats(group: Group, random: Random) -> list[tuple[int, ...]]:
    """Those of each running pod."""
    each = 1 if group.is_mig else random.choice((1, 1, 2, 4, 8))
    wanted = random.randrange(12, 20) if group.is_mig else random.choice((8, 8, 8, 8, 8, 8, 8, 6, 4, 0))
    return [tuple(range(first, first + each)) for first in range(0, wanted - each + 1, each)]


def _scattered_seats(group: Group, random: Random) -> Iterator[tuple[int, ...]]:
    wanted = random.randrange(20) if group.is_mig else random.choice((8, 8, 8, 8, 7, 7, 6, 6, 5, 4, 3, 1))
    seats = random.sample(range(group.seats), wanted)
    while seats:
        each = 1 if group.is_mig else random.choice([size for size in (1, 1, 2, 4, 8) if size <= len(seats)])
        yield tuple(sorted(seats[:each]))
        del seats[:each]


def _large(host: Host, random: Random) -> Workload:
    """Its pod leaves the host up to 16 cores."""
    millicores = host.free_millicores - random.randrange(SIDECAR_MILLICORES, 16_000, 10)
    return replace(_workload(random, f"large-{host.number}", 0), millicores=millicores)


def _book(pods: list[Replica]) -> None:
    for workload, _, host, seats in pods:
        assert host is not None
        host.taken.update(seats)
        host.free_millicores -= workload.total_millicores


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
