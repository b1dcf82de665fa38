"""A dictionary that forgets its oldest entries, for prepared calls whose keys a user's loop may vary without end."""

from typing import Any, TypeVar

Value = TypeVar("Value")


def remember(entries: dict[Any, Value], key: Any, value: Value, most: int = 64) -> Value:
    # Half at a time, so that a stream of new keys does not copy the list for each.
    for oldest in list(entries)[: most // 2] if len(entries) >= most else ():
        entries.pop(oldest, None)
    entries[key] = value
    return value
