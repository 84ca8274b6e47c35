"""Sorts a node's devices for one request: those that it could take, and why it cannot take the rest."""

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
    position: int  # in the supply's items
    pool: int
    device: Device
    share: Share = ()
    values: tuple[Values, ...] = ()  # for each of the request's constraints
    trap: Reason | None = None  # ends the search if it gets to this device


class _Loss(NamedTuple):
    code: Code
    subject: str = ""
    resource: str = ""
    taint: str = ""
    rule: str = ""


_IN_USE = _Loss(Code.DEVICES_IN_USE)


class Candidates:
    """Made before the search starts, from the shelf as it is then."""

    def __init__(
        self,
        resolved: ResolvedRequest,
        node_pools: NodeDevicePools,
        state: AllocationState,
        verdicts: list[bool | CelFailure],
        fractional_steps: bool,
    ) -> None:
        """`verdicts` are those of the ask's selectors, for each of the supply's items."""
        self.resolved, self._node_pools, self._state = resolved, node_pools, state
        self._devices, self._fractional_steps = len(verdicts), fractional_steps
        self.candidates: list[Candidate] = []
        self._losses: Counter[_Loss] = Counter()
        self._matching = 0
        self._members = 0  # of the set that `All` must have whole
        for position, selected in enumerate(verdicts):
            if selected is not False:
                self._sort(position, *node_pools.items[position], selected)
        self.needed = max(self._members, 1) if resolved.wants_all else resolved.count

    @property
    def traps(self) -> list[Reason]:
        return [candidate.trap for candidate in self.candidates if candidate.trap]

    def unusable_pools(self) -> Iterator[Reason]:
        """`All` fails on any such pool, even another driver's."""
        for pool in self._node_pools.pools:
            if pool.problem and (self.resolved.wants_all or not pool.is_usable):
                yield self._reason(Code.UNUSABLE_POOL, subject=pool.key.driver, detail=pool.problem)

    def shortage(self) -> Iterator[Reason]:
        """Why there are fewer candidates than needed."""
        needed, total = str(self.needed), self._matching
        for loss, count in self._losses.most_common():
            fields = loss._asdict()
            yield self._reason(fields.pop("code"), count=count, total=total, needed=needed, **fields)
        if total < self.needed:
            yield from self.unusable_pools()
            yield self._reason(Code.TOO_FEW_DEVICES, count=total, total=self._devices, needed=needed)

    def _sort(self, position: int, pool: int, item: PoolDevice, selected: bool | CelFailure) -> None:
        resolved, device = self.resolved, item.device
        held = not resolved.written.admin_access and self._state.is_held(pool, device)
        if isinstance(selected, CelFailure) and (resolved.wants_all or not held):
            self.candidates.append(Candidate(position, pool, device, trap=self._failure(selected, device)))
        if selected is not True:
            return
        self._matching += 1
        share = share_of(resolved.written, device, fractional_steps=self._fractional_steps)
        if isinstance(share, str):
            self._losses[_Loss(Code.DEVICE_CAPACITY, resource=share)] += 1
        elif short := self._state.short_capacity(pool, device, share):
            self._losses[_Loss(Code.DEVICE_CAPACITY, resource=short)] += 1
        else:
            self._admit(Candidate(position, pool, device, share), item, held)

    def _admit(self, candidate: Candidate, item: PoolDevice, held: bool) -> None:
        resolved = self.resolved
        self._members += 1
        sourced_taints = (
            [sourced for sourced in item.sourced_taints if _blocks(sourced, resolved)]
            if item.sourced_taints
            else []
        )
        if sourced_taints and (
            certain := {_taint_loss(sourced): 1 for sourced in sourced_taints if sourced.certain}
        ):
            self._losses.update(certain)
        elif held:
            self._losses[_IN_USE] += 1
        elif sourced_taints or resolved.constraints:
            values = tuple(_values_of(constraint, item) for constraint in resolved.constraints)
            self.candidates.append(candidate._replace(values=values, trap=self._doubt(sourced_taints)))
        else:
            self.candidates.append(candidate)

    def _failure(self, failure: CelFailure, device: Device) -> Reason:
        code = Code.SELECTOR_FAILED if failure.certain else Code.SELECTOR_UNSUPPORTED
        return self._reason(code, subject=device.name, detail=failure.message)

    def _doubt(self, sourced_taints: list[SourcedTaint]) -> Reason | None:
        if sourced_taints:
            return self._reason(
                Code.RULE_UNSUPPORTED, taint=str(sourced_taints[0].taint), rule=sourced_taints[0].source
            )
        return None

    def _reason(self, code: Code, **fields: object) -> Reason:
        return because(code, claim=self.resolved.claim_name, request=self.resolved.name, **fields)


def _blocks(sourced: SourcedTaint, resolved: ResolvedRequest) -> bool:
    if sourced.taint.key == HELD_TAINT.key:
        # It stands for an allocation, which no toleration gets around.
        return not resolved.written.admin_access
    return bool(untolerated((sourced.taint,), resolved.written.tolerations))


def _taint_loss(sourced: SourcedTaint) -> _Loss:
    if sourced.taint.key == HELD_TAINT.key:
        return _Loss(Code.DEVICES_HELD, subject=f"DaemonSet {sourced.source}")
    return _Loss(Code.DEVICE_TAINT, taint=str(sourced.taint), rule=sourced.source)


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
