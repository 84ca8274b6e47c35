from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")
_ABSENT = object()


class UndoLog:
    """Changes dicts so that the changes can be taken back. Their values must be immutable."""

    def __init__(self) -> None:
        self._entries: list[tuple[dict[Any, Any], object, object]] = []
        self._is_needed = False

    def checkpoint(self) -> int:
        """Changes before the first are never taken back, and so not recorded."""
        self._is_needed = True
        return len(self._entries)

    def set(self, table: dict[Key, Value], key: Key, value: Value) -> None:
        if self._is_needed:
            self._entries.append((table, key, table.get(key, _ABSENT)))
        table[key] = value

    def roll_back(self, length: int) -> None:
        while len(self._entries) > length:
            table, key, value = self._entries.pop()
            if value is _ABSENT:
                del table[key]
            else:
                table[key] = value
