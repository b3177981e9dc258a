import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import rbfflow
from rbfflow import InputError
from rbfflow.builtin.compiled import compiled
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.training import encoders


def test_a_table_past_the_limit_is_refused_though_its_folds_are_within_it(monkeypatch):
    data = rbfflow.load(pd.DataFrame({"x": list("abcdefghij") * 10, "y": np.arange(100) % 3}))
    monkeypatch.setattr(encoders, "MAX_ENCODED_CELLS", 999)
    with pytest.raises(InputError, match="100 rows × 10 encoded columns exceeds the limit"):
        plan_training(TrainJob(data="unread.csv"), data)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_under_the_limit_it_says_how_much_memory_is_needed():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + (1 << 30), limits[1]))
    try:
        encoders.check_encoded_size(20_000, 1_000)
        with pytest.raises(InputError, match=r"5,000 encoded columns need about 8\.0 GB of memory"):
            encoders.check_encoded_size(100_000, 5_000)
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)


def test_a_loop_is_compiled_where_numba_has_no_place_for_its_cache():
    assert compiled(eval("lambda n: n + 1"))(1) == 2
