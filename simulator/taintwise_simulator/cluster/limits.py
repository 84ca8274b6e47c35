"""The autoscaler's cluster-wide limits, by the names and in the forms of its flags."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from msgspec import Meta

from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Setting
from taintwise_simulator.objects.names import LABEL_VALUE

NODES_TOTAL, NODES_PER_SCALE_UP = "max-nodes-total", "max-nodes-per-scaleup"
CORES, MEMORY, GPUS = "cores-total", "memory-total", "gpu-total"
KEY_OF_FLAG = {
    NODES_TOTAL: "maxNodesTotal",
    NODES_PER_SCALE_UP: "maxNodesPerScaleup",
    CORES: "coresTotal",
    MEMORY: "memoryTotal",
    GPUS: "gpuTotal",
}
# What the autoscaler keeps to without a flag.
AUTOSCALER_DEFAULTS = {NODES_PER_SCALE_UP: 1000, CORES: 320_000, MEMORY: 6_400_000}

_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_COUNT = re.compile(r"\d{1,10}", re.ASCII)
_RANGE = re.compile(r"(\d{1,10}):(\d{1,10})", re.ASCII)


class Limit(NamedTuple):
    flag: str
    most: int  # memory is in GiB
    gpu_type: str = ""

    @property
    def name(self) -> str:
        key = f"limits.{KEY_OF_FLAG[self.flag]}"
        return f"{key} for {self.gpu_type}" if self.gpu_type else key


class Limits(Setting, frozen=True):
    """0 is no limit. A string is the flag's own MIN:MAX."""

    max_nodes_total: _Count = 0
    max_nodes_per_scaleup: _Count = 0
    cores_total: _Count | str = 0
    memory_total: _Count | str = 0
    gpu_total: tuple[str, ...] = ()

    def flags(self) -> Iterator[tuple[str, str]]:
        """The name and the value of each flag that is set."""
        counts = ((NODES_TOTAL, self.max_nodes_total), (NODES_PER_SCALE_UP, self.max_nodes_per_scaleup))
        yield from ((flag, str(count)) for flag, count in counts if count)
        for flag, total in ((CORES, self.cores_total), (MEMORY, self.memory_total)):
            if total != 0:
                yield flag, total if isinstance(total, str) else f"0:{total}"
        yield from ((GPUS, value) for value in self.gpu_total)

    def each(self) -> list[Limit]:
        return [limit for flag, value in self.flags() if (limit := parse_limit(flag, value))]

    def validate(self) -> None:
        """Raises FieldError for what would keep the autoscaler from starting, or be dropped by it."""
        seen = set()
        for flag, value in self.flags():
            limit = parse_limit(flag, value)
            if limit is None:
                unit = "GiB" if flag == MEMORY else "cores"
                form = '"TYPE:MIN:MAX"' if flag == GPUS else f'a whole number of {unit}, or "MIN:MAX"'
                raise FieldError(KEY_OF_FLAG[flag], value, f"not a limit; write {form}, with MIN up to MAX")
            if limit.name in seen:
                raise FieldError(KEY_OF_FLAG[flag], value, "an earlier entry has that type too; keep one")
            seen.add(limit.name)


def parse_limit(flag: str, value: str) -> Limit | None:
    """None for a value that is not in the flag's form, or that sets no limit."""
    if flag in (NODES_TOTAL, NODES_PER_SCALE_UP):
        return Limit(flag, int(value)) if _COUNT.fullmatch(value) and int(value) else None
    gpu_type = ""
    if flag == GPUS:
        gpu_type, _, value = value.partition(":")
        if not (gpu_type and LABEL_VALUE.accepts(gpu_type)):
            return None
    bounds = _RANGE.fullmatch(value)
    return Limit(flag, int(bounds[2]), gpu_type) if bounds and int(bounds[1]) <= int(bounds[2]) else None
