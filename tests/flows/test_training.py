import asyncio
import itertools
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.flows import load_flow_from_entrypoint
from threadpoolctl import threadpool_limits

import rbfflow
from rbfflow import flows
from rbfflow.data.progress import watched_by
from rbfflow.jobs import evaluate, train
from rbfflow.training import stages
from rbfflow.validation.cross_validation import CrossValidation

QUICK = {"designer": "kmeans:units=8", "folds": 2}

pytestmark = pytest.mark.usefixtures("prefect_api")


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """They take longer than the rest of a small training, and the jobs' own tests look at them."""
    monkeypatch.setattr(train, "_log_artifacts", lambda *_: None)


def test_prefect_sees_a_dag_of_named_stages(claims):
    state = flows.train(flows.TrainJob(data="claims.csv", **QUICK), return_state=True)
    of_this_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    fitting = ["encode", "resample", "design", "solve", "decide"]
    expected = {
        "load": set(),
        "split": {"load"},
        "audit": {"permute fold 1", "permute fold 2"},
        "log": {"decide all rows"},
        "report": {"log"},
    }
    lines = [["split", *(f"{s} fold {n}" for s in (*fitting, "score", "permute"))] for n in (1, 2)]
    for line in (*lines, ["audit", *(f"{stage} all rows" for stage in fitting)]):
        expected |= {name: {before} for before, name in itertools.pairwise(line)}

    # The server records tasks a moment after they end.
    for _ in range(120):
        with get_client(sync_client=True) as client:
            tasks = {task.id: task for task in client.read_task_runs(flow_run_filter=of_this_run)}
        if len(tasks) >= len(expected) and all(task.state.is_final() for task in tasks.values()):
            break
        time.sleep(0.5)
    edges = {
        task.name: {tasks[edge.id].name for edge in task.task_inputs["after"]}
        for task in tasks.values()
    }
    assert edges == expected

    with get_client(sync_client=True) as client:
        its_own = ArtifactFilter(flow_run_id={"any_": [state.state_details.flow_run_id]})
        shown = {each.key: each.data for each in client.read_artifacts(artifact_filter=its_own)}
    assert f"| gmean | {state.result().metrics['gmean']:.3f} |" in shown["summary"]
    assert state.result().run_id in shown["summary"]


def test_a_flow_can_be_a_subflow_of_ones_own(claims, only_run):
    @flow
    def their_own():
        return flows.train(flows.TrainJob(data="claims.csv", **QUICK))

    assert their_own().run_id == only_run().info.run_id
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(only_run().data.tags["prefect.flow_run_id"]).parent_task_run_id


@pytest.mark.parametrize(
    "stored",
    [
        "training.train",
        "evaluating.evaluate",
        "monitoring.monitor",
        "predicting.predict",
        "studying.study",
    ],
)
def test_the_entry_points_that_deployments_have_stored_name_the_flows(stored):
    name = stored.partition(".")[2]
    for entry_point in (f"rbfflow.flows.{stored}", f"rbfflow.flows.{name}"):
        assert load_flow_from_entrypoint(entry_point) is getattr(flows, name)


def test_folds_side_by_side_give_what_they_give_in_turn(project, make_claims, monkeypatch):
    job = flows.TrainJob(data=make_claims(5_000), resampler="smote", **QUICK)
    threads, run_fold = set(), CrossValidation.run_fold

    def watched(*arguments, **keywords):
        threads.add(threading.current_thread())
        return run_fold(*arguments, **keywords)

    monkeypatch.setattr(CrossValidation, "run_fold", watched)
    in_turn = train.run(job)
    assert len(threads) == 1
    threads.clear()
    with threadpool_limits(2, "blas"):
        together = flows.train(job)
    assert len(threads) == 2
    varying = {"run_id", "run_url", "model_uri", "fit_seconds"}
    assert together.model_dump(exclude=varying) == in_turn.model_dump(exclude=varying)


def test_an_interruption_does_not_wait_for_folds_on_threads(
    project, make_claims, monkeypatch, only_run
):
    released, design = threading.Event(), stages.design
    monkeypatch.setattr(stages, "design", lambda *given: released.wait(240) and design(*given))

    def stuck():
        mine = FlowRunFilter(id={"any_": [only_run().data.tags["prefect.flow_run_id"]]})
        with get_client(sync_client=True) as client:
            tasks = client.read_task_runs(flow_run_filter=mine)
        return [task.state_name for task in tasks if task.name.startswith("design")]

    def interrupt(activity, done, total):
        if activity.startswith("Fold"):
            for _ in range(240):
                if stuck() == ["Running"] * 2:
                    raise KeyboardInterrupt
                time.sleep(0.5)

    try:
        with threadpool_limits(2, "blas"), watched_by(interrupt), pytest.raises(KeyboardInterrupt):
            flows.train(flows.TrainJob(data=make_claims(5_000), **QUICK))
        assert stuck() == ["Crashed"] * 2
    finally:
        released.set()


def test_an_interrupted_run_ends_as_killed(claims, only_run):
    def interrupt(activity, done, total):
        if activity.startswith("Fold 2"):
            raise KeyboardInterrupt

    with watched_by(interrupt), pytest.raises(KeyboardInterrupt):
        flows.train(flows.TrainJob(data="claims.csv", **QUICK))
    run = only_run()
    assert (run.info.status, run.data.params["designer"]) == ("KILLED", "kmeans")
    assert "KeyboardInterrupt" in run.data.tags["cause"]


@pytest.mark.usefixtures("undrawn")
def test_a_frame_gives_what_its_file_gives_and_stays_out_of_prefect(claims):
    frame = pl.read_csv("claims.csv")

    async def in_a_notebook():
        job = flows.TrainJob(
            data=frame, target="status", register="fraud", trust=["amount"], **QUICK
        )
        return flows.train(job, return_state=True)

    state = asyncio.run(in_a_notebook())
    from_file = train.run(flows.TrainJob(data=Path("claims.csv"), **QUICK))
    assert state.result().metrics == from_file.metrics
    champion, other = map(rbfflow.load_model, ("models:/fraud@champion", from_file.run_id))
    assert np.array_equal(champion.predict_proba(frame), other.predict_proba(claims))
    with get_client(sync_client=True) as client:
        flow_run = client.read_flow_run(state.state_details.flow_run_id)
    assert flow_run.parameters["job"]["data"] == "<frame>"
    assert flow_run.name == "frame: kmeans:units=8 + ridge"

    tables = ("claims.csv", frame, rbfflow.load(claims))
    jobs = [flows.EvaluateJob(model=from_file.run_id, data=table) for table in tables]
    first, *others = (evaluate.run(job).metrics for job in jobs)
    assert others == [first, first]
