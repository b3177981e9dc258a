import json
from pathlib import Path

import pandas as pd
from prefect import get_client

import rbfflow
from rbfflow.tracking.store import Store


def test_a_broken_limit_fails_the_flow_and_all_is_logged(project, prefect_api, make_claims, cli):
    old, new = make_claims(), make_claims(seed=1).drop(columns="status")
    classifier = rbfflow.RBFClassifier(designer="kmeans:units=8", random_state=0)
    classifier.fit(old.drop(columns="status"), old.status).save("m.rbf")
    new.assign(channel=new.channel.replace("web", "=*online*")).to_csv("new.csv", index=False)
    Path("watch.toml").write_text('[monitor]\nmodel="m.rbf"\ndata="new.csv"\nceiling.drifted=0')

    done = cli("run", "watch.toml", "--json")
    result = json.loads(done.out)
    assert (done.status, result["drifted"]) == (1, True)
    assert [(c["name"], c["drifted"]) for c in result["columns"][:1]] == [("channel", True)]

    client = Store.open().client
    run = client.get_run(result["run_id"])
    assert (run.info.status, run.data.tags["kind"]) == ("FAILED", "monitor")
    assert run.data.metrics.items() >= result["figures"].items()
    assert run.data.metrics["effect/channel"] == result["figures"]["effect"] > 0
    assert "such as '=&#42;online&#42;'" in run.data.tags["mlflow.note.content"]
    table = pd.read_csv(client.download_artifacts(result["run_id"], "columns.csv"))
    assert table.new_levels[0] == "'=*online*"
    with get_client(sync_client=True) as prefect:
        state = prefect.read_flow_run(run.data.tags["prefect.flow_run_id"]).state
    assert state.is_failed()
    assert "above its ceiling of 0. In 'channel'," in state.message
