"""A program written against rbfflow 0.1.0. Nothing here may be removed or changed to make it pass.

It uses only what that release called public, and so passes against that release too. The one
key that it leaves out is the MLflow param `calibration`, which was "sigmoid" in every run.
"""

import importlib
import inspect
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from mlflow import MlflowClient, pyfunc
from sklearn.base import clone

import rbfflow
from rbfflow import flows
from rbfflow.builtin import designers, solvers

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

# Each name with its arguments, in order.
NAMES = {
    "rbfflow": """
        Dataset InputError Model ModelExplanation Note PluginError RowExplanations
        RBFClassifier(designer,solver,resampler,encoding,threshold,positive,keep_rows,random_state)
        explain(model,X) load(data) load_model(path)""",
    "rbfflow.plugin": """
        Bools Floats Ints Designer Loader Metric Resampler Solver InputError hookimpl parallel_map
        Context(rng,listener) Design(units,solution) HeldOut(y,outputs) InnerFold(train,held_out)
        Network(units,weights,bias) Problem(rows,units,known_activations)
        Predictions(classes,positive,truth,predicted,scores,probabilities,columns)
        Request(location,columns,reading,password) Rows(X,y,n_classes,inner_folds,classes)
        Solution(weights,bias,held_out) Table(frame,name,target,folds,reading,family)
        Units(centers,widths) listing(names) note(message) unknown(what,name,known)""",
    "rbfflow.flows": """
        CellsFailedError LimitError EvaluateJob PredictJob StudyJob TrainJob EvaluateResult
        PredictResult StudyResult TrainResult evaluate(job) predict(job) study(job) train(job)""",
    "rbfflow.flows.deploying": "read_job(path)",
    "rbfflow.tracking.pyfunc": "_load_pyfunc(path)",
    "rbfflow.testing": "parametrize_with_checks(components,location,columns)",
    "rbfflow.builtin.designers": """
        Auto(units) Random(units) KMeans(units,width,per_class) CO2RBFN(units,generations)
        OLS(units,width,penalty,tolerance,candidates,sample) Purity(theta,overlap,units,sample)
        Genetic(units,population,generations,tournament,crossover,mutation)
        Incremental(units,epsilon,delta,rate)""",
    "rbfflow.builtin.solvers": """
        Ridge(penalty) SVD(bias) Weighted(costs,bias) LMS(rate,epochs,balanced,bias)
        Snowball(steps,epochs,rate,bias)""",
    "rbfflow.builtin.loaders": "Arff(charset)",
}
SMOTE = "ratio,neighbors,random_state"
COMPONENTS = {
    "loader": """csv(separator,header,skip_rows,totals_row,charset) parquet arff(charset) sklearn
        excel(sheet,header,skip_rows,totals_row) sql(table,query) keel
        agrawal(rows,share,columns,seed,function)""",
    "resampler": f"""none duplicate(ratio,random_state) undersample(ratio,random_state) tomek
        smote({SMOTE}) borderline_smote({SMOTE},border_neighbors) adasyn({SMOTE})
        smote_enn({SMOTE}) smote_tomek({SMOTE}) enn(neighbors)""",
    "designer": "auto random kmeans incremental genetic co2rbfn purity ols",
    "solver": "ridge svd weighted lms snowball",
    "metric": """gmean balanced_accuracy roc_auc average_precision f1 mcc accuracy brier
        precision_at(alerts)""",
    "threshold": "none gmean f1 cost(ratio) recall(minimum) precision(minimum) budget(share)",
}

