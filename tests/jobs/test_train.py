import json

import mlflow
import numpy as np
import pandas as pd
import pytest

import rbfflow
from rbfflow.jobs import train
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.store import Store

QUICK = {"designer": "kmeans:units=8", "folds": 2}


def test_a_run_holds_the_recipe_the_data_the_scores_and_the_model(claims, monkeypatch, only_run):
    result = train.run(TrainJob(data="claims.csv", resampler="smote", seed=3, **QUICK))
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
    assert {*tags} >= {"kind", "dataset.source", "dataset.digest", "version.rbfflow", "host"}

    table = mlflow.artifacts.download_artifacts(f"{run.info.artifact_uri}/folds.json")
    gmeans = pd.read_json(table, orient="split")["gmean"]
    assert (metrics["gmean"], metrics["std/gmean"]) == pytest.approx((gmeans.mean(), gmeans.std()))
    pictures = {"confusion_matrix.png", "precision_recall.png", "roc.png", "reliability.png"}
    pictures |= {"map.png", "feature_relevance.png", "feature_relevance.csv"}
    assert pictures <= {file.path for file in store.client.list_artifacts(result.run_id)}

    logged = store.client.get_logged_model(result.model_uri.removeprefix("models:/"))
    assert logged.name == "claims smote + kmeans units=8 + ridge, seed 3"
    scores = {(metric.key, metric.value, metric.dataset_name) for metric in logged.metrics}
    assert scores >= {(name, value, "claims") for name, value in result.metrics.items()}

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    answers = mlflow.pyfunc.load_model(result.model_uri).predict(claims)
    assert list(answers) == ["prediction", "probability_<=50K", "probability_>50K"]
    assert (answers["prediction"] == claims["status"]).mean() > 0.8


@pytest.mark.usefixtures("undrawn")
def test_the_job_and_the_classifier_make_the_same_model_and_a_seed_repeats(claims):
    job = TrainJob(data="claims.csv", folds=2, seed=7, output="flow.rbf")
    assert train.run(job).metrics == train.run(job).metrics
    data = rbfflow.load("claims.csv")
    direct, tracked = (
        rbfflow.RBFClassifier(random_state=7).fit(data.X, data.y),
        rbfflow.load_model("flow.rbf"),
    )
    assert np.array_equal(tracked.decision_function(data.X), direct.decision_function(data.X))
    assert np.array_equal(tracked.predict_proba(data.X), direct.predict_proba(data.X))


@pytest.mark.usefixtures("undrawn")
def test_an_iterative_designers_progress_becomes_curves(claims):
    result = train.run(
        TrainJob(data="claims.csv", designer="co2rbfn:generations=6", solver="svd", folds=2)
    )
    history = Store.open().client.get_metric_history(result.run_id, "design/gmean")
    assert len({point.step for point in history}) >= 6


@pytest.mark.usefixtures("undrawn")
def test_a_resamplers_workaround_is_on_record(project, make_claims, only_run):
    make_claims(50).to_csv("few.csv", index=False)
    result = train.run(TrainJob(data="few.csv", resampler="smote", **QUICK))
    (remark,) = [text for text in result.notes if "neighbor" in text]
    assert remark in only_run().data.tags["notes"]


def test_a_failed_run_ends_as_failed_with_its_cause(claims, only_run):
    with pytest.raises(rbfflow.InputError):
        train.run(TrainJob(data="claims.csv", target="staus"))
    run = only_run()
    assert run.info.status == "FAILED"
    assert run.info.run_name == "claims.csv: auto + ridge"
    assert json.loads(run.data.tags["job"]) == {"data": "claims.csv", "target": "staus"}
    for tag in ("cause", "mlflow.note.content"):
        assert "Did you mean 'status'" in run.data.tags[tag]


def test_recipes_that_differ_in_any_part_are_named_apart():
    parts = {"encoding": "hvdm", "resampler": "smote", "designer": "ols", "solver": "svd"}
    changes = [{key: spec} for key, spec in (parts | {"threshold": "f1"}).items()]
    changes += [{"drop": ["age"]}, {"drop": ["age", "sex"]}, {"nominal": ["age"]}, {"seed": 1}]
    titles = [TrainJob(data="a.csv", **keys).title for keys in [{}, *changes]]
    assert len(set(titles)) == 10
    assert titles[7] == "a.csv: auto + ridge, drop age sex"


def test_a_dataset_takes_no_reading_options(make_claims):
    with pytest.raises(ValueError, match=r"Give drop to rbfflow\.load"):
        TrainJob(data=rbfflow.load(make_claims()), drop=["age"])
