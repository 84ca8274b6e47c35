"""The source of a template: an anonymous machine, before its taints are filtered and patched."""

from typing import NamedTuple

from taintwise_simulator.objects.meta import Model
from taintwise_simulator.templates.machine import Machine, PlacedTaint


class HeldDevice(NamedTuple):
    driver: str
    device: str
    daemon_set: str  # namespace/name


class Blueprint(Model, frozen=True):
    machine: Machine
    learned_from: str = ""  # a node's name; empty if declared
    static_requests: dict[str, int] = {}  # what static pods take, in thousandths
    held: tuple[HeldDevice, ...] = ()
    unconfirmed: tuple[PlacedTaint, ...] = ()  # on the newest node only
    expired: tuple[PlacedTaint, ...] = ()
