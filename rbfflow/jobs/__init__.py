"""What can be run. Each job is two files, side by side.

`NAME_keys.py` has its keys, which are at once its flags, its TOML keys and Prefect's run form.
`NAME.py` has its result and its steps:

    check(job)          refuses what is wrong with the keys, and reads nothing
    check_input(job)    also looks at the data and the model, as far as that is quick
    run(job, stages)    does the work, logs it to MLflow and returns the result
"""

from typing import Any


def steps_of(kind: str) -> Any:
    """Return the module with the steps of this kind of job. Each takes seconds to import."""
    if kind == "train":
        from rbfflow.jobs import train

        return train
    if kind == "evaluate":
        from rbfflow.jobs import evaluate

        return evaluate
    if kind == "monitor":
        from rbfflow.jobs import monitor

        return monitor
    if kind == "predict":
        from rbfflow.jobs import predict

        return predict
    from rbfflow.jobs import study

    return study
