from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from rbfflow.tracking.record import keys_for


def test_keys_stay_readable():
    assert keys_for(["<=50K", ">50K", "fraud", "-1", "é/ü"]) == {
        "<=50K": "le_50K",
        ">50K": "gt_50K",
        "fraud": "fraud",
        "-1": "-1",
        "é/ü": "é_ü",
    }


@given(st.sets(st.text(max_size=300) | st.text("aA./ ,_\n", max_size=3), max_size=6))
def test_any_labels_get_distinct_keys_that_mlflow_takes(labels):
    keys = keys_for(labels).values()
    assert len({key.casefold() for key in keys}) == len(labels)
    for key in keys:
        _validate_metric_name(f"recall/{key}")
