"""How often the gate promotes a sound model, a worse one and one trained on shuffled labels.

Run: python -m benchmarks.gate
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score

from benchmarks.markdown import print_table
from rbfflow.analysis.cross_validation import CrossValidation
from rbfflow.analysis.gate import judge
from rbfflow.data.dataset import Dataset
from rbfflow.data.schema import Schema
from rbfflow.jobs.kinds import TrainJob
from rbfflow.model.model import Model

NIGHTS = 50
OLD_ROWS = 1_000
SOUND = TrainJob(data="synthetic", designer="kmeans:units=10", folds=2, register="model")
WORSE = SOUND.model_copy(update={"designer": "random:units=3"})


def draw(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Two overlapping Gaussian classes in four features, of which the rare one is a tenth."""
    rare = rng.permutation(rows) < rows // 10
    table = pd.DataFrame(rng.normal(1.1 * rare[:, None], 1, (rows, 4)), columns=list("abcd"))
    return table.assign(label=np.where(rare, "rare", "common"))


def cv(job: TrainJob, table: pd.DataFrame) -> CrossValidation:
    X = table.drop(columns="label")
    schema = Schema(dict.fromkeys(X.columns, "numeric"), "label")
    return CrossValidation.prepare(job, Dataset(X, table.label, "synthetic", "synthetic", schema))


def night(new_rows: int, rng: np.random.Generator) -> list[dict[str, object]]:
    old, test = draw(OLD_ROWS, rng), draw(10_000, rng)
    grown = pd.concat([old, draw(new_rows, rng)], ignore_index=True)
    champion = cv(SOUND, old).refit().model

    def gmean(model: Model) -> float:
        truth, predicted = test.label == "rare", model.predict(test) == "rare"
        return np.sqrt(recall_score(truth, predicted, average=None).prod())

    cases = {
        "same recipe": (SOUND, grown),
        "worse recipe": (WORSE, grown),
        "shuffled labels": (SOUND, grown.assign(label=rng.permutation(grown.label))),
    }
    results = []
    for case, (job, table) in cases.items():
        prepared = cv(job, table)
        results.append(
            {
                "case": case,
                "new rows": new_rows,
                "true gain": gmean(prepared.refit().model) - gmean(champion),
                "promoted": judge(job, prepared, champion).passed,
            }
        )
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    results = [row for rows in (200, 2_000) for _ in range(NIGHTS) for row in night(rows, rng)]
    means = pd.DataFrame(results).groupby(["case", "new rows"]).mean()
    print_table(f"The means of {NIGHTS} nights", means.reset_index("new rows").astype(object))
