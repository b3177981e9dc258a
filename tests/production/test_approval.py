"""A registered model whose champions a person must approve."""

import getpass
from datetime import UTC, datetime

import pytest
from sklearn.metrics import roc_auc_score

import rbfflow
from rbfflow.tracking.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")


def aliases():
    return {k: int(v) for k, v in Store.open().client.get_registered_model("fraud").aliases.items()}


def test_nothing_but_promote_makes_a_champion(claims, train, cli, make_claims):
    first = train(approval=True).promotion
    assert (first.decision, first.champion, aliases()) == ("challenger", None, {"challenger": 1})
    assert first.reason.startswith("Awaiting approval.")
    assert str(first).count("no champion") == 1
    assert train(approval=True).promotion.decision == "unchanged"

    before = datetime.now(UTC).replace(microsecond=0)
    assert cli("promote", "fraud", "--json").json["champion"] == 1
    version = Store.open().client.get_model_version("fraud", "1")
    assert (aliases(), version.tags["approved_by"]) == ({"champion": 1}, getpass.getuser())
    assert before <= datetime.fromisoformat(version.tags["approved_at"]) <= datetime.now(UTC)
    assert version.description.startswith(f"Promoted. Approved by {getpass.getuser()} at ")
    assert "has no challenger. The next model" in cli("promote", "fraud").err

    # Neither of these names the approval.
    cut = ["--threshold", "budget:share=0.99", "--register", "fraud", "--json"]
    assert cli("decide", "models:/fraud@champion", *cut).json["registered"]["champion"] == 1
    assert aliases() == {"champion": 1, "challenger": 2}
    assert "with no limit" in Store.open().client.get_model_version("fraud", "2").description
    make_claims(200, seed=1).to_csv(claims, mode="a", header=False, index=False)
    assert train(tolerance=0.5).promotion.decision == "challenger"
    refused = cli("rollback", "fraud", "--to", 3)
    assert (refused.status, "needs approval" in refused.err) == (2, True)
    assert aliases() == {"champion": 1, "challenger": 3}

    (later := make_claims(200, seed=2)).to_csv("later.csv", index=False)
    both = ["models:/fraud@challenger", "later.csv", "--against", "models:/fraud@champion"]
    result = cli("evaluate", *both, "--direct", "--json").json
    old = rbfflow.load_model("models:/fraud/1").answers(later).probability_fraud
    compared = result["baselines"][0]
    assert (compared["baseline"], compared["metric"]) == ("models:/fraud/1", "roc_auc")
    assert compared["score"] == pytest.approx(roc_auc_score(later.status == "fraud", old))
    assert compared["score"] + compared["difference"] == pytest.approx(result["metrics"]["roc_auc"])

    assert cli("promote", "fraud").status == 0
    assert cli("rollback", "fraud", "--json").json["champion"] == 1
    assert aliases() == {"champion": 1}


def test_a_rejected_version_is_promoted_only_on_purpose(claims, train, cli):
    assert train(approval=True, floor={"gmean": 1}).promotion.decision == "rejected"
    assert "Version 1 was rejected: On held-out rows" in cli("promote", "fraud").err
    cut = ["--threshold", "budget:share=0.5", "--register", "fraud", "--json"]
    unjudged = cli("decide", "models:/fraud/1", *cut).json["registered"]
    assert "rbfflow promote with version 2 and --overrule" in unjudged["reason"]
    refused = cli("promote", "fraud", 1)
    assert (refused.status, "below its floor" in refused.err, aliases()) == (2, True, {})
    assert cli("promote", "fraud", 1, "--overrule").status == 0
    assert (
        "against the gate's verdict"
        in Store.open().client.get_model_version("fraud", "1").description
    )


def test_new_reason_codes_need_no_new_rows(claims, train):
    train()
    codes = {"R1": {"wording": "A large claim", "columns": ["amount"]}}
    assert train(reasons=codes).promotion.champion == 2
