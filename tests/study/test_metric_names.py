"""A plugin's metric may be named like a figure of rbfflow's own."""

from dataclasses import replace

import pytest

from rbfflow.reports.study import render
from rbfflow.study.cells import CellResult, run_cell
from rbfflow.study.findings import Findings
from rbfflow.tracking import record
from rbfflow.validation.cross_validation import fold_table
from rbfflow.validation.scores import CVScores


@pytest.fixture(scope="module")
def grid(prepare):
    return prepare(designers=["random:units=3", "random:units=4"], folds=2)


@pytest.mark.parametrize("name", ["units", "rows", "status", "fold", "fit_seconds", "recipe"])
@pytest.mark.usefixtures("undrawn")
def test_both_are_kept(grid, name):
    cell = grid.cells[0]
    outcome = run_cell(cell)
    folds = [replace(f, scored=replace(f.scored, scores={name: 0.125})) for f in outcome.folds]
    own = record.dataset_record(cell.subject.dataset, ()) | record.fit_metrics(outcome.refit)
    own |= record.fold_metrics(folds)
    scores = record.score_metrics(CVScores(tuple(fold.scored for fold in folds)))
    assert not own.metrics.keys() & scores.metrics.keys()
    assert scores.metrics[record.metric_keys([name])[name]] == 0.125

    facts = {"status": "done", "run_id": "1", "units": 3, "fit_seconds": 2, "dataset": "d"}
    results = [CellResult(**facts, recipe=r, metrics={name: 0.125}) for r in "ab"]
    job = grid.job.model_copy(update={"rank_by": name})
    renamed = replace(grid, job=job, metrics={**grid.metrics, name: grid.metrics["gmean"]})
    findings = Findings(renamed, results, lambda _: fold_table(folds))
    assert (fold_table(folds).shape[1], findings.table.shape[1]) == (
        6 + 1,
        15 + len(renamed.metrics),
    )
    assert [standing.score for standing in findings.scopes[0].ranking] == [0.125, 0.125]
    assert findings.mean("units").tolist() == [3, 3]
    assert "0.125" in render(findings, "1")["results.csv"]
