"""The one check that changes something: it orders a machine, and removes that very machine again."""

import time
from collections.abc import Iterator
from functools import partial

from taintwise.harness.checks import Check, CheckFailed, expect, expect_equal
from taintwise.harness.provider import Provider
from taintwise_protos.autoscaler.externalgrpc_pb2 import Instance, InstanceStatus

_POLL_SECONDS = 0.5


def checks(provider: Provider, group_id: str | None, boot_timeout: float) -> Iterator[Check]:
    if group_id is not None:
        title = f"NodeGroupIncreaseSize adds a machine, and NodeGroupDeleteNodes removes it ({group_id})"
        yield Check(title, partial(_order_and_remove, provider, group_id, boot_timeout))


def _order_and_remove(provider: Provider, group_id: str, boot_timeout: float) -> None:
    order = _Order(provider, group_id)
    order.place()
    try:
        machine = order.wait_until_running(boot_timeout)
        expect_equal("the new machine's group", provider.owner({"providerID": machine.id}), group_id)
    finally:
        order.remove()


class _Order:
    def __init__(self, provider: Provider, group_id: str) -> None:
        """Raises CheckFailed unless a new machine could be told from all others, and removed again."""
        self._provider, self._id = provider, group_id
        group = next((group for group in provider.groups if group.id == group_id), None)
        if group is None:
            raise CheckFailed("there is no such group")
        self._size, machines = provider.target_size(group_id), provider.instances(group_id)
        self._old_ids = {machine.id for machine in machines}
        bounds = f"{group.minSize} to {group.maxSize}"
        expect(
            group.minSize <= self._size < group.maxSize, f"size {self._size} leaves no room within {bounds}"
        )
        is_steady = len(machines) == len(self._old_ids) == self._size and all(map(_is_running, machines))
        expect(is_steady, "machines are being added or removed; try again when the group is steady")

    def place(self) -> None:
        try:
            self._provider.call("NodeGroupIncreaseSize", id=self._id, delta=1)
        except CheckFailed as error:
            raise CheckFailed(f"{error}. Check that the target size is still {self._size}") from None

    def wait_until_running(self, timeout: float) -> Instance:
        deadline = time.monotonic() + timeout
        while not ((machine := self._machine()) and _is_running(machine)):
            if machine and machine.status.HasField("errorInfo"):
                raise CheckFailed(f"the machine failed: {machine.status.errorInfo.errorMessage}")
            expect(time.monotonic() < deadline, f"no new machine was running after {timeout:g} s")
            time.sleep(_POLL_SECONDS)
        return machine

    def remove(self) -> None:
        try:
            if machine := self._machine():
                node = {"providerID": machine.id, "name": machine.id}
                self._provider.call("NodeGroupDeleteNodes", id=self._id, nodes=[node])
            else:
                self._provider.call("NodeGroupDecreaseTargetSize", id=self._id, delta=-1)
        except CheckFailed as error:
            raise CheckFailed(f"{error}. The order was not taken back: look at the group") from None
        expect_equal("the final target size", self._provider.target_size(self._id), self._size)
        expect(self._staying().keys() == self._old_ids, "the group has other machines than before")

    def _machine(self) -> Instance | None:
        """Raises CheckFailed if anyone else has changed the group, since the machine may then be theirs."""
        staying = self._staying()
        new = [machine for id_, machine in staying.items() if id_ not in self._old_ids]
        expect_equal("the target size", self._provider.target_size(self._id), self._size + 1)
        is_ours = len(new) <= 1 and self._old_ids <= staying.keys() and all(machine.id for machine in new)
        expect(is_ours, "the new machine cannot be told from the others")
        return new[0] if new else None

    def _staying(self) -> dict[str, Instance]:
        machines = self._provider.instances(self._id)
        return {m.id: m for m in machines if m.status.instanceState != InstanceStatus.instanceDeleting}


def _is_running(machine: Instance) -> bool:
    return machine.status.instanceState == InstanceStatus.instanceRunning
