import rbfflow
from rbfflow.jobs import monitor
from rbfflow.jobs.monitor_keys import MonitorJob


def test_a_file_a_frame_and_a_dataset_agree(project, make_claims):
    old, new = make_claims(), make_claims(seed=1).assign(age=lambda table: 12 * table.age)
    classifier = rbfflow.RBFClassifier(designer="kmeans:units=8", random_state=0)
    classifier.fit(old.drop(columns="status"), old.status).save("m.rbf")
    new.to_csv("new.csv", index=False)
    tables = ("new.csv", new, rbfflow.load(new))
    first, *others = (monitor.run(MonitorJob(model="m.rbf", data=table)) for table in tables)
    assert [each.figures for each in others] == [first.figures] * 2
    assert first.verdict.startswith("Drift in 1 of 3 columns")
    assert "<td>age</td>" in first._repr_html_()
