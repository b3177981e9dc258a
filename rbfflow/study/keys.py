"""What a cell's scores depend on, as hashes. A finished cell of the same key need not run again."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from rbfflow.analysis.scores import Metrics
from rbfflow.data.digests import digest
from rbfflow.plugin.components import Component
from rbfflow.study.contenders import Contender
from rbfflow.study.subjects import Subject
from rbfflow.training.plan import Choice, Plan

SourceHasher = Callable[[Component], str]


def method_key(contender: Contender, metrics: Metrics, source_hash: SourceHasher) -> str:
    """The code that a cell runs: each component's options, version and source."""

    def facts(choice: Choice[Any]) -> object:
        component, options = choice.component, dict(choice.options)
        return choice.name, options, component.package, component.version, source_hash(component)

    method: object
    if contender.recipe is None:
        method = contender.name, version("scikit-learn"), version("imbalanced-learn")
    else:
        plan = Plan.from_recipe(contender.recipe)
        method = plan.encoding, [facts(choice) for choice in plan.choices]
    return digest(version("rbfflow"), method, {key: facts(m) for key, m in metrics.items()})


def cell_key(subject: Subject, method: str, seed: int, with_model: bool) -> str:
    return digest(subject.digest, method, seed, with_model)
