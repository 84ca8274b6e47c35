"""Tells whether two copies of an object differ in anything that a decision reads."""

from typing import Any

from taintwise_server.files.validation import parts_of
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError, show
from taintwise_simulator.objects.meta import KubeObject


def check_alike(copy: KubeObject, original: KubeObject, original_place: str) -> None:
    """Raises FieldError for the first difference."""
    if copy != original:
        _compare(copy, original, original_place)


def _compare(ours: Any, theirs: Any, place: str) -> None:
    our_parts, their_parts = dict(parts_of(ours)), dict(parts_of(theirs))
    if not (our_parts and their_parts):
        other = "absent" if theirs is None else show(to_plain(theirs))
        problem = f"it is {other} in another copy ({place}); keep only one of the two"
        raise FieldError("", NO_VALUE if ours is None else to_plain(ours), problem)
    for step in our_parts | their_parts:
        # A heartbeat between two dumps moves the version, and nothing that we read.
        if step != "resourceVersion" and our_parts.get(step) != their_parts.get(step):
            try:
                _compare(our_parts.get(step), their_parts.get(step), place)
            except FieldError as error:
                raise error.under(step) from None
