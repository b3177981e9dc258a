"""The load task, with its retries and its password."""

from typing import Any

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError
from rbfflow.data.progress import announce
from rbfflow.flows.chain import Chain, in_flow
from rbfflow.flows.cluster import spread_of
from rbfflow.io.reading import read_dataset
from rbfflow.io.source import Source
from rbfflow.model.model import Model
from rbfflow.validation.evaluation import read_labeled


def _may_pass(task: object, task_run: object, state: Any) -> bool:
    return isinstance(state.data, ConnectionError | TimeoutError)


# A task's options. Bad data would be as bad a minute later, so it fails at once.
RETRYING = {"retries": 3, "retry_delay_seconds": [2, 10, 45], "retry_condition_fn": _may_pass}


def load(chain: Chain, source: Source, model: Model | None = None) -> Dataset:
    """Read as `model` reads, if given."""

    def read() -> Dataset:
        if model is None:
            return read_dataset(source, None, password_of(source))
        return read_labeled(source, model, password_of(source), spread_of(source))

    announce("Loading")
    return chain("load", read, **RETRYING)


def password_of(source: Source) -> str | None:
    """What the source's Prefect Secret block holds, if it names one."""
    if source.password_secret is None or not in_flow():
        return None
    from prefect.blocks.system import Secret

    try:
        secret: Any = Secret.load(source.password_secret)
    except ValueError:
        # The name is not repeated, in case the password itself was typed in its place.
        raise InputError(
            "The Prefect server has no Secret block of the name that password_secret gives. "
            "Add one in Prefect's UI, under Blocks."
        ) from None
    return str(secret.get())
