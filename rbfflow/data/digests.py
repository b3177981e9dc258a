"""A short hash of plain facts, by which work that was done before is recognized."""

import hashlib
import json


def digest(*facts: object) -> str:
    """The same in every process, whatever the order of a dictionary's keys."""
    text = json.dumps(facts, sort_keys=True, default=_as_text)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_text(value: object) -> str:
    """A set's order and a function's address differ from one process to the next."""
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    return repr(value).partition(" at 0x")[0]
