"""Lets objects share their equal parts. Sibling pods differ in little more than their names."""

from typing import TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr

from taintwise_simulator.objects.meta import KubeObject

_CONTROLLERS_REMEMBERED = 1000

Object = TypeVar("Object", bound=KubeObject)


class Siblings:
    """The latest object of each recent controller."""

    def __init__(self) -> None:
        self._latest: dict[str, KubeObject] = {}
        self._previous: KubeObject | None = None

    def share(self, fresh: Object, older_copy: Object | None) -> None:
        """Changes which objects `fresh` is made of, never its value. Nobody else may hold it yet."""
        owners = fresh.metadata.owner_references
        owner = owners[0].uid if owners else ""
        if alike := older_copy or self._latest.get(owner) or self._previous:
            _share_fields(fresh, alike)
        if len(self._latest) >= _CONTROLLERS_REMEMBERED:
            self._latest.clear()
        self._latest[owner] = self._previous = fresh


def _share_fields(fresh: Struct, alike: Struct) -> None:
    for name in fresh.__struct_fields__:
        ours, theirs = getattr(fresh, name), getattr(alike, name)
        if ours is theirs:
            continue
        if ours == theirs:
            force_setattr(fresh, name, theirs)
        elif type(ours) is tuple and type(theirs) is tuple:
            for our_item, their_item in zip(ours, theirs, strict=False):
                if type(our_item) is type(their_item) and isinstance(our_item, Struct):
                    _share_fields(our_item, their_item)
        elif type(ours) is type(theirs) and isinstance(ours, Struct):
            _share_fields(ours, theirs)