LAYOUT = "separator header skip_rows totals_row charset decimal missing sheet table query"
ROLES = "target drop id nominal numeric group time"
SOURCE = f"data {ROLES} {LAYOUT} date_format password_env password_secret"
RECIPE = "encoding resampler designer solver threshold"
FOLDS = "folds holdout repeats gap seed"
GATE = "floor ceiling register compare min_positive confidence"
JOBS = {
    "TrainJob": f"{SOURCE} {RECIPE} {FOLDS} {GATE} positive metric experiment output keep_rows",
    "EvaluateJob": f"{SOURCE} model positive metric experiment floor ceiling",
    "PredictJob": f"{SOURCE} model output experiment",
    "StudyJob": f"""{FOLDS} positive metric experiment name data target designers solvers
        resamplers encoding threshold recipes baselines rank_by high_ir by_family models output
        workers dask fresh""",
    "Entry": f"{SOURCE} name family positive",
    "NamedRecipe": f"{RECIPE} name",
}
READING = f"{LAYOUT} no_header no_totals_row password_env"
FLAGS = {
    "inspect": f"{ROLES} {READING} date_format json",
    "train": f"""{ROLES} {READING} {RECIPE} {FOLDS} {GATE} date_format password_secret positive
        metric experiment output o keep_rows json""",
    "evaluate": f"{READING} password_secret target positive metric floor ceiling experiment json",
    "predict": f"{READING} password_secret id output o",
    "explain": f"{READING} id json",
    "run": "workers fresh json",
    "schedule": "",
    "up": "prefect_port mlflow_port",
    "plugins": "json",
}
METRICS = "gmean balanced_accuracy roc_auc average_precision f1 mcc accuracy brier"
RESULT = """run_id run_url model_uri dataset rows target positive imbalance_ratio metrics per_class
    notes"""
DRIFT = "imbalance_shift feature_shift far_share seen_share"


def signatures(text):
    found = re.findall(r"(\w+)(?:\((.*?)\))?", text)
    return {name: re.findall(r"\w+", arguments) for name, arguments in found}


def assert_holds(found, names):
    assert set(names.split()) - set(found) == set()


def assert_has(thing, names):
    assert [name for name in names.split() if not hasattr(thing, name)] == []


@pytest.mark.parametrize("module", NAMES)
def test_names_and_arguments(module):
    for name, arguments in signatures(NAMES[module]).items():
        thing = getattr(importlib.import_module(module), name)
        if not arguments:
            continue
        taken = inspect.signature(thing).parameters
        assert_holds(taken, " ".join(arguments))
        by_place = [a for a in arguments if taken[a].kind != taken[a].KEYWORD_ONLY]
        assert by_place == list(taken)[: len(by_place)], name
        for added in (taken[a] for a in taken.keys() - set(arguments)):
            assert added.default is not added.empty or added.kind == added.VAR_KEYWORD, name


@pytest.mark.parametrize("job", JOBS)
def test_job_keys(job):
    nested = flows.StudyJob(data="-", recipes=[{}])
    parts = {"Entry": type(nested.data[0]), "NamedRecipe": type(nested.recipes[0])}
    fields = (parts.get(job) or getattr(flows, job)).model_fields
    assert_holds([field.alias or name for name, field in fields.items()], JOBS[job])


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command, cli):
    shown = cli(command, "--help", env={"COLUMNS": "200"})
    assert shown.status == 0
    flags = re.findall(r"(?<![\w-])--?([\w-]+)", shown.out)
    assert_holds([flag.replace("-", "_") for flag in flags], FLAGS[command])


def test_components_and_their_options(cli):
    listed = cli("plugins", "--json").json + cli("plugins", "threshold", "--json").json
    found = {(c["kind"], c["name"]): c for c in listed}
    for kind, text in COMPONENTS.items():
        for name, options in signatures(text).items():
            assert_holds([o["name"] for o in found[kind, name]["options"]], " ".join(options))
    assert_holds(found["solver", "svd"], "kind name package version description options")
    assert_holds(found["solver", "svd"]["options"][0], "name required default help")


