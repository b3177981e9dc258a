"""A small log of payments, and one model that was trained on its first 50 days."""

from types import SimpleNamespace

import pytest

from rbfflow.builtin.loaders.transactions import Transactions
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training, with_features
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Request


@pytest.fixture(scope="session")
def payments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments")
    log = Transactions(days=60, cards=100, seed=1).load(Request("")).frame
    past, new = log[log.time < "2025-02-20"], log[log.time >= "2025-02-20"]
    past.to_csv(folder / "past.csv", index=False)
    new.to_csv(folder / "new.csv", index=False)
    keys = {"id": ["transaction"], "time": "time", "entity": ["card", "shop"], "gap": "2d"}
    keys |= {"designer": "kmeans:units=30", "encoding": "robust", "folds": 2}
    keys["features"] = ["history:most=8"]
    job = TrainJob(data=str(folder / "past.csv"), **keys)
    cv = plan_training(job, with_features(job, read_dataset(job)))
    folds = [cv.run_fold(index) for index in range(2)]
    model = cv.refit(folds).model
    model.save(folder / "model.rbf")
    return SimpleNamespace(
        folder=folder, past=past, new=new, job=job, cv=cv, scores=cv.score_folds(folds), model=model
    )
