"""What tells whether a training repeats an earlier one."""

from rbfflow.core.digests import digest
from rbfflow.evaluation.trial import Trial
from rbfflow.jobs.gate import Gate
from rbfflow.learning.seen import hash_rows


def fingerprint(trial: Trial) -> str:
    """Of the data and the recipe. A query may return its rows in any order, so order is ignored."""
    examples = trial.examples
    return digest(
        int(hash_rows(trial.dataset, examples.features).sum()),
        trial.plan.encoding,
        [(c.name, dict(c.options), c.component.version) for c in trial.plan.choices],
        examples.labels[examples.positive],
        examples.dependence.gap,
        trial.seed,
        trial.keep_rows,
    )


def terms(gate: Gate, champion_version: int | None) -> str:
    """Of what a model was judged against. Only under other terms is it judged again."""
    return digest(gate.model_dump(include=set(Gate.model_fields)), champion_version)
