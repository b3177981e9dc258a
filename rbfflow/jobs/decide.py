"""A decision: what each threshold of a trained model would do, and the model at a new one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rbfflow.cuts.decision import Decision, check_rules, decide
from rbfflow.data.errors import collected_notes
from rbfflow.data.files import check_writable
from rbfflow.jobs.decide_keys import DecideJob
from rbfflow.plugin.components import parse_spec
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model, find_model_and_rows


class NewVersion(BaseModel):
    """A model that was registered at a new threshold.

    Attributes:
        name: The registered model.
        version: The version that was added.
        decision: What became of it, as in a training's `promotion`.
        reason: Why.
        champion: The version that has the alias now.
        run_id: The MLflow run that records the decision.
        model_uri: The model, as other commands take it.
    """

    name: str
    version: int
    decision: str
    reason: str
    champion: int | None
    run_id: str
    model_uri: str

    def __str__(self) -> str:
        if self.champion == self.version:
            return (
                f"{self.reason} Version {self.version} of {self.name} is the new champion. To "
                "keep this threshold after the next training, put it in that job too."
            )
        if self.decision == "challenger":
            return f"{self.reason} Version {self.version} of {self.name} waits for rbfflow promote."
        stays = f"version {self.champion} stays champion" if self.champion else "it has no champion"
        return f"{self.reason} Registered {self.model_uri}; {stays}."


@dataclass(frozen=True)
class DecideResult:
    """The table of thresholds, and the version that was registered, if any.

    Attributes:
        notes: What was assumed or worked around.
        registered: The version that `--register` added, or None.
    """

    decision: Decision
    notes: list[str]
    registered: NewVersion | None

    def to_json(self) -> dict[str, Any]:
        registered = self.registered and self.registered.model_dump()
        return self.decision.to_json() | {"notes": self.notes, "registered": registered}


def run(job: DecideJob) -> DecideResult:
    """Measure the thresholds, and keep the model at the chosen one. This is never a flow."""
    check_rules(job.threshold, job.cost)
    if job.output is not None:
        check_writable(Path(job.output))
    model, uri = (find_model_and_rows if job.data else find_model)(job.model)
    with collected_notes() as notes:
        decision = decide(
            model,
            job if job.data else None,
            threshold=job.threshold,
            cost=job.cost,
            one_per=job.one_per,
        )
    if job.output is not None:
        decision.model.save(job.output)
    name = job.registered_name
    return DecideResult(
        decision, notes, _register(name, job, decision, uri, notes) if name else None
    )


def _register(
    name: str, job: DecideJob, decision: Decision, origin: str, notes: list[str]
) -> NewVersion:
    """Log a run and add a version. The champion's network is promoted if it keeps its limits."""
    # MLflow takes seconds to import, and only this step needs it.
    from rbfflow.jobs.registering import register_threshold
    from rbfflow.tracking.models import log_model
    from rbfflow.tracking.registry import Registry
    from rbfflow.tracking.run import tracked_run
    from rbfflow.tracking.store import Store

    threshold = decision.model.info.recipe["threshold"]
    title = f"{name}: {threshold}"
    with tracked_run(Store.open(), job.experiment, title, {"kind": "decide"}) as tracked:
        tracked.log(_decision_record(decision, origin, job.data) | record.notes_tag(notes))
        tracked.store.client.log_dict(tracked.id, decision.to_json(), "cuts.json")
        model_uri = log_model(tracked, decision.model)
        registry = Registry(tracked.store, name)
        promotion = register_threshold(registry, decision, job, origin, tracked, model_uri)
        uri = f"models:/{name}/{promotion.version}"
        return NewVersion(**promotion.model_dump(), run_id=tracked.id, model_uri=uri)


def _decision_record(decision: Decision, origin: str, source: str) -> record.Record:
    model = decision.model
    name, options = parse_spec(model.info.recipe["threshold"])
    params = {"positive": model.labels[model.positive], "threshold": name}
    params |= {f"threshold.{option}": value for option, value in options.items()}
    figures = {"alert_rate", "recall", "precision", "cost"}
    chosen = (cut.model_dump(include=figures) for cut in decision.cuts if cut.role == "chosen")
    return record.model_use_record(origin, source, **params) | record.Record({}, next(chosen, {}))
