"""Changes parts of a manifest that may be malformed, without touching the original."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

from taintwise_simulator.objects.meta import Manifest

Change: TypeAlias = Callable[[Manifest], Manifest]


def rewrite(manifest: Manifest, path: str, change: Change) -> Manifest:
    """Applies `change` to each mapping at a dotted path, in which `*` is every item of a list.

    A part of the wrong shape is left for the decoder to refuse. Where `change` returns its argument,
    so does this.
    """
    return cast(Manifest, _rewrite(manifest, path, change))


def _rewrite(value: Any, path: str, change: Change) -> Any:
    if not path:
        return change(value) if isinstance(value, dict) else value
    step, _, rest = path.partition(".")
    if step == "*" and isinstance(value, list):
        items = [_rewrite(item, rest, change) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if step != "*" and isinstance(value, dict) and step in value:
        child = _rewrite(value[step], rest, change)
        return value if child is value[step] else {**value, step: child}
    return value
