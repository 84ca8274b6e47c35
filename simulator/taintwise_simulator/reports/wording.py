from collections.abc import Sequence


def some(names: Sequence[str], shown: int = 3) -> str:
    """A list that stays short however long it is."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
