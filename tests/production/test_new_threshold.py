"""`decide --register` holds a new threshold to the limits of the model's training."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio

import rbfflow
from rbfflow.tracking.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")


@pytest.fixture
def decide(cli):
    def register(threshold, *data, model="models:/fraud@champion"):
        flags = ["--threshold", threshold, "--register", "fraud", "--json"]
        return cli("decide", model, *data, *flags).json["registered"]

    return register


def recall_of(version):
    """On the held-out scores that the model keeps."""
    model = rbfflow.load_model(f"models:/fraud/{version}")
    kept = model.info.held_out
    return np.mean((kept.outputs + model.offsets).argmax(axis=1)[kept.y == 0] == 0)


def test_a_floor_binds_every_later_threshold(claims, train, decide):
    # The version is judged twice, and its run has only the first floor.
    assert train(floor={"gmean": 1}).promotion.champion is None
    assert train(floor={"recall": 0.6}).promotion.champion == 1
    assert decide("budget:share=0.3")["champion"] == 2

    strict = decide("budget:share=0.02")
    assert (strict["decision"], strict["champion"]) == ("rejected", 2)
    assert f"recall is {recall_of(3):.4g}, below its floor of 0.6" in strict["reason"]
    priced = decide("cost:column=amount,review=25")
    assert (priced["champion"], "Give DATA" in priced["reason"]) == (2, True)


def test_fairness_is_measured_on_rows_that_the_model_has_not_seen(
    project, train, decide, make_claims
):
    for seed, name in enumerate(["claims.csv", "later.csv"]):
        table = make_claims(seed=seed)
        # No woman's claim is a fraud, so a strict threshold flags few of theirs.
        is_male = (table.status == "fraud") | (np.arange(len(table)) % 2 == 0)
        table.insert(0, "sex", np.where(is_male, "M", "F"))
        table.to_csv(name, index=False)
    table.drop(columns="sex").to_csv("blind.csv", index=False)
    pd.concat([pd.read_csv("claims.csv"), table]).to_csv("both.csv", index=False)
    fair = {"protected": ["Sex"], "floor": {"impact_ratio": 0.5}}
    assert train(threshold="budget:share=0.6", **fair).promotion.champion == 1

    unfair = decide("budget:share=0.08", "both.csv")
    flagged = rbfflow.load_model(unfair["model_uri"]).predict(table) == "fraud"
    ratio = demographic_parity_ratio(flagged, flagged, sensitive_features=table.sex)
    assert (ratio < 0.5, unfair["decision"], unfair["champion"]) == (True, "rejected", 1)
    assert f"impact_ratio of sex 'F' is {ratio:.4g}, below its floor of 0.5" in unfair["reason"]

    for data in ([], ["blind.csv"], ["claims.csv"]):
        unmeasured = decide("budget:share=0.7", *data)
        assert unmeasured["champion"] == 1
        assert "impact_ratio cannot be measured" in unmeasured["reason"]
        assert "Give DATA: labeled rows that it has not seen, with 'Sex'" in unmeasured["reason"]
    assert decide("budget:share=0.7", "later.csv")["decision"] == "promoted"


def test_a_version_of_an_earlier_release_has_its_limits_from_its_run(claims, train, decide):
    run_id = train(floor={"recall": 0.6}, ceiling={"brier": 0.5}).run_id
    (client := Store.open().client).delete_model_version_tag("fraud", "1", "gate.limits")
    assert "below its floor of 0.6" in decide("budget:share=0.02")["reason"]

    client.delete_tag(run_id, "job")
    unknown = decide("budget:share=0.3")
    assert (unknown["champion"], "not on record" in unknown["reason"]) == (1, True)
