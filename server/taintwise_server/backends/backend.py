"""The interface that every back end implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from typing import TYPE_CHECKING, Protocol

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.config.schema import Config, GroupOptions
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.doctor.report import Finding, Right
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

if TYPE_CHECKING:
    from taintwise_protos.autoscaler import externalgrpc_pb2 as pb

# In `Backend.faults`, the subject that stands for all of it.
WHOLE_BACKEND = ""
# Starts the id of an order that has no machine: SCHEME GROUP/SLOT. Deleting one lowers the target.
PLACEHOLDER_SCHEME = "taintwise-placeholder://"


class InstanceState(Enum):
    CREATING = auto()
    RUNNING = auto()
    DELETING = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class InstanceError:
    code: str
    message: str
    out_of_resources: bool = False


@dataclass(frozen=True)
class Instance:
    id: str  # its providerID as the back end spells it, or a stand-in until it has one
    state: InstanceState
    node_name: str = ""  # if the back end knows it
    error: InstanceError | None = None
    handle: str = ""  # the back end's lasting name for it, where that is not the id
    original: bytes = b""  # another provider's message, with the fields that we do not know


@dataclass(frozen=True)
class BackendGroup:
    id: str
    min_size: int
    max_size: int
    target_size: int
    instances: tuple[Instance, ...] = ()
    declared: NodeWithSlices | None = None
    hourly_price: float | None = None
    options: GroupOptions = GroupOptions()
    fault: str = ""  # why this is only its last known state, and it may not be changed
    hold: str = ""  # why none of its machines can be singled out for removal
    missing: tuple[Instance, ...] = ()  # no longer listed, though they may still exist
    original: bytes = b""

    @property
    def staying(self) -> list[Instance]:
        return [instance for instance in self.instances if instance.state is not InstanceState.DELETING]


@dataclass(frozen=True)
class Call:
    """The call that a write serves."""

    # Raises Refused if the write is no longer wanted or safe. It has just passed; a back end that waits for
    # anything before the point of no return calls it again.
    confirm: Callable[[], None]
    request: bytes = b""  # as the autoscaler sent it
    size: int = 0  # the target afterwards, counting earlier writes that the reads do not show yet


class OutcomeUnknown(Refused):
    """The write was sent and not answered. It may yet take effect."""

    def __init__(self, message: str) -> None:
        super().__init__(Grounds.UNAVAILABLE, message)


class PassedOn(Refused):
    """Another provider's error, which keeps its gRPC status."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(Grounds.__members__.get(status, Grounds.UNAVAILABLE), message)
        self.status = status

    @property
    def is_vague(self) -> bool:
        """Go's gRPC gives this status to any plain error, a timeout of the provider's own cloud included."""
        return self.status == "UNKNOWN"


def rights_to(
    verbs: str, group: str, resource: str, loss: str, namespace: str = "", essential: bool = False
) -> list[Right]:
    return [Right(verb, group, resource, namespace, loss, essential) for verb in verbs.split()]


class UpstreamProvider(Protocol):
    """Another provider, whose answers are passed on. The coroutines raise PassedOn."""

    gpu_label: "pb.GPULabelResponse | None"  # None: not known yet
    gpu_types: "pb.GetAvailableGPUTypesResponse | None"
    template_reply: "Callable[[str], pb.NodeGroupTemplateNodeInfoResponse | None]"

    async def options(
        self, request: "pb.NodeGroupAutoscalingOptionsRequest"
    ) -> "pb.NodeGroupAutoscalingOptionsResponse": ...

    async def node_price(self, request: "pb.PricingNodePriceRequest") -> "pb.PricingNodePriceResponse": ...

    async def pod_price(self, request: "pb.PricingPodPriceRequest") -> "pb.PricingPodPriceResponse": ...


class GroupReader(Protocol):
    def group(self, group_id: str) -> BackendGroup | None: ...


class Backend(ABC):
    """Reads give the last known state at once. Writes raise Refused.

    The caller has checked bounds and ownership, and sends one write at a time for each group.
    """

    # True: every replica's reads show a write once it has returned, and repeating one does no harm.
    writes_are_conditional: bool
    # True: a lower target lets the cloud choose which machines go.
    picks_victims: bool
    can_replace = False  # True: it implements `replace`
    longest_call = timedelta(seconds=30)
    longest_write = timedelta(seconds=25)  # of a whole change, once it has its group's lock
    max_lag = timedelta(minutes=2)  # until its reads show a write
    upstream: UpstreamProvider | None = None

    def __init__(
        self,
        config: Config,
        source: ClusterSource,
        *,
        read_only: bool = False,
        once: bool = False,
        clock: Clock = system_clock,
    ) -> None:
        """`read_only`: it cleans nothing up. `once`: it reads its groups one time, or raises ClusterError."""
        self._source, self._read_only, self._once, self._clock = source, read_only, once, clock
        self._on_change: Callable[[str], None] = lambda _: None
        self.tasks = Tasks()
        self._set_up(config)

    @abstractmethod
    def _set_up(self, config: Config) -> None: ...

    @classmethod
    def needed_rights(cls, config: Config) -> Iterable[Right]:
        """In our own cluster."""
        return ()

    @abstractmethod
    async def start(self, on_change: Callable[[str], None]) -> None:
        """Returns after one attempt to read the groups. `on_change` gets the id of each that changes."""

    def start_controllers(self) -> None:  # noqa: B027
        """Those that only `serve` runs."""

    async def close(self) -> None:
        await self.tasks.close()

    @abstractmethod
    def reconfigure(self, config: Config) -> None:
        """Takes new `nodeGroups` and `taints`."""

    def faults(self) -> Mapping[str, str]:
        """What is wrong right now, by the id of a group or of something that is not one."""
        return {}

    async def examine(self) -> Sequence[Finding]:
        """What `doctor` should say beside `faults`. It may call the cloud, and changes nothing."""
        return ()

    def gpu_label(self, uses_dra: Callable[[], bool]) -> str:
        """For a configuration that names none."""
        return ""

    @abstractmethod
    def group_ids(self) -> Collection[str]: ...

    @abstractmethod
    def group(self, group_id: str) -> BackendGroup | None: ...

    @abstractmethod
    async def refresh(self, group_id: str, *, bypass_cache: bool) -> None:
        """Reads the group afresh. `bypass_cache`: even at the price of cloud calls."""

    @abstractmethod
    async def owner_of(self, node: Node) -> str | None:
        """For a Node that matches no instance: its group, or "" if it is in none, or None if unknown."""

    @abstractmethod
    async def increase(self, group_id: str, count: int, call: Call) -> None: ...

    @abstractmethod
    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        """Lowers the target by withdrawing orders."""

    @abstractmethod
    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        """Removes exactly these machines, and lowers the target by as many."""

    async def replace(self, group_id: str, instance: Instance, call: Call) -> None:
        """Removes exactly this machine and keeps the target, so that another is made in its place."""
        raise NotImplementedError
