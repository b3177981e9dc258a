import pytest
from sklearn.metrics import balanced_accuracy_score

import rbfflow
from rbfflow.jobs import evaluate, train
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.store import Store

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def model_file(project, make_claims):
    make_claims().to_csv("old.csv", index=False)
    data = rbfflow.load("old.csv")
    rbfflow.RBFClassifier(designer="kmeans:units=8", random_state=0).fit(data.X, data.y).save(
        "m.rbf"
    )
    return "m.rbf"


def test_a_run_id_a_uri_and_a_file_name_the_same_model(project, make_claims):
    make_claims().to_csv("old.csv", index=False)
    fresh = make_claims(seed=1)
    fresh[fresh.columns[::-1]].to_csv("new.csv", index=False)
    trained = train.run(
        TrainJob(data="old.csv", designer="kmeans:units=8", folds=2, output="m.rbf")
    )
    expected = balanced_accuracy_score(fresh["status"], rbfflow.load_model("m.rbf").predict(fresh))
    for model in (trained.run_id, trained.model_uri, "m.rbf"):
        result = evaluate.run(EvaluateJob(model=model, data="new.csv"))
        logged = Store.open().client.get_run(result.run_id).data.metrics
        assert (
            logged["balanced_accuracy"]
            == result.metrics["balanced_accuracy"]
            == pytest.approx(expected)
        )


def test_a_table_without_the_minority_has_no_gmean(model_file, make_claims):
    make_claims(seed=1).query("status == 'ok'").to_csv("quiet.csv", index=False)
    result = evaluate.run(EvaluateJob(model=model_file, data="quiet.csv"))
    assert (result.metrics["gmean"], result.per_class["fraud"].recall) == (None, None)
    assert result.metrics["accuracy"] == result.per_class["ok"].recall


def test_labels_that_the_model_never_saw_are_refused(model_file, make_claims):
    make_claims().replace({"status": {"ok": "no", "fraud": "yes"}}).to_csv("other.csv", index=False)
    with pytest.raises(rbfflow.InputError, match="the model's classes are 'fraud', 'ok'"):
        evaluate.run(EvaluateJob(model=model_file, data="other.csv"))
