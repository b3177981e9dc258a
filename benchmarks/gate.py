"""How often the gate promotes an equal model, a worse one, a better one and one of noise.

Run: python -m benchmarks.gate
"""

import warnings
from collections.abc import Iterator
from itertools import count

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table
from rbfflow.data.dataset import Dataset
from rbfflow.data.numbers import NumberRule
from rbfflow.data.schema import Schema
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.model import Model
from rbfflow.promotion.gate import judge
from rbfflow.validation.cross_validation import CrossValidation

NIGHTS = 200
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
    schema = Schema(dict.fromkeys(X.columns, NumberRule()), "label")
    return plan_training(job, Dataset(X, table.label, "synthetic", "synthetic", schema))


def gmean(model: Model, test: pd.DataFrame) -> float:
    rare, flagged = (test.label == "rare").to_numpy(), model.predict(test) == "rare"
    return float(np.sqrt(flagged[rare].mean() * (~flagged[~rare]).mean()))


def night(
    job: TrainJob, table: pd.DataFrame, champion: Model, test: pd.DataFrame
) -> dict[str, float]:
    prepared = cv(job, table)
    model = prepared.refit().model
    return {
        "true gain": gmean(model, test) - gmean(champion, test),
        "promoted": judge(job, prepared, model, champion).passed,
    }


def five_nights(
    old: pd.DataFrame, sound: Model, test: pd.DataFrame, rng: np.random.Generator
) -> dict[str, float]:
    """The sound recipe against the first weak champion that is .04 to .06 behind it."""
    weak = (cv(WORSE.model_copy(update={"seed": seed}), old).refit().model for seed in count())
    level = gmean(sound, test)
    champion = next(model for model in weak if 0.04 <= level - gmean(model, test) <= 0.06)
    for _ in range(5):
        old = pd.concat([old, draw(200, rng)], ignore_index=True)
        if (outcome := night(SOUND, old, champion, test))["promoted"]:
            break
    return outcome


def trial(number: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """The cases that are far from their target run less often."""
    old, test = draw(OLD_ROWS, rng), draw(10_000, rng)
    champion = cv(SOUND, old).refit().model
    for rows in (200, 2_000):
        grown = pd.concat([old, draw(rows, rng)], ignore_index=True)
        cases = {"same recipe": (SOUND, grown), "worse recipe": (WORSE, grown)}
        if number % 4 == 0:
            cases["shuffled labels"] = SOUND, grown.assign(label=rng.permutation(grown.label))
        for case, (job, table) in cases.items():
            yield {"case": case, "new rows": f"{rows:,}", **night(job, table, champion, test)}
    if number % 2 == 0:
        outcome = five_nights(old, champion, test, rng)
        yield {"case": "better recipe", "new rows": "5 × 200", **outcome}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    results = pd.DataFrame([row for number in range(NIGHTS) for row in trial(number, rng)])
    cases = results.groupby(["case", "new rows"])
    means = cases.mean().assign(trials=cases.size())
    print_table("The means of all trials", means.reset_index("new rows").astype(object))
