"""The answer of `taintwise init`."""

from taintwise_simulator.objects.meta import Manifest, Report


class Note(Report, frozen=True):
    node_group: str  # empty for a top-level key
    key: str  # which the draft may leave out
    text: str


class Draft(Report, frozen=True):
    config: Manifest
    notes: tuple[Note, ...]
    warnings: tuple[str, ...]
