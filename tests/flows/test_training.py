import asyncio
import itertools
import json
import threading
import time
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from prefect import flow, task
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from threadpoolctl import threadpool_limits

import rbfflow
from rbfflow import flows
from rbfflow.data.progress import watched_by
from rbfflow.flows.evaluate_stages import run_evaluate
from rbfflow.flows.linking import title_of
from rbfflow.flows.train_stages import run_train
from rbfflow.tracking.store import Store
from rbfflow.training import stages
from rbfflow.validation.cross_validation import CrossValidation

QUICK = {"designer": "kmeans:units=8", "folds": 2}


def only_run():
    client = Store.open().client
    (run,) = client.search_runs([client.get_experiment_by_name("rbfflow").experiment_id])
    return run


@pytest.fixture
def claims(project, make_claims):
    table = make_claims().replace({"status": {"fraud": ">50K", "ok": "<=50K"}})
    table.to_csv("claims.csv", index=False)
    return table


def test_a_run_holds_the_recipe_the_data_the_scores_and_the_model(claims, monkeypatch):
    result = flows.train(flows.TrainJob(data="claims.csv", resampler="smote", seed=3, **QUICK))
    run, store = only_run(), Store.open()
    params, metrics, tags = run.data.params, run.data.metrics, run.data.tags

    assert (run.info.status, run.info.run_id) == ("FINISHED", result.run_id)
    recipe = {"designer": "kmeans", "designer.units": "8", "solver": "ridge", "resampler": "smote"}
    assert (
        params.items()
        >= (recipe | {"threshold": "gmean", "encoding": "minmax", "seed": "3"}).items()
    )
    assert tags["version.designer"].startswith("rbfflow ")
    assert run.inputs.dataset_inputs[0].dataset.digest == rbfflow.load("claims.csv").digest
    assert json.loads(tags["class_keys"]) == {"gt_50K": ">50K", "le_50K": "<=50K"}
    assert (metrics["imbalance_ratio"], metrics["resampled_imbalance_ratio"]) == (9, 1)
    assert (metrics["rows/gt_50K"], metrics["resampled_rows/gt_50K"]) == (30, 270)
    assert (metrics["support/gt_50K"], metrics["units"]) == (30, 8)
    assert metrics["recall/gt_50K"] == metrics["recall"] == result.per_class[">50K"].recall
    assert metrics["fit_seconds"] > 0

    # People's filters and dashboards name these, so a key may be added but never taken away.
    assert {*params} >= {"dataset", "target", "positive", "validation"}
    assert {*metrics} >= {"rows", "features", "precision", "precision/gt_50K", "f1/gt_50K"}
    assert {*tags} >= {"kind", "dataset.source", "dataset.digest", "version.rbfflow"}

    table = mlflow.artifacts.download_artifacts(f"{run.info.artifact_uri}/folds.json")
    gmeans = pd.read_json(table, orient="split")["gmean"]
    assert (metrics["gmean"], metrics["std/gmean"]) == pytest.approx((gmeans.mean(), gmeans.std()))
    pictures = {"confusion_matrix.png", "precision_recall.png", "roc.png", "reliability.png"}
    assert pictures <= {file.path for file in store.client.list_artifacts(result.run_id)}

    logged = store.client.get_logged_model(result.model_uri.removeprefix("models:/"))
    assert logged.name == "claims smote + kmeans units=8 + ridge"
    scores = {(metric.key, metric.value, metric.dataset_name) for metric in logged.metrics}
    assert scores >= {(name, value, "claims") for name, value in result.metrics.items()}
    with get_client(sync_client=True) as prefect:
        its_own = ArtifactFilter(flow_run_id={"any_": [tags["prefect.flow_run_id"]]})
        shown = {each.key: each.data for each in prefect.read_artifacts(artifact_filter=its_own)}
    assert f"| gmean | {metrics['gmean']:.3f} |" in shown["summary"]
    assert result.run_id in shown["summary"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    answers = mlflow.pyfunc.load_model(result.model_uri).predict(claims)
    assert list(answers) == ["prediction", "probability_<=50K", "probability_>50K"]
    assert (answers["prediction"] == claims["status"]).mean() > 0.8


def test_the_flow_and_the_classifier_make_the_same_model_and_a_seed_repeats(claims):
    job = flows.TrainJob(data="claims.csv", folds=2, seed=7, output="flow.rbf")
    assert flows.train(job).metrics == flows.train(job).metrics
    data = rbfflow.load("claims.csv")
    direct, tracked = (
        rbfflow.RBFClassifier(random_state=7).fit(data.X, data.y),
        rbfflow.load_model("flow.rbf"),
    )
    assert np.array_equal(tracked.decision_function(data.X), direct.decision_function(data.X))
    assert np.array_equal(tracked.predict_proba(data.X), direct.predict_proba(data.X))


def test_prefect_sees_a_dag_of_named_stages(claims):
    state = flows.train(flows.TrainJob(data="claims.csv", **QUICK), return_state=True)
    of_this_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    fitting = ["encode", "resample", "design", "solve", "decide"]
    expected = {
        "load": set(),
        "split": {"load"},
        "plot": {"permute fold 1", "permute fold 2"},
        "audit": {"plot"},
        "explain": {"decide all rows"},
        "log": {"explain"},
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


def test_the_log_has_no_line_for_a_stage_that_went_well(claims, caplog):
    @flow
    def their_own():
        flows.train(flows.TrainJob(data="claims.csv", **QUICK))
        task(name="theirs")(lambda: None)()

    their_own()
    ended = [record for record in caplog.records if record.name == "prefect.task_runs"]
    assert [record.task_name for record in ended if record.levelname == "INFO"] == ["theirs"]


def test_folds_side_by_side_give_what_they_give_in_turn(project, make_claims, monkeypatch):
    job = flows.TrainJob(data=make_claims(5_000), designer="kmeans:units=8", resampler="smote")
    threads, run_fold = set(), CrossValidation.run_fold

    def watched(*arguments, **keywords):
        threads.add(threading.current_thread())
        return run_fold(*arguments, **keywords)

    monkeypatch.setattr(CrossValidation, "run_fold", watched)
    in_turn = run_train(job)
    assert len(threads) == 1
    threads.clear()
    with threadpool_limits(2, "blas"):
        together = flows.train(job)
    assert len(threads) == 2
    varying = {"run_id", "run_url", "model_uri", "fit_seconds"}
    assert together.model_dump(exclude=varying) == in_turn.model_dump(exclude=varying)


def test_an_interruption_does_not_wait_for_folds_on_threads(project, make_claims, monkeypatch):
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


def test_an_iterative_designers_progress_becomes_curves(claims):
    result = flows.train(
        flows.TrainJob(data="claims.csv", designer="co2rbfn:generations=6", solver="svd", folds=2)
    )
    history = Store.open().client.get_metric_history(result.run_id, "design/gmean")
    assert len({point.step for point in history}) >= 6


def test_a_resamplers_workaround_is_on_record(project, make_claims):
    make_claims(50).to_csv("few.csv", index=False)
    result = flows.train(flows.TrainJob(data="few.csv", resampler="smote", **QUICK))
    (remark,) = [text for text in result.notes if "neighbor" in text]
    assert remark in only_run().data.tags["notes"]


def test_a_failed_run_ends_as_failed_with_its_cause(claims):
    with pytest.raises(rbfflow.InputError):
        flows.train(flows.TrainJob(data="claims.csv", target="staus"))
    run = only_run()
    assert run.info.status == "FAILED"
    assert run.info.run_name == "claims.csv: auto + ridge"
    assert json.loads(run.data.tags["job"]) == {"data": "claims.csv", "target": "staus"}
    for tag in ("cause", "mlflow.note.content"):
        assert "Did you mean 'status'" in run.data.tags[tag]


def test_recipes_that_differ_in_any_part_are_named_apart():
    parts = {"encoding": "hvdm", "resampler": "smote", "designer": "ols", "solver": "svd"}
    changes = [{key: spec} for key, spec in (parts | {"threshold": "f1"}).items()]
    assert len({title_of(flows.TrainJob(data="a.csv", **keys)) for keys in [{}, *changes]}) == 6


def test_an_interrupted_run_ends_as_killed(claims):
    def interrupt(activity, done, total):
        if activity.startswith("Fold 2"):
            raise KeyboardInterrupt

    with watched_by(interrupt), pytest.raises(KeyboardInterrupt):
        flows.train(flows.TrainJob(data="claims.csv", **QUICK))
    run = only_run()
    assert (run.info.status, run.data.params["designer"]) == ("KILLED", "kmeans")
    assert "KeyboardInterrupt" in run.data.tags["cause"]


def test_a_frame_gives_what_its_file_gives_and_stays_out_of_prefect(claims):
    frame = pl.read_csv("claims.csv")

    async def in_a_notebook():
        job = flows.TrainJob(data=frame, target="status", register="fraud", **QUICK)
        return flows.train(job, return_state=True)

    state = asyncio.run(in_a_notebook())
    from_file = run_train(flows.TrainJob(data=Path("claims.csv"), **QUICK))
    assert state.result().metrics == from_file.metrics
    champion, other = map(rbfflow.load_model, ("models:/fraud@champion", from_file.run_id))
    assert np.array_equal(champion.predict_proba(frame), other.predict_proba(claims))
    with get_client(sync_client=True) as client:
        flow_run = client.read_flow_run(state.state_details.flow_run_id)
    assert flow_run.parameters["job"]["data"] == "<frame>"
    assert flow_run.name == "frame: kmeans:units=8 + ridge"

    tables = ("claims.csv", frame, rbfflow.load(claims))
    jobs = [flows.EvaluateJob(model=from_file.run_id, data=table) for table in tables]
    first, *others = (run_evaluate(job).metrics for job in jobs)
    assert others == [first, first]


def test_a_dataset_takes_no_reading_options(make_claims):
    with pytest.raises(ValueError, match=r"Give drop to rbfflow\.load"):
        flows.TrainJob(data=rbfflow.load(make_claims()), drop=["age"])
