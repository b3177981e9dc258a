"""A study in MLflow: a parent run, and a child for each cell. The children are all of its state."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from mlflow import entities

from rbfflow.data.digests import digest
from rbfflow.data.errors import without_cells
from rbfflow.study.cells import Cell, CellResult, Failed, Finished, Outcome
from rbfflow.study.grid import Grid
from rbfflow.tracking import record
from rbfflow.tracking.faults import plain_faults
from rbfflow.tracking.models import log_model
from rbfflow.tracking.record import Record
from rbfflow.tracking.run import Run, log_folds
from rbfflow.tracking.store import every_page
from rbfflow.validation.scores import CVScores


class CellError(Exception):
    """A cell's failure, raised again where it is logged so that its run ends as failed."""


@dataclass(frozen=True)
class StudyRun:
    parent: Run
    grid: Grid

    def log_design(self) -> None:
        job, grid = self.grid.job, self.grid
        params = {"rank_by": job.rank_by, "seed": job.seed, "high_ir": job.high_ir}
        sizes = {"datasets": len(grid.subjects), "recipes": len(grid.contenders)}
        self.parent.log(Record(params | sizes, tags={"study": job.name}))

    @plain_faults()
    def reuse(self, fresh: bool) -> dict[Cell, CellResult]:
        """Move the cells that earlier runs of this study finished under this one.

        With `fresh`, none is reused.
        """
        finished: dict[str, list[entities.Run]] = {}
        for run in self._earlier_cells():
            if run.info.status == "FINISHED":
                finished.setdefault(run.data.tags["cell.key"], []).append(run)
            elif run.info.status == "KILLED":
                # It was cut short while being logged, and would show as that cell twice.
                self.parent.store.client.delete_run(run.info.run_id)
        reused = {}
        for cell in [] if fresh else self.grid.cells:
            if runs := finished.get(cell.key):
                # One table may be in a study under two names.
                run = next((run for run in runs if run.info.run_name == cell.title), runs[0])
                runs.remove(run)
                reused[cell] = self._adopt(cell, run)
        return reused

    def log_cell(self, cell: Cell, outcome: Outcome) -> CellResult:
        with suppress(CellError), self.parent.child(cell.title, self._tags(cell)) as run:
            run.log_dataset(cell.subject.dataset, "training")
            if isinstance(outcome, Finished):
                return self._log_finished(run, cell, outcome)
            run.log(self._of_cell(cell))
            if outcome.traceback:
                with run.artifacts() as folder:
                    text = without_cells(outcome.traceback)
                    (folder / "traceback.txt").write_text(text, encoding="utf-8")
            raise CellError(outcome.cause)
        assert isinstance(outcome, Failed)
        return CellResult(
            dataset=cell.subject.name,
            recipe=cell.contender.name,
            status="failed",
            run_id=run.id,
            cause=without_cells(outcome.cause),
        )

    def log_report(self, files: Mapping[str, str], cells: list[CellResult]) -> None:
        statuses = [cell.status for cell in cells]
        counts = {f"cells/{s}": statuses.count(s) for s in ("done", "reused", "failed")}
        self.parent.log(Record(metrics=counts) | record.notes_tag(self.grid.notes))
        with self.parent.artifacts() as folder:
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8", newline="")

    def _log_finished(self, run: Run, cell: Cell, outcome: Finished) -> CellResult:
        folds, refit = outcome.folds, outcome.refit
        cv_scores = CVScores(tuple(fold.scored for fold in folds), cell.subject.folding.repeats)
        facts = (
            self._of_cell(cell)
            | record.score_metrics(cv_scores)
            | record.fold_metrics(folds)
            | record.notes_tag(outcome.notes)
        )
        if refit is not None:
            facts |= record.fit_metrics(refit)
        elif cell.contender.recipe is not None:
            facts |= Record(metrics={"units": fmean(fold.units for fold in folds)})
        run.log(facts)
        log_folds(run, folds)
        model_uri = None if refit is None else log_model(run, refit.model, with_code=False)
        return self._result(cell, "done", run.id, facts.metrics, model_uri)

    def _of_cell(self, cell: Cell) -> Record:
        subject, metrics = cell.subject, self.grid.metrics
        if (recipe := cell.contender.recipe) is not None:
            return record.setup_record(cell.cv(recipe, metrics))
        params = {
            "baseline": cell.contender.name,
            "validation": subject.folding.description,
            "positive": subject.training_set.labels[subject.training_set.positive],
            "seed": cell.seed,
        }
        dataset = record.dataset_record(subject.dataset, subject.training_set.labels)
        return dataset | record.metric_params(metrics) | Record(params)

    def _adopt(self, cell: Cell, run: entities.Run) -> CellResult:
        run_id = run.info.run_id
        place = {"mlflow.parentRunId": self.parent.id, "mlflow.runName": cell.title[:250]}
        Run(self.parent.store, self.parent.experiment_id, run_id).log(
            Record(tags=self._tags(cell) | place)
        )
        models = run.outputs.model_outputs if run.outputs else []
        model_uri = f"models:/{models[-1].model_id}" if models else None
        return self._result(cell, "reused", run_id, run.data.metrics, model_uri)

    def _result(
        self,
        cell: Cell,
        status: Literal["done", "reused"],
        run_id: str,
        logged: Mapping[str, float | None],
        model_uri: str | None,
    ) -> CellResult:
        return CellResult(
            dataset=cell.subject.name,
            recipe=cell.contender.name,
            status=status,
            run_id=run_id,
            metrics={
                name: logged.get(key) for name, key in record.metric_keys(self.grid.metrics).items()
            },
            units=logged.get("units"),
            fit_seconds=logged.get("fit_seconds"),
            model_uri=model_uri,
        )

    def _tags(self, cell: Cell) -> dict[str, str]:
        """Return what may differ when the cell is reused, and so cannot be a param."""
        return {
            "kind": "cell",
            "study": self.grid.job.name,
            "study.key": self._key,
            "cell.key": cell.key,
            "recipe": cell.contender.name,
            "family": cell.subject.family,
            "imbalance": cell.subject.imbalance(self.grid.job.high_ir),
        }

    @property
    def _key(self) -> str:
        """Stands for the name in searches, where a quote in it would end the text."""
        return digest(self.grid.job.name)

    def _earlier_cells(self) -> list[entities.Run]:
        """Return the runs of this study's earlier cells, the latest first."""
        search, query = self.parent.store.client.search_runs, f"tags.`study.key` = '{self._key}'"
        return list(every_page(search, [self.parent.experiment_id], query))
