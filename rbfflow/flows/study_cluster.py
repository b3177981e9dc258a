"""Running a study's cells on a Dask cluster."""

from collections.abc import Sequence
from concurrent.futures import Future

from rbfflow.flows.cluster import as_finished, connect, needing_the_extra
from rbfflow.study.cells import Cell, Failed, Outcome, Outcomes, run_cell

_AGAIN = "run the study again: finished cells are kept"


def on_cluster(address: str, cells: Sequence[Cell]) -> Outcomes:
    """Cells go through prefect-dask's client as plain functions.

    As Prefect tasks, each would need its worker to reach the Prefect server. Their rows travel
    with them and are not scattered, so the scheduler can send a lost worker's cells elsewhere.
    """
    if not cells:
        return
    with needing_the_extra():
        from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address) as runner:
        client = connect(lambda: runner.client, address)
        for cell, future in as_finished(client, run_cell, cells, _AGAIN):
            yield cell, _outcome(future)


def _outcome(future: Future[Outcome]) -> Outcome:
    from distributed import KilledWorker

    match future.exception():
        case None:
            return future.result()
        case KilledWorker():
            return Failed("Every Dask worker that took it died.")
        case fault:
            return Failed(
                f"The Dask cluster could not run it ({type(fault).__name__}: {fault}). The "
                "scheduler and its workers need rbfflow and the same plugins as this machine."
            )
