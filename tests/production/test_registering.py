"""Versions and the alias, night after night."""

import re
import shutil
from html import unescape
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.cli import gc

from rbfflow import InputError, Note
from rbfflow.data.progress import watched_by
from rbfflow.jobs.results import LimitError
from rbfflow.jobs.stages import Stages
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.store import Store


def aliases():
    return {k: int(v) for k, v in Store.open().client.get_registered_model("fraud").aliases.items()}


def outcome(result):
    return result.promotion.decision, result.promotion.version, result.promotion.champion


def append(rows):
    rows.to_csv("claims.csv", mode="a", header=False, index=False)


def test_rows_stay_new_until_a_champion_has_seen_them(claims, train, make_claims):
    assert outcome(train()) == ("promoted", 1, 1)
    append(make_claims(50, seed=1))
    assert outcome(train()) == ("rejected", 2, 1)
    append(make_claims(50, seed=2))
    result = train(tolerance=0.5)
    assert outcome(result) == ("promoted", 3, 3)

    client = Store.open().client
    run, version = client.get_run(result.run_id).data, client.get_model_version("fraud", "3")
    assert run.metrics["gate/new_rows"] == 100
    counts = ["new_positive_rows", "judged_rows", "judged_positive_rows"]
    names = [*counts, "loss_share", "chance_p_value", "champion/gmean"]
    assert {*run.metrics} >= {f"gate/{name}" for name in names}
    assert run.tags["gate.model"] == "models:/fraud/3"
    assert run.metrics["gate/challenger/gmean"] == result.promotion.figures["challenger/gmean"]
    assert run.tags["gate.decision"] == version.tags["gate.decision"] == "promoted"
    assert (version.run_id, version.description) == (result.run_id, run.tags["gate.reason"])

    # A person rolls back. The same data, in whatever order, must not undo that.
    client.set_registered_model_alias("fraud", "champion", "1")
    pd.read_csv(claims)[::-1].to_csv(claims, index=False)
    assert outcome(train()) == ("unchanged", 3, 1)
    assert aliases() == {"champion": 1}


def test_a_rollback_is_recorded_and_outlasts_the_next_night(claims, train, cli, make_claims):
    registry = Registry(Store.open(), "fraud")
    with pytest.raises(InputError, match="No model is registered as 'fraud'"):
        registry.roll_back(None)
    train(designer="random:units=1")
    append(make_claims(600, seed=1))
    assert outcome(train()) == ("promoted", 2, 2)

    done = cli("rollback", "fraud", "--json").json
    assert (done["champion"], done["replaced"], aliases()) == (1, 2, {"champion": 1})
    tags = registry.store.client.get_registered_model("fraud").tags
    assert (tags["rollback.from"], tags["rollback.to"]) == ("2", "1")
    append(make_claims(20, seed=2))
    result = train()
    assert outcome(result) == ("rejected", 3, 1)
    assert "Version 2 was rolled back" in result.promotion.reason

    for to, message in [(None, "no earlier champion"), (1, "already"), (9, "Cannot load")]:
        with pytest.raises(InputError, match=message):
            registry.roll_back(to)
    assert (registry.roll_back(3).champion, registry.held_back()) == (3, [])
    assert (registry.roll_back(None).champion, registry.held_back()) == (1, [3])
    append(make_claims(300, seed=3))
    assert (outcome(train()), registry.held_back()) == (("promoted", 4, 4), [])


def test_a_registry_apart_takes_a_new_cut_and_knows_stages(claims, train, monkeypatch, empty_store):
    shutil.copy(empty_store, "registry.db")
    apart = f"sqlite:///{claims.parent}/registry.db"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", apart)
    train()
    assert outcome(train(threshold="f1")) == ("promoted", 2, 2)
    store = Store.open()
    assert not MlflowClient(store.uri, store.uri).search_registered_models()

    assert find_model("models:/fraud/latest")[1] == "models:/fraud/2"
    with pytest.raises(InputError, match="No version of fraud is in the stage Production"):
        find_model("models:/fraud/Production")
    with pytest.warns(FutureWarning):
        MlflowClient(store.uri, apart).transition_model_version_stage("fraud", "1", "Production")
    assert find_model("models:/fraud/Production")[1] == "models:/fraud/1"
    assert find_model("models:/fraud/champion")[1] == "models:/fraud/2"


