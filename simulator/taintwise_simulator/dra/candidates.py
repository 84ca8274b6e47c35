"""Lists the devices of a node that one request could take, and counts why it cannot take the others."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.dra.allocation_state import AllocationState, Share, share_of
from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.dra.pending_claims import Constraint, ResolvedRequest
from taintwise_simulator.dra.pools import PoolDevice
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.slices import Device, DeviceAttribute
from taintwise_simulator.objects.taint import untolerated
from taintwise_simulator.taints.rules import SourcedTaint
from taintwise_simulator.templates.template import HELD_TAINT

# Of one attribute, each with its type. A single value is a set of one, and an absent attribute is empty.
Values: TypeAlias = frozenset[tuple[str, object]]


class Candidate(NamedTuple):
    position: int  # an index into NodeDevicePools.devices
    pool: int
    device: Device
    share: Share = ()
    values: tuple[Values, ...] = ()  # for each of the request's constraints
    error: Reason | None = None  # ends the search if it reaches this device


class _Rejection(NamedTuple):
    code: Code
    subject: str = ""
    resource: str = ""
    taint: str = ""
    rule: str = ""


_IN_USE = _Rejection(Code.DEVICES_IN_USE)


class Candidates:
    """Made before the search starts, from the allocations that exist then."""

    def __init__(
        self,
        resolved: ResolvedRequest,
        node_pools: NodeDevicePools,
        state: AllocationState,
        verdicts: list[bool | CelFailure],
        fractional_steps: bool,
    ) -> None:
        """`verdicts` are the results of the request's selectors on each of the node's devices."""
        self.resolved, self._node_pools, self._state = resolved, node_pools, state
        self._devices, self._fractional_steps = len(verdicts), fractional_steps
        self.candidates: list[Candidate] = []
        self._rejections: Counter[_Rejection] = Counter()
        self._matching = 0
        self._all_count = 0  # the devices that an `All` request must get
        for position, selected in enumerate(verdicts):
            if selected is not False:
                self._classify(position, *node_pools.devices[position], selected)
        self.needed = max(self._all_count, 1) if resolved.wants_all else resolved.count

    @property
    def errors(self) -> list[Reason]:
        return [candidate.error for candidate in self.candidates if candidate.error]

    def unusable_pools(self) -> Iterator[Reason]:
        """`All` fails on any such pool, even another driver's."""
        for pool in self._node_pools.pools:
            if pool.problem and (self.resolved.wants_all or not pool.is_usable):
                yield self._reason(Code.UNUSABLE_POOL, subject=pool.key.driver, detail=pool.problem)

    def shortage(self) -> Iterator[Reason]:
        """Why there are fewer candidates than needed."""
        needed, total = str(self.needed), self._matching
        for rejection, count in self._rejections.most_common():
            fields = rejection._asdict()
            yield self._reason(fields.pop("code"), count=count, total=total, needed=needed, **fields)
        if total < self.needed:
            yield from self.unusable_pools()
            yield self._reason(Code.TOO_FEW_DEVICES, count=total, total=self._devices, needed=needed)

    def _classify(self, position: int, pool: int, item: PoolDevice, selected: bool | CelFailure) -> None:
        resolved, device = self.resolved, item.device
        held = not resolved.written.admin_access and self._state.is_held(pool, device)
        if isinstance(selected, CelFailure) and (resolved.wants_all or not held):
            self.candidates.append(Candidate(position, pool, device, error=self._failure(selected, device)))
        if selected is not True:
            return
        self._matching += 1
        share = share_of(resolved.written, device, fractional_steps=self._fractional_steps)
        if isinstance(share, str):
            self._rejections[_Rejection(Code.DEVICE_CAPACITY, resource=share)] += 1
        elif short := self._state.short_capacity(pool, device, share):
            self._rejections[_Rejection(Code.DEVICE_CAPACITY, resource=short)] += 1
        else:
            self._admit(Candidate(position, pool, device, share), item, held)

    def _admit(self, candidate: Candidate, item: PoolDevice, held: bool) -> None:
        resolved = self.resolved
        self._all_count += 1
        blocking = (
            [each for each in item.sourced_taints if _blocks(each, resolved)] if item.sourced_taints else []
        )
        if blocking and (certain := {_taint_rejection(each): 1 for each in blocking if each.certain}):
            self._rejections.update(certain)
        elif held:
            self._rejections[_IN_USE] += 1
        elif blocking or resolved.constraints:
            values = tuple(_values_of(constraint, item) for constraint in resolved.constraints)
            self.candidates.append(candidate._replace(values=values, error=self._undecided_taint(blocking)))
        else:
            self.candidates.append(candidate)

    def _failure(self, failure: CelFailure, device: Device) -> Reason:
        code = Code.SELECTOR_FAILED if failure.certain else Code.SELECTOR_UNSUPPORTED
        return self._reason(code, subject=device.name, detail=failure.message)

    def _undecided_taint(self, blocking: list[SourcedTaint]) -> Reason | None:
        if not blocking:
            return None
        return self._reason(Code.RULE_UNSUPPORTED, taint=str(blocking[0].taint), rule=blocking[0].source)

    def _reason(self, code: Code, **fields: object) -> Reason:
        return because(code, claim=self.resolved.claim_name, request=self.resolved.name, **fields)


def _blocks(sourced: SourcedTaint, resolved: ResolvedRequest) -> bool:
    if sourced.taint.key == HELD_TAINT.key:
        # It stands for an allocation, which no toleration gets around.
        return not resolved.written.admin_access
    return bool(untolerated((sourced.taint,), resolved.written.tolerations))


def _taint_rejection(sourced: SourcedTaint) -> _Rejection:
    if sourced.taint.key == HELD_TAINT.key:
        return _Rejection(Code.DEVICES_HELD, subject=f"DaemonSet {sourced.source}")
    return _Rejection(Code.DEVICE_TAINT, taint=str(sourced.taint), rule=sourced.source)


def _values_of(constraint: Constraint, item: PoolDevice) -> Values:
    attributes = item.device.attributes
    domain, _, name = constraint.attribute.rpartition("/")
    found = attributes.get(constraint.attribute) or (attributes.get(name) if domain == item.driver else None)
    return _as_set(found) if found else frozenset()


@lru_cache(maxsize=4096)
def _as_set(attribute: DeviceAttribute) -> Values:
    by_type = {
        "int": (attribute.int_value, *attribute.ints),
        "bool": (attribute.bool_value, *attribute.bools),
        "string": (attribute.string, *attribute.strings),
        "version": (attribute.version, *attribute.versions),
    }
    return frozenset(
        (type_, value) for type_, values in by_type.items() for value in values if value is not None
    )
