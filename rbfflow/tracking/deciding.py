"""Registering a model at a new cut."""

from rbfflow.cuts.decision import Decision
from rbfflow.jobs.decide_keys import DecideJob
from rbfflow.jobs.results import NewVersion
from rbfflow.tracking import record
from rbfflow.tracking.models import log_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.run import tracked_run
from rbfflow.tracking.store import Store


def register_decision(
    decision: Decision, job: DecideJob, origin: str, notes: list[str]
) -> NewVersion:
    """Log a run and add a version. The champion's own network is promoted at its new cut."""
    assert job.registered_name is not None
    threshold = decision.model.info.recipe["threshold"]
    name = f"{job.registered_name}: {threshold}"
    with tracked_run(Store.open(), job.experiment, name, {"kind": "decide"}) as run:
        run.log(record.of_decision(decision, origin, job.data) | record.of_notes(notes))
        run.store.client.log_dict(run.id, decision.to_json(), "cuts.json")
        model_uri = log_model(run, decision.model)
        registry = Registry(run.store, job.registered_name)
        description = f"The network of {origin}, at the cut {threshold}."
        version = registry.add_cut(decision.model, model_uri, description)
        return NewVersion(
            name=registry.name,
            version=version,
            champion=registry.champion(),
            run_id=run.id,
            model_uri=f"models:/{registry.name}/{version}",
        )
