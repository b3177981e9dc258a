"""What a cell's scores depend on, as hashes. A finished cell of the same key need not run again."""

import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from rbfflow.evaluation.scoring import Metrics
from rbfflow.hooks.components import Component
from rbfflow.learning.plan import Choice, Plan
from rbfflow.study.contenders import Contender
from rbfflow.study.subjects import Subject

Fingerprinter = Callable[[Component], str]


def method_key(contender: Contender, metrics: Metrics, fingerprint: Fingerprinter) -> str:
    """The code that a cell runs: each component's options, version and source."""

    def facts(choice: Choice[Any]) -> object:
        component = choice.component
        options = {name: _stable(value) for name, value in choice.options.items()}
        return choice.name, options, component.package, component.version, fingerprint(component)

    method: object
    if contender.recipe is None:
        method = contender.name, version("scikit-learn"), version("imbalanced-learn")
    else:
        plan = Plan.from_recipe(contender.recipe)
        method = plan.encoding, [facts(choice) for choice in plan.choices]
    return _hash(version("rbfflow"), method, {key: facts(m) for key, m in metrics.items()})


def cell_key(subject: Subject, method: str, seed: int, with_model: bool) -> str:
    return _hash(subject.digest, method, seed, with_model)


def _stable(value: object) -> str:
    """The value as text that is the same in every process, which a function's repr is not."""
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    return repr(value).partition(" at 0x")[0]


def _hash(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
