import pytest

from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob


@pytest.fixture(scope="session")
def prepare(tmp_path_factory):
    """The job and the cross-validation of a cheap recipe on a table."""

    def prepared(table, **keys):
        table.to_csv(path := tmp_path_factory.mktemp("claims") / "claims.csv", index=False)
        keys = {"designer": "kmeans:units=10", "folds": 2, "register": "fraud", **keys}
        job = TrainJob(data=str(path), target="status", **keys)
        return job, plan_training(job, read_dataset(job))

    return prepared