def test_the_classifier_its_file_and_its_explanations(make_claims, tmp_path):
    claims = tmp_path / "claims.csv"
    table = make_claims(200).assign(shop=np.arange(200) % 20, day=np.arange(200) // 4)
    table.to_csv(claims, index=False)
    data = rbfflow.load(claims, target="status", group="shop")
    assert (data.class_counts, data.minority) == ({"ok": 180, "fraud": 20}, "fraud")
    assert (data.imbalance_ratio, list(data.carried)) == (9, ["shop"])
    assert data.name
    classifier = rbfflow.RBFClassifier(
        designer=designers.KMeans(units=8),
        solver=solvers.Ridge(),
        resampler=RandomOverSampler(sampling_strategy={0: 90}),
        encoding="robust",
        threshold="recall:minimum=0.8",
        positive="fraud",
        keep_rows=150,
        random_state=0,
    )
    timed = rbfflow.load(claims, target="status", time="day", drop=["shop"])
    clone(classifier).set_params(designer__units=5).fit(timed.X, timed.y, times=timed.times, gap=1)
    classifier.fit(data.X, data.y, groups=data.groups).save(tmp_path / "claims.rbf")
    model = rbfflow.load_model(tmp_path / "claims.rbf")
    assert isinstance(classifier.model_, rbfflow.Model)
    assert list(model.classes_) == list(classifier.classes_) == ["fraud", "ok"]
    assert (model.predict(data.X) == data.y).mean() > 0.8
    np.testing.assert_allclose(model.predict_proba(data.X), classifier.predict_proba(data.X))
    assert ((model.decision_function(data.X) > 0) == (classifier.predict(data.X) == "ok")).all()
    model.save(tmp_path / "again.rbf")
    with pytest.raises(rbfflow.InputError, match="amount"):
        model.predict(data.X.drop(columns="amount"))

    whole, each = rbfflow.explain(model), rbfflow.explain(classifier, data.X[:3])
    prototype, rule = "unit label values main_features", "label unit rows coverage precision"
    assert whole.relevance.sum() == pytest.approx(1)
    assert_has(whole.prototypes[0], prototype)
    assert_has(whole.rules[0], f"{rule} agreement conditions")
    assert_has(whole.agreement, "overall by_class rows")
    told = whole.to_json()
    assert_holds(told["features"][0], "name relevance")
    assert_holds(told["prototypes"][0], prototype)
    assert_holds(told["rules"][0], f"{rule} agreement conditions text")
    assert_holds(told["agreement"], "overall by_class rows")
    condition = told["rules"][0]["conditions"][0]
    assert_holds(condition, "feature low high" if "low" in condition else "feature levels negated")
    row = "prediction toward against score threshold far bias baseline_score"
    assert_holds(each.rows, row)
    assert_has(each, "features units values baseline tolerance canceling")
    assert_has(each.prototype(0), prototype)
    told = each.to_json()
    assert_holds(told, "baseline tolerance rows prototypes")
    assert_holds(told["rows"][0], f"{row} row features units")
    assert_holds(told["rows"][0]["features"][0], "name value contribution")
    assert_holds(told["rows"][0]["units"][0], "unit contribution")


PLUGIN = '''
import numpy as np
import pandas as pd
from rbfflow.plugin import *

class Everything:
    """One of each kind."""
    higher_is_better, encoding, threshold = True, "standard", "f1"
    reads_labels, holds_rows_out, suffixes = True, False, (".bars",)

    def load(self, request):
        request.columns, request.reading, request.password
        return Table(pd.read_csv(request.location, sep="|"), "bars", "status")

    def fit_resample(self, X, y):
        return X, y

    def design(self, rows, solver, context):
        fold = rows.inner_folds[0]
        assert len(fold.train) + len(fold.held_out) == len(rows) == rows.counts.sum()
        assert rows.classes == ("fraud", "ok")
        note(f"Saw {listing(rows.classes)}.")
        context.report(1, seen=len(rows))
        units = Units(rows.take(context.rng.permutation(len(rows))[:9]).X, np.full(9, 3.0))
        problem = Problem(rows, units, units.activations(rows.X))
        return Design(units, solver.solve(problem, context.quiet()))

    def solve(self, problem, context, start=None):
        rows, root = problem.rows, np.sqrt(problem.rows.weights)[:, None]
        with parallel_map() as each:
            assert sum(each(len, [part for _, part in problem.blocks()])) == len(rows)
        weights = np.linalg.lstsq(problem.activations() * root, rows.targets * root)[0]
        bias = np.zeros(rows.n_classes)
        outputs = Network(problem.units, weights, bias).outputs(rows.X)
        return Solution(weights, bias, HeldOut(rows.y, outputs))

    def score(self, p):
        assert p.scores.shape == p.probabilities.shape == (len(p.columns.amount), len(p.classes))
        return float(np.mean(p.predicted[p.truth == p.positive] == p.positive))
''' + "".join(
    f"\n@hookimpl\ndef rbfflow_{kind}s(): return {{'mine': Everything}}\n"
    for kind in ("loader", "resampler", "designer", "solver", "metric")
)


def logged(run_id):
    return MlflowClient(f"sqlite:///{Path('mlruns/mlflow.db').absolute()}").get_run(run_id).data


def artifacts(run_id):
    client = MlflowClient(f"sqlite:///{Path('mlruns/mlflow.db').absolute()}")
    return [artifact.path for artifact in client.list_artifacts(run_id)]


def test_a_plugin_of_every_hook_from_the_command_line(project, cli, make_claims):
    Path("mine.py").write_text(PLUGIN)
    (info := Path("mine-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rbfflow]\nmine = mine\n")
    make_claims(200).to_csv("claims.bars", sep="|", index=False)
    env = {"PYTHONPATH": os.pathsep.join([str(project), os.environ.get("PYTHONPATH", "")])}

    seen = cli("inspect", "claims.bars", "--json", env=env).json
    assert_holds(seen, "dataset rows target imbalance_ratio classes carried folds notes warnings")
    assert_holds(seen["features"][0], "name kind missing distinct")
    assert seen["reading"]["loader"] == "mine"

    mine = [f"--{kind}=mine" for kind in ("resampler", "designer", "solver", "metric")]
    trained = cli("train", "claims.bars", *mine, "--folds=2", "--json", env=env).json
    assert_holds(trained, f"{RESULT} std validation recipe units fit_seconds promotion")
    assert_holds(trained["per_class"]["fraud"], "recall precision f1 support")
    assert trained["recipe"] == dict(
        zip(RECIPE.split(), ("standard", "mine", "mine", "mine", "f1"), strict=True)
    )
    run = logged(trained["run_id"])
    assert run.metrics["mine"] == pytest.approx(run.metrics["recall"])
    assert run.metrics["design/seen"] == 200
    assert run.tags["version.designer"] == run.tags["version.metric.mine"] == "mine 1.0"
    assert "Saw 'fraud', 'ok'." in run.tags["notes"]


def test_training_promoting_evaluating_and_predicting(project, make_claims, monkeypatch):
    make_claims(200).to_csv("claims.csv", index=False)
    make_claims(600, seed=1).to_csv("later.csv", index=False)
    recipe = {"designer": "kmeans:units=8", "threshold": "recall", "metric": ["precision_at"]}
    keys = {**recipe, "target": "status", "folds": 2, "register": "fraud"}
    first = flows.train(flows.TrainJob(data="claims.csv", **keys))
    assert_holds(first.metrics, f"{METRICS} precision_at")
    assert_has(first.promotion, "name version decision reason champion figures")
    run = logged(first.run_id)
    assert_holds(run.params, f"{RECIPE} dataset target positive validation seed designer.units")
    assert_holds(run.params, "solver.penalty threshold.minimum metric.precision_at.alerts")
    assert_holds(run.metrics, f"{METRICS} std/gmean recall precision imbalance_ratio rows features")
    assert_holds(run.metrics, "recall/ok precision/ok f1/ok support/ok rows/ok resampled_rows/ok")
    assert_holds(run.metrics, "resampled_imbalance_ratio units fit_seconds")
    assert_holds(run.tags, "kind dataset.source dataset.digest class_keys host process")
    assert_holds(run.tags, "version.rbfflow version.designer gate.decision gate.reason gate.model")
    assert_holds(run.tags, "prefect.flow_run_id prefect.flow_run_url")
    assert_holds(artifacts(first.run_id), "folds.json confusion_matrix.png precision_recall.png")
    assert_holds(artifacts(first.run_id), "roc.png reliability.png map.png feature_relevance.csv")
    assert_holds(artifacts(first.run_id), "feature_relevance.png")

    second = flows.train(flows.TrainJob(data="later.csv", **keys))
    gate = "new_rows new_positive_rows judged_rows judged_positive_rows loss_share chance_p_value"
    gate += " challenger/gmean champion/gmean"
    assert_holds(second.promotion.figures, gate)
    assert_holds([key.removeprefix("gate/") for key in logged(second.run_id).metrics], gate)

    champion = {"model": "models:/fraud@champion", "data": "later.csv"}
    with pytest.raises(flows.LimitError) as broken:
        flows.evaluate(flows.EvaluateJob(**champion, floor={"gmean": 1}, ceiling={"far_share": 1}))
    checked = broken.value.result
    assert_holds(checked.model_dump(), f"{RESULT} drift feature_shifts breaches")
    assert_holds(checked.drift, DRIFT)
    assert_holds(logged(checked.run_id).metrics, f"{DRIFT} {METRICS} feature_shift/amount")

    predicted = flows.predict(flows.PredictJob(**champion, output="answers.csv"))
    assert_holds(predicted.model_dump(), "run_id run_url model_uri rows notes")
    assert_holds(logged(predicted.run_id).params, "model output")
    answers = pd.read_csv("answers.csv")
    assert list(answers) == ["prediction", "probability_fraud", "probability_ok"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/mlruns/mlflow.db")
    served = pyfunc.load_model(champion["model"]).predict(pd.read_csv("later.csv"))
    np.testing.assert_allclose(served.probability_ok, answers.probability_ok, atol=1e-5)


STUDY = """
[study]
name = "first"
data = [{data = "agrawal:rows=100", name = "loans", family = "drawn"}]
designers = ["random:units=4"]
recipes = [{name = "broken", solver = "weighted:costs=[1,2,3]", designer = "random"}]
baselines = ["logistic_regression", "svc"]
folds = 2
models = false

[schedule]
cron = "0 3 * * *"
timezone = "UTC"
"""


def test_a_study_as_a_deployment_runs_it(project):
    Path("study.toml").write_text(STUDY)
    built = importlib.import_module("rbfflow.flows.deploying").read_job("study.toml")
    assert_holds(built, "job folder cron interval timezone")
    with pytest.raises(flows.CellsFailedError) as failed:
        flows.study(built["job"])
    result = failed.value.result.model_dump()
    assert_holds(result, "run_id run_url name rank_by report conclusions notes")
    assert_holds(result["ranking"][0], "recipe rank score p worse")
    recipe, broken, baseline, _ = cells = result["cells"]
    assert [cell["status"] for cell in cells] == ["done", "failed", "done", "done"]
    assert_holds(recipe, "dataset recipe run_id metrics units fit_seconds model_uri cause")
    table = pd.read_csv(Path(result["report"]).with_name("results.csv"))
    assert_holds(table, f"dataset family rows imbalance_ratio recipe {RECIPE} {METRICS}")
    assert_holds(table, "units fit_seconds status run_id cause")
    assert_holds(logged(recipe["run_id"]).tags, "study recipe family imbalance study.key cell.key")
    assert_holds(logged(broken["run_id"]).tags, "cause")
    assert_holds(logged(baseline["run_id"]).params, "baseline")
    assert_holds(logged(result["run_id"]).params, "rank_by seed high_ir datasets recipes")
    assert_holds(logged(result["run_id"]).metrics, "cells/done cells/reused cells/failed")
