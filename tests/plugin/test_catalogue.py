"""Faulty plugins, each a real distribution on sys.path."""

import sys
from importlib import metadata

import numpy as np
import pytest

from rbfflow import InputError, PluginError, RBFClassifier, load
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import catalogue
from rbfflow.plugin.catalogue import Catalogue
from rbfflow.tracking.store import Store

PRELUDE = '''
import numpy as np
from rbfflow.plugin import *

class Fine:
    """Changes nothing."""
    def fit_resample(self, X, y): return X, y
'''


def offering(kind, offer, mark="@hookimpl", arguments=""):
    return f"\n{mark}\ndef rbfflow_{kind}({arguments}): return {offer}\n"


SOUND = offering("resamplers", '{"fine": Fine}')


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install(package, source):
        modules.append(module := package.replace("-", "_"))
        (tmp_path / f"{module}.py").write_text(PRELUDE + source)
        (info := tmp_path / f"{module}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[rbfflow]\nplugin = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        catalogue.installed.cache_clear()

    yield install
    catalogue.installed.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


def found():
    return Catalogue(metadata.entry_points(group="rbfflow"))


FAULTS = {
    "No module named 'not_there'": "import not_there",
    "SyntaxError": "def (",
    "SystemExit": "raise SystemExit(3)",
    "implements no hook": "",
    "Did you mean 'rbfflow_designers'": offering("desingers", "{}"),
    "does not mark rbfflow_solvers": offering("solvers", "{}", mark=""),
    "PluginValidationError": offering("solvers", "{}", arguments="config"),
    "failed in rbfflow_solvers (ZeroDivisionError": offering("solvers", "1 / 0"),
    "must return a dict": offering("resamplers", "[Fine]"),
    "dict of classes by name": offering("resamplers", "None"),
    "'smote', a name that rbfflow has taken": offering("resamplers", '{"smote": Fine}'),
    "a name is a letter": offering("resamplers", '{"my:own": Fine}'),
    "an instance in place of its class": offering("resamplers", '{"mine": Fine()}'),
    "has no method solve": offering("solvers", '{"mine": Fine}'),
    "options cannot be read (NameError": 'def make(k: "Gone" = 1): ...'
    + offering("solvers", '{"mine": make}'),
}


@pytest.mark.parametrize(("told", "source"), FAULTS.items(), ids=FAULTS)
def test_a_faulty_plugin_is_named_and_all_else_keeps_working(install, told, source):
    before = {(c.kind, c.name, c.package) for c in found()}
    install("a-faulty", source)
    install("z-sound", SOUND)
    [fault] = (after := found()).faults
    assert fault.startswith("The plugin package a-faulty ")
    assert told in fault
    assert {(c.kind, c.name, c.package) for c in after} == before | {
        ("resampler", "fine", "z-sound")
    }


def test_a_faulty_hook_leaves_the_same_plugins_others_working(install):
    install("half", offering("solvers", "1 / 0") + SOUND + offering("loaders", "None"))
    assert found().find("resampler", "fine").version == "1.2"


def test_of_two_packages_with_one_name_both_are_named(install):
    install("second", SOUND)
    install("first", SOUND)
    assert found().find("resampler", "fine").package == "first"
    assert "second offers the resampler 'fine', a name that first has taken" in found().faults[0]


def test_asking_for_a_broken_plugins_component_tells_why_it_is_missing(install):
    install("broken", "import not_there" + SOUND)
    with pytest.raises(InputError, match=r"Unknown resampler 'fine'.*broken could not be loaded"):
        found().find("resampler", "fine")


def test_the_command_line_keeps_a_plugins_noise_out_of_its_results(install, cli, tmp_path):
    install("chatty", "print('hello')" + SOUND)
    install("broken", "import not_there")
    outcome = cli("plugins", "--json", cwd=tmp_path)
    assert {"fine", "auto"} <= {component["name"] for component in outcome.json}
    assert "The plugin package broken could not be loaded" in outcome.err


WRONG = """
class Wrong:
    higher_is_better = True
    def load(self, request): return [1, 2]
    def define(self, log): return ["count"]
    def fit_resample(self, X, y): return X[:, :1], y
    def design(self, rows, solver, context): return Design(Units(rows.X[:3] * np.nan, np.ones(3)))
    def solve(self, problem, context, start=None):
        return Solution(np.full((len(problem.units), 2), np.nan), np.zeros(2))
    def score(self, predictions): return float("nan")
    def offsets(self, validation, positive): return np.zeros(3)
""" + "".join(offering(f"{kind}s", '{"wrong": Wrong}') for kind in catalogue.KINDS)


@pytest.mark.parametrize(
    ("recipe", "told"),
    [
        ({"resampler": "wrong"}, r"resample stage, the resampler .* of shape \(40, 1\)"),
        ({"designer": "wrong"}, "design stage, the designer .* centers with NaN"),
        ({"solver": "wrong"}, "solve stage, the solver .* weights with NaN"),
        ({"solver": "wrong", "designer": "co2rbfn"}, "solve stage, the solver .* weights with NaN"),
        ({"threshold": "wrong"}, r"decide stage, the threshold .* offsets of shape \(3,\)"),
    ],
)
def test_a_wrong_result_is_named_at_its_stage(install, recipe, told):
    install("sloppy", WRONG)
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    with pytest.raises(PluginError, match=told) as raised:
        RBFClassifier(**recipe).fit(X, y)
    assert "'wrong' of the package sloppy" in str(raised.value)


@pytest.mark.parametrize(
    ("member", "told"),
    [
        ("def __init__(self): 1 / 0", "failed with ZeroDivisionError"),
        ("lower_is_better = True", "does not set higher_is_better"),
    ],
)
def test_a_component_that_cannot_be_set_up_is_named(install, member, told):
    source = f"class Bare:\n    {member}\n    def score(self, predictions): return 1\n"
    install("sloppy", source + offering("metrics", '{"bare": Bare}'))
    with pytest.raises(PluginError, match=f"metric 'bare' of the package sloppy {told}"):
        found().find("metric", "bare").create({})


def test_a_wrong_table_is_named(install):
    install("sloppy", WRONG)
    with pytest.raises(PluginError, match="loader 'wrong' of the package sloppy returned"):
        load("wrong:anything")


def test_a_wrong_score_is_named(install):
    install("sloppy", WRONG)
    job = TrainJob(data="sklearn:iris", designer="random:units=3", metric=["wrong"])
    with pytest.raises(PluginError, match="score stage, the metric 'wrong' of the package sloppy"):
        plan_training(job, load(job.data)).run_fold(0)


SHIFT = """
class Shift:
    def __init__(self, by: float = 0.0): self.by = by
    def offsets(self, validation, positive): return np.eye(2)[positive] / self.by
"""


def test_an_outside_threshold_moves_the_cut_and_answers_for_its_crash(install):
    install("shifty", SHIFT + offering("thresholds", '{"shift": Shift}'))
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 4 == 0

    def scores(threshold):
        model = RBFClassifier(designer="random:units=5", threshold=threshold, random_state=0)
        return model.fit(X, y).decision_function(X)

    np.testing.assert_allclose(scores("shift:by=0.5"), scores("none") + 2)
    with np.errstate(all="raise"), pytest.raises(PluginError, match=r"'shift' .* shifty failed"):
        scores("shift")


EVERYTHING = '''
import pandas as pd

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
    offering(f"{kind}s", '{"mine": Everything}')
    for kind in catalogue.KINDS
    if kind not in ("feature", "threshold")
)


@pytest.mark.usefixtures("undrawn")
def test_one_plugin_serves_every_stage_and_its_run_names_it(install, project, cli, make_claims):
    install("mine", EVERYTHING)
    make_claims(200).to_csv("claims.bars", sep="|", index=False)
    assert cli("inspect", "claims.bars", "--json").json["reading"]["loader"] == "mine"

    flags = [f"--{kind}=mine" for kind in ("resampler", "designer", "solver", "metric")]
    trained = cli("train", "claims.bars", *flags, "--folds=2", "--direct", "--json").json
    assert trained["recipe"] == {
        "encoding": "standard",
        "resampler": "mine",
        "designer": "mine",
        "solver": "mine",
        "threshold": "f1",
    }
    run = Store.open().client.get_run(trained["run_id"]).data
    assert run.metrics["mine"] == pytest.approx(run.metrics["recall"])
    assert run.metrics["design/seen"] == 200
    assert run.tags["version.designer"] == run.tags["version.metric.mine"] == "mine 1.2"
    assert "Saw 'fraud', 'ok'." in run.tags["notes"]
