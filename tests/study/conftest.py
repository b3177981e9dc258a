import numpy as np
import pandas as pd
import pytest

from rbfflow.io.reading import read_dataset
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.study.cells import CellResult
from rbfflow.study.findings import Findings
from rbfflow.study.grid import Grid


@pytest.fixture(scope="session")
def prepare():
    def prepare(**keys):
        return Grid.prepare(StudyJob(**{"data": "agrawal:rows=100", **keys}), read_dataset)

    return prepare


@pytest.fixture(scope="session")
def imagine(prepare):
    """Findings whose scores are `score(index of the data set, recipe)`. None is a failed cell."""

    def imagine(score, **keys):
        grid, results, folds = prepare(**keys), [], {}
        for number, cell in enumerate(grid.cells):
            value = score(grid.subjects.index(cell.subject), cell.contender.name)
            result = CellResult(
                dataset=cell.subject.name,
                recipe=cell.contender.name,
                status="failed",
                run_id=str(number),
                cause="<script>alert('cause')</script>",
            )
            if value is not None:
                folds[result.run_id] = pd.DataFrame(dict.fromkeys(grid.metrics, np.ravel(value)))
                metrics = dict.fromkeys(grid.metrics, float(np.mean(value)))
                facts = {"metrics": metrics, "units": 10, "fit_seconds": 0.1, "cause": None}
                result = result.model_copy(update={"status": "done", **facts})
            results.append(result)
        return Findings(grid, results, folds.__getitem__)

    return imagine


@pytest.fixture(scope="session")
def sixteen_tables():
    """Eight of imbalance ratio 3 and eight of 19, in families of two."""
    return [
        {
            "data": f"agrawal:rows=100,share={0.25 if n < 8 else 0.05},seed={n}",
            "family": f"{n // 2}",
        }
        for n in range(16)
    ]