@pytest.mark.parametrize(
    ("status", "message"), [(401, "wants credentials"), (403, "not allow"), (404, "not MLflow 3")]
)
def test_a_server_that_refuses_is_explained(status, message, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises((OSError, InputError), match=message):
                find_model("models:/fraud@champion")
        finally:
            server.shutdown()


def test_a_first_model_needs_its_floors_on_held_out_rows(claims, train):
    # It recalls its training rows far better than others.
    recipe = {"designer": "random:units=40", "solver": "svd"}
    result = train(**recipe, floor={"recall": 0.9})
    assert outcome(result) == ("rejected", 1, None)
    assert result.promotion.figures == {"challenger/recall": result.per_class["fraud"].recall}
    assert aliases() == {}
    # Under another gate it is judged again, as the same version.
    assert outcome(train(**recipe, floor={"recall": 0.0})) == ("promoted", 1, 1)


def test_a_run_cut_short_before_the_alias_moved_is_taken_up(claims, train):
    train()
    client = Store.open().client
    client.delete_registered_model_alias("fraud", "champion")
    for tag in ("gate.decision", "gate.terms"):
        client.delete_model_version_tag("fraud", "1", tag)
    assert outcome(train()) == ("promoted", 1, 1)


def test_files_that_are_out_of_reach_decide_nothing(claims, train, make_claims):
    train(designer="random:units=1")
    append(make_claims(600, seed=1))
    train()
    (registry := Registry(Store.open(), "fraud")).roll_back(None)
    append(make_claims(20, seed=2))
    for version in ("1", "2"):
        # As on a disk that is not mounted.
        location = registry.store.client.get_model_version_download_uri("fraud", version)
        files = Path(url2pathname(urlsplit(location).path))
        files.rename("away")
        with pytest.raises(InputError, match="files are not at"), pytest.warns(Note, match="saved"):
            train()
        Path("away").rename(files)
    assert (registry.champion(), registry.held_back()) == (1, [2])
    # A version that has been deleted holds nothing back.
    registry.store.client.delete_model_version("fraud", "2")
    assert outcome(train()) == ("promoted", 3, 3)


def test_a_champion_that_came_meanwhile_is_not_replaced_unjudged(claims, train):
    def another_training_wins(activity, done, total):
        if activity == "Logging":
            client = Store.open().client
            client.create_registered_model("fraud")
            client.create_model_version("fraud", claims.parent.as_uri())
            client.set_registered_model_alias("fraud", "champion", "1")

    with watched_by(another_training_wins):
        assert outcome(train()) == ("rejected", 2, 1)


def test_a_failed_evaluation_fails_its_flow_and_its_command(
    claims, prefect_api, train, cli, runs, make_claims
):
    from prefect import get_client

    trained, table = train(), make_claims(seed=1)
    table.assign(age=table.age * 12).to_csv("months.csv", index=False)
    limits = ["--ceiling.feature_shift", 0.25, "--floor.accuracy", 0]
    done = cli("evaluate", "models:/fraud@champion", "months.csv", *limits)

    assert done.status == 1
    message = done.err.splitlines()[-1]
    assert message.startswith("Error: models:/fraud/1 breaks its limits: feature_shift is ")
    assert "In 'age'," in message
    assert "← age" in done.out
    run = runs()[-1]
    assert run.info.status == "FAILED"
    assert run.data.metrics["feature_shift/age"] == run.data.metrics["feature_shift"] > 1
    assert run.data.metrics["imbalance_shift"] == pytest.approx(1)
    assert run.data.metrics["far_share"] > 0.9
    with get_client(sync_client=True) as prefect:
        state = prefect.read_flow_run(run.data.tags["prefect.flow_run_id"]).state
    assert state.is_failed()
    assert state.message.endswith(message.removeprefix("Error: "))
    # Prefect's page opens on this, and its log on the error's repr.
    error = LimitError("A limit is broken.", trained)
    assert (len(state.message) < 500, repr(error)) == (True, "LimitError('A limit is broken.')")


def test_not_even_a_first_model_is_promoted_on_noise_or_with_a_leak(claims, train, cli):
    table = pd.read_csv(claims)
    table.assign(status=table.status.sample(frac=1, random_state=5).array).to_csv("noise.csv")
    noise = train(data="noise.csv", target="status")
    assert outcome(noise) == ("rejected", 1, None)
    assert str(noise.promotion).startswith("Rejected. It is no better than chance")

    leaky = train(trust=[], report="page.html")
    reason, client = leaky.promotion.reason, Store.open().client
    assert outcome(leaky) == ("rejected", 2, None)
    assert re.match("Rejected. It may have a leak: 'amount' .* --trust", reason)
    version = client.get_model_version("fraud", "2")
    assert version.description == version.tags["gate.reason"] == reason
    assert reason in unescape(Path("page.html").read_text(encoding="utf-8"))

    with pytest.raises(InputError, match="Did you mean 'amount'"):
        train(trust=["amont"])
    assert outcome(train(trust=["Amount"])) == ("promoted", 2, 2)

    options = ["--threshold", "budget:share=0.0001", "--register", "fraud"]
    assert re.search(
        "Rejected. .* It catches nothing", cli("decide", "models:/fraud/2", *options).out
    )
    assert aliases() == {"champion": 2}


def test_champions_that_only_tie_keep_the_first_as_their_anchor(claims, train, make_claims):
    train()
    for night in (1, 2):
        append(make_claims(100, seed=night))
        result = train(tolerance=1, confidence=0.999)
    assert outcome(result) == ("promoted", 3, 3)
    assert Registry(Store.open(), "fraud").anchor_of(3) == 1
    assert "anchor/gmean" in result.promotion.figures


def test_the_gate_needs_the_champions_hashes_but_not_a_live_run(claims, train, make_claims):
    run = (client := Store.open().client).get_run(train().run_id).info
    client.delete_run(run.run_id)
    append(make_claims(20, seed=1))
    assert train().promotion.figures["new_rows"] == 20

    Path(url2pathname(urlsplit(run.artifact_uri).path), "row_hashes.zip").unlink()
    append(make_claims(200, seed=2))
    promotion = train(tolerance=1).promotion
    assert (promotion.champion, "does not remember" in promotion.reason) == (1, True)


def test_a_hold_outlasts_the_run_of_its_version(claims, train, make_claims, monkeypatch):
    train(designer="random:units=1")
    append(make_claims(600, seed=1))
    run_id = train().run_id
    (registry := Registry(Store.open(), "fraud")).roll_back(None)
    append(make_claims(20, seed=2))
    registry.store.client.delete_run(run_id)
    assert "20 of 920 are new to it" in train().promotion.reason

    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.store.uri)
    gc.main(["--backend-store-uri", registry.store.uri], standalone_mode=False)
    append(make_claims(20, seed=3))
    result = train()
    assert (outcome(result), registry.held_back()) == (("rejected", 4, 1), [2])
    assert "Version 2 was rolled back" in result.promotion.reason
    assert "--overrule" in result.promotion.reason
    assert (registry.approve(4, overrule=True).champion, registry.held_back()) == (4, [])


def test_the_page_comes_last_and_tells_of_the_results_own_fairness(claims, train):
    stages = []

    class Recorded(Stages):
        def __call__(self, stage, work, /, retry=False):
            stages.append(stage)
            return work()

    result = train(Recorded(), protected=["channel"], floor={"impact_ratio": 1}, report="page.html")
    assert stages[-5:] == ["judge", "log", "report", "register", "page"]
    assert f"is {min(g.impact_ratio for g in result.fairness):.4g}," in result.promotion.reason
    assert result.promotion.reason in unescape(Path("page.html").read_text(encoding="utf-8"))
