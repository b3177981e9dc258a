"""Users' text as part of an MLflow key. One key that MLflow refuses would drop a whole batch."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

_WORDS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "=": "_", "+": "plus", "%": "pct"}
_LONGEST = 80


def keys_for(texts: Iterable[str]) -> dict[str, str]:
    """A distinct, readable key for each text: `<=50K` is `le_50K`, and `fraud` stays `fraud`.

    Keys that would collide, if only in a database that ignores case, end in a hash of the text.
    """
    keys = {text: _readable(text) for text in texts}
    uses = Counter(key.casefold() for key in keys.values())
    return {
        text: key if key and uses[key.casefold()] == 1 else f"{key}_{_hash(text)}"
        for text, key in keys.items()
    }


def _readable(text: str) -> str:
    for sign, word in _WORDS.items():
        text = text.replace(sign, word)
    return re.sub(r"[^\w.\-]+|\.\.+|^\.$", "_", text)[:_LONGEST]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
