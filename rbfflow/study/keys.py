"""What a cell's scores depend on, as hashes. A finished cell of the same key need not run again."""

from collections.abc import Callable
from typing import Any

from rbfflow.analysis.scores import Metrics
from rbfflow.data.digests import digest
from rbfflow.plugin.provenance import code_digest
from rbfflow.study.contenders import Contender
from rbfflow.study.subjects import Subject
from rbfflow.training.plan import Choice, Plan


def method_key(contender: Contender, metrics: Metrics, sources: Callable[[str], str]) -> str:
    """What a cell runs: its components, their options, and the code behind them."""
    choices: list[Choice[Any]] = list(metrics.values())
    method = contender.name
    if contender.recipe is not None:
        plan = Plan.from_recipe(contender.recipe)
        method = plan.encoding
        choices += plan.choices
    # The order in which a job lists its metrics changes no score.
    choices.sort(key=lambda choice: (choice.component.kind, choice.spec))
    options = [(choice.name, dict(choice.options)) for choice in choices]
    return digest(method, options, code_digest((c.component for c in choices), sources))


def cell_key(subject: Subject, method: str, seed: int, with_model: bool) -> str:
    return digest(subject.digest, method, seed, with_model)
