"""Sees a small result arrive in pinned memory, some microseconds before the driver reports the kernel done.

Each word is marked pending before the launch, and the kernel replaces it with one aligned 8-byte store. A word
that differs from the mark is therefore final, in whatever order the words come.
"""

import numpy as np
from numpy.typing import NDArray

# The largest int64, and as a double a NaN. A sum with these very bits only makes the caller ask the driver.
PENDING = 2**63 - 1
# Past this, marking and checking the words takes longer than it saves.
MOST_WATCHED_WORDS = 2048
# About 0.3 ms of watching the last word, and then a few looks at them all.
_GLANCES, _LOOKS = range(5000), range(20)
# Up to this many, a Python list is quicker to search than an array.
_FEW_WORDS = 8


def arrives_soon(words: NDArray[np.int64]) -> bool:
    last_word = words.item
    for _ in _GLANCES:
        if last_word(-1) != PENDING:
            break
    else:
        return False
    return _all_arrived(words) or any(_all_arrived(words) for _ in _LOOKS)


def _all_arrived(words: NDArray[np.int64]) -> bool:
    if words.size <= _FEW_WORDS:
        return PENDING not in words.tolist()
    # A copy, because a word may change between finding the largest and reading it.
    seen = words.copy()
    return bool(seen.item(seen.argmax()) != PENDING)
