"""The groups, hosts and rules of a cluster."""

from dataclasses import dataclass, field
from random import Random

GPUS, MILLICORES = 8, 191_450  # of a node
MIG_SEATS = 7  # the smallest partitions that one GPU holds
MIG_PRODUCT = "NVIDIA A100-SXM4-80GB"
PRODUCTS = ("NVIDIA H100 80GB HBM3", "NVIDIA H200", "NVIDIA B200")
_MOST_GROUPS, _MOST_RULES, _BLOCKS, _RACK_SIZE = 100, 500, 4, 16
WIDE_RULES = 5


@dataclass(frozen=True)
class Group:
    id: str
    product: str
    price: float

    @property
    def is_mig(self) -> bool:
        return self.product == MIG_PRODUCT

    @property
    def seats(self) -> int:
        """Of a node: its GPUs, or its smallest partitions."""
        return GPUS * MIG_SEATS if self.is_mig else GPUS


@dataclass(eq=False)
class Host:
    name: str
    group: Group
    number: int  # in the order of creation
    block: int = 0
    taken: set[int] = field(default_factory=set)  # seats, by running pods
    free_millicores: int = MILLICORES
    tainted: set[int] = field(default_factory=set)  # GPUs, by rules

    @property
    def rack(self) -> int:
        return self.number // _RACK_SIZE

    @property
    def free_seats(self) -> int:
        seats = set(range(self.group.seats)) - self.taken
        return sum(seat * GPUS // self.group.seats not in self.tainted for seat in seats)


@dataclass(frozen=True)
class PoolRule:
    name: str
    host: Host
    gpu: int | None  # None: the whole pool


def make_groups(nodes: int, random: Random) -> list[Group]:
    """Every tenth is partitioned. No two cost the same."""
    count = min(_MOST_GROUPS, nodes)
    cents = random.sample(range(3000, 9000), count)
    return [
        Group(f"gpu-{n:02}", MIG_PRODUCT if n % 10 == 9 else PRODUCTS[n % len(PRODUCTS)], cents[n] / 100)
        for n in range(count)
    ]


def make_hosts(nodes: int, groups: list[Group], random: Random) -> list[Host]:
    """The first group has two nodes in five, and nine have none."""
    mig, whole = ([group for group in groups if group.is_mig is wanted] for wanted in (True, False))
    shares = [0 if rank % 10 == 5 else 1 / (rank + 4) for rank in range(1, len(whole))]
    shares.insert(0, sum(shares) * 0.8)
    hosts = []
    for number in range(nodes):
        group = random.choice(mig) if number % 10 == 9 else random.choices(whole, shares)[0]
        name = f"ip-10-{number // 200}-{number % 200}-{random.randrange(4, 250)}.eu-west-1.compute.internal"
        hosts.append(Host(name, group, number, block=number // _RACK_SIZE % _BLOCKS))
    return hosts


def make_rules(hosts: list[Host], random: Random) -> list[PoolRule]:
    """They fall on a tenth of the hosts."""
    troubled, rules = random.sample(hosts, len(hosts) // 10), []
    for number in range(min(_MOST_RULES, len(hosts)) - WIDE_RULES):
        host = troubled[number % len(troubled)]
        gpu = None if host.group.is_mig or host.number % 3 == 0 else random.randrange(GPUS)
        host.tainted.update(range(GPUS) if gpu is None else [gpu])
        rules.append(PoolRule(f"repair-{number:03}", host, gpu))
    return rules
