"""Versions and the alias, night after night."""

import pandas as pd
import pytest

from rbfflow.data.progress import watched_by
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
    result = train()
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


def test_a_first_model_needs_its_floors_on_held_out_rows(claims, train):
    # It recalls every one of its training rows.
    recipe = {"designer": "random:units=300", "solver": "svd"}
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


def test_a_champion_that_came_meanwhile_is_not_replaced_unjudged(claims, train):
    def another_training_wins(activity, done, total):
        if activity == "Logging":
            client = Store.open().client
            client.create_registered_model("fraud")
            client.create_model_version("fraud", claims.parent.as_uri())
            client.set_registered_model_alias("fraud", "champion", "1")

    with watched_by(another_training_wins):
        assert outcome(train()) == ("rejected", 2, 1)


def test_a_failed_evaluation_fails_its_flow_and_its_command(claims, train, cli, runs, make_claims):
    from prefect import get_client

    train()
    table = make_claims(seed=1)
    table.assign(age=table.age * 12).to_csv("months.csv", index=False)
    limits = ["--ceiling.feature_shift", 0.25, "--floor.accuracy", 0]
    done = cli("evaluate", "models:/fraud@champion", "months.csv", *limits)

    assert done.status == 1
    [message] = done.err.splitlines()
    assert message.startswith("Error: models:/fraud/1 breaks its limits: feature_shift is ")
    assert "← age" in done.out
    run = runs()[-1]
    assert run.info.status == "FAILED"
    assert run.data.metrics["feature_shift/age"] == run.data.metrics["feature_shift"] > 1
    assert run.data.metrics["imbalance_shift"] == pytest.approx(1)
    assert run.data.metrics["far_share"] > 0.9
    with get_client(sync_client=True) as prefect:
        state = prefect.read_flow_run(run.data.tags["prefect.flow_run_id"]).state
    assert state.is_failed()
    assert "feature_shift is" in state.message
