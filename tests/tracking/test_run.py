import html
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Barrier

from rbfflow import load
from rbfflow.tracking.run import end_abandoned_runs, owner_tags, tracked_run
from rbfflow.tracking.store import Store
from rbfflow.tracking.workspace import Servers, publish, sole_server_owner, store_key


def test_runs_that_log_one_new_dataset_at_once_all_keep_it(tmp_path, monkeypatch, empty_store):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_store, tmp_path)}")
    store, dataset, together = Store.open(), load("agrawal:rows=100"), Barrier(4, timeout=20)

    def log(_):
        with tracked_run(store, "shared", "run", {}) as run:
            for number in range(10):
                together.wait()
                run.log_dataset(replace(dataset, name=f"table {number}"), "training")
        return len(store.client.get_run(run.id).inputs.dataset_inputs)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(log, range(4))) == [10] * 4


def test_a_link_leads_only_to_the_store_that_up_shows(tmp_path, monkeypatch, empty_store):
    monkeypatch.chdir(tmp_path)
    shown, other = (shutil.copy(empty_store, tmp_path / name) for name in ("a.db", "b.db"))
    with sole_server_owner():
        publish(Servers("http://127.0.0.1:1", "http://127.0.0.1:2", store_key("sqlite:///a.db")))
        for database, url in ((shown, "http://127.0.0.1:2"), (other, None)):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
            assert Store.open().ui_url == url


def test_a_cause_stays_text_in_the_description(tmp_path, monkeypatch, empty_store):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_store, tmp_path)}")
    store, cause = Store.open(), r"R&D <b>$5 [a](b) C:\x"
    with suppress(ValueError), tracked_run(store, "faults", "run", {}) as run:
        run.describe("Earlier.")
        raise ValueError(cause)
    description = store.client.get_run(run.id).data.tags["mlflow.note.content"]
    assert html.unescape(description) == f"**Failed.** ValueError: {cause}\n\nEarlier."
    assert not set(description) & set("<[$\\")


def test_only_runs_known_to_be_dead_are_ended_on_whichever_page(project, monkeypatch):
    store, mine = Store.open(), owner_tags()
    dead = mine | {"process": "1@0"}
    owners = {
        "RUNNING": [mine, dead | {"host": "another"}, dead | {"pid_namespace": "a container's"}],
        "KILLED": [dead, dead, {"host": mine["host"], "process": "1@0"}],
    }
    expected = {
        store.client.create_run(store.experiment_id(f"e{n}"), tags=tags).info.run_id: status
        for status in ("KILLED", "RUNNING")
        for n, tags in enumerate(owners[status])
    }
    for search in ("search_runs", "search_experiments"):
        short_pages = partial(getattr(store.client, search), max_results=2)
        monkeypatch.setattr(store.client, search, short_pages)
    end_abandoned_runs(store)
    assert {run: store.client.get_run(run).info.status for run in expected} == expected
