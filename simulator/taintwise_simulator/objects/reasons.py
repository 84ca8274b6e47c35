"""Why a pod does not fit, does not count, or cannot be judged: data, and the sentence rendered from it."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.codes import UNDECIDED, WORDING, Code
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.quantity import Quantity


class Reason(Report, frozen=True):
    """A field that does not apply to the code is empty or zero."""

    code: Code
    message: str
    node_group: str = ""
    node: str = ""
    nodes: int = 0  # how many existing nodes give this reason, of which `node` is one
    subject: str = ""  # the object, label, port or attribute that the code speaks of
    claim: str = ""  # as the pod's `resourceClaims` names it
    request: str = ""
    resource: str = ""
    taint: str = ""
    rule: str = ""
    needed: str = ""
    available: str = ""
    count: int = 0  # `count` of `total` devices are affected
    total: int = 0
    detail: str = ""

    @property
    def is_undecided(self) -> bool:
        return self.code in UNDECIDED

    def in_group(self, group_id: str) -> "Reason":
        return replace(self, node_group=group_id, message=f"{group_id}: {self.message}")

    def on_node(self, name: str, nodes: int = 1) -> "Reason":
        where = f"node {name}" if nodes == 1 else f"node {name} and {nodes - 1} more"
        return replace(self, node=name, nodes=nodes, message=f"{where}: {self.message}")


class _Blanks(dict[str, object]):
    def __missing__(self, key: str) -> str:
        return ""


@lru_cache(maxsize=4096)
def because(code: Code, **fields: Any) -> Reason:
    origin = f" from DeviceTaintRule {fields['rule']}" if fields.get("rule") else ""
    return Reason(code, WORDING[code].format_map(_Blanks(fields, origin=origin)), **fields)


@lru_cache(maxsize=4096)
def spell(milli: int) -> str:
    return str(Quantity.from_milli(milli))


class Fit(StrEnum):
    FITS = "FITS"
    DOES_NOT_FIT = "DOES_NOT_FIT"
    UNKNOWN = "UNKNOWN"


class Judgement(NamedTuple):
    fit: Fit
    reasons: tuple[Reason, ...] = ()

    @property
    def fits(self) -> bool:
        return self.fit is Fit.FITS


FITS = Judgement(Fit.FITS)


def any_certain(reasons: Sequence[Reason]) -> bool:
    # The first almost always is, and this runs for each node that a pod is tried on.
    return bool(reasons) and (
        reasons[0].code not in UNDECIDED or any(r.code not in UNDECIDED for r in reasons)
    )


def judgement_of(reasons: tuple[Reason, ...]) -> Judgement:
    """One certain refusal settles the matter, whatever else is undecided."""
    if not reasons:
        return FITS
    certain = tuple([reason for reason in reasons if reason.code not in UNDECIDED])
    return Judgement(Fit.DOES_NOT_FIT, certain) if certain else Judgement(Fit.UNKNOWN, reasons)
