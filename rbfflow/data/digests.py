"""A short hash of plain values, by which work that was done before is recognized."""

import hashlib
import json


def digest(*facts: object) -> str:
    """Hash the values. The result is the same in every process, and for any order of keys."""
    text = json.dumps(facts, sort_keys=True, default=_as_text)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_text(value: object) -> str:
    """Write a value without what differs between processes: a set's order, or an address."""
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    return repr(value).partition(" at 0x")[0]
