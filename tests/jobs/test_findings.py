"""What a training finds beside its scores, and a new threshold for its model."""

import re
import shlex
import tomllib
from html import unescape
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import rbfflow
from rbfflow.jobs import evaluate, predict, train
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.tracking.store import Store

QUICK = {"designer": "kmeans:units=8", "folds": 3}
MARKUP = "<script>alert(1)</script>"


def artifact(result, name):
    return Path(Store.open().client.download_artifacts(result.run_id, name))


def test_a_training_logs_its_predictions_segments_leaks_baselines_and_report(
    project, make_claims, cli
):
    table = make_claims()
    table = table.assign(
        fold=[f"={n}+1" for n in range(300)],
        region=np.where(table["age"] > 40, MARKUP, "south"),
        refund=np.where(table["status"] == "fraud", "yes", "no"),
    ).replace({"status": {"fraud": f"{MARKUP}!"}})
    table.to_csv("claims.csv", index=False)
    Path("jobs").mkdir()
    Path("jobs/train.toml").write_text(
        '[train]\ndata = "../claims.csv"\ntarget = "status"\nid = ["fold"]\ndrop = ["region"]\n'
        'by = ["region"]\nbaseline = ["logistic_regression"]\nreport = "page.html"\n'
        'designer = "kmeans:units=8"\nfolds = 3\n'
    )
    result = train.run(read_job_file(Path("jobs/train.toml")).job)
    run = Store.open().client.get_run(result.run_id).data

    rows = pd.read_csv(artifact(result, "out_of_fold.csv")).sort_values("row")
    assert rows["fold_id"].tolist() == ("'" + table["fold"]).tolist()
    assert rows["actual"].tolist() == table["status"].tolist()
    recalls = [
        recall_score(fold["actual"], fold["prediction"], average="macro")
        for _, fold in rows.groupby("fold")
    ]
    assert np.mean(recalls) == pytest.approx(result.metrics["balanced_accuracy"])

    segments = pd.read_csv(artifact(result, "segments.csv"), index_col="segment")
    assert segments["rows"].to_dict() == table["region"].value_counts().to_dict()
    assert [leak.column for leak in result.leaks] == ["refund"]
    assert (run.metrics["audit/leaks"], run.tags["leaks"]) == (1, result.leaks[0].reason)
    assert run.metrics["baseline/logistic_regression/roc_auc"] == result.baselines[0].score

    page = Path("jobs/page.html").read_text(encoding="utf-8")
    assert page == artifact(result, "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert MARKUP in unescape(page)
    assert result.leaks[0].reason in unescape(page)
    assert {source[:5] for source in re.findall(r'src="(.*?)"', page)} == {"data:"}
    command = shlex.split(unescape(re.sub("</?span>", "", re.search("<pre>(.*)</pre>", page)[1])))
    again = cli(*command[1:], "--direct", "--json").json
    assert (again["metrics"], again["leaks"][0]["column"]) == (result.metrics, "refund")


@pytest.mark.usefixtures("undrawn")
def test_a_model_of_noise_says_so(project, make_claims):
    table = make_claims()
    table["status"] = np.random.default_rng(5).permutation(table["status"])
    table.to_csv("noise.csv", index=False)
    result = train.run(TrainJob(data="noise.csv", report="page.html", **QUICK))
    assert (result.beats_chance, result.leaks) == (False, [])
    assert "no better than chance" in result.notes[-1]
    assert "no better than chance" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    "keys",
    [
        {"holdout": 0.3, "weight": "weight", "threshold": "cost:ratio=5", "drop": ["day"]},
        {"time": "day", "folds": 2, "repeats": 2, "solver": "svd", "keep_rows": 0},
    ],
    ids=["weighted holdout", "time folds"],
)
@pytest.mark.parametrize("lone", [False, True], ids=["", "a class of one row"])
def test_awkward_trainings_are_examined_too(project, make_claims, keys, lone):
    table = make_claims(120).assign(
        weight=np.arange(120) % 3 + 1, day=pd.date_range("2024-01-01", periods=120), empty=None
    )
    if lone:
        table.loc[0, "status"] = "lone"
    table.to_csv("claims.csv", index=False)
    extras = {"by": ["day", "empty"], "baseline": ["svc"], "report": "page.html"}
    job = TrainJob(data="claims.csv", target="status", designer="kmeans:units=4", **keys)
    result = train.run(job.model_copy(update=extras))
    page = Path("page.html").read_text(encoding="utf-8")
    assert ("Choosing a threshold" in page, "could be set aside" in page) == (not lone, lone)
    assert not re.search(r">[^<]*\b(nan|None|inf)\b", page)
    assert (len(result.baselines), result.segments[-1].segment) == (3, "(missing)")


def test_the_command_in_a_report_holds_no_secret():
    job = TrainJob(
        data="sql:postgresql://hush@db/claims?sslkey=hush",
        query="select dblink('hush')",
        password_env="hush",
        missing=["-1"],
        register="m",
        tolerance=0.5,
    )
    expected = "rbfflow train sql:postgresql://db/claims --missing=-1 --query QUERY"
    assert job.reproduction == expected


@pytest.mark.parametrize(
    "flagless",
    [{"missing": []}, {"reasons": {"R 1.é": {"wording": 'Too "late"\n', "columns": ["a", "b"]}}}],
)
def test_keys_that_no_flag_can_give_are_reproduced_as_a_job_file(flagless):
    keys = {"data": "C:\\claims.csv", "header": False, "separator": "\t", "gap": 2.5, **flagless}
    job = TrainJob(**keys, register="m", output="m.rbf")
    assert tomllib.loads(job.reproduction) == {"train": keys}


@pytest.mark.usefixtures("undrawn")
def test_a_cut_by_amounts_is_registered_and_holds_wherever_the_model_goes(
    project, make_claims, cli, monkeypatch
):
    make_claims().to_csv("claims.csv", index=False)
    (fresh := make_claims(seed=1)).to_csv("fresh.csv", index=False)
    job = TrainJob(data="claims.csv", drop=["amount"], register="m", output="m.rbf", **QUICK)
    train.run(job)
    probability = rbfflow.load_model("m.rbf").predict_proba(fresh)[:, 0]
    expected = np.where(probability * fresh["amount"] > 30, "fraud", "ok").tolist()

    arguments = ["fresh.csv", "--threshold", "cost:column=amount,review=30", "--register", "m"]
    told = cli("decide", "models:/m@champion", *arguments, "--json").json
    assert (told["registered"]["version"], told["registered"]["champion"]) == (2, 2)
    store = Store.open()
    assert int(store.client.get_model_version_by_alias("m", "champion").version) == 2
    (chosen,) = [cut for cut in told["cuts"] if cut["role"] == "chosen"]
    logged = store.client.get_run(told["registered"]["run_id"]).data
    assert (logged.params["model"], logged.metrics["cost"]) == ("models:/m/1", chosen["cost"])

    scored = evaluate.run(EvaluateJob(model="models:/m/2", data="fresh.csv", by=["age"]))
    assert scored.per_class["fraud"].precision == pytest.approx(chosen["precision"])
    assert sum(segment.rows for segment in scored.segments) == len(fresh)
    predict.run(PredictJob(model="models:/m/2", data="fresh.csv", output="out.csv"))
    assert pd.read_csv("out.csv")["prediction"].tolist() == expected
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    assert mlflow.pyfunc.load_model("models:/m/2").predict(fresh)["prediction"].tolist() == expected
