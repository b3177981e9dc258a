"""One row through an exported ONNX graph, against the same row through `predict_proba`.

Run `python -m benchmarks.export`.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from threadpoolctl import threadpool_limits

import rbfflow
from benchmarks.markdown import print_table
from benchmarks.reasons import decided
from rbfflow.model.model import Model

ROUNDS, ROWS = 21, 100


def _tables() -> dict[str, tuple[pd.DataFrame, Any]]:
    sources = ["sklearn:breast_cancer", "sklearn:wine", "agrawal:rows=4000"]
    tables = {source: ((data := rbfflow.load(source)).features, data.y) for source in sources}
    X, y = decided("a weekday", 2_000, seed=0)
    return tables | {"numbers, levels and dates": (X.drop(columns="remark"), y)}


def _feed(model: Model, X: pd.DataFrame) -> dict[str, Any]:
    features = model.schema.read(X)
    return {
        name: X[[name]].to_numpy(object) if kind == "nominal" else features.column(name)[:, None]
        for name, kind in features.kinds.items()
    }


def _microseconds(predict: Callable[[Any], Any], rows: list[Any]) -> float:
    start = time.process_time()
    for row in rows:
        predict(row)
    return 1e6 * (time.process_time() - start) / len(rows)


def _measured(X: pd.DataFrame, y: Any, path: Path) -> dict[str, str]:
    model = rbfflow.RBFClassifier(random_state=0).fit(X, y).model_
    rbfflow.export(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    rows = [X[place : place + 1].reset_index(drop=True) for place in range(ROWS)]
    ways = [
        (model.predict_proba, rows),
        (partial(session.run, None), [_feed(model, r) for r in rows]),
    ]
    # The two take turns, so that a busy machine slows both.
    python, graph = np.median(
        [[_microseconds(*way) for way in ways] for _ in range(ROUNDS)], axis=0
    )
    errors = session.run(["probabilities"], _feed(model, X))[0] - model.predict_proba(X)
    return {
        "Columns": str(X.shape[1]),
        "Units": f"{len(model.network.units):,}",
        "Python, µs": f"{python:,.0f}",
        "ONNX, µs": f"{graph:,.0f}",
        "Times as fast": f"{python / graph:.1f}",
        "Largest difference": f"{np.abs(errors).max():.0e}",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", rbfflow.Note)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        table = {name: _measured(*t, Path(folder, "model.onnx")) for name, t in _tables().items()}
    print_table("One row with the default recipe", pd.DataFrame(table).T)
